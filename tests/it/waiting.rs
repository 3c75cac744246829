//! `?wait=`: reads that are held until there is a result.

use futures_util::future::join_all;
use tokio::task::JoinHandle;

use crate::support::*;

on_both_databases!(
    waiting_reads_hold_no_connection,
    a_refund_can_be_waited_for,
    a_stop_answers_those_who_wait,
);
on_postgres!(a_change_by_another_instance_ends_the_wait);

/// Sends the read, and returns once the service has had time to start holding it.
async fn begin_waiting(app: &TestApp, path: &str, readers: usize) -> Vec<JoinHandle<Reply>> {
    let read = |_| tokio::spawn(Reply::to(app.request("GET", &format!("{path}?wait=30"))));
    let waiting: Vec<_> = (0..readers).map(read).collect();
    let impatient = app.get(&format!("{path}?wait=1")).await;
    assert_eq!(impatient["status"], "UNKNOWN");
    assert!(!waiting.iter().any(JoinHandle::is_finished));
    waiting
}

/// A read that only ran out of time would show the result too, but not before this limit.
async fn assert_woken(waiting: Vec<JoinHandle<Reply>>, status: &str) {
    let replies = tokio::time::timeout(std::time::Duration::from_secs(20), join_all(waiting));
    for reply in replies.await.expect("the reads are woken") {
        assert_eq!(reply.unwrap()["status"], status);
    }
}

async fn doubtful_payment(app: &TestApp) -> String {
    (app.gateway).next(Call::Charge, [Act::ObeyThen(Answer::Reset)]);
    format!("/payments/{}", app.pay(order()).await.id())
}

async fn waiting_reads_hold_no_connection(db: Database) {
    let setup = Setup::on(db).without_retries();
    let app = setup.set("database.max_connections", 2).start().await;
    let gate = Gate::default();
    (app.gateway).always(Call::Lookup, Act::HoldAnswer(gate.clone()));
    let waiting = begin_waiting(&app, &doubtful_payment(&app).await, 60).await;

    let paid = app.pay(order()).await;
    let settled = app.get(&format!("/payments/{}?wait=30", paid.id())).await;
    assert_eq!(settled["status"], "PAID");
    assert!(!waiting.iter().any(JoinHandle::is_finished));

    gate.open();
    assert_woken(waiting, "PAID").await;
}

async fn a_refund_can_be_waited_for(db: Database) {
    let (app, gate) = (
        Setup::on(db).without_retries().start().await,
        Gate::default(),
    );
    let paid = app.pay(order()).await;
    (app.gateway).next(Call::Refund, [Act::ObeyThen(Answer::Reset)]);
    (app.gateway).always(Call::RefundLookup, Act::HoldAnswer(gate.clone()));
    let refund = app.refund(paid.id(), "key", json!({})).await;

    let waiting = begin_waiting(&app, &format!("/refunds/{}", refund.id()), 1).await;
    gate.open();
    assert_woken(waiting, "SUCCEEDED").await;
}

async fn a_stop_answers_those_who_wait(db: Database) {
    let setup = Setup::on(db).without_retries().without_reconciler();
    let app = setup.start().await;
    let waiting = begin_waiting(&app, &doubtful_payment(&app).await, 1).await;

    let (ended, ()) = tokio::join!(app.process.terminate(), assert_woken(waiting, "UNKNOWN"));
    assert_eq!(ended.code, Some(0));
}

async fn a_change_by_another_instance_ends_the_wait(db: Database) {
    let setup = Setup::on(db).without_retries().without_reconciler();
    let app = setup.start().await;
    let waiting = begin_waiting(&app, &doubtful_payment(&app).await, 3).await;

    let _other = setup.with_reconciler().start().await;
    assert_woken(waiting, "PAID").await;
}

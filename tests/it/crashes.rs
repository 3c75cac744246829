//! Callers that hang up, and a service that is stopped or killed at the worst moment.

use tokio::net::TcpStream;

use crate::support::*;

on_both_databases!(
    a_kill_between_the_charge_and_its_record_loses_nothing,
    a_kill_before_the_charge_lands_frees_the_order,
    a_kill_during_a_lookup_releases_the_claim,
    a_payment_runs_to_its_end_when_the_caller_hangs_up,
    sigterm_finishes_and_records_calls_in_flight,
);

/// Kills the service once its charge has reached the gateway, and returns the payment's id.
async fn kill_during(app: &TestApp, order: &Order, act: Act) -> String {
    app.gateway.next(Call::Charge, [act]);
    let paying = app.begin_paying(order);
    let charge = &app.gateway.wait_for(Call::Charge, 1).await[0];
    app.process.kill().await;
    assert!(paying.await.unwrap().is_err());
    assert_eq!(
        app.db.texts("SELECT status FROM operations").await,
        ["PENDING"]
    );
    charge.body["paymentId"].as_str().unwrap().to_owned()
}

async fn a_kill_between_the_charge_and_its_record_loses_nothing(db: Database) {
    let (app, order) = (Setup::on(db).with_timeout("3s").start().await, order());
    app.gateway.ignore_idempotency_keys();
    let id = kill_during(&app, &order, Act::ObeyThen(Answer::Hang)).await;

    let app = app.restart().await;
    let repeat = app.pay(&order).await;
    assert_eq!((repeat.id(), repeat.is_replay()), (&*id, true));
    assert_eq!(
        app.pay(order.with_new_key()).await.outcome(),
        "409 ORDER_HAS_PAYMENT"
    );
    assert_eq!(app.settled(&id).await["status"], "PAID");
    assert_eq!(app.pay(&order).await.outcome(), "200 PAID");
    assert_eq!(app.gateway.ledger().len(), 1);
}

async fn a_kill_before_the_charge_lands_frees_the_order(db: Database) {
    let (app, order) = (Setup::on(db).with_timeout("3s").start().await, order());
    let on_its_way = Gate::default();
    let id = kill_during(&app, &order, Act::HoldRequest(on_its_way.clone())).await;

    let app = app.restart().await;
    assert_eq!(app.settled(&id).await.outcome(), "200 FAILED NOT_CHARGED");
    on_its_way.open();
    assert_eq!(app.pay(order.with_new_key()).await.outcome(), "200 PAID");
    assert_eq!(app.gateway.ledger().len(), 1);
}

async fn a_kill_during_a_lookup_releases_the_claim(db: Database) {
    let setup = Setup::on(db)
        .without_retries()
        .set("gateways.main.timeout", "1s");
    let app = setup
        .set("gateways.main.deadline", "2s")
        .set("database.timeout", "2s")
        .start()
        .await;
    app.gateway
        .next(Call::Charge, [Act::ObeyThen(Answer::Reset)]);
    app.gateway.next(Call::Lookup, [Act::Only(Answer::Hang)]);
    let reply = app.pay(order()).await;
    app.gateway.wait_for(Call::Lookup, 1).await;

    let app = app.restart().await;
    assert_eq!(app.settled(reply.id()).await["status"], "PAID");
}

/// Starts a payment that the gateway holds, hangs up on it, and returns its id.
async fn abandon(app: &TestApp, gate: &Gate) -> String {
    app.gateway
        .next(Call::Charge, [Act::HoldAnswer(gate.clone())]);
    let paying = app.begin_paying(&order());
    let charge = &app.gateway.wait_for(Call::Charge, 1).await[0];
    paying.abort();
    assert!(paying.await.unwrap_err().is_cancelled());
    let id = charge.body["paymentId"].as_str().unwrap();
    // A round trip, so that the service has seen the connection close.
    assert_eq!(app.fetch(id).await["status"], "PENDING");
    id.to_owned()
}

async fn a_payment_runs_to_its_end_when_the_caller_hangs_up(db: Database) {
    let (app, gate) = (
        Setup::on(db).without_reconciler().start().await,
        Gate::default(),
    );
    let id = abandon(&app, &gate).await;
    gate.open();
    assert_eq!(app.settled(&id).await["status"], "PAID");
}

async fn sigterm_finishes_and_records_calls_in_flight(db: Database) {
    let app = Setup::on(db).without_reconciler().start().await;
    let (abandoned, awaited) = (Gate::default(), Gate::default());
    abandon(&app, &abandoned).await;
    app.gateway
        .next(Call::Charge, [Act::HoldAnswer(awaited.clone())]);
    let paying = app.begin_paying(&order());
    app.gateway.wait_for(Call::Charge, 2).await;

    app.process.signal(libc::SIGTERM);
    let address = app.url.trim_start_matches("http://");
    until("the port to close", async || {
        TcpStream::connect(address).await.is_err()
    })
    .await;
    awaited.open();
    assert_eq!(paying.await.unwrap().unwrap().outcome(), "200 PAID");
    assert_eq!(app.db.count("operations WHERE status = 'PENDING'").await, 1);
    assert!(app.process.is_running());

    abandoned.open();
    assert_eq!(app.process.finished().await.code, Some(0));
    assert_eq!(
        app.db.texts("SELECT status FROM operations").await,
        ["PAID", "PAID"]
    );
}

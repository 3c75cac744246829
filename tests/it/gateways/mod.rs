//! The adapters, each against a fake of its gateway, and Stripe's against localstripe too.

#[macro_use]
mod peer;

mod accounts;
mod audit;
mod bad_input;
mod books;
mod conformance;
mod console;
mod failover;
mod fakes;
mod generic;
mod holds;
mod isolation;
mod localstripe;
mod notices;
mod rehearsal;
mod secrets;
mod states;
mod stripe;
mod stripe_challenges;
mod stripe_events;
mod stripe_holds;
mod toss;
mod waits;

use std::time::Duration;

use crate::support::*;

/// Pays, and returns the reply of a payment that is `PAID`.
async fn paid(app: &TestApp, order: impl Into<Order>) -> Reply {
    let reply = app.pay(order).await;
    assert_eq!(reply.outcome(), "200 PAID");
    reply
}

async fn refund(app: &TestApp, payment: &Reply, amount: i64) -> Reply {
    app.refund(payment.id(), &unique("key"), json!({"amount": amount}))
        .await
}

fn pg_ref(reply: &Reply) -> &str {
    reply.subject()["pgRef"].as_str().unwrap()
}

/// Makes a payment or refund look as if it had first been sent this much earlier.
async fn backdate_sending(db: &Database, id: &str, by: Duration) {
    let earlier = format!("first_sent_at = first_sent_at - {}", by.as_millis());
    assert_eq!(db.rewrite(&earlier, &format!("id = '{id}'")).await, 1);
}

/// Waits until every notice so far has had its lookup.
async fn notices_handled(db: &Database) {
    until("the notices to be handled", async || {
        db.count("notices WHERE state <> 'DONE'").await == 0
    })
    .await;
}

/// Sends a notice, and waits for what it causes.
async fn notify(app: &TestApp, notice: reqwest::RequestBuilder) {
    assert_eq!(Reply::to(notice).await.status, 200);
    notices_handled(&app.db).await;
}

/// The kinds of all discrepancies, oldest first.
async fn discrepancies(db: &Database) -> Vec<String> {
    db.texts("SELECT kind FROM discrepancies ORDER BY id").await
}

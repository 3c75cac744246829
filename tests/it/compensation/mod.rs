//! Giving money back: refunds, cancelling, and payments that nobody acknowledges.

mod acknowledge;
mod cancel;
mod owed;
mod refunds;

use std::ops::Deref;

use crate::support::*;

/// What `order()` costs.
const PRICE: u64 = 42_000;

/// Two instances on PostgreSQL, and the only one on SQLite. It derefs to the first.
struct Cluster(Vec<TestApp>);

impl Cluster {
    async fn start(setup: Setup) -> Self {
        let mut instances = vec![setup.start().await];
        if setup.db.is_postgres() {
            instances.push(setup.start().await);
        }
        Self(instances)
    }

    /// Any number picks an instance.
    fn at(&self, number: usize) -> &TestApp {
        &self.0[number % self.0.len()]
    }
}

impl Deref for Cluster {
    type Target = TestApp;

    fn deref(&self) -> &TestApp {
        self.at(0)
    }
}

/// No request is turned away as busy, however many come at once.
fn roomy(db: Database) -> Setup {
    Setup::on(db).set("gateways.main.bulkhead.max_concurrent", 200)
}

async fn paid(app: &TestApp, order: impl Into<Order>) -> String {
    let reply = app.pay(order).await;
    assert_eq!(reply.outcome(), "200 PAID");
    reply.id().to_owned()
}

/// A payment that the gateway has charged, and of which it says nothing until `Lookup` obeys again.
async fn charged_in_doubt(app: &TestApp, order: impl Into<Order>) -> String {
    let unknown = Answer::Json(200, json!({"status": "UNKNOWN"}));
    let silent = Act::Only(Answer::Status(503));
    app.gateway.always(Call::Lookup, silent);
    app.gateway.always(Call::Charge, Act::ObeyThen(unknown));
    let reply = app.pay(order).await;
    app.gateway.always(Call::Charge, Act::Obey);
    assert_eq!(reply["status"], "UNKNOWN");
    reply.id().to_owned()
}

async fn refund(app: &TestApp, payment_id: &str, amount: u64) -> Reply {
    app.refund(payment_id, &unique("key"), json!({"amount": amount}))
        .await
}

async fn acknowledge(app: &TestApp, id: &str) -> Reply {
    app.post(&format!("/payments/{id}/acknowledge"), Value::Null)
        .await
}

/// Oldest first.
async fn refunds_of(app: &TestApp, id: &str) -> Vec<Value> {
    let list = app.get(&format!("/payments/{id}/refunds?limit=200")).await;
    list.items().iter().rev().cloned().collect()
}

async fn refundable(app: &TestApp, id: &str) -> u64 {
    number(&app.fetch(id).await["refundableAmount"])
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// Waits until `total` has gone back, then checks that the service and the gateway know the very
/// same refunds, and that nothing else is reserved. Returns the refunds as `ORIGIN STATUS AMOUNT`.
async fn returned(app: &TestApp, id: &str, total: u64) -> Vec<String> {
    let what = format!("refunded by {total}");
    let payment = app.once(id, &what, |it| it["refundedAmount"] == total);
    let payment = payment.await;
    assert_eq!(payment["status"], "PAID");
    assert_eq!(payment["refundableAmount"], PRICE - total);
    assert_eq!(app.gateway.charges_for(id).len(), 1);

    let refunds = refunds_of(app, id).await;
    let mut ours: Vec<_> = (refunds.iter().filter(|it| it["status"] == "SUCCEEDED"))
        .map(|it| {
            (
                text(&it["refundId"]),
                text(&it["pgRef"]),
                number(&it["amount"]),
            )
        })
        .collect();
    let ledger = app.gateway.refunds_for(id);
    let mut theirs: Vec<_> = (ledger.iter())
        .map(|it| (it.refund_id.as_deref().unwrap(), &*it.pg_ref, it.amount))
        .collect();
    ours.sort();
    theirs.sort();
    assert_eq!(ours, theirs);
    assert_eq!(ledger.iter().map(|it| it.amount).sum::<u64>(), total);

    let brief = |it: &Value| {
        format!(
            "{} {} {}",
            text(&it["origin"]),
            text(&it["status"]),
            it["amount"]
        )
    };
    refunds.iter().map(brief).collect()
}

/// Returns once the reconciler has sent and expired whatever was due before now, so that a test can
/// say that something did not happen.
async fn let_the_reconciler_catch_up(app: &TestApp) {
    let marker = paid(app, order().with("acknowledgeWithin", 1)).await;
    returned(app, &marker, PRICE).await;
}

/// `kill -9`, then a start with a timeout that a test can wait out. What came before had a long
/// one, which a loaded machine does not trip.
async fn restart_with_timeout(app: TestApp, timeout: &str) -> TestApp {
    app.process.kill().await;
    // The kill may have met the reconciler holding a lease, which would be long too.
    let end_leases = "UPDATE operations SET due_at = 0 WHERE due_at IS NOT NULL";
    app.db.execute(end_leases).await;
    app.setup().with_timeout(timeout).start().await
}

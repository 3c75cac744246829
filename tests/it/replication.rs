//! PostgreSQL with a real synchronous standby, which goes away and is promoted.

use crate::support::*;

on_postgres!(
    a_commit_that_the_standby_never_had_lets_no_call_out,
    a_repeat_is_not_confirmed_by_a_commit_that_the_standby_never_had,
    work_that_the_standby_does_not_know_of_is_not_promised,
    waiting_for_the_standby_uses_up_no_backends,
    after_a_failover_it_is_unready_and_then_recovers_by_itself,
);

const WAITING: &str = "pg_stat_activity WHERE wait_event = 'SyncRep'";

struct Pair {
    primary: Postgres,
    standby: Postgres,
    /// The one address that the service knows.
    proxy: Proxy,
    app: TestApp,
}

impl Pair {
    async fn start(db: Database, timeout: &str) -> Pair {
        let primary = Postgres::new().await;
        primary.start().await;
        let standby = primary.standby().await;
        primary.set("synchronous_standby_names", "*").await;
        let proxy = Proxy::to(&primary.url());
        let setup = Setup::on(db)
            .set("database.url", proxy.url())
            .env("RUST_LOG", "info,sqlx=off");
        let setup = setup.set("database.timeout", timeout).without_reconciler();
        let app = setup.set("database.max_connections", 4).start().await;
        assert_eq!(app.pay(order()).await.outcome(), "200 PAID");
        Pair {
            primary,
            standby,
            proxy,
            app,
        }
    }

    /// Ends the waits for the standby with `function`, until `request` has its answer.
    async fn interrupting<T>(&self, function: &str, request: impl Future<Output = T>) -> T {
        let mut session = self.primary.session().await;
        let interrupt = format!("SELECT {function}(pid) FROM {WAITING}");
        let interrupting = until("an answer", async || {
            session.execute(&interrupt).await;
            false
        });
        tokio::select! {
            answer = request => answer,
            () = interrupting => unreachable!(),
        }
    }

    async fn fail_over(&self) {
        self.primary.control("stop -m immediate").await;
        self.standby.start().await;
        self.standby.control("promote").await;
        self.proxy.lead_to(&self.standby.url());
        self.is_ready(true).await;
    }

    async fn is_ready(&self, ready: bool) {
        let status = if ready { 200 } else { 503 };
        until("readiness to follow", async || {
            self.app.get("/readyz").await.status == status
        })
        .await;
        self.app
            .metric_reaches("payonce_store_up", &[], f64::from(ready))
            .await;
    }
}

async fn a_commit_that_the_standby_never_had_lets_no_call_out(db: Database) {
    let pair = Pair::start(db, "3s").await;
    let (app, orders) = (&pair.app, [order(), order()]);
    pair.standby.control("stop -m fast").await;

    for (function, order) in ["pg_terminate_backend", "pg_cancel_backend"]
        .iter()
        .zip(&orders)
    {
        let reply = pair.interrupting(function, app.pay(order)).await;
        assert_eq!(reply.outcome(), "503 STORE_UNAVAILABLE", "{function}");
        // Its row can be read on the primary, which proves nothing.
        let listed = app.get(&format!("/payments?orderId={}", order.id())).await;
        assert_eq!(listed.items().len(), 1, "{function}");
    }
    assert_eq!(app.gateway.count(Call::Charge), 1);

    pair.fail_over().await;
    for order in &orders {
        assert_eq!(app.pay(order).await.outcome(), "200 PAID");
    }
    assert_eq!(app.gateway.ledger().len(), 3);
}

async fn a_repeat_is_not_confirmed_by_a_commit_that_the_standby_never_had(db: Database) {
    let pair = Pair::start(db, "2s").await;
    let (app, paid) = (&pair.app, pair.app.pay(order()).await);
    pair.standby.control("stop -m fast").await;

    let acknowledge = format!("/payments/{}/acknowledge", paid.id());
    for _ in 0..2 {
        let key = unique("key");
        let both = async {
            tokio::join!(
                app.post(&acknowledge, Value::Null),
                app.refund(paid.id(), &key, json!({"amount": 1}))
            )
        };
        let (acknowledged, refunded) = pair.interrupting("pg_terminate_backend", both).await;
        assert_eq!([acknowledged.status, refunded.status], [503; 2]);
    }
    assert_eq!(app.gateway.count(Call::Refund), 0);
}

async fn work_that_the_standby_does_not_know_of_is_not_promised(db: Database) {
    let pair = Pair::start(db, "2s").await;
    let (app, paid) = (&pair.app, pair.app.pay(order()).await);
    let (key, notice) = (unique("key"), json!({"paymentId": paid.id()}));
    let both = async || {
        let webhook = app.anonymous("POST", "/gateways/main/webhook");
        let (noticed, refunded) = tokio::join!(
            Reply::to(webhook.json(&notice)),
            app.refund(paid.id(), &key, json!({"amount": 1}))
        );
        [noticed.status, refunded.status]
    };
    pair.standby.control("stop -m fast").await;
    let mut session = pair.primary.session().await;
    let end = "pg_terminate_backend";
    assert_eq!(pair.interrupting(end, both()).await, [503; 2]);
    // Both can be read now. The refund is as its sender would leave it.
    let give_up = "SET synchronous_commit = local;
                   UPDATE operations SET status = 'UNKNOWN', reason = 'PG_ERROR' WHERE kind = 'REFUND'";
    assert_eq!(session.execute(give_up).await, 1);
    assert_eq!(session.number("SELECT count(*) FROM notices").await, 1);

    assert_eq!(pair.interrupting(end, both()).await, [503; 2]);
    // After a 402 the shop would refund under a new key, and a failover would bring this one back.
    let fail = "UPDATE operations SET status = 'FAILED', reason = 'PG_UNAUTHORIZED', due_at = NULL
                WHERE kind = 'REFUND'";
    assert_eq!(session.execute(fail).await, 1);
    assert_eq!(pair.interrupting(end, both()).await, [503; 2]);

    pair.fail_over().await;
    assert_eq!(both().await, [200; 2]);
    assert_eq!(app.gateway.refunds_for(paid.id()).len(), 1);
}

async fn waiting_for_the_standby_uses_up_no_backends(db: Database) {
    let pair = Pair::start(db, "1s").await;
    pair.standby.control("stop -m fast").await;
    let mut session = pair.primary.session().await;

    let mut seen = std::collections::BTreeSet::new();
    until("many waits to have been given up", async || {
        assert_eq!(pair.app.pay(order()).await.status, 503);
        let waiting = session
            .texts(&format!("SELECT pid::text FROM {WAITING}"))
            .await;
        assert!(waiting.len() <= 4, "{waiting:?}");
        seen.extend(waiting);
        seen.len() >= 10
    })
    .await;
    pair.is_ready(false).await;

    pair.standby.start().await;
    pair.is_ready(true).await;
    assert_eq!(pair.app.gateway.count(Call::Charge), 1);
}

async fn after_a_failover_it_is_unready_and_then_recovers_by_itself(db: Database) {
    let pair = Pair::start(db, "3s").await;
    let app = &pair.app;
    // The address leads to the standby before it is promoted, so every connection is read-only.
    pair.proxy.lead_to(&pair.standby.url());
    pair.proxy.cut().await;
    pair.proxy.restore();
    assert_eq!(app.pay(order()).await.outcome(), "503 STORE_UNAVAILABLE");
    pair.is_ready(false).await;
    assert_eq!(app.get("/payments").await.items().len(), 1);

    // Only new connections get to the primary. The old ones stay open.
    pair.proxy.lead_to(&pair.primary.url());
    pair.is_ready(true).await;
    for _ in 0..20 {
        assert_eq!(app.pay(order()).await.outcome(), "200 PAID");
    }
    app.process
        .log_line(&["\"ERROR\"", "takes no writes"])
        .await;
}

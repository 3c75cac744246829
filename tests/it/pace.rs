//! A gateway with a rate limit. `scripts/bench` measures how well its allowance is used.

use std::time::Duration;

use futures_util::future::join_all;

use crate::support::*;

on_both_databases!(
    a_rate_limit_lowers_the_pace_and_opens_no_breaker,
    a_payment_with_no_turn_is_not_stored_and_a_repeat_needs_none,
);
on_sqlite!(
    a_429_that_overtakes_an_accepted_call_opens_no_breaker,
    a_billing_run_leaves_checkouts_the_bulkhead_and_the_pace,
    a_backlog_fails_no_payment,
    retry_after_is_obeyed_within_the_deadline,
    an_operators_word_does_not_count_against_a_gateway_that_was_not_heard,
);

const MAIN: &[(&str, &str)] = &[("gateway", "main")];

/// Sends the same key again after each 503, as the API asks.
async fn insist(app: &TestApp, order: Order) -> String {
    let answered = async || Some(app.pay(&order).await).filter(|reply| reply.status != 503);
    eventually("a turn", answered).await.outcome()
}

async fn a_rate_limit_lowers_the_pace_and_opens_no_breaker(db: Database) {
    let app = TestApp::start(db).await;
    app.gateway.limit_rate(10);
    let caller = async |_| {
        [
            insist(&app, order()).await,
            insist(&app, order()).await,
            insist(&app, order()).await,
        ]
    };
    let outcomes = join_all((0..10).map(caller)).await.concat();
    // A stall of this machine can bunch calls that were paced, and one may then meet three refusals.
    assert!(
        outcomes.iter().filter(|it| *it == "200 PAID").count() >= 29,
        "{outcomes:?}"
    );
    assert!(app.metric("payonce_gateway_rate_limited_total", MAIN).await > Some(0.0));
    assert!(app.metric("payonce_gateway_pace", MAIN).await > Some(0.0));
    assert!(app.process.log_lines(&["changed state"]).is_empty());
}

async fn a_429_that_overtakes_an_accepted_call_opens_no_breaker(db: Database) {
    let (app, slow) = (TestApp::start(db).await, Gate::default());
    app.gateway
        .next(Call::Charge, [Act::HoldAnswer(slow.clone())]);
    app.gateway
        .next(Call::Charge, vec![Act::Only(Answer::Status(429)); 6]);
    let paying = [(); 7].map(|()| app.begin_paying(&order()));
    app.gateway.wait_for(Call::Charge, 7).await;
    slow.open();
    for reply in join_all(paying).await {
        assert_eq!(reply.unwrap().unwrap().outcome(), "200 PAID");
    }
}

async fn a_payment_with_no_turn_is_not_stored_and_a_repeat_needs_none(db: Database) {
    let seldom = Setup::on(db).set("gateways.main.rate_limit", 0.01);
    let app = seldom.set("gateways.main.rate_wait", "100ms").start().await;
    let (first, second) = (order(), order());
    assert_eq!(app.pay(&first).await.outcome(), "200 PAID");
    let refused = app.pay(&second).await;
    assert_eq!(refused.outcome(), "503 GATEWAY_BUSY");
    assert!(refused.header("retry-after").is_some());
    assert!(app.pay(&first).await.is_replay());
    assert_eq!(
        app.metric("payonce_pace_rejections_total", MAIN).await,
        Some(1.0)
    );
    assert_eq!(
        (
            app.db.count("operations").await,
            app.gateway.count(Call::Charge)
        ),
        (1, 1)
    );

    let app = app.restart().await;
    assert_eq!(
        app.pay(second.with("amount", 1)).await.outcome(),
        "200 PAID"
    );
}

async fn a_billing_run_leaves_checkouts_the_bulkhead_and_the_pace(db: Database) {
    let paced = Setup::on(db).set("gateways.main.rate_limit", 20);
    let (app, slow) = (
        paced.set("gateways.main.rate_wait", "3s").start().await,
        Gate::default(),
    );
    app.gateway
        .next(Call::Charge, vec![Act::HoldAnswer(slow.clone()); 10]);
    let bills = join_all((0..100).map(|_| insist(&app, order().with("priority", "low"))));
    let checkouts = async {
        app.gateway.wait_for(Call::Charge, 10).await;
        assert_eq!(app.pay(order()).await.outcome(), "200 PAID");
        assert_eq!(app.gateway.count(Call::Charge), 11);
        slow.open();
        for _ in 0..10 {
            assert_eq!(app.pay(order()).await.outcome(), "200 PAID");
        }
    };
    let (bills, ()) = tokio::join!(bills, checkouts);
    assert_eq!(bills, ["200 PAID"; 100]);
}

async fn a_backlog_fails_no_payment(db: Database) {
    let app = Setup::on(db)
        .without_reconciler()
        .without_retries()
        .without_breaker()
        .start()
        .await;
    app.gateway
        .next(Call::Charge, vec![Act::ObeyThen(Answer::Reset); 40]);
    for number in 0..80 {
        let id = app.pay(order()).await.id().to_owned();
        if number >= 40 {
            app.cancel(&id).await;
        }
    }
    app.process.terminate().await;
    app.gateway.limit_rate(20);
    let usual = app
        .setup()
        .unset("gateways.main.retry")
        .unset("gateways.main.breaker");
    let app = usual.with_reconciler().start().await;

    until("the backlog to go", async || {
        assert_eq!(app.pay(order()).await.outcome(), "200 PAID");
        app.db
            .count("operations WHERE status NOT IN ('PAID', 'SUCCEEDED')")
            .await
            == 0
    })
    .await;
    assert_eq!(
        app.db.count("operations WHERE status = 'SUCCEEDED'").await,
        40
    );
}

async fn retry_after_is_obeyed_within_the_deadline(db: Database) {
    let app = Setup::on(db).without_breaker().start().await;
    let later = |status, value: &str| {
        let headers = vec![("retry-after", value.to_owned())];
        [Act::Only(Answer::Raw {
            status,
            headers,
            body: String::new(),
        })]
    };
    for status in [429, 503] {
        app.gateway.next(Call::Charge, later(status, "1"));
        assert_eq!(app.pay(order()).await.outcome(), "200 PAID");
        let [.., first, second] = &app.gateway.calls(Call::Charge)[..] else {
            unreachable!()
        };
        assert!(second.at - first.at >= Duration::from_secs(1));
    }
    for (value, outcome) in [
        ("120", "402 PG_UNAVAILABLE"),
        ("Fri, 01 Jan 2100 00:00:00 GMT", "402 PG_UNAVAILABLE"),
        ("Sat, 01 Jan 2000 00:00:00 GMT", "200 PAID"),
        ("NaN", "200 PAID"),
        ("soon", "200 PAID"),
    ] {
        app.gateway.next(Call::Charge, later(429, value));
        assert_eq!(app.pay(order()).await.outcome(), outcome, "{value}");
    }
}

async fn an_operators_word_does_not_count_against_a_gateway_that_was_not_heard(db: Database) {
    let setup = Setup::on(db).without_retries().without_reconciler();
    // The payment takes the only turn that comes for a long time.
    let setup = setup
        .set("gateways.main.rate_limit", 0.01)
        .with_timeout("2s");
    let app = (setup
        .set("gateways.main.deadline", "2s")
        .set("gateways.main.rate_wait", "100ms"))
    .start()
    .await;
    app.gateway
        .next(Call::Charge, [Act::ObeyThen(Answer::Reset)]);
    let payment = app.pay(order()).await;
    let to_review = "status = 'MANUAL_REVIEW', reason = 'UNRESOLVED'";
    app.db.rewrite_all(to_review).await;

    let path = format!("/admin/payments/{}/resolve", payment.id());
    let refusal = app
        .post(&path, json!({"status": "FAILED", "note": "Not found"}))
        .await;

    assert_eq!(refusal.outcome(), "503 GATEWAY_BUSY");
    assert_eq!(app.fetch(payment.id()).await["status"], "MANUAL_REVIEW");
}

//! What each kind of answer from a gateway proves, and whether the call is made again.

use std::time::Duration;

use tokio::net::TcpStream;

use crate::support::*;

on_both_databases!(
    a_plain_no_fails_the_payment_without_a_retry,
    a_gateway_that_refuses_connections_fails_the_payment,
    too_many_requests_is_retried_and_is_no_doubt,
    a_maybe_is_retried_under_the_same_key,
    a_maybe_is_not_retried_where_the_gateway_would_charge_again,
    a_timeout_is_unknown_and_is_not_retried,
    doubt_is_sticky,
    an_approval_of_other_money_goes_to_review,
    a_gateways_odd_text_is_stored_cleaned,
);
on_sqlite!(
    a_failed_handshake_or_connect_timeout_sent_nothing,
    a_refused_connection_after_a_maybe_proves_nothing,
    neither_redirects_nor_proxy_variables_divert_a_charge,
    retries_stop_when_their_budget_is_spent,
    retries_stop_at_the_deadline,
);

fn quiet(db: Database) -> Setup {
    Setup::on(db).without_breaker().without_reconciler()
}

fn only(status: u16) -> Act {
    Act::Only(Answer::Status(status))
}

fn maybes() -> Vec<Answer> {
    vec![
        Answer::Reset,
        Answer::Status(500),
        Answer::Status(503),
        Answer::Status(409),
        Answer::Status(404),
        Answer::Status(302),
        Answer::Status(200),
        Answer::text(200, "<html>Sign in to the proxy</html>"),
        Answer::text(200, r#"{"status": "APPR"#),
        Answer::Json(200, json!({"status": "SOMETHING_NEW"})),
        Answer::Json(200, json!({"status": "APPROVED"})),
        Answer::Json(200, json!({"status": "APPROVED", "pgRef": ""})),
        Answer::Json(500, json!({"status": "DECLINED"})),
        Answer::Json(
            200,
            json!({"status": "DECLINED", "code": "x".repeat(9 << 20)}),
        ),
    ]
}

async fn a_plain_no_fails_the_payment_without_a_retry(db: Database) {
    let app = quiet(db).start().await;
    let cases = [
        (Act::Decline("STOLEN"), "402 CARD_DECLINED"),
        (only(400), "402 PG_BAD_REQUEST"),
        (only(422), "402 PG_BAD_REQUEST"),
        (only(401), "402 PG_UNAUTHORIZED"),
        (only(403), "402 PG_UNAUTHORIZED"),
    ];
    for (calls, (act, outcome)) in (1..).zip(cases) {
        app.gateway.next(Call::Charge, [act]);
        let reply = app.pay(order()).await;
        assert_eq!(reply.outcome(), outcome);
        assert_eq!(app.fetch(reply.id()).await["status"], "FAILED");
        assert_eq!(app.gateway.count(Call::Charge), calls);
        if outcome == "402 PG_UNAUTHORIZED" {
            app.process.log_line(&["\"ERROR\"", reply.id()]).await;
        }
    }
    assert!(app.gateway.ledger().is_empty());
}

async fn a_gateway_that_refuses_connections_fails_the_payment(db: Database) {
    let (app, order) = (quiet(db).start().await, order());
    app.gateway.server.go_away().await;
    assert_eq!(app.pay(&order).await.outcome(), "402 PG_UNAVAILABLE");
    assert_eq!(
        app.metric("payonce_gateway_attempts_total", &[]).await,
        Some(3.0)
    );

    app.gateway.server.come_back();
    assert_eq!(app.pay(order.with_new_key()).await.outcome(), "200 PAID");
    assert_eq!(app.gateway.ledger().len(), 1);
}

async fn a_failed_handshake_or_connect_timeout_sent_nothing(db: Database) {
    let not_tls = Server::tcp(async |_| {});
    // Once a listener's queue is full, the kernel leaves further connections unanswered.
    let swamped = Port::reserve();
    let (_listener, mut queue) = (swamped.listen(1), Vec::new());
    let connect = || {
        tokio::time::timeout(
            Duration::from_millis(300),
            TcpStream::connect(swamped.address()),
        )
    };
    while let Ok(connection) = connect().await {
        queue.push(connection.unwrap());
    }

    for url in [format!("https://{}", not_tls.address()), swamped.url()] {
        let setup = quiet(db.clone()).set("gateways.main.base_url", &*url);
        let app = setup
            .set("gateways.main.connect_timeout", "100ms")
            .start()
            .await;
        assert_eq!(
            app.pay(order()).await.outcome(),
            "402 PG_UNAVAILABLE",
            "{url}"
        );
        assert_eq!(
            app.metric("payonce_gateway_attempts_total", &[]).await,
            Some(3.0)
        );
        app.process.kill().await;
    }
}

async fn too_many_requests_is_retried_and_is_no_doubt(db: Database) {
    let app = quiet(db)
        .set("gateways.main.deduplicates", false)
        .start()
        .await;
    app.gateway.next(Call::Charge, vec![only(429); 5]);
    assert_eq!(app.pay(order()).await.outcome(), "402 PG_UNAVAILABLE");
    assert_eq!(app.pay(order()).await.outcome(), "200 PAID");
    assert_eq!(
        (app.gateway.count(Call::Charge), app.gateway.ledger().len()),
        (6, 1)
    );
}

async fn a_maybe_is_retried_under_the_same_key(db: Database) {
    let app = quiet(db).start().await;
    for (case, answer) in maybes().into_iter().enumerate() {
        app.gateway.next(Call::Charge, [Act::ObeyThen(answer)]);
        let reply = app.pay(order()).await;

        assert_eq!(reply.outcome(), "200 PAID", "case {case}");
        assert_eq!(app.gateway.charges_for(reply.id()).len(), 1);
        let [first, second] = &app.gateway.calls(Call::Charge)[case * 2..] else {
            panic!("case {case} was not sent twice")
        };
        let key = first.header("idempotency-key").unwrap();
        assert!(key.contains(reply.id()), "{key}");
        assert_eq!(
            (second.header("idempotency-key"), &second.body),
            (Some(key), &first.body)
        );
    }
}

async fn a_maybe_is_not_retried_where_the_gateway_would_charge_again(db: Database) {
    let app = quiet(db)
        .set("gateways.main.deduplicates", false)
        .start()
        .await;
    app.gateway.ignore_idempotency_keys();
    for (case, answer) in maybes().into_iter().enumerate() {
        app.gateway.next(Call::Charge, [Act::ObeyThen(answer)]);
        let reply = app.pay(order()).await;
        assert_eq!(reply.outcome(), "200 UNKNOWN PG_ERROR", "case {case}");
        assert_eq!(app.gateway.charges_for(reply.id()).len(), 1, "case {case}");
    }
}

async fn a_timeout_is_unknown_and_is_not_retried(db: Database) {
    let app = quiet(db).set("gateways.main.timeout", "1s").start().await;
    app.gateway
        .next(Call::Charge, [Act::ObeyThen(Answer::Hang)]);
    assert_eq!(app.pay(order()).await.outcome(), "200 UNKNOWN TIMEOUT");
    assert_eq!(app.gateway.wait_for(Call::Charge, 1).await.len(), 1);
}

async fn doubt_is_sticky(db: Database) {
    let app = quiet(db)
        .set("gateways.main.retry.max_attempts", 2)
        .start()
        .await;
    for status in [400, 422, 401, 403, 429, 500] {
        app.gateway
            .next(Call::Charge, [Act::ObeyThen(Answer::Reset), only(status)]);
        let reply = app.pay(order()).await;
        assert_eq!(reply.outcome(), "200 UNKNOWN PG_ERROR", "{status}");
        assert_eq!(app.gateway.charges_for(reply.id()).len(), 1);
    }

    // Only the charge's own result ends it.
    app.gateway
        .next(Call::Charge, [only(500), Act::Decline("EXPIRED")]);
    assert_eq!(app.pay(order()).await.outcome(), "402 CARD_DECLINED");
    assert_eq!(app.gateway.count(Call::Charge), 14);
}

async fn a_refused_connection_after_a_maybe_proves_nothing(db: Database) {
    let app = quiet(db).start().await;
    app.gateway
        .next(Call::Charge, [Act::ObeyThen(Answer::Hang)]);
    let paying = app.begin_paying(&order());
    until("the charge", async || app.gateway.ledger().len() == 1).await;
    app.gateway.server.go_away().await;

    assert_eq!(
        paying.await.unwrap().unwrap().outcome(),
        "200 UNKNOWN PG_ERROR"
    );
    assert_eq!(
        app.metric("payonce_gateway_attempts_total", &[]).await,
        Some(3.0)
    );
}

async fn an_approval_of_other_money_goes_to_review(db: Database) {
    let app = quiet(db).start().await;
    for fields in [json!({"amount": 41_999}), json!({"currency": "USD"})] {
        app.gateway.next(Call::Charge, [Act::Amend(fields)]);
        let order = order();
        let reply = app.pay(&order).await;
        assert_eq!(reply.outcome(), "200 MANUAL_REVIEW AMOUNT_MISMATCH");
        assert!(reply.header("location").is_some());
        assert_eq!(
            app.pay(order.with_new_key()).await.outcome(),
            "409 ORDER_HAS_PAYMENT"
        );
    }
    for fields in [
        json!({"amount": null, "currency": null}),
        json!({"currency": "krw", "new": 1}),
    ] {
        app.gateway.next(Call::Charge, [Act::Amend(fields)]);
        assert_eq!(app.pay(order()).await.outcome(), "200 PAID");
    }
}

async fn a_gateways_odd_text_is_stored_cleaned(db: Database) {
    let app = quiet(db).start().await;
    let code = format!("NO\0\n{}", "가".repeat(5000));
    let decline = Answer::Json(200, json!({"status": "DECLINED", "code": code}));
    app.gateway.next(Call::Charge, [Act::Only(decline)]);

    let reply = app.pay(order()).await;
    assert_eq!(reply.outcome(), "402 CARD_DECLINED");
    let stored = app.fetch(reply.id()).await;
    let code = stored["gatewayCode"].as_str().unwrap();
    assert!(code.starts_with("NO") && code.len() < 1000 && !code.contains(char::is_control));
}

async fn neither_redirects_nor_proxy_variables_divert_a_charge(db: Database) {
    let elsewhere = Gateway::start();
    let setup = quiet(db)
        .without_retries()
        .env("HTTP_PROXY", &elsewhere.url());
    let app = setup.env("ALL_PROXY", &elsewhere.url()).start().await;
    let redirect = Answer::Raw {
        status: 307,
        headers: vec![("location", format!("{}/charge", elsewhere.url()))],
        body: String::new(),
    };
    app.gateway.next(Call::Charge, [Act::Only(redirect)]);

    assert_eq!(app.pay(order()).await.outcome(), "200 UNKNOWN PG_ERROR");
    assert_eq!(
        (
            app.gateway.count(Call::Charge),
            elsewhere.count(Call::Charge)
        ),
        (1, 0)
    );
}

async fn retries_stop_when_their_budget_is_spent(db: Database) {
    let setup = quiet(db).set("gateways.main.retry.budget_ratio", 0.5);
    let app = setup
        .set("gateways.main.retry.budget_min_per_second", 0)
        .start()
        .await;
    app.gateway.always(Call::Charge, only(429));
    for _ in 0..4 {
        assert_eq!(app.pay(order()).await.outcome(), "402 PG_UNAVAILABLE");
    }
    assert_eq!(app.gateway.count(Call::Charge), 4 + 2);
}

async fn retries_stop_at_the_deadline(db: Database) {
    let setup = quiet(db)
        .with_timeout("2s")
        .set("gateways.main.retry.max_attempts", 10);
    let setup = setup.set("gateways.main.retry.initial_backoff", "1100ms");
    let app = setup.set("gateways.main.retry.jitter", 0).start().await;
    app.gateway.always(Call::Charge, only(429));
    assert_eq!(app.pay(order()).await.outcome(), "402 PG_UNAVAILABLE");
    assert!((1..=2).contains(&app.gateway.count(Call::Charge)));
}

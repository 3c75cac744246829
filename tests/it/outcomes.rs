//! What `POST /payments` answers, and what a repeat answers.

use futures_util::future::join_all;
use jiff::Timestamp;

use crate::support::*;

on_both_databases!(
    an_approved_payment_is_paid_and_reads_back_the_same,
    a_declined_payment_frees_its_order_for_a_new_key,
    an_unknown_payment_holds_its_order_and_a_repeat_follows_its_state,
    a_repeat_during_the_first_request_is_told_to_wait,
    a_paid_order_is_refused_whichever_gateway_and_the_key_stays_free,
    a_repeat_of_a_cancelled_payment_says_to_deliver_nothing,
    a_key_fits_one_request,
    a_repeat_is_compared_by_value,
    a_full_bulkhead_stores_nothing_but_still_replays,
    fifty_requests_with_one_key_charge_once,
    fifty_keys_for_one_order_charge_once,
);
on_postgres!(two_instances_charge_a_key_once);
on_sqlite!(a_gateway_is_found_by_its_host_name);

async fn an_approved_payment_is_paid_and_reads_back_the_same(db: Database) {
    let app = TestApp::start(db).await;
    let method = json!({"token": "tok_hidden"});
    let order = (order()
        .with("currency", "usd")
        .with("paymentMethod", method.clone()))
    .with("description", "Two tickets")
    .with("metadata", json!({"seat": "4F"}));

    let reply = app.pay(&order).await;

    assert_eq!(reply.outcome(), "200 PAID");
    assert!(!reply.is_replay());
    let [charge] = &app.gateway.ledger()[..] else {
        panic!("not one charge")
    };
    let expected = json!({
        "paymentId": charge.payment_id, "orderId": order.id(), "amount": 42_000, "currency": "USD",
        "status": "PAID", "reason": null, "gatewayCode": null, "gateway": "main",
        "pgRef": charge.pg_ref, "refundedAmount": 0, "refundableAmount": 42_000,
        "description": "Two tickets", "metadata": {"seat": "4F"}, "acknowledgeBy": null,
        "acknowledgedAt": null, "cancelledAt": null, "cancelReason": null,
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(reply.body.get(field), Some(value), "{field}");
    }
    for field in ["createdAt", "updatedAt", "paidAt"] {
        let time = reply[field].as_str().unwrap();
        assert!(
            time.ends_with('Z') && time.parse::<Timestamp>().is_ok(),
            "{time}"
        );
    }
    assert!(!reply.text.contains("tok_hidden"));
    assert_eq!(app.fetch(reply.id()).await.body, reply.body);
    assert_eq!(
        app.gateway.calls(Call::Charge)[0].body,
        json!({
            "paymentId": reply.id(), "orderId": order.id(), "amount": 42_000, "currency": "USD",
            "paymentMethod": method,
        })
    );
}

async fn a_declined_payment_frees_its_order_for_a_new_key(db: Database) {
    let (app, order) = (TestApp::start(db).await, order());
    app.gateway
        .next(Call::Charge, [Act::Decline("INSUFFICIENT_FUNDS")]);

    let declined = app.pay(&order).await;
    assert_eq!(declined.outcome(), "402 CARD_DECLINED");
    assert_eq!(
        declined.header("content-type"),
        Some("application/problem+json")
    );
    assert_eq!(declined["payment"]["status"], "FAILED");
    assert_eq!(declined["payment"]["gatewayCode"], "INSUFFICIENT_FUNDS");
    assert_eq!(declined["payment"]["refundableAmount"], 0);

    let second = app.pay(order.with_new_key()).await;
    assert_eq!(second.outcome(), "200 PAID");
    assert_ne!(second.id(), declined.id());

    let repeat = app.pay(&order).await;
    assert!(repeat.is_replay());
    assert_eq!((repeat.status, &repeat.body), (402, &declined.body));
    assert_eq!(
        (app.gateway.count(Call::Charge), app.gateway.ledger().len()),
        (2, 1)
    );
}

async fn an_unknown_payment_holds_its_order_and_a_repeat_follows_its_state(db: Database) {
    let (app, order) = (Setup::on(db).without_retries().start().await, order());
    app.gateway
        .next(Call::Charge, [Act::ObeyThen(Answer::Reset)]);
    app.gateway
        .always(Call::Lookup, Act::Only(Answer::Status(503)));

    let first = app.pay(&order).await;
    let repeat = app.pay(&order).await;
    for reply in [&first, &repeat] {
        assert_eq!(reply.outcome(), "200 UNKNOWN PG_ERROR");
        assert_eq!(
            reply.header("location"),
            Some(&*format!("/payments/{}", first.id()))
        );
        assert!(reply.header("retry-after").unwrap().parse::<u32>().is_ok());
    }
    assert_eq!(
        app.pay(order.with_new_key()).await.outcome(),
        "409 ORDER_HAS_PAYMENT"
    );

    app.gateway.always(Call::Lookup, Act::Obey);
    app.settled(first.id()).await;
    let repeat = app.pay(&order).await;
    assert_eq!(
        (repeat.outcome().as_str(), repeat.is_replay()),
        ("200 PAID", true)
    );
    assert_eq!(app.gateway.count(Call::Charge), 1);
}

async fn a_repeat_during_the_first_request_is_told_to_wait(db: Database) {
    let (app, order, gate) = (TestApp::start(db).await, order(), Gate::default());
    app.gateway
        .next(Call::Charge, [Act::HoldRequest(gate.clone())]);
    let first = app.begin_paying(&order);
    let charge = &app.gateway.wait_for(Call::Charge, 1).await[0];

    let repeat = app.pay(&order).await;
    assert_eq!(repeat.outcome(), "409 PAYMENT_IN_PROGRESS");
    assert!(repeat.header("retry-after").is_some());
    assert_eq!(repeat["payment"]["status"], "PENDING");
    assert_eq!(charge.body["paymentId"], repeat.id());

    gate.open();
    assert_eq!(first.await.unwrap().unwrap().outcome(), "200 PAID");
    assert_eq!(app.gateway.count(Call::Charge), 1);
}

async fn a_paid_order_is_refused_whichever_gateway_and_the_key_stays_free(db: Database) {
    let other = Gateway::start();
    let setup = Setup::on(db).with_gateway("other", &other);
    let app = setup.set("payments.default_gateway", "main").start().await;
    let paid_order = order();
    let paid = app.pay(&paid_order).await;

    let again = paid_order.with_new_key().with("gateway", "other");
    let refused = app.pay(&again).await;
    assert_eq!(refused.outcome(), "409 ORDER_HAS_PAYMENT");
    assert_eq!(refused.id(), paid.id());
    assert_eq!(other.count(Call::Charge), 0);

    assert_eq!(
        app.pay(again.with("orderId", "another")).await.outcome(),
        "200 PAID"
    );
    assert_eq!((app.gateway.ledger().len(), other.ledger().len()), (1, 1));
    assert_eq!(app.db.count("operations").await, 2);
}

async fn a_repeat_of_a_cancelled_payment_says_to_deliver_nothing(db: Database) {
    let (app, order) = (TestApp::start(db).await, order());
    let paid = app.pay(&order).await;
    app.cancel(paid.id()).await;

    let repeat = app.pay(&order).await;
    assert_eq!(repeat.outcome(), "409 PAYMENT_CANCELLED");
    assert_eq!((repeat.id(), repeat.is_replay()), (paid.id(), true));
    assert_eq!(app.gateway.count(Call::Charge), 1);
}

async fn a_key_fits_one_request(db: Database) {
    let other = Gateway::start();
    let setup = Setup::on(db).with_gateway("other", &other);
    let app = setup.set("payments.default_gateway", "main").start().await;
    let order = order().with("paymentMethod", json!({"token": "a"}));
    app.pay(&order).await;

    for (field, value) in [
        ("orderId", json!("another")),
        ("amount", json!(42_001)),
        ("currency", json!("USD")),
        ("gateway", json!("other")),
        ("paymentMethod", json!({"token": "b"})),
        ("paymentMethod", Value::Null),
    ] {
        let reply = app.pay(order.with(field, value)).await;
        assert_eq!(reply.outcome(), "422 IDEMPOTENCY_KEY_REUSED", "{field}");
    }
    assert_eq!(
        (app.gateway.count(Call::Charge), other.count(Call::Charge)),
        (1, 0)
    );
}

async fn a_repeat_is_compared_by_value(db: Database) {
    let app = TestApp::start(db).await;
    let send = async |app: &TestApp, key: &str, body: &'static str| {
        let request = app
            .request("POST", "/payments")
            .header("content-type", "application/json");
        Reply::to(request.header("idempotency-key", key).body(body)).await
    };
    let first = r#"{"orderId":"é","amount":5,"paymentMethod":{"a":1,"b":2}}"#;
    let paid = send(&app, "k", first).await;

    for (key, body) in [
        ("\"k\"", first),
        (
            "k",
            "{ \"paymentMethod\": {\"b\": 2, \"a\": 1},\r\n \"amount\": 5, \"orderId\": \"\\u00e9\" }",
        ),
        (
            "k",
            r#"{"orderId":"é","amount":5,"paymentMethod":{"a":1,"b":2},"currency":"krw","gateway":"main"}"#,
        ),
        (
            "k",
            r#"{"orderId":"é","amount":5,"paymentMethod":{"a":1,"b":2},"description":"new"}"#,
        ),
    ] {
        let repeat = send(&app, key, body).await;
        assert_eq!(
            (&repeat.body, repeat.is_replay()),
            (&paid.body, true),
            "{body}"
        );
    }

    // What the repeat leaves out matches the payment, not today's defaults.
    app.process.kill().await;
    let setup = app.setup().with_gateway("other", &app.gateway);
    let setup = setup.set("payments.default_gateway", "other");
    let app = setup.set("payments.default_currency", "USD").start().await;
    assert_eq!(send(&app, "k", first).await.body, paid.body);
    assert_eq!(app.gateway.count(Call::Charge), 1);
}

async fn a_full_bulkhead_stores_nothing_but_still_replays(db: Database) {
    let app = Setup::on(db)
        .set("gateways.main.bulkhead.max_concurrent", 1)
        .start()
        .await;
    let (earlier, holding, refused, gate) = (order(), order(), order(), Gate::default());
    app.pay(&earlier).await;
    app.gateway
        .next(Call::Charge, [Act::HoldAnswer(gate.clone())]);
    let running = app.begin_paying(&holding);
    app.gateway.wait_for(Call::Charge, 2).await;

    let busy = app.pay(&refused).await;
    assert_eq!(busy.outcome(), "503 GATEWAY_BUSY");
    assert!(busy.header("retry-after").is_some());
    assert_eq!(app.db.count("operations").await, 2);
    assert_eq!(
        app.metric("payonce_bulkhead_in_use", &[("gateway", "main")])
            .await,
        Some(1.0)
    );
    assert_eq!(
        app.metric("payonce_bulkhead_capacity", &[]).await,
        Some(1.0)
    );
    assert!(app.metric("payonce_bulkhead_rejections_total", &[]).await >= Some(1.0));
    assert_eq!(app.pay(&earlier).await.outcome(), "200 PAID");
    assert_eq!(app.pay(&holding).await.outcome(), "409 PAYMENT_IN_PROGRESS");
    assert_eq!(
        app.pay(earlier.with("amount", 1)).await.outcome(),
        "422 IDEMPOTENCY_KEY_REUSED"
    );

    gate.open();
    running.await.unwrap().unwrap();
    let accepted = app.pay(&refused).await;
    assert_eq!(
        (accepted.outcome().as_str(), accepted.is_replay()),
        ("200 PAID", false)
    );
    assert_eq!(app.gateway.ledger().len(), 3);
}

/// Room for everybody, at a gateway that would not hide a second copy.
fn for_a_race(db: Database) -> Setup {
    let setup = Setup::on(db).set("gateways.main.bulkhead.max_concurrent", 50);
    setup.gateway.ignore_idempotency_keys();
    setup
}

fn assert_one_winner(replies: &[Reply], gateway: &Gateway, losers_get: &[&str]) {
    let [charge] = &gateway.ledger()[..] else {
        panic!("not one charge: {:?}", gateway.ledger())
    };
    let (winners, losers): (Vec<_>, Vec<_>) = replies
        .iter()
        .partition(|reply| reply.status == 200 && !reply.is_replay());
    assert_eq!(winners.len(), 1);
    for reply in losers {
        assert!(
            losers_get.contains(&reply.outcome().as_str()),
            "{}",
            reply.text
        );
    }
    assert!(replies.iter().all(|reply| reply.id() == charge.payment_id));
}

async fn fifty_requests_with_one_key_charge_once(db: Database) {
    let (app, order) = (for_a_race(db).start().await, order());
    let replies = join_all((0..50).map(|_| app.pay(&order))).await;
    assert_one_winner(
        &replies,
        &app.gateway,
        &["200 PAID", "409 PAYMENT_IN_PROGRESS"],
    );
    assert_eq!(app.db.count("operations").await, 1);
}

async fn fifty_keys_for_one_order_charge_once(db: Database) {
    let (app, order) = (for_a_race(db).start().await, order());
    let replies = join_all((0..50).map(|_| app.pay(order.with_new_key()))).await;
    assert_one_winner(&replies, &app.gateway, &["409 ORDER_HAS_PAYMENT"]);
    assert_eq!(app.db.count("operations").await, 1);
}

async fn two_instances_charge_a_key_once(db: Database) {
    let (setup, order) = (for_a_race(db), order());
    // Started together, so that they also race to migrate.
    let apps = join_all([setup.start(), setup.start()]).await;
    let replies = join_all((0..50).map(|n| apps[n % 2].pay(&order))).await;
    assert_one_winner(
        &replies,
        &setup.gateway,
        &["200 PAID", "409 PAYMENT_IN_PROGRESS"],
    );
}

async fn a_gateway_is_found_by_its_host_name(db: Database) {
    let setup = Setup::on(db);
    let url = setup.gateway.url().replace("127.0.0.1", "localhost");
    let app = setup.set("gateways.main.base_url", url).start().await;
    assert_eq!(app.pay(order()).await.outcome(), "200 PAID");
}

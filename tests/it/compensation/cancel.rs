//! Cancelling: whatever happened, the buyer ends up not having paid.

use futures_util::future::join_all;

use super::*;

on_both_databases!(
    cancelling_a_paid_payment_returns_what_remains_once,
    the_order_is_free_again_only_when_the_money_is_back,
    cancelling_a_failed_payment_moves_nothing,
    a_charge_cancelled_in_flight_is_returned_and_never_announced_as_paid,
    a_cancelled_payment_that_proves_paid_is_returned_across_a_kill,
    a_cancelled_payment_that_never_arrived_fails,
    a_cancelled_payment_in_review_is_returned_when_proof_arrives,
    cancel_races_the_charge_and_the_reconciler,
    cancel_races_manual_refunds,
    cancel_takes_over_from_a_manual_refund_that_fails,
    a_declined_compensation_waits_for_an_operator,
    a_compensation_outlasts_an_outage_and_refused_credentials,
    a_cancel_that_names_an_amount_is_refused,
);

async fn cancelling_a_paid_payment_returns_what_remains_once(db: Database) {
    let app = Cluster::start(Setup::on(db)).await;
    app.gateway.ignore_idempotency_keys();
    let id = paid(&app, order()).await;
    refund(&app, &id, 2_000).await;

    let replies = join_all((0..10).map(|n| app.at(n).cancel(&id))).await;

    for reply in &replies {
        assert_eq!(reply.outcome(), "200 PAID");
        assert_eq!(reply["cancelReason"], "REQUESTED");
        assert_eq!(text(&reply["cancelledAt"]), replies[0]["cancelledAt"]);
        assert_eq!(reply["refundableAmount"], 0);
    }
    let refunds = returned(&app, &id, PRICE).await;
    assert_eq!(refunds, ["API SUCCEEDED 2000", "CANCEL SUCCEEDED 40000"]);
    let settled = app.fetch(&id).await.body;
    assert_eq!(app.cancel(&id).await.body, settled);
}

async fn the_order_is_free_again_only_when_the_money_is_back(db: Database) {
    let app = TestApp::start(db).await;
    let (order, gate) = (order(), Gate::default());
    let id = paid(&app, &order).await;
    app.gateway
        .next(Call::Refund, [Act::HoldRequest(gate.clone())]);
    app.cancel(&id).await;
    app.gateway.wait_for(Call::Refund, 1).await;

    let second = order.with_new_key();
    assert_eq!(app.pay(&second).await.outcome(), "409 ORDER_HAS_PAYMENT");
    assert_eq!(app.pay(&order).await.outcome(), "409 PAYMENT_CANCELLED");

    gate.open();
    returned(&app, &id, PRICE).await;
    assert_ne!(paid(&app, &second).await, id);
    let repeat = app.pay(&order).await;
    assert_eq!(repeat.outcome(), "409 PAYMENT_CANCELLED");
    assert_eq!(repeat.id(), id);
}

async fn cancelling_a_failed_payment_moves_nothing(db: Database) {
    let app = TestApp::start(db).await;
    let order = order();
    app.gateway.next(Call::Charge, [Act::Decline("NO_FUNDS")]);
    let declined = app.pay(&order).await;
    let second = paid(&app, order.with_new_key()).await;

    let reply = app.cancel(declined.id()).await;

    assert_eq!(reply.outcome(), "200 FAILED CARD_DECLINED");
    assert_eq!(reply["cancelReason"], "REQUESTED");
    assert_eq!(app.pay(&order).await.outcome(), "402 CARD_DECLINED");
    assert!(app.get("/refunds").await.items().is_empty());
    assert_eq!(app.fetch(&second).await["cancelledAt"], Value::Null);
}

async fn a_charge_cancelled_in_flight_is_returned_and_never_announced_as_paid(db: Database) {
    let receiver = Receiver::start();
    let app = Cluster::start(Setup::on(db).with_webhooks(&receiver)).await;
    let gate = Gate::default();
    app.gateway
        .next(Call::Charge, [Act::HoldRequest(gate.clone())]);
    let paying = app.begin_paying(&order());
    let charge = app.gateway.wait_for(Call::Charge, 1).await.remove(0);
    let id = text(&charge.body["paymentId"]);

    assert_eq!(app.at(1).cancel(id).await.outcome(), "200 PENDING");
    gate.open();

    let reply = paying.await.unwrap().unwrap();
    assert_eq!(reply.outcome(), "409 PAYMENT_CANCELLED");
    // The commit that made it PAID made the refund too.
    assert_eq!(reply["payment"]["status"], "PAID");
    assert_eq!(reply["payment"]["refundableAmount"], 0);
    assert_eq!(returned(&app, id, PRICE).await, ["CANCEL SUCCEEDED 42000"]);

    let undelivered = "events WHERE due_at IS NOT NULL";
    until("all events to go out", async || {
        app.db.count(undelivered).await == 0
    })
    .await;
    let deliveries = receiver.deliveries();
    let mut types: Vec<_> = deliveries.iter().map(|it| text(&it.body["type"])).collect();
    types.sort();
    assert_eq!(types, ["payment.cancelled", "refund.succeeded"]);
}

async fn a_cancelled_payment_that_proves_paid_is_returned_across_a_kill(db: Database) {
    let app = Setup::on(db).without_reconciler().start().await;
    let order = order();
    let id = charged_in_doubt(&app, &order).await;
    assert_eq!(app.cancel(&id).await["status"], "UNKNOWN");
    assert_eq!(app.pay(&order).await.outcome(), "409 PAYMENT_CANCELLED");
    assert!(refunds_of(&app, &id).await.is_empty());
    app.process.kill().await;

    // It is killed a second time, with the refund made and not yet recorded.
    app.gateway.always(Call::Lookup, Act::Obey);
    app.gateway
        .next(Call::Refund, [Act::ObeyThen(Answer::Hang)]);
    let app = app
        .setup()
        .with_reconciler()
        .with_timeout("2s")
        .start()
        .await;
    app.gateway.wait_for(Call::Refund, 1).await;
    let app = app.restart().await;

    assert_eq!(returned(&app, &id, PRICE).await, ["CANCEL SUCCEEDED 42000"]);
    assert_eq!(app.gateway.count(Call::Refund), 1);
}

async fn a_cancelled_payment_that_never_arrived_fails(db: Database) {
    let app = Setup::on(db).without_retries().start().await;
    let (order, gate) = (order(), Gate::default());
    app.gateway.next(Call::Charge, [Act::Only(Answer::Reset)]);
    app.gateway
        .next(Call::Lookup, [Act::HoldRequest(gate.clone())]);
    let reply = app.pay(&order).await;
    app.gateway.wait_for(Call::Lookup, 1).await;

    assert_eq!(app.cancel(reply.id()).await["status"], "UNKNOWN");
    gate.open();

    let settled = app.settled(reply.id()).await;
    assert_eq!(settled.outcome(), "200 FAILED NOT_CHARGED");
    assert_eq!(settled["cancelReason"], "REQUESTED");
    assert_eq!(app.pay(&order).await.outcome(), "402 NOT_CHARGED");
    assert!(refunds_of(&app, reply.id()).await.is_empty());
    assert!(app.gateway.ledger().is_empty());
}

async fn a_cancelled_payment_in_review_is_returned_when_proof_arrives(db: Database) {
    let app = Setup::on(db)
        .set("reconciler.max_attempts", 2)
        .start()
        .await;
    let id = charged_in_doubt(&app, order()).await;
    let unknown = Answer::Json(200, json!({"status": "UNKNOWN"}));
    app.gateway.always(Call::Lookup, Act::Only(unknown));
    app.reaches(&id, "MANUAL_REVIEW").await;

    assert_eq!(
        app.cancel(&id).await.outcome(),
        "200 MANUAL_REVIEW UNRESOLVED"
    );
    app.gateway.always(Call::Lookup, Act::Obey);

    assert_eq!(returned(&app, &id, PRICE).await, ["CANCEL SUCCEEDED 42000"]);
}

/// The proof of each charge is let go at about the moment of its cancel: for even rounds in the
/// charge's own answer, for odd ones in the reconciler's lookup.
async fn cancel_races_the_charge_and_the_reconciler(db: Database) {
    let app = Cluster::start(Setup::on(db).without_retries().without_breaker()).await;
    app.gateway.ignore_idempotency_keys();
    let mut ids = Vec::new();
    for round in 0..16 {
        let gate = Gate::default();
        let held = [Act::HoldAnswer(gate.clone())];
        let by_lookup = round % 2 == 1;
        if by_lookup {
            app.gateway
                .next(Call::Charge, [Act::ObeyThen(Answer::Reset)]);
            app.gateway.next(Call::Lookup, held);
        } else {
            app.gateway.next(Call::Charge, held);
        }
        let paying = app.begin_paying(&order());
        let charge = app
            .gateway
            .wait_for(Call::Charge, round + 1)
            .await
            .remove(round);
        let id = text(&charge.body["paymentId"]).to_owned();
        app.gateway.wait_for(Call::Lookup, round.div_ceil(2)).await;

        let (cancelled, ()) = tokio::join!(app.at(1).cancel(&id), async {
            tokio::time::sleep(std::time::Duration::from_millis(round as u64 / 2)).await;
            gate.open();
        });
        assert_eq!(cancelled.status, 200);
        paying.await.unwrap().unwrap();
        ids.push(id);
    }
    for id in ids {
        assert_eq!(returned(&app, &id, PRICE).await, ["CANCEL SUCCEEDED 42000"]);
    }
}

async fn cancel_races_manual_refunds(db: Database) {
    let app = Cluster::start(roomy(db)).await;
    app.gateway.ignore_idempotency_keys();
    for round in 0..6 {
        let id = paid(&app, order()).await;
        // The cancel has another place in each round's queue.
        let calls = (0..6).map(async |n| match n == round {
            true => app.at(n).cancel(&id).await,
            false => refund(app.at(n), &id, 10_000).await,
        });
        let replies = join_all(calls).await;

        let count = |outcome| replies.iter().filter(|it| it.outcome() == outcome).count();
        let manual = count("200 SUCCEEDED");
        assert_eq!(count("200 PAID"), 1);
        assert_eq!(count("409 REFUND_EXCEEDS_BALANCE"), 5 - manual);
        assert_eq!(returned(&app, &id, PRICE).await.len(), manual + 1);
    }
}

async fn cancel_takes_over_from_a_manual_refund_that_fails(db: Database) {
    let app = Cluster::start(Setup::on(db).without_retries()).await;
    let id = paid(&app, order()).await;
    app.gateway.next(Call::Refund, [Act::Only(Answer::Reset)]);
    app.gateway
        .always(Call::RefundLookup, Act::Only(Answer::Status(503)));
    assert_eq!(refund(&app, &id, 30_000).await["status"], "UNKNOWN");

    app.at(1).cancel(&id).await;
    app.once(&id, "partly refunded", |it| it["refundedAmount"] == 12_000)
        .await;
    let failed = Answer::Json(200, json!({"status": "FAILED"}));
    app.gateway.always(Call::RefundLookup, Act::Only(failed));

    assert_eq!(
        returned(&app, &id, PRICE).await,
        [
            "API FAILED 30000",
            "CANCEL SUCCEEDED 12000",
            "CANCEL SUCCEEDED 30000"
        ]
    );
}

async fn a_declined_compensation_waits_for_an_operator(db: Database) {
    let app = Cluster::start(Setup::on(db)).await;
    let id = paid(&app, order()).await;
    app.gateway
        .next(Call::Refund, [Act::Decline("CARD_CLOSED")]);
    app.cancel(&id).await;
    let compensation = refunds_of(&app, &id).await.remove(0);
    let refund_id = text(&compensation["refundId"]);

    let declined = app.settled(refund_id).await;
    assert_eq!(declined.outcome(), "200 MANUAL_REVIEW REFUND_DECLINED");
    assert_eq!(declined["gatewayCode"], "CARD_CLOSED");
    assert_eq!(app.cancel(&id).await["refundableAmount"], 0);
    let_the_reconciler_catch_up(&app).await;
    assert_eq!(app.fetch(refund_id).await.body, declined.body);
    assert_eq!(refunds_of(&app, &id).await.len(), 1);
    //RESOLVE
}

async fn a_compensation_outlasts_an_outage_and_refused_credentials(db: Database) {
    let app = Setup::on(db)
        .without_retries()
        .without_breaker()
        .start()
        .await;
    let id = paid(&app, order()).await;
    let refusals = [401, 429, 401, 503, 503].map(|status| Act::Only(Answer::Status(status)));
    app.gateway.next(Call::Refund, refusals);

    app.cancel(&id).await;

    assert_eq!(returned(&app, &id, PRICE).await, ["CANCEL SUCCEEDED 42000"]);
    assert_eq!(app.gateway.count(Call::Refund), 6);
}

/// Some gateways call a partial refund a cancel, and here that would return everything.
async fn a_cancel_that_names_an_amount_is_refused(db: Database) {
    let app = TestApp::start(db).await;
    let id = paid(&app, order()).await;
    let path = format!("/payments/{id}/cancel");
    let post = || app.request("POST", &path);

    for request in [
        post().json(&json!({"amount": 1_000})),
        post().json(&json!({"cancelAmount": 1_000})),
        post().query(&[("amount", 1_000)]),
    ] {
        let reply = Reply::to(request).await;
        assert_eq!(reply.outcome(), "400 INVALID_REQUEST");
        assert!(reply.detail().contains("/refunds"), "{}", reply.text);
    }
    assert_eq!(Reply::to(post().form(&[("amount", 1)])).await.status, 415);
    for action in ["cancel", "acknowledge"] {
        let path = format!("/payments/{id}/{action}");
        assert_eq!(Reply::to(app.anonymous("POST", &path)).await.status, 401);
        assert_eq!(app.get(&path).await.status, 405);
        let absent = format!("/payments/pay_{}/{action}", "0".repeat(32));
        assert_eq!(app.post(&absent, Value::Null).await.status, 404);
    }
    assert_eq!(app.fetch(&id).await["version"], 2);

    assert_eq!(app.post(&path, json!({})).await.status, 200);
    returned(&app, &id, PRICE).await;
}

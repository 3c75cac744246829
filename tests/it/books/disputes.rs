//! A dispute follows the gateway, and the buyer is not repaid twice.

use super::*;
use crate::audit::Audit;

on_both_databases!(
    a_dispute_is_followed_from_its_inquiry_to_its_end,
    several_disputes_take_the_balance_down_to_nothing,
    a_cancelled_payment_is_refunded_once_its_dispute_is_won,
    a_lost_dispute_frees_a_cancelled_order_for_good,
    an_unsent_refund_that_a_dispute_covers_goes_to_review,
    a_refund_that_a_dispute_covers_is_not_sent_again,
    a_dispute_that_was_lost_and_then_won_frees_no_order_and_lets_a_refund_pass,
    an_older_answer_does_not_undo_a_newer_one,
    the_audit_finds_that_a_dispute_has_ended,
);

fn shows(status: &str) -> Act {
    Act::Amend(json!({"disputes": [{"pgRef": "d1", "amount": 42_000, "status": status}]}))
}

async fn a_dispute_is_followed_from_its_inquiry_to_its_end(db: Database) {
    let rig = Rig::start(db).await;
    let (app, id) = (&rig.app, &rig.paid(order()).await);
    for (status, event, disputed) in [
        ("INQUIRY", "dispute.opened", 0),
        ("OPEN", "dispute.updated", 30_000),
        ("WON", "dispute.closed", 0),
    ] {
        let payment = rig
            .dispute(id, json!({"status": status, "amount": 30_000}))
            .await;
        assert_eq!(payment["status"], "PAID");
        assert_eq!(balance(&payment), [0, disputed, 42_000 - disputed]);
        assert_eq!(net(app).await, 42_000 - disputed);

        let told = rig.receiver.event(event, id).await["data"].clone();
        assert_eq!(told["status"], status);
        assert!(told["respondBy"].is_string() && told["reason"] == "fraudulent");
        let path = format!("/disputes/{}", told["disputeId"].as_str().unwrap());
        assert_eq!(app.get(&path).await.body, told);
        for list in [
            format!("/disputes?status={status}"),
            format!("/payments/{id}/disputes"),
        ] {
            assert_eq!(app.get(&list).await["items"], json!([told]));
        }
    }
    app.recheck(id).await;
    assert_eq!(app.get("/disputes").await.items()[0]["version"], 3);
    assert!(app.get("/disputes?status=open").await.items().is_empty());
    assert_eq!(discrepancies(app).await, ["DISPUTED"]);
    assert_eq!(app.get("/disputes/dsp_1").await.outcome(), "404 NOT_FOUND");
    assert!(
        app.get("/disputes?status=PAID")
            .await
            .detail()
            .contains("status")
    );
}

async fn several_disputes_take_the_balance_down_to_nothing(db: Database) {
    let rig = Rig::start(db).await;
    let (app, id) = (&rig.app, &rig.paid(order()).await);
    app.refund(id, "first", json!({"amount": 10_000})).await;
    rig.dispute(id, json!({"status": "LOST", "amount": 20_000}))
        .await;
    let payment = rig.dispute(id, json!({"amount": 20_000})).await;

    assert_eq!(balance(&payment), [10_000, 40_000, 0]);
    let refusal = app.refund(id, "second", json!({"amount": 1})).await;
    assert_eq!(refusal.outcome(), "409 REFUND_EXCEEDS_BALANCE");
    assert_eq!(net(app).await, -8_000);
    let newest = app.get("/disputes?limit=1").await;
    let older = format!(
        "/disputes?cursor={}",
        newest["nextCursor"].as_str().unwrap()
    );
    assert_eq!(newest.items()[0]["status"], "OPEN");
    for (query, count) in [
        ("amount=20000&currency=krw&gateway=main", 2),
        ("gateway=other", 0),
    ] {
        assert_eq!(
            app.get(&format!("/disputes?{query}")).await.items().len(),
            count
        );
    }
    assert_eq!(app.get(&older).await.items()[0]["status"], "LOST");
}

async fn a_cancelled_payment_is_refunded_once_its_dispute_is_won(db: Database) {
    let rig = Rig::start(db).await;
    let (app, id) = (&rig.app, &rig.paid(order()).await);
    rig.dispute(id, json!({"amount": 40_000})).await;
    app.cancel(id).await;
    refunds_become(app, id, &["CANCEL SUCCEEDED 2000"]).await;

    rig.dispute(id, json!({"status": "WON"})).await;

    refunds_become(
        app,
        id,
        &["CANCEL SUCCEEDED 2000", "CANCEL SUCCEEDED 40000"],
    )
    .await;
    assert_eq!(net(app).await, 0);
}

async fn a_lost_dispute_frees_a_cancelled_order_for_good(db: Database) {
    let (app, order) = (TestApp::start(db).await, order());
    let first = app.pay(&order).await;
    let hear = async |status| {
        app.gateway.always(Call::Lookup, shows(status));
        app.recheck(first.id()).await
    };
    hear("OPEN").await;
    app.cancel(first.id()).await;
    assert_eq!(
        app.pay(order.with_new_key()).await.outcome(),
        "409 ORDER_HAS_PAYMENT"
    );
    hear("LOST").await;
    assert_eq!(app.pay(order.with_new_key()).await.outcome(), "200 PAID");
    assert_eq!(app.gateway.count(Call::Refund), 0);

    hear("WON").await;

    refunds_become(&app, first.id(), &["CANCEL SUCCEEDED 42000"]).await;
}

async fn an_unsent_refund_that_a_dispute_covers_goes_to_review(db: Database) {
    let app = Setup::on(db).without_reconciler().start().await;
    let payment = app.pay(order()).await;
    app.cancel(payment.id()).await;
    app.gateway.always(Call::Lookup, shows("OPEN"));

    app.recheck(payment.id()).await;

    let refund = &app.get("/refunds").await["items"][0];
    assert_eq!(
        [&refund["status"], &refund["reason"], &refund["gatewayCode"]],
        ["MANUAL_REVIEW", "NEEDS_OPERATOR", "DISPUTED"]
    );
}

async fn an_older_answer_does_not_undo_a_newer_one(db: Database) {
    let rig = Rig::start(db).await;
    let id = &rig.paid(order()).await;
    rig.dispute(id, Value::Null).await;
    // As if the answer that is on record had been asked for after the next one.
    let later = r#"external = replace(external, '"asked_at":"20', '"asked_at":"30')"#;
    rig.app.db.rewrite_all(later).await;
    let payment = rig.dispute(id, json!({"status": "WON"})).await;
    assert_eq!(balance(&payment), [0, 42_000, 0]);
}

async fn the_audit_finds_that_a_dispute_has_ended(db: Database) {
    let rig = Rig::start(db).await;
    let (app, id) = (&rig.app, &rig.paid(order()).await);
    rig.dispute(id, Value::Null).await;
    rig.at_gateway(id, "dispute", json!({"status": "WON"}))
        .await;

    let second = rig
        .at_gateway(id, "dispute", json!({"status": "INQUIRY"}))
        .await;

    let findings = Audit::of(&app.setup()).await.findings();

    assert_eq!(findings, [format!("DISPUTED {second}")]);
    Audit::of(&app.setup()).await.assert_clean();
    assert_eq!(balance(&app.fetch(id).await), [0, 0, 42_000]);
    assert_eq!(app.history(id).await.last().unwrap()["actor"], "audit");
    rig.receiver.event("dispute.closed", id).await;
}

async fn a_refund_that_a_dispute_covers_is_not_sent_again(db: Database) {
    let app = Setup::on(db)
        .without_retries()
        .without_breaker()
        .start()
        .await;
    let payment = app.pay(order()).await;
    app.gateway
        .next(Call::Refund, [Act::Only(Answer::Status(500))]);
    app.gateway
        .always(Call::RefundLookup, Act::Only(Answer::Status(503)));
    let refund = app.refund(payment.id(), "key", json!({})).await;
    app.gateway.always(Call::Lookup, shows("LOST"));
    app.recheck(payment.id()).await;

    app.gateway.always(Call::RefundLookup, Act::Obey);

    app.reaches(refund.id(), "MANUAL_REVIEW").await;
    assert_eq!(app.gateway.count(Call::Refund), 1);
}

async fn a_dispute_that_was_lost_and_then_won_frees_no_order_and_lets_a_refund_pass(db: Database) {
    let (app, order) = (TestApp::start(db).await, order());
    let payment = app.pay(&order).await;
    let (id, hear) = (payment.id(), async |status| {
        app.gateway.always(Call::Lookup, shows(status));
        app.recheck(payment.id()).await
    });
    hear("LOST").await;
    hear("WON").await;
    app.gateway.next(Call::Refund, [Act::Decline("DISPUTED")]);
    app.cancel(id).await;
    refunds_become(&app, id, &["CANCEL MANUAL_REVIEW 42000"]).await;
    assert_eq!(
        app.pay(order.with_new_key()).await.outcome(),
        "409 ORDER_HAS_PAYMENT"
    );
    hear("OPEN").await;
    hear("WON").await;

    let declined = app.get("/refunds").await["items"][0]["refundId"].clone();
    let path = format!("/admin/refunds/{}/resolve", declined.as_str().unwrap());
    app.post(&path, json!({"status": "FAILED", "note": "Not paid"}))
        .await;

    refunds_become(&app, id, &["CANCEL FAILED 42000", "CANCEL SUCCEEDED 42000"]).await;
}

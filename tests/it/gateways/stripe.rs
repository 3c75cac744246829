//! What is particular to Stripe.

use std::{collections::BTreeMap, time::Duration};

use super::{
    backdate_sending, discrepancies,
    fakes::{Fake, Stripe, answer, stripe_error},
    notify, paid,
    peer::{Peer, stripe_notice},
    pg_ref, refund,
};
use crate::support::*;

on_both_databases!(
    an_intent_is_created_then_committed_and_only_then_confirmed,
    amounts_cross_in_stripes_own_unit_both_ways,
    only_the_committed_intent_is_ever_confirmed,
    a_crash_before_the_intent_is_committed_fails_the_payment,
    what_stripe_refuses_to_create_is_a_bad_request,
    a_declined_intent_is_canceled_so_that_it_cannot_be_paid_later,
    a_decline_after_a_lost_answer_is_final_only_once_the_intent_is_canceled,
    a_confirm_that_beats_the_cancel_is_paid,
    a_stored_error_on_one_cancel_does_not_block_the_next,
    stripe_gets_time_to_finish_a_charge_after_an_error_of_its_own,
    a_processing_payment_is_left_to_stripe,
    one_failed_lookup_does_not_give_up_on_an_old_processing_payment,
    an_operator_cannot_fail_what_stripe_is_still_processing,
    an_operator_cannot_fail_a_hold_that_stripe_has_not_released,
    a_cancel_that_shows_a_captured_charge_proves_it,
    a_pending_refund_is_not_a_refund_yet,
    a_lost_refund_is_found_on_any_page,
    a_refund_is_not_sent_again_once_its_key_may_have_expired,
    a_refund_with_a_stored_error_goes_to_review_still_reserved,
    a_stored_refusal_settles_a_refund_that_was_in_doubt,
    a_refund_that_fails_later_is_one_discrepancy,
    a_dispute_and_a_refund_in_the_dashboard_are_discrepancies,
    a_refused_confirm_fails_only_once_the_intent_is_canceled,
    a_confirm_that_charged_and_was_refused_is_paid,
    a_confirm_refused_at_the_door_needs_no_cancel,
    a_canceled_intent_whose_charge_was_captured_is_paid,
);

pub fn start(db: Database) -> (Fake<Stripe>, Setup) {
    let stripe = Fake::start();
    let setup = Peer::Stripe(stripe.clone()).setup(db);
    (stripe, setup.set("reconciler.max_attempts", 3))
}

pub fn by(method: &str) -> Order {
    order().with("paymentMethod", json!({"id": method}))
}

pub fn form(request: &Received) -> Value {
    json!(url::form_urlencoded::parse(request.text.as_bytes()).collect::<BTreeMap<_, _>>())
}

async fn an_intent_is_created_then_committed_and_only_then_confirmed(db: Database) {
    let (stripe, setup) = start(db);
    let app = setup.start().await;
    let method = json!({"id": "pm_card", "customer": "cus_17", "offSession": true});
    let order = order()
        .with("paymentMethod", method)
        .with("description", "a&b=c 선물");
    let confirm = Gate::default();
    stripe.next(Call::Charge, [Act::HoldRequest(confirm.clone())]);

    let paying = app.begin_paying(&order);
    let confirmation = stripe.wait_for(Call::Charge, 1).await.remove(0);
    let committed = app
        .db
        .texts("SELECT pg_ref FROM operations")
        .await
        .remove(0);
    assert_eq!(
        confirmation.path,
        format!("/v1/payment_intents/{committed}/confirm")
    );
    confirm.open();
    let payment = paying.await.unwrap().unwrap();

    assert_eq!(
        (payment.outcome().as_str(), pg_ref(&payment)),
        ("200 PAID", committed.as_str())
    );
    let created = json!({
        "amount": "42000", "currency": "krw", "payment_method": "pm_card", "customer": "cus_17",
        "description": "a&b=c 선물", "capture_method": "automatic",
        "automatic_payment_methods[enabled]": "true", "automatic_payment_methods[allow_redirects]": "never",
        "metadata[payment_id]": payment.id(), "metadata[order_id]": order.id(),
    });
    assert_eq!(form(&stripe.calls(Call::Prepare)[0]), created);
    assert_eq!(form(&confirmation)["off_session"], "true");
    paid(&app, by("pm_card")).await;
    assert_eq!(
        form(&stripe.calls(Call::Charge)[1])["off_session"],
        Value::Null
    );
}

async fn amounts_cross_in_stripes_own_unit_both_ways(db: Database) {
    let (stripe, setup) = start(db);
    let app = setup.start().await;
    let of = |amount: i64, currency: &str| {
        by("pm_card")
            .with("amount", amount)
            .with("currency", currency)
    };

    let kronur = paid(&app, of(500, "ISK")).await;
    let ariary = paid(&app, of(30_000, "mga")).await;
    paid(&app, of(1_050, "USD")).await;

    assert_eq!(refund(&app, &kronur, 7).await.outcome(), "200 SUCCEEDED");
    assert_eq!(
        refund(&app, &ariary, 150).await.outcome(),
        "400 INVALID_REQUEST"
    );
    assert_eq!(refund(&app, &ariary, 200).await.outcome(), "200 SUCCEEDED");
    let dinars = paid(&app, of(1_230, "KWD")).await;
    assert_eq!(
        refund(&app, &dinars, 15).await.outcome(),
        "400 INVALID_REQUEST"
    );
    assert_eq!(stripe.moved(), [50_000, 300, 1_050, -700, -2, 1_230]);
}

async fn only_the_committed_intent_is_ever_confirmed(db: Database) {
    let (stripe, setup) = start(db);
    let app = setup.start().await;
    stripe.next(Call::Prepare, [Act::ObeyThen(Answer::Reset)]);
    paid(&app, by("pm_card")).await;

    stripe.always(Call::Prepare, Act::ObeyThen(Answer::Reset));
    assert_eq!(app.pay(by("pm_card")).await.outcome(), "402 PG_UNAVAILABLE");

    assert_eq!(
        stripe.books(Stripe::intents),
        ["succeeded", "requires_confirmation"]
    );
    assert_eq!(stripe.moved(), [42_000]);
}

async fn a_crash_before_the_intent_is_committed_fails_the_payment(db: Database) {
    let (stripe, setup) = start(db);
    let app = setup.with_timeout("3s").start().await;
    let order = by("pm_card");
    stripe.next(Call::Prepare, [Act::ObeyThen(Answer::Hang)]);
    let _paying = app.begin_paying(&order);
    stripe.wait_for(Call::Prepare, 1).await;

    let app = app.restart().await;

    let payment = app.pay(&order).await;
    assert_eq!(
        app.settled(payment.id()).await.outcome(),
        "200 FAILED PG_UNAVAILABLE"
    );
    assert_eq!((stripe.count(Call::Charge), stripe.moved()), (0, vec![]));
}

async fn what_stripe_refuses_to_create_is_a_bad_request(db: Database) {
    let (stripe, setup) = start(db);
    let app = setup.start().await;
    for (order, code) in [
        (by("pm_missing"), "resource_missing"),
        (by("pm_card").with("amount", 49), "amount_too_small"),
    ] {
        let reply = app.pay(order).await;
        assert_eq!(reply.outcome(), "402 PG_BAD_REQUEST");
        assert_eq!(reply.subject()["gatewayCode"], code);
    }
    assert_eq!(
        (stripe.count(Call::Prepare), stripe.count(Call::Charge)),
        (2, 0)
    );
}

async fn a_declined_intent_is_canceled_so_that_it_cannot_be_paid_later(db: Database) {
    let (stripe, setup) = start(db);
    let app = setup.without_reconciler().start().await;
    stripe.next(Call::Charge, [Act::Decline("lost_card")]);

    assert_eq!(app.pay(by("pm_card")).await.outcome(), "402 CARD_DECLINED");
    assert_eq!(
        app.pay(by("pm_3ds")).await.outcome(),
        "402 AUTHENTICATION_REQUIRED"
    );

    assert_eq!(stripe.books(Stripe::intents), ["canceled", "canceled"]);
    assert!(stripe.moved().is_empty());
}

async fn a_decline_after_a_lost_answer_is_final_only_once_the_intent_is_canceled(db: Database) {
    let (stripe, setup) = start(db);
    let app = setup.start().await;
    stripe.next(
        Call::Abort,
        [Act::Only(Answer::Reset), Act::Only(Answer::Reset)],
    );
    stripe.next(Call::Charge, [Act::Decline("do_not_honor")]);
    assert_eq!(app.pay(by("pm_card")).await.outcome(), "402 CARD_DECLINED");

    stripe.next(
        Call::Charge,
        [Act::Only(Answer::Reset), Act::Decline("do_not_honor")],
    );
    let payment = app.pay(by("pm_card")).await;

    assert_eq!(payment.outcome(), "200 UNKNOWN PG_ERROR");
    let settled = app.settled(payment.id()).await;
    assert_eq!(settled.outcome(), "200 FAILED CARD_DECLINED");
    assert_eq!(settled["gatewayCode"], "do_not_honor");
    assert_eq!(stripe.books(Stripe::intents)[1], "canceled");
}

async fn a_confirm_that_beats_the_cancel_is_paid(db: Database) {
    let (stripe, setup) = start(db);
    let app = setup.without_retries().start().await;
    let cancel = Gate::default();
    stripe.next(Call::Charge, [Act::Only(Answer::Reset)]);
    stripe.next(Call::Abort, [Act::HoldRequest(cancel.clone())]);
    let payment = app.pay(by("pm_card")).await;

    stripe.wait_for(Call::Abort, 1).await;
    stripe.books(|stripe| stripe.succeed(pg_ref(&payment)));
    cancel.open();

    assert_eq!(app.settled(payment.id()).await.outcome(), "200 PAID");
    assert_eq!(stripe.moved(), [42_000]);
}

async fn a_stored_error_on_one_cancel_does_not_block_the_next(db: Database) {
    let (stripe, setup) = start(db);
    let app = setup.without_retries().start().await;
    stripe.next(Call::Charge, [Act::Only(Answer::Reset)]);
    stripe.store_error(Call::Abort, stripe_error(500, "api_error", ""));

    let payment = app.pay(by("pm_card")).await;

    assert_eq!(
        app.settled(payment.id()).await.outcome(),
        "200 FAILED NOT_CHARGED"
    );
    assert_eq!(stripe.count(Call::Abort), 2);
    assert_eq!(stripe.books(Stripe::intents), ["canceled"]);
}

async fn stripe_gets_time_to_finish_a_charge_after_an_error_of_its_own(db: Database) {
    let (stripe, setup) = start(db);
    let app = setup.start().await;
    let third_lookup = Gate::default();
    stripe.store_error(Call::Charge, stripe_error(500, "api_error", ""));
    stripe.next(
        Call::Lookup,
        [Act::Obey, Act::Obey, Act::HoldRequest(third_lookup.clone())],
    );

    let repaired = app.pay(by("pm_card")).await;
    assert_eq!(repaired.outcome(), "200 UNKNOWN PG_ERROR");
    assert_eq!(
        stripe.count(Call::Charge),
        2,
        "a replayed error is not asked for again"
    );
    stripe.wait_for(Call::Lookup, 3).await;
    assert_eq!(stripe.count(Call::Abort), 0);
    stripe.books(|stripe| stripe.succeed(pg_ref(&repaired)));
    third_lookup.open();
    assert_eq!(app.settled(repaired.id()).await.outcome(), "200 PAID");

    stripe.store_error(Call::Charge, stripe_error(500, "api_error", ""));
    let undone = app.pay(by("pm_card")).await;
    assert_eq!(
        app.settled(undone.id()).await.outcome(),
        "200 FAILED NOT_CHARGED"
    );
    assert_eq!(stripe.books(Stripe::intents), ["succeeded", "canceled"]);
}

async fn a_processing_payment_is_left_to_stripe(db: Database) {
    let (stripe, setup) = start(db);
    let app = setup.start().await;
    let (good, bad) = (app.pay(by("pm_debit")).await, app.pay(by("pm_debit")).await);

    stripe.wait_for(Call::Lookup, 10).await;
    assert_eq!(
        app.fetch(good.id()).await.outcome(),
        "200 UNKNOWN PROCESSING"
    );
    assert_eq!(stripe.count(Call::Abort), 0);
    stripe.books(|stripe| {
        stripe.succeed(pg_ref(&good));
        stripe.fail(pg_ref(&bad), "card_declined", "insufficient_funds");
    });

    assert_eq!(app.settled(good.id()).await.outcome(), "200 PAID");
    assert_eq!(
        app.settled(bad.id()).await.outcome(),
        "200 FAILED CARD_DECLINED"
    );
    assert_eq!(stripe.books(Stripe::intents), ["succeeded", "canceled"]);
}

async fn one_failed_lookup_does_not_give_up_on_an_old_processing_payment(db: Database) {
    let (stripe, setup) = start(db);
    let app = setup.start().await;
    let debit = app.pay(by("pm_debit")).await;
    app.db
        .rewrite_all("created_at = created_at - 3 * 86400000")
        .await;

    let so_far = stripe.wait_for(Call::Lookup, 2).await.len();
    stripe.next(Call::Lookup, [Act::Only(Answer::Status(503))]);
    stripe.wait_for(Call::Lookup, so_far + 4).await;
    assert_eq!(
        app.fetch(debit.id()).await.outcome(),
        "200 UNKNOWN PROCESSING"
    );
}

async fn an_operator_cannot_fail_what_stripe_is_still_processing(db: Database) {
    let (stripe, setup) = start(db);
    let app = setup.set("reconciler.max_backoff", "1h").start().await;
    let down = || Act::Only(Answer::Status(503));
    stripe.always(Call::Lookup, down());
    let debit = app.pay(by("pm_debit")).await;
    // The silence has lasted too long.
    app.db.rewrite_all("answered_at = 0").await;
    app.reaches(debit.id(), "MANUAL_REVIEW").await;

    stripe.next(Call::Lookup, [Act::Obey, down(), Act::Obey]);
    crate::review::act(&app, debit.id(), "recheck", Value::Null).await;
    for _ in 0..3 {
        let reply = crate::review::act(&app, debit.id(), "resolve", crate::review::failed()).await;
        assert_eq!(reply.outcome(), "409 GATEWAY_STILL_WORKING");
    }
    assert_eq!(app.fetch(debit.id()).await["status"], "MANUAL_REVIEW");
}

async fn an_operator_cannot_fail_a_hold_that_stripe_has_not_released(db: Database) {
    let (stripe, setup) = start(db);
    let setup = setup.without_retries();
    let app = setup.set("reconciler.give_up_after", "1s").start().await;
    stripe.next(Call::Charge, [Act::Only(Answer::Reset)]);
    stripe.always(Call::Abort, Act::Only(Answer::Status(503)));
    let payment = app.pay(by("pm_card")).await;
    stripe.books(|stripe| stripe.object(pg_ref(&payment))["status"] = json!("requires_capture"));
    app.reaches(payment.id(), "MANUAL_REVIEW").await;

    let reply = crate::review::act(&app, payment.id(), "resolve", crate::review::failed()).await;
    assert_eq!(reply.outcome(), "409 GATEWAY_STILL_WORKING");
}

async fn a_cancel_that_shows_a_captured_charge_proves_it(db: Database) {
    let (stripe, setup) = start(db);
    let app = setup.start().await;
    stripe.next(Call::Charge, [Act::ObeyThen(refusal(403, "forbidden"))]);
    stripe.books(|stripe| stripe.cancels_what_has_succeeded = true);

    assert_eq!(app.pay(by("pm_card")).await.outcome(), "200 PAID");
}

async fn a_pending_refund_is_not_a_refund_yet(db: Database) {
    let (stripe, setup) = start(db);
    let app = setup.start().await;
    let payment = paid(&app, by("pm_card")).await;
    stripe.books(|stripe| stripe.refunds_start_pending = true);
    let (good, bad) = (
        refund(&app, &payment, 1_000).await,
        refund(&app, &payment, 2_000).await,
    );

    stripe.wait_for(Call::RefundLookup, 10).await;
    assert_eq!(
        app.fetch(good.id()).await.outcome(),
        "200 UNKNOWN PROCESSING"
    );
    assert_eq!(app.fetch(payment.id()).await["refundedAmount"], 0);
    stripe.books(|stripe| {
        stripe.object(pg_ref(&good))["status"] = json!("succeeded");
        stripe.fail_refund(pg_ref(&bad));
    });

    assert_eq!(app.settled(good.id()).await.outcome(), "200 SUCCEEDED");
    assert_eq!(
        app.settled(bad.id()).await.outcome(),
        "200 FAILED REFUND_DECLINED"
    );
    assert_eq!(app.fetch(payment.id()).await["refundableAmount"], 41_000);
    assert_eq!(stripe.moved(), [42_000, -1_000, -2_000, 2_000]);
}

async fn a_lost_refund_is_found_on_any_page(db: Database) {
    let (stripe, setup) = start(db);
    let app = setup.without_retries().start().await;
    let (payment, lookup) = (paid(&app, by("pm_card")).await, Gate::default());
    stripe.next(Call::Refund, [Act::ObeyThen(Answer::Reset)]);
    stripe.always(Call::RefundLookup, Act::HoldRequest(lookup.clone()));
    let lost = refund(&app, &payment, 1_000).await;
    for _ in 0..7 {
        stripe.books(|stripe| stripe.refund_in_dashboard(pg_ref(&payment), 1_000));
    }

    lookup.open();

    assert_eq!(
        pg_ref(&app.reaches(lost.id(), "SUCCEEDED").await),
        stripe.ledger()[1].pg_ref
    );
    assert_eq!(stripe.count(Call::Refund), 1);
}

async fn a_refund_is_not_sent_again_once_its_key_may_have_expired(db: Database) {
    let (stripe, setup) = start(db);
    let app = setup.without_retries().without_reconciler().start().await;
    let payment = paid(&app, by("pm_card")).await;
    stripe.next(Call::Refund, [Act::ObeyThen(Answer::Reset)]);
    let lost = refund(&app, &payment, 1_000).await;
    backdate_sending(&app.db, lost.id(), Duration::from_secs(23 * 3600)).await;
    stripe.forget_keys();
    // A list that lags, which would make a second refund look safe.
    let empty = Answer::Json(200, json!({"data": [], "has_more": false}));
    stripe.always(Call::RefundLookup, Act::Only(empty));
    app.process.kill().await;

    let app = app.setup().with_reconciler().start().await;

    assert_eq!(
        app.settled(lost.id()).await.outcome(),
        "200 MANUAL_REVIEW UNRESOLVED"
    );
    stripe.always(Call::RefundLookup, Act::Obey);
    app.reaches(lost.id(), "SUCCEEDED").await;
    assert_eq!(stripe.moved(), [42_000, -1_000]);
}

async fn a_refund_with_a_stored_error_goes_to_review_still_reserved(db: Database) {
    let (stripe, setup) = start(db);
    let app = setup.start().await;
    let payment = paid(&app, by("pm_card")).await;
    stripe.store_error(Call::Refund, stripe_error(500, "api_error", ""));

    let stuck = refund(&app, &payment, 42_000).await;

    assert_eq!(
        app.settled(stuck.id()).await.outcome(),
        "200 MANUAL_REVIEW UNRESOLVED"
    );
    assert_eq!(
        refund(&app, &payment, 1).await.outcome(),
        "409 REFUND_EXCEEDS_BALANCE"
    );
    let keys_are_ours = |call: &Received| call.header("idempotency-key") == Some(stuck.id());
    assert!(stripe.calls(Call::Refund).iter().all(keys_are_ours));
    assert_eq!(stripe.moved(), [42_000]);
}

async fn a_stored_refusal_settles_a_refund_that_was_in_doubt(db: Database) {
    let (stripe, setup) = start(db);
    let app = setup.start().await;
    let payment = paid(&app, by("pm_card")).await;
    let unstored = answer(stripe_error(
        400,
        "invalid_request_error",
        "charge_disputed",
    ));
    stripe.next(
        Call::Refund,
        [
            Act::Only(Answer::Reset),
            Act::Only(unstored),
            Act::Decline("charge_disputed"),
        ],
    );

    let refused = refund(&app, &payment, 1_000).await;

    assert_eq!(refused.outcome(), "200 UNKNOWN PG_ERROR");
    assert_eq!(
        app.settled(refused.id()).await.outcome(),
        "200 FAILED REFUND_DECLINED"
    );
    assert_eq!(
        (stripe.count(Call::Refund), stripe.moved()),
        (4, vec![42_000])
    );
}

async fn a_refund_that_fails_later_is_one_discrepancy(db: Database) {
    let (stripe, setup) = start(db);
    let app = setup.start().await;
    let returned = refund(&app, &paid(&app, by("pm_card")).await, 1_000).await;
    let object = stripe.books(|stripe| {
        stripe.fail_refund(pg_ref(&returned));
        stripe.object(pg_ref(&returned)).clone()
    });

    for _ in 0..2 {
        notify(&app, stripe_notice(&app, "main", &object)).await;
    }

    assert_eq!(discrepancies(&app.db).await, ["STATUS_DIFFERS"]);
    assert_eq!(app.fetch(returned.id()).await.outcome(), "200 SUCCEEDED");
    assert_eq!(stripe.moved(), [42_000, -1_000, 1_000]);
}

async fn a_dispute_and_a_refund_in_the_dashboard_are_discrepancies(db: Database) {
    let (stripe, setup) = start(db);
    let app = setup.start().await;
    let payment = paid(&app, by("pm_card")).await;
    refund(&app, &payment, 500).await;

    let foreign = stripe.books(|stripe| stripe.refund_in_dashboard(pg_ref(&payment), 1_000));
    notify(&app, stripe_notice(&app, "main", &foreign)).await;
    assert_eq!(discrepancies(&app.db).await, ["MISSING_HERE"]);
    let dispute = stripe.books(|stripe| stripe.dispute(pg_ref(&payment)));
    notify(&app, stripe_notice(&app, "main", &dispute)).await;

    assert_eq!(discrepancies(&app.db).await, ["MISSING_HERE", "DISPUTED"]);
    let after = app.fetch(payment.id()).await;
    assert_eq!(
        (&after["status"], &after["refundedAmount"]),
        (&json!("PAID"), &json!(1_500))
    );
}

/// Errors on a confirm, and the payment's reason once its intent is canceled.
const REFUSALS: [(u16, &str, &str); 5] = [
    (403, "more_permissions_required", "PG_UNAUTHORIZED"),
    (400, "testmode_charges_only", "PG_UNAUTHORIZED"),
    (400, "parameter_unknown", "PG_BAD_REQUEST"),
    (
        400,
        "payment_intent_action_required",
        "AUTHENTICATION_REQUIRED",
    ),
    (
        400,
        "payment_intent_authentication_failure",
        "AUTHENTICATION_REQUIRED",
    ),
];

pub fn refusal(status: u16, code: &str) -> Answer {
    answer(stripe_error(status, "invalid_request_error", code))
}

async fn a_refused_confirm_fails_only_once_the_intent_is_canceled(db: Database) {
    let stripe = Fake::<Stripe>::start();
    let setup = stripe.configure(Setup::on(db), "main").without_reconciler();
    let app = setup
        .set("gateways.main.breaker.open_for", "1h")
        .start()
        .await;
    for (status, code, reason) in REFUSALS {
        stripe.always(Call::Charge, Act::Only(refusal(status, code)));
        let canceled = app.pay(by("pm_card")).await;
        stripe.next(Call::Abort, [Act::Only(refusal(403, ""))]);
        let open = app.pay(by("pm_card")).await;

        assert_eq!(canceled.outcome(), format!("402 {reason}"));
        assert_eq!(canceled.subject()["gatewayCode"], code);
        assert_eq!(open.outcome(), "200 UNKNOWN PG_ERROR", "{code}");
    }
    assert_eq!(
        stripe.books(Stripe::intents),
        ["canceled", "requires_confirmation"].repeat(5)
    );
    assert_eq!(stripe.count(Call::Charge), 10);
    app.process
        .log_line(&["ERROR", "refused our credentials"])
        .await;
}

async fn a_confirm_that_charged_and_was_refused_is_paid(db: Database) {
    let (stripe, setup) = start(db);
    let app = setup.start().await;
    for (status, code, _) in REFUSALS {
        stripe.next(Call::Charge, [Act::ObeyThen(refusal(status, code))]);

        let payment = app.pay(by("pm_card")).await;

        assert_eq!(payment.outcome(), "200 UNKNOWN PG_ERROR", "{code}");
        assert_eq!(app.settled(payment.id()).await.outcome(), "200 PAID");
    }
    assert_eq!(stripe.moved(), [42_000; 5]);
}

async fn a_confirm_refused_at_the_door_needs_no_cancel(db: Database) {
    let (stripe, setup) = start(db);
    let app = setup.start().await;
    stripe.next(Call::Charge, [Act::Only(refusal(401, "api_key_expired"))]);

    assert_eq!(
        app.pay(by("pm_card")).await.outcome(),
        "402 PG_UNAUTHORIZED"
    );
    assert_eq!((stripe.count(Call::Abort), stripe.moved()), (0, vec![]));
}

async fn a_canceled_intent_whose_charge_was_captured_is_paid(db: Database) {
    let (stripe, setup) = start(db);
    let app = setup
        .without_retries()
        .set("reconciler.stale_after", "1h")
        .start()
        .await;
    for (act, captured, outcome) in [
        (Act::Only(Answer::Reset), true, "200 PAID"),
        (Act::Only(Answer::Reset), false, "200 FAILED NOT_CHARGED"),
        (
            Act::Decline("do_not_honor"),
            true,
            "200 FAILED CARD_DECLINED",
        ),
    ] {
        stripe.next(Call::Charge, [act]);
        let payment = app.pay(by("pm_card")).await;
        let charge = stripe.books(|stripe| {
            stripe.succeed(pg_ref(&payment));
            let intent = stripe.object(pg_ref(&payment));
            (intent["status"], intent["amount_received"]) = (json!("canceled"), json!(0));
            let id = intent["latest_charge"].clone();
            let charge = stripe.object(id.as_str().unwrap());
            charge["captured"] = json!(captured);
            charge.clone()
        });

        notify(&app, stripe_notice(&app, "main", &charge)).await;

        assert_eq!(app.fetch(payment.id()).await.outcome(), outcome);
    }
    assert_eq!(discrepancies(&app.db).await, ["STATUS_DIFFERS"]);
}

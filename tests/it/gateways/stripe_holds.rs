//! Holds at Stripe: the capture, its time and amount, the expiry, and the release of the rest.

use jiff::Timestamp;

use super::{
    discrepancies,
    fakes::{Fake, Stripe, stripe_error},
    notify,
    peer::{stripe_event, stripe_notice},
    pg_ref, refund,
    stripe::{by, form, refusal, start},
};
use crate::{audit::Audit, support::*};

on_both_databases!(
    a_hold_lasts_until_stripes_deadline_and_is_captured_in_stripes_unit,
    a_hold_can_follow_a_challenge,
    a_stored_error_on_one_capture_does_not_block_the_next,
    a_capture_refused_for_the_intents_state_is_settled_by_the_intent,
    a_refusal_that_cannot_be_explained_leaves_the_capture_owed,
    a_processing_capture_is_left_to_stripe,
    a_declined_capture_releases_the_hold,
    a_hold_that_stripe_has_let_go_has_expired,
    stripe_gets_a_bounded_time_to_finish_a_capture_after_an_error_of_its_own,
    a_capture_is_dated_and_audited_by_when_the_money_moved,
    a_key_that_may_not_read_the_balance_still_finds_a_capture,
    the_rest_of_a_hold_is_no_refund_in_either_shape,
    a_proxys_refusal_does_not_make_the_rest_of_a_hold_a_refund,
    a_dashboard_refund_as_large_as_the_rest_is_a_discrepancy,
    each_event_about_a_hold_leads_to_its_payment,
);

const DAY: i64 = 86_400;

/// No lookup falls due by itself.
pub fn with_events_only(setup: Setup) -> Setup {
    let waits = ["stale_after", "backoff", "max_backoff"].into_iter();
    waits.fold(setup.without_retries(), |setup, name| {
        setup.set(&format!("reconciler.{name}"), "1h")
    })
}

async fn start_by_hand(db: Database) -> (Fake<Stripe>, TestApp) {
    let (stripe, setup) = start(db);
    (stripe, setup.without_reconciler().start().await)
}

async fn held(app: &TestApp) -> Reply {
    let hold = app.pay(by("pm_card").held()).await;
    assert_eq!(hold.outcome(), "200 AUTHORIZED");
    hold
}

fn second(time: &Value) -> i64 {
    let time: Timestamp = time.as_str().unwrap().parse().unwrap();
    time.as_second()
}

/// Gives the new time.
fn backdate(object: &mut Value, seconds: i64) -> i64 {
    let earlier = object["created"].as_i64().unwrap() - seconds;
    object["created"] = json!(earlier);
    earlier
}

async fn a_hold_lasts_until_stripes_deadline_and_is_captured_in_stripes_unit(db: Database) {
    let (stripe, app) = start_by_hand(db).await;
    let ariary = by("pm_card").with("currency", "MGA").with("amount", 30_000);

    let hold = app.pay(ariary.held()).await;

    assert_eq!(hold.outcome(), "200 AUTHORIZED");
    let charge = stripe.books(|stripe| stripe.charge_of(pg_ref(&hold)).clone());
    let deadline = &charge["payment_method_details"]["card"]["capture_before"];
    assert_eq!(second(&hold["expiresAt"]), *deadline);
    assert_eq!(hold["paidWith"]["number"], "4242");
    assert_eq!(app.recheck(hold.id()).await.outcome(), "200 AUTHORIZED");
    assert_eq!(
        app.capture(hold.id(), Some(150)).await.outcome(),
        "400 INVALID_REQUEST"
    );
    assert!(stripe.moved().is_empty());

    let captured = app.capture(hold.id(), Some(20_000)).await;
    assert_eq!(captured.outcome(), "200 PAID");
    assert_eq!(captured["capturedAmount"], 20_000);
    assert_eq!(
        form(&stripe.calls(Call::Capture)[0])["amount_to_capture"],
        "200"
    );
    assert_eq!(stripe.moved(), [200]);
}

async fn a_hold_can_follow_a_challenge(db: Database) {
    let (stripe, app) = start_by_hand(db).await;
    let absent = app.pay(by("pm_Challenge").held()).await;
    assert_eq!(absent.outcome(), "402 AUTHENTICATION_REQUIRED");
    let method = json!({"id": "pm_Challenge", "customer": "cus_17", "save": true});
    let present = order().with("paymentMethod", method).with_return_url();
    let hold = app.pay(present.held()).await;
    assert_eq!(hold.outcome(), "200 REQUIRES_ACTION");

    assert!(stripe.books(|stripe| stripe.buyer_passes(pg_ref(&hold))));

    assert_eq!(app.recheck(hold.id()).await.outcome(), "200 AUTHORIZED");
    assert!(stripe.moved().is_empty());
    let captured = app.capture(hold.id(), None).await;
    assert_eq!(captured.outcome(), "200 PAID");
    assert_eq!(captured["paidWith"]["id"], "pm_Challenge");
    assert_eq!(stripe.moved(), [42_000]);
}

async fn a_stored_error_on_one_capture_does_not_block_the_next(db: Database) {
    let (stripe, setup) = start(db);
    let app = setup.start().await;
    let hold = held(&app).await;
    stripe.store_error(Call::Capture, stripe_error(500, "api_error", ""));

    let capture = app.capture(hold.id(), Some(30_000)).await;

    assert_eq!(capture.outcome(), "200 UNKNOWN CAPTURING");
    assert_eq!(app.settled(hold.id()).await.outcome(), "200 PAID");
    let calls = stripe.calls(Call::Capture);
    let keys: Vec<_> = calls
        .iter()
        .map(|it| it.header("idempotency-key"))
        .collect();
    assert!(
        keys.len() == 3 && keys[0] == keys[1] && keys[1] != keys[2],
        "{keys:?}"
    );
    assert_eq!(stripe.moved(), [30_000]);
}

async fn a_capture_refused_for_the_intents_state_is_settled_by_the_intent(db: Database) {
    let (stripe, app) = start_by_hand(db).await;
    for code in [
        "payment_intent_unexpected_state",
        "charge_already_captured",
        "",
    ] {
        let hold = held(&app).await;
        stripe.next(Call::Capture, [Act::ObeyThen(refusal(400, code))]);
        assert_eq!(
            app.capture(hold.id(), None).await.outcome(),
            "200 PAID",
            "{code}"
        );
    }

    let hold = held(&app).await;
    stripe.books(|stripe| stripe.capture_in_console(pg_ref(&hold), 1_000));
    assert_eq!(
        app.capture(hold.id(), Some(2_000)).await.outcome(),
        "200 MANUAL_REVIEW AMOUNT_MISMATCH"
    );
    assert_eq!(stripe.moved(), [42_000, 42_000, 42_000, 1_000]);
    assert_eq!(stripe.count(Call::Abort), 0);
}

async fn a_refusal_that_cannot_be_explained_leaves_the_capture_owed(db: Database) {
    let (stripe, app) = start_by_hand(db).await;
    for (error, lookup) in [
        (refusal(400, "payment_intent_unexpected_state"), Act::Obey),
        (refusal(400, ""), Act::Only(Answer::Status(503))),
        (refusal(403, ""), Act::Obey),
    ] {
        let hold = held(&app).await;
        stripe.next(Call::Capture, [Act::Only(error)]);
        stripe.next(Call::Lookup, [lookup]);
        assert_eq!(
            app.capture(hold.id(), None).await.outcome(),
            "200 UNKNOWN CAPTURING"
        );
    }
    assert_eq!(stripe.books(Stripe::intents), ["requires_capture"; 3]);

    app.process.kill().await;
    let _reconciler = app.setup().with_reconciler().start().await;
    until("the captures", async || stripe.moved() == [42_000; 3]).await;
}

async fn a_processing_capture_is_left_to_stripe(db: Database) {
    let (stripe, setup) = start(db);
    let app = setup.start().await;
    let hold = held(&app).await;
    stripe.books(|stripe| stripe.captures_start_processing = true);

    assert_eq!(
        app.capture(hold.id(), None).await.outcome(),
        "200 UNKNOWN CAPTURING"
    );
    stripe.books(|stripe| stripe.charge_of(pg_ref(&hold))["captured"] = json!(true));
    stripe
        .wait_for(Call::Lookup, stripe.count(Call::Lookup) + 5)
        .await;
    assert_eq!(
        app.fetch(hold.id()).await.outcome(),
        "200 UNKNOWN CAPTURING"
    );

    stripe.books(|stripe| stripe.take(pg_ref(&hold), 42_000));
    assert_eq!(app.settled(hold.id()).await.outcome(), "200 PAID");
    assert_eq!(
        (stripe.count(Call::Capture), stripe.count(Call::Abort)),
        (1, 0)
    );
}

async fn a_declined_capture_releases_the_hold(db: Database) {
    let (stripe, app) = start_by_hand(db).await;
    let (declined, rejected) = (held(&app).await, held(&app).await);
    let rejection = Act::Only(refusal(400, "amount_too_small"));
    stripe.next(Call::Capture, [Act::Decline("do_not_honor"), rejection]);

    for (hold, told) in [
        (declined, json!(["do_not_honor", "Your card was declined."])),
        (rejected, json!(["amount_too_small", null])),
    ] {
        let reply = app.capture(hold.id(), None).await;
        assert_eq!(reply.outcome(), "402 CAPTURE_DECLINED");
        let payment = reply.subject();
        assert_eq!(
            json!([payment["gatewayCode"], payment["gatewayMessage"]]),
            told
        );
    }
    assert_eq!(stripe.books(Stripe::intents), ["canceled"; 2]);
    assert!(stripe.moved().is_empty());
}

async fn a_hold_that_stripe_has_let_go_has_expired(db: Database) {
    let (stripe, app) = start_by_hand(db).await;
    for reason in ["expired", "automatic"] {
        let hold = held(&app).await;
        stripe.books(|stripe| {
            stripe.expire_hold(pg_ref(&hold));
            stripe.object(pg_ref(&hold))["cancellation_reason"] = json!(reason);
        });
        assert_eq!(app.capture(hold.id(), None).await.outcome(), "402 EXPIRED");
    }

    let hold = held(&app).await;
    let too_late = refusal(400, "charge_expired_for_capture");
    stripe.next(Call::Capture, [Act::Only(too_late)]);
    assert_eq!(app.capture(hold.id(), None).await.outcome(), "402 EXPIRED");
    assert_eq!(stripe.books(Stripe::intents), ["canceled"; 3]);
}

async fn stripe_gets_a_bounded_time_to_finish_a_capture_after_an_error_of_its_own(db: Database) {
    let (stripe, app) = start_by_hand(db).await;
    let (finished, undone) = (held(&app).await, held(&app).await);
    for hold in [&finished, &undone] {
        stripe.store_error(Call::Capture, stripe_error(500, "api_error", ""));
        app.capture(hold.id(), None).await;
        app.cancel(hold.id()).await;
        assert_eq!(app.recheck(hold.id()).await["status"], "UNKNOWN");
    }
    assert_eq!(stripe.count(Call::Abort), 0);
    stripe.books(|stripe| stripe.take(pg_ref(&finished), 42_000));

    app.process.kill().await;
    let app = app.setup().with_reconciler().start().await;

    assert_eq!(
        app.settled(undone.id()).await.outcome(),
        "200 FAILED NOT_CHARGED"
    );
    let is_refunded = |it: &Reply| it["refundedAmount"] == 42_000;
    app.once(finished.id(), "refunded", is_refunded).await;
    assert_eq!(stripe.moved(), [42_000, -42_000]);
    assert_eq!(stripe.books(Stripe::intents), ["succeeded", "canceled"]);
}

async fn a_capture_is_dated_and_audited_by_when_the_money_moved(db: Database) {
    let (stripe, app) = start_by_hand(db).await;
    let (ours, theirs, open) = (held(&app).await, held(&app).await, held(&app).await);
    let two_days_ago = stripe.books(|stripe| {
        for hold in [&ours, &theirs, &open] {
            backdate(stripe.charge_of(pg_ref(hold)), 4 * DAY);
        }
        stripe.capture_in_console(pg_ref(&theirs), 5_000);
        let line = stripe.charge_of(pg_ref(&theirs))["balance_transaction"].clone();
        backdate(stripe.object(line.as_str().unwrap()), 2 * DAY)
    });
    let now = Timestamp::now().as_second();

    let ours = app.capture(ours.id(), Some(30_000)).await;
    let theirs = app.recheck(theirs.id()).await;

    assert!(second(&ours["paidAt"]) >= now, "{}", ours.text);
    assert_eq!(second(&theirs["paidAt"]), two_days_ago);
    assert_eq!(theirs["capturedAmount"], 5_000);
    let audit = Audit::of(&app.setup()).await;
    audit.assert_clean();
    assert_eq!((audit.count("transactions"), audit.count("rows")), (1, 1));

    stripe.books(|stripe| stripe.charge_of(pg_ref(&ours))["amount_captured"] = json!(42_000));
    let differs = format!("AMOUNT_DIFFERS {}", ours.id());
    assert_eq!(Audit::of(&app.setup()).await.findings(), [differs]);
}

async fn a_key_that_may_not_read_the_balance_still_finds_a_capture(db: Database) {
    let (stripe, app) = start_by_hand(db).await;
    for failure in [refusal(403, ""), Answer::Status(500)] {
        stripe.always(Call::Related, Act::Only(failure));
        let hold = held(&app).await;
        stripe.books(|stripe| {
            backdate(stripe.charge_of(pg_ref(&hold)), 4 * DAY);
            stripe.capture_in_console(pg_ref(&hold), 42_000);
        });

        let payment = app.recheck(hold.id()).await;

        assert_eq!(payment.outcome(), "200 PAID");
        assert!(second(&payment["paidAt"]) >= second(&hold["createdAt"]));
    }
}

async fn the_rest_of_a_hold_is_no_refund_in_either_shape(db: Database) {
    for_each_shape(db, async |stripe, app| {
        for amount in [2_000, 21_000, 40_000] {
            let hold = held(app).await;
            stripe.books(|stripe| stripe.capture_in_console(pg_ref(&hold), amount));

            let payment = app.recheck(hold.id()).await;
            assert_eq!(payment["refundableAmount"], amount);
            assert_eq!(refund(app, &hold, amount).await.outcome(), "200 SUCCEEDED");
            app.recheck(hold.id()).await;
        }
        Audit::of(&app.setup()).await.assert_clean();
        assert!(discrepancies(&app.db).await.is_empty());
        assert_eq!(stripe.moved().iter().sum::<i64>(), 0);
    })
    .await;
}

async fn a_dashboard_refund_as_large_as_the_rest_is_a_discrepancy(db: Database) {
    let mut expected = Vec::new();
    for_each_shape(db, async |stripe, app| {
        let hold = held(app).await;
        app.capture(hold.id(), Some(21_000)).await;
        let foreign = stripe.books(|stripe| stripe.refund_in_dashboard(pg_ref(&hold), 21_000));
        expected.push(foreign["id"].as_str().unwrap().to_owned());

        app.recheck(hold.id()).await;

        let subjects = app
            .db
            .texts("SELECT subject FROM discrepancies ORDER BY id");
        assert_eq!(subjects.await, expected);
        assert_eq!(app.fetch(hold.id()).await["refundedAmount"], 21_000);
        Audit::of(&app.setup()).await.assert_clean();
    })
    .await;
}

async fn a_proxys_refusal_does_not_make_the_rest_of_a_hold_a_refund(db: Database) {
    let (stripe, app) = start_by_hand(db).await;
    stripe.books(|stripe| stripe.releases_by_refund = true);
    let hold = held(&app).await;
    let captured = app.capture(hold.id(), Some(30_000)).await;
    assert_eq!(captured.outcome(), "200 PAID");
    stripe.always(Call::Related, Act::Only(Answer::Status(404)));

    let payment = app.recheck(hold.id()).await;

    assert!(stripe.count(Call::Related) > 0);
    assert_eq!(payment["refundableAmount"], 30_000);
}

/// Of a partial capture: today's, and then the one with a refund of the rest.
async fn for_each_shape(db: Database, mut test: impl AsyncFnMut(&Fake<Stripe>, &TestApp)) {
    let (stripe, app) = start_by_hand(db).await;
    for is_old in [false, true] {
        stripe.books(|stripe| stripe.releases_by_refund = is_old);
        test(&stripe, &app).await;
    }
}

async fn each_event_about_a_hold_leads_to_its_payment(db: Database) {
    let (stripe, setup) = start(db);
    let app = with_events_only(setup).start().await;
    stripe.next(Call::Charge, [Act::ObeyThen(Answer::Reset)]);
    let lost = app.pay(by("pm_card").held()).await;
    let (captured, expired) = (held(&app).await, held(&app).await);
    let (intent, charge, related) = stripe.books(|stripe| {
        stripe.capture_in_console(pg_ref(&captured), 7_000);
        stripe.expire_hold(pg_ref(&expired));
        (
            stripe.object(pg_ref(&lost)).clone(),
            stripe.charge_of(pg_ref(&captured)).clone(),
            json!({"type": "charge", "id": stripe.charge_of(pg_ref(&expired))["id"]}),
        )
    });
    let thin = json!({"type": "v1.charge.expired", "related_object": related});

    for (event, payment, outcome) in [
        (stripe_notice(&app, "main", &intent), lost, "200 AUTHORIZED"),
        (stripe_notice(&app, "main", &charge), captured, "200 PAID"),
        (
            stripe_event(&app, "main", &thin),
            expired,
            "200 FAILED EXPIRED",
        ),
    ] {
        notify(&app, event).await;
        assert_eq!(app.fetch(payment.id()).await.outcome(), outcome);
    }
    assert_eq!(stripe.moved(), [7_000]);
}

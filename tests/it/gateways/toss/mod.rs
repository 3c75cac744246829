//! What is particular to Toss Payments.

mod bank_refunds;
mod closing;
mod deposits;
mod summary;
mod tax_free;
mod virtual_account;

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::{
    backdate_sending, discrepancies,
    fakes::{Fake, TOSS_SECRET, Toss, answer, toss_error},
    notify, paid,
    peer::Peer,
    pg_ref, refund,
};
use crate::support::*;

on_both_databases!(
    a_refund_of_a_payment_that_toss_does_not_know_leaves_the_breaker_shut,
    a_confirm_carries_the_orders_own_id_unless_another_is_given,
    a_billing_charge_goes_under_our_id_with_a_name_that_fits,
    errors_are_sorted_by_code_and_not_by_status,
    a_confirm_that_toss_cannot_match_charges_nothing,
    a_stored_error_is_settled_by_a_lookup,
    a_billing_charge_is_not_sent_again_after_an_error_from_toss,
    a_decline_after_a_lost_answer_needs_the_payments_own_word,
    a_payment_key_pays_for_one_order,
    a_key_that_a_failed_payment_gave_up_is_not_held_against_it,
    a_key_that_was_already_processed_is_adopted_only_for_its_own_order,
    a_payment_that_never_expires_goes_to_review,
    a_cancelled_payment_that_was_never_approved_is_not_paid,
    a_hold_is_refused_and_a_return_url_changes_nothing,
    refunds_go_one_at_a_time_each_expecting_the_balance,
    no_two_cancels_of_a_payment_come_within_a_second,
    the_expected_balance_stops_a_refund_whose_key_was_forgotten,
    a_refund_is_not_sent_again_under_an_old_key_or_a_new_secret,
    a_refund_with_a_stored_error_goes_to_review_still_reserved,
    a_cancel_made_in_the_console_is_a_discrepancy_and_not_our_refund,
    an_order_id_that_begins_with_a_date_is_confirmed,
    errors_about_single_payments_are_not_retried_and_leave_the_breaker_shut,
    an_outage_opens_the_breaker,
    a_replayed_error_on_a_refund_leaves_the_breaker_shut,
    only_a_known_decline_blames_the_buyer,
    an_old_api_version_proves_nothing_about_a_virtual_account,
);

fn widget(db: Database) -> (Fake<Toss>, Peer, Setup) {
    let toss = Fake::start();
    let peer = Peer::TossWidget(toss.clone());
    let setup = peer.setup(db).set("reconciler.max_attempts", 3);
    (toss, peer, setup)
}

fn billing() -> Order {
    order().with("paymentMethod", Toss::billing_method())
}

/// An order that was given to the widget under its own id, and its `paymentKey`.
fn authenticated(toss: &Fake<Toss>) -> (Order, String) {
    let order = order();
    let key = toss.books(|toss| toss.authenticate(order.id(), 42_000));
    (order.with("paymentMethod", json!({"paymentKey": key})), key)
}

async fn a_confirm_carries_the_orders_own_id_unless_another_is_given(db: Database) {
    let (toss, peer, setup) = widget(db);
    let app = setup.start().await;
    let (plain, key) = authenticated(&toss);
    let korean = peer.order().with("orderId", "주문 17번");

    let payment = paid(&app, &plain).await;
    paid(&app, &korean).await;

    let calls = toss.calls(Call::Charge);
    assert_eq!(
        calls[0].body,
        json!({"paymentKey": key, "orderId": plain.id(), "amount": 42_000})
    );
    assert_eq!(
        calls[1].body["orderId"],
        korean.body["paymentMethod"]["orderId"]
    );
    let time = |text: &Value| text.as_str().unwrap().parse::<Timestamp>().unwrap();
    let approved_at = toss.books(|toss| time(&toss.payment(&key)["approvedAt"]));
    assert_eq!(
        (pg_ref(&payment), time(&payment["paidAt"])),
        (key.as_str(), approved_at)
    );
}

async fn a_billing_charge_goes_under_our_id_with_a_name_that_fits(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.start().await;

    let payment = paid(&app, billing().with("description", "12월 구독")).await;
    paid(&app, billing().with("orderId", "가".repeat(128))).await;
    paid(&app, billing().with("description", "🎁".repeat(100))).await;

    let calls = toss.calls(Call::Charge);
    assert_eq!(calls[0].body["orderId"], payment.id());
    let names: Vec<_> = calls
        .iter()
        .map(|call| call.body["orderName"].as_str().unwrap())
        .collect();
    assert_eq!(names, ["12월 구독", &"가".repeat(100), &"🎁".repeat(50)]);
    assert_eq!(toss.moved(), [42_000; 3]);
}

async fn errors_are_sorted_by_code_and_not_by_status(db: Database) {
    let (toss, peer, setup) = widget(db);
    let app = setup.without_retries().without_reconciler().start().await;
    const MAYBE: &str = "200 UNKNOWN PG_ERROR";
    for (status, code, outcome) in [
        (403, "REJECT_CARD_COMPANY", "402 CARD_DECLINED"),
        (400, "INVALID_STOPPED_CARD", "402 CARD_DECLINED"),
        (400, "ALREADY_REMOVED_BILLING_KEY", "402 CARD_DECLINED"),
        (400, "EXPIRED_PAYMENT", "402 NOT_CHARGED"),
        (403, "NOT_AVAILABLE_BANK", "402 PG_UNAVAILABLE"),
        (429, "NEW_TO_US", "402 PG_UNAVAILABLE"),
        (403, "FORBIDDEN_REQUEST", "402 PG_BAD_REQUEST"),
        (400, "INVALID_API_KEY", "402 PG_UNAUTHORIZED"),
        (404, "NOT_FOUND_MERCHANT", "402 PG_UNAUTHORIZED"),
        (400, "PROVIDER_ERROR", MAYBE),
        (400, "ALREADY_PROCESSING_REQUEST", MAYBE),
        (400, "ALREADY_PROCESSED_PAYMENT", MAYBE),
        (400, "DUPLICATED_ORDER_ID", MAYBE),
        (403, "FORBIDDEN_CONSECUTIVE_REQUEST", MAYBE),
        (400, "NEW_TO_US", MAYBE),
        (401, "NEW_TO_US", MAYBE),
        (500, "REJECT_CARD_COMPANY", MAYBE),
    ] {
        toss.store_error(Call::Charge, toss_error(status, code));
        let reply = app.pay(peer.order()).await;
        assert_eq!(reply.outcome(), outcome, "{status} {code}");
        assert_eq!(reply.subject()["gatewayCode"], code);
    }
    assert!(toss.moved().is_empty());
}

async fn a_confirm_that_toss_cannot_match_charges_nothing(db: Database) {
    let (toss, peer, setup) = widget(db);
    let app = setup.start().await;
    let made_up = order().with("paymentMethod", json!({"paymentKey": "made-up"}));
    let dearer = peer.order().with("amount", 50_000);

    assert_eq!(app.pay(made_up).await.outcome(), "402 PG_BAD_REQUEST");
    assert_eq!(app.pay(dearer).await.outcome(), "402 PG_BAD_REQUEST");
    let late = peer.order();
    toss.books(Toss::expire);
    assert_eq!(app.pay(late).await.outcome(), "402 NOT_CHARGED");
    assert!(toss.moved().is_empty());
}

async fn a_stored_error_is_settled_by_a_lookup(db: Database) {
    let (toss, peer, setup) = widget(db);
    let app = setup.start().await;
    toss.work_and_store_error(Call::Charge, toss_error(400, "PROVIDER_ERROR"));
    let charged = app.pay(peer.order()).await;
    toss.next(Call::Charge, [Act::Decline("CARD_PROCESSING_ERROR")]);
    let aborted = app.pay(peer.order()).await;

    assert_eq!(charged.outcome(), "200 UNKNOWN PG_ERROR");
    assert_eq!(aborted.outcome(), "200 UNKNOWN PG_ERROR");
    assert_eq!(app.settled(charged.id()).await.outcome(), "200 PAID");
    assert_eq!(
        app.settled(aborted.id()).await.outcome(),
        "200 FAILED NOT_CHARGED"
    );
    assert_eq!(toss.moved(), [42_000]);
}

async fn a_billing_charge_is_not_sent_again_after_an_error_from_toss(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.start().await;
    toss.work_and_store_error(
        Call::Charge,
        toss_error(500, "FAILED_CARD_COMPANY_RESPONSE"),
    );

    let payment = app.pay(billing()).await;

    assert_eq!(payment.outcome(), "200 UNKNOWN PG_ERROR");
    assert_eq!(app.settled(payment.id()).await.outcome(), "200 PAID");
    assert_eq!((toss.count(Call::Charge), toss.moved()), (1, vec![42_000]));
}

async fn a_decline_after_a_lost_answer_needs_the_payments_own_word(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.start().await;
    for (forgets, outcome) in [
        (false, "200 FAILED CARD_DECLINED"),
        (true, "200 MANUAL_REVIEW UNRESOLVED"),
    ] {
        toss.books(|toss| toss.forgets_declined_billing = forgets);
        toss.next(
            Call::Charge,
            [
                Act::Only(Answer::Reset),
                Act::Decline("REJECT_CARD_PAYMENT"),
            ],
        );

        let payment = app.pay(billing()).await;

        assert_eq!(payment.outcome(), "200 UNKNOWN PG_ERROR");
        assert_eq!(app.settled(payment.id()).await.outcome(), outcome);
    }
    assert!(toss.moved().is_empty());
}

async fn a_payment_key_pays_for_one_order(db: Database) {
    let (toss, peer, setup) = widget(db);
    let app = setup.start().await;
    let first = peer.order();
    let mut method = first.body["paymentMethod"].clone();
    method["paymentKey"] = json!(format!(" {} ", method["paymentKey"].as_str().unwrap()));
    let payment = paid(&app, &first).await;
    let second = order().with("paymentMethod", method);

    assert_eq!(
        app.pay(&second).await.outcome(),
        "409 PAYMENT_METHOD_IN_USE"
    );
    assert_eq!(app.cancel(payment.id()).await.status, 200);
    app.once(payment.id(), "refunded", |it| {
        it["refundedAmount"] == 42_000
    })
    .await;
    assert_eq!(
        app.pay(&second).await.outcome(),
        "409 PAYMENT_METHOD_IN_USE"
    );
    assert_eq!(
        (toss.count(Call::Charge), toss.moved()),
        (1, vec![42_000, -42_000])
    );
}

async fn a_key_that_a_failed_payment_gave_up_is_not_held_against_it(db: Database) {
    let (toss, peer, setup) = widget(db);
    let app = setup.without_retries().start().await;
    let order = peer.order();
    toss.next(Call::Charge, [Act::Only(Answer::Status(429))]);
    let failed = app.pay(&order).await;
    assert_eq!(failed.outcome(), "402 PG_UNAVAILABLE");

    let payment = paid(&app, order.with_new_key()).await;
    notify(&app, peer.notice(&app, "main", payment.subject())).await;

    assert_eq!(pg_ref(&failed), pg_ref(&payment));
    assert!(discrepancies(&app.db).await.is_empty());
    assert_eq!(toss.moved(), [42_000]);
}

async fn a_key_that_was_already_processed_is_adopted_only_for_its_own_order(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.start().await;
    let yesterday = Timestamp::now() - SignedDuration::from_hours(24);
    let [(own, own_key), (other, other_key), (returned, returned_key)] =
        [(); 3].map(|()| authenticated(&toss));
    toss.books(|toss| {
        for key in [&own_key, &other_key, &returned_key] {
            toss.approve_at(key, yesterday);
        }
        toss.cancel_in_console(&returned_key, 42_000);
    });
    let borrowed = order().with(
        "paymentMethod",
        json!({"paymentKey": other_key, "orderId": other.id()}),
    );
    let before = toss.moved();

    const REVIEW: &str = "200 MANUAL_REVIEW UNRESOLVED";
    for (order, outcome) in [(own, "200 PAID"), (borrowed, REVIEW), (returned, REVIEW)] {
        let payment = app.pay(order).await;
        assert_eq!(payment["gatewayCode"], "ALREADY_PROCESSED_PAYMENT");
        assert_eq!(app.settled(payment.id()).await.outcome(), outcome);
    }
    assert_eq!((toss.count(Call::Charge), toss.moved()), (3, before));
}

async fn a_payment_that_never_expires_goes_to_review(db: Database) {
    let (toss, peer, setup) = widget(db);
    let app = setup.without_retries().without_reconciler().start().await;
    toss.next(Call::Charge, [Act::Only(Answer::Reset)]);
    let payment = app.pay(peer.order()).await;
    app.db
        .rewrite_all("created_at = created_at - 3600000")
        .await;
    app.process.kill().await;

    let app = app.setup().with_reconciler().start().await;

    assert_eq!(
        app.settled(payment.id()).await.outcome(),
        "200 MANUAL_REVIEW UNRESOLVED"
    );
    toss.books(Toss::expire);
    app.reaches(payment.id(), "FAILED").await;
    assert!(toss.moved().is_empty());
}

async fn a_cancelled_payment_that_was_never_approved_is_not_paid(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.start().await;
    let (order, key) = authenticated(&toss);
    toss.books(|toss| toss.payment(&key)["status"] = json!("CANCELED"));

    let payment = app.pay(order).await;

    assert_eq!(
        app.settled(payment.id()).await.outcome(),
        "200 MANUAL_REVIEW UNRESOLVED"
    );
    assert!(toss.moved().is_empty());
}

async fn a_hold_is_refused_and_a_return_url_changes_nothing(db: Database) {
    let (toss, peer, setup) = widget(db);
    let app = setup.start().await;
    for order in [peer.order(), billing()] {
        let before = app.db.count("operations").await;
        let refused = app.pay(order.held()).await;
        assert_eq!(refused.outcome(), "400 INVALID_REQUEST");
        assert!(refused.detail().contains("capture"), "{}", refused.text);
        assert_eq!(app.db.count("operations").await, before);

        paid(&app, order.with_return_url().with("actionWithin", 1)).await;
    }
    let calls = toss.calls(Call::Charge);
    assert!(calls.iter().all(|it| !it.text.contains("shop.example")));
    assert_eq!((calls.len(), toss.moved()), (2, vec![42_000; 2]));
}

async fn refunds_go_one_at_a_time_each_expecting_the_balance(db: Database) {
    let (toss, peer, setup) = widget(db);
    let app = setup.start().await;
    let (payment, slow) = (paid(&app, peer.order()).await, Gate::default());
    toss.next(Call::Refund, [Act::HoldRequest(slow.clone())]);

    let (first, second) = tokio::join!(refund(&app, &payment, 2_000), async {
        toss.wait_for(Call::Refund, 1).await;
        let second = refund(&app, &payment, 40_000).await;
        assert_eq!(toss.count(Call::Refund), 1);
        slow.open();
        second
    });

    assert_eq!(second.outcome(), "200 UNKNOWN QUEUED");
    assert_eq!(app.settled(second.id()).await.outcome(), "200 SUCCEEDED");
    let bodies: Vec<_> = toss
        .calls(Call::Refund)
        .into_iter()
        .map(|call| call.body)
        .collect();
    let expected = [
        json!({"cancelReason": first.id(), "cancelAmount": 2_000, "refundableAmount": 42_000}),
        json!({"cancelReason": second.id(), "cancelAmount": 40_000, "refundableAmount": 40_000}),
    ];
    assert_eq!(bodies, expected);
    assert_eq!(toss.moved(), [42_000, -2_000, -40_000]);
}

async fn no_two_cancels_of_a_payment_come_within_a_second(db: Database) {
    let (toss, peer, setup) = widget(db);
    let app = setup.start().await;
    let payment = paid(&app, peer.order()).await;
    // A retry, a refund right after another, a queued one, and a cancellation's.
    toss.next(Call::Refund, [Act::Only(Answer::Status(429))]);
    for amount in [100, 200] {
        assert_eq!(
            refund(&app, &payment, amount).await.outcome(),
            "200 SUCCEEDED"
        );
    }
    tokio::join!(refund(&app, &payment, 300), refund(&app, &payment, 400));
    app.cancel(payment.id()).await;
    app.once(payment.id(), "returned", |it| {
        it["refundedAmount"] == 42_000
    })
    .await;

    let calls = toss.calls(Call::Refund);
    assert_eq!(calls.len(), 6);
    assert!(
        calls
            .windows(2)
            .all(|pair| pair[1].at - pair[0].at > Duration::from_secs(1))
    );
}

async fn the_expected_balance_stops_a_refund_whose_key_was_forgotten(db: Database) {
    let (toss, peer, setup) = widget(db);
    let app = setup.without_reconciler().start().await;
    let (payment, retry) = (paid(&app, peer.order()).await, Gate::default());
    toss.next(
        Call::Refund,
        [
            Act::ObeyThen(Answer::Reset),
            Act::HoldRequest(retry.clone()),
        ],
    );

    let (reply, ()) = tokio::join!(refund(&app, &payment, 1_000), async {
        toss.wait_for(Call::Refund, 2).await;
        toss.forget_keys();
        retry.open();
    });

    assert_eq!(reply.outcome(), "200 SUCCEEDED");
    assert_eq!(toss.moved(), [42_000, -1_000]);
}

async fn a_refund_is_not_sent_again_under_an_old_key_or_a_new_secret(db: Database) {
    let (toss, peer, setup) = widget(db);
    let setup = setup.without_retries();
    let reissued = format!("{TOSS_SECRET}Reissued");
    for (days, secret) in [(15, TOSS_SECRET), (0, &reissued)] {
        let app = setup.clone().without_reconciler().start().await;
        let payment = paid(&app, peer.order()).await;
        toss.next(Call::Refund, [Act::Only(Answer::Reset)]);
        let lost = refund(&app, &payment, 1_000).await;
        backdate_sending(&app.db, lost.id(), Duration::from_secs(days * 86_400)).await;
        app.process.kill().await;

        let app = setup
            .clone()
            .set("gateways.main.secret", secret)
            .start()
            .await;

        assert_eq!(
            app.settled(lost.id()).await.outcome(),
            "200 MANUAL_REVIEW UNRESOLVED"
        );
        app.process.kill().await;
    }
    assert_eq!(
        (toss.count(Call::Refund), toss.moved()),
        (2, vec![42_000; 2])
    );
}

async fn a_refund_with_a_stored_error_goes_to_review_still_reserved(db: Database) {
    let (toss, peer, setup) = widget(db);
    let app = setup.start().await;
    let payment = paid(&app, peer.order()).await;
    toss.store_error(Call::Refund, toss_error(500, "FAILED_REFUND_PROCESS"));

    let stuck = refund(&app, &payment, 1_000).await;

    assert_eq!(
        app.settled(stuck.id()).await.outcome(),
        "200 MANUAL_REVIEW UNRESOLVED"
    );
    assert_eq!(app.fetch(payment.id()).await["refundableAmount"], 41_000);
    assert_eq!(toss.moved(), [42_000]);
}

async fn a_cancel_made_in_the_console_is_a_discrepancy_and_not_our_refund(db: Database) {
    let (toss, peer, setup) = widget(db);
    let app = setup.start().await;
    let payment = paid(&app, peer.order()).await;
    toss.books(|toss| toss.cancel_in_console(pg_ref(&payment), 42_000));

    let ours = refund(&app, &payment, 42_000).await;
    notify(&app, peer.notice(&app, "main", payment.subject())).await;

    assert_eq!(ours.outcome(), "402 REFUND_DECLINED");
    assert_eq!(ours.subject()["gatewayCode"], "ALREADY_CANCELED_PAYMENT");
    assert_eq!(discrepancies(&app.db).await, ["MISSING_HERE"]);
    assert_eq!(app.fetch(payment.id()).await["refundedAmount"], 42_000);
    assert_eq!(app.fetch(ours.id()).await["status"], "FAILED");
    assert_eq!(toss.moved(), [42_000, -42_000]);
}

async fn a_refund_of_a_payment_that_toss_does_not_know_leaves_the_breaker_shut(db: Database) {
    let peer = Peer::toss_widget();
    let setup = peer.configure(Setup::on(db), "main");
    let app = setup
        .set("gateways.main.breaker.open_for", "1h")
        .start()
        .await;
    let payment = paid(&app, peer.order()).await;
    peer.always(
        Call::Lookup,
        Act::Only(answer(toss_error(404, "NOT_FOUND_PAYMENT"))),
    );

    assert_eq!(refund(&app, &payment, 1_000).await["status"], "UNKNOWN");
    peer.wait_for(Call::Lookup, 6).await;

    paid(&app, peer.order()).await;
}

async fn an_order_id_that_begins_with_a_date_is_confirmed(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.start().await;
    let id = "20260301-000002";
    let key = toss.books(|toss| toss.authenticate(id, 42_000));
    let with = |id| order().with("paymentMethod", json!({"paymentKey": key, "orderId": id}));

    assert_eq!(
        app.pay(with("4242-4242-4242-4242")).await.outcome(),
        "400 INVALID_REQUEST"
    );
    paid(&app, with(id)).await;
}

fn with_breaker(db: Database) -> (Fake<Toss>, Peer, Setup) {
    let toss = Fake::start();
    let setup = toss.configure(Setup::on(db), "main");
    let setup = setup.set("gateways.main.breaker.open_for", "1h");
    (toss.clone(), Peer::TossWidget(toss), setup)
}

async fn errors_about_single_payments_are_not_retried_and_leave_the_breaker_shut(db: Database) {
    let (toss, peer, setup) = with_breaker(db);
    let app = setup.without_reconciler().start().await;
    for code in [
        "CARD_PROCESSING_ERROR",
        "PROVIDER_ERROR",
        "ALREADY_PROCESSED_PAYMENT",
        "NEW_TO_US",
    ] {
        for _ in 0..6 {
            toss.store_error(Call::Charge, toss_error(400, code));
            assert_eq!(
                app.pay(peer.order()).await.outcome(),
                "200 UNKNOWN PG_ERROR",
                "{code}"
            );
        }
    }
    paid(&app, peer.order()).await;
    assert_eq!(toss.count(Call::Charge), 25);
}

async fn an_outage_opens_the_breaker(db: Database) {
    let (toss, peer, setup) = with_breaker(db);
    let app = setup.without_reconciler().start().await;
    for _ in 0..5 {
        toss.store_error(Call::Charge, toss_error(500, "COMMON_ERROR"));
        assert_eq!(
            app.pay(peer.order()).await.outcome(),
            "200 UNKNOWN PG_ERROR"
        );
    }
    assert_eq!(
        app.pay(peer.order()).await.outcome(),
        "200 UNKNOWN CIRCUIT_OPEN"
    );
    assert_eq!(toss.count(Call::Charge), 5);
}

async fn a_replayed_error_on_a_refund_leaves_the_breaker_shut(db: Database) {
    let (toss, peer, setup) = with_breaker(db);
    let app = setup.set("reconciler.max_attempts", 6).start().await;
    let payment = paid(&app, peer.order()).await;
    toss.store_error(Call::Refund, toss_error(500, "FAILED_REFUND_PROCESS"));

    let stuck = refund(&app, &payment, 1_000).await;

    app.reaches(stuck.id(), "MANUAL_REVIEW").await;
    assert_eq!(toss.count(Call::Refund), 7);
    paid(&app, peer.order()).await;
}

async fn only_a_known_decline_blames_the_buyer(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.start().await;
    for (code, reason) in [
        (Some("COMMON_ERROR"), "NOT_CHARGED"),
        (None, "NOT_CHARGED"),
        (Some("INVALID_CARD_PASSWORD"), "CARD_DECLINED"),
    ] {
        let (order, key) = authenticated(&toss);
        toss.books(|toss| {
            toss.payment(&key)["status"] = json!("ABORTED");
            toss.payment(&key)["failure"] = json!({"code": code});
        });
        let payment = app.settled(app.pay(order).await.id()).await;
        assert_eq!(payment.outcome(), format!("200 FAILED {reason}"));
    }
}

async fn an_old_api_version_proves_nothing_about_a_virtual_account(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.start().await;
    for version in ["1.4", "2022-07-27"] {
        let [(card, card_key), (closed, closed_key)] = [(); 2].map(|()| authenticated(&toss));
        toss.books(|toss| {
            toss.payment(&card_key)["version"] = json!(version);
            // It was issued and closed, and nobody paid into it.
            let account = toss.payment(&closed_key);
            (account["version"], account["status"]) = (json!(version), json!("CANCELED"));
            (account["virtualAccount"], account["approvedAt"]) =
                (json!({}), json!(Timestamp::now()));
        });

        paid(&app, card).await;
        let payment = app.pay(closed).await;

        app.process
            .log_line(&[payment.id(), "lookup failed", "2022-11-16"])
            .await;
        assert_eq!(app.fetch(payment.id()).await["status"], "UNKNOWN");
    }
    assert_eq!(toss.moved(), [42_000; 2]);
}

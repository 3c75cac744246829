//! Tax-free amounts on payments and refunds.

use jiff::Timestamp;

use super::{
    Fake, Toss, answer, authenticated, billing, paid, pg_ref, refund, toss_error,
    virtual_account::{Account, THREE_DAYS, deposit_order},
    widget,
};
use crate::support::*;

on_both_databases!(
    a_stated_amount_is_compared_with_the_widgets_before_the_confirm,
    no_confirm_is_sent_unless_the_amount_could_be_compared,
    a_payment_that_was_approved_already_is_not_failed_for_its_tax,
    tosss_figure_is_stored_as_it_was_before_any_cancel,
    a_refund_gets_the_only_possible_part_or_must_state_one,
    a_billing_charge_carries_it_and_is_refunded_even_if_toss_ignores_it,
    a_payment_of_an_earlier_release_is_refunded_by_tosss_figures,
    a_refund_that_an_earlier_release_sent_is_sent_again_unchanged,
);

/// An order whose widget was given this tax-free part.
fn partly_free(toss: &Fake<Toss>, part: i64) -> (Order, String) {
    let (order, key) = authenticated(toss);
    toss.books(|toss| toss.set_tax_free(&key, part));
    (order, key)
}

fn parts_sent(toss: &Fake<Toss>, call: Call) -> Vec<Option<i64>> {
    let calls = toss.calls(call);
    calls
        .iter()
        .map(|it| it.body["taxFreeAmount"].as_i64())
        .collect()
}

async fn a_stated_amount_is_compared_with_the_widgets_before_the_confirm(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.start().await;
    let (order, _) = partly_free(&toss, 10_000);
    for stated in [0, 9_999, 42_000] {
        let reply = app
            .pay(order.with_new_key().with("taxFreeAmount", stated))
            .await;
        assert_eq!(reply.outcome(), "402 PG_BAD_REQUEST");
        assert_eq!(reply.subject()["gatewayCode"], "TAX_FREE_AMOUNT_DIFFERS");
    }
    assert_eq!(toss.count(Call::Charge), 0);

    let payment = paid(&app, order.with("taxFreeAmount", 10_000)).await;

    assert_eq!(payment["taxFreeAmount"], 10_000);
    assert_eq!((toss.count(Call::Lookup), toss.moved()), (4, vec![42_000]));
}

async fn no_confirm_is_sent_unless_the_amount_could_be_compared(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.without_retries().start().await;
    let error = |status, code| Act::Only(answer(toss_error(status, code)));
    for (lookup, outcome) in [
        (error(404, "NOT_FOUND_PAYMENT"), "402 PG_BAD_REQUEST"),
        (
            Act::Amend(json!({"orderId": "another-order"})),
            "402 PG_BAD_REQUEST",
        ),
        (error(401, "UNAUTHORIZED_KEY"), "402 PG_UNAUTHORIZED"),
        (error(500, "COMMON_ERROR"), "402 PG_UNAVAILABLE"),
        (Act::Only(Answer::Reset), "402 PG_UNAVAILABLE"),
        (
            Act::Amend(json!({"taxFreeAmount": null})),
            "402 PG_UNAVAILABLE",
        ),
    ] {
        toss.next(Call::Lookup, [lookup]);
        let order = partly_free(&toss, 10_000).0.with("taxFreeAmount", 10_000);
        assert_eq!(app.pay(order).await.outcome(), outcome);
    }
    assert_eq!((toss.count(Call::Charge), toss.moved()), (0, vec![]));
}

async fn a_payment_that_was_approved_already_is_not_failed_for_its_tax(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.start().await;
    let (order, key) = partly_free(&toss, 10_000);
    toss.books(|toss| toss.approve_at(&key, Timestamp::now()));

    let payment = app.pay(order.with("taxFreeAmount", 5_000)).await;

    assert_eq!(app.settled(payment.id()).await.outcome(), "200 PAID");
    assert_eq!(toss.moved(), [42_000]);
}

async fn tosss_figure_is_stored_as_it_was_before_any_cancel(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.without_reconciler().without_retries().start().await;
    let payment = paid(&app, partly_free(&toss, 10_000).0).await;
    assert_eq!(
        (&payment["taxFreeAmount"], toss.count(Call::Lookup)),
        (&json!(10_000), 0)
    );

    let (order, key) = deposit_order(&toss, THREE_DAYS);
    toss.books(|toss| toss.set_tax_free(&key, 7_000));
    let account = Account::of(&app, &toss, (order, key)).await;
    assert_eq!(account.payment["taxFreeAmount"], 7_000);

    toss.next(Call::Charge, [Act::ObeyThen(Answer::Reset)]);
    let lost = app.pay(partly_free(&toss, 10_000).0).await;
    toss.books(|toss| {
        toss.cancel_in_console(pg_ref(&lost), 4_000);
        let payment = toss.payment(pg_ref(&lost));
        payment["taxFreeAmount"] = json!(6_000);
        payment["cancels"][0]["taxFreeAmount"] = json!(4_000);
    });
    assert_eq!(app.recheck(lost.id()).await["taxFreeAmount"], 10_000);
}

async fn a_refund_gets_the_only_possible_part_or_must_state_one(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.start().await;
    let mixed = paid(&app, partly_free(&toss, 10_000).0).await;
    let all_free = paid(&app, partly_free(&toss, 42_000).0).await;
    let ask =
        async |payment: &Reply, body: Value| app.refund(payment.id(), &unique("key"), body).await;
    for body in [
        json!({"amount": 5_000}),
        json!({"amount": 20_000, "taxFreeAmount": 10_001}),
        json!({"amount": 40_000, "taxFreeAmount": 7_999}),
        json!({"taxFreeAmount": 0}),
    ] {
        let reply = ask(&mixed, body).await;
        assert_eq!(reply.outcome(), "400 INVALID_REQUEST");
        assert!(reply.detail().contains("taxFreeAmount"), "{}", reply.text);
    }

    for (payment, body, part) in [
        (
            &mixed,
            json!({"amount": 5_000, "taxFreeAmount": 4_000}),
            4_000,
        ),
        (&all_free, json!({"amount": 1_000}), 1_000),
        (&mixed, json!({"amount": 5_000, "taxFreeAmount": 0}), 0),
        (&mixed, json!({}), 6_000),
    ] {
        let reply = ask(payment, body).await;
        assert_eq!(reply.outcome(), "200 SUCCEEDED");
        assert_eq!(reply["taxFreeAmount"], part);
    }

    assert_eq!(
        parts_sent(&toss, Call::Refund),
        [Some(4_000), Some(1_000), None, Some(6_000)]
    );
    assert_eq!(app.recheck(mixed.id()).await["taxFreeAmount"], 10_000);
    assert_eq!(toss.moved()[2..], [-5_000, -1_000, -5_000, -32_000]);
}

async fn a_billing_charge_carries_it_and_is_refunded_even_if_toss_ignores_it(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.start().await;
    for ignores in [false, true] {
        toss.books(|toss| toss.ignores_tax_free = ignores);
        let payment = paid(&app, billing().with("taxFreeAmount", 10_000)).await;
        assert_eq!(payment["taxFreeAmount"], 10_000);
        app.cancel(payment.id()).await;
        app.once(payment.id(), "refunded", |it| {
            it["refundedAmount"] == 42_000
        })
        .await;
    }
    paid(&app, billing()).await;

    app.process
        .log_line(&["Toss booked another tax-free amount"])
        .await;
    assert_eq!(
        parts_sent(&toss, Call::Charge),
        [Some(10_000), Some(10_000), None]
    );
    assert_eq!(parts_sent(&toss, Call::Refund), [Some(10_000), None]);
    assert_eq!(toss.moved(), [42_000, -42_000, 42_000, -42_000, 42_000]);
}

async fn a_payment_of_an_earlier_release_is_refunded_by_tosss_figures(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.start().await;
    for (part, amount, outcome) in [
        (0, 1_000, "200 SUCCEEDED"),
        (42_000, 1_000, "200 SUCCEEDED"),
        (10_000, 42_000, "200 SUCCEEDED"),
        (10_000, 1_000, "200 MANUAL_REVIEW NEEDS_OPERATOR"),
    ] {
        let payment = paid(&app, partly_free(&toss, part).0).await;
        app.db.rewrite_all("tax_free = NULL").await;
        assert_eq!(refund(&app, &payment, amount).await.outcome(), outcome);
    }
    assert_eq!(
        parts_sent(&toss, Call::Refund),
        [None, Some(1_000), Some(10_000)]
    );
    assert_eq!(toss.moved().iter().sum::<i64>(), 3 * 42_000 - 2_000);
}

async fn a_refund_that_an_earlier_release_sent_is_sent_again_unchanged(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.without_retries().without_reconciler().start().await;
    let payment = paid(&app, partly_free(&toss, 10_000).0).await;
    toss.next(Call::Refund, [Act::Only(Answer::Reset)]);
    let body = json!({"amount": 1_000, "taxFreeAmount": 0});
    let lost = app.refund(payment.id(), "key", body).await;
    app.process.kill().await;
    // Its memo had two words.
    let as_stored_then = "UPDATE operations SET tax_free = NULL, memo = replace(memo, ' 0 false', '') \
                          WHERE memo LIKE '% 0 false'";
    assert_eq!(app.db.execute(as_stored_then).await, 1);

    let app = app.setup().with_reconciler().start().await;

    app.reaches(lost.id(), "SUCCEEDED").await;
    let calls = toss.calls(Call::Refund);
    assert_eq!(calls[0].text, calls[1].text);
    assert_eq!(toss.moved(), [42_000, -1_000]);
}

//! The wait for a deposit, and a deposit that the bank takes back.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    Toss, discrepancies, toss_error,
    virtual_account::{Account, THREE_DAYS, deposit_order, without_polling},
    widget,
};
use crate::{audit::Audit, support::*};

on_both_databases!(
    an_account_is_shown_until_tosss_own_due_date,
    a_due_date_without_an_offset_is_korean_and_a_missing_one_is_a_week_away,
    an_account_whose_answer_was_lost_is_found_and_shown,
    an_account_for_another_amount_is_neither_shown_nor_closed,
    a_deposit_is_paid_only_once_it_has_stayed,
    an_operator_cannot_hurry_a_deposit,
    a_deposit_that_is_taken_back_in_time_waits_again,
    a_second_deposit_starts_the_delay_again_though_the_reversal_went_unseen,
    a_reversal_after_paid_is_one_discrepancy_however_it_is_learnt,
    the_audit_is_clean_whatever_became_of_an_account,
);

const SETTLES_AFTER: &str = "gateways.main.deposit_settles_after";

fn time(text: &Value) -> Timestamp {
    text.as_str().unwrap().parse().unwrap()
}

fn deposit_action() -> Value {
    json!({"type": "DEPOSIT", "bankCode": "20", "accountNumber": Toss::DEPOSIT_ACCOUNT})
}

async fn an_account_is_shown_until_tosss_own_due_date(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.start().await;
    let (order, key) = deposit_order(&toss, THREE_DAYS);
    let due = toss.books(|toss| time(&toss.payment(&key)["virtualAccount"]["dueDate"]));

    let account = Account::of(&app, &toss, (order.with("actionWithin", 1), key)).await;
    // More than `max_attempts`.
    toss.wait_for(Call::Lookup, 5).await;

    for reply in [
        app.fetch(account.id()).await,
        app.pay(&account.order).await,
        account.payment,
    ] {
        assert_eq!(reply.outcome(), "200 REQUIRES_ACTION");
        assert_eq!(reply["nextAction"], deposit_action());
        assert_eq!(time(&reply["expiresAt"]), due);
    }
    assert_eq!((toss.count(Call::Abort), toss.moved()), (0, vec![]));
}

async fn a_due_date_without_an_offset_is_korean_and_a_missing_one_is_a_week_away(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.start().await;
    let due_at = async |due: Value| {
        let (order, key) = deposit_order(&toss, THREE_DAYS);
        toss.books(|toss| toss.payment(&key)["virtualAccount"]["dueDate"] = due);
        Account::of(&app, &toss, (order, key)).await.payment
    };

    let local = due_at(json!("2099-01-02T09:00:00")).await;
    let missing = due_at(Value::Null).await;

    assert_eq!(
        time(&local["expiresAt"]),
        time(&json!("2099-01-02T00:00:00Z"))
    );
    let week = Duration::from_secs(7 * 86_400);
    assert_eq!(
        time(&missing["expiresAt"]),
        time(&missing["createdAt"]) + week
    );
}

async fn an_account_whose_answer_was_lost_is_found_and_shown(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.without_retries().start().await;
    toss.next(Call::Charge, [Act::ObeyThen(Answer::Reset)]);

    let payment = app.pay(deposit_order(&toss, THREE_DAYS).0).await;

    assert_eq!(payment.outcome(), "200 UNKNOWN PG_ERROR");
    let found = app.reaches(payment.id(), "REQUIRES_ACTION").await;
    assert_eq!(found["nextAction"], deposit_action());
    assert_eq!(toss.books(|toss| toss.open_waits()), 1);
}

async fn an_account_for_another_amount_is_neither_shown_nor_closed(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.start().await;
    let (order, key) = deposit_order(&toss, THREE_DAYS);
    toss.books(|toss| toss.payment(&key)["status"] = json!("WAITING_FOR_DEPOSIT"));
    toss.store_error(Call::Charge, toss_error(400, "ALREADY_PROCESSED_PAYMENT"));

    let payment = app.pay(order.with("amount", 50_000)).await;
    app.cancel(payment.id()).await;

    let payment = app.settled(payment.id()).await;
    assert_eq!(payment.outcome(), "200 MANUAL_REVIEW UNRESOLVED");
    assert_eq!(
        (&payment["nextAction"], toss.count(Call::Abort)),
        (&Value::Null, 0)
    );
}

async fn a_deposit_is_paid_only_once_it_has_stayed(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = without_polling(setup)
        .set(SETTLES_AFTER, "2s")
        .start()
        .await;
    let (account, other) = (
        Account::open(&app, &toss).await,
        Account::open(&app, &toss).await,
    );

    account.deposit();
    account.call_back(&app).await;

    let payment = app.reaches(account.id(), "PAID").await;
    let history = app.history(account.id()).await;
    let [.., seen, believed] = &history[..] else {
        panic!("{history:?}");
    };
    assert_eq!(
        (&seen["status"], &seen["reason"]),
        (&json!("UNKNOWN"), &json!("PROCESSING"))
    );
    assert!(time(&seen["at"]) + Duration::from_secs(2) <= time(&believed["at"]));
    let approved_at = toss.books(|toss| time(&toss.payment(&account.payment_key)["approvedAt"]));
    assert_eq!(time(&payment["paidAt"]), approved_at);
    assert_eq!(
        (&payment["nextAction"], &payment["expiresAt"]),
        (&Value::Null, &Value::Null)
    );
    assert_eq!(app.fetch(other.id()).await.outcome(), "200 REQUIRES_ACTION");
    assert_eq!((toss.count(Call::Lookup), toss.moved()), (2, vec![42_000]));
}

async fn a_deposit_that_is_taken_back_in_time_waits_again(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = without_polling(setup)
        .set(SETTLES_AFTER, "1h")
        .start()
        .await;
    let account = Account::open(&app, &toss).await;
    account.deposit();
    for _ in 0..2 {
        let seen = app.recheck(account.id()).await;
        assert_eq!(seen.outcome(), "200 UNKNOWN PROCESSING");
        assert_eq!(seen["nextAction"], Value::Null);
    }

    account.reverse();
    account.call_back(&app).await;

    let again = app.fetch(account.id()).await;
    assert_eq!(again.outcome(), "200 REQUIRES_ACTION");
    assert_eq!(again["nextAction"], deposit_action());
    assert_eq!(again["expiresAt"], account.payment["expiresAt"]);
    assert!(discrepancies(&app.db).await.is_empty());
    assert_eq!(toss.moved(), [42_000, -42_000]);
}

async fn a_second_deposit_starts_the_delay_again_though_the_reversal_went_unseen(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = without_polling(setup).start().await;
    let (account, second_lookup) = (Account::open(&app, &toss).await, Gate::default());
    toss.next(
        Call::Lookup,
        [Act::Obey, Act::HoldRequest(second_lookup.clone())],
    );
    account.deposit();
    app.recheck(account.id()).await;
    toss.wait_for(Call::Lookup, 2).await;

    account.reverse();
    account.deposit();
    second_lookup.open();

    app.reaches(account.id(), "PAID").await;
    assert_eq!(toss.count(Call::Lookup), 3);
    assert_eq!(toss.moved(), [42_000, -42_000, 42_000]);
}

async fn a_reversal_after_paid_is_one_discrepancy_however_it_is_learnt(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.start().await;
    let mut accounts = Vec::new();
    for _ in 0..3 {
        let account = Account::paid(&app, &toss).await;
        account.reverse();
        accounts.push(account);
    }

    accounts[0].call_back(&app).await;
    assert_eq!(discrepancies(&app.db).await, ["STATUS_DIFFERS"]);
    assert_eq!(app.recheck(accounts[1].id()).await.outcome(), "200 PAID");
    assert_eq!(discrepancies(&app.db).await, ["STATUS_DIFFERS"; 2]);
    let audit = Audit::of(&app.setup()).await;

    let expected = accounts
        .iter()
        .map(|it| format!("STATUS_DIFFERS {}", it.id()));
    assert_eq!((audit.code, audit.findings()), (1, expected.collect()));
    assert_eq!(discrepancies(&app.db).await, ["STATUS_DIFFERS"; 3]);
    assert_eq!(
        (toss.count(Call::Abort), toss.moved().iter().sum()),
        (0, 0_i64)
    );
}

async fn the_audit_is_clean_whatever_became_of_an_account(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = without_polling(setup).start().await;
    let _unpaid = Account::open(&app, &toss).await;
    let _paid = Account::paid(&app, &toss).await;
    let closed = Account::open(&app, &toss).await;
    let [reversed, reversed_and_closed, paid_again] = [
        Account::open(&app, &toss).await,
        Account::open(&app, &toss).await,
        Account::open(&app, &toss).await,
    ];
    for account in [&reversed, &reversed_and_closed, &paid_again] {
        account.deposit();
        account.reverse();
    }
    paid_again.deposit();
    app.recheck(paid_again.id()).await;
    app.reaches(paid_again.id(), "PAID").await;
    for account in [&closed, &reversed_and_closed] {
        app.cancel(account.id()).await;
        app.reaches(account.id(), "FAILED").await;
    }
    for amount in [1_000, 42_000] {
        let account = Account::paid(&app, &toss).await;
        let refund = account.refund(&app, amount, Toss::refund_account()).await;
        assert_eq!(refund.outcome(), "200 SUCCEEDED");
        assert_eq!(app.recheck(account.id()).await.outcome(), "200 PAID");
    }

    let audit = Audit::of(&app.setup()).await;

    audit.assert_clean();
    assert_eq!((audit.count("rows"), audit.count("lookups")), (6, 0));
    assert!(discrepancies(&app.db).await.is_empty());
    assert_eq!(toss.moved().iter().sum::<i64>(), 3 * 42_000 - 1_000);
}

async fn an_operator_cannot_hurry_a_deposit(db: Database) {
    let (toss, _, setup) = widget(db);
    let setup = without_polling(setup).set(SETTLES_AFTER, "1h");
    let app = setup.start().await;
    let account = Account::open(&app, &toss).await;
    let id = account.id();
    let to_review = "status = 'MANUAL_REVIEW', reason = 'UNRESOLVED'";
    app.db.rewrite_all(to_review).await;
    account.deposit();

    let word = json!({"status": "PAID", "pgRef": account.payment_key, "note": "Seen"});
    let refusal = app
        .post(&format!("/admin/payments/{id}/resolve"), word)
        .await;
    assert_eq!(refusal.outcome(), "409 GATEWAY_STILL_WORKING");
}

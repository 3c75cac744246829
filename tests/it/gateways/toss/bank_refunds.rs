//! Refunds of a deposit, which go to a bank account that the buyer names.

use super::{
    Toss, discrepancies, paid,
    virtual_account::{Account, without_polling},
    widget,
};
use crate::{audit::Audit, support::*};

on_both_databases!(
    a_refund_without_a_good_account_is_refused_with_nothing_stored,
    the_account_goes_to_toss_only_for_a_deposit_and_a_resend_is_the_same,
    an_account_that_the_bank_does_not_know_is_a_decline,
    a_cancellations_refund_waits_in_review_until_a_cancel_gives_an_account,
    a_cancellations_refund_to_a_wrong_account_is_made_again_after_an_operator_fails_it,
    a_deposit_that_an_earlier_release_stored_needs_an_account_too,
    a_reversed_deposit_is_not_refunded,
    a_returned_refund_is_one_discrepancy_however_it_is_learnt,
    a_returned_refund_says_nothing_about_the_next,
    neither_account_is_shown_logged_or_kept,
);

fn account_with(field: &str, value: impl Into<Value>) -> Value {
    let mut account = Toss::refund_account();
    account[field] = value.into();
    account
}

async fn a_refund_without_a_good_account_is_refused_with_nothing_stored(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.start().await;
    let account = Account::paid(&app, &toss).await;
    for (to, field) in [
        (Value::Null, "refundAccount"),
        (json!("110987654321"), "refundAccount"),
        (account_with("bank", "88"), "refundAccount"),
        (account_with("bankCode", 88), "refundAccount.bankCode"),
        (
            account_with("accountNumber", "110987654321x"),
            "refundAccount.accountNumber",
        ),
        (
            account_with("accountNumber", "1".repeat(21)),
            "refundAccount.accountNumber",
        ),
        (account_with("holderName", " "), "refundAccount.holderName"),
        (
            account_with("holderName", Value::Null),
            "refundAccount.holderName",
        ),
    ] {
        let reply = account.refund(&app, 1_000, to).await;
        assert_eq!(reply.outcome(), "400 INVALID_REQUEST", "{field}");
        assert!(reply.detail().contains(field), "{}", reply.text);
        assert!(!reply.text.contains("110987654321"), "{}", reply.text);
    }
    assert_eq!(app.db.count("operations").await, 1);
    assert_eq!((toss.count(Call::Refund), toss.moved()), (0, vec![42_000]));
}

async fn the_account_goes_to_toss_only_for_a_deposit_and_a_resend_is_the_same(db: Database) {
    let (toss, peer, setup) = widget(db);
    let app = setup.without_retries().start().await;
    let (account, card) = (
        Account::paid(&app, &toss).await,
        paid(&app, peer.order()).await,
    );
    let to = account_with("accountNumber", "110-987-654321");
    toss.next(Call::Refund, [Act::Only(Answer::Reset)]);

    let lost = account.refund(&app, 1_000, to.clone()).await;
    app.reaches(lost.id(), "SUCCEEDED").await;
    let of_card = app
        .refund(card.id(), "key", json!({"refundAccount": to}))
        .await;

    assert_eq!(of_card.outcome(), "200 SUCCEEDED");
    let calls = toss.calls(Call::Refund);
    assert_eq!(calls[0].text, calls[1].text);
    assert_eq!(
        calls[0].body["refundReceiveAccount"],
        json!({"bank": "88", "accountNumber": "110987654321", "holderName": "김환불"})
    );
    assert!(!calls[2].text.contains("refundReceiveAccount"));
    assert_eq!(toss.moved(), [42_000, 42_000, -1_000, -42_000]);
}

async fn an_account_that_the_bank_does_not_know_is_a_decline(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.start().await;
    let account = Account::paid(&app, &toss).await;
    for (field, code) in [
        ("bankCode", "INVALID_BANK"),
        ("accountNumber", "INVALID_REFUND_ACCOUNT_NUMBER"),
        ("holderName", "INVALID_REFUND_ACCOUNT_INFO"),
    ] {
        let reply = account
            .refund(&app, 42_000, account_with(field, "77"))
            .await;
        assert_eq!(reply.outcome(), "402 REFUND_DECLINED");
        assert_eq!(reply.subject()["gatewayCode"], code);
    }

    let corrected = account.refund(&app, 42_000, Toss::refund_account()).await;

    assert_eq!(corrected.outcome(), "200 SUCCEEDED");
    assert_eq!(toss.moved(), [42_000, -42_000]);
}

async fn a_cancellations_refund_waits_in_review_until_a_cancel_gives_an_account(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.start().await;
    let account = Account::paid(&app, &toss).await;

    for _ in 0..2 {
        app.cancel(account.id()).await;
    }
    let owed = account.refund_in(&app, "MANUAL_REVIEW").await;
    assert_eq!(owed.outcome(), "200 MANUAL_REVIEW NEEDS_OPERATOR");
    assert_eq!(
        (&owed["gatewayCode"], toss.count(Call::Refund)),
        (&json!("VIRTUAL_ACCOUNT"), 0)
    );
    account.cancel_with(&app, Toss::refund_account()).await;

    app.reaches(owed.id(), "SUCCEEDED").await;
    assert_eq!(
        (toss.count(Call::Refund), toss.moved()),
        (1, vec![42_000, -42_000])
    );
}

async fn a_cancellations_refund_to_a_wrong_account_is_made_again_after_an_operator_fails_it(
    db: Database,
) {
    let (toss, _, setup) = widget(db);
    let app = setup.start().await;
    let account = Account::paid(&app, &toss).await;
    account
        .cancel_with(&app, account_with("holderName", "이오타"))
        .await;
    let declined = account.refund_in(&app, "MANUAL_REVIEW").await;
    assert_eq!(declined["reason"], "REFUND_DECLINED");

    let path = format!("/admin/refunds/{}/resolve", declined.id());
    let resolved = app
        .post(&path, json!({"status": "FAILED", "note": "Wrong name"}))
        .await;
    assert_eq!(resolved.status, 200);
    account.cancel_with(&app, Toss::refund_account()).await;

    assert_ne!(
        account.refund_in(&app, "SUCCEEDED").await.id(),
        declined.id()
    );
    assert_eq!(toss.moved(), [42_000, -42_000]);
}

async fn a_deposit_that_an_earlier_release_stored_needs_an_account_too(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.start().await;
    let account = Account::paid(&app, &toss).await;
    let as_stored_then = "waiting = NULL, expires_at = NULL, tax_free = NULL";
    app.db.rewrite_all(as_stored_then).await;

    let without = account.refund(&app, 1_000, Value::Null).await;
    let with = account.refund(&app, 2_000, Toss::refund_account()).await;

    assert_eq!(without.outcome(), "200 MANUAL_REVIEW NEEDS_OPERATOR");
    assert_eq!(without["gatewayCode"], "VIRTUAL_ACCOUNT");
    app.reaches(with.id(), "SUCCEEDED").await;
    assert_eq!(toss.moved(), [42_000, -2_000]);
}

async fn a_reversed_deposit_is_not_refunded(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.start().await;
    let account = Account::paid(&app, &toss).await;
    account.reverse();

    let refund = account.refund(&app, 42_000, Toss::refund_account()).await;

    assert_eq!(refund.outcome(), "200 MANUAL_REVIEW NEEDS_OPERATOR");
    assert_eq!(refund["gatewayCode"], "DEPOSIT_REVERSED");
    assert_eq!(
        (toss.count(Call::Refund), toss.moved()),
        (0, vec![42_000, -42_000])
    );
}

async fn a_returned_refund_is_one_discrepancy_however_it_is_learnt(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.start().await;
    let mut returned = Vec::new();
    for amount in [42_000, 1_000, 42_000, 1_000] {
        let account = Account::paid(&app, &toss).await;
        let refund = account.refund(&app, amount, Toss::refund_account()).await;
        toss.books(|toss| toss.bank_returns_refund(&account.payment_key));
        returned.push((account, refund));
    }

    returned[0].0.call_back(&app).await;
    app.recheck(returned[1].0.id()).await;
    let path = format!("/admin/refunds/{}/recheck", returned[2].1.id());
    app.post(&path, Value::Null).await;
    assert_eq!(discrepancies(&app.db).await, ["STATUS_DIFFERS"; 3]);
    let audit = Audit::of(&app.setup()).await;

    let expected = returned
        .iter()
        .map(|(_, it)| format!("STATUS_DIFFERS {}", it.id()));
    assert_eq!((audit.code, audit.findings()), (1, expected.collect()));
    assert_eq!(discrepancies(&app.db).await, ["STATUS_DIFFERS"; 4]);
    assert_eq!(
        app.db.count("operations WHERE status = 'SUCCEEDED'").await,
        4
    );
    assert_eq!(toss.moved().iter().sum::<i64>(), 4 * 42_000);
}

async fn a_returned_refund_says_nothing_about_the_next(db: Database) {
    let (toss, _, setup) = widget(db);
    let app = setup.without_retries().start().await;
    let account = Account::paid(&app, &toss).await;
    let first = account.refund(&app, 1_000, Toss::refund_account()).await;
    toss.books(|toss| toss.bank_returns_refund(&account.payment_key));
    app.recheck(account.id()).await;
    // Its lookup, and then its reply, show the first one's failure.
    toss.next(Call::Refund, [Act::Only(Answer::Reset)]);

    let second = account.refund(&app, 2_000, Toss::refund_account()).await;

    assert_eq!(app.settled(second.id()).await.outcome(), "200 SUCCEEDED");
    assert_eq!(
        app.db.texts("SELECT subject FROM discrepancies").await,
        [first.id()]
    );
    assert_eq!(toss.moved(), [42_000, -1_000, 1_000, -2_000]);
}

async fn neither_account_is_shown_logged_or_kept(db: Database) {
    let ((toss, _, setup), shop) = (widget(db), Receiver::start());
    let setup = without_polling(setup).with_webhooks(&shop);
    let app = setup.env("RUST_LOG", "trace").start().await;
    let stored = async || {
        let columns = "SELECT coalesce(waiting, '') || coalesce(refund_account, '') \
                       || coalesce(memo, '') || coalesce(summary, '') FROM operations";
        app.db.texts(columns).await.concat()
    };
    let mut shown = String::new();
    let mut look = async |account: &Account| {
        let history = format!("/payments/{}/history", account.id());
        for path in ["/payments", "/refunds", "/admin/review", &history] {
            shown += &app.get(path).await.text;
        }
    };
    let (closed, account) = (
        Account::open(&app, &toss).await,
        Account::open(&app, &toss).await,
    );
    look(&account).await;
    assert!(stored().await.contains(Toss::DEPOSIT_ACCOUNT));

    closed.cancel_with(&app, Toss::refund_account()).await;
    app.reaches(closed.id(), "FAILED").await;
    account.deposit();
    account.call_back(&app).await;
    app.reaches(account.id(), "PAID").await;
    let declined = account
        .refund(&app, 1_000, account_with("bankCode", "77"))
        .await;
    let slow = Gate::default();
    toss.next(Call::Refund, [Act::HoldRequest(slow.clone())]);
    account.cancel_with(&app, Toss::refund_account()).await;
    toss.wait_for(Call::Refund, 2).await;
    look(&account).await;
    assert!(stored().await.contains("110987654321"));
    slow.open();
    let refund = account.refund_in(&app, "SUCCEEDED").await;
    shop.event("payment.requires_action", account.id()).await;
    shop.event("refund.succeeded", refund.id()).await;

    look(&account).await;
    let shown = shown + &declined.text + &refund.text + &app.fetch(account.id()).await.text;
    let events = shop.deliveries().into_iter().map(|it| it.text).collect();
    let (stored, log) = (stored().await, app.process.terminate().await.stderr);
    assert!(
        log.contains("DEBUG") && log.contains("INVALID_BANK"),
        "{log}"
    );
    for (place, text) in [
        ("replies", shown),
        ("events", events),
        ("rows", stored),
        ("log", log),
    ] {
        for secret in [Toss::DEPOSIT_ACCOUNT, "110987654321", "김환불", "박토스"] {
            assert!(!text.contains(secret), "{secret} is in the {place}");
        }
    }
    assert_eq!(toss.moved(), [42_000, -42_000]);
}

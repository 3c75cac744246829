//! Payments that wait, and what an operator is told before resolving one.

use jiff::{SignedDuration, Timestamp};

use super::{
    in_browser::{MARKUP, signed_in},
    visit::*,
};
use crate::review::{act, moved, quick_to_review};
use crate::support::*;

on_both_databases!(the_overview_counts_waits_apart_and_lists_holds_by_deadline);
on_sqlite!(
    no_page_shows_what_only_the_buyer_or_the_shop_may_know,
    a_capture_in_review_is_confirmed_for_its_own_amount,
    a_hold_in_review_is_released_as_its_confirmation_says,
    a_cancelled_deposit_says_how_its_refund_is_sent,
);

fn challenged() -> Order {
    (order().with_return_url()).with("paymentMethod", json!({"token": "challenge"}))
}

/// A hold that expires in so many hours and a half.
async fn hold_for(app: &TestApp, order: Order, hours: i64) -> String {
    let at = Timestamp::now() + SignedDuration::from_mins(hours * 60 + 30);
    (app.gateway).next(Call::Charge, [Act::Amend(json!({"expiresAt": at}))]);
    let held = app.pay(order.held()).await;
    assert_eq!(held.outcome(), "200 AUTHORIZED");
    held.id().to_owned()
}

async fn confirmation(app: &TestApp, id: &str, status: &str) -> String {
    words_of(&propose_status(app, id, status, "by-hand").await)
}

async fn the_overview_counts_waits_apart_and_lists_holds_by_deadline(db: Database) {
    let setup = Setup::on(db).with_holds().without_reconciler();
    let app = setup.start().await;
    let waiting = app.pay(challenged()).await;
    for (name, hours) in [("later", 50), ("sooner", 2), ("cancelled", 1)] {
        let id = hold_for(&app, order().with("orderId", name), hours).await;
        if name == "cancelled" {
            (app.gateway).always(Call::Abort, Act::Only(Answer::Status(500)));
            app.cancel(&id).await;
            let page = words(&app, &page_of(&id)).await;
            assert_shows(&page, &["being aborted", "fails as never made"]);
        }
    }

    let page = words(&app, "/admin").await;
    assert_shows(
        &page,
        &[
            "In review 0 none Unknown 0 none Pending 0 none",
            "No payment or refund is in doubt",
            "Unknown or pending 0 In review 0 Waiting 4",
            "Waits for the buyer 1 Held 3",
        ],
    );
    let holds = &page[page.find("Deadline").unwrap()..page.find("Latest payments").unwrap()];
    let (first, second) = holds.split_once("later").unwrap();
    assert_shows(first, &["sooner Held main 42,000 KRW not taken yet in 2 h"]);
    assert_shows(second, &["in 2 d 2 h"]);
    assert!(!holds.contains("cancelled"), "{holds}");

    for (status, is_listed) in [("REQUIRES_ACTION", true), ("AUTHORIZED", false)] {
        let list = format!("/admin/console/payments?status={status}");
        let list = app.get(&list).await.text;
        assert_eq!(list.contains(waiting.id()), is_listed);
        assert_eq!(list.contains("sooner"), !is_listed);
    }
}

async fn no_page_shows_what_only_the_buyer_or_the_shop_may_know(db: Database) {
    let app = Setup::on(db).without_reconciler().start().await;
    let method = json!({"paidWith": {"type": "CARD", "id": "pm_private"}});
    app.gateway.next(Call::Charge, [Act::Amend(method)]);
    let order = challenged().with("returnUrl", "https://shop.example/back?token=private");
    let waiting = app.pay(&order).await;
    assert!(waiting.text.contains("buyers-secret") && waiting.text.contains("pm_private"));

    let search = format!("/admin/console/payments?q={}", order.id());
    for path in ["/admin", &search, &page_of(waiting.id())] {
        let page = app.get(path).await.text;
        assert!(page.contains("Waits for the buyer"), "{page}");
        assert!(!page.contains("buyers-secret") && !page.contains("private"));
    }
    let rechecked = act(&app, waiting.id(), "recheck", Value::Null).await;
    assert_eq!(rechecked["lookup"], "WAITING");
    assert!(!rechecked.text.contains("buyers-secret"));
}

async fn a_capture_in_review_is_confirmed_for_its_own_amount(db: Database) {
    let app = quick_to_review(db).with_holds().start().await;
    let id = hold_for(&app, order(), 48).await;
    (app.gateway).next(Call::Capture, [Act::ObeyThen(Answer::Reset)]);
    app.capture(&id, Some(30_000)).await;
    app.reaches(&id, "MANUAL_REVIEW").await;
    let page = words(&app, &page_of(&id)).await;
    assert_shows(&page, &["Hold 42,000 KRW Being captured 30,000 KRW"]);
    assert_shows(
        &confirmation(&app, &id, "PAID").await,
        &[
            "Amount 30,000 KRW of 42,000 KRW",
            "30,000 KRW of the hold counts as captured.",
        ],
    );
    let resolved = act(&app, &id, "resolve", moved("PAID")).await;
    assert_eq!(resolved["capturedAmount"], 30_000);
    assert_eq!(app.gateway.charges_for(&id)[0].amount, 30_000);

    let id = hold_for(&app, order(), 48).await;
    (app.gateway).next(Call::Capture, [Act::Amend(json!({"amount": 42_000}))]);
    app.capture(&id, Some(30_000)).await;
    assert_shows(
        &confirmation(&app, &id, "PAID").await,
        &["The gateway took 42,000 KRW, where 30,000 KRW was asked."],
    );
}

async fn a_hold_in_review_is_released_as_its_confirmation_says(db: Database) {
    let app = quick_to_review(db).with_holds().start().await;
    (app.gateway).next(Call::Charge, [Act::ObeyThen(Answer::Reset)]);
    let id = app.pay(order().held()).await.id().to_owned();
    app.reaches(&id, "MANUAL_REVIEW").await;
    assert_shows(
        &confirmation(&app, &id, "PAID").await,
        &["42,000 KRW of the hold counts as captured, unless the gateway shows"],
    );
    assert_shows(
        &confirmation(&app, &id, "FAILED").await,
        &["aborted first", "The order can be paid for again."],
    );

    app.gateway.always(Call::Lookup, Act::Obey);
    assert_eq!(app.gateway.open_waits(), 1);
    let resolved = act(&app, &id, "resolve", crate::review::failed()).await;
    assert_eq!(resolved["status"], "FAILED");
    assert_eq!(app.gateway.open_waits(), 0);
}

async fn a_cancelled_deposit_says_how_its_refund_is_sent(db: Database) {
    let app = quick_to_review(db).start().await;
    let id = crate::review::charged_in_review(&app, order()).await;
    // The generic protocol has no deposits, so the row is given what one leaves in it.
    let waiting = json!({"by_deposit": true, "deposit": ["mark", "2100-01-01T00:00:00Z"]});
    let deposit = format!("waiting = '{waiting}', expires_at = created_at");
    app.db.rewrite_all(&deposit).await;
    app.cancel(&id).await;
    let page = words(&app, &page_of(&id)).await;
    assert_shows(
        &page,
        &["can still take it back", "2100-01-01 00:00:00 UTC"],
    );
    assert!(!page.contains("being aborted"), "{page}");
    assert_shows(
        &confirmation(&app, &id, "PAID").await,
        &[
            "The deposit is believed at once",
            "42,000 KRW waits in review, until the payment is cancelled again with the buyer's bank account",
        ],
    );

    act(&app, &id, "resolve", moved("PAID")).await;
    let refunds = app.get(&format!("/payments/{id}/refunds")).await;
    let refund = refunds.items()[0]["refundId"].as_str().unwrap();
    let path = format!("/admin/console/refunds/{refund}");
    let page = words(&app, &path).await;
    assert_shows(&page, &["is cancelled again, with that account"]);
    assert!(!page.contains("by hand"), "{page}");

    let account =
        json!({"bank_code": "88", "account_number": "110123456789", "holder_name": "김토스"});
    let with_account = format!("refund_account = '{account}'");
    app.db.rewrite_all(&with_account).await;
    for path in [&path, &page_of(&id), "/admin", "/admin/console/review"] {
        let page = app.get(path).await;
        assert!(
            page.status == 200 && page.text.contains("42,000 KRW"),
            "{path}"
        );
        assert!(!page.text.contains("110123456789") && !page.text.contains("김토스"));
    }
}

#[tokio::test]
#[ignore = "needs Chromium and ChromeDriver: run scripts/test"]
async fn an_operator_follows_a_hold_from_the_overview_to_its_capture() {
    let setup = Setup::on(Database::sqlite().await).with_holds();
    let app = setup.without_reconciler().start().await;
    app.pay(order()).await;
    app.pay(challenged()).await;
    let decline = json!({"status": "DECLINED", "code": "NO_FUNDS", "gatewayMessage": MARKUP});
    (app.gateway).next(Call::Charge, [Act::Only(Answer::Json(200, decline))]);
    let declined = app.pay(order()).await;
    let cancelled = hold_for(&app, order(), 100).await;
    hold_for(&app, order(), 70).await;
    let id = hold_for(&app, order().with("taxFreeAmount", 12_000), 3).await;

    let browser = signed_in(&app, "/admin").await;
    let colours = "new Set([...document.querySelectorAll('.legend li')]
                   .map(it => getComputedStyle(it, '::before').backgroundColor)
                   .filter(it => it != 'rgba(0, 0, 0, 0)')).size";
    assert_eq!(browser.evaluate(colours).await, 5);
    browser.screenshot("overview-waiting").await;
    browser.follow("#waiting tbody a").await;
    browser.shows("h1", &["42,000 KRW Held"]).await;
    let facts = ["Deadline", "in 3 h", "Tax-free part 12,000 KRW"];
    browser.shows("#details", &facts).await;
    browser.screenshot("hold").await;

    let summary = json!({
        "paidWith": {"type": "CARD", "brand": "visa", "number": "4242"},
        "receiptUrl": "https://receipts.example/1?a=\"><img src=x>",
    });
    app.gateway.next(Call::Capture, [Act::Amend(summary)]);
    app.capture(&id, Some(30_000)).await;
    browser.enter("[name=q]", &id).await;
    (browser.shows("h1", &["30,000 KRW of 42,000 KRW Paid"])).await;
    let facts = ["Captured 30,000 KRW", "CARD · visa · 4242"];
    browser.shows("#details", &facts).await;
    (browser.shows(
        "#details [href^='https://receipts.example/1']",
        &["receipts.example"],
    ))
    .await;
    assert_eq!(browser.count("main img").await, 0);
    browser.screenshot("captured").await;

    browser.enter("[name=q]", declined.id()).await;
    browser.shows("#details", &[MARKUP]).await;
    assert_eq!(browser.count("main img").await, 0);

    (app.gateway).always(Call::Abort, Act::Only(Answer::Status(500)));
    app.cancel(&cancelled).await;
    browser.enter("[name=q]", &cancelled).await;
    browser.shows("#abort", &["being aborted"]).await;
    browser.screenshot("aborting").await;
    browser.follow(".bar nav [href$=payments]").await;
    browser.tick("option[value=AUTHORIZED]").await;
    browser.follow(".filters button").await;
    assert_eq!(browser.count("tbody .badge.waiting").await, 2);
    browser.screenshot("holds").await;
}

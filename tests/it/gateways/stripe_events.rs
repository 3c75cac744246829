//! What Stripe tells of after a payment: thin events, disputes and refunds that come back.

use reqwest::RequestBuilder;

use super::{
    discrepancies,
    fakes::{Fake, Stripe, answer, stripe_error},
    notify, paid,
    peer::{Peer, stripe_event, stripe_notice},
    pg_ref, refund,
};
use crate::{audit::Audit, support::*};

on_both_databases!(
    a_thin_event_leads_to_its_payment_or_refund,
    a_thin_event_is_refused_until_its_object_can_be_retrieved,
    each_dispute_is_one_discrepancy_however_it_is_found,
    a_key_that_may_not_read_disputes_settles_payments_and_reports_the_first,
    a_proxys_refusal_to_list_disputes_is_a_failed_lookup,
    what_was_read_counts_while_the_disputes_cannot_be,
    an_audit_that_cannot_read_a_charges_disputes_is_not_clean,
    a_refund_that_comes_back_is_found_in_every_shape,
);

async fn start(db: Database) -> (Fake<Stripe>, Peer, TestApp) {
    let stripe = Fake::start();
    let peer = Peer::Stripe(stripe.clone());
    let setup = peer.setup(db).without_retries();
    (
        stripe,
        peer,
        setup.set("reconciler.stale_after", "1h").start().await,
    )
}

/// Its `url` is a path that the fake counts as a stray call.
fn thin(app: &TestApp, kind: &str, id: &str) -> RequestBuilder {
    let related = json!({"id": id, "type": kind, "url": "/v1/elsewhere"});
    let event = json!({"object": "v2.core.event", "related_object": related});
    stripe_event(app, "main", &event)
}

fn id(object: &Value) -> &str {
    object["id"].as_str().unwrap()
}

fn charge_of(stripe: &Fake<Stripe>, payment: &Reply) -> String {
    let id = stripe.books(|stripe| stripe.object(pg_ref(payment))["latest_charge"].clone());
    id.as_str().unwrap().to_owned()
}

async fn unanswered(peer: &Peer, app: &TestApp) -> Reply {
    peer.next(Call::Charge, [Act::ObeyThen(Answer::Reset)]);
    let payment = app.pay(peer.order()).await;
    assert_eq!(payment.outcome(), "200 UNKNOWN PG_ERROR");
    payment
}

async fn subjects(app: &TestApp) -> Vec<String> {
    let mut all = app.db.texts("SELECT subject FROM discrepancies").await;
    all.sort();
    all
}

async fn a_thin_event_leads_to_its_payment_or_refund(db: Database) {
    let (stripe, peer, app) = start(db).await;
    let (first, second) = (unanswered(&peer, &app).await, unanswered(&peer, &app).await);

    notify(&app, thin(&app, "payment_intent", pg_ref(&first))).await;
    notify(&app, thin(&app, "customer", "cus_17")).await;
    assert_eq!(stripe.count(Call::Related), 0);
    notify(&app, thin(&app, "charge", &charge_of(&stripe, &second))).await;
    for payment in [&first, &second] {
        assert_eq!(app.fetch(payment.id()).await.outcome(), "200 PAID");
    }

    stripe.next(Call::Refund, [Act::ObeyThen(Answer::Reset)]);
    let lost = refund(&app, &first, 1_000).await;
    notify(&app, thin(&app, "refund", &stripe.ledger()[2].pg_ref)).await;
    assert_eq!(app.fetch(lost.id()).await.outcome(), "200 SUCCEEDED");

    let foreign = stripe.books(|stripe| stripe.refund_in_dashboard(pg_ref(&first), 500));
    notify(&app, thin(&app, "refund", id(&foreign))).await;
    let dispute = stripe.books(|stripe| stripe.dispute(pg_ref(&second)));
    notify(&app, thin(&app, "dispute", id(&dispute))).await;
    assert_eq!(discrepancies(&app.db).await, ["MISSING_HERE", "DISPUTED"]);
    assert_eq!(stripe.count(Call::Stray), 0);
}

async fn a_thin_event_is_refused_until_its_object_can_be_retrieved(db: Database) {
    let (stripe, peer, app) = start(db).await;
    let payment = unanswered(&peer, &app).await;
    let charge = charge_of(&stripe, &payment);

    let unsigned = json!({"related_object": {"id": charge, "type": "charge"}});
    let unsigned = app
        .anonymous("POST", "/gateways/main/webhook")
        .json(&unsigned);
    assert_eq!(Reply::to(unsigned).await.status, 400);
    assert_eq!(stripe.count(Call::Related), 0);

    let another = Answer::Json(200, json!({"id": "ch_another"}));
    for failure in [
        Answer::Status(500),
        Answer::Status(403),
        Answer::Reset,
        Answer::Hang,
        another,
    ] {
        stripe.next(Call::Related, [Act::Only(failure)]);
        let reply = Reply::to(thin(&app, "charge", &charge)).await;
        assert_eq!(reply.outcome(), "503 GATEWAY_BUSY");
    }
    assert_eq!(app.db.count("notices").await, 0);

    notify(&app, thin(&app, "charge", &charge)).await;
    assert_eq!(app.fetch(payment.id()).await.outcome(), "200 PAID");
}

async fn each_dispute_is_one_discrepancy_however_it_is_found(db: Database) {
    let (stripe, peer, app) = start(db).await;
    let payment = paid(&app, peer.order()).await;
    let dispute = || stripe.books(|stripe| stripe.dispute(pg_ref(&payment)));
    notify(&app, stripe_notice(&app, "main", &dispute())).await;
    // Databases hold first disputes under this subject, so it must never change.
    let mut expected = vec![charge_of(&stripe, &payment)];
    assert_eq!(subjects(&app).await, expected);

    // More than one page of them. The first try to list them fails.
    let later = [(); 3].map(|()| dispute());
    stripe.next(Call::Related, [Act::Only(Answer::Status(500))]);
    notify(&app, stripe_notice(&app, "main", &later[2])).await;
    expected.extend(later.iter().map(|it| id(it).to_owned()));
    expected.sort();
    assert_eq!(subjects(&app).await, expected);

    expected.push(id(&dispute()).to_owned());
    expected.sort();
    let audit = Audit::of(&app.setup()).await;
    assert_eq!((audit.code, audit.findings().len()), (1, 5));
    assert_eq!(subjects(&app).await, expected);
}

async fn a_key_that_may_not_read_disputes_settles_payments_and_reports_the_first(db: Database) {
    let (stripe, peer, app) = start(db).await;
    let forbidden = answer(stripe_error(403, "invalid_request_error", ""));
    stripe.always(Call::Related, Act::Only(forbidden));
    let payment = unanswered(&peer, &app).await;
    let dispute = stripe.books(|stripe| stripe.dispute(pg_ref(&payment)));

    notify(&app, stripe_notice(&app, "main", &dispute)).await;

    assert_eq!(app.fetch(payment.id()).await.outcome(), "200 PAID");
    assert_eq!(discrepancies(&app.db).await, ["DISPUTED"]);
    app.process
        .log_line(&["ERROR", "may not read disputes"])
        .await;
    Audit::of(&app.setup())
        .await
        .assert_unfinished("may not read disputes");
    stripe.always(Call::Related, Act::Obey);
    assert_eq!(Audit::of(&app.setup()).await.code, 1);
    assert_eq!(discrepancies(&app.db).await, ["DISPUTED"]);
}

async fn a_proxys_refusal_to_list_disputes_is_a_failed_lookup(db: Database) {
    let (stripe, peer, app) = start(db).await;
    let payment = paid(&app, peer.order()).await;
    let dispute = stripe.books(|stripe| stripe.dispute(pg_ref(&payment)));
    let in_json = Answer::Json(403, json!({"error": {"code": "forbidden"}}));
    let refusals = [Answer::Status(403), Answer::Status(404), in_json].map(Act::Only);
    stripe.next(Call::Related, refusals);

    notify(&app, stripe_notice(&app, "main", &dispute)).await;

    assert_eq!(app.fetch(payment.id()).await["disputedAmount"], 42_000);
}

async fn what_was_read_counts_while_the_disputes_cannot_be(db: Database) {
    let (stripe, peer, app) = start(db).await;
    let payment = paid(&app, peer.order()).await;
    stripe.books(|stripe| stripe.refund_in_dashboard(pg_ref(&payment), 400));
    let dispute = stripe.books(|stripe| stripe.dispute(pg_ref(&payment)));
    stripe.always(Call::Related, Act::Only(Answer::Status(403)));

    let reply = Reply::to(stripe_notice(&app, "main", &dispute)).await;

    assert_eq!(reply.status, 200);
    (app.once(payment.id(), "refunded", |it| it["refundedAmount"] == 400)).await;
    let mut kinds = discrepancies(&app.db).await;
    kinds.sort();
    assert_eq!(kinds, ["DISPUTED", "MISSING_HERE"]);
    app.process.log_line(&["WARN", "its disputes"]).await;
    let recheck = crate::review::act(&app, payment.id(), "recheck", Value::Null);
    assert_eq!(recheck.await["lookup"], "UNANSWERED");

    stripe.always(Call::Related, Act::Obey);
    (app.once(payment.id(), "disputed", |it| it["disputedAmount"] != 0)).await;
}

async fn an_audit_that_cannot_read_a_charges_disputes_is_not_clean(db: Database) {
    let (stripe, peer, app) = start(db).await;
    paid(&app, peer.order()).await;
    let empty = json!({"object": "list", "data": [], "has_more": false});
    stripe.always(Call::Transactions, Act::Only(Answer::Json(200, empty)));
    stripe.always(Call::Related, Act::Only(Answer::Status(403)));

    let audit = Audit::of(&app.setup()).await;

    audit.assert_unfinished("its disputes");
}

async fn a_refund_that_comes_back_is_found_in_every_shape(db: Database) {
    let (stripe, peer, app) = start(db).await;
    let (payment, mut expected) = (paid(&app, peer.order()).await, Vec::new());
    for (kind, has_source) in [
        ("refund_failure", true),
        ("payment_refund", true),
        ("adjustment", true),
        ("adjustment", false),
    ] {
        let returned = refund(&app, &payment, 1_000).await;
        let id = pg_ref(&returned);
        let line = json!({
            "type": kind, "source": has_source.then_some(id),
            "description": format!("Refund failure ({id})"),
        });
        stripe.books(|stripe| stripe.return_refund_as(id, &line));
        expected.push(format!("STATUS_DIFFERS {}", returned.id()));
    }
    // The refunds were made long ago, so only the lines of their return can show it.
    let earlier = "moved_at = moved_at - 864000000";
    assert_eq!(app.db.rewrite(earlier, "amount = 1000").await, 4);

    let audit = Audit::of(&app.setup()).await;

    expected.sort();
    assert_eq!((audit.code, audit.findings()), (1, expected));
}

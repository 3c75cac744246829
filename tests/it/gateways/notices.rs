//! `POST /gateways/{name}/webhook`: a notice causes a lookup, and nothing else.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Instant,
};

use futures_util::future::join_all;
use jiff::{SignedDuration, Timestamp};

use super::{
    discrepancies,
    fakes::{Fake, NOTICE_SECRET, Stripe, Toss, stripe_signature},
    notices_handled, notify, paid,
    peer::{Peer, stripe_notice},
    pg_ref,
};
use crate::support::*;

with_every_gateway!(
    a_notice_settles_a_payment_without_the_usual_wait,
    a_notice_is_not_believed,
    a_flood_of_notices_causes_few_lookups,
    a_notice_that_is_not_ours_is_taken_and_ignored,
);
on_both_databases!(
    only_stripes_signature_of_the_raw_body_is_accepted,
    without_a_webhook_secret_no_notice_from_stripe_is_accepted,
    a_notice_that_was_accepted_survives_a_crash_and_failed_lookups,
    a_lookup_that_outlives_its_lease_does_not_end_the_next_ones_work,
    a_lookup_that_waits_for_the_pace_keeps_its_lease,
    a_new_notice_waits_for_neither_a_backoff_nor_a_lease,
    a_stop_hands_a_lookup_back,
    a_slow_answer_does_not_end_a_dispute_that_has_reopened,
    giving_up_on_a_notice_is_logged,
    a_dispute_is_followed_after_the_clock_is_set_back,
    a_late_charge_is_one_discrepancy_and_the_payment_stays_failed,
);
on_postgres!(
    a_notice_that_cannot_be_stored_is_refused_so_that_it_comes_again,
    repeated_notices_do_not_hold_up_a_stop
);

/// Nothing but a notice causes a lookup.
fn waiting_for_notices(peer: &Peer, db: Database) -> Setup {
    peer.setup(db)
        .without_retries()
        .set("reconciler.stale_after", "1h")
}

async fn charged_without_an_answer(peer: &Peer, app: &TestApp) -> Reply {
    peer.next(Call::Charge, [Act::ObeyThen(Answer::Reset)]);
    let payment = app.pay(peer.order()).await;
    assert_eq!(payment.outcome(), "200 UNKNOWN PG_ERROR");
    payment
}

async fn until_postponed(app: &TestApp) {
    let postponed = "notices WHERE failed_lookups > 0";
    until(postponed, async || app.db.count(postponed).await == 1).await;
}

fn webhook(app: &TestApp, name: &str) -> reqwest::RequestBuilder {
    app.anonymous("POST", &format!("/gateways/{name}/webhook"))
}

async fn a_notice_settles_a_payment_without_the_usual_wait(peer: Peer, db: Database) {
    let app = waiting_for_notices(&peer, db).start().await;
    let payment = charged_without_an_answer(&peer, &app).await;

    notify(&app, peer.notice(&app, "main", payment.subject())).await;

    assert_eq!(app.fetch(payment.id()).await.outcome(), "200 PAID");
    assert_eq!(
        app.history(payment.id()).await.last().unwrap()["actor"],
        "notice"
    );
    assert_eq!((peer.count(Call::Lookup), peer.moved()), (1, vec![42_000]));
}

async fn a_notice_is_not_believed(peer: Peer, db: Database) {
    let app = waiting_for_notices(&peer, db)
        .set("reconciler.max_attempts", 1)
        .start()
        .await;
    peer.next(Call::Charge, [Act::Only(Answer::Reset)]);
    let payment = app.pay(peer.order()).await;

    notify(&app, peer.notice(&app, "main", payment.subject())).await;

    let expected = if peer.aborts() { "FAILED" } else { "UNKNOWN" };
    assert_eq!(app.fetch(payment.id()).await["status"], expected);
    assert!(peer.count(Call::Lookup) > 0 && peer.moved().is_empty());
}

async fn a_flood_of_notices_causes_few_lookups(peer: Peer, db: Database) {
    let app = waiting_for_notices(&peer, db).start().await;
    let payment = paid(&app, peer.order()).await;
    let notice = || peer.notice(&app, "main", payment.subject());
    let start = Instant::now();

    for _ in 0..15 {
        let replies = join_all((0..20).map(|_| Reply::to(notice()))).await;
        assert!(replies.iter().all(|reply| reply.status == 200));
    }
    notify(&app, notice()).await;

    // A payment rests for two seconds between lookups.
    let allowed = 1..=1 + start.elapsed().as_secs() as usize / 2;
    assert!(
        allowed.contains(&peer.count(Call::Lookup)),
        "{}",
        peer.count(Call::Lookup)
    );
    assert!(discrepancies(&app.db).await.is_empty());
}

async fn a_lookup_that_outlives_its_lease_does_not_end_the_next_ones_work(db: Database) {
    let (peer, gate) = (Peer::stripe(), Gate::default());
    let setup = waiting_for_notices(&peer, db).set("reconciler.backoff", "1h");
    let app = setup.set("reconciler.max_backoff", "1h").start().await;
    let other = paid(&app, peer.order()).await;
    let payment = charged_without_an_answer(&peer, &app).await;
    let send = async |about: &Reply| {
        let reply = Reply::to(peer.notice(&app, "main", about.subject())).await;
        assert_eq!(reply.status, 200);
    };
    let rows_come_to = async |rows: &str| until(rows, async || app.db.count(rows).await == 1).await;
    let end_leases = "UPDATE notices SET due_at = 0";
    let fails = Act::Only(Answer::Status(500));
    peer.next(Call::Lookup, [Act::HoldAnswer(gate.clone()), fails]);

    send(&payment).await;
    until("the first lookup", async || peer.count(Call::Lookup) == 1).await;
    send(&payment).await;
    app.db.execute(end_leases).await;
    rows_come_to("notices WHERE failed_lookups = 1").await;
    gate.open();
    app.reaches(payment.id(), "PAID").await;
    // Results are stored in order, so the first lookup's comes no later than this one's.
    send(&other).await;
    let of_other = format!("operation_id = '{}'", other.id());
    rows_come_to(&format!("notices WHERE state = 'DONE' AND {of_other}")).await;

    assert_eq!(peer.count(Call::Lookup), 3);
    app.db.execute(end_leases).await;
    until("another lookup", async || peer.count(Call::Lookup) == 4).await;
}

async fn a_lookup_that_waits_for_the_pace_keeps_its_lease(db: Database) {
    let peer = Peer::stripe();
    let setup = peer.setup(db).with_timeout("1s");
    let setup = setup.set("gateways.main.deadline", "10s");
    let app = setup
        .set("gateways.main.retry.max_attempts", 2)
        .start()
        .await;
    let payment = paid(&app, peer.order()).await;
    // Longer than two calls and their commit may take.
    let come_back_later = Answer::Raw {
        status: 429,
        headers: vec![("retry-after", "5".to_owned())],
        body: String::new(),
    };
    peer.always(Call::Lookup, Act::Only(come_back_later));

    let reply = Reply::to(peer.notice(&app, "main", payment.subject())).await;

    assert_eq!(reply.status, 200);
    until_postponed(&app).await;
}

async fn a_new_notice_waits_for_neither_a_backoff_nor_a_lease(db: Database) {
    let peer = Peer::stripe();
    let setup = waiting_for_notices(&peer, db).with_timeout("10m");
    let setup = setup.set("reconciler.backoff", "1h");
    let app = setup.set("reconciler.max_backoff", "1h").start().await;
    let payment = charged_without_an_answer(&peer, &app).await;
    let notice = || peer.notice(&app, "main", payment.subject());
    peer.next(
        Call::Lookup,
        [Answer::Status(500), Answer::Hang].map(Act::Only),
    );

    assert_eq!(Reply::to(notice()).await.status, 200);
    until_postponed(&app).await;
    assert_eq!(Reply::to(notice()).await.status, 200);
    until("another lookup", async || peer.count(Call::Lookup) == 2).await;
    notify(&app, notice()).await;

    assert_eq!(app.fetch(payment.id()).await.outcome(), "200 PAID");
}

async fn a_stop_hands_a_lookup_back(db: Database) {
    let peer = Peer::stripe();
    let setup = waiting_for_notices(&peer, db).with_timeout("10m");
    let app = setup.start().await;
    let payment = charged_without_an_answer(&peer, &app).await;
    peer.next(Call::Lookup, [Act::Only(Answer::Hang)]);
    let reply = Reply::to(peer.notice(&app, "main", payment.subject())).await;
    assert_eq!(reply.status, 200);
    until("the lookup", async || peer.count(Call::Lookup) == 1).await;

    app.process.terminate().await;

    setup.start().await.reaches(payment.id(), "PAID").await;
}

async fn a_slow_answer_does_not_end_a_dispute_that_has_reopened(db: Database) {
    let (stripe, gate) = (Fake::<Stripe>::start(), Gate::default());
    let peer = Peer::Stripe(stripe.clone());
    let app = peer.setup(db).with_timeout("10m").start().await;
    let payment = paid(&app, peer.order()).await;
    let dispute = stripe.books(|stripe| stripe.dispute(pg_ref(&payment)));
    let id = dispute["id"].as_str().unwrap();
    notify(&app, stripe_notice(&app, "main", &dispute)).await;
    let asked = stripe.count(Call::Related);

    stripe.books(|stripe| stripe.move_dispute(id, "won", 1));
    stripe.next(Call::Related, [Act::HoldAnswer(gate.clone())]);
    let overtake = async {
        stripe.wait_for(Call::Related, asked + 1).await;
        stripe.books(|stripe| stripe.move_dispute(id, "needs_response", -1));
        notify(&app, stripe_notice(&app, "main", &dispute)).await;
        gate.open();
    };
    let (slow, ()) = tokio::join!(app.recheck(payment.id()), overtake);

    assert_eq!(slow["disputedAmount"], 42_000);
}

async fn giving_up_on_a_notice_is_logged(db: Database) {
    let peer = Peer::stripe();
    let app = waiting_for_notices(&peer, db).start().await;
    let payment = paid(&app, peer.order()).await;
    peer.always(Call::Lookup, Act::Only(Answer::Status(500)));
    let reply = Reply::to(peer.notice(&app, "main", payment.subject())).await;
    assert_eq!(reply.status, 200);

    let a_day_later = "UPDATE notices SET failed_lookups = 150";
    assert_eq!(app.db.execute(a_day_later).await, 1);

    (app.process.log_line(&["ERROR", "gave up", payment.id()])).await;
    notices_handled(&app.db).await;
}

async fn a_dispute_is_followed_after_the_clock_is_set_back(db: Database) {
    let stripe = Fake::<Stripe>::start();
    let peer = Peer::Stripe(stripe.clone());
    let app = peer.setup(db).start().await;
    let payment = paid(&app, peer.order()).await;
    let dispute = stripe.books(|stripe| stripe.dispute(pg_ref(&payment)));
    notify(&app, stripe_notice(&app, "main", &dispute)).await;
    // As if the clock had been set back since.
    let next_millennium = r#"external = replace(external, '"asked_at":"2', '"asked_at":"3')"#;
    app.db.rewrite_all(next_millennium).await;

    stripe.books(|stripe| stripe.move_dispute(dispute["id"].as_str().unwrap(), "won", 1));
    assert_eq!(
        Reply::to(stripe_notice(&app, "main", &dispute))
            .await
            .status,
        200
    );

    app.once(payment.id(), "the win", |it| it["disputedAmount"] == 0)
        .await;
}

async fn repeated_notices_do_not_hold_up_a_stop(db: Database) {
    let peer = Peer::stripe();
    let setup = peer
        .setup(db)
        .without_reconciler()
        .set("database.timeout", "1h");
    let app = setup.set("server.shutdown_grace", "2h").start().await;
    let payment = paid(&app, peer.order()).await;
    let answered = AtomicUsize::new(0);
    let repeat = async |_| {
        while (Reply::try_to(peer.notice(&app, "main", payment.subject())).await).is_ok() {
            answered.fetch_add(1, Relaxed);
        }
    };
    let stop = async {
        until("repeats", async || answered.load(Relaxed) > 20).await;
        app.process.terminate().await
    };

    let (_, finished) = tokio::join!(join_all((0..8).map(repeat)), stop);

    assert_eq!(finished.code, Some(0));
}

async fn a_notice_that_is_not_ours_is_taken_and_ignored(peer: Peer, db: Database) {
    let setup = peer.configure(waiting_for_notices(&peer, db), "other");
    let app = setup
        .set("payments.default_gateway", "main")
        .without_reconciler()
        .start()
        .await;
    let ours = paid(&app, peer.order()).await;
    let stranger = |text: &str| json!({"paymentId": text, "orderId": text, "pgRef": text});
    let mut notices = vec![peer.notice(&app, "other", ours.subject())];
    for text in [
        &format!("pay_{}", "0".repeat(32)),
        "",
        "\0",
        "' OR 1=1 --",
        &"가".repeat(2_000),
    ] {
        notices.push(peer.notice(&app, "main", &stranger(text)));
    }
    match peer {
        Peer::Stripe(_) => notices.extend(
            [json!(null), json!({"object": "balance"})].map(|it| stripe_notice(&app, "main", &it)),
        ),
        _ => notices.extend(
            ["", "<html>", "[1]", r#"{"data": 7}"#].map(|it| webhook(&app, "main").body(it)),
        ),
    }

    for notice in notices {
        assert_eq!(Reply::to(notice).await.status, 200);
    }

    assert_eq!(app.db.count("notices").await, 0);
    let misaddressed = peer.notice(&app, "absent", ours.subject());
    assert_eq!(Reply::to(misaddressed).await.outcome(), "404 NOT_FOUND");
}

async fn only_stripes_signature_of_the_raw_body_is_accepted(db: Database) {
    let peer = Peer::stripe();
    let app = peer.setup(db).without_reconciler().start().await;
    let payment = paid(&app, peer.order()).await;
    let body = json!({"data": {"object": {"id": pg_ref(&payment)}}}).to_string();
    let send = |signature: &str| {
        Reply::to(
            webhook(&app, "main")
                .header("stripe-signature", signature)
                .body(body.clone()),
        )
    };
    let now = Timestamp::now();
    let good = stripe_signature(NOTICE_SECRET, &body, now);

    for bad in [
        String::new(),
        good.replace("v1=", "v0="),
        stripe_signature("whsec_another", &body, now),
        stripe_signature(NOTICE_SECRET, &format!("{body} "), now),
        stripe_signature(NOTICE_SECRET, &body, now - SignedDuration::from_mins(6)),
    ] {
        let reply = send(&bad).await;
        assert_eq!(reply.status, 400, "{bad}");
        assert!(
            reply.detail().contains("Stripe-Signature"),
            "{}",
            reply.text
        );
    }
    assert_eq!(
        Reply::to(webhook(&app, "main").body(body.clone()))
            .await
            .status,
        400
    );
    assert_eq!(app.db.count("notices").await, 0);

    let during_rotation = good.replace(",v1=", &format!(",v1={},v1=", "0".repeat(64)));
    assert_eq!(send(&during_rotation).await.status, 200);
    assert_eq!(app.db.count("notices").await, 1);
}

async fn without_a_webhook_secret_no_notice_from_stripe_is_accepted(db: Database) {
    let app = Peer::stripe()
        .setup(db)
        .unset("gateways.main.webhook_secret")
        .start()
        .await;
    let signature = stripe_signature("", "{}", Timestamp::now());

    let reply = Reply::to(
        webhook(&app, "main")
            .header("stripe-signature", signature)
            .body("{}"),
    )
    .await;

    assert_eq!(reply.status, 400);
    assert!(reply.detail().contains("webhook_secret"), "{}", reply.text);
}

async fn a_notice_that_was_accepted_survives_a_crash_and_failed_lookups(db: Database) {
    let peer = Peer::toss_widget();
    let app = waiting_for_notices(&peer, db)
        .without_reconciler()
        .start()
        .await;
    let payment = charged_without_an_answer(&peer, &app).await;
    assert_eq!(
        Reply::to(peer.notice(&app, "main", payment.subject()))
            .await
            .status,
        200
    );
    peer.next(
        Call::Lookup,
        [Answer::Status(503), Answer::Reset].map(Act::Only),
    );
    app.process.kill().await;

    let app = app.setup().with_reconciler().start().await;

    assert_eq!(app.settled(payment.id()).await.outcome(), "200 PAID");
    assert_eq!((peer.count(Call::Lookup), peer.moved()), (3, vec![42_000]));
}

async fn a_late_charge_is_one_discrepancy_and_the_payment_stays_failed(db: Database) {
    let (toss, stripe) = (Fake::<Toss>::start(), Fake::<Stripe>::start());
    let peers = [
        ("main", Peer::TossWidget(toss.clone())),
        ("stripe", Peer::Stripe(stripe.clone())),
    ];
    let setup = stripe.configure(peers[0].1.setup(db), "stripe");
    let app = setup.set("payments.default_gateway", "main").start().await;
    for (name, peer) in &peers {
        peer.next(Call::Charge, [Act::Decline(peer.words().decline)]);
        let payment = app.pay(peer.order().with("gateway", *name)).await;
        match peer {
            Peer::Stripe(_) => stripe.books(|stripe| stripe.succeed(pg_ref(&payment))),
            _ => toss.books(|toss| toss.approve_at(pg_ref(&payment), Timestamp::now())),
        }

        for _ in 0..2 {
            notify(&app, peer.notice(&app, name, payment.subject())).await;
        }

        assert_eq!((peer.count(Call::Lookup), peer.moved()), (2, vec![42_000]));
        assert_eq!(
            app.fetch(payment.id()).await.outcome(),
            "200 FAILED CARD_DECLINED"
        );
    }
    assert_eq!(discrepancies(&app.db).await, ["STATUS_DIFFERS"; 2]);
}

async fn a_notice_that_cannot_be_stored_is_refused_so_that_it_comes_again(db: Database) {
    let (peer, proxy) = (Peer::stripe(), Proxy::before(&db));
    let setup = waiting_for_notices(&peer, db).set("database.url", proxy.url());
    let app = setup.set("database.timeout", "3s").start().await;
    let payment = charged_without_an_answer(&peer, &app).await;
    let notice = || peer.notice(&app, "main", payment.subject());

    proxy.cut().await;
    assert_eq!(Reply::to(notice()).await.outcome(), "503 STORE_UNAVAILABLE");
    proxy.restore();
    until("the notice to be taken", async || {
        Reply::to(notice()).await.status == 200
    })
    .await;

    assert_eq!(app.settled(payment.id()).await.outcome(), "200 PAID");
    assert_eq!(peer.moved(), [42_000]);
}

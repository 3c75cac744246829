//! The promises about a buyer who must act, for every adapter that lets one, against its ledger.

use futures_util::future::join_all;

use super::peer::Peer;
use crate::{audit::Audit, support::*};

with_gateways!([generic, toss_widget, stripe]:
    a_wait_holds_the_order_until_the_buyer_has_paid_once,
    a_wait_ends_well_whichever_answer_is_lost,
    a_wait_is_not_failed_while_its_abort_is_unanswered,
    a_wait_expires_by_an_abort,
    a_buyer_who_beats_the_expiry_has_paid,
    a_buyer_who_beats_a_cancel_is_refunded,
    buyers_cancels_and_expiries_that_race_leave_the_books_equal,
);

const AN_HOUR: u64 = 3600;

async fn waiting(app: &TestApp, order: Order) -> Reply {
    let id = app.pay(order).await.id().to_owned();
    app.reaches(&id, "REQUIRES_ACTION").await
}

async fn cancel(app: &TestApp, peer: &Peer, id: &str) {
    let reply = app
        .post(&format!("/payments/{id}/cancel"), peer.cancel_body())
        .await;
    assert_eq!(reply.status, 200);
}

/// Waits until it is `FAILED`, or `PAID` with nothing owed back.
pub async fn at_rest(app: &TestApp, id: &str) -> Reply {
    app.once(id, "at rest", |it| {
        let is_owed = it["cancelledAt"].is_string() && it["refundedAmount"] != it["capturedAmount"];
        it["status"] == "FAILED" || (it["status"] == "PAID" && !is_owed)
    })
    .await
}

/// What the shop has kept, by our books.
pub fn kept(payment: &Reply) -> i64 {
    payment["capturedAmount"].as_i64().unwrap() - payment["refundedAmount"].as_i64().unwrap()
}

async fn a_wait_holds_the_order_until_the_buyer_has_paid_once(peer: Peer, db: Database) {
    let app = peer.setup(db).start().await;
    let order = peer.waiting_order(AN_HOUR);
    let first = app.pay(&order).await;
    assert_eq!(first.outcome(), "200 REQUIRES_ACTION");
    assert!(first["nextAction"]["type"].is_string() && first["expiresAt"].is_string());
    peer.wait_for(Call::Lookup, 2).await;
    assert_eq!(app.pay(&order).await.body, first.body);
    assert_eq!(
        app.pay(peer.another_try(&order)).await.outcome(),
        "409 ORDER_HAS_PAYMENT"
    );
    assert_eq!((peer.moved(), peer.count(Call::Abort)), (vec![], 0));
    Audit::of(&app.setup()).await.assert_clean();

    assert!(peer.buyer_completes(&first));
    assert_eq!(
        Reply::to(peer.notice(&app, "main", &first.body))
            .await
            .status,
        200
    );
    let paid = app.reaches(first.id(), "PAID").await;
    assert!(paid["nextAction"].is_null());
    assert_eq!((peer.moved(), peer.count(Call::Charge)), (vec![42_000], 1));
    Audit::of(&app.setup()).await.assert_clean();
}

async fn a_wait_ends_well_whichever_answer_is_lost(peer: Peer, db: Database) {
    let app = peer.setup(db).without_retries().start().await;
    let lost = || [Act::ObeyThen(Answer::Reset)];
    for (call, completes) in [
        (Call::Charge, true),
        (Call::Charge, false),
        (Call::Lookup, true),
        (Call::Lookup, false),
        (Call::Abort, false),
    ] {
        let before = peer.moved().len();
        if call == Call::Charge {
            peer.next(call, lost());
        }
        let payment = waiting(&app, peer.waiting_order(AN_HOUR)).await;
        assert!(payment["nextAction"].is_object());
        if call != Call::Charge {
            peer.next(call, lost());
        }
        match completes {
            true => assert!(peer.buyer_completes(&payment)),
            false => cancel(&app, &peer, payment.id()).await,
        }
        app.recheck(payment.id()).await;
        let expected = if completes {
            "200 PAID"
        } else {
            "200 FAILED NOT_CHARGED"
        };
        assert_eq!(
            at_rest(&app, payment.id()).await.outcome(),
            expected,
            "{call:?}"
        );
        assert_eq!(
            (peer.moved().len() - before, peer.open_waits()),
            (completes.into(), 0)
        );
    }
}

async fn a_wait_is_not_failed_while_its_abort_is_unanswered(peer: Peer, db: Database) {
    let app = peer
        .setup(db)
        .set("reconciler.max_attempts", 1)
        .start()
        .await;
    let payment = waiting(&app, peer.waiting_order(AN_HOUR)).await;
    peer.always(Call::Abort, Act::Only(Answer::Status(500)));
    cancel(&app, &peer, payment.id()).await;
    peer.wait_for(Call::Abort, 3).await;
    assert_eq!(app.fetch(payment.id()).await["status"], "REQUIRES_ACTION");

    peer.always(Call::Abort, Act::Obey);
    app.reaches(payment.id(), "FAILED").await;
    assert!(!peer.buyer_completes(&payment));
}

async fn a_wait_expires_by_an_abort(peer: Peer, db: Database) {
    let app = peer.setup(db).start().await;
    let order = peer.waiting_order(3);
    let payment = app.pay(&order).await;
    assert_eq!(
        app.reaches(payment.id(), "FAILED").await["reason"],
        "EXPIRED"
    );
    assert_eq!(app.pay(&order).await.outcome(), "402 EXPIRED");
    assert_eq!((peer.open_waits(), peer.moved()), (0, vec![]));
    Audit::of(&app.setup()).await.assert_clean();
}

async fn a_buyer_who_beats_the_expiry_has_paid(peer: Peer, db: Database) {
    let (app, abort) = (peer.setup(db).start().await, Gate::default());
    peer.always(Call::Abort, Act::HoldRequest(abort.clone()));
    let payment = waiting(&app, peer.waiting_order(AN_HOUR)).await;
    // Our own deadline passes, while the gateway still lets the buyer pay.
    app.db
        .rewrite_all("expires_at = created_at, due_at = 0")
        .await;
    // A lookup that is under way sets the deadline again, from its answer.
    let expire_again = "UPDATE operations SET expires_at = created_at";
    until("the abort", async || {
        app.db.execute(expire_again).await;
        peer.count(Call::Abort) > 0
    })
    .await;
    assert!(peer.buyer_completes(&payment));
    abort.open();
    assert_eq!(at_rest(&app, payment.id()).await.outcome(), "200 PAID");
    assert_eq!(peer.moved(), [42_000]);
}

async fn a_buyer_who_beats_a_cancel_is_refunded(peer: Peer, db: Database) {
    let (app, abort) = (peer.setup(db).start().await, Gate::default());
    peer.always(Call::Abort, Act::HoldRequest(abort.clone()));
    let payment = waiting(&app, peer.waiting_order(AN_HOUR)).await;
    cancel(&app, &peer, payment.id()).await;
    peer.wait_for(Call::Abort, 1).await;
    assert!(peer.buyer_completes(&payment));
    abort.open();
    assert_eq!(at_rest(&app, payment.id()).await["status"], "PAID");
    assert_eq!(peer.moved(), [42_000, -42_000]);
}

async fn buyers_cancels_and_expiries_that_race_leave_the_books_equal(peer: Peer, db: Database) {
    let app = peer.setup(db).start().await;
    let (app, peer) = (&app, &peer);
    let race = async |turn: usize| {
        let payment = app.pay(peer.waiting_order(2)).await;
        let buyer = async {
            for _ in 0..turn % 4 {
                app.recheck(payment.id()).await;
            }
            (!turn.is_multiple_of(5)).then(|| peer.buyer_completes(&payment));
            app.recheck(payment.id()).await;
        };
        tokio::join!(buyer, async {
            if !turn.is_multiple_of(3) {
                cancel(app, peer, payment.id()).await;
            }
        });
        kept(&at_rest(app, payment.id()).await)
    };
    let kept = join_all((0..15).map(race)).await;
    assert_eq!(peer.moved().iter().sum::<i64>(), kept.iter().sum::<i64>());
    assert_eq!(
        (peer.open_waits(), app.db.count("discrepancies").await),
        (0, 0)
    );
}

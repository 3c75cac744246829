//! The promises that hold whichever adapter is used, checked against the gateway's own ledger.

use futures_util::future::join_all;

use super::{paid, peer::Peer, pg_ref, refund};
use crate::support::*;

with_every_gateway!(
    an_order_is_charged_once_however_it_is_repeated,
    a_decline_moves_nothing_and_frees_the_order,
    a_gateway_that_takes_no_request_fails_the_payment,
    a_wrong_secret_is_not_reported_as_a_decline,
    a_lost_answer_is_recovered_under_the_same_key,
    a_refusal_after_a_lost_answer_proves_nothing,
    a_call_that_times_out_is_looked_up_and_not_repeated,
    an_unreadable_reply_is_a_maybe,
    a_charge_that_never_arrived_fails_only_with_proof,
    a_charge_that_arrives_late_is_either_shut_out_or_found,
    a_charge_made_just_before_a_crash_is_found,
    an_approval_of_another_amount_goes_to_review,
    an_answer_about_another_payment_is_no_proof,
    failed_lookups_prove_nothing_and_count_nothing,
    concurrent_refunds_return_no_more_than_was_paid,
    a_declined_refund_releases_its_amount,
    a_refund_whose_answer_was_lost_is_paid_once,
    a_refund_is_paid_once_when_its_first_copy_arrives_last,
    a_payment_cancelled_while_unknown_is_refunded_once_found,
);

async fn an_order_is_charged_once_however_it_is_repeated(peer: Peer, db: Database) {
    let app = peer.setup(db).start().await;
    let first = peer.order();
    let rivals = [peer.another_try(&first), peer.another_try(&first)];
    let requests = [&first; 4].into_iter().chain(&rivals);

    let replies = join_all(requests.map(|order| app.pay(order))).await;

    let winner = replies.iter().find(|reply| reply.status == 200).unwrap();
    assert_eq!(winner.outcome(), "200 PAID");
    assert!(replies.iter().all(|reply| reply.id() == winner.id()));
    assert_eq!(peer.moved(), [42_000]);
    assert_eq!(peer.ledger()[0].pg_ref, pg_ref(winner));
    assert_eq!(peer.count(Call::Charge), 1);
}

async fn a_decline_moves_nothing_and_frees_the_order(peer: Peer, db: Database) {
    let app = peer.setup(db).start().await;
    let (order, code) = (peer.order(), peer.words().decline);
    peer.next(Call::Charge, [Act::Decline(code)]);

    let declined = app.pay(&order).await;
    assert_eq!(declined.outcome(), "402 CARD_DECLINED");
    assert_eq!(declined.subject()["gatewayCode"], code);
    assert_eq!((peer.count(Call::Charge), peer.moved()), (1, vec![]));

    paid(&app, peer.another_try(&order)).await;
    assert_eq!(peer.moved(), [42_000]);
}

async fn a_gateway_that_takes_no_request_fails_the_payment(peer: Peer, db: Database) {
    let app = peer.setup(db).start().await;
    peer.server().go_away().await;
    assert_eq!(app.pay(peer.order()).await.outcome(), "402 PG_UNAVAILABLE");

    peer.server().come_back();
    peer.always(Call::Charge, Act::Only(peer.words().rate_limit));
    assert_eq!(app.pay(peer.order()).await.outcome(), "402 PG_UNAVAILABLE");
    assert_eq!((peer.count(Call::Charge), peer.moved()), (3, vec![]));
}

async fn a_wrong_secret_is_not_reported_as_a_decline(peer: Peer, db: Database) {
    let app = peer
        .setup(db)
        .set("gateways.main.secret", "not-the-secret")
        .start()
        .await;

    assert_eq!(app.pay(peer.order()).await.outcome(), "402 PG_UNAUTHORIZED");
    assert!(peer.moved().is_empty());
}

async fn a_lost_answer_is_recovered_under_the_same_key(peer: Peer, db: Database) {
    let app = peer.setup(db).without_reconciler().start().await;
    peer.next(
        Call::Charge,
        [
            Act::ObeyThen(Answer::Reset),
            Act::Only(peer.words().still_running),
        ],
    );

    let payment = paid(&app, peer.order()).await;

    let calls = peer.wait_for(Call::Charge, 3).await;
    let key = calls[0].header("idempotency-key").unwrap();
    assert!(key.contains(payment.id()));
    for call in &calls {
        assert_eq!(
            (call.header("idempotency-key"), &call.text),
            (Some(key), &calls[0].text)
        );
    }
    assert_eq!(peer.moved(), [42_000]);
}

async fn a_refusal_after_a_lost_answer_proves_nothing(peer: Peer, db: Database) {
    let app = peer.setup(db).start().await;
    peer.next(Call::Charge, [Act::ObeyThen(Answer::Reset)]);
    peer.always(Call::Charge, Act::Only(peer.words().rate_limit));

    let payment = app.pay(peer.order()).await;

    assert_eq!(payment.outcome(), "200 UNKNOWN PG_ERROR");
    let settled = app.settled(payment.id()).await;
    assert_eq!(settled.outcome(), "200 PAID");
    assert_eq!(peer.moved(), [42_000]);
    assert_eq!(peer.ledger()[0].pg_ref, pg_ref(&settled));
}

async fn a_call_that_times_out_is_looked_up_and_not_repeated(peer: Peer, db: Database) {
    let app = peer
        .setup(db)
        .set("gateways.main.timeout", "3s")
        .start()
        .await;
    peer.next(Call::Charge, [Act::ObeyThen(Answer::Hang)]);

    let payment = app.pay(peer.order()).await;

    assert_eq!(payment.outcome(), "200 UNKNOWN TIMEOUT");
    assert_eq!(app.settled(payment.id()).await.outcome(), "200 PAID");
    assert_eq!((peer.count(Call::Charge), peer.moved()), (1, vec![42_000]));
}

async fn an_unreadable_reply_is_a_maybe(peer: Peer, db: Database) {
    let app = peer.setup(db).without_retries().start().await;
    let elsewhere = vec![("location", format!("{}/elsewhere", peer.server().url()))];
    let replies = [
        Answer::Status(200),
        Answer::text(200, "<html>Welcome</html>"),
        Answer::text(200, "[".repeat(100_000)),
        Answer::text(200, " ".repeat(2_000_000)),
        Answer::Json(200, json!({})),
        Answer::Json(200, json!({"status": "NEW_TO_US"})),
        Answer::Json(500, json!({"message": {"code": 7}, "error": "\0"})),
        Answer::Status(404),
        Answer::text(502, "Bad Gateway"),
        Answer::Raw {
            status: 307,
            headers: elsewhere,
            body: String::new(),
        },
    ];
    let mut payments = Vec::new();
    for (at, reply) in replies.into_iter().enumerate() {
        peer.next(Call::Charge, [Act::ObeyThen(reply)]);
        let payment = app.pay(peer.order()).await;
        assert_eq!(payment.outcome(), "200 UNKNOWN PG_ERROR", "reply {at}");
        payments.push(payment);
    }

    for payment in &payments {
        assert_eq!(app.settled(payment.id()).await.outcome(), "200 PAID");
    }
    assert_eq!(peer.moved(), vec![42_000; payments.len()]);
    assert_eq!(peer.count(Call::Stray), 0);
}

async fn a_charge_that_never_arrived_fails_only_with_proof(peer: Peer, db: Database) {
    let app = peer
        .setup(db)
        .without_retries()
        .set("reconciler.max_attempts", 3)
        .start()
        .await;
    peer.next(Call::Charge, [Act::Only(Answer::Reset)]);

    let payment = app.pay(peer.order()).await;

    assert_eq!(payment.outcome(), "200 UNKNOWN PG_ERROR");
    if let Peer::TossWidget(fake) = &peer {
        peer.wait_for(Call::Lookup, 5).await;
        assert_eq!(
            app.fetch(payment.id()).await.outcome(),
            "200 UNKNOWN PROCESSING"
        );
        fake.books(|toss| toss.expire());
    }
    let expected = match peer {
        Peer::TossBilling(_) => "200 MANUAL_REVIEW UNRESOLVED",
        _ => "200 FAILED NOT_CHARGED",
    };
    assert_eq!(app.settled(payment.id()).await.outcome(), expected);
    assert_eq!((peer.count(Call::Charge), peer.moved()), (1, vec![]));
}

async fn a_charge_that_arrives_late_is_either_shut_out_or_found(peer: Peer, db: Database) {
    let app = peer.setup(db).without_retries().start().await;
    let (order, network) = (peer.order(), Gate::default());
    peer.next(Call::Charge, [Act::HoldRequest(network.clone())]);
    let paying = app.begin_paying(&order);
    peer.wait_for(Call::Charge, 1).await;
    peer.drop_connections().await;
    let payment = paying.await.unwrap().unwrap();

    if peer.aborts() {
        assert_eq!(
            app.settled(payment.id()).await.outcome(),
            "200 FAILED NOT_CHARGED"
        );
        network.open();
        let second = paid(&app, peer.another_try(&order)).await;
        assert_eq!(peer.ledger()[0].pg_ref, pg_ref(&second));
    } else {
        peer.wait_for(Call::Lookup, 3).await;
        assert_eq!(
            app.pay(peer.another_try(&order)).await.outcome(),
            "409 ORDER_HAS_PAYMENT"
        );
        network.open();
        app.reaches(payment.id(), "PAID").await;
    }
    assert_eq!(peer.moved(), [42_000]);
}

async fn a_charge_made_just_before_a_crash_is_found(peer: Peer, db: Database) {
    let app = peer.setup(db).with_timeout("3s").start().await;
    let order = peer.order();
    peer.next(Call::Charge, [Act::ObeyThen(Answer::Hang)]);
    let _paying = app.begin_paying(&order);
    peer.wait_for(Call::Charge, 1).await;

    let app = app.restart().await;

    let payment = app.pay(&order).await;
    assert_eq!(app.settled(payment.id()).await.outcome(), "200 PAID");
    assert_eq!((peer.count(Call::Charge), peer.moved()), (1, vec![42_000]));
}

async fn an_approval_of_another_amount_goes_to_review(peer: Peer, db: Database) {
    let app = peer.setup(db).start().await;
    for wrong in [
        json!({peer.words().amount_field: 420}),
        json!({"currency": "JPY"}),
    ] {
        peer.next(Call::Charge, [Act::Amend(wrong)]);
        assert_eq!(
            app.pay(peer.order()).await.outcome(),
            "200 MANUAL_REVIEW AMOUNT_MISMATCH"
        );
    }
    assert_eq!(peer.moved(), [42_000, 42_000]);
}

async fn an_answer_about_another_payment_is_no_proof(peer: Peer, db: Database) {
    let app = peer.setup(db).without_retries().start().await;
    let another = Act::Amend(json!({peer.words().id_field: "somebody-elses"}));
    peer.next(Call::Charge, [another.clone()]);
    peer.always(Call::Lookup, another);

    let payment = app.pay(peer.order()).await;
    peer.wait_for(Call::Lookup, 3).await;
    assert_eq!(
        app.fetch(payment.id()).await.outcome(),
        "200 UNKNOWN PG_ERROR"
    );

    peer.always(Call::Lookup, Act::Obey);
    assert_eq!(app.settled(payment.id()).await.outcome(), "200 PAID");
    assert_eq!(peer.moved(), [42_000]);
}

async fn failed_lookups_prove_nothing_and_count_nothing(peer: Peer, db: Database) {
    let app = peer
        .setup(db)
        .without_retries()
        .set("reconciler.max_attempts", 1)
        .start()
        .await;
    peer.next(Call::Charge, [Act::ObeyThen(Answer::Reset)]);
    let failures = [
        Answer::Status(404),
        Answer::Json(404, json!({"code": "NOT_FOUND_MERCHANT"})),
        Answer::Json(
            404,
            json!({"error": {"type": "invalid_request_error", "code": "resource_missing"}}),
        ),
        Answer::Status(401),
        Answer::Status(200),
        Answer::Reset,
    ];
    peer.next(Call::Lookup, failures.map(Act::Only));

    let payment = app.pay(peer.order()).await;

    app.reaches(payment.id(), "PAID").await;
    let history = app.history(payment.id()).await;
    assert!(
        history
            .iter()
            .all(|change| change["status"] != "MANUAL_REVIEW"),
        "{history:?}"
    );
    assert_eq!((peer.count(Call::Lookup), peer.count(Call::Abort)), (7, 0));
    assert_eq!(peer.moved(), [42_000]);
}

async fn concurrent_refunds_return_no_more_than_was_paid(peer: Peer, db: Database) {
    let app = peer.setup(db).start().await;
    let payment = paid(&app, peer.order()).await;

    let replies = join_all([14_000; 5].map(|amount| refund(&app, &payment, amount))).await;

    let (taken, refused): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.status == 200);
    assert!(
        refused
            .iter()
            .all(|reply| reply["code"] == "REFUND_EXCEEDS_BALANCE")
    );
    let mut references = Vec::new();
    for reply in taken {
        references.push(pg_ref(&app.reaches(reply.id(), "SUCCEEDED").await).to_owned());
    }
    assert_eq!(peer.moved(), [42_000, -14_000, -14_000, -14_000]);
    assert!(
        peer.ledger()[1..]
            .iter()
            .all(|entry| references.contains(&entry.pg_ref))
    );
    assert_eq!(app.fetch(payment.id()).await["refundedAmount"], 42_000);
}

async fn a_declined_refund_releases_its_amount(peer: Peer, db: Database) {
    let app = peer.setup(db).start().await;
    let (payment, code) = (paid(&app, peer.order()).await, peer.words().refund_decline);
    peer.next(Call::Refund, [Act::Decline(code)]);

    let declined = refund(&app, &payment, 42_000).await;
    assert_eq!(declined.outcome(), "402 REFUND_DECLINED");
    assert_eq!(declined.subject()["gatewayCode"], code);

    assert_eq!(
        refund(&app, &payment, 42_000).await.outcome(),
        "200 SUCCEEDED"
    );
    assert_eq!(peer.moved(), [42_000, -42_000]);
}

async fn a_refund_whose_answer_was_lost_is_paid_once(peer: Peer, db: Database) {
    let app = peer.setup(db).without_retries().start().await;
    let payment = paid(&app, peer.order()).await;
    // An equal refund, which the second must not be mistaken for.
    assert_eq!(
        refund(&app, &payment, 1_000).await.outcome(),
        "200 SUCCEEDED"
    );
    peer.next(Call::Refund, [Act::ObeyThen(Answer::Reset)]);

    let lost = refund(&app, &payment, 1_000).await;

    assert_eq!(lost.outcome(), "200 UNKNOWN PG_ERROR");
    let settled = app.settled(lost.id()).await;
    assert_eq!(settled.outcome(), "200 SUCCEEDED");
    assert_eq!(
        (peer.count(Call::Refund), peer.moved()),
        (2, vec![42_000, -1_000, -1_000])
    );
    assert_eq!(peer.ledger()[2].pg_ref, pg_ref(&settled));
}

async fn a_refund_is_paid_once_when_its_first_copy_arrives_last(peer: Peer, db: Database) {
    let app = peer.setup(db).without_retries().start().await;
    let (payment, network) = (paid(&app, peer.order()).await, Gate::default());
    peer.next(Call::Refund, [Act::HoldRequest(network.clone())]);

    let (delayed, ()) = tokio::join!(refund(&app, &payment, 1_000), async {
        peer.wait_for(Call::Refund, 1).await;
        peer.drop_connections().await;
    });
    assert_eq!(app.settled(delayed.id()).await.outcome(), "200 SUCCEEDED");
    network.open();

    assert_eq!(app.fetch(payment.id()).await["refundedAmount"], 1_000);
    assert_eq!(
        (peer.count(Call::Refund), peer.moved()),
        (2, vec![42_000, -1_000])
    );
}

async fn a_payment_cancelled_while_unknown_is_refunded_once_found(peer: Peer, db: Database) {
    let app = peer.setup(db).without_retries().start().await;
    let lookup = Gate::default();
    peer.next(Call::Charge, [Act::ObeyThen(Answer::Reset)]);
    peer.always(Call::Lookup, Act::HoldRequest(lookup.clone()));
    let payment = app.pay(peer.order()).await;

    assert_eq!(app.cancel(payment.id()).await.status, 200);
    lookup.open();

    app.once(payment.id(), "refunded", |it| {
        it["refundedAmount"] == 42_000
    })
    .await;
    assert_eq!(peer.moved(), [42_000, -42_000]);
}

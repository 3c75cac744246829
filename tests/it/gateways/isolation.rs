//! Several gateways at once.

use super::{paid, peer::Peer, refund};
use crate::support::*;

on_both_databases!(
    a_gateway_that_hangs_holds_up_no_other,
    a_breaker_opens_for_its_own_gateway_alone,
    an_order_is_paid_once_whichever_gateway_is_asked,
);

struct Named(&'static str, Peer);

impl Named {
    fn order(&self) -> Order {
        self.1.order().with("gateway", self.0)
    }
}

fn three(db: Database) -> ([Named; 3], Setup) {
    let all = [
        Named("toss", Peer::toss_widget()),
        Named("stripe", Peer::stripe()),
        Named("main", Peer::generic()),
    ];
    let setup = all.iter().fold(Setup::on(db), |setup, Named(name, peer)| {
        peer.configure(setup, name)
            .set(&format!("gateways.{name}.retry.max_attempts"), 1)
    });
    (all, setup.set("payments.default_gateway", "main"))
}

async fn a_gateway_that_hangs_holds_up_no_other(db: Database) {
    let ([toss, stripe, generic], setup) = three(db);
    let setup = setup
        .set("gateways.toss.bulkhead.max_concurrent", 3)
        .set("gateways.toss.timeout", "2m");
    let app = setup
        .set("database.max_connections", 2)
        .set("reconciler.concurrency", 1)
        .start()
        .await;
    let outage = Gate::default();
    toss.1
        .always(Call::Lookup, Act::HoldRequest(outage.clone()));
    toss.1.next(Call::Charge, [Act::ObeyThen(Answer::Reset)]);
    toss.1
        .always(Call::Charge, Act::HoldRequest(outage.clone()));
    let unknown = app.pay(toss.order()).await;
    let waiting = [(); 3].map(|()| app.begin_paying(&toss.order()));
    toss.1.wait_for(Call::Charge, 4).await;
    toss.1.wait_for(Call::Lookup, 1).await;

    assert_eq!(app.pay(toss.order()).await.outcome(), "503 GATEWAY_BUSY");
    for other in [stripe, generic] {
        other.1.next(Call::Charge, [Act::ObeyThen(Answer::Reset)]);
        let payment = app.pay(other.order()).await;
        assert_eq!(app.settled(payment.id()).await.outcome(), "200 PAID");
        assert_eq!(
            refund(&app, &payment, 1_000).await.outcome(),
            "200 SUCCEEDED"
        );
        assert_eq!(other.1.moved(), [42_000, -1_000]);
    }
    assert_eq!(app.fetch(unknown.id()).await["status"], "UNKNOWN");

    outage.open();
    for reply in waiting {
        assert_eq!(reply.await.unwrap().unwrap().outcome(), "200 PAID");
    }
    assert_eq!(app.settled(unknown.id()).await.outcome(), "200 PAID");
    assert_eq!(toss.1.moved(), [42_000; 4]);
}

async fn a_breaker_opens_for_its_own_gateway_alone(db: Database) {
    let ([toss, stripe, generic], setup) = three(db);
    let app = setup
        .set("gateways.stripe.breaker.open_for", "1h")
        .start()
        .await;
    // Creating an intent still works, which must not pass for health.
    stripe
        .1
        .always(Call::Charge, Act::Only(Answer::Status(503)));
    for _ in 0..5 {
        assert_eq!(
            app.pay(stripe.order()).await.outcome(),
            "200 UNKNOWN PG_ERROR"
        );
    }

    let shut_out = app.pay(stripe.order()).await;

    assert_eq!(shut_out.outcome(), "200 UNKNOWN CIRCUIT_OPEN");
    assert_eq!(
        app.settled(shut_out.id()).await.outcome(),
        "200 FAILED PG_UNAVAILABLE"
    );
    assert_eq!(
        (stripe.1.count(Call::Prepare), stripe.1.moved()),
        (5, vec![])
    );
    for other in [toss, generic] {
        paid(&app, other.order()).await;
        assert_eq!(other.1.moved(), [42_000]);
    }
    assert_eq!(
        app.metric("payonce_breaker_open", &[("gateway", "stripe")])
            .await,
        Some(1.0)
    );
    assert_eq!(app.metric("payonce_breaker_open", &[]).await, Some(1.0));
}

async fn an_order_is_paid_once_whichever_gateway_is_asked(db: Database) {
    let ([toss, stripe, generic], setup) = three(db);
    let app = setup.start().await;
    let order = order();
    let at = |gateway: &Named| gateway.1.another_try(&order).with("gateway", gateway.0);
    toss.1
        .next(Call::Charge, [Act::Decline("REJECT_CARD_PAYMENT")]);

    assert_eq!(app.pay(at(&toss)).await.outcome(), "402 CARD_DECLINED");
    paid(&app, at(&stripe)).await;
    assert_eq!(
        app.pay(at(&generic)).await.outcome(),
        "409 ORDER_HAS_PAYMENT"
    );

    assert_eq!(
        [toss, stripe, generic].map(|it| it.1.moved()),
        [vec![], vec![42_000], vec![]]
    );
}

//! Lists, and waiting for a result.

use futures_util::future::join_all;

use crate::support::*;

on_both_databases!(
    pages_hold_every_payment_once_newest_first,
    filters_narrow_the_list,
    a_waiting_read_answers_when_the_payment_settles_or_time_is_up,
);

fn ids(reply: &Reply) -> Vec<&str> {
    reply
        .items()
        .iter()
        .map(|item| item["paymentId"].as_str().unwrap())
        .collect()
}

async fn pages_hold_every_payment_once_newest_first(db: Database) {
    let app = TestApp::start(db).await;
    let paid = join_all((0..12).map(|_| app.pay(order()))).await;

    let (mut seen, mut path) = (Vec::new(), "/payments?limit=5".to_owned());
    loop {
        let page = app.get(&path).await;
        assert!(page.items().len() <= 5);
        seen.extend_from_slice(page.items());
        // Payments that arrive meanwhile must not shift the pages.
        app.pay(order()).await;
        match page["nextCursor"].as_str() {
            Some(cursor) => path = format!("/payments?limit=5&cursor={cursor}"),
            None => break,
        }
    }
    assert_eq!(seen.len(), 12);
    assert!(paid.iter().all(|reply| seen.contains(&reply.body)));
    let created = |item: &Value| {
        item["createdAt"]
            .as_str()
            .unwrap()
            .parse::<jiff::Timestamp>()
            .unwrap()
    };
    assert!(seen.iter().rev().map(created).is_sorted());
}

async fn filters_narrow_the_list(db: Database) {
    let (app, first) = (TestApp::start(db).await, order());
    app.gateway.next(Call::Charge, [Act::Decline("NO")]);
    let failed = app.pay(&first).await;
    let paid = app.pay(first.with_new_key()).await;
    let other = app.pay(order()).await;
    let (failed, paid_at, paid, other) = (
        failed.id(),
        paid["createdAt"].as_str().unwrap(),
        paid.id(),
        other.id(),
    );

    for (query, expected) in [
        (format!("orderId={}", first.id()), vec![paid, failed]),
        (format!("orderId={}&status=PAID", first.id()), vec![paid]),
        (format!("idempotencyKey={}", first.key), vec![failed]),
        ("status=FAILED".into(), vec![failed]),
        ("status=UNKNOWN".into(), vec![]),
        (format!("from={paid_at}"), vec![other, paid]),
        (format!("to={paid_at}"), vec![failed]),
        (
            "from=2020-01-01T09:00:00%2B09:00".into(),
            vec![other, paid, failed],
        ),
        (
            "orderId=&idempotencyKey=&status=&from=&to=&limit=&cursor=".into(),
            vec![other, paid, failed],
        ),
    ] {
        assert_eq!(
            ids(&app.get(&format!("/payments?{query}")).await),
            expected,
            "{query}"
        );
    }
}

async fn a_waiting_read_answers_when_the_payment_settles_or_time_is_up(db: Database) {
    let (app, gate) = (
        Setup::on(db).without_retries().start().await,
        Gate::default(),
    );
    app.gateway
        .next(Call::Charge, [Act::ObeyThen(Answer::Reset)]);
    app.gateway
        .always(Call::Lookup, Act::HoldAnswer(gate.clone()));
    let path = format!("/payments/{}", app.pay(order()).await.id());

    let patient = tokio::spawn(Reply::to(app.request("GET", &format!("{path}?wait=30"))));
    assert_eq!(
        app.get(&format!("{path}?wait=1")).await["status"],
        "UNKNOWN"
    );
    assert!(!patient.is_finished());
    gate.open();
    assert_eq!(patient.await.unwrap()["status"], "PAID");
}

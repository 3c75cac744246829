//! The finer points of lists, and history. `reading` has the plain cases.

use jiff::{Timestamp, tz::Offset};

use crate::support::*;

on_both_databases!(
    a_filtered_list_pages_steadily_while_its_rows_change,
    refunds_have_lists_of_their_own,
    a_time_is_read_as_people_type_it,
    text_is_matched_as_text,
    a_bad_parameter_is_named,
    history_tells_who_changed_what,
);

async fn ids(app: &TestApp, path: &str) -> Vec<String> {
    ids_in(&app.get(path).await)
}

fn ids_in(page: &Reply) -> Vec<String> {
    let id = |item: &Value| {
        let id = item["refundId"].as_str().or(item["paymentId"].as_str());
        id.unwrap().to_owned()
    };
    page.items().iter().map(id).collect()
}

async fn a_filtered_list_pages_steadily_while_its_rows_change(db: Database) {
    let app = TestApp::start(db).await;
    let mut paid = Vec::new();
    for _ in 0..6 {
        (app.gateway).next(Call::Charge, [Act::Obey, Act::Decline("NO")]);
        paid.insert(0, app.pay(order()).await.id().to_owned());
        app.pay(order()).await;
    }

    let (mut pages, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(next) = cursor {
        let path = format!("/payments?status=paid&limit=2&cursor={next}");
        let page = app.get(&path).await;
        pages.push(ids_in(&page));
        cursor = page["nextCursor"].as_str().map(str::to_owned);
        app.pay(order()).await;
        let oldest = &paid[5];
        let refund = app
            .refund(oldest, &unique("key"), json!({"amount": 1}))
            .await;
        assert_eq!(refund.status, 200);
    }
    // The last page is full, and still says that it is the last.
    assert_eq!(pages, paid.chunks(2).collect::<Vec<_>>());
}

async fn refunds_have_lists_of_their_own(db: Database) {
    let app = TestApp::start(db).await;
    let (one, other) = (app.pay(order()).await, app.pay(order()).await);
    (app.gateway).next(Call::Refund, [Act::Obey, Act::Decline("NO")]);
    let mut refunds = Vec::new();
    for (payment, key) in [(&one, "a"), (&one, "b"), (&other, "c")] {
        refunds.push(app.refund(payment.id(), key, json!({"amount": 5})).await);
    }
    let [a, b, c] = [0, 1, 2].map(|n| refunds[n].id());
    let (of_one, order_id) = (format!("/payments/{}/refunds", one.id()), &one["orderId"]);
    let time = refunds[2]["createdAt"].as_str().unwrap();

    for (path, expected) in [
        ("/payments".to_owned(), vec![other.id(), one.id()]),
        ("/refunds".to_owned(), vec![c, b, a]),
        ("/refunds?status=SUCCEEDED".to_owned(), vec![c, a]),
        ("/refunds?idempotencyKey=b".to_owned(), vec![b]),
        ("/payments?idempotencyKey=b".to_owned(), vec![]),
        ("/payments?status=FAILED".to_owned(), vec![]),
        (format!("/refunds?orderId={order_id}"), vec![b, a]),
        (format!("/payments?orderId={order_id}"), vec![one.id()]),
        (format!("/refunds?pgRef={}", refunds[0]["pgRef"]), vec![a]),
        (format!("/payments?pgRef={}", one["pgRef"]), vec![one.id()]),
        (format!("/refunds?from={time}"), vec![c]),
        (format!("/refunds?to={time}&limit=1"), vec![b]),
        (of_one.clone(), vec![b, a]),
        (format!("{of_one}?cursor={b}"), vec![a]),
        (format!("{of_one}?status=FAILED"), vec![b]),
    ] {
        assert_eq!(ids(&app, &path.replace('"', "")).await, expected, "{path}");
    }
}

async fn a_time_is_read_as_people_type_it(db: Database) {
    let app = TestApp::start(db).await;
    let paid = app.pay(order()).await;
    let made: Timestamp = paid["createdAt"].as_str().unwrap().parse().unwrap();
    let local = |hours| Offset::constant(hours).to_datetime(made);
    let (seoul, utc, lima) = (local(9), local(0), local(-5));
    let found = async |query: String| ids(&app, &format!("/payments?{query}")).await.len();

    for same in [
        format!("{seoul}+09:00"),
        format!("{seoul}%2B09:00"),
        format!("{seoul}+0900"),
        format!("{seoul}+09:00").replace('T', "%20"),
        format!("{lima}-05:00"),
        format!("{utc}Z").to_lowercase(),
        format!("%20{utc}Z%20"),
    ] {
        assert_eq!(found(format!("from={same}")).await, 1, "{same}");
        assert_eq!(found(format!("to={same}")).await, 0, "{same}");
    }
    let just_after = made + jiff::SignedDuration::from_micros(1);
    assert_eq!(found(format!("from={just_after}")).await, 0);
    assert_eq!(found(format!("to={just_after}")).await, 1);
    let all_time = "from=0001-01-01T00:00:00Z&to=9999-12-31T23:59:59Z";
    assert_eq!(found(all_time.to_owned()).await, 1);
}

async fn text_is_matched_as_text(db: Database) {
    let app = TestApp::start(db).await;
    let by_order = async |text: &str| {
        let request = app.request("GET", "/payments").query(&[("orderId", text)]);
        ids_in(&Reply::to(request).await)
    };
    for text in ["주문 17", "50%_off", "a+b&c=d#e", "x' OR '1'='1"] {
        let paid = app.pay(order().with("orderId", text)).await;
        assert_eq!(by_order(text).await, [paid.id()]);
    }
    assert_eq!(by_order("50%").await.len(), 0);
    // As pasted on a Mac: in letters rather than syllables, and with a space after it.
    let pasted = "\u{110c}\u{116e}\u{1106}\u{116e}\u{11ab} 17 ";
    assert_eq!(by_order(pasted).await.len(), 1);
}

async fn a_bad_parameter_is_named(db: Database) {
    let app = TestApp::start(db).await;
    let id = app.pay(order()).await.id().to_owned();
    for path in [
        format!("/refunds?cursor={id}"),
        format!("/payments?cursor={}", &id[..30]),
        format!("/payments/{id}/refunds?limit=-1"),
        format!("/payments/{id}?wait=NaN"),
        "/payments?status=SUCCEEDED".to_owned(),
        "/refunds?status=PAID".to_owned(),
        "/payments?status=PAID&status=FAILED".to_owned(),
        "/payments?limit=1.5".to_owned(),
        "/payments?limit=99999999999999999999".to_owned(),
        "/payments?from=2026-03-01".to_owned(),
        "/payments?from=2026-03-01+09:00".to_owned(),
        "/payments?from=2026-03-01T09:00:00".to_owned(),
        "/payments?to=1772323200".to_owned(),
        "/payments?from=2026-03-02T00:00:00Z&to=2026-03-01T00:00:00Z".to_owned(),
    ] {
        let (reply, name) = (app.get(&path).await, path.split(['?', '=']).nth(1));
        assert_eq!(reply.outcome(), "400 INVALID_REQUEST", "{path}");
        assert!(reply.detail().starts_with(name.unwrap()), "{}", reply.text);
    }
}

async fn history_tells_who_changed_what(db: Database) {
    let (app, order) = (Setup::on(db).without_retries().start().await, order());
    (app.gateway).next(Call::Charge, [Act::ObeyThen(Answer::Reset)]);
    let id = app.pay(&order).await.id().to_owned();
    app.reaches(&id, "PAID").await;
    assert!(app.pay(&order).await.is_replay());
    let refund = app.refund(&id, "key", json!({})).await;
    let lines = |items: &[Value]| -> Vec<String> {
        let fields = ["version", "change", "status", "reason", "actor"];
        let line = |item: &Value| fields.map(|name| item[name].to_string()).join(" ");
        (items.iter().map(|item| line(item).replace('"', ""))).collect()
    };

    let history = app.history(&id).await;
    let expected = [
        "1 CREATED PENDING null api",
        "2 STATUS UNKNOWN PG_ERROR api",
        "3 STATUS PAID null reconciler",
        "4 REFUND PAID null api",
        "5 REFUND PAID null api",
    ];
    assert_eq!(lines(&history), expected);
    assert!(history.iter().map(|item| item["at"].as_str()).is_sorted());
    let payment = app.fetch(&id).await;
    assert_eq!(history[0]["at"], payment["createdAt"]);
    assert_eq!(history[4]["at"], payment["updatedAt"]);
    assert_eq!(payment["version"], 5);

    let of_refund = app.get(&format!("/refunds/{}/history", refund.id())).await;
    let expected = ["1 CREATED PENDING null api", "2 STATUS SUCCEEDED null api"];
    assert_eq!(lines(of_refund.items()), expected);
    let mixed_up = format!("/payments/{}/history", refund.id());
    assert_eq!(app.get(&mixed_up).await.status, 404);
}

//! Requests that are refused: they name the cause, store nothing and use up no key.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

on_both_databases!(
    a_bad_field_is_named,
    values_at_the_limits_and_awkward_text_come_back_unchanged,
    odd_ids_and_queries_are_refused_plainly,
);
on_sqlite!(
    a_body_that_is_not_one_json_object_is_refused,
    json_as_other_tools_send_it_is_taken,
    the_idempotency_key_must_be_usable,
    only_the_right_key_opens_a_route,
    unknown_routes_and_methods_are_problems_too,
    a_slow_sender_is_cut_off,
);

#[track_caller]
fn assert_problem(reply: &Reply, outcome: &str, naming: &str) {
    assert_eq!(reply.outcome(), outcome, "{naming}: {}", reply.text);
    assert_eq!(
        reply.header("content-type"),
        Some("application/problem+json")
    );
    assert_eq!(reply["status"], reply.status);
    assert!(reply.detail().contains(naming), "{naming}: {}", reply.text);
}

async fn assert_untouched(app: &TestApp, order: &Order) {
    assert_eq!(
        (
            app.db.count("operations").await,
            app.gateway.count(Call::Charge)
        ),
        (0, 0)
    );
    let reply = app.pay(order).await;
    assert_eq!(
        (reply.outcome().as_str(), reply.is_replay()),
        ("200 PAID", false)
    );
}

async fn send(app: &TestApp, key: &str, content_type: &str, body: impl Into<Vec<u8>>) -> Reply {
    let request = app
        .request("POST", "/payments")
        .header("idempotency-key", key);
    Reply::to(
        request
            .header("content-type", content_type)
            .body(body.into()),
    )
    .await
}

fn pairs(count: usize, key_length: usize, value: &str) -> Value {
    (0..count)
        .map(|n| (format!("{n:0key_length$}"), value))
        .collect()
}

async fn a_bad_field_is_named(db: Database) {
    let (app, order) = (TestApp::start(db).await, order());
    let card = "4242424242424242";
    let cases = json!({
        "orderId": [null, "", 17, "x".repeat(129), "a\nb", "a\0b", ["a"]],
        "amount": [null, 0, -1, 10.5, "42000", "42,000", 1u64 << 53, u64::MAX, 1e300, true],
        "currency": ["", "WON", "US", "₩", 410],
        "curency": ["USD"],
        "order_id": ["a"],
        "gateway": ["", "nowhere", 1],
        "paymentMethod": ["tok", [], {"token": "a\0"}, {"cardNumber": card}, {"card": {"number": card}}],
        "description": ["x".repeat(101), "a\0b", 5],
        "metadata": [[], {"a": 1}, {"a": "\0"}, {"\0": "a"}, pairs(51, 2, "v"), pairs(1, 41, "v"), pairs(1, 1, &"v".repeat(501))],
        "acknowledgeWithin": [0, -1, "60s", u64::MAX],
    });
    for (field, values) in cases.as_object().unwrap() {
        for value in values.as_array().unwrap() {
            let reply = app.pay(order.with(field, value.clone())).await;
            assert_eq!(reply.status, 400, "{field} = {value}");
            assert_problem(&reply, "400 INVALID_REQUEST", field);
            assert!(!reply.text.contains(card));
        }
    }
    assert_untouched(&app, &order).await;
}

async fn values_at_the_limits_and_awkward_text_come_back_unchanged(db: Database) {
    let app = TestApp::start(db).await;
    for (field, value) in [
        ("orderId", json!("주".repeat(128))),
        (
            "orderId",
            json!("'; DROP TABLE operations; -- $1 %_ \\ \"<b>&?#/ 😀"),
        ),
        ("amount", json!(1)),
        ("amount", json!((1u64 << 53) - 1)),
        ("description", json!("😀".repeat(100))),
        ("metadata", pairs(50, 40, &"é".repeat(500))),
        (
            "metadata",
            json!({"two\nlines": "{\"a\": \\u0000}", "empty": ""}),
        ),
    ] {
        let order = order().with(field, value.clone());
        let reply = app.pay(&order).await;
        assert_eq!(reply.outcome(), "200 PAID", "{}", reply.text);
        let found = Reply::to(
            app.request("GET", "/payments")
                .query(&[("orderId", order.id())]),
        )
        .await;
        assert_eq!(found.items()[0][field], value);
        assert_eq!(
            order.body["amount"],
            app.gateway.charges_for(reply.id())[0].amount
        );
    }
}

async fn a_body_that_is_not_one_json_object_is_refused(db: Database) {
    let (app, order) = (TestApp::start(db).await, order());
    let nested = format!(
        r#"{{"orderId":"a","amount":1,"paymentMethod":{{"a":{}"#,
        "[".repeat(30_000)
    );
    for body in [
        &b""[..],
        b"null",
        br#"["a", 1]"#,
        br#"["a", 1, null, null, null, null, null, null]"#,
        b"orderId=a&amount=1",
        br#"{"orderId":"a","amount":1"#,
        br#"{"orderId":"a","amount":1}{"orderId":"b","amount":1}"#,
        br#"{"orderId":"a","amount":1,"amount":1000}"#,
        br#"{"orderId":"\ud800","amount":1}"#,
        b"{\"orderId\":\"\xff\",\"amount\":1}",
        nested.as_bytes(),
    ] {
        let reply = send(&app, &order.key, "application/json", body).await;
        assert_eq!(
            reply.outcome(),
            "400 INVALID_REQUEST",
            "{}",
            String::from_utf8_lossy(body)
        );
    }
    let form = send(
        &app,
        &order.key,
        "application/x-www-form-urlencoded",
        order.body.to_string(),
    )
    .await;
    assert_problem(&form, "415 UNSUPPORTED_MEDIA_TYPE", "application/json");

    let body = order.body.to_string();
    let padded = |size: usize| format!("{body}{}", " ".repeat(size - body.len()));
    let too_large = send(&app, &order.key, "application/json", padded(65_537)).await;
    assert_problem(&too_large, "413 BODY_TOO_LARGE", "64");
    assert_untouched(&app, &order).await;
    assert!(
        send(&app, &order.key, "application/json", padded(65_536))
            .await
            .is_replay()
    );
}

async fn json_as_other_tools_send_it_is_taken(db: Database) {
    let app = TestApp::start(db).await;
    let plain = r#"{"orderId":"a","amount":5}"#;
    let paid = send(&app, "k", "application/json", plain).await;
    for (content_type, body) in [
        ("application/json; charset=utf-8", plain),
        ("Application/JSON;charset=UTF-8", plain),
        (
            "application/json",
            "\u{feff}{\"orderId\":\"a\",\"amount\":5}\r\n",
        ),
        (
            "application/json",
            r#"{"orderId":"a","amount":5,"currency":null,"gateway":null,"metadata":null}"#,
        ),
    ] {
        assert_eq!(
            send(&app, "k", content_type, body).await.body,
            paid.body,
            "{content_type} {body}"
        );
    }
}

async fn the_idempotency_key_must_be_usable(db: Database) {
    let (app, order) = (TestApp::start(db).await, order());
    let without = Reply::to(app.request("POST", "/payments").json(&order.body)).await;
    assert_problem(&without, "400 IDEMPOTENCY_KEY_MISSING", "Idempotency-Key");

    let twice = Reply::to(app.pay_request(&order).header("idempotency-key", "other")).await;
    assert_problem(&twice, "400 INVALID_REQUEST", "Idempotency-Key");
    for key in ["", "\"\"", "열쇠", "a\tb", &"k".repeat(256)] {
        let reply = app.pay(order.with_key(key)).await;
        assert_eq!(reply.status, 400, "{key}");
        assert!(reply.detail().contains("Idempotency-Key"), "{}", reply.text);
    }
    assert_untouched(&app, &order.with_key(&"k".repeat(255))).await;
}

async fn only_the_right_key_opens_a_route(db: Database) {
    let (app, order) = (TestApp::start(db).await, order());
    let wrong = [
        None,
        Some("Bearer".to_owned()),
        Some(format!("Basic {API_KEY}")),
        Some(format!("Bearer {API_KEY}x")),
        Some(format!("Bearer {}", &API_KEY[..API_KEY.len() - 1])),
    ];
    for authorization in &wrong {
        for (method, path) in [
            ("POST", "/payments"),
            ("GET", "/payments"),
            ("GET", "/payments/pay_123456"),
        ] {
            let mut request = app
                .anonymous(method, path)
                .header("idempotency-key", &order.key);
            if let Some(value) = authorization {
                request = request.header("authorization", value);
            }
            let reply = Reply::to(request.json(&order.body)).await;
            assert_problem(&reply, "401 UNAUTHORIZED", "key");
            assert!(reply.header("www-authenticate").is_some());
        }
    }
    let admin = Reply::to(app.anonymous("GET", "/admin/review").bearer_auth(API_KEY)).await;
    assert_eq!(admin.outcome(), "401 UNAUTHORIZED");
    for path in ["/healthz", "/readyz", "/metrics"] {
        assert_eq!(
            Reply::to(app.anonymous("GET", path)).await.status,
            200,
            "{path}"
        );
    }
    let lower_case = app
        .anonymous("GET", "/payments")
        .header("authorization", format!("bearer {API_KEY}"));
    assert_eq!(Reply::to(lower_case).await.status, 200);
    assert_untouched(&app, &order).await;
}

async fn unknown_routes_and_methods_are_problems_too(db: Database) {
    let app = TestApp::start(db).await;
    assert_problem(&app.get("/payment").await, "404 NOT_FOUND", "");
    let wrong_method = Reply::to(app.request("DELETE", "/payments")).await;
    assert_problem(&wrong_method, "405 METHOD_NOT_ALLOWED", "");
    assert!(wrong_method.header("allow").unwrap().contains("POST"));
}

async fn odd_ids_and_queries_are_refused_plainly(db: Database) {
    let app = TestApp::start(db).await;
    for id in [
        "pay_00000000000000000000000000000000",
        "x",
        "%00",
        "%ff",
        "'--",
        &"a".repeat(5000),
    ] {
        for tail in ["", "/history", "/refunds"] {
            assert_problem(
                &app.get(&format!("/payments/{id}{tail}")).await,
                "404 NOT_FOUND",
                "",
            );
        }
    }
    for query in [
        "limit=0",
        "limit=201",
        "limit=many",
        "status=DONE",
        "from=yesterday",
        "to=2026-13-01T00:00:00Z",
        "cursor=%00",
        "cursor=nonsense",
        "orderId=%00",
        "idempotencyKey=%00",
        "order=a",
    ] {
        let (name, _) = query.split_once('=').unwrap();
        assert_problem(
            &app.get(&format!("/payments?{query}")).await,
            "400 INVALID_REQUEST",
            name,
        );
    }
    let id = app.pay(order()).await.id().to_owned();
    for wait in ["31", "-1", "soon"] {
        assert_problem(
            &app.get(&format!("/payments/{id}?wait={wait}")).await,
            "400 INVALID_REQUEST",
            "wait",
        );
    }
}

async fn a_slow_sender_is_cut_off(db: Database) {
    let app = Setup::on(db).set("server.read_timeout", "1s").start().await;
    let head = format!(
        "POST /payments HTTP/1.1\r\nHost: payonce\r\nAuthorization: Bearer {API_KEY}\r\n\
         Idempotency-Key: k\r\nContent-Type: application/json\r\nContent-Length: 60000\r\n"
    );
    let starts = [
        (String::new(), ""),
        (format!("{head}X-Slow: "), "a"),
        (format!("{head}\r\n{{"), " "),
    ];
    let senders = starts.map(async |(start, drip)| {
        let mut stream = TcpStream::connect(app.url.trim_start_matches("http://"))
            .await
            .unwrap();
        stream.write_all(start.as_bytes()).await.unwrap();
        let (mut reading, mut writing) = stream.split();
        let dripping = async {
            while writing.write_all(drip.as_bytes()).await.is_ok() {
                tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            }
        };
        let mut answer = Vec::new();
        tokio::select! {
            () = dripping => {}
            _ = reading.read_to_end(&mut answer) => {}
        }
    });
    within(
        "the connections to be closed",
        futures_util::future::join_all(senders),
    )
    .await;
    assert_untouched(&app, &order().with_key("k")).await;
}

//! What an operator learns from logs and metrics, and what nobody may learn from them.

use crate::support::*;

on_both_databases!(
    metrics_count_what_happened,
    no_secret_is_logged_or_stored,
    waiting_is_counted_apart_and_is_never_unresolved,
    the_days_of_a_wait_do_not_count_as_doubt,
    a_wait_whose_abort_fails_is_overdue_until_it_ends,
);
on_sqlite!(
    a_healthy_payment_is_one_line,
    one_search_tells_a_troubled_payments_story,
    request_ids_are_taken_or_made,
    a_callers_text_cannot_forge_a_log_line,
);

async fn a_healthy_payment_is_one_line(db: Database) {
    let (app, order) = (TestApp::start(db).await, order());
    let reply = Reply::to(app.pay_request(&order).header("x-request-id", "trace-17")).await;
    app.process.terminate().await;

    let lines = app.process.log_lines(&[reply.id()]);
    assert_eq!(lines.len(), 1, "{lines:?}");
    assert_eq!(
        app.process.log_lines(&[
            "\"INFO\"",
            reply.id(),
            order.id(),
            "\"main\"",
            "trace-17",
            "PAID"
        ]),
        lines
    );
    assert_eq!(
        app.process.log_lines(&[]).len(),
        app.process.logs().lines().count()
    );
    let warnings = app.process.log_lines(&["\"WARN\""]);
    assert_eq!(warnings, app.process.log_lines(&["creating empty tables"]));
}

async fn one_search_tells_a_troubled_payments_story(db: Database) {
    let (app, order) = (TestApp::start(db).await, order());
    app.gateway
        .always(Call::Charge, Act::ObeyThen(Answer::Status(502)));
    app.gateway
        .next(Call::Lookup, [Act::Only(Answer::Status(503))]);
    let reply = app.pay(&order).await;
    app.settled(reply.id()).await;
    app.process.terminate().await;

    let story = app.process.log_lines(&[reply.id()]);
    let labelled = app.process.log_lines(&[
        "\"payment_id\"",
        reply.id(),
        "\"order_id\"",
        order.id(),
        "\"gateway\":\"main\"",
    ]);
    assert_eq!(story, labelled);
    // Two retries, the last attempt, the UNKNOWN and the failed lookup, then the result.
    let levels: Vec<_> = story.iter().map(|line| &line["level"]).collect();
    assert_eq!(
        levels,
        ["WARN", "WARN", "INFO", "WARN", "WARN", "INFO"],
        "{story:#?}"
    );
    let status = r#""http_status":502"#;
    for (line, word) in story
        .iter()
        .zip([status, status, status, "UNKNOWN", "status 503", "PAID"])
    {
        assert!(line.to_string().contains(word), "{word}: {line}");
    }
}

async fn request_ids_are_taken_or_made(db: Database) {
    let app = TestApp::start(db).await;
    let id_for = async |path, given: Option<&str>| {
        let mut request = app.anonymous("GET", path);
        if let Some(given) = given {
            request = request.header("x-request-id", given);
        }
        Reply::to(request)
            .await
            .header("x-request-id")
            .unwrap()
            .to_owned()
    };
    for path in ["/healthz", "/payments", "/nowhere"] {
        assert_eq!(id_for(path, Some("trace-17")).await, "trace-17");
        assert_ne!(id_for(path, None).await, id_for(path, None).await);
    }
    assert!(id_for("/healthz", Some(&"x".repeat(5000))).await.len() < 300);
}

async fn a_callers_text_cannot_forge_a_log_line(db: Database) {
    let app = Setup::on(db).set("log.format", "text").start().await;
    app.gateway
        .next(Call::Charge, [Act::Decline("NO\nforged \u{1b}[31m")]);
    let reply = app.pay(order().with("description", "a\nforged")).await;
    let logs = app.process.terminate().await.stderr;

    assert!(logs.contains(reply.id()));
    assert!(
        !logs.contains("\nforged") && !logs.contains('\u{1b}'),
        "{logs}"
    );
}

async fn no_secret_is_logged_or_stored(db: Database) {
    let password = url::Url::parse(&db.url())
        .unwrap()
        .password()
        .map(str::to_owned);
    let app = Setup::on(db)
        .without_breaker()
        .env("RUST_LOG", "trace")
        .start()
        .await;
    let method = json!({"token": "tok_very_private"});
    let raw = |status| Act::Only(Answer::text(status, "raw reply about tok_very_private"));
    let mistyped = Act::Only(Answer::Json(
        200,
        json!({"status": "APPROVED", "pgRef": "a", "amount": "tok_very_private"}),
    ));
    app.gateway.next(
        Call::Charge,
        [raw(400), raw(401), raw(500), raw(200), mistyped],
    );
    let mut replies = String::new();
    for _ in 0..4 {
        let reply = app.pay(order().with("paymentMethod", method.clone())).await;
        replies += &app.settled(reply.id()).await.text;
        replies += &reply.text;
    }
    replies += &app
        .pay(order().with("paymentMethod", "tok_very_private"))
        .await
        .text;
    replies += &Reply::to(
        app.anonymous("GET", "/payments")
            .bearer_auth("mistyped-key"),
    )
    .await
    .text;
    replies += &app.get("/metrics").await.text;
    let stored = match app.db.is_postgres() {
        true => app
            .db
            .texts("SELECT operations::text FROM operations")
            .await
            .concat(),
        false => ["test.db", "test.db-wal"]
            .map(|file| {
                String::from_utf8_lossy(&std::fs::read(app.db.folder().join(file)).unwrap())
                    .into_owned()
            })
            .concat(),
    };
    let logs = app.process.terminate().await.stderr;

    assert!(stored.contains("order-") && logs.contains("order-"));
    let secrets = [
        "tok_very_private",
        "raw reply",
        "mistyped-key",
        API_KEY,
        OPERATOR_KEY,
        GATEWAY_SECRET,
    ];
    for secret in secrets.into_iter().chain(password.as_deref()) {
        for (place, text) in [
            ("a reply", &replies),
            ("the log", &logs),
            ("the database", &stored),
        ] {
            assert!(!text.contains(secret), "{secret} is in {place}");
        }
    }
}

async fn metrics_count_what_happened(db: Database) {
    let app = Setup::on(db)
        .without_breaker()
        .without_reconciler()
        .start()
        .await;
    let main = [("gateway", "main")];
    for name in [
        "payonce_breaker_open",
        "payonce_fallbacks_total",
        "payonce_bulkhead_in_use",
    ] {
        assert_eq!(app.metric(name, &main).await, Some(0.0), "{name}");
    }
    let (failing, paid) = (Act::Only(Answer::Status(500)), order());
    app.gateway.next(
        Call::Charge,
        [
            Act::Obey,
            Act::Decline("NO"),
            failing.clone(),
            failing.clone(),
            failing,
        ],
    );
    for order in [paid.clone(), paid, order(), order()] {
        app.fetch(app.pay(order).await.id()).await;
    }

    for status in ["PAID", "FAILED", "UNKNOWN"] {
        let labels = [main[0], ("status", status)];
        assert_eq!(
            app.metric("payonce_outcomes_total", &labels).await,
            Some(1.0),
            "{status}"
        );
    }
    assert_eq!(
        app.metric("payonce_gateway_attempts_total", &main).await,
        Some(5.0)
    );
    assert_eq!(
        app.metric("payonce_gateway_retries_total", &main).await,
        Some(2.0)
    );
    assert_eq!(
        app.metric("payonce_gateway_seconds_count", &main).await,
        Some(5.0)
    );
    assert!(app.metric("payonce_request_seconds_count", &[]).await >= Some(8.0));
    assert!(
        !app.get("/metrics").await.text.contains("pay_"),
        "an id became a label"
    );

    let unknown = [("status", "UNKNOWN")];
    app.metric_reaches("payonce_unresolved", &unknown, 1.0)
        .await;
    until("the payment to have an age", async || {
        app.metric("payonce_unresolved_oldest_seconds", &unknown)
            .await
            > Some(0.0)
    })
    .await;
    app.process.kill().await;
    let app = app.setup().with_reconciler().start().await;
    app.metric_reaches("payonce_unresolved", &unknown, 0.0)
        .await;
    app.metric_reaches("payonce_unresolved_oldest_seconds", &unknown, 0.0)
        .await;
}

const DAY: f64 = 86_400.0;
const HELD: &[(&str, &str)] = &[("status", "AUTHORIZED")];
const CHALLENGED: &[(&str, &str)] = &[("status", "REQUIRES_ACTION")];

fn challenged() -> Order {
    (order().with_return_url()).with("paymentMethod", json!({"token": "challenge"}))
}

/// Makes every row five days older.
async fn age(db: &Database) {
    let times = [
        "created_at",
        "updated_at",
        "first_sent_at",
        "answered_at",
        "expires_at",
    ];
    let earlier = times.map(|time| format!("{time} = {time} - 432000000"));
    db.rewrite_all(&earlier.join(", ")).await;
}

async fn waiting_is_counted_apart_and_is_never_unresolved(db: Database) {
    let setup = Setup::on(db).with_holds().without_reconciler();
    let app = setup.start().await;
    let days_left = async || {
        let seconds = app.metric("payonce_hold_expiry_seconds", &[]).await?;
        Some((seconds / DAY).round())
    };
    assert_eq!(app.metric("payonce_waiting", HELD).await, Some(0.0));
    assert_eq!(days_left().await, None);

    let older = app.pay(order().held()).await;
    age(&app.db).await;
    let newer = app.pay(order().held()).await;
    app.pay(challenged()).await;
    assert_eq!(app.metric("payonce_waiting", HELD).await, Some(2.0));
    assert_eq!(app.metric("payonce_waiting", CHALLENGED).await, Some(1.0));
    for name in [
        "payonce_unresolved",
        "payonce_unresolved_oldest_seconds",
        "payonce_waiting_overdue_seconds",
    ] {
        assert_eq!(app.metric(name, &[]).await, Some(0.0), "{name}");
    }
    assert_eq!(days_left().await, Some(2.0));

    (app.gateway).always(Call::Abort, Act::Only(Answer::Status(500)));
    assert_eq!(app.cancel(older.id()).await["status"], "AUTHORIZED");
    assert_eq!(days_left().await, Some(7.0));
    until("the cancelled hold to be overdue", async || {
        app.metric("payonce_waiting_overdue_seconds", HELD).await > Some(0.0)
    })
    .await;
    app.capture(newer.id(), None).await;
    assert_eq!(days_left().await, None);
}

async fn the_days_of_a_wait_do_not_count_as_doubt(db: Database) {
    let setup = Setup::on(db).with_holds().without_reconciler();
    let app = setup.without_retries().start().await;
    let days_in_doubt = async || {
        let seconds = app.metric("payonce_unresolved_oldest_seconds", &[]).await;
        let days = (seconds.unwrap() / DAY).round();
        // The overview has it in a tile, and in the row of each payment.
        let mentions = app.get("/admin").await.text.matches(">5 d<").count();
        assert_eq!(mentions, if days == 0.0 { 0 } else { 3 });
        days
    };
    let held = app.pay(order().held()).await;
    let waiting = app
        .pay(challenged().held().with("actionWithin", 604_800))
        .await;
    age(&app.db).await;

    (app.gateway).next(Call::Capture, [Act::Only(Answer::Reset)]);
    let capturing = app.capture(held.id(), None).await;
    assert_eq!(capturing.outcome(), "200 UNKNOWN CAPTURING");
    // A hold for the wrong amount is in doubt until its abort is answered.
    app.gateway.buyer_passes(waiting.id());
    (app.gateway).next(Call::Lookup, [Act::Amend(json!({"amount": 1}))]);
    (app.gateway).always(Call::Abort, Act::Only(Answer::Status(500)));
    assert_eq!(app.recheck(waiting.id()).await["status"], "UNKNOWN");
    assert_eq!(days_in_doubt().await, 0.0);

    age(&app.db).await;
    assert_eq!(days_in_doubt().await, 5.0);
}

async fn a_wait_whose_abort_fails_is_overdue_until_it_ends(db: Database) {
    let app = TestApp::start(db).await;
    (app.gateway).always(Call::Abort, Act::Only(Answer::Status(500)));
    let waiting = app.pay(challenged().with("actionWithin", 1)).await;
    app.gateway.wait_for(Call::Abort, 2).await;
    let overdue = "payonce_waiting_overdue_seconds";
    assert!(app.metric(overdue, CHALLENGED).await > Some(0.0));
    assert_eq!(app.metric("payonce_unresolved", &[]).await, Some(0.0));

    app.gateway.always(Call::Abort, Act::Obey);
    app.reaches(waiting.id(), "FAILED").await;
    assert_eq!(app.metric(overdue, CHALLENGED).await, Some(0.0));
    assert_eq!(app.gateway.open_waits(), 0);
}

//! Who gets into the console.

use crate::support::*;

on_postgres!(a_session_works_on_every_instance_that_has_its_key);
on_sqlite!(
    no_page_opens_without_an_operator_key,
    signing_in_leads_only_to_our_own_pages,
);

async fn sign_in(app: &Client, key: &str, next: &str, origin: &str) -> Reply {
    let request = app.anonymous("POST", "/admin/console/sign-in");
    let request = request
        .header("origin", origin)
        .header("sec-fetch-site", "same-origin");
    Reply::to(request.form(&[("key", key), ("next", next)])).await
}

async fn a_session_works_on_every_instance_that_has_its_key(db: Database) {
    let app = TestApp::start(db).await;
    let reply = sign_in(&app, &format!(" {OPERATOR_KEY}\n"), "", &app.url).await;
    let (cookie, _) = reply.header("set-cookie").unwrap().split_once(';').unwrap();
    assert!(!cookie.contains(OPERATOR_KEY));

    for (keys, status) in [(json!(["new", OPERATOR_KEY]), 200), (json!(["new"]), 401)] {
        let other = app.setup().set("auth.operator_keys", keys).start().await;
        let visit = other
            .anonymous("GET", "/admin")
            .header("cookie", format!("a=é; {cookie}").into_bytes());
        assert_eq!(Reply::to(visit).await.status, status);
    }
    let json_route = app
        .anonymous("GET", "/admin/review")
        .header("cookie", cookie);
    assert_eq!(Reply::to(json_route).await.status, 401);
    assert!(!app.process.logs().contains(OPERATOR_KEY));
}

async fn no_page_opens_without_an_operator_key(db: Database) {
    let app = TestApp::start(db).await;
    for (method, path) in [
        ("GET", ""),
        ("GET", "/console/payments"),
        ("GET", "/console/payments/x"),
        ("POST", "/console/payments/x"),
        ("GET", "/console/refunds/x"),
        ("POST", "/console/refunds/x"),
        ("GET", "/console/discrepancies/x"),
        ("POST", "/console/discrepancies/x"),
        ("GET", "/console/review"),
        ("GET", "/console/deliveries"),
        ("POST", "/console/deliveries"),
    ] {
        let request = || app.anonymous(method, &format!("/admin{path}"));
        let made_up = request().header("cookie", "payonce_session=99999999999999.00");
        for request in [request(), request().bearer_auth(API_KEY), made_up] {
            assert_eq!(Reply::to(request).await.status, 401, "{method} {path}");
        }
    }
    let page = app.get("/admin").await;
    let policy = page.header("content-security-policy").unwrap();
    assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
    assert_eq!(
        (page.status, page.header("cache-control")),
        (200, Some("no-store"))
    );

    app.process.kill().await;
    let app = app.setup().unset("auth.operator_keys").start().await;
    for key in ["", API_KEY, OPERATOR_KEY] {
        let reply = sign_in(&app, key, "", &app.url).await;
        assert_eq!((reply.status, reply.header("set-cookie")), (401, None));
        assert!(reply.text.contains("auth.operator_keys"));
    }
}

async fn signing_in_leads_only_to_our_own_pages(db: Database) {
    let app = TestApp::start(db).await;
    let ours = "/admin/console/payments?q=a%20b";
    for next in [
        ours,
        "//other.example",
        "https://other.example",
        "/admin/console/\r\nx: y",
    ] {
        let reply = sign_in(&app, OPERATOR_KEY, next, "https://pay.example").await;
        let expected = if next == ours { ours } else { "/admin" };
        assert_eq!(reply.header("location"), Some(expected));
        let cookie = reply.header("set-cookie").unwrap();
        assert!(
            ["HttpOnly", "SameSite", "Secure"]
                .iter()
                .all(|it| cookie.contains(it))
        );
    }
}

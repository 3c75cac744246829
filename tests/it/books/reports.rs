//! Totals and the export, by route and by command.

use reqwest::Version;

use super::*;
use crate::audit::Audit;

on_both_databases!(
    net_equals_the_gateways_ledger_after_any_history,
    money_is_placed_by_when_it_moved_in_the_configured_zone,
    very_many_movements_are_each_counted_once,
    a_finished_audit_is_stored_and_shown_as_a_metric,
);
on_sqlite!(
    the_export_opens_in_a_spreadsheet_and_runs_nothing,
    a_stop_breaks_off_an_export,
    only_a_whole_export_looks_whole,
    a_bad_range_or_zone_is_refused_by_name,
    reports_take_a_shops_or_an_operators_key,
);

async fn run(app: &TestApp, arguments: &str) -> String {
    let ended = app.setup().run(&Vec::from_iter(arguments.split(' '))).await;
    assert_eq!(ended.code, Some(0), "{ended:?}");
    ended.stdout
}

fn lines(export: &str) -> Vec<csv::StringRecord> {
    let mut reader = csv::Reader::from_reader(export.as_bytes());
    reader.records().map(Result::unwrap).collect()
}

fn sum(lines: &[csv::StringRecord]) -> i128 {
    lines.iter().map(|it| it[7].parse::<i128>().unwrap()).sum()
}

/// SQL for ids of the same time. Their UUID version differs, so none is the original's by chance.
fn id_of_copy(original: &str) -> String {
    format!("'{}0{}' || n", &original[..16], &original[17..30])
}

/// One payment, and whatever the shop, the gateway's staff and the bank then do to it.
async fn live_through(rig: &Rig, seed: u64) -> String {
    let (app, mut dice) = (&rig.app, fastrand::Rng::with_seed(seed));
    let token = dice.choice([
        None,
        None,
        Some("flaky"),
        Some("reset_paid"),
        Some("decline"),
    ]);
    let refund_token = dice.choice([None, Some("flaky"), Some("reset_paid")]);
    let method = json!({"token": token.unwrap(), "refundToken": refund_token.unwrap()});
    let order = order().with("paymentMethod", method);
    let is_hold = dice.u8(..4) == 0;
    let payment = app.pay(if is_hold { order.held() } else { order }).await;
    let id = payment.id();
    if is_hold {
        app.capture(id, Some(dice.i64(1..=42_000))).await;
    }
    for _ in 0..dice.u8(..8) {
        let amount = dice.i64(1..25_000);
        let status = dice.choice(["INQUIRY", "OPEN", "OPEN", "WON", "WON", "LOST", "CLOSED"]);
        let at_gateway = |what| format!("/charges/{id}/{what}");
        let dispute = json!({"amount": amount, "status": status});
        match dice.u8(..8) {
            0 | 1 => {
                app.refund(id, &unique("key"), json!({"amount": amount}))
                    .await
            }
            2 | 3 => {
                rig.sandbox
                    .post(&at_gateway("refund"), json!({"amount": amount}))
                    .await
            }
            4 | 5 => rig.sandbox.post(&at_gateway("dispute"), dispute).await,
            6 => app.cancel(id).await,
            _ => rig.sandbox.post(&at_gateway("dispute"), json!({})).await,
        };
        if dice.bool() {
            app.recheck(id).await;
        }
    }
    id.to_owned()
}

async fn net_equals_the_gateways_ledger_after_any_history(db: Database) {
    let rig = Rig::start(db).await;
    let (app, mut ids) = (&rig.app, Vec::new());
    for first in (0..48).step_by(4) {
        let lives = (first..first + 4).map(|seed| live_through(&rig, seed));
        ids.extend(futures_util::future::join_all(lives).await);
    }
    for id in &ids {
        app.recheck(id).await;
    }
    // An operator fails each refund that the gateway declined or that a dispute held back.
    until("everything to be final", async || {
        for refund in app.get("/refunds?status=MANUAL_REVIEW").await.items() {
            let path = format!(
                "/admin/refunds/{}/resolve",
                refund["refundId"].as_str().unwrap()
            );
            app.post(&path, json!({"status": "FAILED", "note": "Not paid"}))
                .await;
        }
        let open = "operations WHERE status IN ('PENDING', 'UNKNOWN', 'MANUAL_REVIEW')";
        app.db.count(open).await == 0
    })
    .await;

    let (mut ledger, mut cursor) = (0, Some(String::new()));
    while let Some(after) = cursor {
        let page = rig
            .sandbox
            .get(&format!("/transactions?cursor={after}"))
            .await;
        for line in page.items() {
            ledger +=
                line["amount"].as_i64().unwrap() * if line["type"] == "CHARGE" { 1 } else { -1 };
        }
        cursor = page["nextCursor"].as_str().map(str::to_owned);
    }
    for id in &ids {
        let charge = rig.sandbox.get(&format!("/charges/{id}")).await;
        let disputes = charge["disputes"].as_array().into_iter().flatten();
        let taken = disputes.filter(|it| it["status"] == "OPEN" || it["status"] == "LOST");
        ledger -= taken.map(|it| it["amount"].as_i64().unwrap()).sum::<i64>();
    }
    assert_eq!(net(app).await, ledger);
    let export = app
        .get(&format!("/reports/movements.csv?{}", around_now()))
        .await;
    let lines = lines(&export.text);
    assert_eq!(sum(&lines), ledger.into());
    assert!(lines.is_sorted_by_key(|it| it[0].to_owned()));
    for kind in ["CHARGE", "REFUND", "DISPUTE", "DISPUTE_RETURN"] {
        assert!(
            lines.iter().any(|it| &it[1] == kind),
            "no history had a {kind}"
        );
    }
    assert!(app.db.count("operations WHERE origin = 'GATEWAY'").await > 3);
}

async fn money_is_placed_by_when_it_moved_in_the_configured_zone(db: Database) {
    let setup = Setup::on(db).set("reports.time_zone", "Asia/Kathmandu");
    let app = setup.without_retries().without_reconciler().start().await;
    // Midnight in Kathmandu is at 18:15 UTC.
    for at in [
        "2025-01-31T18:14:59.999Z",
        "2025-01-31T18:15:00Z",
        "2025-02-02T00:00:00Z",
    ] {
        app.gateway
            .next(Call::Charge, [Act::Amend(json!({"at": at}))]);
        app.pay(order().with("currency", "EUR").with("amount", 1_050))
            .await;
    }
    let period = |period, payments: i64| {
        json!({"period": period, "gateway": "main", "currency": "EUR", "payments": payments,
               "charged": 1_050 * payments, "refunded": 0, "disputed": 0, "net": 1_050 * payments})
    };

    let days = app
        .get("/reports/totals?from=2025-01-31&to=2025-02-02")
        .await;
    assert_eq!(
        days["items"],
        json!([period("2025-01-31", 1), period("2025-02-01", 1)])
    );
    let months = run(
        &app,
        "report --from 2025-01-01 --to 2025-03-01 --by month --json",
    )
    .await;
    let months: Value = serde_json::from_str(&months).unwrap();
    assert_eq!(
        months["items"],
        json!([period("2025-01", 1), period("2025-02", 2)])
    );
    let csv = run(&app, "report --from 2025-02-01 --to 2025-02-02 --csv").await;
    assert!(
        csv.ends_with("2025-02-01,main,EUR,1,10.50,0.00,0.00,10.50\n"),
        "{csv}"
    );
    let export = run(&app, "export --from 2025-02-01 --to 2025-02-02").await;
    assert_eq!(&lines(&export)[0][0], "2025-02-01T00:00:00.000+05:45");
    let audit = run(&app, "audit --yesterday").await;
    assert!(
        audit.contains("T18:15:00.000Z up to") && audit.contains("Kathmandu"),
        "{audit}"
    );

    app.gateway.next(Call::Charge, [Act::Only(Answer::Reset)]);
    app.pay(order()).await;
    let now = app.get(&format!("/reports/totals?{}", around_now())).await;
    assert_eq!(
        (&now["items"], &now["unresolved"][0]["paymentAmount"]),
        (&json!([]), &json!(42_000))
    );
    let text = run(&app, "report --from 2025-01-01 --to 2099-01-01").await;
    assert!(
        text.contains("10.50") && text.contains("main KRW: payments 1 for 42000"),
        "{text}"
    );
}

/// More than a slice of prompt rows and of late ones, whose sum passes 64 bits.
async fn very_many_movements_are_each_counted_once(db: Database) {
    const EACH: i128 = 20_500;
    const LARGEST: i128 = (1 << 53) - 1;
    let app = TestApp::start(db).await;
    let payment = app.pay(order().with("amount", LARGEST as i64)).await;
    let own_id = id_of_copy(payment.id());
    let own = ["id", "order_id", "order_key", "idempotency_key", "pg_ref"];
    let mut changes = own.map(|name| (name, own_id.as_str())).to_vec();
    changes.push(("moved_at", "moved_at + 4000000 * (n % 2)"));
    let row = format!("id = '{}'", payment.id());
    crate::plans::copy(&app.db, "operations", (&row, 2 * EACH as i64), &changes).await;

    let totals = app
        .get(&format!("/reports/totals?{}&by=month", around_now()))
        .await;
    let counted = totals
        .items()
        .iter()
        .map(|it| it["payments"].as_i64().unwrap());
    assert_eq!(i128::from(counted.sum::<i64>()), 2 * EACH + 1);
    let nets = totals.text.split(r#""net":"#).skip(1);
    let nets = nets.map(|rest| rest.split('}').next().unwrap().parse::<i128>().unwrap());
    assert_eq!(nets.sum::<i128>(), (2 * EACH + 1) * LARGEST);
    let export = app
        .get(&format!("/reports/movements.csv?{}", around_now()))
        .await;
    assert_eq!(sum(&lines(&export.text)), (2 * EACH + 1) * LARGEST);
}

async fn a_finished_audit_is_stored_and_shown_as_a_metric(db: Database) {
    let app = TestApp::start(db).await;
    let name = "payonce_audit_last_finished_timestamp_seconds";
    let finished_at = async || app.metric(name, &[("gateway", "main")]).await.unwrap();
    app.gateway
        .always(Call::Transactions, Act::Only(Answer::Status(400)));
    Audit::of(&app.setup()).await.assert_unfinished("page 1");
    assert_eq!(finished_at().await, 0.0);

    app.gateway.always(Call::Transactions, Act::Obey);
    let began = Timestamp::now().as_second() as f64;
    Audit::of(&app.setup()).await.assert_clean();
    assert!(finished_at().await >= began - 1.0);
}

async fn the_export_opens_in_a_spreadsheet_and_runs_nothing(db: Database) {
    let app = TestApp::start(db).await;
    let orders = ["주문 \"1\", 책", "=1+1", " @SUM(A1)", "-2;=3"];
    for id in orders {
        let payment = app
            .pay(order().with("orderId", id).with("currency", "BHD"))
            .await;
        app.refund(payment.id(), &unique("key"), json!({"amount": 5}))
            .await;
    }
    let export = app
        .get(&format!("/reports/movements.csv?{}", around_now()))
        .await;
    assert!(export.text.ends_with("\r\n"));
    assert_eq!(
        export.header("content-type"),
        Some("text/csv; charset=utf-8")
    );

    let text = run(&app, "export --from 2025-01-01 --to 2099-01-01").await;
    assert!(text.starts_with("\u{feff}at,type,paymentId,orderId,gateway,pgRef,currency,amount\n"));
    let cells = |kind| {
        let of_kind = lines(&text).into_iter().filter(move |it| &it[1] == kind);
        Vec::from_iter(of_kind.map(|it| format!("{} {}", &it[3], &it[7])))
    };
    let expected = ["주문 \"1\", 책", "'=1+1", "' @SUM(A1)", "'-2;'=3"];
    assert_eq!(cells("CHARGE"), expected.map(|id| format!("{id} 42.000")));
    assert_eq!(cells("REFUND"), expected.map(|id| format!("{id} -0.005")));
}

/// Two downloads of more than the sockets hold, one in each version of HTTP.
async fn long_exports(app: &TestApp) -> Vec<reqwest::Response> {
    let path = format!("/reports/movements.csv?{}", around_now());
    let mut exports = Vec::new();
    // A proxy may speak the older one, in which a body has no end of its own.
    for version in [Version::HTTP_11, Version::HTTP_10] {
        let export = app.request("GET", &path).version(version).send();
        exports.push(export.await.unwrap().error_for_status().unwrap());
    }
    exports
}

async fn with_long_books(db: Database) -> TestApp {
    let app = TestApp::start(db).await;
    let payment = app.pay(order()).await;
    let own_id = id_of_copy(payment.id());
    let own = ["id", "order_key", "idempotency_key", "pg_ref"];
    let mut changes = own.map(|name| (name, own_id.as_str())).to_vec();
    changes.push(("order_id", "hex(zeroblob(500))"));
    let row = format!("id = '{}'", payment.id());
    crate::plans::copy(&app.db, "operations", (&row, 30_000), &changes).await;
    app
}

async fn assert_broken_off(exports: Vec<reqwest::Response>) {
    for export in exports {
        let version = export.version();
        assert!(export.bytes().await.is_err(), "{version:?} looked whole");
    }
}

async fn a_stop_breaks_off_an_export(db: Database) {
    let app = with_long_books(db).await;
    let exports = long_exports(&app).await;

    app.process.signal(libc::SIGTERM);
    app.process.log_line(&["stopping"]).await;

    assert_broken_off(exports).await;
    assert_eq!(app.process.finished().await.code, Some(0));
}

async fn only_a_whole_export_looks_whole(db: Database) {
    let app = with_long_books(db).await;
    let whole = long_exports(&app).await.into_iter().map(|it| it.text());
    for text in futures_util::future::join_all(whole).await {
        assert_eq!(text.unwrap().lines().count(), 30_002);
    }

    let exports = long_exports(&app).await;
    app.process.kill().await;

    assert_broken_off(exports).await;
}

async fn a_bad_range_or_zone_is_refused_by_name(db: Database) {
    let refusal = Setup::on(db.clone())
        .set("reports.time_zone", "KST+9")
        .refusal()
        .await;
    assert!(refusal.contains("reports.time_zone"), "{refusal}");
    let app = TestApp::start(db).await;
    for (query, name) in [
        ("to=2025-01-01", "from"),
        ("from=2025-01-01&to=31/01/2025", "to"),
        ("from=2025-01-01&to=2025-01-01", "to"),
        ("from=2025-01-01&to=2025-02-01&by=week", "by"),
    ] {
        let reply = app.get(&format!("/reports/totals?{query}")).await;
        assert!(
            reply.status == 400 && reply.detail().starts_with(name),
            "{}",
            reply.text
        );
    }
    let typed = "/reports/totals?from=2025-01-01T09:00:00+09:00&to=2025-01-02%2012:00&by=Month";
    assert_eq!(app.get(typed).await["from"], "2025-01-01T00:00:00.000Z");
    let both = app
        .setup()
        .run(&["export", "--yesterday", "--to", "2025-01-01"])
        .await;
    assert!(
        both.code == Some(2) && both.stderr.contains("--yesterday"),
        "{both:?}"
    );
}

async fn reports_take_a_shops_or_an_operators_key(db: Database) {
    let app = TestApp::start(db).await;
    for route in ["totals", "movements.csv"] {
        let path = format!("/reports/{route}?{}", around_now());
        for (key, status) in [(API_KEY, 200), (OPERATOR_KEY, 200), ("wrong", 401)] {
            let reply = Reply::to(app.anonymous("GET", &path).bearer_auth(key)).await;
            assert_eq!(reply.status, status, "{route}");
        }
    }
}

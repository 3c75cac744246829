//! `payonce audit`, beside a running service.

use jiff::{SignedDuration, Timestamp};

use crate::support::*;

on_both_databases!(
    books_that_agree_are_clean,
    each_difference_is_reported_and_stored_once,
    a_second_charge_for_one_payment_is_found,
    lines_without_our_ids_are_matched_by_reference,
    a_payment_on_either_side_of_an_edge_is_no_discrepancy,
    money_that_moved_long_after_its_row_was_made_is_checked,
    a_missed_page_is_never_clean,
    a_list_with_a_silent_gap_is_never_clean,
    a_lookup_that_fails_is_never_clean,
    unresolved_rows_are_listed_apart,
    each_gateway_is_checked_or_said_not_to_be,
    an_audit_that_cannot_start_exits_with_2,
);
on_sqlite!(a_plain_date_is_read_in_a_zone_that_is_named);

const HOUR: SignedDuration = SignedDuration::from_hours(1);

/// A report in JSON, with the exit code.
#[derive(Debug)]
pub struct Audit {
    pub code: i32,
    pub report: Value,
}

impl Audit {
    /// Of the hour before now and the hour after.
    pub async fn of(setup: &Setup) -> Self {
        let now = Timestamp::now();
        Self::between(setup, now - HOUR, now + HOUR).await
    }

    async fn between(setup: &Setup, from: Timestamp, to: Timestamp) -> Self {
        let (from, to) = (from.to_string(), to.to_string());
        Self::with(setup, &["--from", &from, "--to", &to]).await
    }

    async fn with(setup: &Setup, arguments: &[&str]) -> Self {
        let ended = setup.run(&[&["audit", "--json"], arguments].concat()).await;
        let report = serde_json::from_str(&ended.stdout);
        Self {
            report: report.unwrap_or_else(|_| panic!("{ended:?}")),
            code: ended.code.unwrap(),
        }
    }

    /// Each as `KIND subject`, sorted.
    pub fn findings(&self) -> Vec<String> {
        let words = |it: &Value| format!("{} {}", it["kind"], it["subject"]).replace('"', "");
        let mut all: Vec<_> = self.list("discrepancies").iter().map(words).collect();
        all.sort();
        all
    }

    pub fn assert_clean(&self) {
        let outcome = (self.code, &self.report["result"]);
        assert_eq!(outcome, (0, &json!("CLEAN")), "{:#}", self.report);
    }

    pub fn assert_unfinished(&self, cause: &str) {
        let outcome = (self.code, &self.report["result"]);
        assert_eq!(outcome, (2, &json!("COULD_NOT_FINISH")), "{self:?}");
        let problems = self.report["problems"].to_string();
        assert!(problems.contains(cause), "{problems}");
    }

    pub fn count(&self, name: &str) -> i64 {
        self.report["counts"][name].as_i64().unwrap()
    }

    fn list(&self, name: &str) -> &[Value] {
        self.report[name].as_array().unwrap()
    }
}

const ALWAYS: [&str; 4] = [
    "--from",
    "2020-01-01T00:00:00Z",
    "--to",
    "2100-01-01T00:00:00Z",
];

async fn in_text(setup: &Setup) -> Finished {
    setup.run(&[&["audit"], &ALWAYS[..]].concat()).await
}

async fn pay(app: &TestApp) -> String {
    let reply = app.pay(order()).await;
    assert_eq!(reply.outcome(), "200 PAID");
    reply.id().to_owned()
}

fn edit(app: &TestApp, id: &str, change: impl FnOnce(&mut Transaction)) {
    app.gateway.edit_ledger(|ledger| {
        change(ledger.iter_mut().find(|it| it.payment_id == id).unwrap());
    });
}

fn erase(app: &TestApp, id: &str) {
    (app.gateway).edit_ledger(|ledger| ledger.retain(|it| it.payment_id != id));
}

fn book(app: &TestApp, kind: &'static str, payment_id: &str, pg_ref: &str) {
    let line = Transaction {
        kind,
        payment_id: payment_id.to_owned(),
        refund_id: (kind == "REFUND").then(|| "made-by-hand".to_owned()),
        pg_ref: pg_ref.to_owned(),
        amount: 42_000,
        currency: "KRW".to_owned(),
        at: Timestamp::now(),
    };
    app.gateway.edit_ledger(|ledger| ledger.push(line));
}

async fn books_that_agree_are_clean(db: Database) {
    let app = TestApp::start(db).await;
    for _ in 0..4 {
        let id = pay(&app).await;
        let refund = app
            .refund(&id, &unique("key"), json!({"amount": 100}))
            .await;
        assert_eq!(refund.outcome(), "200 SUCCEEDED");
    }
    app.gateway.next(Call::Charge, [Act::Decline("NO")]);
    assert_eq!(app.pay(order()).await.status, 402);

    let audit = Audit::of(&app.setup()).await;
    audit.assert_clean();
    let counts = ["transactions", "rows", "lookups"].map(|name| audit.count(name));
    assert_eq!(counts, [8, 8, 0]);

    let text = in_text(&app.setup()).await;
    assert_eq!((text.code, text.stderr.as_str()), (Some(0), ""));
    assert!(text.stdout.ends_with("The books are clean.\n"), "{text:?}");
}

async fn each_difference_is_reported_and_stored_once(db: Database) {
    let app = TestApp::start(db).await;
    let (lost, larger, dollars) = (pay(&app).await, pay(&app).await, pay(&app).await);
    let refunded = pay(&app).await;
    let refund = app.refund(&refunded, "key", json!({})).await;
    app.gateway.next(Call::Charge, [Act::Decline("NO")]);
    let failed = app.pay(order()).await.id().to_owned();
    erase(&app, &lost);
    edit(&app, &larger, |line| line.amount += 1);
    edit(&app, &dollars, |line| line.currency = "USD".to_owned());
    (app.gateway).edit_ledger(|ledger| ledger.retain(|it| it.kind == "CHARGE"));
    book(&app, "CHARGE", &failed, "pg-late");
    book(&app, "CHARGE", "somebody-else's\0", "pg-\0stranger\u{1b}");
    book(&app, "REFUND", &refunded, "pg-console");
    let mut expected = [
        format!("MISSING_AT_GATEWAY {lost}"),
        format!("MISSING_AT_GATEWAY {}", refund.id()),
        format!("AMOUNT_DIFFERS {larger}"),
        format!("AMOUNT_DIFFERS {dollars}"),
        format!("STATUS_DIFFERS {failed}"),
        "MISSING_HERE pg-stranger".to_owned(),
        "MISSING_HERE pg-console".to_owned(),
    ];
    expected.sort();

    for state in ["NEW", "OPEN", "RESOLVED"] {
        if state == "RESOLVED" {
            let resolve = "UPDATE discrepancies SET resolved_at = 1";
            app.db.execute(resolve).await;
        }
        let audit = Audit::of(&app.setup()).await;
        assert_eq!((audit.code, audit.findings()), (1, expected.to_vec()));
        let found = audit.list("discrepancies");
        assert!(found.iter().all(|it| it["state"] == state), "{found:?}");
        assert_eq!(app.db.count("discrepancies").await, 7);
    }
    assert_eq!(app.fetch(&lost).await["status"], "PAID");
    assert_eq!(app.fetch(&failed).await["status"], "FAILED");
    assert_eq!(app.gateway.count(Call::Abort), 0);

    let text = in_text(&app.setup()).await;
    assert_eq!(text.code, Some(1));
    for part in [&lost, "MISSING_HERE main pg-console", "42,001 KRW"] {
        assert!(text.stdout.contains(part), "{part}: {}", text.stdout);
    }
}

async fn a_second_charge_for_one_payment_is_found(db: Database) {
    let app = TestApp::start(db).await;
    let id = pay(&app).await;
    // Pages that overlap repeat a line, and that is no second charge.
    (app.gateway).edit_ledger(|ledger| ledger.push(ledger[0].clone()));
    Audit::of(&app.setup()).await.assert_clean();

    book(&app, "CHARGE", &id, "pg-again");
    let audit = Audit::of(&app.setup()).await;
    assert_eq!(audit.findings(), ["MISSING_HERE pg-again"]);
    assert_eq!(audit.list("discrepancies")[0]["operationId"], id);
}

async fn lines_without_our_ids_are_matched_by_reference(db: Database) {
    let app = TestApp::start(db).await;
    let (right, wrong) = (pay(&app).await, pay(&app).await);
    edit(&app, &wrong, |line| line.amount -= 1);
    for id in [&right, &wrong] {
        edit(&app, id, |line| line.payment_id = "theirs".to_owned());
    }
    let audit = Audit::of(&app.setup()).await;
    assert_eq!(audit.findings(), [format!("AMOUNT_DIFFERS {wrong}")]);
}

async fn a_payment_on_either_side_of_an_edge_is_no_discrepancy(db: Database) {
    let app = TestApp::start(db).await;
    let id = pay(&app).await;
    let paid_at = app.fetch(&id).await["paidAt"].clone();
    let ours: Timestamp = paid_at.as_str().unwrap().parse().unwrap();
    let moment = SignedDuration::from_millis(1);

    for (theirs, edge) in [(ours - moment, ours), (ours + moment, ours + moment)] {
        edit(&app, &id, |line| line.at = theirs);
        for (from, to) in [(edge - HOUR, edge), (edge, edge + HOUR)] {
            let audit = Audit::between(&app.setup(), from, to).await;
            audit.assert_clean();
            let within = |time| i64::from((from..to).contains(&time));
            assert_eq!(audit.count("transactions"), within(theirs));
            assert_eq!(audit.count("lookups"), within(ours));
        }
    }
}

async fn money_that_moved_long_after_its_row_was_made_is_checked(db: Database) {
    let app = TestApp::start(db).await;
    let later = Timestamp::now() + HOUR * 72;
    (app.gateway).next(Call::Charge, [Act::Amend(json!({"at": later}))]);
    let id = pay(&app).await;
    erase(&app, &id);

    Audit::of(&app.setup()).await.assert_clean();
    let that_day = Audit::between(&app.setup(), later - HOUR, later + HOUR).await;
    assert_eq!(that_day.findings(), [format!("MISSING_AT_GATEWAY {id}")]);
    assert_eq!(Audit::with(&app.setup(), &ALWAYS).await.count("rows"), 1);
}

async fn a_missed_page_is_never_clean(db: Database) {
    let app = TestApp::start(db).await;
    for _ in 0..7 {
        pay(&app).await;
    }
    let unavailable = Act::Only(Answer::Status(503));
    (app.gateway).next(Call::Transactions, [Act::Obey, unavailable.clone()]);
    Audit::of(&app.setup()).await.assert_clean();

    let unreadable = Act::Only(Answer::Json(200, json!({"items": [{"type": "GIFT"}]})));
    let circular = Act::Amend(json!({"nextCursor": "3"}));
    for act in [unavailable, unreadable, circular] {
        app.gateway.next(Call::Transactions, [Act::Obey]);
        app.gateway.always(Call::Transactions, act);
        let audit = Audit::of(&app.setup()).await;
        audit.assert_unfinished("gateway main: page 2");
    }
    let text = in_text(&app.setup()).await;
    assert!(text.stdout.contains("could not finish"), "{text:?}");
    assert!(!text.stdout.contains("clean"), "{text:?}");
    assert_eq!(app.db.count("discrepancies").await, 0);
}

async fn a_list_with_a_silent_gap_is_never_clean(db: Database) {
    let app = TestApp::start(db).await;
    let id = pay(&app).await;
    let earlier = Timestamp::now() - HOUR * 3;
    let backdate = format!("created_at = {}", earlier.as_millisecond());
    app.db.rewrite_all(&backdate).await;
    (app.gateway).always(Call::Lookup, Act::Amend(json!({"at": earlier})));
    (app.gateway).always(Call::Transactions, Act::Amend(json!({"items": []})));

    let audit = Audit::with(&app.setup(), &ALWAYS).await;
    audit.assert_unfinished(&format!("its list lacks {id}"));
}

async fn a_lookup_that_fails_is_never_clean(db: Database) {
    let app = TestApp::start(db).await;
    let (lost, larger) = (pay(&app).await, pay(&app).await);
    erase(&app, &lost);
    edit(&app, &larger, |line| line.amount += 1);
    // A proxy's 404 does not say that the gateway lacks the charge.
    (app.gateway).always(Call::Lookup, Act::Only(Answer::Status(404)));

    let audit = Audit::of(&app.setup()).await;
    audit.assert_unfinished(&lost);
    assert_eq!(audit.findings(), [format!("AMOUNT_DIFFERS {larger}")]);
}

async fn unresolved_rows_are_listed_apart(db: Database) {
    let setup = Setup::on(db).without_reconciler().without_retries();
    let app = setup.start().await;
    let acts = [
        Act::ObeyThen(Answer::Reset),
        Act::Only(Answer::Reset),
        Act::Amend(json!({"amount": 1})),
    ];
    app.gateway.next(Call::Charge, acts);
    let mut expected = Vec::new();
    for _ in 0..3 {
        let reply = app.pay(order()).await;
        expected.push(format!("{} {}", reply["paymentId"], reply["status"]));
    }

    let audit = Audit::of(&setup).await;
    audit.assert_clean();
    let words = |row: &Value| format!("{} {}", row["paymentId"], row["status"]);
    let mut listed: Vec<_> = audit.list("unresolved").iter().map(words).collect();
    listed.sort();
    assert_eq!(listed, expected);
    assert!(in_text(&setup).await.stdout.contains("Unresolved"));
}

async fn each_gateway_is_checked_or_said_not_to_be(db: Database) {
    let other = Gateway::start();
    let setup = Setup::on(db).with_gateway("other", &other);
    let setup = setup.set("payments.default_gateway", "main");
    let app = setup.start().await;
    pay(&app).await;
    let lost = app.pay(order().with("gateway", "other")).await;
    other.edit_ledger(Vec::clear);
    let only = |name| [&ALWAYS[..], &["--gateway", name]].concat();

    Audit::with(&setup, &only("Main")).await.assert_clean();
    let expected = [format!("MISSING_AT_GATEWAY {}", lost.id())];
    assert_eq!(
        Audit::with(&setup, &only("other")).await.findings(),
        expected
    );

    app.gateway.server.go_away().await;
    let audit = Audit::of(&setup).await;
    audit.assert_unfinished("gateway main");
    assert_eq!(audit.findings(), expected);

    app.gateway.server.come_back();
    let audit = Audit::of(&setup.unset("gateways.other")).await;
    audit.assert_unfinished("gateway other: it is not set up");
}

async fn an_audit_that_cannot_start_exits_with_2(db: Database) {
    let setup = Setup::on(db);
    let (bad, bare) = (
        setup.clone().set("database.timeout", "soon"),
        setup.clone().unset("gateways"),
    );
    let days = "--from 2026-03-01 --to 2026-03-02";
    for (setup, arguments, cause) in [
        (&setup, days, "cannot read the database"),
        (&bad, days, "database.timeout"),
        (&bare, days, "no gateway"),
        (&setup, &format!("{days} --gateway mian"), "are main"),
        (&setup, "--from 2026-03-01", "--to"),
        (&setup, "--from yesterday --to 2026-03-02", "--from"),
        (&setup, "--from 2026-03-01 --to 2026-02-30", "--to"),
        (&setup, "--from 2026-03-01 --to 2026-03-01", "next day"),
    ] {
        let arguments: Vec<_> = ["audit"].into_iter().chain(arguments.split(' ')).collect();
        let ended = setup.run(&arguments).await;
        assert_eq!((ended.code, ended.stdout.as_str()), (Some(2), ""));
        assert!(ended.stderr.contains(cause), "{ended:?}");
    }
}

async fn a_plain_date_is_read_in_a_zone_that_is_named(db: Database) {
    let setup = Setup::on(db).env("TZ", "KST-9");
    assert_eq!(setup.run(&["migrate"]).await.code, Some(0));
    let days = ["--from", "2026-03-01", "--to", "2026-03-02 09:30"];

    let report = Audit::with(&setup, &days).await.report;
    assert_eq!(report["assumedZone"], "UTC+09:00");
    assert_eq!(report["from"], "2026-02-28T15:00:00.000Z");
    assert_eq!(report["to"], "2026-03-02T00:30:00.000Z");
    let asked = &setup.gateway.calls(Call::Transactions)[0];
    assert_eq!(asked.parameter("from").unwrap(), report["from"]);
    let exact = Audit::with(&setup, &ALWAYS).await.report;
    assert_eq!(exact["assumedZone"], Value::Null);

    let arguments = [&["audit"], &days[..]].concat();
    let text = setup.run(&arguments).await.stdout;
    assert!(text.contains("UTC+09:00 was assumed"), "{text}");
    let mistyped = setup.env("TZ", "Asia/Soul").run(&arguments).await;
    assert_eq!(mistyped.code, Some(2));
    assert!(mistyped.stderr.contains("Asia/Soul"), "{mistyped:?}");
}

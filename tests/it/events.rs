//! Events, from the commit that writes one to the shop's receiver. `Receiver` has the Standard
//! Webhooks library verify every delivery.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;

use crate::support::*;

on_both_databases!(
    each_final_state_is_announced_once_and_then_pruned,
    an_event_keeps_its_id_and_body_until_it_is_accepted,
    an_event_that_runs_out_of_retries_is_kept,
    retries_wait_as_the_schedule_says_and_are_spread_out,
    a_retry_waits_for_as_long_as_the_receiver_asks,
    a_dead_or_hanging_receiver_holds_up_no_payment,
    a_kill_during_a_delivery_loses_no_event,
    attempts_that_overlap_count_as_one_and_the_longer_wait_holds,
    a_failure_that_outlives_its_lease_still_counts,
    a_cancelled_payment_is_never_announced_as_paid,
    a_change_that_cannot_write_its_event_is_not_made,
    without_a_receiver_no_event_is_written,
);
on_sqlite!(
    no_early_test_is_sent_while_the_receiver_asks_to_wait,
    events_carry_both_signatures_while_the_old_secret_is_set,
);
on_postgres!(
    instances_share_the_deliveries,
    an_instance_delivers_what_a_dead_one_had_claimed,
);

fn with_receiver(db: Database) -> (Setup, Receiver) {
    let receiver = Receiver::start();
    let setup = Setup::on(db).with_webhooks(&receiver);
    (setup.without_retries().without_breaker(), receiver)
}

async fn outbox_empties(db: &Database) {
    until("the outbox to be empty", async || {
        db.count("events").await == 0
    })
    .await;
}

fn types(receiver: &Receiver) -> Vec<String> {
    let of = |delivery: &Received| delivery.body["type"].as_str().unwrap().to_owned();
    let mut all: Vec<_> = receiver.deliveries().iter().map(of).collect();
    all.sort();
    all
}

fn webhook_id(delivery: &Received) -> String {
    delivery.header("webhook-id").unwrap().to_owned()
}

/// The `webhook-id`s under which each payment was announced.
fn announced(deliveries: &[Received]) -> BTreeMap<String, BTreeSet<String>> {
    let mut ids = BTreeMap::<_, BTreeSet<_>>::new();
    for delivery in deliveries {
        let payment = delivery.body["data"]["paymentId"].as_str().unwrap();
        (ids.entry(payment.to_owned()).or_default()).insert(webhook_id(delivery));
    }
    ids
}

async fn pay_many(app: &TestApp, count: usize) -> BTreeSet<String> {
    let mut ids = BTreeSet::new();
    while ids.len() < count {
        for reply in join_all((0..10).map(|_| app.pay(order()))).await {
            assert_eq!(reply.outcome(), "200 PAID");
            ids.insert(reply.id().to_owned());
        }
    }
    ids
}

async fn each_final_state_is_announced_once_and_then_pruned(db: Database) {
    let (setup, receiver) = with_receiver(db);
    let app = setup.start().await;
    let acts = [
        Act::Obey,
        Act::Decline("NO"),
        Act::Amend(json!({"amount": 1})),
    ];
    app.gateway.next(Call::Charge, acts.clone());
    app.gateway.next(Call::Refund, acts);
    let awkward = order().with("description", "주문 \"17\" \\ 🍊");
    let paid = app.pay(&awkward).await;
    let refund = async || (app.refund(paid.id(), &unique("key"), json!({"amount": 100}))).await;
    let expected = [
        ("payment.paid", paid.clone()),
        ("payment.failed", app.pay(order()).await),
        ("payment.manual_review", app.pay(order()).await),
        ("refund.succeeded", refund().await),
        ("refund.failed", refund().await),
        ("refund.manual_review", refund().await),
    ];
    assert!(app.pay(&awkward).await.is_replay());

    for (kind, reply) in &expected {
        let (data, at) = (reply.subject(), &reply.subject()["updatedAt"]);
        let event = receiver.event(kind, reply.id()).await;
        assert_eq!(event, json!({"type": kind, "timestamp": at, "data": data}));
    }
    outbox_empties(&app.db).await;
    let deliveries = receiver.deliveries();
    let ids: BTreeSet<_> = deliveries.iter().map(webhook_id).collect();
    assert_eq!((deliveries.len(), ids.len()), (6, 6));

    let first = &deliveries[0];
    assert_eq!(first.header("content-type"), Some("application/json"));
    let stranger = standardwebhooks::Webhook::new("whsec_c29tZWJvZHkgZWxzZSdz").unwrap();
    assert!((stranger.verify(first.text.as_bytes(), &first.headers)).is_err());
}

async fn an_event_keeps_its_id_and_body_until_it_is_accepted(db: Database) {
    let ((setup, receiver), elsewhere) = (with_receiver(db), Receiver::start());
    let redirect = Answer::Raw {
        status: 307,
        headers: vec![("location", elsewhere.url())],
        body: String::new(),
    };
    receiver.next([
        Answer::Status(500),
        Answer::Reset,
        redirect,
        Answer::Status(404),
    ]);
    let app = setup.start().await;
    let paid = app.pay(order()).await;
    // The event tells of the payment as it was, whatever happens to it before the last attempt.
    let acknowledge = format!("/payments/{}/acknowledge", paid.id());
    assert_eq!(app.post(&acknowledge, Value::Null).await.status, 200);

    outbox_empties(&app.db).await;
    let attempts = receiver.deliveries();
    assert_eq!((attempts.len(), elsewhere.deliveries().len()), (5, 0));
    for attempt in &attempts {
        assert_eq!(webhook_id(attempt), webhook_id(&attempts[0]));
        assert_eq!(attempt.body["data"], paid.body);
    }
}

async fn an_event_that_runs_out_of_retries_is_kept(db: Database) {
    let (setup, receiver) = with_receiver(db);
    receiver.always(Answer::Status(503));
    let app = setup.start().await;
    let unheard = app.pay(order()).await;

    app.metric_reaches("payonce_events_failed", &[], 1.0).await;
    assert_eq!(app.metric("payonce_events_waiting", &[]).await, Some(0.0));
    let last_warning = [unheard.id(), "not delivered", r#""will_retry":false"#];
    app.process.log_line(&last_warning).await;

    receiver.always(Answer::Status(200));
    let next = app.pay(order()).await;
    receiver.event("payment.paid", next.id()).await;
    // The first attempt and five retries, then the next payment's event.
    assert_eq!(receiver.deliveries().len(), 7);
    let kept = "events WHERE attempts = 6 AND last_error LIKE '%503%'";
    assert_eq!(app.db.count(kept).await, 1);
}

async fn retries_wait_as_the_schedule_says_and_are_spread_out(db: Database) {
    let (setup, receiver) = with_receiver(db);
    receiver.always(Answer::Status(500));
    let setup = setup.set("webhooks.retry_schedule", json!(["10ms", "10h", "24h"]));
    let app = setup.start().await;
    pay_many(&app, 30).await;

    until("two failed attempts of each", async || {
        app.db.count("events WHERE attempts = 2").await == 30
    })
    .await;
    let on_schedule = format!("events WHERE {MINUTES} BETWEEN 600 AND 720");
    assert_eq!(app.db.count(&on_schedule).await, 30);
    let different = format!("SELECT count(DISTINCT {MINUTES}) FROM events");
    assert!(app.db.number(&different).await > 15);
}

const MINUTES: &str = "(due_at - created_at) / 60000";

fn come_back_after(status: u16, wait: &str) -> Answer {
    Answer::Raw {
        status,
        headers: vec![("retry-after", wait.to_owned())],
        body: String::new(),
    }
}

async fn a_retry_waits_for_as_long_as_the_receiver_asks(db: Database) {
    let (setup, receiver) = with_receiver(db);
    let app = setup.set("webhooks.retry_schedule", "10m").start().await;
    let date = jiff::Timestamp::now() + jiff::SignedDuration::from_mins(301);
    let date = date.strftime("%a, %d %b %Y %H:%M:%S GMT").to_string();
    for (status, asked, minutes) in [
        (429, "7200", 120..=144),
        (503, &date, 300..=362),
        (429, "99999999999", 1440..=1728),
        (503, "1", 10..=12),
        (503, "soon", 10..=12),
    ] {
        receiver.always(come_back_after(status, asked));
        let id = app.pay(order()).await.id().to_owned();
        let failed = format!("events WHERE payment_id = '{id}' AND attempts = 1");
        until("an attempt", async || app.db.count(&failed).await == 1).await;
        let select = format!("SELECT {MINUTES} FROM {failed}");
        let wait = app.db.number(&select).await;
        assert!(minutes.contains(&wait), "{wait} minutes for {asked}");
    }
}

async fn no_early_test_is_sent_while_the_receiver_asks_to_wait(db: Database) {
    let (setup, receiver) = with_receiver(db);
    receiver.next([come_back_after(429, "3600")]);
    let setup = setup.env("RUST_LOG", "info,payonce::store=trace");
    let app = setup.start().await;
    app.pay(order()).await;
    until("an attempt", async || {
        app.db.count("events WHERE attempts = 1").await == 1
    })
    .await;

    let checks = || app.process.log_lines(&["created_at FROM events"]).len();
    let so_far = checks();
    until("a whole check", async || checks() >= so_far + 2).await;
    assert_eq!(receiver.deliveries().len(), 1);
}

async fn events_carry_both_signatures_while_the_old_secret_is_set(db: Database) {
    const NEW: &str = "whsec_dGhlLW5ldy1zZWNyZXQtd2l0aC0zMi1ieXRlcy4uLi4=";
    let (setup, receiver) = with_receiver(db);
    let setup = (setup.set("webhooks.secret", NEW)).set("webhooks.old_secret", WEBHOOK_SECRET);
    let app = setup.start().await;
    app.pay(order()).await;

    // This receiver still has the old one.
    let delivery = receiver.wait_for(1).await.remove(0);
    let updated = standardwebhooks::Webhook::new(NEW).unwrap();
    (updated.verify(delivery.text.as_bytes(), &delivery.headers)).unwrap();
}

async fn a_dead_or_hanging_receiver_holds_up_no_payment(db: Database) {
    let (setup, receiver) = with_receiver(db);
    receiver.always(Answer::Hang);
    // A delivery that held one of these connections would hold it for longer than a test waits.
    let setup = (setup.set("database.max_connections", 2))
        .set("webhooks.timeout", "10m")
        .set("webhooks.concurrency", 8)
        .set("webhooks.retry_schedule", json!(vec!["100ms"; 600]));
    let app = setup.start().await;

    let mut paid = pay_many(&app, 10).await;
    receiver.wait_for(8).await;
    paid.extend(pay_many(&app, 20).await);
    assert_eq!(receiver.deliveries().len(), 8);

    receiver.server.go_away().await;
    paid.extend(pay_many(&app, 20).await);
    assert_eq!(app.db.count("events").await, 50);

    receiver.always(Answer::Status(204));
    receiver.server.come_back();
    outbox_empties(&app.db).await;
    assert!(announced(&receiver.deliveries()[8..]).keys().eq(&paid));
}

/// Stands in for the wait until a dead instance's leases end.
async fn end_leases(db: &Database) {
    assert!(db.execute("UPDATE events SET due_at = created_at").await > 0);
}

async fn a_kill_during_a_delivery_loses_no_event(db: Database) {
    let (setup, receiver) = with_receiver(db);
    receiver.next([Answer::Hang]);
    let app = setup.set("webhooks.timeout", "2s").start().await;
    app.pay(order()).await;
    receiver.wait_for(1).await;

    let app = app.restart().await;
    let attempts = receiver.wait_for(2).await;
    assert_eq!(webhook_id(&attempts[0]), webhook_id(&attempts[1]));
    // Each attempt is signed at its own time, or a late one would be refused as stale.
    let [first, second] = [0, 1].map(|n| attempts[n].header("webhook-timestamp"));
    assert!(first < second);
    outbox_empties(&app.db).await;
}

async fn attempts_that_overlap_count_as_one_and_the_longer_wait_holds(db: Database) {
    let (setup, receiver) = with_receiver(db);
    // After a wait longer than the lease, a probe could deliver the event between the two answers.
    let setup = (setup.set("webhooks.timeout", "10m")).set("webhooks.retry_schedule", "5m");
    for (round, order_of_answers) in [[0, 1], [1, 0]].into_iter().enumerate() {
        let (app, gates) = (setup.start().await, [Gate::default(), Gate::default()]);
        let answers = [Answer::Status(400), come_back_after(429, "7200")];
        receiver.next(
            (gates.iter().zip(answers))
                .map(|(gate, answer)| Answer::After(gate.clone(), answer.into())),
        );
        app.pay(order()).await;
        receiver.wait_for(2 * round + 1).await;
        end_leases(&app.db).await;
        receiver.wait_for(2 * round + 2).await;

        for (failures, place) in [1.0, 2.0].into_iter().zip(order_of_answers) {
            gates[place].open();
            let failed = [("result", "failed")];
            (app.metric_reaches("payonce_event_deliveries_total", &failed, failures)).await;
        }
        // A stop stores every result.
        app.process.terminate().await;

        let as_asked = format!("DELETE FROM events WHERE attempts = 1 AND {MINUTES} >= 120");
        assert_eq!(app.db.execute(&as_asked).await, 1, "{order_of_answers:?}");
    }
}

/// Otherwise a slow database would have an event sent at the end of each lease, for ever.
async fn a_failure_that_outlives_its_lease_still_counts(db: Database) {
    let ((setup, receiver), gate) = (with_receiver(db), Gate::default());
    receiver.next([Answer::After(gate.clone(), Answer::Status(500).into())]);
    receiver.always(Answer::Hang);
    let app = setup.set("webhooks.timeout", "10m").start().await;
    app.pay(order()).await;
    receiver.wait_for(1).await;
    end_leases(&app.db).await;
    receiver.wait_for(2).await;

    gate.open();

    let counted = "events WHERE attempts = 1";
    until(counted, async || app.db.count(counted).await == 1).await;
}

async fn instances_share_the_deliveries(db: Database) {
    let (setup, receiver) = with_receiver(db);
    let apps = join_all([setup.start(), setup.start(), setup.start()]).await;
    let paid = join_all(apps.iter().map(|app| pay_many(app, 40))).await;
    let paid: BTreeSet<_> = paid.into_iter().flatten().collect();

    outbox_empties(&setup.db).await;
    let deliveries = receiver.deliveries();
    assert!(announced(&deliveries).keys().eq(&paid));
    assert_eq!(deliveries.len(), 120);
}

async fn an_instance_delivers_what_a_dead_one_had_claimed(db: Database) {
    let (setup, receiver) = with_receiver(db);
    receiver.always(Answer::Hang);
    let setup = setup.set("webhooks.timeout", "10m");
    let doomed = setup.start().await;
    let paid = pay_many(&doomed, 20).await;
    receiver.wait_for(20).await;

    receiver.always(Answer::Status(204));
    let survivor = setup.start().await;
    let own = survivor.pay(order()).await;
    receiver.event("payment.paid", own.id()).await;
    assert_eq!(receiver.deliveries().len(), 21, "a lease was not respected");

    doomed.process.kill().await;
    end_leases(&setup.db).await;
    outbox_empties(&setup.db).await;
    let deliveries = receiver.deliveries();
    let (before, after) = (announced(&deliveries[..20]), announced(&deliveries[21..]));
    assert!(paid.iter().all(|id| before[id] == after[id]));
}

async fn a_cancelled_payment_is_never_announced_as_paid(db: Database) {
    let ((setup, receiver), gate) = (with_receiver(db), Gate::default());
    let app = setup.start().await;
    (app.gateway).next(Call::Charge, [Act::ObeyThen(Answer::Reset)]);
    (app.gateway).always(Call::Lookup, Act::HoldAnswer(gate.clone()));
    let id = app.pay(order()).await.id().to_owned();
    for _ in 0..2 {
        assert_eq!(app.cancel(&id).await["status"], "UNKNOWN");
    }
    gate.open();

    receiver.event("refund.succeeded", &id).await;
    outbox_empties(&app.db).await;
    assert_eq!(app.fetch(&id).await["status"], "PAID");
    assert_eq!(types(&receiver), ["payment.cancelled", "refund.succeeded"]);
}

async fn a_change_that_cannot_write_its_event_is_not_made(db: Database) {
    let (setup, receiver) = with_receiver(db);
    let app = setup.start().await;
    let (refuse, allow) = match app.db.is_postgres() {
        true => (
            "ALTER TABLE events ADD CONSTRAINT refuse CHECK (false)",
            "ALTER TABLE events DROP CONSTRAINT refuse",
        ),
        false => (
            "CREATE TRIGGER refuse BEFORE INSERT ON events BEGIN SELECT raise(ABORT, 'no'); END",
            "DROP TRIGGER refuse",
        ),
    };
    app.db.execute(refuse).await;
    let reply = app.pay(order()).await;
    assert_eq!(reply.outcome(), "200 UNKNOWN NOT_RECORDED");
    assert_eq!(app.db.count("operations WHERE status = 'PAID'").await, 0);

    app.db.execute(allow).await;
    receiver.event("payment.paid", reply.id()).await;
}

async fn without_a_receiver_no_event_is_written(db: Database) {
    let app = TestApp::start(db).await;
    assert_eq!(app.pay(order()).await.outcome(), "200 PAID");
    assert_eq!(app.db.count("events").await, 0);
}

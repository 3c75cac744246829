//! How payments in doubt come to an end.

use futures_util::future::join_all;

use crate::support::*;

on_both_databases!(
    a_charge_whose_answer_was_lost_is_found_and_not_repeated,
    a_decline_whose_answer_was_lost_is_found,
    a_charge_that_lands_after_the_abort_moves_nothing,
    a_charge_that_lands_between_lookup_and_abort_is_paid,
    without_an_abort_call_not_found_ends_in_review_until_proof_comes,
    a_gateway_that_does_not_know_ends_in_review,
    not_found_is_understood_as_a_problem_document_too,
    failed_lookups_count_nothing,
    failed_aborts_count_nothing,
    a_payment_too_old_goes_to_review_though_no_lookup_got_through,
    no_lookup_clears_an_amount_mismatch,
    young_and_running_payments_are_left_alone,
    a_second_try_at_an_order_is_not_mistaken_for_the_first,
    a_hanging_lookup_or_gateway_delays_no_other,
    lookups_stay_within_their_bound,
);
on_postgres!(instances_share_the_work_without_repeating_it);

/// Three inconclusive answers lead to review.
fn setup(db: Database) -> Setup {
    Setup::on(db)
        .without_retries()
        .without_breaker()
        .set("reconciler.max_attempts", 3)
}

async fn in_doubt(app: &TestApp, act: Act) -> String {
    app.gateway.next(Call::Charge, [act]);
    let reply = app.pay(order()).await;
    assert_eq!(reply["status"], "UNKNOWN", "{}", reply.text);
    reply.id().to_owned()
}

const CHARGED: Act = Act::ObeyThen(Answer::Reset);
const LOST: Act = Act::Only(Answer::Reset);

fn says(status: &str) -> Act {
    Act::Only(Answer::Json(200, json!({"status": status})))
}

async fn a_charge_whose_answer_was_lost_is_found_and_not_repeated(db: Database) {
    let app = setup(db).start().await;
    let id = in_doubt(&app, CHARGED).await;

    let payment = app.settled(&id).await;
    assert_eq!(payment.outcome(), "200 PAID");
    assert_eq!(payment["pgRef"], app.gateway.charges_for(&id)[0].pg_ref);
    assert_eq!(
        (
            app.gateway.count(Call::Charge),
            app.gateway.count(Call::Abort)
        ),
        (1, 0)
    );
    let story: Vec<_> = (app.history(&id).await.iter())
        .map(|item| json!([item["status"], item["reason"], item["actor"]]))
        .collect();
    assert_eq!(
        json!(story),
        json!([
            ["PENDING", null, "api"],
            ["UNKNOWN", "PG_ERROR", "api"],
            ["PAID", null, "reconciler"]
        ])
    );
}

async fn a_decline_whose_answer_was_lost_is_found(db: Database) {
    let app = setup(db).start().await;
    let failed = Answer::Json(200, json!({"status": "FAILED", "code": "EXPIRED_CARD"}));
    app.gateway.always(Call::Lookup, Act::Only(failed));

    let payment = app.settled(&in_doubt(&app, LOST).await).await;
    assert_eq!(
        (&payment["status"], &payment["gatewayCode"]),
        (&json!("FAILED"), &json!("EXPIRED_CARD"))
    );
    assert_eq!(app.gateway.count(Call::Abort), 0);
}

async fn a_charge_that_lands_after_the_abort_moves_nothing(db: Database) {
    let (app, on_its_way) = (
        setup(db).set("gateways.main.timeout", "1s").start().await,
        Gate::default(),
    );
    let id = in_doubt(&app, Act::HoldRequest(on_its_way.clone())).await;
    assert_eq!(app.settled(&id).await.outcome(), "200 FAILED NOT_CHARGED");

    on_its_way.open();
    assert_eq!(app.fetch(&id).await["status"], "FAILED");
    assert_eq!(
        app.gateway.calls(Call::Abort)[0].path,
        format!("/charges/{id}/abort")
    );
    assert!(app.gateway.ledger().is_empty());
}

async fn a_charge_that_lands_between_lookup_and_abort_is_paid(db: Database) {
    let app = setup(db).set("gateways.main.timeout", "1s").start().await;
    let (charge, abort) = (Gate::default(), Gate::default());
    app.gateway
        .always(Call::Abort, Act::HoldRequest(abort.clone()));
    let id = in_doubt(&app, Act::HoldRequest(charge.clone())).await;

    app.gateway.wait_for(Call::Abort, 1).await;
    assert_eq!(app.fetch(&id).await["status"], "UNKNOWN");
    charge.open();
    until("the late charge", async || app.gateway.ledger().len() == 1).await;
    abort.open();

    assert_eq!(app.settled(&id).await.outcome(), "200 PAID");
    assert_eq!(app.gateway.count(Call::Charge), 1);
}

async fn without_an_abort_call_not_found_ends_in_review_until_proof_comes(db: Database) {
    let setup = setup(db).set("gateways.main.supports_abort", false);
    let (app, on_its_way) = (
        setup.set("gateways.main.timeout", "1s").start().await,
        Gate::default(),
    );
    let id = in_doubt(&app, Act::HoldRequest(on_its_way.clone())).await;
    assert_eq!(
        app.settled(&id).await.outcome(),
        "200 MANUAL_REVIEW UNRESOLVED"
    );

    on_its_way.open();
    app.reaches(&id, "PAID").await;
    assert_eq!(
        (
            app.gateway.count(Call::Charge),
            app.gateway.count(Call::Abort)
        ),
        (1, 0)
    );
}

async fn a_gateway_that_does_not_know_ends_in_review(db: Database) {
    let app = setup(db).set("reconciler.max_backoff", "1h").start().await;
    app.gateway.always(Call::Lookup, says("UNKNOWN"));
    let id = in_doubt(&app, CHARGED).await;

    assert_eq!(
        app.settled(&id).await.outcome(),
        "200 MANUAL_REVIEW UNRESOLVED"
    );
    assert_eq!(app.gateway.count(Call::Lookup), 3);
    app.process
        .log_line(&["\"WARN\"", &id, "MANUAL_REVIEW"])
        .await;
}

fn failures() -> [Act; 7] {
    [
        Act::Only(Answer::Status(500)),
        Act::Only(Answer::Status(401)),
        Act::Only(Answer::Status(429)),
        Act::Only(Answer::Reset),
        Act::Only(Answer::text(404, "<h1>Not Found</h1>")),
        Act::Only(Answer::Json(404, json!({"code": "NO_SUCH_ROUTE"}))),
        says("SOMETHING_NEW"),
    ]
}

async fn failed_lookups_count_nothing(db: Database) {
    let app = setup(db).set("reconciler.max_attempts", 1).start().await;
    app.gateway.next(Call::Lookup, failures());
    let id = in_doubt(&app, CHARGED).await;

    app.reaches(&id, "PAID").await;
    assert!(
        app.history(&id)
            .await
            .iter()
            .all(|item| item["status"] != "MANUAL_REVIEW")
    );
    assert_eq!(
        (
            app.gateway.count(Call::Lookup),
            app.gateway.count(Call::Abort)
        ),
        (8, 0)
    );
}

async fn failed_aborts_count_nothing(db: Database) {
    let app = setup(db).set("reconciler.max_attempts", 1).start().await;
    app.gateway.next(Call::Abort, failures());
    let id = in_doubt(&app, LOST).await;

    assert_eq!(app.reaches(&id, "FAILED").await["reason"], "NOT_CHARGED");
    assert!(
        app.history(&id)
            .await
            .iter()
            .all(|item| item["status"] != "MANUAL_REVIEW")
    );
    assert_eq!(app.gateway.count(Call::Abort), 8);
}

async fn a_payment_too_old_goes_to_review_though_no_lookup_got_through(db: Database) {
    let app = setup(db)
        .set("reconciler.give_up_after", "1s")
        .start()
        .await;
    app.gateway
        .always(Call::Lookup, Act::Only(Answer::Status(503)));
    let id = in_doubt(&app, CHARGED).await;
    assert_eq!(
        app.settled(&id).await.outcome(),
        "200 MANUAL_REVIEW UNRESOLVED"
    );

    app.gateway.always(Call::Lookup, Act::Obey);
    app.reaches(&id, "PAID").await;
}

async fn no_lookup_clears_an_amount_mismatch(db: Database) {
    let app = setup(db).start().await;
    app.gateway
        .next(Call::Lookup, [Act::Amend(json!({"amount": 1}))]);
    let id = in_doubt(&app, CHARGED).await;
    assert_eq!(
        app.settled(&id).await.outcome(),
        "200 MANUAL_REVIEW AMOUNT_MISMATCH"
    );

    // From here on the gateway gives the right amount, to the reconciler and to an operator.
    app.settled(&in_doubt(&app, CHARGED).await).await;
    app.post(&format!("/admin/payments/{id}/recheck"), Value::Null)
        .await;
    assert_eq!(
        app.fetch(&id).await.outcome(),
        "200 MANUAL_REVIEW AMOUNT_MISMATCH"
    );
}

async fn young_and_running_payments_are_left_alone(db: Database) {
    let app = setup(db).start().await;
    app.gateway
        .next(Call::Charge, [Act::HoldRequest(Gate::default())]);
    let _running = app.begin_paying(&order());
    app.gateway.wait_for(Call::Charge, 1).await;
    // That a later payment is settled shows that passes have come and gone.
    app.settled(&in_doubt(&app, CHARGED).await).await;
    assert_eq!(app.gateway.count(Call::Lookup), 1);
    app.process.kill().await;

    let setup = app.setup().set("reconciler.stale_after", "1h");
    let setup = setup
        .set("gateways.main.breaker.window", 1)
        .set("gateways.main.breaker.minimum_calls", 1);
    let app = setup
        .set("gateways.main.breaker.open_for", "1h")
        .start()
        .await;
    let young = in_doubt(&app, CHARGED).await;
    let never_sent = app.pay(order()).await;
    assert_eq!(app.settled(never_sent.id()).await["status"], "FAILED");
    assert_eq!(app.fetch(&young).await["status"], "UNKNOWN");
    assert_eq!(app.gateway.count(Call::Lookup), 1);
}

async fn a_second_try_at_an_order_is_not_mistaken_for_the_first(db: Database) {
    let (app, order) = (setup(db).start().await, order());
    app.gateway.next(Call::Charge, [LOST, CHARGED]);
    let first = app.pay(&order).await;
    assert_eq!(app.settled(first.id()).await["status"], "FAILED");

    let second = app.pay(order.with_new_key()).await;
    assert_eq!(app.settled(second.id()).await["status"], "PAID");
    assert_eq!(app.pay(&order).await.outcome(), "402 NOT_CHARGED");
    assert_eq!(app.gateway.ledger().len(), 1);
}

async fn a_hanging_lookup_or_gateway_delays_no_other(db: Database) {
    let dead = Gateway::start();
    dead.always(Call::Charge, LOST);
    dead.always(Call::Lookup, Act::Only(Answer::Hang));
    let setup = setup(db)
        .with_gateway("dead", &dead)
        .set("payments.default_gateway", "main");
    let setup = setup
        .set("gateways.dead.deduplicates", false)
        .set("reconciler.concurrency", 2);
    let app = setup
        .set("gateways.dead.timeout", "5m")
        .set("gateways.main.timeout", "5m")
        .start()
        .await;
    for _ in 0..4 {
        app.pay(order().with("gateway", "dead")).await;
    }
    dead.wait_for(Call::Lookup, 2).await;
    app.gateway.next(Call::Lookup, [Act::Only(Answer::Hang)]);
    let stuck = in_doubt(&app, CHARGED).await;
    app.gateway.wait_for(Call::Lookup, 1).await;

    assert_eq!(
        app.settled(&in_doubt(&app, CHARGED).await).await["status"],
        "PAID"
    );
    assert_eq!(app.fetch(&stuck).await["status"], "UNKNOWN");
}

async fn lookups_stay_within_their_bound(db: Database) {
    let (app, gate) = (
        setup(db).set("reconciler.concurrency", 3).start().await,
        Gate::default(),
    );
    app.gateway
        .always(Call::Lookup, Act::HoldAnswer(gate.clone()));
    let ids = join_all((0..10).map(|_| in_doubt(&app, CHARGED))).await;

    app.gateway.wait_for(Call::Lookup, 3).await;
    for id in &ids {
        assert_eq!(app.fetch(id).await["status"], "UNKNOWN");
    }
    assert_eq!(app.gateway.count(Call::Lookup), 3);
    gate.open();
    for id in &ids {
        assert_eq!(app.settled(id).await["status"], "PAID");
    }
}

async fn instances_share_the_work_without_repeating_it(db: Database) {
    let (setup, gate) = (setup(db).set("reconciler.concurrency", 4), Gate::default());
    let apps = [setup.start().await, setup.start().await];
    setup
        .gateway
        .always(Call::Lookup, Act::HoldAnswer(gate.clone()));
    let ids = join_all((0..20).map(|_| in_doubt(&apps[0], CHARGED))).await;

    // More at once than one instance may ask for.
    setup.gateway.wait_for(Call::Lookup, 8).await;
    gate.open();
    for id in &ids {
        assert_eq!(apps[1].settled(id).await["status"], "PAID");
        assert_eq!(apps[1].history(id).await.len(), 3);
    }
    assert_eq!(setup.gateway.count(Call::Lookup), 20);
}

async fn not_found_is_understood_as_a_problem_document_too(db: Database) {
    let app = setup(db).start().await;
    let problem = Answer::Json(404, json!({"status": 404, "code": "NOT_FOUND"}));
    app.gateway.always(Call::Lookup, Act::Only(problem));
    app.gateway.next(Call::Charge, [Act::Only(Answer::Reset)]);

    let id = app.pay(order()).await.id().to_owned();

    assert_eq!(app.settled(&id).await.outcome(), "200 FAILED NOT_CHARGED");
}

//! The example shop. It must keep money for exactly the orders that it confirms.

use std::collections::HashSet;

use futures_util::future::join_all;

use super::relay::{Fault, Relay, Step};
use super::*;

macro_rules! with_python {
    ($kind:ident: $($name:ident),+ $(,)?) => {$(
        mod $name {
            variant!($kind, $name, ignore = "needs python3: run scripts/test");
        }
    )+};
}

mod more_buyers_than_stock_with_the_shop_killed_between_steps {
    variant!(
        sqlite,
        more_buyers_than_stock_with_the_shop_killed_between_steps,
        ignore = "needs python3: run scripts/test"
    );
    variant!(
        postgres,
        more_buyers_than_stock_with_the_shop_killed_between_steps,
        ignore = "needs python3 and PostgreSQL: run scripts/test"
    );
}

with_python!(sqlite:
    a_shop_that_stays_down_keeps_no_money_and_loses_no_stock,
    no_passing_error_ends_an_order_or_changes_its_key,
    a_status_that_the_shop_does_not_know_is_unresolved,
    an_order_that_takes_too_long_is_given_up_and_returned,
    a_buyers_mistakes_and_repeats_cost_nothing,
    one_command_starts_the_shop_and_the_service,
);

const PRICE: i64 = 42_000;

struct Shop {
    process: Process,
    client: Client,
}

impl Shop {
    /// Its database is in the test's folder, so a second start is a restart.
    async fn start(app: &TestApp, relay: &Relay, arguments: &str) -> Self {
        let mut command = command("python3", "shop", app.db.folder(), &relay.url());
        Self::of(
            command
                .args(["--port", "0"])
                .args(arguments.split_whitespace()),
        )
        .await
    }

    async fn of(command: &mut Command) -> Self {
        let process = Process::spawn(command);
        let url = eventually("the shop to open", async || {
            assert!(process.is_running(), "{}", process.logs());
            let greeting = process.stdout();
            let (_, rest) = greeting.split_once("The shop is open at ")?;
            rest.split_whitespace().next().map(str::to_owned)
        });
        let client = Client::new(url.await);
        Self { process, client }
    }

    async fn put(&self, id: &str, body: Value) -> Reply {
        let request = self.client.anonymous("PUT", &format!("/orders/{id}"));
        Reply::to(request.json(&body)).await
    }

    async fn buy(&self, id: &str) {
        let reply = self.put(id, json!({"product": "teapot"})).await;
        assert_eq!(reply.status, 202, "{}", reply.text);
    }

    async fn order(&self, id: &str) -> Reply {
        self.client.get(&format!("/orders/{id}")).await
    }

    /// Waits for the order's end, and returns it as `STATE` or `STATE REASON`.
    async fn end_of(&self, id: &str) -> String {
        let ended = async || Some(self.order(id).await).filter(|it| it["finished"] == true);
        let order = eventually(&format!("order {id} to end"), ended).await;
        let words = [&order["state"], &order["reason"]].map(Value::as_str);
        words.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }

    async fn stock(&self) -> Value {
        self.client.get("/products").await.items()[0]["stock"].clone()
    }

    async fn deliveries(&self) -> Vec<String> {
        let list = self.client.get("/deliveries").await;
        let ids = list
            .items()
            .iter()
            .map(|it| it["orderId"].as_str().unwrap());
        ids.map(str::to_owned).collect()
    }
}

async fn start(db: Database) -> (TestApp, Relay) {
    let app = Setup::on(db)
        .without_retries()
        .without_breaker()
        .start()
        .await;
    let relay = Relay::before(&app);
    (app, relay)
}

async fn money_comes_to(app: &TestApp, total: i64) {
    let what = format!("{total} to be kept");
    until(&what, async || money_kept(&app.gateway) == total).await;
}

async fn more_buyers_than_stock_with_the_shop_killed_between_steps(db: Database) {
    const STOCK: usize = 5;
    let (app, relay) = start(db).await;
    app.gateway.ignore_idempotency_keys();
    // Of twenty buyers, fifteen are charged, five of them without the service hearing so at first.
    for _ in 0..5 {
        app.gateway.next(
            Call::Charge,
            [Act::ObeyThen(Answer::Reset), Act::Obey, Act::Obey],
        );
    }
    app.gateway
        .next(Call::Charge, vec![Act::Decline("NO_FUNDS"); 3]);
    app.gateway
        .next(Call::Charge, vec![Act::Only(Answer::Reset); 2]);
    app.gateway.next(
        Call::Refund,
        [Act::ObeyThen(Answer::Reset), Act::Only(Answer::Reset)],
    );
    let buyers: Vec<_> = (0..20).map(|n| format!("order-{n}")).collect();

    // Each life of the shop ends in the middle of a step, before the service hears of it or after.
    let lives = [Step::Pay, Step::Poll, Step::Acknowledge, Step::Cancel];
    let faults = [
        Fault::Instead(Answer::Hang),
        Fault::Afterwards(Answer::Hang),
    ];
    for step in lives {
        for fault in faults.clone() {
            let is_first = relay.calls(Step::Pay).is_empty();
            relay.spoil(step, fault);
            // The later steps wait, so that every life finds an order at its own.
            relay.hold(lives.into_iter().skip_while(|it| *it != step).skip(1));
            let shop = Shop::start(&app, &relay, &format!("--stock {STOCK}")).await;
            if is_first {
                join_all(buyers.iter().map(|id| shop.buy(id))).await;
            }
            relay.spoiled(1).await;
            if step != Step::Cancel {
                assert!(shop.deliveries().await.is_empty(), "no 200 has been heard");
            }
            shop.process.kill().await;
        }
    }
    relay.mend();
    let shop = Shop::start(&app, &relay, "").await;

    let ends = join_all(buyers.iter().map(|id| shop.end_of(id))).await;
    let count = |end| ends.iter().filter(|it| *it == end).count();
    assert_eq!(count("CONFIRMED"), STOCK, "{ends:?}");
    assert_eq!(count("CANCELLED OUT_OF_STOCK"), 10, "{ends:?}");
    assert_eq!(count("FAILED CARD_DECLINED"), 3, "{ends:?}");
    assert_eq!(count("FAILED NOT_CHARGED"), 2, "{ends:?}");
    assert_eq!(shop.stock().await, 0);
    assert_eq!(app.gateway.count(Call::Charge), buyers.len());

    money_comes_to(&app, STOCK as i64 * PRICE).await;
    let deliveries = shop.deliveries().await;
    assert_eq!(deliveries.len(), STOCK);
    for (id, end) in buyers.iter().zip(ends) {
        let payments = app.get(&format!("/payments?orderId={id}")).await;
        let [payment] = payments.items() else {
            panic!("{}", payments.text)
        };
        let payment_id = payment["paymentId"].as_str().unwrap();
        let kept =
            app.gateway.charges_for(payment_id).len() - app.gateway.refunds_for(payment_id).len();
        let confirmed = end == "CONFIRMED";
        assert_eq!(kept, usize::from(confirmed), "{id} is {end}");
        assert_eq!(deliveries.contains(id), confirmed);
        assert_eq!(payment["acknowledgedAt"].is_string(), confirmed);
    }
}

async fn a_shop_that_stays_down_keeps_no_money_and_loses_no_stock(db: Database) {
    let (app, relay) = start(db).await;
    // It dies before hearing that it was paid, and then with the stock taken.
    for (id, step, fault) in [
        ("unheard", Step::Pay, Fault::Afterwards(Answer::Hang)),
        ("stocked", Step::Acknowledge, Fault::Instead(Answer::Hang)),
    ] {
        relay.spoil(step, fault);
        let shop = Shop::start(&app, &relay, "--stock 3 --acknowledge-within 2").await;
        shop.buy(id).await;
        relay.spoiled(1).await;
        assert_eq!(shop.stock().await, if step == Step::Pay { 3 } else { 2 });
        shop.process.kill().await;
        money_comes_to(&app, 0).await;
    }
    assert_eq!(app.gateway.ledger().len(), 4);

    relay.mend();
    let shop = Shop::start(&app, &relay, "").await;

    for id in ["unheard", "stocked"] {
        assert_eq!(shop.end_of(id).await, "CANCELLED NOT_ACKNOWLEDGED");
    }
    assert_eq!(shop.stock().await, 3);
    assert!(shop.deliveries().await.is_empty());
}

async fn no_passing_error_ends_an_order_or_changes_its_key(db: Database) {
    let (app, relay) = start(db).await;
    let problem = |status, code| Answer::Json(status, json!({"status": status, "code": code}));
    let answers = [
        Answer::Reset,
        Answer::text(502, "<h1>Bad Gateway</h1>"),
        Answer::text(400, "<h1>From a proxy</h1>"),
        Answer::text(200, "<h1>Down for maintenance</h1>"),
        problem(401, "UNAUTHORIZED"),
        problem(409, "PAYMENT_IN_PROGRESS"),
        problem(503, "STORE_UNAVAILABLE"),
    ];
    for (n, answer) in answers.iter().enumerate() {
        let id = format!("order-{n}");
        relay.spoil(Step::Pay, Fault::Afterwards(answer.clone()));
        let shop = Shop::start(&app, &relay, "--stock 10").await;
        shop.buy(&id).await;
        relay.spoiled(2).await;
        relay.spoil(Step::Acknowledge, Fault::Instead(answer.clone()));
        relay.spoiled(2).await;
        assert_eq!(shop.deliveries().await.len(), n, "{answer:?}");
        relay.mend();
        assert_eq!(shop.end_of(&id).await, "CONFIRMED", "{answer:?}");
        shop.process.kill().await;
    }

    let calls = relay.calls(Step::Pay);
    let requests = calls
        .iter()
        .map(|it| (it.header("idempotency-key"), &it.text));
    assert_eq!(requests.collect::<HashSet<_>>().len(), answers.len());
    assert_eq!(money_kept(&app.gateway), answers.len() as i64 * PRICE);
}

async fn a_status_that_the_shop_does_not_know_is_unresolved(db: Database) {
    let (app, relay) = start(db).await;
    app.gateway
        .next(Call::Charge, [Act::ObeyThen(Answer::Reset)]);
    relay.spoil(Step::Poll, Fault::NewStatus);
    let shop = Shop::start(&app, &relay, "--stock 1").await;
    shop.buy("order").await;

    relay.spoiled(3).await;
    assert_eq!(shop.order("order").await["state"], "WAITING");
    assert_eq!(shop.stock().await, 1);

    relay.mend();
    assert_eq!(shop.end_of("order").await, "CONFIRMED");
    assert_eq!(money_kept(&app.gateway), PRICE);
}

async fn an_order_that_takes_too_long_is_given_up_and_returned(db: Database) {
    let (app, relay) = start(db).await;
    let shop = Shop::start(&app, &relay, "--give-up-after 3").await;
    app.gateway
        .always(Call::Charge, Act::ObeyThen(Answer::Reset));
    app.gateway
        .always(Call::Lookup, Act::Only(Answer::Status(503)));
    // The shop never learns this payment's id from the answer, and must find it by its key.
    relay.spoil(Step::Pay, Fault::Afterwards(Answer::Reset));
    shop.buy("charged").await;
    relay.spoiled(1).await;
    relay.spoil(Step::Pay, Fault::Instead(Answer::Reset));
    shop.buy("unsent").await;

    for id in ["charged", "unsent"] {
        assert_eq!(shop.end_of(id).await, "CANCELLED TOOK_TOO_LONG");
    }
    assert_eq!(money_kept(&app.gateway), PRICE);
    app.gateway.always(Call::Lookup, Act::Obey);
    money_comes_to(&app, 0).await;
}

async fn a_buyers_mistakes_and_repeats_cost_nothing(db: Database) {
    let (app, relay) = start(db).await;
    let shop = Shop::start(&app, &relay, "--stock 2").await;
    for (body, status) in [
        (json!([]), 400),
        (json!({}), 400),
        (json!({"product": "teapot", "quantity": 0}), 400),
        (json!({"product": "teapot", "quantity": 1.5}), 400),
        (json!({"product": "teapot", "quantity": true}), 400),
        (json!({"product": "teapot", "amount": 1}), 400),
        (json!({"product": "kettle"}), 404),
        (json!({"product": "teapot", "quantity": 3}), 409),
    ] {
        assert_eq!(
            shop.put("order", body.clone()).await.status,
            status,
            "{body}"
        );
    }
    let card = json!({"product": "teapot", "paymentMethod": {"number": "4242424242424242"}});
    shop.put("card", card).await;
    assert_eq!(shop.end_of("card").await, "FAILED INVALID_REQUEST");
    let elsewhere = app.pay(order().with("orderId", "taken")).await;
    shop.buy("taken").await;
    assert_eq!(shop.end_of("taken").await, "FAILED ORDER_HAS_PAYMENT");
    assert_eq!(app.fetch(elsewhere.id()).await.body, elsewhere.body);

    let two = json!({"product": "teapot", "quantity": 2});
    join_all((0..5).map(|_| shop.put("order", two.clone()))).await;
    assert_eq!(shop.end_of("order").await, "CONFIRMED");
    assert_eq!(shop.put("order", two).await.status, 200);
    assert_eq!(
        shop.put("order", json!({"product": "teapot"})).await.status,
        409
    );
    assert_eq!(shop.deliveries().await, ["order"]);
    assert_eq!(money_kept(&app.gateway), 3 * PRICE);
    assert!(!shop.process.logs().contains("Traceback"));
}

async fn one_command_starts_the_shop_and_the_service(db: Database) {
    let port = Port::reserve();
    let mut run = command("bash", "shop/run", db.folder(), &port.url());
    run.env("PAYONCE_BINARY", env!("CARGO_BIN_EXE_payonce"))
        .env("PAYONCE__SERVER__LISTEN", port.address().to_string())
        .env("PAYONCE__RECONCILER__STALE_AFTER", "100ms");
    let shop = Shop::of(run.args(["--port", "0"])).await;

    let printed = async || {
        Some(
            shop.process
                .stdout()
                .lines()
                .find(|it| it.starts_with("curl -X PUT"))?
                .to_owned(),
        )
    };
    let printed = eventually("the line to try", printed).await;
    let mut paste = Command::new("bash");
    let pasted = Process::spawn(paste.args(["-c", &printed]).env("no_proxy", "127.0.0.1"));
    let placed: Value = serde_json::from_str(&pasted.finished().await.stdout).unwrap();
    let method = json!({"token": "timeout_paid"});
    shop.put(
        "slow",
        json!({"product": "teapot", "paymentMethod": method}),
    )
    .await;
    let ends = [
        shop.end_of(placed["orderId"].as_str().unwrap()).await,
        shop.end_of("slow").await,
    ];

    // This returns only when both programs have closed their output.
    shop.process.terminate().await;
    assert_eq!(ends, ["CONFIRMED"; 2]);
}

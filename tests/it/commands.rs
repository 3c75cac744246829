//! The command line: help, `migrate`, `sandbox` and `dev`.

use std::path::Path;

use tempfile::TempDir;
use tokio::process::Command;

use crate::support::*;

on_both_databases!(migrating_needs_no_gateway_and_can_be_repeated);
on_sqlite!(a_port_in_use_is_named, the_sandbox_serves_a_real_service);

async fn run(arguments: &[&str]) -> Finished {
    let folder = TempDir::new().unwrap();
    let finished = Process::spawn(&mut payonce(folder.path(), arguments))
        .finished()
        .await;
    assert_eq!(
        folder.path().read_dir().unwrap().count(),
        0,
        "{arguments:?} left a file"
    );
    finished
}

#[tokio::test]
async fn help_and_version_do_nothing_else() {
    let overview = run(&["--help"]).await.stdout;
    for command in ["dev", "serve", "migrate", "sandbox"] {
        assert!(overview.contains(&format!("\n  {command} ")), "{overview}");
        let help = run(&[command, "--help"]).await;
        assert_eq!(help.code, Some(0));
        assert!(
            help.stdout.contains(&format!("payonce {command}")),
            "{help:?}"
        );
    }
    let version = run(&["--version"]).await.stdout;
    assert_eq!(
        version.trim(),
        concat!("payonce ", env!("CARGO_PKG_VERSION"))
    );
}

#[tokio::test]
async fn a_wrong_command_line_says_what_is_wrong() {
    for (arguments, hint) in [
        (&[][..], "Usage"),
        (&["server"], "serve"),
        (&["serve", "--confg", "a"], "--config"),
        (&["sandbox", "--listen", "9090"], "127.0.0.1:9090"),
    ] {
        let finished = run(arguments).await;
        assert!(
            finished.code == Some(2) && finished.stderr.contains(hint),
            "{finished:?}"
        );
    }
}

async fn migrating_needs_no_gateway_and_can_be_repeated(db: Database) {
    let setup = Setup::on(db);
    let bare = setup.clone().unset("gateways").unset("auth");
    assert_eq!(bare.run(&["migrate"]).await.code, Some(0));
    assert_eq!(setup.db.count("operations").await, 0);

    let app = setup.start().await;
    app.pay(order()).await;
    app.process.terminate().await;
    assert_eq!(bare.run(&["migrate"]).await.code, Some(0));
    assert_eq!(setup.db.count("operations").await, 1);
}

async fn a_port_in_use_is_named(db: Database) {
    let setup = Setup::on(db);
    let taken = setup.gateway.server.address().to_string();
    let said = setup.set("server.listen", &*taken).refusal().await;
    assert!(said.contains(&taken) && said.contains("in use"), "{said}");
}

fn with_token(token: &str) -> Order {
    order().with("paymentMethod", json!({"token": token}))
}

async fn the_sandbox_serves_a_real_service(db: Database) {
    let mut command = payonce(db.folder(), &["sandbox", "--listen", "127.0.0.1:0"]);
    let sandbox = Process::spawn(command.env("PAYONCE_SANDBOX_SECRET", "shared"));
    let url = sandbox.url().await;
    let setup = Setup::on(db)
        .with_gateway_at("main", "generic", &url, "shared")
        .without_breaker();
    let setup = setup
        .set("gateways.main.timeout", "5s")
        .set("reconciler.max_attempts", 2);
    let app = setup.start().await;

    let stories = [
        ("decline", "402 CARD_DECLINED", "200 FAILED CARD_DECLINED"),
        ("reject", "402 PG_BAD_REQUEST", "200 FAILED PG_BAD_REQUEST"),
        ("slow", "200 PAID", "200 PAID"),
        ("flaky", "200 PAID", "200 PAID"),
        ("reset_paid", "200 PAID", "200 PAID"),
        ("timeout_paid", "200 UNKNOWN TIMEOUT", "200 PAID"),
        (
            "timeout_lost",
            "200 UNKNOWN TIMEOUT",
            "200 FAILED NOT_CHARGED",
        ),
        (
            "never_knows",
            "200 UNKNOWN TIMEOUT",
            "200 MANUAL_REVIEW UNRESOLVED",
        ),
    ];
    futures_util::future::join_all(stories.map(async |(token, at_first, in_the_end)| {
        let reply = app.pay(with_token(token)).await;
        assert_eq!(reply.outcome(), at_first, "{token}");
        assert_eq!(
            app.settled(reply.id()).await.outcome(),
            in_the_end,
            "{token}"
        );
    }))
    .await;

    let listing = Client::new(url).anonymous("GET", "/transactions");
    assert_eq!(Reply::to(listing.try_clone().unwrap()).await.status, 401);
    assert_eq!(
        Reply::to(listing.bearer_auth("shared")).await.items().len(),
        4
    );
    assert_eq!(sandbox.terminate().await.code, Some(0));
}

fn dev(folder: &Path) -> Command {
    let mut command = payonce(folder, &["dev"]);
    command.env("PAYONCE__SERVER__LISTEN", "127.0.0.1:0");
    command.env("PAYONCE__GATEWAYS__MAIN__TIMEOUT", "10s");
    command
}

async fn start(command: &mut Command) -> (Process, Client) {
    let process = Process::spawn(command);
    let client = Client::new(process.url().await);
    (process, client)
}

#[tokio::test]
#[ignore = "needs curl: run scripts/test"]
async fn the_line_that_dev_prints_takes_a_payment() {
    let folder = TempDir::new().unwrap();
    let (process, _) = start(&mut dev(folder.path())).await;
    let line = eventually("the curl line", async || {
        process
            .stdout()
            .lines()
            .find(|line| line.starts_with("curl "))
            .map(str::to_owned)
    })
    .await;

    let mut shell = Command::new("sh");
    let paste = shell.args(["-c", &line]).env("no_proxy", "*");
    let first = Process::spawn(paste).finished().await.stdout;
    assert_eq!(
        serde_json::from_str::<Value>(&first).unwrap()["status"],
        "PAID"
    );
    assert_eq!(Process::spawn(paste).finished().await.stdout, first);
}

#[tokio::test]
async fn a_restart_of_dev_keeps_the_sandbox_in_step() {
    let folder = TempDir::new().unwrap();
    let mut command = dev(folder.path());
    command.env("PAYONCE__GATEWAYS__MAIN__RETRY__MAX_ATTEMPTS", "1");
    let (process, client) = start(command.env("PAYONCE__RECONCILER__ENABLED", "false")).await;
    let paid = client.pay(order()).await;
    let doubtful = client.pay(with_token("reset_paid")).await;
    assert_eq!(doubtful["status"], "UNKNOWN");
    process.kill().await;

    // A sandbox that had forgotten would decline the refund and deny the charge.
    let (_process, client) = start(&mut dev(folder.path())).await;
    assert_eq!(
        client.refund(paid.id(), "key", json!({})).await["status"],
        "SUCCEEDED"
    );
    assert_eq!(client.settled(doubtful.id()).await["status"], "PAID");
}

#[tokio::test]
async fn dev_keeps_away_from_real_settings_and_from_the_network() {
    let (folder, real) = (TempDir::new().unwrap(), Gateway::start());
    let mut command = dev(folder.path());
    command.env("PAYONCE__DATABASE__URL", "sqlite://real.db");
    let (process, client) =
        start(command.env("PAYONCE__GATEWAYS__MAIN__BASE_URL", real.url())).await;
    assert_eq!(client.pay(order()).await.outcome(), "200 PAID");
    assert_eq!(real.count(Call::Charge), 0);
    assert!(!folder.path().join("real.db").exists());
    process.signal(libc::SIGINT);
    assert_eq!(process.finished().await.code, Some(0));

    let open = Process::spawn(command.env("PAYONCE__SERVER__LISTEN", "0.0.0.0:0"))
        .finished()
        .await;
    assert!(
        open.code == Some(1) && open.stderr.contains("loopback"),
        "{open:?}"
    );
}

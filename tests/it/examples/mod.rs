//! The programs under examples/, run as their readers would run them.

mod relay;
mod shop;
mod snippets;

use std::path::{Path, PathBuf};

use tokio::process::Command;

use crate::support::*;

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn example(name: &str) -> PathBuf {
    repository().join("examples").join(name)
}

/// A command for an example that calls the service at `url`.
fn command(interpreter: &str, name: &str, folder: &Path, url: &str) -> Command {
    let mut command = Command::new(interpreter);
    command.arg(example(name)).current_dir(folder).envs([
        ("PAYONCE_URL", url),
        ("PAYONCE_API_KEY", API_KEY),
        ("PYTHONDONTWRITEBYTECODE", "1"),
        ("no_proxy", "127.0.0.1"),
    ]);
    command
}

/// What the gateway has taken from buyers and not given back.
fn money_kept(gateway: &Gateway) -> i64 {
    let signed = |entry: &Transaction| match entry.kind {
        "CHARGE" => entry.amount as i64,
        _ => -(entry.amount as i64),
    };
    gateway.ledger().iter().map(signed).sum()
}

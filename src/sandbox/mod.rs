//! A pretend gateway that speaks the generic protocol and keeps its own books.
//!
//! It shares no code with the adapter that calls it, so that one mistake cannot hide in both.

mod books;
mod fault;
mod ledger;
mod routes;
#[cfg(test)]
mod tests;

use std::path::Path;

/// The sandbox's routes. With a `ledger_file`, what it has answered survives a restart. With a
/// `secret`, every route but `/healthz` wants it as a bearer token.
pub fn router(ledger_file: Option<&Path>, secret: Option<String>) -> anyhow::Result<axum::Router> {
    let ledger = match ledger_file {
        Some(path) => ledger::Ledger::open(path)?,
        None => ledger::Ledger::default(),
    };
    Ok(routes::router(ledger, secret))
}

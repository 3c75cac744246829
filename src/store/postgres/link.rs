//! A borrowed connection to PostgreSQL. It outlives a caller who gives up: logging in again is dear,
//! and a database that is merely slow would get slower with every timeout.

use std::time::Duration;

use futures_util::future::BoxFuture;
use sqlx::{
    Arguments, AssertSqlSafe, Postgres,
    pool::PoolConnection,
    postgres::{PgArguments, PgRow},
};
use tokio::{sync::OwnedSemaphorePermit, time::Instant};

use crate::store::{Query, Result, StoreError, Value, query};

pub struct Link {
    idle: Option<Loan>,
    /// It is run to its end or its connection is closed, so nobody reads another's answer.
    running: Option<BoxFuture<'static, (Loan, sqlx::Result<Vec<PgRow>>)>>,
    pub in_transaction: bool,
    last_statement_at: Instant,
    timeout: Duration,
}

struct Loan {
    connection: PoolConnection<Postgres>,
    fit_for_others: bool,
    _place: OwnedSemaphorePermit,
}

impl Link {
    pub(super) fn new(
        connection: PoolConnection<Postgres>,
        place: OwnedSemaphorePermit,
        timeout: Duration,
    ) -> Link {
        let loan = Loan {
            connection,
            fit_for_others: false,
            _place: place,
        };
        Link {
            idle: Some(loan),
            running: None,
            in_transaction: false,
            last_statement_at: Instant::now(),
            timeout,
        }
    }

    pub async fn run(&mut self, query: &Query<'_>) -> Result<Vec<PgRow>> {
        let loan = self.idle.take().ok_or(StoreError::Closed)?;
        self.last_statement_at = Instant::now();
        let (loan, rows) = self.running.insert(loan.run(query)).await;
        self.running = None;
        self.idle = is_answer(&rows).then_some(loan);
        Ok(rows?)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        let (running, in_transaction) = (self.running.take(), self.in_transaction);
        let timeout = self.timeout;
        let left_over = match (self.idle.take(), running) {
            (None, None) => return,
            (Some(loan), _) if !in_transaction => return loan.give_back(timeout),
            (Some(loan), _) => Box::pin(async { (loan, Ok(Vec::new())) }),
            (None, Some(running)) => running,
        };
        // A server that is alive has ended the statement by then, through statement_timeout.
        let limit = self.last_statement_at + timeout + timeout / 4;
        tokio::spawn(tokio::time::timeout_at(limit, async move {
            let (loan, rows) = left_over.await;
            match (is_answer(&rows), in_transaction) {
                (false, _) => {}
                (true, false) => loan.give_back(timeout),
                (true, true) => {
                    if let (loan, Ok(_)) = loan.run(&query("ROLLBACK", [])).await {
                        loan.give_back(timeout);
                    }
                }
            }
        }));
    }
}

/// After any other error the socket may be broken, or in the middle of an answer.
fn is_answer(rows: &sqlx::Result<Vec<PgRow>>) -> bool {
    matches!(rows, Ok(_) | Err(sqlx::Error::Database(_)))
}

impl Loan {
    fn run(mut self, query: &Query<'_>) -> BoxFuture<'static, (Loan, sqlx::Result<Vec<PgRow>>)> {
        tracing::trace!(sql = &*query.sql, "statement");
        let mut arguments = PgArguments::default();
        arguments.reserve(query.values.len(), 0);
        for value in &query.values {
            let added = match value {
                Value::Int(int) => arguments.add(int),
                Value::Text(text) => arguments.add(text),
                Value::Ints(ints) => arguments.add(ints),
                Value::Texts(texts) => arguments.add(texts),
            };
            added.expect("text and integers can be encoded");
        }
        let statement = sqlx::query_with(AssertSqlSafe(query.sql.clone()), arguments);
        Box::pin(async move {
            let rows = statement.fetch_all(&mut *self.connection).await;
            (self, rows)
        })
    }

    fn give_back(mut self, limit: Duration) {
        self.fit_for_others = true;
        // sqlx pings it first. Left to itself, it waits as long as TCP does for a vanished server.
        let returned = self.connection.return_to_pool();
        tokio::spawn(tokio::time::timeout(limit, returned));
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if !self.fit_for_others {
            self.connection.close_on_drop();
        }
    }
}

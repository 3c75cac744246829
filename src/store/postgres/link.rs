//! A borrowed connection to PostgreSQL. It outlives a caller who gives up: logging in again is dear,
//! and a database that is merely slow would get slower with every timeout.

use std::time::Duration;

use futures_util::future::BoxFuture;
use sqlx::{
    Arguments, AssertSqlSafe, Postgres,
    pool::PoolConnection,
    postgres::{PgArguments, PgRow},
};
use tokio::sync::OwnedSemaphorePermit;

use crate::store::{Query, Result, StoreError, Value, query};

pub struct Link {
    idle: Option<Loan>,
    /// It is run to its end or its connection is closed, so nobody reads another's answer.
    running: Option<BoxFuture<'static, (Loan, sqlx::Result<Vec<PgRow>>)>>,
    pub in_transaction: bool,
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
            timeout,
        }
    }

    pub async fn run(&mut self, query: &Query<'_>) -> Result<Vec<PgRow>> {
        let loan = self.idle.take().ok_or(StoreError::Closed)?;
        let (loan, rows) = self.running.insert(loan.run(query)).await;
        self.running = None;
        // After any other error the socket may be broken, or in the middle of an answer.
        self.idle = matches!(rows, Ok(_) | Err(sqlx::Error::Database(_))).then_some(loan);
        Ok(rows?)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        let (running, in_transaction) = (self.running.take(), self.in_transaction);
        let left_over = match (self.idle.take(), running) {
            (None, None) => return,
            (Some(loan), _) if !in_transaction => return loan.give_back(),
            (Some(loan), _) => Box::pin(async { (loan, Ok(Vec::new())) }),
            (None, Some(running)) => running,
        };
        tokio::spawn(tokio::time::timeout(self.timeout, async move {
            let (mut loan, mut ended) = left_over.await;
            if in_transaction && ended.is_ok() {
                (loan, ended) = loan.run(&query("ROLLBACK", [])).await;
            }
            if ended.is_ok() {
                loan.give_back();
            }
        }));
    }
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

    fn give_back(mut self) {
        self.fit_for_others = true;
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if !self.fit_for_others {
            self.connection.close_on_drop();
        }
    }
}

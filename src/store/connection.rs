//! One way to run statements and transactions, on either database.

use super::{Query, Result, Row, dialect::Dialect, postgres, query, sqlite};

/// One that is dropped in the middle of a transaction is rolled back, so nobody inherits that.
pub enum Connection {
    Postgres(postgres::Link),
    Sqlite(sqlite::Link),
}

impl Connection {
    pub fn dialect(&self) -> Dialect {
        match self {
            Connection::Postgres(_) => Dialect::Postgres,
            Connection::Sqlite(_) => Dialect::Sqlite,
        }
    }

    /// Runs the statement to its end, so outside a transaction a failed commit is an error here.
    pub async fn run(&mut self, query: &Query<'_>) -> Result<Vec<Row>> {
        Ok(match self {
            Connection::Postgres(link) => {
                (link.run(query).await?.into_iter().map(Row::Postgres)).collect()
            }
            Connection::Sqlite(link) => {
                (link.run(query).await?.into_iter().map(Row::Sqlite)).collect()
            }
        })
    }

    /// For a caller whose thread serves nobody else: SQLite then runs on it.
    pub fn block_this_thread(&mut self) {
        if let Connection::Sqlite(link) = self {
            link.block_this_thread();
        }
    }

    pub async fn begin(&mut self) -> Result<()> {
        self.note_transaction(true);
        self.run(&query(self.dialect().begin(), [])).await.map(drop)
    }

    /// Commits if the transaction's work succeeded, and rolls back if not.
    pub async fn finish<T>(&mut self, work: Result<T>) -> Result<T> {
        let end = if work.is_ok() { "COMMIT" } else { "ROLLBACK" };
        let ended = self.run(&query(end, [])).await;
        self.note_transaction(ended.is_err());
        let value = work?;
        ended.map(|_| value)
    }

    /// SQLite knows this by itself.
    fn note_transaction(&mut self, may_be_open: bool) {
        if let Connection::Postgres(link) = self {
            link.in_transaction = may_be_open;
        }
    }
}

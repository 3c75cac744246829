#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the database did not answer in time")]
    TimedOut,
    #[error("a queue for the database is full")]
    QueueFull,
    /// A row of a transaction met a unique constraint, so none of them was written.
    #[error("a row conflicts with a stored one")]
    Conflict,
    #[error("a stored row is unreadable: {0}")]
    Unreadable(String),
    #[error("the database's file cannot be reached: {0}")]
    FileUnreachable(std::io::Error),
    #[error("the database's file has been replaced")]
    FileReplaced,
    #[error("the database's file is empty")]
    FileEmpty,
    #[error("the connection to the database is closed")]
    Closed,
    /// What became of a query that served several callers.
    #[error("{0}")]
    Shared(std::sync::Arc<StoreError>),
    #[error("{0}")]
    Postgres(sqlx::Error),
    #[error("{0}")]
    Sqlite(rusqlite::Error),
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> StoreError {
        StoreError::Sqlite(error)
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> StoreError {
        StoreError::Postgres(error)
    }
}

impl StoreError {
    /// Whether trying again at once could succeed.
    pub(super) fn is_passing(&self) -> bool {
        // Connection faults, a server going down, deadlocks, lock waits and idle transactions.
        const POSTGRES: [&str; 5] = ["08", "57P", "40", "55P03", "25P03"];
        match self {
            StoreError::Postgres(sqlx::Error::Io(_) | sqlx::Error::Protocol(_)) => true,
            StoreError::Postgres(sqlx::Error::Database(error)) => {
                let code = error.code().unwrap_or_default();
                POSTGRES.iter().any(|class| code.starts_with(class))
            }
            StoreError::Sqlite(error) => {
                error.sqlite_error_code() == Some(rusqlite::ErrorCode::DatabaseBusy)
            }
            _ => false,
        }
    }
}

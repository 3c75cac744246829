#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the database did not answer in time")]
    TimedOut,
    #[error("the queue of writes is full")]
    QueueFull,
    /// A row of a transaction met a unique constraint, so none of them was written.
    #[error("a row conflicts with a stored one")]
    Conflict,
    #[error("a stored row is unreadable: {0}")]
    Unreadable(String),
    #[error("{0}")]
    Database(sqlx::Error),
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> StoreError {
        StoreError::Database(error)
    }
}

impl StoreError {
    /// Whether trying again at once could succeed.
    pub(super) fn is_passing(&self) -> bool {
        const SQLITE_BUSY: i32 = 5;
        // Connection faults, a server going down, deadlocks, lock waits and idle transactions.
        const POSTGRES: [&str; 5] = ["08", "57P", "40", "55P03", "25P03"];
        match self {
            StoreError::Database(sqlx::Error::Io(_) | sqlx::Error::Protocol(_)) => true,
            StoreError::Database(sqlx::Error::Database(error)) => {
                let code = error.code().unwrap_or_default();
                if error
                    .try_downcast_ref::<sqlx::sqlite::SqliteError>()
                    .is_some()
                {
                    code.parse()
                        .is_ok_and(|code: i32| code & 0xff == SQLITE_BUSY)
                } else {
                    POSTGRES.iter().any(|class| code.starts_with(class))
                }
            }
            _ => false,
        }
    }
}

//! The SQLite file itself: its schema, its one server, and its staying where it is.

use std::{
    fs::{File, TryLockError},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::OnceLock,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use sqlx::{
    ConnectOptions, Connection,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous},
};

use crate::store::{
    StoreError,
    pool::{UNMIGRATED, UNREACHABLE},
};

pub struct DatabaseFile {
    pub(super) path: PathBuf,
    /// Its device and inode, when it was first used.
    identity: OnceLock<(u64, u64)>,
}

impl DatabaseFile {
    pub fn at(path: &Path) -> DatabaseFile {
        DatabaseFile {
            path: path.to_owned(),
            identity: OnceLock::new(),
        }
    }

    /// SQLite goes on committing to a file that has been deleted or replaced. The next start would
    /// know nothing of those payments, and charge their repeats.
    pub(super) fn ensure_in_place(&self) -> Result<(), StoreError> {
        let found = self.path.metadata().map_err(StoreError::FileUnreachable)?;
        let found = (found.dev(), found.ino());
        let is_same = *self.identity.get_or_init(|| found) == found;
        is_same.then_some(()).ok_or(StoreError::FileReplaced)
    }
}

/// Brings the schema up to date, and returns the lock that keeps other servers out.
pub async fn migrate(database: &Path, timeout: Duration) -> Result<File> {
    let lock = lock(database).await.context(UNREACHABLE)?;
    let options = SqliteConnectOptions::new()
        .filename(database)
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        .pragma("fullfsync", "true")
        .busy_timeout(timeout)
        .disable_statement_logging();
    let mut connection = options.connect().await.context(UNREACHABLE)?;
    let migrations = sqlx::migrate!("migrations/sqlite");
    migrations.run(&mut connection).await.context(UNMIGRATED)?;
    connection.close().await?;
    Ok(lock)
}

async fn lock(database: &Path) -> Result<File> {
    let real = database.canonicalize().unwrap_or(database.to_owned());
    let file = File::create(real.with_added_extension("lock"))
        .with_context(|| format!("cannot write beside {}", database.display()))?;
    // A server that was just killed may take a moment to let go.
    for _ in 0..40 {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(25)).await,
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
    }
    bail!(
        "another payonce is using {}; several instances need PostgreSQL",
        database.display()
    )
}

//! The SQLite file itself: its schema, its one server, and its staying where it is.

use std::{
    fs::{File, TryLockError},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::OnceLock,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use sqlx::{
    ConnectOptions, Connection,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous},
};

use crate::store::{
    StoreError,
    pool::{UNMIGRATED, UNREACHABLE},
};

/// SQLite takes a file of up to this many bytes for an empty one.
const EMPTY: u64 = 1;

pub struct DatabaseFile {
    pub(super) path: PathBuf,
    /// Its device and inode, when it was first used.
    identity: OnceLock<(u64, u64)>,
}

impl DatabaseFile {
    pub fn at(path: &Path) -> DatabaseFile {
        DatabaseFile {
            // A relative path would follow the working directory when that is moved.
            path: std::path::absolute(path).unwrap_or(path.to_owned()),
            identity: OnceLock::new(),
        }
    }

    /// SQLite goes on committing to a file that has been deleted or replaced. The next start would
    /// know nothing of those payments, and charge their repeats.
    pub(super) fn ensure_in_place(&self) -> Result<(), StoreError> {
        let found = self.path.metadata().map_err(StoreError::FileUnreachable)?;
        // Opening an empty file would delete the write-ahead log beside it.
        if found.len() <= EMPTY {
            return Err(StoreError::FileEmpty);
        }
        let found = (found.dev(), found.ino());
        let is_same = *self.identity.get_or_init(|| found) == found;
        is_same.then_some(()).ok_or(StoreError::FileReplaced)
    }
}

/// Brings the schema up to date, and returns the lock that keeps other servers out.
pub async fn migrate(database: &Path, timeout: Duration) -> Result<File> {
    let real = database.canonicalize().unwrap_or(database.to_owned());
    let lock = lock(&real).await.context(UNREACHABLE)?;
    ensure_no_log_is_orphaned(&real).context(UNREACHABLE)?;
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

/// SQLite would start an empty database and delete the log, which holds the latest payments.
/// `database` is canonical if it exists.
fn ensure_no_log_is_orphaned(database: &Path) -> Result<()> {
    ensure!(
        !database.is_symlink(),
        "{} is a link to a file that is missing",
        database.display()
    );
    let mut log = database.as_os_str().to_owned();
    log.push("-wal");
    let has_content = |file: &Path| file.metadata().is_ok_and(|about| about.len() > EMPTY);
    ensure!(
        has_content(database) || !has_content(log.as_ref()),
        "{} is missing or empty, but {} holds its latest commits; put the database back, or \
         move that file away to start with no payments",
        database.display(),
        log.display()
    );
    Ok(())
}

async fn lock(database: &Path) -> Result<File> {
    let file = File::create(database.with_added_extension("lock"))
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

//! Connections to a SQLite file: a few that read, on blocking threads, and one that writes, on the
//! writer's thread. Queueing there is far quicker than polling for SQLite's one write lock.

use std::{
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use deadpool::unmanaged::Pool;
use rusqlite::{Connection, OpenFlags};
use tokio::{runtime::Handle, sync::oneshot};
use tokio_util::sync::CancellationToken;

use super::{
    file::DatabaseFile,
    statement::{self, Row},
};
use crate::store::{
    dialect::LOCK_WAIT,
    error::{Result, StoreError},
    query::Query,
    schema::Access,
};

/// On macOS a plain fsync leaves the data in the drive's cache.
pub(super) const ALWAYS: &str =
    "PRAGMA synchronous = FULL; PRAGMA fullfsync = true; PRAGMA temp_store = MEMORY";
/// Each commit empties a reader's cache, so a large one would be of little use.
const READING: &str = "PRAGMA query_only = true; PRAGMA cache_size = -1000";
/// `secure_delete` overwrites an erased secret, which would otherwise stay in the file.
const WRITING: &str =
    "PRAGMA cache_size = -4000; PRAGMA wal_autocheckpoint = 8000; PRAGMA secure_delete = ON";
const STATEMENTS_KEPT: usize = 100;
/// Instructions of SQLite's between two checks that a read is still wanted.
const STEPS_BETWEEN_CHECKS: i32 = 10_000;
/// Twice the size at which a checkpoint runs. Only a reader can keep the log from being reused.
pub const LARGE_LOG: u64 = 64 << 20;

pub struct Sqlite {
    readers: Pool<Slot>,
    writer: Arc<Mutex<Slot>>,
    thread: Handle,
    file: Arc<DatabaseFile>,
}

/// A connection, opened by the first job that needs it.
struct Slot {
    connection: Option<Connection>,
    file: Arc<DatabaseFile>,
    pragmas: &'static str,
}

impl Sqlite {
    pub async fn open(
        path: &Path,
        access: Access,
        timeout: Duration,
        readers: usize,
        thread: Handle,
    ) -> anyhow::Result<Sqlite> {
        let file = Arc::new(DatabaseFile::open(path, access, timeout).await?);
        let slot = |pragmas| Slot {
            connection: None,
            file: file.clone(),
            pragmas,
        };
        Ok(Sqlite {
            readers: Pool::from((0..readers).map(|_| slot(READING))),
            writer: Arc::new(slot(WRITING).into()),
            thread,
            file,
        })
    }

    pub async fn run(&self, query: &Query<'_>, writes: bool) -> Result<Vec<Row>> {
        let job = statement::job(query);
        if writes {
            return self.write(job).await;
        }
        let mut slot = self.readers.get().await.map_err(|_| StoreError::Closed)?;
        // A read that its caller has left would keep its connection from those that are wanted.
        let left = CancellationToken::new();
        let _waiting = left.clone().drop_guard();
        let job = move |open: &mut Connection| {
            open.progress_handler(STEPS_BETWEEN_CHECKS, Some(move || left.is_cancelled()))?;
            job(open)
        };
        let read = self.thread.spawn_blocking(move || slot.run(job));
        read.await.unwrap_or(Err(StoreError::Closed))
    }

    pub async fn write<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.on_the_writer(|slot| slot.run(job)).await
    }

    /// Empties a write-ahead log that readers have kept growing, and gives its size. It stays large
    /// only while one read outlasts the wait for a lock, as a backup does.
    pub async fn shrink_log(&self) -> Result<u64> {
        if self.file.log_size() > LARGE_LOG {
            self.write(|open| {
                Ok(open.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?)
            })
            .await?;
        }
        Ok(self.file.log_size())
    }

    /// The last connection to close folds the write-ahead log into the file.
    pub async fn close(&self) -> Result<()> {
        for _ in 0..self.readers.status().max_size {
            drop(self.readers.remove().await);
        }
        self.readers.close();
        self.on_the_writer(|slot| {
            slot.connection = None;
            Ok(())
        })
        .await
    }

    async fn on_the_writer<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Slot) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (writer, (done, answer)) = (self.writer.clone(), oneshot::channel());
        self.thread.spawn(async move {
            // A caller who has given up has answered 503, and should not find its work done later.
            if let (false, Ok(mut slot)) = (done.is_closed(), writer.lock()) {
                let _ = done.send(job(&mut slot));
            }
        });
        answer.await.unwrap_or(Err(StoreError::Closed))
    }
}

impl Slot {
    fn run<T>(&mut self, job: impl FnOnce(&mut Connection) -> Result<T>) -> Result<T> {
        self.file.ensure_in_place()?;
        let mut connection = self.connection.take().map_or_else(|| self.connect(), Ok)?;
        let result = job(&mut connection);
        // Nobody inherits a transaction whose rollback failed.
        self.connection = Some(connection).filter(Connection::is_autocommit);
        result
    }

    fn connect(&self) -> Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(&self.file.path, flags)?;
        connection.busy_timeout(LOCK_WAIT)?;
        connection.set_prepared_statement_cache_capacity(STATEMENTS_KEPT);
        connection.execute_batch(ALWAYS)?;
        connection.execute_batch(self.pragmas)?;
        Ok(connection)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::time::timeout;

    use super::*;

    #[test]
    fn a_read_that_its_caller_has_left_gives_its_connection_back() {
        let [long, short] = [
            "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT count(*) FROM n",
            "SELECT 1",
        ]
        .map(|sql| Query {
            sql: sql.into(),
            values: Vec::new(),
        });
        let (folder, patience) = (tempfile::tempdir().unwrap(), Duration::from_secs(60));
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let answer = runtime.block_on(async {
            let (path, access) = (folder.path().join("db"), Access::CreateOrMigrate);
            let opened = Sqlite::open(&path, access, patience, 1, Handle::current());
            let sqlite = opened.await.unwrap();
            let mut left = Box::pin(sqlite.run(&long, false));
            assert!((&mut left).now_or_never().is_none());
            assert_eq!(sqlite.readers.status().available, 0);
            drop(left);
            timeout(patience, sqlite.run(&short, false)).await
        });
        // Dropping it would wait for a read that never ends.
        runtime.shutdown_background();
        assert_eq!(answer.unwrap().unwrap().len(), 1);
    }
}

//! Lends connections to a SQLite file, and keeps their blocking calls off the async threads.

use std::sync::{Arc, Mutex, MutexGuard};

use rusqlite::{Connection, OpenFlags};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::file::DatabaseFile;
use crate::store::{Result, StoreError, pool::LOCK_WAIT};

/// On macOS a plain fsync leaves the data in the drive's cache.
const ALWAYS: &str =
    "PRAGMA synchronous = FULL; PRAGMA fullfsync = true; PRAGMA temp_store = MEMORY";
const READING: &str = "PRAGMA query_only = true";
/// The limit shrinks a write-ahead log that grew while a long read, such as a backup, pinned it.
const WRITING: &str = "PRAGMA cache_size = -4000; PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 67108864";
const STATEMENTS_KEPT: usize = 100;

pub struct Lender {
    file: Arc<DatabaseFile>,
    pragmas: &'static str,
    size: u32,
    places: Arc<Semaphore>,
    idle: Mutex<Vec<Connection>>,
}

pub struct Link {
    /// Away while a job runs, and gone if nobody waited for the job's end.
    loan: Option<Loan>,
    may_block: bool,
}

/// It travels with each job, so its place stays taken until even an abandoned job has ended.
struct Loan {
    /// Opened by the first job that needs it.
    connection: Option<Connection>,
    lender: Arc<Lender>,
    _place: OwnedSemaphorePermit,
}

impl Lender {
    pub fn of_readers(file: &Arc<DatabaseFile>, size: u32) -> Arc<Lender> {
        Lender::new(file, READING, size)
    }

    /// SQLite has one write lock, and queueing for it here is far quicker than polling for it.
    pub fn of_the_writer(file: &Arc<DatabaseFile>) -> Arc<Lender> {
        Lender::new(file, WRITING, 1)
    }

    fn new(file: &Arc<DatabaseFile>, pragmas: &'static str, size: u32) -> Arc<Lender> {
        Arc::new(Lender {
            file: file.clone(),
            pragmas,
            size,
            places: Arc::new(Semaphore::new(size as usize)),
            idle: Mutex::default(),
        })
    }

    pub async fn lend(self: &Arc<Self>) -> Result<Link> {
        let place = self.places.clone().acquire_owned().await;
        let loan = Loan {
            _place: place.map_err(|_| StoreError::Closed)?,
            connection: self.idle().pop(),
            lender: self.clone(),
        };
        Ok(Link {
            loan: Some(loan),
            may_block: false,
        })
    }

    /// Waits for what is lent, closes it all, and lends no more.
    pub async fn close(&self) {
        let _all = self.places.acquire_many(self.size).await;
        self.places.close();
        let idle = std::mem::take(&mut *self.idle());
        let _ = tokio::task::spawn_blocking(move || drop(idle)).await;
    }

    fn open(&self) -> Result<Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(&self.file.path, flags)?;
        connection.busy_timeout(LOCK_WAIT)?;
        connection.set_prepared_statement_cache_capacity(STATEMENTS_KEPT);
        connection.execute_batch(ALWAYS)?;
        connection.execute_batch(self.pragmas)?;
        Ok(connection)
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().expect("nothing panics under this lock")
    }
}

impl Link {
    /// For a caller whose thread serves nobody else. Jobs then run on it, and no timeout ends them.
    pub fn block_this_thread(&mut self) {
        self.may_block = true;
    }

    pub async fn work<T: Send + 'static>(
        &mut self,
        job: impl FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let mut loan = self.loan.take().ok_or(StoreError::Closed)?;
        let job = move || (loan.connection().and_then(job), loan);
        let (result, loan) = match self.may_block {
            true => job(),
            false => (tokio::task::spawn_blocking(job).await).map_err(|_| StoreError::Closed)?,
        };
        self.loan = Some(loan);
        result
    }
}

impl Loan {
    fn connection(&mut self) -> Result<&mut Connection> {
        self.lender.file.ensure_in_place()?;
        let connection = (self.connection.take()).map_or_else(|| self.lender.open(), Ok)?;
        Ok(self.connection.insert(connection))
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let outside_transaction = self.connection.take().filter(Connection::is_autocommit);
        self.lender.idle().extend(outside_transaction);
    }
}

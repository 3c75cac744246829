//! Runs statements on either database. Each commits by itself: no transaction spans a round trip.

use std::{sync::Arc, thread, time::Duration};

use tokio::{
    runtime::{self, Handle},
    sync::Semaphore,
};

use super::{
    dialect::Dialect,
    error::{Result, StoreError},
    postgres::{self, Pool},
    query::{Params, Query},
    row::{FromRow, Row},
    schema::Access,
    sqlite::Sqlite,
    statements,
};
use crate::{
    config::{DatabaseSettings, DatabaseUrl},
    domain::Commit,
    resilience::Backoff,
};

const BETWEEN_TRIES: Backoff = Backoff {
    initial: Duration::from_millis(10),
    multiplier: 2.0,
    jitter: 0.5,
    max: Duration::from_millis(500),
};
/// More than this only add threads and page caches.
const SQLITE_READERS: usize = 4;

#[derive(Clone)]
pub struct Database {
    engine: Arc<Engine>,
    /// Keeps ordinary reads from taking every connection.
    readers: Arc<Semaphore>,
    /// The thread that commits. As a task, the writer would queue behind the very requests that it
    /// has just answered, and the database would stand idle until they were all back.
    pub(super) thread: Handle,
    pub(super) timeout: Duration,
}

#[derive(PartialEq)]
pub(super) enum Route {
    Read,
    Write,
    /// On the connection that commits payments.
    Writer,
}

enum Engine {
    Postgres { shared: Pool, writer: Pool },
    Sqlite(Sqlite),
}

impl Database {
    /// Unless `access` leaves it as it is, a SQLite file is then this process's alone to serve.
    pub async fn open(settings: &DatabaseSettings, access: Access) -> anyhow::Result<Database> {
        let (thread, timeout) = (start_thread(&settings.url)?, settings.timeout);
        let most = settings.max_connections as usize;
        let (engine, shared) = match &settings.url {
            DatabaseUrl::Postgres(options) => {
                let target = postgres::open(options, access, timeout, thread.clone()).await?;
                let size = (most - 1).max(1);
                let shared = Pool::new(&target, size, None);
                let writer = match most {
                    1 => shared.clone(),
                    _ => Pool::new(&target, 1, Some(&shared)),
                };
                (Engine::Postgres { shared, writer }, size)
            }
            DatabaseUrl::Sqlite(path) => {
                let size = most.min(SQLITE_READERS);
                let sqlite = Sqlite::open(path, access, timeout, size, thread.clone()).await?;
                (Engine::Sqlite(sqlite), size)
            }
        };
        Ok(Database {
            engine: engine.into(),
            readers: Semaphore::new((shared - 1).max(1)).into(),
            thread,
            timeout,
        })
    }

    pub async fn close(&self) {
        match &*self.engine {
            Engine::Postgres { shared, writer } => {
                [shared, writer].into_iter().for_each(Pool::close)
            }
            Engine::Sqlite(sqlite) => drop(self.in_time(sqlite.close()).await),
        }
    }

    /// What a writing connection says of its own commits: `on` or stricter on PostgreSQL, and
    /// `FULL` on SQLite.
    pub async fn durability(&self) -> Result<String> {
        let select = self.dialect().pick(
            "SELECT 'synchronous_commit=' || current_setting('synchronous_commit')",
            "SELECT 'synchronous=' || CASE synchronous WHEN 2 THEN 'FULL' ELSE synchronous END
             FROM pragma_synchronous",
        );
        Ok(self.write(select, &[]).await?.remove(0))
    }

    /// Gives `work` one `database.timeout` as a whole.
    pub async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let finished = tokio::time::timeout(self.timeout, work).await;
        finished.unwrap_or(Err(StoreError::TimedOut))
    }

    pub(super) fn dialect(&self) -> Dialect {
        match *self.engine {
            Engine::Postgres { .. } => Dialect::Postgres,
            Engine::Sqlite(_) => Dialect::Sqlite,
        }
    }

    /// The size of SQLite's write-ahead log, after a try at emptying a large one.
    pub async fn shrink_log(&self) -> Option<u64> {
        match &*self.engine {
            Engine::Postgres { .. } => None,
            Engine::Sqlite(sqlite) => sqlite.shrink_log().await.ok(),
        }
    }

    pub(super) async fn read<T: FromRow>(&self, sql: &str, params: Params<'_>) -> Result<Vec<T>> {
        self.in_time(async {
            let _permit = self.readers.acquire().await;
            self.run(sql, params, Route::Read).await
        })
        .await
    }

    /// A read that changes are waiting for. It goes ahead of any crowd of ordinary reads.
    pub(super) async fn read_first<T: FromRow>(
        &self,
        sql: &str,
        with: Params<'_>,
    ) -> Result<Vec<T>> {
        self.run(sql, with, Route::Read).await
    }

    /// For claims, leases and the like; never for a payment. It runs twice if its answer is lost.
    pub(super) async fn write<T: FromRow>(&self, sql: &str, params: Params<'_>) -> Result<Vec<T>> {
        self.run(sql, params, Route::Write).await
    }

    /// A `write` that returns nothing.
    pub(super) async fn execute(&self, sql: &str, params: Params<'_>) -> Result<()> {
        self.write::<Row>(sql, params).await.map(drop)
    }

    pub(super) async fn run<T: FromRow>(
        &self,
        sql: &str,
        with: Params<'_>,
        route: Route,
    ) -> Result<Vec<T>> {
        let (sql, values) = (sql.into(), with.iter().map(|it| it.value()).collect());
        let query = &Query { sql, values };
        match &*self.engine {
            Engine::Postgres { shared, writer } => {
                let pool = if route == Route::Writer {
                    writer
                } else {
                    shared
                };
                let rows = self.in_time(with_retries(|| pool.run(query))).await?;
                (rows.into_iter().map(Row::Postgres).map(T::from_row)).collect()
            }
            Engine::Sqlite(sqlite) => {
                let run = || sqlite.run(query, route != Route::Read);
                let rows = self.in_time(with_retries(run)).await?;
                (rows.into_iter().map(Row::Sqlite).map(T::from_row)).collect()
            }
        }
    }

    /// For the writer. Says of each commit whether it was written. `take` is called as late as
    /// possible, so that the batch holds all who are waiting and nobody who has given up.
    pub(super) async fn commit_batch(
        &self,
        take: impl FnOnce() -> Vec<Arc<Commit>>,
    ) -> Result<Vec<bool>> {
        match &*self.engine {
            Engine::Postgres { writer, .. } => {
                let (connection, batch) = (writer.get().await, take());
                if batch.is_empty() {
                    return Ok(Vec::new());
                }
                let statement = statements::postgres::statement(&batch);
                let rows = connection?.run((&statement).into()).await?;
                statements::postgres::written(&batch, &rows)
            }
            Engine::Sqlite(sqlite) => commit_on_sqlite(sqlite, take()).await,
        }
    }

    /// Commits one change apart from any batch, where it can hold up nobody else.
    pub(super) async fn commit_alone(&self, commit: &Arc<Commit>) -> Result<bool> {
        let _permit = self.readers.acquire().await;
        let batch = vec![commit.clone()];
        let written = match &*self.engine {
            Engine::Postgres { shared, .. } => {
                let rows = shared.run(&statements::postgres::statement(&batch)).await?;
                statements::postgres::written(&batch, &rows)?
            }
            Engine::Sqlite(sqlite) => commit_on_sqlite(sqlite, batch).await?,
        };
        Ok(written[0])
    }
}

async fn commit_on_sqlite(sqlite: &Sqlite, batch: Vec<Arc<Commit>>) -> Result<Vec<bool>> {
    (sqlite.write(move |connection| statements::sqlite::commit(connection, &batch))).await
}

/// Tries again after temporary faults. Its caller sets the time limit.
pub async fn with_retries<T, F>(attempt: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let mut step = 0;
    loop {
        match attempt().await {
            Err(error) if error.is_temporary() => {
                tracing::debug!(%error, "trying the database again");
            }
            result => return result,
        }
        tokio::time::sleep(BETWEEN_TRIES.delay(step)).await;
        step += 1;
    }
}

fn start_thread(url: &DatabaseUrl) -> std::io::Result<Handle> {
    let mut builder = runtime::Builder::new_current_thread();
    if let DatabaseUrl::Sqlite(_) = url {
        // Its reads run on these. A busy machine would start dozens, each with its own heap.
        builder.max_blocking_threads(SQLITE_READERS);
    }
    let runtime = builder.enable_all().build()?;
    let handle = runtime.handle().clone();
    let thread = thread::Builder::new().name("writer".to_owned());
    thread.spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}

//! Opening each database, with the settings that durability and steady speed rest on.

use std::{
    fs::{File, TryLockError},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, bail};
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection as _, Executor, PgConnection, PgPool,
    SqliteConnection, SqlitePool,
    pool::PoolOptions,
    postgres::PgConnectOptions,
    sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous},
};
use tokio::sync::Mutex;

use super::{
    Result,
    connection::{Connection, Link, SqliteLink},
    dialect::Dialect,
};
use crate::config::{DatabaseSettings, DatabaseUrl};

/// How long one statement waits for a lock. It is short because a batch waits as a whole; whoever
/// runs out of it tries again alone, holding no connection in between.
const LOCK_WAIT: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub enum Pool {
    Postgres(PgPool),
    /// SQLite has one write lock, and queueing for it here is far quicker than polling for it.
    Sqlite {
        readers: SqlitePool,
        writer: SqliteWriter,
    },
}

/// Not a pool of one, which would check its connection after every commit.
#[derive(Clone)]
pub struct SqliteWriter {
    options: Arc<SqliteConnectOptions>,
    connection: Arc<Mutex<Option<SqliteConnection>>>,
}

impl SqliteWriter {
    async fn acquire(&self) -> Result<SqliteLink> {
        let mut connection = self.connection.clone().lock_owned().await;
        if connection.is_none() {
            *connection = Some(self.options.connect().await?);
        }
        Ok(SqliteLink::Writer(connection))
    }

    async fn close(&self) {
        if let Some(connection) = self.connection.lock().await.take() {
            let _ = connection.close().await;
        }
    }
}

impl Pool {
    pub fn new(settings: &DatabaseSettings) -> Pool {
        match &settings.url {
            DatabaseUrl::Postgres(options) => Pool::Postgres(postgres(options, settings)),
            DatabaseUrl::Sqlite(options) => {
                let options = sqlite_options(options);
                // More readers than this only add threads and page caches.
                let readers = settings.max_connections.min(4);
                let writer = options
                    .clone()
                    .statement_cache_capacity(200)
                    .pragma("cache_size", "-4000")
                    .pragma("wal_autocheckpoint", "8000");
                Pool::Sqlite {
                    readers: limits(readers, settings)
                        .connect_lazy_with(options.pragma("query_only", "true")),
                    writer: SqliteWriter {
                        options: Arc::new(writer),
                        connection: Arc::default(),
                    },
                }
            }
        }
    }

    pub fn dialect(&self) -> Dialect {
        match self {
            Pool::Postgres(_) => Dialect::Postgres,
            Pool::Sqlite { .. } => Dialect::Sqlite,
        }
    }

    pub async fn reader(&self) -> Result<Connection> {
        Ok(Connection::new(match self {
            Pool::Postgres(pool) => Link::Postgres(pool.acquire().await?),
            Pool::Sqlite { readers, .. } => {
                Link::Sqlite(SqliteLink::Reader(readers.acquire().await?))
            }
        }))
    }

    pub async fn writer(&self) -> Result<Connection> {
        Ok(Connection::new(match self {
            Pool::Postgres(pool) => Link::Postgres(pool.acquire().await?),
            Pool::Sqlite { writer, .. } => Link::Sqlite(writer.acquire().await?),
        }))
    }

    /// Whether enough is left for everybody else if one user keeps a writing connection.
    pub fn can_spare_a_writer(&self) -> bool {
        matches!(self, Pool::Postgres(pool) if pool.options().get_max_connections() > 2)
    }

    pub async fn close(&self) {
        match self {
            Pool::Postgres(pool) => pool.close().await,
            Pool::Sqlite { readers, writer } => {
                readers.close().await;
                // The last connection to close folds the write-ahead log into the file.
                writer.close().await;
            }
        }
    }
}

fn limits<D: sqlx::Database>(connections: u32, settings: &DatabaseSettings) -> PoolOptions<D> {
    PoolOptions::new()
        .max_connections(connections)
        .acquire_timeout(settings.timeout)
        .acquire_slow_threshold(settings.timeout)
        .test_before_acquire(false)
}

fn postgres(options: &PgConnectOptions, settings: &DatabaseSettings) -> PgPool {
    let (timeout, lock_wait) = (settings.timeout.as_millis(), LOCK_WAIT.as_millis());
    let timeout = timeout.min(i32::MAX as u128);
    // A stopped instance must not keep its locks. Every statement here has an index to use, and
    // one plan suits all its parameters. A stricter synchronous_commit is left as it is.
    let session = format!(
        "SET default_transaction_isolation = 'read committed';
         SET lock_timeout = {lock_wait};
         SET statement_timeout = {timeout};
         SET idle_in_transaction_session_timeout = {timeout};
         SET enable_seqscan = off;
         SET enable_bitmapscan = off;
         SET max_parallel_workers_per_gather = 0;
         SET jit = off;
         SET plan_cache_mode = force_generic_plan;
         SELECT set_config('synchronous_commit', 'on', false)
         WHERE current_setting('synchronous_commit') NOT IN ('on', 'remote_apply')"
    );
    limits::<sqlx::Postgres>(settings.max_connections, settings)
        .after_connect(move |connection: &mut PgConnection, _| {
            let session = sqlx::raw_sql(AssertSqlSafe(session.clone()));
            Box::pin(async move { connection.execute(session).await.map(drop) })
        })
        .before_acquire(|connection, about| {
            Box::pin(async move {
                if about.idle_for > Duration::from_secs(1) {
                    connection.ping().await?;
                }
                Ok(true)
            })
        })
        .connect_lazy_with(postgres_options(options))
}

fn postgres_options(options: &PgConnectOptions) -> PgConnectOptions {
    let name = options.get_application_name().unwrap_or("payonce");
    let named = options.clone().application_name(name);
    named.disable_statement_logging()
}

fn sqlite_options(options: &SqliteConnectOptions) -> SqliteConnectOptions {
    options
        .clone()
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full)
        // On macOS a plain fsync leaves the data in the drive's cache.
        .pragma("fullfsync", "true")
        .pragma("temp_store", "MEMORY")
        .busy_timeout(LOCK_WAIT)
        .disable_statement_logging()
}

/// Brings the schema up to date. For SQLite it returns the lock that keeps other servers out.
pub async fn migrate(settings: &DatabaseSettings) -> anyhow::Result<Option<File>> {
    let unreachable = "cannot open the database of database.url";
    let unmigrated = "cannot migrate the database";
    match &settings.url {
        DatabaseUrl::Postgres(options) => {
            let options = postgres_options(options);
            let connecting = tokio::time::timeout(settings.timeout, options.connect());
            let mut connection = connecting
                .await
                .context(unreachable)?
                .context(unreachable)?;
            let migrations = sqlx::migrate!("migrations/postgres");
            migrations.run(&mut connection).await.context(unmigrated)?;
            Ok(None)
        }
        DatabaseUrl::Sqlite(options) => {
            let lock = lock_file(options).await.context(unreachable)?;
            let options = sqlite_options(options).create_if_missing(true);
            let options = options.busy_timeout(settings.timeout);
            let mut connection = options.connect().await.context(unreachable)?;
            let migrations = sqlx::migrate!("migrations/sqlite");
            migrations.run(&mut connection).await.context(unmigrated)?;
            connection.close().await?;
            Ok(Some(lock))
        }
    }
}

async fn lock_file(options: &SqliteConnectOptions) -> anyhow::Result<File> {
    let database = options.get_filename();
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

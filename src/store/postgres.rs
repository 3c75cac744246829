//! Connections to PostgreSQL, with the settings that durability and steady speed rest on.

use std::time::Duration;

use anyhow::Context;
use sqlx::{
    Arguments, AssertSqlSafe, ConnectOptions, Connection, Executor, PgConnection, PgPool, Postgres,
    pool::PoolConnection,
    postgres::{PgArguments, PgConnectOptions, PgPoolOptions, PgRow},
};

use super::{
    Query, Result, Value,
    pool::{LOCK_WAIT, UNMIGRATED, UNREACHABLE},
};
use crate::config::DatabaseSettings;

pub struct Link {
    connection: PoolConnection<Postgres>,
    in_statement: bool,
    pub in_transaction: bool,
}

impl Link {
    pub async fn from(pool: &PgPool) -> Result<Link> {
        Ok(Link {
            connection: pool.acquire().await?,
            in_statement: false,
            in_transaction: false,
        })
    }

    pub async fn run(&mut self, query: &Query<'_>) -> Result<Vec<PgRow>> {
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
        self.in_statement = true;
        let statement = sqlx::query_with(AssertSqlSafe(query.sql.clone()), arguments);
        let rows = statement.fetch_all(&mut *self.connection).await;
        self.in_statement = !matches!(rows, Ok(_) | Err(sqlx::Error::Database(_)));
        Ok(rows?)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        // Abandoned halfway, by a timeout or a broken socket.
        if self.in_statement || self.in_transaction {
            self.connection.close_on_drop();
        }
    }
}

pub fn pool(options: &PgConnectOptions, settings: &DatabaseSettings) -> PgPool {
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
    PgPoolOptions::new()
        .max_connections(settings.max_connections)
        .acquire_timeout(settings.timeout)
        .acquire_slow_threshold(settings.timeout)
        .test_before_acquire(false)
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
        .connect_lazy_with(named(options))
}

fn named(options: &PgConnectOptions) -> PgConnectOptions {
    let name = options.get_application_name().unwrap_or("payonce");
    let named = options.clone().application_name(name);
    named.disable_statement_logging()
}

pub async fn migrate(options: &PgConnectOptions, timeout: Duration) -> anyhow::Result<()> {
    let connected = tokio::time::timeout(timeout, named(options).connect()).await;
    let mut connection = connected.context(UNREACHABLE)?.context(UNREACHABLE)?;
    let migrations = sqlx::migrate!("migrations/postgres");
    migrations.run(&mut connection).await.context(UNMIGRATED)
}

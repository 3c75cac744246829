//! Connections to PostgreSQL, with the settings that durability and steady speed rest on.

mod link;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, Executor, PgConnection, PgPool,
    postgres::{PgConnectOptions, PgPoolOptions},
};
use tokio::sync::Semaphore;

pub use link::Link;

use super::{
    Result, StoreError, in_good_time,
    pool::{LOCK_WAIT, UNMIGRATED, UNREACHABLE},
};
use crate::config::DatabaseSettings;

#[derive(Clone)]
pub struct Lender {
    pool: PgPool,
    /// One for each connection. Callers wait here, where giving up costs nothing.
    places: Arc<Semaphore>,
    timeout: Duration,
}

impl Lender {
    pub fn new(options: &PgConnectOptions, settings: &DatabaseSettings) -> Lender {
        Lender {
            pool: pool(options, settings),
            places: Arc::new(Semaphore::new(settings.max_connections as usize)),
            timeout: settings.timeout,
        }
    }

    pub fn size(&self) -> usize {
        self.pool.options().get_max_connections() as usize
    }

    pub async fn lend(&self) -> Result<Link> {
        let (pool, timeout) = (self.pool.clone(), self.timeout);
        let place = in_good_time(timeout, self.places.clone().acquire_owned()).await?;
        let place = place.map_err(|_| StoreError::Closed)?;
        // A login goes on when its caller gives up. Otherwise each in a queue would begin one anew.
        let link =
            tokio::spawn(async move { Ok(Link::new(pool.acquire().await?, place, timeout)) });
        link.await.map_err(|_| StoreError::Closed)?
    }

    pub async fn close(&self) {
        self.pool.close().await;
    }
}

fn pool(options: &PgConnectOptions, settings: &DatabaseSettings) -> PgPool {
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

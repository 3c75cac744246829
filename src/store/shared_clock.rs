//! Keeps this instance's time in step with the database server's.

use std::time::Duration;

use super::{Result, Store, dialect::Dialect, query};
use crate::clock;

const BETWEEN_READINGS: Duration = Duration::from_secs(1);

impl Store {
    pub async fn set_clock(&self) -> Result<()> {
        // SQLite runs in this process, and has no other clock to offer.
        if self.pool.dialect() == Dialect::Sqlite {
            return Ok(());
        }
        let select = "SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint AS now";
        clock::follow(async { self.read(query(select, [])).await?[0].get("now") }).await
    }

    pub async fn keep_clock_set(&self) {
        loop {
            tokio::time::sleep(BETWEEN_READINGS).await;
            // Time runs on from the last reading, and other work reports the outage.
            let _ = self.set_clock().await;
        }
    }
}

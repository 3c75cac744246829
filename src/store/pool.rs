//! Where connections come from, for either database.

use std::{fs::File, sync::Arc, time::Duration};

use super::{
    Result,
    connection::Connection,
    dialect::Dialect,
    postgres,
    sqlite::{self, DatabaseFile, Lender},
};
use crate::config::{DatabaseSettings, DatabaseUrl};

/// How long one statement waits for a lock. It is short because a batch waits as a whole; whoever
/// runs out of it tries again alone, holding no connection in between.
pub const LOCK_WAIT: Duration = Duration::from_millis(50);
/// More than this only add threads and page caches.
const SQLITE_READERS: u32 = 4;
/// They share a commit. More would keep a batch or a claim waiting for too long.
const SQLITE_ACCEPTED_WRITERS: usize = 24;

pub const UNREACHABLE: &str = "cannot open the database of database.url";
pub const UNMIGRATED: &str = "cannot migrate the database";

#[derive(Clone)]
pub enum Pool {
    Postgres(postgres::Lender),
    Sqlite {
        readers: Arc<Lender>,
        writer: Arc<Lender>,
    },
}

impl Pool {
    pub fn new(settings: &DatabaseSettings) -> Pool {
        match &settings.url {
            DatabaseUrl::Postgres(options) => {
                Pool::Postgres(postgres::Lender::new(options, settings))
            }
            DatabaseUrl::Sqlite(path) => {
                let file = Arc::new(DatabaseFile::at(path));
                Pool::Sqlite {
                    readers: Lender::of_readers(
                        &file,
                        settings.max_connections.min(SQLITE_READERS),
                    ),
                    writer: Lender::of_the_writer(&file),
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
        Ok(match self {
            Pool::Postgres(pool) => Connection::Postgres(pool.lend().await?),
            Pool::Sqlite { readers, .. } => Connection::Sqlite(readers.lend().await?),
        })
    }

    pub async fn writer(&self) -> Result<Connection> {
        Ok(match self {
            Pool::Postgres(pool) => Connection::Postgres(pool.lend().await?),
            Pool::Sqlite { writer, .. } => Connection::Sqlite(writer.lend().await?),
        })
    }

    /// How many unbatched writes of accepted work may hold a connection or be waiting for one.
    pub fn accepted_writers_at_once(&self) -> usize {
        match self {
            Pool::Postgres(pool) => pool.size(),
            Pool::Sqlite { .. } => SQLITE_ACCEPTED_WRITERS,
        }
    }

    /// Whether enough is left for everybody else if one user keeps a writing connection.
    pub fn can_spare_a_writer(&self) -> bool {
        matches!(self, Pool::Postgres(pool) if pool.size() > 2)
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

/// Brings the schema up to date. For SQLite it returns the lock that keeps other servers out.
pub async fn migrate(settings: &DatabaseSettings) -> anyhow::Result<Option<File>> {
    let timeout = settings.timeout;
    match &settings.url {
        DatabaseUrl::Postgres(options) => postgres::migrate(options, timeout).await.map(|()| None),
        DatabaseUrl::Sqlite(file) => sqlite::migrate(file, timeout).await.map(Some),
    }
}

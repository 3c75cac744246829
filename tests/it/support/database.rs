//! A fresh database for each test, and SQL access to it.

use std::path::Path;
use std::sync::{Arc, Mutex};

use rusqlite::{Batch, fallible_iterator::FallibleIterator};
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};
use tempfile::TempDir;

use super::unique;

/// Clones share one database, which is removed with the last of them.
#[derive(Clone)]
pub struct Database(Arc<Owned>);

struct Owned {
    url: String,
    folder: TempDir,
    postgres_name: Option<String>,
}

fn server_url() -> String {
    std::env::var("PAYONCE_TEST_POSTGRES")
        .expect("PAYONCE_TEST_POSTGRES is not set: run this through scripts/with-postgres")
}

impl Database {
    pub async fn sqlite() -> Self {
        let folder = TempDir::new().unwrap();
        Self(Arc::new(Owned {
            url: format!("sqlite://{}", folder.path().join("test.db").display()),
            folder,
            postgres_name: None,
        }))
    }

    pub async fn postgres() -> Self {
        let name = unique("test").replace('-', "_");
        let mut server = Session::open(&server_url()).await;
        server.execute(&format!("CREATE DATABASE {name}")).await;
        let mut url = url::Url::parse(&server_url()).unwrap();
        url.set_path(&name);
        Self(Arc::new(Owned {
            url: url.into(),
            folder: TempDir::new().unwrap(),
            postgres_name: Some(name),
        }))
    }

    pub fn url(&self) -> String {
        self.0.url.clone()
    }

    pub fn is_postgres(&self) -> bool {
        self.0.postgres_name.is_some()
    }

    /// The test's scratch folder, in which the service runs.
    pub fn folder(&self) -> &Path {
        self.0.folder.path()
    }

    /// A connection of the test's own, for holding a transaction open.
    pub async fn session(&self) -> Session {
        Session::open(&self.0.url).await
    }

    /// Runs one or more statements, and returns how many rows they changed.
    pub async fn execute(&self, sql: &str) -> u64 {
        self.session().await.execute(sql).await
    }

    /// Edits rows of `operations` under a running service. `change` is what follows `SET`, and `rows`
    /// what follows `WHERE`. Their payments get a new revision, or a commit in flight would undo it.
    pub async fn rewrite(&self, change: &str, rows: &str) -> u64 {
        let mut session = self.session().await;
        let raise = format!(
            "BEGIN; UPDATE operations SET revision = revision + 1
             WHERE id IN (SELECT coalesce(payment_id, id) FROM operations WHERE {rows})"
        );
        session.execute(&raise).await;
        let edit = format!("UPDATE operations SET {change} WHERE {rows}; COMMIT");
        session.execute(&edit).await
    }

    pub async fn rewrite_all(&self, change: &str) {
        assert!(self.rewrite(change, "true").await > 0);
    }

    /// The first column of the first row, which must be a 64-bit integer.
    pub async fn number(&self, sql: &str) -> i64 {
        self.session().await.number(sql).await
    }

    /// The first column of every row, which must be text.
    pub async fn texts(&self, sql: &str) -> Vec<String> {
        self.session().await.texts(sql).await
    }

    /// `rows` is a table, with a `WHERE` clause if wanted.
    pub async fn count(&self, rows: &str) -> i64 {
        self.number(&format!("SELECT count(*) FROM {rows}")).await
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        let Some(name) = self.postgres_name.take() else {
            return;
        };
        // The test's own runtime cannot be blocked on from inside itself.
        let dropping = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build();
            runtime.unwrap().block_on(async {
                let mut server = Session::open(&server_url()).await;
                server
                    .execute(&format!("DROP DATABASE {name} WITH (FORCE)"))
                    .await;
            });
        });
        dropping.join().ok();
    }
}

pub enum Session {
    Sqlite(Arc<Mutex<rusqlite::Connection>>),
    Postgres(PgConnection),
}

fn statement(sql: &str) -> sqlx::RawSql {
    sqlx::raw_sql(AssertSqlSafe(sql.to_owned()))
}

/// A wait for SQLite's lock must not stop the test's own servers.
async fn blocking<T: Send + 'static>(
    connection: &Arc<Mutex<rusqlite::Connection>>,
    sql: &str,
    job: impl FnOnce(&rusqlite::Connection, &str) -> rusqlite::Result<T> + Send + 'static,
) -> rusqlite::Result<T> {
    let (connection, sql) = (connection.clone(), sql.to_owned());
    let job = tokio::task::spawn_blocking(move || job(&connection.lock().unwrap(), &sql));
    job.await.unwrap()
}

impl Session {
    pub async fn open(url: &str) -> Self {
        match url.strip_prefix("sqlite://") {
            Some(file) => {
                let existing = rusqlite::OpenFlags::SQLITE_OPEN_READ_WRITE;
                let connection = rusqlite::Connection::open_with_flags(file, existing);
                Self::Sqlite(Arc::new(connection.unwrap().into()))
            }
            None => Self::Postgres(PgConnection::connect(url).await.unwrap()),
        }
    }

    pub async fn try_execute(&mut self, sql: &str) -> anyhow::Result<u64> {
        Ok(match self {
            Self::Postgres(it) => statement(sql).execute(it).await?.rows_affected(),
            Self::Sqlite(it) => {
                blocking(it, sql, |it, sql| {
                    let before = it.total_changes();
                    it.execute_batch(sql)?;
                    Ok(it.total_changes() - before)
                })
                .await?
            }
        })
    }

    pub async fn execute(&mut self, sql: &str) -> u64 {
        self.try_execute(sql).await.expect(sql)
    }

    pub async fn number(&mut self, sql: &str) -> i64 {
        self.first_column(sql).await[0]
    }

    pub async fn texts(&mut self, sql: &str) -> Vec<String> {
        self.first_column(sql).await
    }

    async fn first_column<T>(&mut self, sql: &str) -> Vec<T>
    where
        T: rusqlite::types::FromSql + Send + 'static,
        T: sqlx::Type<sqlx::Postgres> + for<'r> sqlx::Decode<'r, sqlx::Postgres>,
    {
        match self {
            Self::Postgres(it) => {
                let rows = statement(sql).fetch_all(it).await.expect(sql);
                rows.iter().map(|row| row.get(0)).collect()
            }
            Self::Sqlite(it) => {
                let rows = blocking(it, sql, |it, sql| {
                    let (mut statements, mut column) = (Batch::new(it, sql), Vec::new());
                    while let Some(mut statement) = statements.next()? {
                        for value in statement.query_map([], |row| row.get(0))? {
                            column.push(value?);
                        }
                    }
                    Ok(column)
                });
                rows.await.expect(sql)
            }
        }
    }
}

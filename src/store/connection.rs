//! One way to run a statement and read its rows, on either database.

use std::{borrow::Cow, future::ready, str::FromStr, sync::Arc};

use futures_util::TryStreamExt;
use sqlx::{
    Arguments, AssertSqlSafe, Executor, IntoArguments, Postgres, Row as _, Sqlite,
    SqliteConnection,
    error::BoxDynError,
    pool::PoolConnection,
    postgres::{PgArguments, PgRow},
    sqlite::{SqliteArguments, SqliteRow},
};
use tokio::sync::OwnedMutexGuard;

use super::{Result, StoreError, dialect::Dialect};
use crate::domain::Time;

/// Every column is text or a 64-bit integer. A list is an array on PostgreSQL and JSON on SQLite.
pub enum Value<'a> {
    Int(Option<i64>),
    Text(Option<Cow<'a, str>>),
    Ints(Vec<Option<i64>>),
    Texts(Vec<Option<Cow<'a, str>>>),
}

/// SQL that holds only our own text. Whatever comes from outside is bound.
pub struct Query<'a> {
    pub sql: Arc<str>,
    pub values: Vec<Value<'a>>,
}

pub fn query<'a, const N: usize>(sql: impl Into<Arc<str>>, values: [Value<'a>; N]) -> Query<'a> {
    Query {
        sql: sql.into(),
        values: values.into(),
    }
}

type Bound<D> = sqlx::query::Query<'static, D, <D as sqlx::Database>::Arguments>;

impl Query<'_> {
    fn on_postgres(&self) -> Bound<Postgres> {
        self.bound(|arguments: &mut PgArguments, value| match value {
            Value::Int(int) => arguments.add(int),
            Value::Text(text) => arguments.add(text),
            Value::Ints(ints) => arguments.add(ints),
            Value::Texts(texts) => arguments.add(texts),
        })
    }

    fn on_sqlite(&self) -> Bound<Sqlite> {
        self.bound(|arguments: &mut SqliteArguments, value| match value {
            Value::Int(int) => arguments.add(int),
            Value::Text(text) => arguments.add(text.as_deref()),
            Value::Ints(ints) => arguments.add(serde_json::json!(ints).to_string()),
            Value::Texts(texts) => arguments.add(serde_json::json!(texts).to_string()),
        })
    }

    fn bound<D: sqlx::Database<Arguments: IntoArguments<D>>>(
        &self,
        add: impl Fn(&mut D::Arguments, &Value) -> std::result::Result<(), BoxDynError>,
    ) -> Bound<D> {
        let mut arguments = D::Arguments::default();
        arguments.reserve(self.values.len(), 0);
        for value in &self.values {
            add(&mut arguments, value).expect("text and integers can be encoded");
        }
        sqlx::query_with(AssertSqlSafe(self.sql.clone()), arguments)
    }
}

pub struct Connection {
    link: Link,
    in_statement: bool,
    in_transaction: bool,
    begins_with_next_write: bool,
}

pub enum Link {
    Postgres(PoolConnection<Postgres>),
    Sqlite(SqliteLink),
}

pub enum SqliteLink {
    Reader(PoolConnection<Sqlite>),
    /// It is open while it is lent.
    Writer(OwnedMutexGuard<Option<SqliteConnection>>),
}

impl SqliteLink {
    fn open(&mut self) -> &mut SqliteConnection {
        match self {
            SqliteLink::Reader(reader) => reader,
            SqliteLink::Writer(writer) => writer.as_mut().expect("it is open while it is lent"),
        }
    }
}

pub enum Row {
    Postgres(PgRow),
    Sqlite(SqliteRow),
}

impl Connection {
    pub fn new(link: Link) -> Connection {
        Connection {
            link,
            in_statement: false,
            in_transaction: false,
            begins_with_next_write: false,
        }
    }

    pub fn dialect(&self) -> Dialect {
        match self.link {
            Link::Postgres(_) => Dialect::Postgres,
            Link::Sqlite(_) => Dialect::Sqlite,
        }
    }

    /// Runs the statement to its end, so outside a transaction a failed commit is an error here.
    pub async fn run(&mut self, query: &Query<'_>) -> Result<Vec<Row>> {
        self.start(query);
        let rows = match &mut self.link {
            Link::Postgres(link) => {
                let rows = query.on_postgres().fetch_all(&mut **link).await;
                rows.map(|rows| rows.into_iter().map(Row::Postgres).collect())
            }
            Link::Sqlite(link) => {
                let rows = query.on_sqlite().fetch_all(link.open()).await;
                rows.map(|rows| rows.into_iter().map(Row::Sqlite).collect())
            }
        };
        self.end(rows)
    }

    /// Runs the statement, and says how many rows it wrote.
    pub async fn count(&mut self, mut query: Query<'_>) -> Result<usize> {
        self.start(&query);
        if std::mem::take(&mut self.begins_with_next_write) {
            query.sql = format!("BEGIN; {}", query.sql).into();
        }
        let last = |_, count| ready(Ok(count));
        let count = match &mut self.link {
            Link::Postgres(link) => {
                let counts = link.execute_many(query.on_postgres());
                counts
                    .map_ok(|it| it.rows_affected())
                    .try_fold(0, last)
                    .await
            }
            Link::Sqlite(link) => {
                let counts = link.open().execute_many(query.on_sqlite());
                counts
                    .map_ok(|it| it.rows_affected())
                    .try_fold(0, last)
                    .await
            }
        };
        Ok(self.end(count)? as usize)
    }

    fn start(&mut self, query: &Query<'_>) {
        tracing::trace!(sql = &*query.sql, "statement");
        self.in_statement = true;
    }

    fn end<T>(&mut self, result: sqlx::Result<T>) -> Result<T> {
        self.in_statement = !matches!(result, Ok(_) | Err(sqlx::Error::Database(_)));
        Ok(result?)
    }

    pub async fn begin(&mut self) -> Result<()> {
        let was_left_open = std::mem::replace(&mut self.in_transaction, true);
        let begun = self.run(&query(self.dialect().begin(), [])).await;
        self.in_transaction = begun.is_ok() || was_left_open;
        begun.map(drop)
    }

    /// SQLite runs on another thread, and each trip there costs as much as several rows. So
    /// `BEGIN` travels with the next `count`, which then takes the write lock.
    pub fn begin_with_next_write(&mut self) {
        (self.begins_with_next_write, self.in_transaction) = (true, true);
    }

    /// Likewise, `COMMIT` travels with the last of `queries`. An error stops what follows it.
    pub async fn commit_with(&mut self, mut queries: Vec<Query<'_>>) -> Result<()> {
        let Some(last) = queries.last_mut() else {
            return self.finish(Ok(())).await;
        };
        last.sql = format!("{}; COMMIT", last.sql).into();
        for query in &queries {
            if let Err(error) = self.run(query).await {
                return self.finish(Err(error)).await;
            }
        }
        self.in_transaction = false;
        Ok(())
    }

    /// Commits if the transaction's work succeeded, and rolls back if not.
    pub async fn finish<T>(&mut self, work: Result<T>) -> Result<T> {
        let end = if work.is_ok() { "COMMIT" } else { "ROLLBACK" };
        let ended = self.run(&query(end, [])).await;
        self.in_transaction = ended.is_err();
        let value = work?;
        ended.map(|_| value)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // Abandoned halfway, by a timeout or a broken socket: the next user must not inherit that.
        if self.in_statement || self.in_transaction {
            match &mut self.link {
                Link::Postgres(link) => link.close_on_drop(),
                Link::Sqlite(SqliteLink::Reader(link)) => link.close_on_drop(),
                Link::Sqlite(SqliteLink::Writer(link)) => **link = None,
            }
        }
    }
}

impl Row {
    pub fn get<T: FromColumn>(&self, column: &str) -> Result<T> {
        let missing = || StoreError::Unreadable(format!("{column} is NULL"));
        self.optional(column)?.ok_or_else(missing)
    }

    pub fn optional<T: FromColumn>(&self, column: &str) -> Result<Option<T>> {
        T::read(self, column)
    }

    /// A column that holds the name of an enum's variant.
    pub fn named<T: FromStr>(&self, column: &str) -> Result<T> {
        let unknown = |_| StoreError::Unreadable(format!("{column} has an unknown value"));
        self.get::<String>(column)?.parse().map_err(unknown)
    }

    pub fn optional_named<T: FromStr>(&self, column: &str) -> Result<Option<T>> {
        let present = self.optional::<String>(column)?;
        present.map(|_| self.named(column)).transpose()
    }
}

pub trait FromColumn: Sized {
    fn read(row: &Row, column: &str) -> Result<Option<Self>>;
}

macro_rules! from_column {
    ($($type:ty: $stored:ty => $convert:expr;)*) => {$(
        impl FromColumn for $type {
            fn read(row: &Row, column: &str) -> Result<Option<Self>> {
                let stored: Option<$stored> = match row {
                    Row::Postgres(row) => row.try_get(column)?,
                    Row::Sqlite(row) => row.try_get(column)?,
                };
                Ok(stored.map($convert))
            }
        }
    )*};
}

from_column! {
    String: String => std::convert::identity;
    i64: i64 => std::convert::identity;
    u32: i64 => |int| int as u32;
    bool: i64 => |int| int != 0;
    Time: i64 => Time;
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Value<'a> {
        Value::Text(Some(text.into()))
    }
}

impl<'a> From<&'a String> for Value<'a> {
    fn from(text: &'a String) -> Value<'a> {
        text.as_str().into()
    }
}

impl From<String> for Value<'_> {
    fn from(text: String) -> Self {
        Value::Text(Some(text.into()))
    }
}

impl<'a> From<Option<&'a str>> for Value<'a> {
    fn from(text: Option<&'a str>) -> Value<'a> {
        Value::Text(text.map(Into::into))
    }
}

impl<'a> From<&'a [String]> for Value<'a> {
    fn from(texts: &'a [String]) -> Value<'a> {
        Value::Texts(texts.iter().map(|text| Some(text.into())).collect())
    }
}

impl From<usize> for Value<'_> {
    fn from(count: usize) -> Self {
        Value::Int(Some(count as i64))
    }
}

impl From<Time> for Value<'_> {
    fn from(time: Time) -> Self {
        Some(time).into()
    }
}

impl From<Option<Time>> for Value<'_> {
    fn from(time: Option<Time>) -> Self {
        Value::Int(time.map(|time| time.0))
    }
}

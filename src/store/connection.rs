//! One way to run a statement and read its rows, on either database.

use std::{borrow::Cow, str::FromStr, sync::Arc};

use sqlx::{
    AssertSqlSafe, Postgres, Row as _, Sqlite, pool::PoolConnection, postgres::PgRow,
    sqlite::SqliteRow,
};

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
        let statement = sqlx::query(AssertSqlSafe(self.sql.clone()));
        (self.values.iter()).fold(statement, |statement, value| match value {
            Value::Int(int) => statement.bind(int),
            Value::Text(text) => statement.bind(text),
            Value::Ints(ints) => statement.bind(ints),
            Value::Texts(texts) => statement.bind(texts),
        })
    }

    fn on_sqlite(&self) -> Bound<Sqlite> {
        let statement = sqlx::query(AssertSqlSafe(self.sql.clone()));
        (self.values.iter()).fold(statement, |statement, value| match value {
            Value::Int(int) => statement.bind(int),
            Value::Text(text) => statement.bind(text.as_deref()),
            Value::Ints(ints) => statement.bind(serde_json::json!(ints).to_string()),
            Value::Texts(texts) => statement.bind(serde_json::json!(texts).to_string()),
        })
    }
}

pub struct Connection {
    link: Link,
    in_statement: bool,
    in_transaction: bool,
}

pub enum Link {
    Postgres(PoolConnection<Postgres>),
    Sqlite(PoolConnection<Sqlite>),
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
                let rows = query.on_sqlite().fetch_all(&mut **link).await;
                rows.map(|rows| rows.into_iter().map(Row::Sqlite).collect())
            }
        };
        self.end(rows)
    }

    /// Runs the statement, and says how many rows it wrote.
    pub async fn count(&mut self, query: &Query<'_>) -> Result<usize> {
        self.start(query);
        let count = match &mut self.link {
            Link::Postgres(link) => {
                let done = query.on_postgres().execute(&mut **link).await;
                done.map(|done| done.rows_affected())
            }
            Link::Sqlite(link) => {
                let done = query.on_sqlite().execute(&mut **link).await;
                done.map(|done| done.rows_affected())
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
                Link::Sqlite(link) => link.close_on_drop(),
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

//! The one write path: any number of rows, each with its history and events.
//!
//! A new row is written unless a unique constraint refuses it, and a changed row only if nobody
//! has written it since it was read. History and events follow the rows that were written.

mod postgres;
mod sqlite;

use std::sync::Arc;

use super::{
    Result, Value,
    columns::{CHANGING, Column, EVENTS, FIXED, HISTORY, RELEASED},
    connection::Connection,
    dialect::Dialect,
};
use crate::domain::{Operation, Write};

/// Says of each of `writes` whether it was written. No two may be for one row.
/// On SQLite this takes several statements, so it must run in a transaction.
pub async fn write(connection: &mut Connection, writes: Vec<Arc<Write>>) -> Result<Vec<bool>> {
    match connection {
        Connection::Postgres(link) => postgres::write(link, &writes).await,
        Connection::Sqlite(link) => link.work(move |open| sqlite::write(open, &writes)).await,
    }
}

/// `write`, committed.
pub async fn commit(connection: &mut Connection, writes: Vec<Arc<Write>>) -> Result<Vec<bool>> {
    match connection {
        Connection::Postgres(link) => postgres::write(link, &writes).await,
        Connection::Sqlite(link) => link.work(move |open| sqlite::commit(open, &writes)).await,
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Step {
    Row(Manner),
    History,
    Events,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Manner {
    /// An update of a row that does not hold its order.
    Release,
    Update,
    Insert,
}

type Columns<T> = &'static [&'static [Column<T>]];

impl Manner {
    const ALL: [Manner; 3] = [Manner::Release, Manner::Update, Manner::Insert];

    fn of(write: &Write) -> Manner {
        match (write.is_new(), write.row.holds_order()) {
            (true, _) => Manner::Insert,
            (false, true) => Manner::Update,
            (false, false) => Manner::Release,
        }
    }

    fn columns(self) -> Columns<Operation> {
        match self {
            Manner::Release => &[CHANGING, RELEASED],
            Manner::Update => &[CHANGING],
            Manner::Insert => &[CHANGING, RELEASED, FIXED],
        }
    }
}

impl Step {
    /// Each column's name, and its type on PostgreSQL.
    fn columns(self) -> Vec<(&'static str, &'static str)> {
        fn described<T>(columns: Columns<T>) -> Vec<(&'static str, &'static str)> {
            let describe = |column: &Column<T>| match column {
                Column::Text(name, _) => (*name, "text"),
                Column::Int(name, _) => (*name, "bigint"),
            };
            columns.iter().copied().flatten().map(describe).collect()
        }
        match self {
            Step::Row(manner) => described(manner.columns()),
            Step::History => described(&[HISTORY]),
            Step::Events => described(&[EVENTS]),
        }
    }

    /// The statement. `cells` says where each column's value is, `from` names any table that they
    /// come from, and `only` narrows its history and events.
    fn sql(self, dialect: Dialect, cells: &[String], from: &str, only: &str) -> String {
        let names: Vec<_> = self.columns().into_iter().map(|(name, _)| name).collect();
        let insert = |table| {
            let (names, cells) = (names.join(", "), cells.join(", "));
            format!(
                "INSERT INTO {table} ({names}) {}",
                dialect.row_of(&cells, from)
            )
        };
        match self {
            Step::History => format!("{} {only}", insert("history")),
            Step::Events => format!("{} {only}", insert("events")),
            Step::Row(Manner::Insert) => insert("operations") + " ON CONFLICT DO NOTHING",
            Step::Row(Manner::Update | Manner::Release) => {
                let assign = |(name, cell)| format!("{name} = {cell}");
                let assignments: Vec<_> = names.iter().zip(cells).skip(1).map(assign).collect();
                format!(
                    "UPDATE operations SET {} {from} WHERE id {} AND {} - revision = 1",
                    assignments.join(", "),
                    dialect.probes_for(&cells[0]),
                    cells[1],
                )
            }
        }
    }
}

fn cells<T>(columns: Columns<T>, item: &T) -> impl Iterator<Item = Value<'_>> {
    columns
        .iter()
        .copied()
        .flatten()
        .map(|column| match column {
            Column::Text(_, get) => Value::Text(get(item)),
            Column::Int(_, get) => Value::Int(get(item)),
        })
}

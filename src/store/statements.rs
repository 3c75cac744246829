//! The one write path: any number of rows, each with its history and events.
//!
//! A new row is written unless a unique constraint refuses it, and a changed row only if nobody
//! has written it since it was read. History and events follow the rows that were written.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, LazyLock, Mutex},
};

use super::{
    Result,
    columns::{CHANGING, Column, EVENTS, FIXED, HISTORY},
    connection::{Connection, Query, Value},
    dialect::Dialect,
};
use crate::domain::{Operation, Write};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Step {
    Insert,
    Update,
    History,
    Events,
}

impl Step {
    fn columns(self) -> Vec<(&'static str, &'static str)> {
        fn described<T>(column: &Column<T>) -> (&'static str, &'static str) {
            match column {
                Column::Text(name, _) => (name, "text"),
                Column::Int(name, _) => (name, "bigint"),
            }
        }
        match self {
            Step::Insert => CHANGING.iter().chain(FIXED).map(described).collect(),
            Step::Update => CHANGING.iter().map(described).collect(),
            Step::History => HISTORY.iter().map(described).collect(),
            Step::Events => EVENTS.iter().map(described).collect(),
        }
    }

    /// The statement, over a table `given` whose column number `n` is called `columnN`.
    fn sql(self, dialect: Dialect, given: &str, only: &str) -> String {
        let names: Vec<_> = self.columns().into_iter().map(|(name, _)| name).collect();
        let insert = |table| {
            let names = names.join(", ");
            format!("INSERT INTO {table} ({names}) SELECT * FROM {given} WHERE {only}")
        };
        match self {
            Step::Insert => insert("operations") + " ON CONFLICT DO NOTHING RETURNING id",
            Step::History => insert("history"),
            Step::Events => insert("events"),
            Step::Update => {
                let assign = |(n, name)| format!("{name} = column{n}");
                let assignments: Vec<_> = (1..).zip(&names).skip(1).map(assign).collect();
                format!(
                    "UPDATE operations SET {} FROM {given}
                     WHERE id {} AND column2 - revision = 1 RETURNING id",
                    assignments.join(", "),
                    dialect.probes_for("column1"),
                )
            }
        }
    }
}

/// Returns the ids of the rows that were written. No two of `writes` may be for one row.
/// On SQLite this takes several statements, so it must run in a transaction.
pub async fn write(connection: &mut Connection, writes: &[&Write]) -> Result<HashSet<String>> {
    match connection.dialect() {
        Dialect::Postgres => write_in_one_statement(connection, writes).await,
        Dialect::Sqlite => write_step_by_step(connection, writes).await,
    }
}

/// `write`, committed.
pub async fn commit(connection: &mut Connection, writes: &[&Write]) -> Result<HashSet<String>> {
    if connection.dialect() == Dialect::Postgres {
        return write(connection, writes).await;
    }
    connection.begin().await?;
    let written = write(connection, writes).await;
    connection.finish(written).await
}

fn rows<'a>(writes: &[&'a Write], new: bool) -> Vec<&'a Operation> {
    let chosen = writes.iter().filter(|write| write.is_new() == new);
    chosen.map(|write| &write.row).collect()
}

/// PostgreSQL: each column travels as an array, so one round trip carries the whole batch.
async fn write_in_one_statement(
    connection: &mut Connection,
    writes: &[&Write],
) -> Result<HashSet<String>> {
    let (mut steps, mut values) = (Vec::new(), Vec::new());
    let mut add = |step, count: usize, arrays| {
        if count > 0 {
            steps.push((step, 0));
            values.extend::<Vec<_>>(arrays);
        }
    };
    let (new, changed) = (rows(writes, true), rows(writes, false));
    let history: Vec<_> = writes.iter().flat_map(|write| &write.history).collect();
    let events: Vec<_> = writes.iter().flat_map(|write| &write.events).collect();
    add(Step::Insert, new.len(), arrays(&[CHANGING, FIXED], &new));
    add(Step::Update, changed.len(), arrays(&[CHANGING], &changed));
    add(Step::History, history.len(), arrays(&[HISTORY], &history));
    add(Step::Events, events.len(), arrays(&[EVENTS], &events));
    let sql = cached(steps, postgres_sql);
    let written = connection.run(&Query { sql, values }).await?;
    written.iter().map(|row| row.get("id")).collect()
}

fn arrays<'a, T>(columns: &[&[Column<T>]], items: &[&'a T]) -> Vec<Value<'a>> {
    let array = |column: &Column<T>| match column {
        Column::Text(_, get) => Value::Texts(items.iter().map(|item| get(item)).collect()),
        Column::Int(_, get) => Value::Ints(items.iter().map(|item| get(item)).collect()),
    };
    columns.iter().copied().flatten().map(array).collect()
}

fn postgres_sql(steps: &[(Step, usize)]) -> String {
    let (mut parts, mut written, mut parameter) = (Vec::new(), Vec::new(), 0);
    for (number, (step, _)) in steps.iter().enumerate() {
        let (mut arrays, mut names) = (Vec::new(), Vec::new());
        for (_, sql_type) in step.columns() {
            parameter += 1;
            arrays.push(format!("${parameter}::{sql_type}[]"));
            names.push(format!("column{}", arrays.len()));
        }
        let given = format!(
            "unnest({}) AS given ({})",
            arrays.join(", "),
            names.join(", ")
        );
        let only = match step {
            Step::Insert | Step::Update => {
                written.push(format!("SELECT id FROM step{number}"));
                "true".to_owned()
            }
            Step::History | Step::Events => format!("column1 IN ({})", written.join(" UNION ALL ")),
        };
        let sql = step.sql(Dialect::Postgres, &given, &only);
        parts.push(format!("step{number} AS ({sql})"));
    }
    format!("WITH {} {}", parts.join(", "), written.join(" UNION ALL "))
}

/// SQLite: a statement for each step, with the rows as `VALUES`.
async fn write_step_by_step(
    connection: &mut Connection,
    writes: &[&Write],
) -> Result<HashSet<String>> {
    let mut written = HashSet::new();
    let updates = listed(Step::Update, &[CHANGING], &rows(writes, false));
    let inserts = listed(Step::Insert, &[CHANGING, FIXED], &rows(writes, true));
    for query in updates.iter().chain(&inserts) {
        for row in connection.run(query).await? {
            written.insert(row.get("id")?);
        }
    }
    let kept = || {
        writes
            .iter()
            .filter(|write| written.contains(&write.row.id))
    };
    let history: Vec<_> = kept().flat_map(|write| &write.history).collect();
    let events: Vec<_> = kept().flat_map(|write| &write.events).collect();
    let history = listed(Step::History, &[HISTORY], &history);
    let events = listed(Step::Events, &[EVENTS], &events);
    for query in history.iter().chain(&events) {
        connection.run(query).await?;
    }
    Ok(written)
}

fn listed<'a, T>(step: Step, columns: &[&[Column<T>]], items: &[&'a T]) -> Vec<Query<'a>> {
    let statement = |items: &[&'a T]| {
        let cells = |item: &&'a T| {
            let item = *item;
            columns
                .iter()
                .copied()
                .flatten()
                .map(move |column| match column {
                    Column::Text(_, get) => Value::Text(get(item)),
                    Column::Int(_, get) => Value::Int(get(item)),
                })
        };
        // Few sizes keep the prepared statements few. The rows left unbound are NULL, and skipped.
        let size = match items.len() {
            few @ ..=8 => few.next_power_of_two(),
            many => many.next_multiple_of(8),
        };
        Query {
            sql: cached(vec![(step, size)], sqlite_sql),
            values: items.iter().flat_map(cells).collect(),
        }
    };
    items.chunks(48).map(statement).collect()
}

fn sqlite_sql(shape: &[(Step, usize)]) -> String {
    let (step, size) = shape[0];
    let row = format!("({})", vec!["?"; step.columns().len()].join(","));
    let given = format!("(VALUES {})", vec![row; size].join(","));
    step.sql(Dialect::Sqlite, &given, "column1 IS NOT NULL")
}

/// Steps, each with its number of rows where the text depends on that.
type Shape = Vec<(Step, usize)>;

fn cached(shape: Shape, build: fn(&[(Step, usize)]) -> String) -> Arc<str> {
    static TEXTS: LazyLock<Mutex<HashMap<Shape, Arc<str>>>> = LazyLock::new(Mutex::default);
    let mut texts = TEXTS.lock().expect("building SQL does not panic");
    let text = texts
        .entry(shape)
        .or_insert_with_key(|shape| build(shape).into());
    text.clone()
}

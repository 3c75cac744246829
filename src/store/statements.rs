//! The one write path: any number of rows, each with its history and events.
//!
//! A new row is written unless a unique constraint refuses it, and a changed row only if nobody
//! has written it since it was read. History and events follow the rows that were written.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, LazyLock, Mutex},
};

use super::{
    Result, StoreError,
    columns::{CHANGING, Column, EVENTS, FIXED, HISTORY, RELEASED},
    connection::{Connection, Query, Value},
    dialect::Dialect,
};
use crate::domain::{Operation, Write};

/// On SQLite, which takes a parameter for each cell.
const ROWS_IN_A_STATEMENT: usize = 48;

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

/// Steps, each with its number of rows where the text depends on that.
type Shape = Vec<(Step, usize)>;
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

    fn rows<'a>(self, writes: &[&'a Write]) -> Vec<&'a Operation> {
        let chosen = writes.iter().filter(|write| Manner::of(write) == self);
        chosen.map(|write| &write.row).collect()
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

    /// The statement, over a table `given` whose column number `n` is called `columnN`.
    fn sql(self, dialect: Dialect, given: &str, only: &str) -> String {
        let names: Vec<_> = self.columns().into_iter().map(|(name, _)| name).collect();
        let or_fail = dialect.or_fail();
        let insert = |table| {
            let names = names.join(", ");
            format!("INSERT {or_fail} INTO {table} ({names}) SELECT * FROM {given} WHERE {only}")
        };
        match self {
            Step::History => insert("history"),
            Step::Events => insert("events"),
            Step::Row(Manner::Insert) => insert("operations") + " ON CONFLICT DO NOTHING",
            Step::Row(Manner::Update | Manner::Release) => {
                let assign = |(n, name)| format!("{name} = column{n}");
                let assignments: Vec<_> = (1..).zip(&names).skip(1).map(assign).collect();
                format!(
                    "UPDATE {or_fail} operations SET {} FROM {given}
                     WHERE id {} AND column2 - revision = 1",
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
        Dialect::Sqlite => {
            let written = write_rows(connection, writes, 1).await?;
            for query in history_and_events(writes, &written) {
                connection.run(&query).await?;
            }
            Ok(written)
        }
    }
}

/// `write`, committed.
pub async fn commit(connection: &mut Connection, writes: &[&Write]) -> Result<HashSet<String>> {
    if connection.dialect() == Dialect::Postgres {
        return write(connection, writes).await;
    }
    let mut attempt = async |at_once| {
        connection.begin_with_next_write();
        let written = match write_rows(connection, writes, at_once).await {
            Ok(written) => written,
            failed => return connection.finish(failed).await,
        };
        connection
            .commit_with(history_and_events(writes, &written))
            .await?;
        Ok(written)
    };
    match attempt(ROWS_IN_A_STATEMENT).await {
        Err(StoreError::Conflict) => attempt(1).await,
        written => written,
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

/// PostgreSQL: one round trip carries the whole batch.
async fn write_in_one_statement(
    connection: &mut Connection,
    writes: &[&Write],
) -> Result<HashSet<String>> {
    let mut statement = Statement::default();
    for manner in Manner::ALL {
        statement.add(Step::Row(manner), manner.columns(), &manner.rows(writes));
    }
    let history: Vec<_> = writes.iter().flat_map(|write| &write.history).collect();
    let events: Vec<_> = writes.iter().flat_map(|write| &write.events).collect();
    statement.add(Step::History, &[HISTORY], &history);
    statement.add(Step::Events, &[EVENTS], &events);
    let (sql, values) = (cached(statement.shape, postgres_sql), statement.values);
    let written = connection.run(&Query { sql, values }).await?;
    written.iter().map(|row| row.get("id")).collect()
}

#[derive(Default)]
struct Statement<'a> {
    shape: Shape,
    values: Vec<Value<'a>>,
}

impl<'a> Statement<'a> {
    /// Each column travels as an array. Unpacking those is most of the cost of a lone row, so that
    /// goes as it is.
    fn add<T>(&mut self, step: Step, columns: Columns<T>, items: &[&'a T]) {
        let array = |column: &Column<T>| match column {
            Column::Text(_, get) => Value::Texts(items.iter().map(|item| get(item)).collect()),
            Column::Int(_, get) => Value::Ints(items.iter().map(|item| get(item)).collect()),
        };
        match items {
            [] => return,
            [lone] => self.values.extend(cells(columns, lone)),
            _ => (self.values).extend(columns.iter().copied().flatten().map(array)),
        }
        self.shape.push((step, items.len().min(2)));
    }
}

fn postgres_sql(shape: &[(Step, usize)]) -> String {
    let (mut parts, mut written, mut parameter) = (Vec::new(), Vec::new(), 0);
    for (number, &(step, size)) in shape.iter().enumerate() {
        let mut cells = Vec::new();
        for (column, (_, sql_type)) in (1..).zip(step.columns()) {
            parameter += 1;
            // In FROM, `unnest` would first copy each array into a table of its own.
            cells.push(match size {
                1 => format!("${parameter}::{sql_type} AS column{column}"),
                _ => format!("unnest(${parameter}::{sql_type}[]) AS column{column}"),
            });
        }
        let given = format!("(SELECT {}) AS given", cells.join(", "));
        let sql = match step {
            Step::Row(_) => {
                written.push(format!("SELECT id FROM step{number}"));
                step.sql(Dialect::Postgres, &given, "true") + " RETURNING id"
            }
            Step::History | Step::Events => {
                let only = format!("column1 IN ({})", written.join(" UNION ALL "));
                step.sql(Dialect::Postgres, &given, &only)
            }
        };
        parts.push(format!("step{number} AS ({sql})"));
    }
    format!("WITH {} {}", parts.join(", "), written.join(" UNION ALL "))
}

/// SQLite: a statement takes up to `at_once` rows as `VALUES`. Counting the rows that it
/// wrote is far cheaper than naming them, and `Conflict` says that the count left it open which.
async fn write_rows(
    connection: &mut Connection,
    writes: &[&Write],
    at_once: usize,
) -> Result<HashSet<String>> {
    let mut written = HashSet::new();
    for manner in Manner::ALL {
        for rows in manner.rows(writes).chunks(at_once) {
            let query = listed(Step::Row(manner), manner.columns(), rows);
            match connection.count(query).await? {
                0 => {}
                all if all == rows.len() => written.extend(rows.iter().map(|row| row.id.clone())),
                _ => return Err(StoreError::Conflict),
            }
        }
    }
    Ok(written)
}

fn history_and_events<'a>(writes: &[&'a Write], written: &HashSet<String>) -> Vec<Query<'a>> {
    let kept = || (writes.iter()).filter(|write| written.contains(&write.row.id));
    let history: Vec<_> = kept().flat_map(|write| &write.history).collect();
    let events: Vec<_> = kept().flat_map(|write| &write.events).collect();
    let history = history.chunks(ROWS_IN_A_STATEMENT);
    let events = events.chunks(ROWS_IN_A_STATEMENT);
    (history.map(|entries| listed(Step::History, &[HISTORY], entries)))
        .chain(events.map(|events| listed(Step::Events, &[EVENTS], events)))
        .collect()
}

fn listed<'a, T>(step: Step, columns: Columns<T>, items: &[&'a T]) -> Query<'a> {
    // Few sizes keep the prepared statements few. The rows left unbound are NULL, and skipped.
    let size = match items.len() {
        few @ ..=4 => few,
        many => many.next_multiple_of(4),
    };
    let width: usize = columns.iter().map(|part| part.len()).sum();
    let mut values = Vec::with_capacity(width * items.len());
    for item in items {
        cells(columns, item).for_each(|cell| values.push(cell));
    }
    let sql = cached(vec![(step, size)], sqlite_sql);
    Query { sql, values }
}

fn sqlite_sql(shape: &[(Step, usize)]) -> String {
    let (step, size) = shape[0];
    let row = format!("({})", vec!["?"; step.columns().len()].join(","));
    let given = format!("(VALUES {})", vec![row; size].join(","));
    step.sql(Dialect::Sqlite, &given, "column1 IS NOT NULL")
}

fn cached(shape: Shape, build: fn(&[(Step, usize)]) -> String) -> Arc<str> {
    static TEXTS: LazyLock<Mutex<HashMap<Shape, Arc<str>>>> = LazyLock::new(Mutex::default);
    let mut texts = TEXTS.lock().expect("building SQL does not panic");
    let text = texts
        .entry(shape)
        .or_insert_with_key(|shape| build(shape).into());
    text.clone()
}

//! On PostgreSQL one statement, and so one round trip, carries a whole batch.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, LazyLock, Mutex},
};

use sqlx::Row;

use super::{Columns, Manner, Step, cells};
use crate::{
    domain::Write,
    store::{
        Query, Result, Value,
        columns::{Column, EVENTS, HISTORY},
        dialect::Dialect,
        postgres::Link,
    },
};

/// Steps, each with 1 for a lone row and 2 for more.
type Shape = Vec<(Step, usize)>;

pub async fn write(link: &mut Link, writes: &[Arc<Write>]) -> Result<Vec<bool>> {
    let mut statement = Statement::default();
    for manner in Manner::ALL {
        let chosen = writes.iter().filter(|write| Manner::of(write) == manner);
        let rows: Vec<_> = chosen.map(|write| &write.row).collect();
        statement.add(Step::Row(manner), manner.columns(), &rows);
    }
    let history: Vec<_> = writes.iter().flat_map(|write| &write.history).collect();
    let events: Vec<_> = writes.iter().flat_map(|write| &write.events).collect();
    statement.add(Step::History, &[HISTORY], &history);
    statement.add(Step::Events, &[EVENTS], &events);
    let (sql, values) = (cached(statement.shape), statement.values);
    let rows = link.run(&Query { sql, values }).await?;
    let ids = rows.iter().map(|row| row.try_get(0));
    let ids: HashSet<&str> = ids.collect::<sqlx::Result<_>>()?;
    Ok((writes.iter().map(|write| ids.contains(&*write.row.id))).collect())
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

fn sql(shape: &[(Step, usize)]) -> String {
    let (mut parts, mut written, mut parameter) = (Vec::new(), Vec::new(), 0);
    for (number, &(step, size)) in shape.iter().enumerate() {
        let (mut given, mut cells) = (Vec::new(), Vec::new());
        for (column, (_, sql_type)) in (1..).zip(step.columns()) {
            parameter += 1;
            // In FROM, `unnest` would first copy each array into a table of its own.
            given.push(match size {
                1 => format!("${parameter}::{sql_type} AS column{column}"),
                _ => format!("unnest(${parameter}::{sql_type}[]) AS column{column}"),
            });
            cells.push(format!("column{column}"));
        }
        let from = format!("FROM (SELECT {}) AS given", given.join(", "));
        let only = format!("WHERE column1 IN ({})", written.join(" UNION ALL "));
        let mut sql = step.sql(Dialect::Postgres, &cells, &from, &only);
        if let Step::Row(_) = step {
            written.push(format!("SELECT id FROM step{number}"));
            sql += " RETURNING id";
        }
        parts.push(format!("step{number} AS ({sql})"));
    }
    format!("WITH {} {}", parts.join(", "), written.join(" UNION ALL "))
}

fn cached(shape: Shape) -> Arc<str> {
    static TEXTS: LazyLock<Mutex<HashMap<Shape, Arc<str>>>> = LazyLock::new(Mutex::default);
    let mut texts = TEXTS.lock().expect("building SQL does not panic");
    let text = texts
        .entry(shape)
        .or_insert_with_key(|shape| sql(shape).into());
    text.clone()
}

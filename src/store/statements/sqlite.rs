//! SQLite runs in this process, so a statement for each row costs no round trip.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock},
};

use rusqlite::{Connection, TransactionBehavior};

use super::{Columns, Manner, Step, cells};
use crate::{
    domain::Write,
    store::{
        Result,
        columns::{EVENTS, HISTORY},
        dialect::Dialect,
        sqlite::Repeated,
    },
};

static SQL: LazyLock<HashMap<Step, String>> = LazyLock::new(|| {
    let steps = Manner::ALL.map(Step::Row).into_iter();
    let sql = |step: Step| {
        let cells: Vec<_> = (1..=step.columns().len())
            .map(|n| format!("?{n}"))
            .collect();
        (step, step.sql(Dialect::Sqlite, &cells, "", ""))
    };
    steps
        .chain([Step::History, Step::Events])
        .map(sql)
        .collect()
});

pub fn commit(connection: &mut Connection, writes: &[Arc<Write>]) -> Result<Vec<bool>> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let written = write(&transaction, writes)?;
    transaction.commit()?;
    Ok(written)
}

pub fn write(connection: &Connection, writes: &[Arc<Write>]) -> Result<Vec<bool>> {
    let mut written = vec![false; writes.len()];
    for manner in Manner::ALL {
        let chosen = (writes.iter().zip(&mut written)).filter(|(it, _)| Manner::of(it) == manner);
        let (rows, flags): (Vec<_>, Vec<_>) = chosen.map(|(it, flag)| (&it.row, flag)).unzip();
        let results = each(connection, Step::Row(manner), manner.columns(), rows)?;
        (flags.into_iter().zip(results)).for_each(|(flag, result)| *flag = result);
    }
    let kept = || (writes.iter().zip(&written)).filter_map(|(it, written)| written.then_some(it));
    each(
        connection,
        Step::History,
        &[HISTORY],
        kept().flat_map(|it| &it.history).collect(),
    )?;
    each(
        connection,
        Step::Events,
        &[EVENTS],
        kept().flat_map(|it| &it.events).collect(),
    )?;
    Ok(written)
}

fn each<T>(
    connection: &Connection,
    step: Step,
    columns: Columns<T>,
    items: Vec<&T>,
) -> Result<Vec<bool>> {
    if items.is_empty() {
        return Ok(Vec::new());
    }
    let mut statement = Repeated::prepare(connection, &SQL[&step])?;
    (items
        .into_iter()
        .map(|item| statement.run(cells(columns, item))))
    .collect()
}

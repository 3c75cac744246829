//! Figures as Markdown tables, with a column for each database.

use std::fmt::Write;

use indicatif::HumanCount;
use strum::IntoEnumIterator;

use crate::check::Harm;
use crate::storm::Outcome;
use crate::tally::Fault;

pub struct Table<'a, T> {
    columns: &'a [T],
    pub text: String,
}

impl<'a, T> Table<'a, T> {
    pub fn new(title: &str, columns: &'a [T], heading: impl Fn(&T) -> String) -> Self {
        let mut table = Self {
            columns,
            text: String::new(),
        };
        table.row(title, heading);
        table.text += &format!("|---|{}\n", "--:|".repeat(columns.len()));
        table
    }

    pub fn row(&mut self, label: &str, cell: impl Fn(&T) -> String) {
        let cells: Vec<String> = self.columns.iter().map(cell).collect();
        writeln!(self.text, "| {label} | {} |", cells.join(" | "))
            .expect("a string takes any text");
    }

    pub fn count(&mut self, label: &str, cell: impl Fn(&T) -> u64) {
        self.row(label, |column| HumanCount(cell(column)).to_string());
    }
}

pub fn storms(outcomes: &[Outcome]) -> String {
    let table = |title| {
        Table::new(title, outcomes, |outcome| {
            outcome.rig.layout.database.to_string()
        })
    };

    let mut size = table("Storm");
    size.count("instances", |outcome| outcome.rig.instances.len() as u64);
    size.count("operations", |outcome| outcome.rig.api.operations.get());
    size.count("kills", |outcome| outcome.rig.tally.fired(Fault::Kill));
    size.count("payments", |outcome| outcome.verdict.payments as u64);
    size.count("refunds", |outcome| outcome.verdict.refunds as u64);
    size.count("disputes", |outcome| outcome.verdict.disputes as u64);
    size.count("events received", |outcome| outcome.verdict.events as u64);
    size.count("rows that went to review", |outcome| {
        outcome.verdict.reviews as u64
    });
    size.count(
        "rows read without a standby, and lost with the primary",
        |outcome| outcome.verdict.lost_reads as u64,
    );
    size.count("seconds of storm", |outcome| outcome.lasted.as_secs());
    size.count("seconds to settle", |outcome| {
        outcome.verdict.settled_after.as_secs_f64().ceil() as u64
    });
    size.count("peak memory of an instance, MiB", |outcome| {
        outcome.peak_megabytes
    });
    for harm in Harm::iter() {
        size.count(&format!("**{}**", harm.label()), |outcome| {
            outcome.verdict.count(harm) as u64
        });
    }

    let mut faults = table("Faults fired");
    for fault in Fault::iter() {
        faults.row(fault.name(), |outcome| {
            match outcome.rig.tally.fired(fault) {
                0 => "-".into(),
                times => HumanCount(times).to_string(),
            }
        });
    }
    format!("{}\n{}", size.text, faults.text)
}

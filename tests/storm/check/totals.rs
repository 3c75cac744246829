//! `payonce report` against the gateways' ledgers.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;

use super::{Findings, Harm};
use crate::gateway::ledger::Ledger;
use crate::rig::Rig;
use crate::rig::settings::Release;

#[derive(Deserialize)]
struct Report {
    items: Vec<Line>,
    unresolved: Vec<Value>,
}

#[derive(Deserialize)]
struct Line {
    gateway: String,
    payments: i64,
    charged: i64,
    refunded: i64,
    disputed: i64,
    net: i64,
}

/// By gateway and figure.
type Totals = BTreeMap<(String, &'static str), i64>;

/// For when everything has settled, so that no difference is a matter of time.
pub async fn judge(rig: &Rig, found: &mut Findings) -> Result<()> {
    // Wider than the clocks can have strayed.
    let [from, to] = [-48, 480].map(|hours| Timestamp::now() + SignedDuration::from_hours(hours));
    let mut command = rig.program.command(Release::Current, "report");
    let arguments = format!("--json --from {from:.0} --to {to:.0}");
    let output = command.args(arguments.split(' ')).output().await?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "payonce report failed: {complaint}"
    );
    let report: Report = serde_json::from_slice(&output.stdout)?;

    let mut differences = of_ledger(&rig.ledger.lock().unwrap());
    for it in report.items {
        let figures = [it.payments, it.charged, it.refunded, it.disputed, it.net];
        add(&mut differences, &it.gateway, figures.map(|figure| -figure));
    }
    for ((gateway, figure), more) in differences.into_iter().filter(|(_, more)| *more != 0) {
        let detail = format!("{gateway}'s ledger has {more} more in {figure}");
        found.add(Harm::FalseTotal, "", detail);
    }
    for line in report.unresolved {
        found.add(Harm::FalseTotal, "", format!("unresolved: {line}"));
    }
    Ok(())
}

fn of_ledger(ledger: &Ledger) -> Totals {
    let mut totals = Totals::new();
    for (at, charge) in ledger.accounts.iter().enumerate() {
        if charge.order().is_some() && charge.moved > 0 {
            let [charged, refunded, disputed] =
                [charge.moved, ledger.refunded(at), charge.disputed()].map(|it| it as i64);
            let figures = [
                1,
                charged,
                refunded,
                disputed,
                charged - refunded - disputed,
            ];
            add(&mut totals, charge.gateway.name, figures);
        }
    }
    totals
}

fn add(totals: &mut Totals, gateway: &str, figures: [i64; 5]) {
    let names = ["payments", "charged", "refunded", "disputed", "net"];
    for (name, figure) in names.into_iter().zip(figures) {
        *totals.entry((gateway.to_owned(), name)).or_default() += figure;
    }
}

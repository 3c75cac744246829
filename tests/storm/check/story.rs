//! For the first finding of each kind: all that every party knows of the order.

use std::fmt::Write;
use std::fs::File;
use std::io::{BufRead, BufReader};

use anyhow::Result;
use serde_json::Value;

use super::Finding;
use crate::rig::Rig;
use crate::witness::Row;

/// `findings` are sorted by kind.
pub async fn tell(
    rig: &Rig,
    findings: &[Finding],
    payments: &[Row],
    refunds: &[Row],
) -> Result<String> {
    let mut text = String::new();
    let rows = || payments.iter().rev().chain(refunds.iter().rev());
    for of_one_kind in findings.chunk_by(|a, b| a.harm == b.harm) {
        let Finding { harm, id, detail } = &of_one_kind[0];
        writeln!(text, "\n== One of the {harm}: {id} {detail}")?;
        let Some(culprit) = rows().find(|row| row.id() == id) else {
            timeline(rig, id, &mut text)?;
            continue;
        };
        for row in rows().filter(|row| row.order_id == culprit.order_id) {
            writeln!(text, "{row:?}")?;
            timeline(rig, row.id(), &mut text)?;
            if row.refund_id.is_none() {
                let history: Value = rig
                    .api
                    .get(&format!("/payments/{}/history", row.id()))
                    .await?;
                for change in history["items"].as_array().into_iter().flatten() {
                    writeln!(text, "  history: {change}")?;
                }
                log_lines(rig, row.id(), &mut text)?;
            }
        }
    }
    Ok(text)
}

fn timeline(rig: &Rig, id: &str, text: &mut String) -> Result<()> {
    let mut entries = Vec::new();
    if let Some(account) = rig.ledger.lock().unwrap().accounts.get(id) {
        entries.extend(
            account
                .diary
                .iter()
                .map(|(at, entry)| (*at, format!("gateway: {entry}"))),
        );
    }
    for seen in rig
        .witness
        .sightings
        .lock()
        .unwrap()
        .get(id)
        .into_iter()
        .flatten()
    {
        let cancelled = if seen.cancelled { ", cancelled" } else { "" };
        entries.push((
            seen.at,
            format!(
                "{:?}: {:?}{cancelled}, version {}",
                seen.source, seen.status, seen.version
            ),
        ));
    }
    entries.sort_by_key(|(at, _)| *at);
    for (at, entry) in entries.iter().take(40) {
        writeln!(text, "  {at:>7} ms  {entry}")?;
    }
    Ok(())
}

fn log_lines(rig: &Rig, id: &str, text: &mut String) -> Result<()> {
    for (number, instance) in (1..).zip(&rig.instances) {
        let lines = BufReader::new(File::open(&instance.log)?)
            .lines()
            .map_while(Result::ok);
        for line in lines.filter(|line| line.contains(id)).take(10) {
            writeln!(text, "  instance {number}: {line}")?;
        }
    }
    Ok(())
}

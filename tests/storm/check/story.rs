//! For the first finding of each kind: all that every party knows of the order.

use std::fmt::Write;
use std::fs::File;
use std::io::{BufRead, BufReader};

use anyhow::Result;
use serde_json::Value;

use super::{Books, Finding};
use crate::gateway::PROFILES;
use crate::rig::Rig;

/// `findings` are sorted by kind.
pub async fn tell(rig: &Rig, findings: &[Finding], books: &Books) -> Result<String> {
    let mut text = String::new();
    let rows = || books.rows().rev();
    for of_one_kind in findings.chunk_by(|a, b| a.harm == b.harm) {
        let Finding { harm, id, detail } = &of_one_kind[0];
        writeln!(text, "\n== {}: {id} {detail}", harm.label())?;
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
    let (ledger, testimony) = (rig.ledger.lock().unwrap(), rig.witness.testimony());
    for account in PROFILES
        .iter()
        .filter_map(|it| Some(&ledger[ledger.named(*it, id)?]))
    {
        let name = account.gateway.name;
        entries.extend((account.diary.iter()).map(|(at, entry)| (*at, format!("{name}: {entry}"))));
    }
    for seen in testimony.sightings.get(id).into_iter().flatten() {
        let cancelled = if seen.cancelled { ", cancelled" } else { "" };
        entries.push((
            seen.during.end,
            format!(
                "{:?}: {:?}{cancelled}, version {}",
                seen.source, seen.status, seen.version
            ),
        ));
    }
    entries.sort_by_key(|(at, _)| *at);
    entries.dedup_by(|later, earlier| later.1 == earlier.1);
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

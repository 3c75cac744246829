//! The stretch of time to check, as an operator types it.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use jiff::{Timestamp, ZonedDateTime, civil::DateTime, tz::TimeZone};

use crate::domain::Time;

pub struct Window {
    pub range: Range<Time>,
    /// The zone in which a bound without one was read.
    pub assumed_zone: Option<String>,
}

impl Window {
    pub fn read(from: &str, to: &str) -> Result<Window> {
        let (from, from_zone) = bound(from.trim()).context("--from")?;
        let (to, to_zone) = bound(to.trim()).context("--to")?;
        ensure!(
            from < to,
            "--to ({to}) must be later than --from ({from}). The end is left out, so for one \
             whole day give the next day's date"
        );
        Ok(Window {
            range: from..to,
            assumed_zone: from_zone.or(to_zone),
        })
    }
}

fn bound(text: &str) -> Result<(Time, Option<String>)> {
    let zoned = || text.parse::<ZonedDateTime>().map(|zoned| zoned.timestamp());
    if let Ok(exact) = text.parse::<Timestamp>().or_else(|_| zoned()) {
        return Ok((Time::at_or_after(exact), None));
    }
    // The parser would pass over a zone in brackets that it could not use above.
    let local = text.parse::<DateTime>().ok();
    let local = local.filter(|_| !text.contains('[')).with_context(|| {
        format!("{text:?} is neither a date (2026-03-01) nor a time (2026-03-01T09:00:00+09:00)")
    })?;
    let zoned = local.to_zoned_datetime(local_zone()?)?;
    let name = match zoned.time_zone().iana_name() {
        Some(name) => name.to_owned(),
        None => zoned.strftime("UTC%:z").to_string(),
    };
    Ok((Time::at_or_after(zoned.timestamp()), Some(name)))
}

fn local_zone() -> Result<TimeZone> {
    match (TimeZone::try_system(), std::env::var("TZ")) {
        (Ok(zone), _) if !zone.is_unknown() => Ok(zone),
        (_, Ok(name)) => anyhow::bail!(
            "TZ={name:?} is no zone that this machine knows: give a time with its offset"
        ),
        // A small container has no zone at all.
        (_, Err(_)) => Ok(TimeZone::UTC),
    }
}

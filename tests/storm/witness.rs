//! Everything that the service told anybody, in replies and in events.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

use serde::Deserialize;

use crate::row::{DisputeRow, Row, Status};
use crate::util::stamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum EventType {
    #[serde(rename = "payment.paid", alias = "refund.succeeded")]
    Moved,
    #[serde(rename = "payment.failed", alias = "refund.failed")]
    Failed,
    #[serde(rename = "payment.manual_review", alias = "refund.manual_review")]
    Review,
    #[serde(rename = "payment.requires_action")]
    RequiresAction,
    #[serde(rename = "payment.authorized")]
    Authorized,
    #[serde(rename = "payment.cancelled")]
    Cancelled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Pay,
    /// A payment that was answered from what an earlier request had stored.
    Repeat,
    Capture,
    Refund,
    Cancel,
    Acknowledge,
    Recheck,
    Read,
    Resolve,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// A reply to this call, with this HTTP status.
    Reply(Call, u16),
    /// An event, and a digest of its webhook-id.
    Event(EventType, u32),
}

pub struct Sighting {
    /// From the request to the reply, in stamps.
    pub during: Range<u32>,
    pub source: Source,
    pub status: Status,
    pub moved: u64,
    pub version: u32,
    pub cancelled: bool,
}

pub struct DisputeEvent {
    pub r#type: String,
    pub webhook_id: u32,
    pub dispute: DisputeRow,
}

#[derive(Default)]
pub struct Testimony {
    /// By payment or refund id.
    pub sightings: HashMap<Box<str>, Vec<Sighting>>,
    /// Ids that a request got 404 for, and when it was sent.
    pub denials: Vec<(Box<str>, u32)>,
    /// The dispute events of each payment id.
    pub dispute_events: HashMap<Box<str>, Vec<DisputeEvent>>,
    /// The amount that each key asked for, if it named one.
    pub asked: HashMap<Box<str>, u64>,
    /// The payments that a cancel was sent for.
    pub cancels: HashSet<Box<str>>,
    /// What no fault excuses: a 500, an unreadable reply, an instance that died by itself.
    pub surprises: Vec<String>,
    /// The times when a primary that was then lost had no standby.
    pub lost_times: Vec<Range<u32>>,
}

impl Testimony {
    /// The sightings that must hold. A read from a primary without its standby can show what a
    /// promotion then loses: see "What is not covered" in docs/guarantees.md.
    pub fn binding(&self, id: &str) -> Vec<&Sighting> {
        let binds = |seen: &&Sighting| {
            let overlaps =
                |lost: &Range<u32>| seen.during.start <= lost.end && lost.start <= seen.during.end;
            let is_a_read = match seen.source {
                Source::Reply(Call::Read | Call::Recheck | Call::Repeat, _) => true,
                Source::Reply(Call::Pay | Call::Refund | Call::Resolve, 409) => true,
                Source::Reply(Call::Refund, _) => seen.status == Status::Succeeded,
                Source::Reply(..) | Source::Event(..) => false,
            };
            !is_a_read || !self.lost_times.iter().any(overlaps)
        };
        self.sightings
            .get(id)
            .into_iter()
            .flatten()
            .filter(binds)
            .collect()
    }
}

#[derive(Default)]
pub struct Witness(Mutex<Testimony>);

impl Witness {
    pub fn testimony(&self) -> MutexGuard<'_, Testimony> {
        self.0.lock().unwrap()
    }

    pub fn saw(&self, row: &Row, source: Source, asked_at: u32) {
        let sighting = Sighting {
            during: asked_at..stamp(),
            source,
            status: row.status,
            moved: row.moved(),
            version: row.version,
            cancelled: row.is_cancelled(),
        };
        let mut testimony = self.testimony();
        (testimony.sightings.entry(row.id().into()).or_default()).push(sighting);
    }

    pub fn surprise(&self, what: String) {
        // The verdict may be minutes away.
        eprintln!("{what}");
        self.testimony().surprises.push(what);
    }
}

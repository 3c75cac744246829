//! Everything that the service told anybody, in replies and in events.

use std::collections::HashMap;
use std::sync::Mutex;

use serde::Deserialize;

use crate::util::stamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    Pending,
    Unknown,
    ManualReview,
    Paid,
    Succeeded,
    Failed,
}

impl Status {
    pub fn says_moved(self) -> bool {
        matches!(self, Self::Paid | Self::Succeeded)
    }

    pub fn is_final(self) -> bool {
        self.says_moved() || self == Self::Failed
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum CancelReason {
    Requested,
    NotAcknowledged,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Origin {
    Api,
    Cancel,
}

/// A payment or a refund, as the API shows it.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub payment_id: Box<str>,
    pub refund_id: Option<Box<str>>,
    pub order_id: Box<str>,
    /// Empty for a refund.
    #[serde(default)]
    pub gateway: Box<str>,
    pub amount: u64,
    pub status: Status,
    pub version: u32,
    pub pg_ref: Option<Box<str>>,
    /// Clients put their idempotency key here, so that two rows from one key show.
    #[serde(rename = "description", alias = "note")]
    pub key: Option<Box<str>>,
    #[serde(default)]
    pub refunded_amount: u64,
    pub origin: Option<Origin>,
    pub cancel_reason: Option<CancelReason>,
    pub acknowledge_by: Option<serde::de::IgnoredAny>,
    pub acknowledged_at: Option<serde::de::IgnoredAny>,
}

impl Row {
    pub fn id(&self) -> &str {
        self.refund_id.as_deref().unwrap_or(&self.payment_id)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum EventType {
    #[serde(rename = "payment.paid", alias = "refund.succeeded")]
    Moved,
    #[serde(rename = "payment.failed", alias = "refund.failed")]
    Failed,
    #[serde(rename = "payment.manual_review", alias = "refund.manual_review")]
    Review,
    #[serde(rename = "payment.cancelled")]
    Cancelled,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Pay,
    Refund,
    Cancel,
    Acknowledge,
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
    pub at: u32,
    pub source: Source,
    pub status: Status,
    pub version: u32,
    pub cancelled: bool,
}

#[derive(Default)]
pub struct Witness {
    /// By payment or refund id.
    pub sightings: Mutex<HashMap<Box<str>, Vec<Sighting>>>,
    /// What no fault excuses: a 500, an unreadable reply, an instance that died by itself.
    pub surprises: Mutex<Vec<String>>,
}

impl Witness {
    pub fn saw(&self, row: &Row, source: Source) {
        let sighting = Sighting {
            at: stamp(),
            source,
            status: row.status,
            version: row.version,
            cancelled: row.cancel_reason.is_some(),
        };
        self.sightings
            .lock()
            .unwrap()
            .entry(row.id().into())
            .or_default()
            .push(sighting);
    }

    pub fn surprise(&self, what: String) {
        self.surprises.lock().unwrap().push(what);
    }
}

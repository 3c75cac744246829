//! What the rules ask the store to commit, as plain data.

use std::{fmt, sync::Arc};

use serde::Serialize;
use strum::{Display, EnumString, IntoStaticStr};
use utoipa::ToSchema;

use super::{
    Discrepancy, Kind, Operation, Reason, Status, Time, View, new_id, operation::named_enum,
};

/// Everything that one transaction writes.
pub struct Commit {
    /// The payment first, then those of its refunds that were read. Unchanged rows are here too.
    pub writes: Vec<Arc<Write>>,
    pub discrepancies: Vec<Discrepancy>,
}

/// A row, with the history and events that stand or fall with it.
pub struct Write {
    pub row: Operation,
    pub changed: bool,
    pub status_before: Status,
    pub history: Vec<Entry>,
    pub events: Vec<Event>,
}

impl Write {
    pub(super) fn of(row: Operation) -> Write {
        Write {
            status_before: row.status,
            row,
            changed: false,
            history: Vec::new(),
            events: Vec::new(),
        }
    }

    pub fn is_new(&self) -> bool {
        self.changed && self.row.revision == 1
    }

    pub(super) fn edit(&mut self) -> &mut Operation {
        if !self.changed {
            self.changed = true;
            self.row.revision += 1;
        }
        &mut self.row
    }

    /// Makes the edits so far a new version.
    pub(super) fn record(&mut self, change: Change, actor: &Actor, note: Option<&str>, now: Time) {
        let row = self.edit();
        row.version += 1;
        // Instances' clocks differ, and a timeline must not run backwards.
        row.updated_at = row.updated_at.max(now);
        let entry = Entry {
            operation_id: row.id.clone(),
            version: row.version,
            at: row.updated_at,
            change,
            status: row.status,
            reason: row.reason,
            actor: actor.to_string(),
            note: note.map(str::to_owned),
        };
        self.history.push(entry);
    }
}

#[derive(Clone)]
pub enum Actor {
    Api,
    Reconciler,
    Notice,
    /// Named by a short hash of the key that was used.
    Operator(String),
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Actor::Api => f.write_str("api"),
            Actor::Reconciler => f.write_str("reconciler"),
            Actor::Notice => f.write_str("notice"),
            Actor::Operator(key_name) => write!(f, "operator:{key_name}"),
        }
    }
}

named_enum!(
    /// What a line of history records. `REFUND` is a change to a payment's refunded or refundable amount.
    Change { Created, Status, Reference, Cancelled, Acknowledged, Refund }
);

/// One line of history.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Entry {
    #[serde(skip)]
    pub operation_id: String,
    pub version: i64,
    #[schema(value_type = String, format = DateTime)]
    pub at: Time,
    pub change: Change,
    pub status: Status,
    pub reason: Option<Reason>,
    /// `api`, `reconciler`, `notice`, or `operator:` and the name of the key.
    pub actor: String,
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
pub enum EventType {
    #[strum(serialize = "payment.paid")]
    PaymentPaid,
    #[strum(serialize = "payment.failed")]
    PaymentFailed,
    #[strum(serialize = "payment.manual_review")]
    PaymentManualReview,
    #[strum(serialize = "payment.cancelled")]
    PaymentCancelled,
    #[strum(serialize = "refund.succeeded")]
    RefundSucceeded,
    #[strum(serialize = "refund.failed")]
    RefundFailed,
    #[strum(serialize = "refund.manual_review")]
    RefundManualReview,
}

impl EventType {
    /// The event for a row that has just moved to its status.
    pub(super) fn of_move(row: &Operation) -> Option<EventType> {
        match (row.status, row.kind) {
            (Status::Pending | Status::Unknown, _) => None,
            // A shop delivers on this event, and must not for a cancelled payment.
            (Status::Paid, _) => (!row.is_cancelled()).then_some(EventType::PaymentPaid),
            (Status::Succeeded, _) => Some(EventType::RefundSucceeded),
            (Status::Failed, Kind::Charge) => Some(EventType::PaymentFailed),
            (Status::Failed, Kind::Refund) => Some(EventType::RefundFailed),
            (Status::ManualReview, Kind::Charge) => Some(EventType::PaymentManualReview),
            (Status::ManualReview, Kind::Refund) => Some(EventType::RefundManualReview),
        }
    }
}

pub const EVENT_PREFIX: &str = "evt_";

pub struct Event {
    pub id: String,
    pub operation_id: String,
    pub payment_id: String,
    pub order_id: String,
    pub gateway: String,
    pub kind: EventType,
    pub at: Time,
    /// The exact text that every delivery sends.
    pub body: String,
}

impl Event {
    pub(super) fn new(kind: EventType, row: &Operation, now: Time) -> Event {
        #[derive(Serialize)]
        struct Body<'a> {
            r#type: &'static str,
            timestamp: Time,
            data: View<'a>,
        }
        let body = Body {
            r#type: kind.into(),
            timestamp: row.updated_at,
            data: View::of(row),
        };
        Event {
            id: new_id(EVENT_PREFIX, now),
            operation_id: row.id.clone(),
            payment_id: row.payment_id.clone(),
            order_id: row.order_id.clone(),
            gateway: row.gateway.clone(),
            kind,
            at: now,
            body: serde_json::to_string(&body).expect("a view can be written as JSON"),
        }
    }
}

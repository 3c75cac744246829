//! A charge and a refund are one thing: money that may or may not have moved.

use std::{borrow::Cow, collections::BTreeMap};

use serde::Serialize;
use strum::{Display, EnumString, IntoStaticStr};
use unicode_normalization::UnicodeNormalization;
use utoipa::ToSchema;

use super::{Money, Sender, Time, new_id};

/// Declares an enum that is stored, logged and sent under its upper-case name.
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($body:tt)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[derive(Display, EnumString, IntoStaticStr, Serialize, ToSchema)]
        #[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
        #[serde(rename_all = "SCREAMING_SNAKE_CASE")]
        pub enum $name { $($body)* }
    };
}
pub(super) use named_enum;

named_enum!(Kind { Charge, Refund });

impl Kind {
    pub const fn id_prefix(self) -> &'static str {
        match self {
            Kind::Charge => "pay_",
            Kind::Refund => "ref_",
        }
    }

    pub fn noun(self) -> &'static str {
        match self {
            Kind::Charge => "payment",
            Kind::Refund => "refund",
        }
    }

    /// The status that says its money moved.
    pub fn moved(self) -> Status {
        match self {
            Kind::Charge => Status::Paid,
            Kind::Refund => Status::Succeeded,
        }
    }
}

named_enum!(
    /// A payment ends `PAID` or `FAILED`, a refund `SUCCEEDED` or `FAILED`. More may be added:
    /// treat a status that you do not know as unresolved.
    Status { Pending, Unknown, ManualReview, Paid, Succeeded, Failed }
);

impl Status {
    /// Still in the hands of the service, as opposed to final or with an operator.
    pub fn is_open(self) -> bool {
        matches!(self, Status::Pending | Status::Unknown)
    }

    pub fn has_moved(self) -> bool {
        matches!(self, Status::Paid | Status::Succeeded)
    }

    pub fn is_final(self) -> bool {
        self.has_moved() || self == Status::Failed
    }
}

named_enum!(
    /// Why something is `UNKNOWN`, `FAILED` or in `MANUAL_REVIEW`. More may be added.
    Reason {
        Timeout,
        PgError,
        CircuitOpen,
        Processing,
        NotRecorded,
        Queued,
        CardDeclined,
        AuthenticationRequired,
        RefundDeclined,
        PgBadRequest,
        PgUnauthorized,
        PgUnavailable,
        NotCharged,
        AmountMismatch,
        Unresolved,
        NeedsOperator,
    }
);

named_enum!(CancelReason {
    Requested,
    NotAcknowledged
});

named_enum!(
    /// Who asked for a refund: the shop, or the cancellation of its payment.
    Origin { Api, Cancel }
);

named_enum!(
    /// Whether a request that moves this money can have reached the gateway.
    #[derive(Default)]
    Reach {
        #[default]
        Never,
        /// One sender is cleared, and it alone can tell that nothing arrived.
        InFlight,
        /// Only the gateway can tell. There is no way back from here.
        Maybe,
    }
);

#[derive(Clone, Debug, PartialEq)]
pub struct Operation {
    pub id: String,
    pub kind: Kind,
    /// A charge's own id; for a refund, the id of its payment.
    pub payment_id: String,
    pub order_id: String,
    /// The caller's idempotency key. A refund made by a cancellation has none.
    pub key: Option<String>,
    pub gateway: String,
    /// What the gateway's name meant when this was made, such as `stripe:test`.
    pub account: String,
    pub money: Money,
    pub status: Status,
    pub reason: Option<Reason>,
    pub gateway_code: Option<String>,
    pub pg_ref: Option<String>,
    /// Grows with each change that callers can see.
    pub version: i64,
    /// Grows with each write. Updates are conditional on it.
    pub revision: i64,
    pub created_at: Time,
    pub updated_at: Time,
    pub moved_at: Option<Time>,
    pub sending: Sending,
    pub schedule: Schedule,
    /// Empty for a refund.
    pub charge: ChargeDetails,
    /// Empty for a charge.
    pub refund: RefundDetails,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sending {
    pub reach: Reach,
    /// Who was cleared to send last.
    pub sender: Option<Sender>,
    /// A gateway's memory of an idempotency key starts here.
    pub first_sent_at: Option<Time>,
    /// No attempt starts after this.
    pub send_until: Option<Time>,
    /// What the adapter needs to look the operation up, or to send it again unchanged.
    pub memo: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schedule {
    /// When the reconciler takes it next. Claiming it moves this ahead, which is the lease.
    pub due_at: Option<Time>,
    /// Rounds so far, for the backoff.
    pub rounds: u32,
    /// Inconclusive answers so far.
    pub attempts: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ChargeDetails {
    pub method_fingerprint: Option<String>,
    /// A single-use payment method, which only one payment that is not `FAILED` may hold.
    pub method_claim: Option<String>,
    pub description: Option<String>,
    pub metadata: Option<BTreeMap<String, String>>,
    /// Held by refunds that have not failed, the succeeded ones among them.
    pub reserved: i64,
    pub refunded: i64,
    pub acknowledge_within: Option<u32>,
    pub acknowledge_by: Option<Time>,
    pub acknowledged_at: Option<Time>,
    pub cancelled_at: Option<Time>,
    pub cancel_reason: Option<CancelReason>,
    /// Whatever is refundable is refunded at once.
    pub compensating: bool,
    /// The gateway moved another amount for it or a refund, so only an operator can refund more.
    pub amounts_differ: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RefundDetails {
    pub origin: Option<Origin>,
    pub note: Option<String>,
    /// The gateway's reference for the charge being refunded.
    pub charge_ref: Option<String>,
    /// It took all that remained, so a repeat without an amount means the same.
    pub took_all: bool,
}

impl Operation {
    /// A `PENDING` operation that nobody is cleared to send yet.
    pub fn new(
        kind: Kind,
        order_id: String,
        gateway: String,
        account: String,
        money: Money,
        now: Time,
    ) -> Operation {
        let id = new_id(kind.id_prefix(), now);
        Operation {
            payment_id: id.clone(),
            id,
            kind,
            order_id,
            key: None,
            gateway,
            account,
            money,
            status: Status::Pending,
            reason: None,
            gateway_code: None,
            pg_ref: None,
            version: 0,
            revision: 0,
            created_at: now,
            updated_at: now,
            moved_at: None,
            sending: Sending::default(),
            schedule: Schedule::default(),
            charge: ChargeDetails::default(),
            refund: RefundDetails::default(),
        }
    }

    pub fn refund_id(&self) -> Option<&str> {
        (self.kind == Kind::Refund).then_some(&self.id)
    }

    /// Whether it was made at this gateway, and that name still means the same account.
    pub fn is_of(&self, gateway: &str, account: &str) -> bool {
        self.gateway == gateway && self.account == account
    }

    pub fn is_cancelled(&self) -> bool {
        self.charge.cancelled_at.is_some()
    }

    pub fn refundable(&self) -> i64 {
        match self.status {
            Status::Paid => self.money.amount - self.charge.reserved,
            _ => 0,
        }
    }

    /// While this is so, no other payment may be made for its order.
    pub fn holds_order(&self) -> bool {
        let returned = self.is_cancelled() && self.charge.refunded == self.money.amount;
        self.kind == Kind::Charge && self.status != Status::Failed && !returned
    }

    /// A refund that waits for an earlier one of its payment to finish.
    pub fn is_waiting_its_turn(&self) -> bool {
        self.reason == Some(Reason::Queued) && self.schedule.due_at.is_none()
    }

    /// Whether its next step is a call to its gateway. An expiry is not, nor is the end of a
    /// charge that was never sent.
    pub fn needs_gateway(&self) -> bool {
        let unsent_charge = self.kind == Kind::Charge && self.sending.reach == Reach::Never;
        !self.status.is_final() && !unsent_charge
    }
}

/// Order ids that look the same name the same order: composed or not, padded or not.
pub fn order_key(order_id: &str) -> Cow<'_, str> {
    match order_id.trim() {
        trimmed if trimmed.is_ascii() => Cow::Borrowed(trimmed),
        trimmed => Cow::Owned(trimmed.nfc().collect()),
    }
}

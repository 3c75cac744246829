//! Payments, refunds and disputes, as the API shows them.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::gateway::account::DisputeStatus;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    Pending,
    Unknown,
    RequiresAction,
    Authorized,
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
    Gateway,
}

/// A payment or a refund.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub payment_id: Box<str>,
    pub refund_id: Option<Box<str>>,
    pub order_id: Box<str>,
    /// Version 1 does not give a refund's.
    #[serde(default)]
    pub gateway: Box<str>,
    pub amount: u64,
    pub status: Status,
    pub gateway_code: Option<Box<str>>,
    pub version: u32,
    pub pg_ref: Option<Box<str>>,
    /// Clients put their idempotency key here, so that two rows from one key show.
    #[serde(rename = "description", alias = "note")]
    pub key: Option<Box<str>>,
    captured_amount: Option<u64>,
    #[serde(default)]
    pub refunded_amount: u64,
    #[serde(default)]
    pub disputed_amount: u64,
    #[serde(default)]
    pub refundable_amount: u64,
    pub origin: Option<Origin>,
    pub cancel_reason: Option<CancelReason>,
    pub cancelled_at: Option<Timestamp>,
    pub acknowledge_by: Option<Timestamp>,
    pub acknowledged_at: Option<IgnoredAny>,
}

impl Row {
    pub fn id(&self) -> &str {
        self.refund_id.as_deref().unwrap_or(&self.payment_id)
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancel_reason.is_some()
    }

    /// What it says has moved.
    pub fn moved(&self) -> u64 {
        let whole = self.amount * u64::from(self.status.says_moved());
        self.captured_amount.unwrap_or(whole)
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DisputeRow {
    pub payment_id: Box<str>,
    pub amount: u64,
    pub status: DisputeStatus,
    pub version: u32,
}

/// What waits for an operator.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReviewItem {
    /// Only a discrepancy has these two.
    pub kind: Option<Box<str>>,
    pub subject: Option<Box<str>>,
    pub payment_id: Option<Box<str>>,
}

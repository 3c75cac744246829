//! Payments and refunds as callers see them, in replies and in events.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use super::{CancelReason, Kind, Operation, Origin, Reason, Status, Time};

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum View<'a> {
    Payment(Payment<'a>),
    Refund(Refund<'a>),
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(examples(json!({
    "paymentId": "pay_019b58a1c3d27000a4e1b7c90d52f386", "orderId": "order-17", "amount": 42000,
    "currency": "KRW", "status": "PAID", "gateway": "main", "pgRef": "ch_5120",
    "refundedAmount": 0, "refundableAmount": 42000, "version": 2,
    "createdAt": "2026-03-01T09:00:00.120Z", "updatedAt": "2026-03-01T09:00:00.410Z",
    "paidAt": "2026-03-01T09:00:00.410Z",
})))]
pub struct Payment<'a> {
    payment_id: &'a str,
    order_id: &'a str,
    /// In ISO 4217 minor units.
    amount: i64,
    currency: &'a str,
    status: Status,
    reason: Option<Reason>,
    /// The gateway's own decline or error code.
    gateway_code: Option<&'a str>,
    gateway: &'a str,
    /// The gateway's reference.
    pg_ref: Option<&'a str>,
    /// The sum of its succeeded refunds.
    refunded_amount: i64,
    refundable_amount: i64,
    description: Option<&'a str>,
    metadata: Option<&'a BTreeMap<String, String>>,
    /// Grows with each change.
    version: i64,
    #[schema(value_type = String, format = DateTime)]
    created_at: Time,
    #[schema(value_type = String, format = DateTime)]
    updated_at: Time,
    #[schema(value_type = Option<String>, format = DateTime)]
    paid_at: Option<Time>,
    #[schema(value_type = Option<String>, format = DateTime)]
    acknowledge_by: Option<Time>,
    #[schema(value_type = Option<String>, format = DateTime)]
    acknowledged_at: Option<Time>,
    #[schema(value_type = Option<String>, format = DateTime)]
    cancelled_at: Option<Time>,
    cancel_reason: Option<CancelReason>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(examples(json!({
    "refundId": "ref_019b5dc81f4e7000b0c2a6e35d917a48",
    "paymentId": "pay_019b58a1c3d27000a4e1b7c90d52f386", "orderId": "order-17", "amount": 10000,
    "currency": "KRW", "status": "UNKNOWN", "reason": "TIMEOUT", "origin": "API", "version": 2,
    "createdAt": "2026-03-02T09:00:00.080Z", "updatedAt": "2026-03-02T09:00:02.090Z",
})))]
pub struct Refund<'a> {
    refund_id: &'a str,
    payment_id: &'a str,
    order_id: &'a str,
    /// In ISO 4217 minor units.
    amount: i64,
    currency: &'a str,
    status: Status,
    reason: Option<Reason>,
    gateway_code: Option<&'a str>,
    origin: Option<Origin>,
    note: Option<&'a str>,
    pg_ref: Option<&'a str>,
    version: i64,
    #[schema(value_type = String, format = DateTime)]
    created_at: Time,
    #[schema(value_type = String, format = DateTime)]
    updated_at: Time,
    #[schema(value_type = Option<String>, format = DateTime)]
    succeeded_at: Option<Time>,
}

impl<'a> View<'a> {
    pub fn of(row: &'a Operation) -> View<'a> {
        match row.kind {
            Kind::Charge => View::Payment(Payment {
                payment_id: &row.id,
                order_id: &row.order_id,
                amount: row.money.amount,
                currency: row.money.currency.code(),
                status: row.status,
                reason: row.reason,
                gateway_code: row.gateway_code.as_deref(),
                gateway: &row.gateway,
                pg_ref: row.pg_ref.as_deref(),
                refunded_amount: row.charge.refunded,
                refundable_amount: row.refundable(),
                description: row.charge.description.as_deref(),
                metadata: row.charge.metadata.as_ref(),
                version: row.version,
                created_at: row.created_at,
                updated_at: row.updated_at,
                paid_at: row.moved_at,
                acknowledge_by: row.charge.acknowledge_by,
                acknowledged_at: row.charge.acknowledged_at,
                cancelled_at: row.charge.cancelled_at,
                cancel_reason: row.charge.cancel_reason,
            }),
            Kind::Refund => View::Refund(Refund {
                refund_id: &row.id,
                payment_id: &row.payment_id,
                order_id: &row.order_id,
                amount: row.money.amount,
                currency: row.money.currency.code(),
                status: row.status,
                reason: row.reason,
                gateway_code: row.gateway_code.as_deref(),
                origin: row.refund.origin,
                note: row.refund.note.as_deref(),
                pg_ref: row.pg_ref.as_deref(),
                version: row.version,
                created_at: row.created_at,
                updated_at: row.updated_at,
                succeeded_at: row.moved_at,
            }),
        }
    }
}

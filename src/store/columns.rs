//! Where each field is stored, and how a row is read back.

use std::borrow::Cow;

use super::{Result, Row, StoreError};
use crate::domain::{
    ChargeDetails, Currency, Entry, Event, Kind, Money, Operation, RefundDetails, Schedule, Sender,
    Sending, Time, order_key,
};

/// A column's name, and how its value is taken from a `T`.
pub enum Column<T> {
    Text(&'static str, fn(&T) -> Option<Cow<'_, str>>),
    Int(&'static str, fn(&T) -> Option<i64>),
}
use Column::{Int, Text};

impl<T> Column<T> {
    pub fn name(&self) -> &'static str {
        match self {
            Text(name, _) | Int(name, _) => name,
        }
    }
}

/// The lane of work that needs no gateway.
pub const LOCAL_LANE: &str = "";

/// Written once.
pub const FIXED: &[Column<Operation>] = &[
    Text("kind", |o| name(Some(o.kind))),
    Text("order_id", |o| text(&o.order_id)),
    Text("order_key", |o| Some(order_key(&o.order_id))),
    Text("idempotency_key", |o| maybe(&o.key)),
    Text("gateway", |o| text(&o.gateway)),
    Text("account", |o| text(&o.account)),
    Int("amount", |o| Some(o.money.amount)),
    Text("currency", |o| text(o.money.currency.code())),
    Int("created_at", |o| time(Some(o.created_at))),
    Text("method_fingerprint", |o| {
        maybe(&o.charge.method_fingerprint)
    }),
    Text("method_claim", |o| maybe(&o.charge.method_claim)),
    Text("description", |o| maybe(&o.charge.description)),
    Text("metadata", |o| {
        let metadata = o.charge.metadata.as_ref();
        metadata.map(|pairs| serde_json::json!(pairs).to_string().into())
    }),
    Int("acknowledge_within", |o| {
        o.charge.acknowledge_within.map(i64::from)
    }),
    Text("payment_id", |o| {
        text(&o.payment_id).filter(|_| o.kind == Kind::Refund)
    }),
    Text("origin", |o| name(o.refund.origin)),
    Text("note", |o| maybe(&o.refund.note)),
    Text("charge_ref", |o| maybe(&o.refund.charge_ref)),
    Int("took_all", |o| Some(o.refund.took_all.into())),
];

/// Written by every update, which finds its row by the first.
pub const CHANGING: &[Column<Operation>] = &[
    Text("id", |o| text(&o.id)),
    Int("revision", |o| Some(o.revision)),
    Int("version", |o| Some(o.version)),
    Text("status", |o| name(Some(o.status))),
    Text("reason", |o| name(o.reason)),
    Text("gateway_code", |o| maybe(&o.gateway_code)),
    Text("pg_ref", |o| maybe(&o.pg_ref)),
    Int("updated_at", |o| time(Some(o.updated_at))),
    Int("moved_at", |o| time(o.moved_at)),
    Text("reach", |o| name(Some(o.sending.reach))),
    Int("sender", |o| o.sending.sender.map(|sender| sender.0)),
    Int("first_sent_at", |o| time(o.sending.first_sent_at)),
    Int("send_until", |o| time(o.sending.send_until)),
    Text("memo", |o| maybe(&o.sending.memo)),
    Text("lane", |o| {
        let lane = if o.needs_gateway() {
            &o.gateway
        } else {
            LOCAL_LANE
        };
        o.schedule.due_at.and(text(lane))
    }),
    Int("due_at", |o| time(o.schedule.due_at)),
    Int("rounds", |o| Some(o.schedule.rounds.into())),
    Int("attempts", |o| Some(o.schedule.attempts.into())),
    Int("reserved", |o| Some(o.charge.reserved)),
    Int("refunded", |o| Some(o.charge.refunded)),
    Int("acknowledge_by", |o| time(o.charge.acknowledge_by)),
    Int("acknowledged_at", |o| time(o.charge.acknowledged_at)),
    Int("cancelled_at", |o| time(o.charge.cancelled_at)),
    Text("cancel_reason", |o| name(o.charge.cancel_reason)),
    Int("compensating", |o| Some(o.charge.compensating.into())),
    Int("amounts_differ", |o| Some(o.charge.amounts_differ.into())),
];

/// Left out of an update while the row holds its order. SQLite rewrites the index entry of a column
/// that is assigned its own value, which for this one is a page somewhere in a large index.
pub const RELEASED: &[Column<Operation>] = &[Text("released", |o| {
    text(if o.holds_order() { "" } else { &o.id })
})];

pub const HISTORY: &[Column<Entry>] = &[
    Text("operation_id", |e| text(&e.operation_id)),
    Int("version", |e| Some(e.version)),
    Int("at", |e| time(Some(e.at))),
    Text("change", |e| name(Some(e.change))),
    Text("status", |e| name(Some(e.status))),
    Text("reason", |e| name(e.reason)),
    Text("actor", |e| text(&e.actor)),
    Text("note", |e| maybe(&e.note)),
];

pub const EVENTS: &[Column<Event>] = &[
    Text("operation_id", |e| text(&e.operation_id)),
    Text("id", |e| text(&e.id)),
    Text("payment_id", |e| text(&e.payment_id)),
    Text("order_id", |e| text(&e.order_id)),
    Text("gateway", |e| text(&e.gateway)),
    Text("type", |e| name(Some(e.kind))),
    Text("body", |e| text(&e.body)),
    Int("created_at", |e| time(Some(e.at))),
    Int("due_at", |e| time(Some(e.at))),
];

fn text(text: &str) -> Option<Cow<'_, str>> {
    Some(text.into())
}

fn maybe(text: &Option<String>) -> Option<Cow<'_, str>> {
    text.as_deref().map(Cow::from)
}

fn name(variant: Option<impl Into<&'static str>>) -> Option<Cow<'static, str>> {
    variant.map(|variant| variant.into().into())
}

fn time(time: Option<Time>) -> Option<i64> {
    time.map(|time| time.0)
}

/// What to select for `read_operation`. Never `*`: a later migration may add a column while this
/// release still has the statement prepared.
pub static OPERATION: std::sync::LazyLock<String> = std::sync::LazyLock::new(|| {
    let names: Vec<_> = CHANGING.iter().chain(FIXED).map(Column::name).collect();
    names.join(", ")
});

pub fn read_operations(rows: Vec<Row>) -> Result<Vec<Operation>> {
    rows.iter().map(read_operation).collect()
}

pub fn read_operation(row: &Row) -> Result<Operation> {
    let id: String = row.get("id")?;
    read_operation_with(id.clone(), row).map_err(|error| match error {
        StoreError::Unreadable(fault) => StoreError::Unreadable(format!("{fault}, in {id}")),
        other => other,
    })
}

fn read_operation_with(id: String, row: &Row) -> Result<Operation> {
    let unreadable = |column| StoreError::Unreadable(format!("{column} is not valid"));
    let currency = Currency::any(&row.get::<String>("currency")?);
    let metadata = row.optional::<String>("metadata")?;
    let metadata = metadata.as_deref().map(serde_json::from_str).transpose();
    Ok(Operation {
        kind: row.named("kind")?,
        payment_id: row.optional("payment_id")?.unwrap_or_else(|| id.clone()),
        order_id: row.get("order_id")?,
        key: row.optional("idempotency_key")?,
        gateway: row.get("gateway")?,
        account: row.get("account")?,
        money: Money {
            amount: row.get("amount")?,
            currency: currency.ok_or_else(|| unreadable("currency"))?,
        },
        status: row.named("status")?,
        reason: row.optional_named("reason")?,
        gateway_code: row.optional("gateway_code")?,
        pg_ref: row.optional("pg_ref")?,
        version: row.get("version")?,
        revision: row.get("revision")?,
        created_at: row.get("created_at")?,
        updated_at: row.get("updated_at")?,
        moved_at: row.optional("moved_at")?,
        sending: Sending {
            reach: row.named("reach")?,
            sender: row.optional("sender")?.map(Sender),
            first_sent_at: row.optional("first_sent_at")?,
            send_until: row.optional("send_until")?,
            memo: row.optional("memo")?,
        },
        schedule: Schedule {
            due_at: row.optional("due_at")?,
            rounds: row.get("rounds")?,
            attempts: row.get("attempts")?,
        },
        charge: ChargeDetails {
            method_fingerprint: row.optional("method_fingerprint")?,
            method_claim: row.optional("method_claim")?,
            description: row.optional("description")?,
            metadata: metadata.map_err(|_| unreadable("metadata"))?,
            reserved: row.get("reserved")?,
            refunded: row.get("refunded")?,
            acknowledge_within: row.optional("acknowledge_within")?,
            acknowledge_by: row.optional("acknowledge_by")?,
            acknowledged_at: row.optional("acknowledged_at")?,
            cancelled_at: row.optional("cancelled_at")?,
            cancel_reason: row.optional_named("cancel_reason")?,
            compensating: row.get("compensating")?,
            amounts_differ: row.get("amounts_differ")?,
        },
        refund: RefundDetails {
            origin: row.optional_named("origin")?,
            note: row.optional("note")?,
            charge_ref: row.optional("charge_ref")?,
            took_all: row.get("took_all")?,
        },
        id,
    })
}

pub fn read_entry(row: &Row) -> Result<Entry> {
    Ok(Entry {
        operation_id: row.get("operation_id")?,
        version: row.get("version")?,
        at: row.get("at")?,
        change: row.named("change")?,
        status: row.named("status")?,
        reason: row.optional_named("reason")?,
        actor: row.get("actor")?,
        note: row.optional("note")?,
    })
}

//! The requests that a shop makes.

use serde_json::{Value, json};

use crate::api::Request;
use crate::gateway::TOSS;
use crate::gateway::protocol::refund_account;
use crate::rig::Rig;
use crate::row::Row;
use crate::witness::Call;

pub fn payment(order: &str, key: String, amount: u64, gateway: &str) -> Request {
    let body = json!({"orderId": order, "amount": amount, "gateway": gateway, "description": key});
    Request {
        call: Call::Pay,
        path: "/payments".into(),
        key: Some(key),
        body: Some(body),
    }
}

pub fn reading(payment_id: &str) -> Request {
    Request::new(Call::Read, format!("/payments/{payment_id}"))
}

pub fn recheck(payment_id: &str) -> Request {
    Request::new(Call::Recheck, format!("/payments/{payment_id}/recheck"))
}

pub fn acknowledgement(payment_id: &str) -> Request {
    Request::new(
        Call::Acknowledge,
        format!("/payments/{payment_id}/acknowledge"),
    )
}

pub fn cancellation(payment_id: &str) -> Request {
    Request::new(Call::Cancel, format!("/payments/{payment_id}/cancel"))
}

pub fn capture(payment_id: &str, amount: Option<u64>) -> Request {
    Request {
        body: Some(json!({"amount": amount})),
        ..Request::new(Call::Capture, format!("/payments/{payment_id}/capture"))
    }
}

pub fn refund(rig: &Rig, payment: &Row, key: String, amount: Option<u64>) -> Request {
    let mut body = json!({"note": key, "amount": amount});
    if takes_account(rig, payment) {
        body["refundAccount"] = refund_account();
    }
    Request {
        call: Call::Refund,
        path: format!("/payments/{}/refunds", payment.payment_id),
        key: Some(key),
        body: Some(body),
    }
}

/// `row` is the payment, or one of its refunds.
pub fn cancellation_with_account(rig: &Rig, row: &Row) -> Request {
    let body: Value = json!({"refundAccount": refund_account()});
    Request {
        body: takes_account(rig, row).then_some(body),
        ..cancellation(&row.payment_id)
    }
}

fn takes_account(rig: &Rig, row: &Row) -> bool {
    rig.is_current() && &*row.gateway == TOSS.name
}

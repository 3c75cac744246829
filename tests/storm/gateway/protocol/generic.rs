//! The generic protocol.

use serde_json::{Value, json};

use super::{Call, Notice, Protocol, Request, Response, dispute_reference, reply, rfc3339};
use crate::gateway::Profile;
use crate::gateway::account::{Ending, Stage};
use crate::gateway::ledger::{Ledger, Number};

pub struct Generic;

impl Protocol for Generic {
    fn sort(&self, request: &Request, of: Profile, ledger: &mut Ledger) -> Option<(Call, Number)> {
        Some(match request.route()[..] {
            ["POST", "charge"] => {
                let at = ledger.open(of, request.text("paymentId")?);
                ledger.file_charge(at, request.text("orderId")?, request.number("amount")?);
                ledger[at].terms.challenge = request.has("returnUrl");
                ledger[at].terms.hold = request.text("capture") == Some("manual");
                (Call::Charge, at)
            }
            ["POST", "refund"] => {
                let charge = ledger.open(of, request.text("paymentId")?);
                let at = ledger.open(of, request.text("refundId")?);
                ledger.file_refund(at, charge, request.number("amount")?);
                (Call::Refund, at)
            }
            ["POST", "charges", id, "capture"] => (Call::Capture, ledger.named(of, id)?),
            ["POST", "charges", id, "abort"] if of.supports_abort => {
                (Call::Abort, ledger.open(of, id))
            }
            ["GET", "charges" | "refunds", id] => (Call::Lookup, ledger.open(of, id)),
            _ => return None,
        })
    }

    fn work(&self, call: Call, request: &Request, at: Number, ledger: &mut Ledger) -> Response {
        match call {
            Call::Charge => ledger.charge(at),
            Call::Capture => drop(ledger.capture(at, request.capture_amount().unwrap_or(0))),
            Call::Refund => drop(ledger.refund(at)),
            Call::Abort if !ledger[at].mute => drop(ledger.close(at, Ending::Aborted)),
            Call::Prepare | Call::Abort | Call::Lookup => {}
        }
        match call {
            Call::Abort | Call::Lookup => tell(request.route()[1] == "refunds", at, ledger),
            Call::Capture if ledger[at].stage != Stage::Moved => declined(),
            _ if ledger[at].is_closed() => declined(),
            _ => reply(200, describe("APPROVED", at, ledger)),
        }
    }

    fn decline(&self, call: Call, at: Number, ledger: &mut Ledger) -> Response {
        match call {
            // The hold stays until it is aborted.
            Call::Capture => ledger[at].bars_capture = true,
            _ => ledger.decline(at),
        }
        declined()
    }

    fn error(&self, status: u16) -> Response {
        reply(status, json!({"code": "REFUSED"}))
    }

    fn notice(&self, at: Number, ledger: &Ledger) -> Notice {
        // The service must not take its word for the status.
        let body = json!({"paymentId": ledger[at].id, "status": "PAID"});
        Notice {
            body: body.to_string(),
            signature: None,
        }
    }
}

fn declined() -> Response {
    reply(200, json!({"status": "DECLINED", "code": "NO"}))
}

/// The answer to a lookup or an abort.
fn tell(is_refund: bool, at: Number, ledger: &mut Ledger) -> Response {
    let account = &mut ledger[at];
    let body = match account.stage {
        _ if account.mute => {
            account.inconclusive_answers += 1;
            json!({"status": "UNKNOWN"})
        }
        Stage::Open => {
            let has_a_way_on = match is_refund {
                true => account.gateway.deduplicates,
                false => account.gateway.supports_abort,
            };
            account.inconclusive_answers += u32::from(!has_a_way_on);
            return reply(404, json!({"code": "NOT_FOUND"}));
        }
        Stage::Closed(Ending::Expired) => json!({"status": "FAILED", "code": "EXPIRED"}),
        Stage::Closed(_) => json!({"status": "FAILED"}),
        _ if is_refund => describe("SUCCEEDED", at, ledger),
        _ => {
            let mut body = describe("PAID", at, ledger);
            add_what_followed(&mut body, at, ledger);
            body
        }
    };
    reply(200, body)
}

/// `moved` is this answer's word for money that has moved.
fn describe(moved: &str, at: Number, ledger: &Ledger) -> Value {
    let (account, pg_ref) = (&ledger[at], ledger.reference(at));
    match account.stage {
        Stage::Challenged => {
            json!({"status": "REQUIRES_ACTION", "url": "https://bank.example/3ds"})
        }
        Stage::Held => json!({
            "status": "AUTHORIZED", "pgRef": pg_ref, "amount": account.amount,
            "expiresAt": rfc3339(account.expires_at),
        }),
        _ => {
            let amount = account.moved / u64::from(account.times_moved);
            json!({"status": moved, "pgRef": pg_ref, "amount": amount, "currency": "KRW"})
        }
    }
}

fn add_what_followed(body: &mut Value, charge: Number, ledger: &Ledger) {
    let refunds = ledger.paid_refunds(charge).filter(|at| !ledger[*at].mute);
    body["refunds"] = Value::from_iter(refunds.map(|at| {
        json!({"pgRef": ledger.reference(at), "amount": ledger[at].amount, "refundId": ledger[at].id})
    }));
    body["disputes"] = Value::from_iter(ledger[charge].dispute.map(|dispute| {
        let status: &str = dispute.status.into();
        json!({"pgRef": dispute_reference(charge), "amount": dispute.amount, "status": status})
    }));
}

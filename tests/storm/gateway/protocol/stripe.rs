//! Stripe's PaymentIntents, refunds and disputes, as its documents describe them.

use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;

use super::{Call, Notice, Protocol, Request, Response, dispute_reference, reply};
use crate::gateway::Profile;
use crate::gateway::account::{DisputeStatus, Ending, Stage};
use crate::gateway::ledger::{Ledger, Number};

pub const NOTICE_SECRET: &str = "whsec_stormNoticeSecret";

pub struct Stripe;

impl Protocol for Stripe {
    fn sort(&self, request: &Request, of: Profile, ledger: &mut Ledger) -> Option<(Call, Number)> {
        let intent = |ledger: &Ledger| ledger.referred_to(of, request.text("payment_intent")?);
        Some(match request.route()[..] {
            ["POST", "v1", "payment_intents"] => {
                let at = ledger.open(of, request.text("metadata[payment_id]")?);
                let order = request.text("metadata[order_id]")?;
                ledger.file_charge(at, order, request.number("amount")?);
                ledger[at].terms.hold = request.text("capture_method") == Some("manual");
                (Call::Prepare, at)
            }
            ["POST", "v1", "payment_intents", id, action] => {
                let call = match action {
                    "confirm" => Call::Charge,
                    "capture" => Call::Capture,
                    "cancel" => Call::Abort,
                    _ => return None,
                };
                (call, ledger.referred_to(of, id)?)
            }
            ["POST", "v1", "refunds"] => {
                let charge = intent(ledger)?;
                let at = ledger.open(of, request.text("metadata[refund_id]")?);
                ledger.file_refund(at, charge, request.number("amount")?);
                (Call::Refund, at)
            }
            ["GET", "v1", "refunds" | "disputes"] => (Call::Lookup, intent(ledger)?),
            ["GET", "v1", _, id] => {
                let reference = id.strip_prefix("txn_").unwrap_or(id);
                (Call::Lookup, ledger.referred_to(of, reference)?)
            }
            _ => return None,
        })
    }

    fn work(&self, call: Call, request: &Request, at: Number, ledger: &mut Ledger) -> Response {
        let is_allowed = match call {
            Call::Charge if ledger[at].stage == Stage::Open => {
                ledger[at].terms.challenge = request.has("return_url");
                ledger.charge(at);
                true
            }
            Call::Charge => false,
            Call::Capture => ledger.capture(at, request.capture_amount().unwrap_or(0)),
            Call::Abort => ledger.close(at, Ending::Aborted),
            Call::Refund if ledger.refund(at) => return reply(200, refund(at, ledger)),
            Call::Refund => return refund_refusal(ledger.charge_of(at), ledger),
            Call::Prepare => true,
            Call::Lookup => return reply(200, read(request, at, ledger)),
        };
        match is_allowed {
            true => reply(200, intent(at, ledger)),
            false => invalid(400, "payment_intent_unexpected_state"),
        }
    }

    fn decline(&self, call: Call, at: Number, ledger: &mut Ledger) -> Response {
        match call {
            Call::Refund => {
                ledger.decline(at);
                return invalid(400, "balance_insufficient");
            }
            Call::Charge => ledger[at].enter(Stage::Rejected),
            // The hold stays.
            _ => {}
        }
        reply(402, json!({"error": card_error()}))
    }

    fn error(&self, status: u16) -> Response {
        match status {
            400 => invalid(status, "parameter_invalid_empty"),
            401 => invalid(status, "api_key_expired"),
            404 => invalid(status, "resource_missing"),
            429 => invalid(status, "rate_limit"),
            _ => reply(status, json!({"error": {"type": "api_error"}})),
        }
    }

    fn notice(&self, at: Number, ledger: &Ledger) -> Notice {
        let object = json!({"id": ledger.reference(at), "status": "succeeded"});
        let body = json!({"type": "payment_intent.succeeded", "data": {"object": object}});
        let mac = Hmac::<Sha256>::new_from_slice(NOTICE_SECRET.as_bytes());
        let now = ledger.now();
        let mac = (mac.expect("HMAC takes any key")).chain_update(format!("{now}.{body}"));
        Notice {
            body: body.to_string(),
            signature: Some(format!(
                "t={now},v1={}",
                hex::encode(mac.finalize().into_bytes())
            )),
        }
    }
}

fn invalid(status: u16, code: &str) -> Response {
    reply(
        status,
        json!({"error": {"type": "invalid_request_error", "code": code}}),
    )
}

fn card_error() -> Value {
    json!({"type": "card_error", "code": "card_declined", "decline_code": "generic_decline"})
}

fn refund_refusal(charge: Number, ledger: &Ledger) -> Response {
    let code = match (ledger[charge].disputed(), ledger.left(charge)) {
        (1.., _) => "charge_disputed",
        (_, 0) => "charge_already_refunded",
        _ => "amount_too_large",
    };
    invalid(400, code)
}

fn read(request: &Request, at: Number, ledger: &Ledger) -> Value {
    let list = |data: Value| json!({"object": "list", "data": data, "has_more": false});
    match request.route()[2..] {
        ["refunds"] => list(
            ledger
                .paid_refunds(at)
                .rev()
                .map(|it| refund(it, ledger))
                .collect(),
        ),
        ["refunds", _] => refund(at, ledger),
        ["disputes"] => list(dispute(at, ledger).into_iter().collect()),
        ["balance_transactions", _] => json!({"created": ledger[at].moved_at}),
        _ => intent(at, ledger),
    }
}

fn intent(at: Number, ledger: &Ledger) -> Value {
    let (account, id) = (&ledger[at], ledger.reference(at));
    let status = match account.stage {
        Stage::Open | Stage::AwaitsDeposit => "requires_confirmation",
        Stage::Challenged => "requires_action",
        Stage::MayRetry | Stage::Rejected => "requires_payment_method",
        Stage::Held => "requires_capture",
        Stage::Moved => "succeeded",
        Stage::Closed(_) => "canceled",
    };
    let mut intent = json!({
        "id": id, "status": status, "amount": account.amount, "currency": "krw",
        "amount_received": account.moved, "metadata": {"payment_id": account.id},
        "payment_method": (status != "requires_payment_method").then_some("pm_storm"),
    });
    match account.stage {
        Stage::Challenged => {
            let page = json!({"url": "https://bank.example/3ds"});
            intent["next_action"] = json!({"type": "redirect_to_url", "redirect_to_url": page});
        }
        Stage::MayRetry => {
            let code = "payment_intent_authentication_failure";
            intent["last_payment_error"] = json!({"type": "invalid_request_error", "code": code});
        }
        Stage::Rejected => intent["last_payment_error"] = card_error(),
        Stage::Held | Stage::Moved => intent["latest_charge"] = charge(at, ledger),
        Stage::Closed(Ending::Expired) => intent["cancellation_reason"] = "automatic".into(),
        Stage::Closed(_) => intent["cancellation_reason"] = "abandoned".into(),
        Stage::Open | Stage::AwaitsDeposit => {}
    }
    intent
}

fn charge(at: Number, ledger: &Ledger) -> Value {
    let (account, is_taken) = (&ledger[at], ledger[at].stage == Stage::Moved);
    let card = json!({"capture_before": account.terms.hold.then_some(account.expires_at)});
    json!({
        "id": format!("ch_{at}"), "status": "succeeded", "created": account.moved_at,
        "captured": is_taken, "amount_captured": account.moved,
        "amount_refunded": ledger.refunded(at),
        // Stripe does not say whether an inquiry sets it.
        "disputed": account.dispute.is_some_and(|it| it.status != DisputeStatus::Inquiry),
        "balance_transaction": is_taken.then(|| format!("txn_{}", ledger.reference(at))),
        "payment_method_details": {"type": "card", "card": card},
    })
}

fn refund(at: Number, ledger: &Ledger) -> Value {
    let (account, id) = (&ledger[at], ledger.reference(at));
    json!({
        "id": id, "status": "succeeded", "amount": account.amount, "currency": "krw",
        "created": account.moved_at, "payment_intent": ledger.reference(ledger.charge_of(at)),
        "metadata": {"refund_id": account.id}, "balance_transaction": format!("txn_{id}"),
    })
}

fn dispute(charge: Number, ledger: &Ledger) -> Option<Value> {
    let dispute = ledger[charge].dispute?;
    let (status, signs): (_, &[i64]) = match dispute.status {
        DisputeStatus::Inquiry => ("warning_needs_response", &[]),
        DisputeStatus::Closed => ("warning_closed", &[]),
        DisputeStatus::Open => ("needs_response", &[-1]),
        DisputeStatus::Lost => ("lost", &[-1]),
        DisputeStatus::Won => ("won", &[-1, 1]),
    };
    let line = |sign| json!({"amount": sign * dispute.amount as i64, "created": dispute.opened_at});
    Some(json!({
        "id": dispute_reference(charge), "status": status, "amount": dispute.amount,
        "currency": "krw", "balance_transactions": Value::from_iter(signs.iter().map(line)),
    }))
}

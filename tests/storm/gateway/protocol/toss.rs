//! Toss Payments' Core API, as its documents describe it: the widget, billing keys and virtual accounts.

use serde_json::{Value, json};

use super::{Call, Notice, Protocol, Request, Response, reply, rfc3339};
use crate::gateway::account::{Ending, Stage};
use crate::gateway::ledger::{Ledger, Number};
use crate::gateway::{Profile, TOSS};
use crate::util::stamp;

/// In milliseconds. It stands for Toss's ten minutes.
const TIME_TO_CONFIRM: u32 = 3000;

pub struct Toss;

/// A buyer goes through the widget. Gives the shop's `paymentMethod`.
pub fn open_widget(ledger: &mut Ledger, order: &str, amount: u64, deposit: bool) -> Value {
    let at = ledger.add(TOSS);
    ledger.file_charge(at, order, amount);
    (ledger[at].terms.widget, ledger[at].terms.deposit) = (true, deposit);
    json!({"paymentKey": ledger.reference(at), "orderId": order_id(at, ledger)})
}

pub fn refund_account() -> Value {
    json!({"bankCode": "88", "accountNumber": "110123456789", "holderName": "홍길동"})
}

impl Protocol for Toss {
    fn sort(&self, request: &Request, of: Profile, ledger: &mut Ledger) -> Option<(Call, Number)> {
        let (call, at) = match request.route()[..] {
            ["POST", "v1", "payments", "confirm"] => {
                let at = ledger.referred_to(of, request.text("paymentKey")?)?;
                if ledger[at].id.is_none() {
                    ledger.name(at, request.key.as_ref()?);
                }
                (Call::Charge, at)
            }
            ["POST", "v1", "billing", _] => {
                let at = ledger.open(of, request.text("orderId")?);
                // The shop's description is its key, which begins with the order.
                let order = request.text("orderName")?.split('/').next()?;
                ledger.file_charge(at, order, request.number("amount")?);
                (Call::Charge, at)
            }
            ["POST", "v1", "payments", key, "cancel"] if request.has("cancelAmount") => {
                let charge = ledger.referred_to(of, key)?;
                let at = ledger.open(of, request.text("cancelReason")?);
                ledger.file_refund(at, charge, request.number("cancelAmount")?);
                (Call::Refund, at)
            }
            ["POST", "v1", "payments", key, "cancel"] => {
                (Call::Abort, ledger.referred_to(of, key)?)
            }
            ["GET", "v1", "payments", "orders", id] => (Call::Lookup, ledger.open(of, id)),
            ["GET", "v1", "payments", key] => (Call::Lookup, ledger.referred_to(of, key)?),
            _ => return None,
        };
        let account = &ledger[at];
        let is_unconfirmed = account.terms.widget && account.stage == Stage::Open;
        if is_unconfirmed && stamp() > account.opened_at + TIME_TO_CONFIRM {
            ledger.close(at, Ending::Expired);
        }
        Some((call, at))
    }

    fn work(&self, call: Call, request: &Request, at: Number, ledger: &mut Ledger) -> Response {
        let (stage, is_widget) = (ledger[at].stage, ledger[at].terms.widget);
        match (call, stage) {
            (Call::Charge, Stage::Closed(Ending::Expired)) => return error(400, "EXPIRED_PAYMENT"),
            (Call::Charge, Stage::Closed(_)) => return error(403, "REJECT_CARD_PAYMENT"),
            // Toss may miss a repeated `orderId`, so only the key stops a second billing charge.
            (Call::Charge, _) if stage == Stage::Open || !is_widget => ledger.charge(at),
            (Call::Charge, _) => return error(400, "ALREADY_PROCESSED_PAYMENT"),
            (Call::Refund, _) => {
                if let Err(refusal) = refund(request, at, ledger) {
                    return refusal;
                }
            }
            (Call::Abort, Stage::AwaitsDeposit) => {
                ledger[at].closing_reason = request.text("cancelReason").map(Box::from);
                ledger.close(at, Ending::Aborted);
            }
            (Call::Abort, Stage::Closed(_)) => return error(400, "ALREADY_CANCELED_PAYMENT"),
            // After a deposit it would need an account to refund to.
            (Call::Abort, _) => return self.error(400),
            (Call::Lookup, Stage::Open | Stage::Closed(Ending::Aborted)) if !is_widget => {
                ledger[at].inconclusive_answers += 1;
                return self.error(404);
            }
            (Call::Prepare | Call::Capture | Call::Lookup, _) => {}
        }
        let answer = reply(200, payment(ledger.charge_of(at), ledger));
        if std::mem::take(&mut ledger[at].bounces) {
            ledger.take_back(at, Stage::AwaitsDeposit);
        }
        answer
    }

    fn decline(&self, call: Call, at: Number, ledger: &mut Ledger) -> Response {
        ledger.decline(at);
        match call {
            Call::Refund => error(403, "REFUND_REJECTED"),
            _ => error(403, "REJECT_CARD_PAYMENT"),
        }
    }

    fn error(&self, status: u16) -> Response {
        let code = match status {
            400 => "INVALID_REQUEST",
            401 => "UNAUTHORIZED_KEY",
            404 => "NOT_FOUND_PAYMENT",
            429 => "TOO_MANY_REQUESTS",
            _ => "FAILED_INTERNAL_SYSTEM_PROCESSING",
        };
        error(status, code)
    }

    fn notice(&self, at: Number, ledger: &Ledger) -> Notice {
        let mut body = json!({"orderId": order_id(at, ledger), "status": "DONE"});
        // A deposit's has no envelope, and no key.
        if !ledger[at].terms.deposit || !ledger[at].refunds.is_empty() {
            body["paymentKey"] = ledger.reference(at).into();
            body = json!({"eventType": "PAYMENT_STATUS_CHANGED", "data": body});
        }
        Notice {
            body: body.to_string(),
            signature: None,
        }
    }
}

fn error(status: u16, code: &str) -> Response {
    reply(
        status,
        json!({"code": code, "message": "요청을 처리할 수 없습니다."}),
    )
}

fn refund(request: &Request, at: Number, ledger: &mut Ledger) -> Result<(), Response> {
    let charge = ledger.charge_of(at);
    let left = ledger.left(charge);
    let code = if request
        .number("refundableAmount")
        .is_some_and(|it| it != left)
    {
        "NOT_MATCHES_REFUNDABLE_AMOUNT"
    } else if ledger[charge].terms.deposit && !request.has("refundReceiveAccount") {
        "INVALID_REQUEST"
    } else if ledger.refund(at) {
        return Ok(());
    } else if ledger[at].amount > left {
        "NOT_CANCELABLE_AMOUNT"
    } else {
        "REFUND_REJECTED"
    };
    ledger.decline(at);
    Err(error(400, code))
}

fn order_id(at: Number, ledger: &Ledger) -> String {
    match &ledger[at].id {
        Some(id) if !ledger[at].terms.widget => id.to_string(),
        _ => format!("widget-{at}"),
    }
}

fn payment(at: Number, ledger: &Ledger) -> Value {
    let account = &ledger[at];
    let refunded = ledger.refunded(at);
    let status = match account.stage {
        Stage::Moved if refunded == 0 => "DONE",
        Stage::Moved if refunded < account.moved => "PARTIAL_CANCELED",
        Stage::Moved | Stage::Closed(Ending::Aborted) => "CANCELED",
        Stage::Closed(Ending::Expired) => "EXPIRED",
        Stage::Closed(_) => "ABORTED",
        Stage::AwaitsDeposit => "WAITING_FOR_DEPOSIT",
        _ => "IN_PROGRESS",
    };
    let refunds = ledger.paid_refunds(at).map(|it| {
        json!({
            "transactionKey": ledger.reference(it), "cancelAmount": ledger[it].amount,
            "cancelReason": ledger[it].id.as_deref().unwrap_or("고객 요청"),
            "cancelStatus": "DONE", "canceledAt": ledger[it].moved_at.map(rfc3339),
        })
    });
    let closing = account.closing_reason.as_ref().map(|reason| {
        json!({"transactionKey": "closing", "cancelAmount": account.amount, "cancelReason": reason})
    });
    let is_issued = account.terms.deposit && account.expires_at > 0;
    json!({
        "paymentKey": ledger.reference(at), "orderId": order_id(at, ledger), "status": status,
        "version": "2022-11-16", "type": if account.terms.widget { "NORMAL" } else { "BILLING" },
        "currency": "KRW", "totalAmount": account.amount, "taxFreeAmount": 0,
        "balanceAmount": account.amount.saturating_sub(refunded),
        "approvedAt": account.moved_at.map(rfc3339),
        "cancels": Value::from_iter(refunds.chain(closing)),
        "failure": (status == "ABORTED").then(|| json!({"code": "REJECT_CARD_PAYMENT"})),
        "virtualAccount": is_issued.then(|| json!({
            "bankCode": "20", "accountNumber": format!("X{at}"), "dueDate": rfc3339(account.expires_at),
            "refundStatus": if refunded > 0 { "PENDING" } else { "NONE" },
        })),
    })
}

//! The adapter for the protocol of `docs/generic-gateway.md`.

use anyhow::Result;
use async_trait::async_trait;
use axum::http::HeaderMap;
use jiff::Timestamp;
use reqwest::RequestBuilder;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    Adapter, Attempt, BadSignature, Checked, Finding, Movement, Transaction, TransactionPage,
    Unanswered,
    wire::{Reply, Wire, exchange, exchange_listing},
};
use crate::{
    domain::{Currency, Failure, Kind, Operation, PaymentMethod, Receipt, Refusal, Time},
    store::{Cleared, Subject},
};

pub struct Generic {
    pub wire: Wire,
    pub secret: Option<SecretString>,
    pub deduplicates: bool,
    pub supports_abort: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase", untagged, rename_all_fields = "camelCase")]
enum Request<'a> {
    Charge {
        payment_id: &'a str,
        order_id: &'a str,
        amount: i64,
        currency: Currency,
        #[serde(skip_serializing_if = "Option::is_none")]
        payment_method: Option<&'a Map<String, Value>>,
    },
    Refund {
        refund_id: &'a str,
        payment_id: &'a str,
        pg_ref: Option<&'a str>,
        amount: i64,
        currency: Currency,
    },
}

/// Every reply about one charge or refund has some of these fields.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    /// An error in the style of RFC 9457 has a number here.
    status: Option<Value>,
    code: Option<Value>,
    pg_ref: Option<String>,
    amount: Option<i64>,
    currency: Option<String>,
    at: Option<Value>,
    payment_id: Option<String>,
    refund_id: Option<String>,
    order_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listing {
    items: Vec<Line>,
    next_cursor: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    r#type: LineType,
    payment_id: Option<String>,
    refund_id: Option<String>,
    pg_ref: String,
    amount: i64,
    currency: String,
    at: Timestamp,
}

#[derive(Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum LineType {
    Charge,
    Refund,
}

impl Answer {
    /// `None` when it carries the ids of something else, and so proves nothing about `operation`.
    fn about(operation: &Operation, reply: &Reply) -> Option<Answer> {
        let answer: Answer = reply.json().unwrap_or_default();
        let fits = |given: &Option<String>, ours| given.is_none() || given.as_deref() == ours;
        let ours = fits(&answer.payment_id, Some(&operation.payment_id))
            && fits(&answer.refund_id, operation.refund_id())
            && fits(&answer.order_id, Some(&operation.order_id));
        ours.then_some(answer)
    }

    fn status(&self) -> Option<&str> {
        self.status.as_ref()?.as_str()
    }

    fn code(&self) -> Option<String> {
        match self.code.as_ref()? {
            Value::String(code) => Some(code.clone()),
            Value::Number(code) => Some(code.to_string()),
            _ => None,
        }
    }

    fn receipt(self) -> Option<Receipt> {
        let at = self
            .at
            .and_then(|at| at.as_str()?.parse::<Timestamp>().ok());
        Some(Receipt {
            pg_ref: self.pg_ref.filter(|pg_ref| !pg_ref.trim().is_empty())?,
            amount: self.amount,
            currency: self.currency,
            at: at.map(Time::from),
            aftermath: Vec::new(),
        })
    }
}

fn sort_attempt(operation: &Operation, reply: &Reply) -> Attempt {
    let Some(answer) = Answer::about(operation, reply) else {
        return Attempt::maybe(None);
    };
    let code = answer.code();
    match (reply.status.as_u16(), answer.status()) {
        (200, Some("APPROVED")) => answer
            .receipt()
            .map_or(Attempt::maybe(code), Attempt::Approved),
        (200, Some("DECLINED")) => Attempt::Declined(Failure::declined(code)),
        (400 | 422, _) => Attempt::NotProcessed(Refusal::BadRequest, code),
        (401 | 403, _) => Attempt::NotProcessed(Refusal::Unauthorized, code),
        (429, _) => Attempt::NotProcessed(Refusal::Unavailable, code),
        _ => Attempt::maybe(code),
    }
}

fn sort_finding(operation: &Operation, reply: &Reply) -> Option<Finding> {
    let answer = Answer::about(operation, reply)?;
    let code = answer.code();
    match (reply.status.as_u16(), answer.status(), operation.kind) {
        (200, Some("PAID"), Kind::Charge) | (200, Some("SUCCEEDED"), Kind::Refund) => {
            answer.receipt().map(Finding::Moved)
        }
        (200, Some("FAILED"), _) => Some(Finding::Failed(match code.as_deref() {
            None | Some("ABORTED" | "NOT_CHARGED") => Failure::not_charged(code),
            Some(_) => Failure::declined(code),
        })),
        (200, Some("UNKNOWN"), _) => Some(Finding::Unknown),
        // A proxy or a wrong path gives 404 too, so the code must say it.
        (404, _, _) if code.as_deref() == Some("NOT_FOUND") => Some(Finding::Absent),
        _ => None,
    }
}

impl Generic {
    fn signed(&self, request: RequestBuilder) -> RequestBuilder {
        match &self.secret {
            Some(secret) => request.bearer_auth(secret.expose_secret()),
            None => request,
        }
    }
}

#[async_trait]
impl Adapter for Generic {
    fn account(&self) -> &str {
        "generic"
    }

    fn check(&self, _: &Operation, _: &PaymentMethod) -> Result<Checked, String> {
        Ok(Checked::default())
    }

    async fn send(&self, operation: &Cleared, method: &PaymentMethod) -> Attempt {
        let (amount, currency) = (operation.money.amount, operation.money.currency);
        let request = match operation.kind {
            Kind::Charge => self.wire.post(&["charge"]).json(&Request::Charge {
                payment_id: &operation.id,
                order_id: &operation.order_id,
                amount,
                currency,
                payment_method: Some(method.expose()).filter(|fields| !fields.is_empty()),
            }),
            Kind::Refund => self.wire.post(&["refund"]).json(&Request::Refund {
                refund_id: &operation.id,
                payment_id: &operation.payment_id,
                pg_ref: operation.refund.charge_ref.as_deref(),
                amount,
                currency,
            }),
        };
        match exchange(
            self.signed(request)
                .header("Idempotency-Key", &operation.id),
        )
        .await
        {
            Ok(reply) => sort_attempt(operation, &reply),
            Err(error) => error.into_attempt(operation),
        }
    }

    fn deduplicates(&self, _: &Operation, _: Time) -> bool {
        self.deduplicates
    }

    async fn lookup(&self, operation: &Operation) -> Result<Finding, Unanswered> {
        let collection = match operation.kind {
            Kind::Charge => "charges",
            Kind::Refund => "refunds",
        };
        let reply = exchange(self.signed(self.wire.get(&[collection, &operation.id]))).await?;
        sort_finding(operation, &reply).ok_or_else(|| reply.unusable())
    }

    async fn abort(&self, charge: &Operation) -> Result<Finding, Unanswered> {
        if !self.supports_abort {
            return Ok(Finding::Unknown);
        }
        let request = self.wire.post(&["charges", &charge.id, "abort"]);
        let reply = exchange(self.signed(request).header("Content-Length", 0)).await?;
        match sort_finding(charge, &reply) {
            Some(Finding::Failed(failure)) => {
                Ok(Finding::Failed(Failure::not_charged(failure.code)))
            }
            Some(Finding::Absent) | None => Err(reply.unusable()),
            Some(finding) => Ok(finding),
        }
    }

    async fn transactions(
        &self,
        from: Time,
        to: Time,
        cursor: Option<&str>,
    ) -> Result<TransactionPage, Unanswered> {
        let request = self.wire.get(&["transactions"]);
        let request = request.query(&[("from", from), ("to", to)]);
        let reply = exchange_listing(self.signed(request.query(&[("cursor", cursor)]))).await?;
        let listing = reply.json::<Listing>().filter(|_| reply.status == 200);
        let listing = listing.ok_or_else(|| reply.unusable())?;
        Ok(TransactionPage {
            items: listing.items.into_iter().map(Transaction::from).collect(),
            next_cursor: listing.next_cursor.filter(|cursor| !cursor.is_empty()),
            unchecked: Vec::new(),
        })
    }

    fn notice(&self, _: &HeaderMap, body: &[u8], _: Time) -> Result<Vec<Subject>, BadSignature> {
        let named: Answer = serde_json::from_slice(body).unwrap_or_default();
        let subject = named.refund_id.or(named.payment_id).map(Subject::Id);
        Ok(Vec::from_iter(
            subject.or(named.pg_ref.map(Subject::Reference)),
        ))
    }
}

impl From<Line> for Transaction {
    fn from(line: Line) -> Transaction {
        let (movement, our_id) = match line.r#type {
            LineType::Charge => (Movement::Charge, line.payment_id),
            LineType::Refund => (Movement::Refund, line.refund_id),
        };
        Transaction {
            movement,
            our_id,
            pg_ref: line.pg_ref,
            amount: line.amount,
            currency: line.currency,
            at: line.at.into(),
        }
    }
}

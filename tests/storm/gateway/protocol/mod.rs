//! The three protocols. Each only translates: the money is in the ledger, and the faults are shared.

mod generic;
mod stripe;
mod toss;

use axum::body::Bytes;
use axum::http::request::Parts;
use serde_json::{Map, Value};

use super::Profile;
use super::ledger::{Ledger, Number};
pub use stripe::NOTICE_SECRET;
pub use toss::{open_widget, refund_account};

#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Generic,
    Stripe,
    Toss,
}

impl Kind {
    pub fn protocol(self) -> &'static dyn Protocol {
        match self {
            Self::Generic => &generic::Generic,
            Self::Stripe => &stripe::Stripe,
            Self::Toss => &toss::Toss,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Call {
    /// It comes before a charge, and moves nothing.
    Prepare,
    Charge,
    Capture,
    Refund,
    Abort,
    Lookup,
}

pub type Response = (u16, Box<str>);

/// A gateway's webhook to the service.
pub struct Notice {
    pub body: String,
    pub signature: Option<String>,
}

pub trait Protocol: Sync {
    /// What a request is, and the account that it is about. `None` if there is no such thing.
    fn sort(&self, request: &Request, of: Profile, ledger: &mut Ledger) -> Option<(Call, Number)>;

    /// Carries a request out.
    fn work(&self, call: Call, request: &Request, at: Number, ledger: &mut Ledger) -> Response;

    /// Says no to a request to move money.
    fn decline(&self, call: Call, at: Number, ledger: &mut Ledger) -> Response;

    /// The gateway's usual error with this status: 400, 401, 404, 429 or 500.
    fn error(&self, status: u16) -> Response;

    /// Tells that something has happened to a charge.
    fn notice(&self, at: Number, ledger: &Ledger) -> Notice;
}

#[derive(Clone)]
pub struct Request {
    method: String,
    path: String,
    pub key: Option<String>,
    /// Those of the query, and of a form or JSON body.
    fields: Map<String, Value>,
}

impl Request {
    pub fn read(head: &Parts, body: &Bytes) -> Self {
        let pairs = |text: &[u8]| -> Map<_, _> {
            let pairs = url::form_urlencoded::parse(text).into_owned();
            pairs.map(|(name, value)| (name, value.into())).collect()
        };
        let mut fields = match body.first() {
            Some(b'{') => serde_json::from_slice(body).unwrap_or_default(),
            _ => pairs(body),
        };
        fields.extend(pairs(head.uri.query().unwrap_or_default().as_bytes()));
        let key = head.headers.get("idempotency-key");
        Self {
            method: head.method.to_string(),
            path: head.uri.path().into(),
            key: key.and_then(|key| key.to_str().ok()).map(String::from),
            fields,
        }
    }

    /// The method, and then the path's segments.
    fn route(&self) -> Vec<&str> {
        let segments = self.path.split('/').skip(1);
        [&*self.method].into_iter().chain(segments).collect()
    }

    fn has(&self, name: &str) -> bool {
        self.fields.contains_key(name)
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.fields.get(name)?.as_str()
    }

    fn number(&self, name: &str) -> Option<u64> {
        (self.fields.get(name)?.as_u64()).or_else(|| self.text(name)?.parse().ok())
    }

    /// What a capture asks for.
    pub fn capture_amount(&self) -> Option<u64> {
        self.number("amount").or(self.number("amount_to_capture"))
    }
}

fn reply(status: u16, body: Value) -> Response {
    (status, body.to_string().into())
}

fn rfc3339(seconds: i64) -> String {
    let time = jiff::Timestamp::from_second(seconds);
    time.expect("it is near now").to_string()
}

fn dispute_reference(charge: Number) -> String {
    format!("du_{charge}")
}

//! Gateways that speak the generic protocol, badly.

pub mod ledger;
mod lookups;
mod transfers;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use axum::body::Bytes;
use axum::http::request::Parts;
use fastrand::Rng;

use crate::net::{Answer, Server};
use crate::tally::{Counter, Tally};
use crate::util::{dice, pick};
use ledger::Ledger;

#[derive(Clone, Copy)]
pub struct Profile {
    pub name: &'static str,
    pub deduplicates: bool,
    pub supports_abort: bool,
}

pub const MAIN: Profile = Profile {
    name: "main",
    deduplicates: true,
    supports_abort: true,
};
pub const KEYLESS: Profile = Profile {
    name: "keyless",
    deduplicates: false,
    supports_abort: true,
};
pub const ABORTLESS: Profile = Profile {
    name: "abortless",
    deduplicates: true,
    supports_abort: false,
};

#[derive(Clone, Copy)]
pub enum Weather {
    Calm,
    /// This share of requests meets a fault.
    Stormy(f64),
    /// Healthy, and takes this long to answer.
    Slow(Duration),
    /// Answers 500 to every request to move money.
    Failing,
    /// Answers nothing.
    Hanging,
}

pub struct Gateway {
    pub server: Server,
    pub desk: Arc<Desk>,
}

impl Gateway {
    pub fn start(
        profile: Profile,
        seed: u64,
        ledger: Arc<Mutex<Ledger>>,
        tally: Arc<Tally>,
    ) -> Result<Self> {
        let desk = Arc::new(Desk {
            profile,
            seed,
            ledger,
            tally,
            weather: Mutex::new(Weather::Calm),
            lookup_dice: Mutex::new(dice(seed, profile.name)),
            first_attempts: Counter::default(),
            retries: Counter::default(),
        });
        let serving = desk.clone();
        Ok(Self {
            server: Server::start(move |head, body| serving.answer(head, body))?,
            desk,
        })
    }

    pub fn set(&self, weather: Weather) {
        *self.desk.weather.lock().unwrap() = weather;
    }
}

/// Where one gateway's requests are handled.
pub struct Desk {
    pub profile: Profile,
    pub first_attempts: Counter,
    pub retries: Counter,
    seed: u64,
    ledger: Arc<Mutex<Ledger>>,
    tally: Arc<Tally>,
    weather: Mutex<Weather>,
    lookup_dice: Mutex<Rng>,
}

impl Desk {
    fn answer(&self, head: &Parts, body: &Bytes) -> Answer {
        let weather = *self.weather.lock().unwrap();
        let path: Vec<&str> = head.uri.path().split('/').skip(1).collect();
        match (head.method.as_str(), path.as_slice()) {
            ("POST", ["charge" | "refund"]) => self.transfer(head, body, weather),
            _ if matches!(weather, Weather::Hanging) => Answer::Stall,
            ("GET", ["charges", id]) => self.look_up(id, lookups::Question::Charge, weather),
            ("GET", ["refunds", id]) => self.look_up(id, lookups::Question::Refund, weather),
            ("POST", ["charges", id, "abort"]) if self.profile.supports_abort => {
                self.look_up(id, lookups::Question::Abort, weather)
            }
            _ => Answer::Reply(404, "no such route".into()),
        }
    }
}

/// An answer that proves nothing, though some look as if they did.
fn garbage(dice: &mut Rng) -> Answer {
    let (status, body) = pick(
        dice,
        &[
            (200, ""),
            (200, "<html>Back soon</html>"),
            (200, r#"{"status": "APPROVED", "pgRe"#),
            (200, r#"{"status": "MAYBE", "code": "\u0000"}"#),
            (200, r#"{"ok": false}"#),
            (
                200,
                r#"{"status": "APPROVED", "pgRef": "pg-0", "paymentId": "pay_another"}"#,
            ),
            (200, r#"{"status": "FAILED", "paymentId": "pay_another"}"#),
            (302, ""),
            (404, "<html>Not Found</html>"),
            (409, r#"{"code": "IN_PROGRESS"}"#),
            (500, r#"{"status": "FAILED"}"#),
            (502, "Bad Gateway"),
            (503, r#"{"code": "NOT_FOUND"}"#),
        ],
    );
    Answer::Reply(status, body.into())
}

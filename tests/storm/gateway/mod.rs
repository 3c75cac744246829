//! Gateways that speak the generic protocol, Stripe's and Toss's, badly.

pub mod account;
pub mod ledger;
pub mod protocol;
mod questions;
mod transfers;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;

use crate::net::{Answer, Server};
use crate::tally::{Counter, Fault, Tally};
use crate::util::{dice, pick, stamp};
use ledger::{Ledger, Number};
use protocol::{Call, Kind, Protocol, Request, Response};

#[derive(Clone, Copy, PartialEq)]
pub struct Profile {
    pub name: &'static str,
    pub kind: Kind,
    pub deduplicates: bool,
    /// With it come challenges and holds.
    pub supports_abort: bool,
}

pub const MAIN: Profile = Profile {
    name: "main",
    kind: Kind::Generic,
    deduplicates: true,
    supports_abort: true,
};
pub const KEYLESS: Profile = Profile {
    name: "keyless",
    deduplicates: false,
    ..MAIN
};
pub const ABORTLESS: Profile = Profile {
    name: "abortless",
    supports_abort: false,
    ..MAIN
};
pub const STRIPE: Profile = Profile {
    name: "stripe",
    kind: Kind::Stripe,
    ..MAIN
};
pub const TOSS: Profile = Profile {
    name: "toss",
    kind: Kind::Toss,
    ..ABORTLESS
};
pub const PROFILES: [Profile; 5] = [MAIN, KEYLESS, ABORTLESS, STRIPE, TOSS];

impl Profile {
    pub fn named(name: &str) -> Option<Self> {
        PROFILES.into_iter().find(|profile| profile.name == name)
    }
}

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
            question_dice: Mutex::new(dice(seed, profile.name)),
            allowance: Mutex::new(None),
            first_attempts: Counter::default(),
            retries: Counter::default(),
        });
        let serving = desk.clone();
        Ok(Self {
            server: Server::start(move |head, body| serving.answer(Request::read(head, body)))?,
            desk,
        })
    }

    pub fn set(&self, weather: Weather) {
        *self.desk.weather.lock().unwrap() = weather;
    }

    /// For a while, answers 429 to all but the first calls of each second.
    pub async fn limit_rate(&self, a_second: u32, length: Duration) {
        *self.desk.allowance.lock().unwrap() = Some(Allowance {
            a_second,
            second: 0,
            used: 0,
        });
        tokio::time::sleep(length).await;
        *self.desk.allowance.lock().unwrap() = None;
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
    question_dice: Mutex<Rng>,
    allowance: Mutex<Option<Allowance>>,
}

struct Allowance {
    a_second: u32,
    second: u32,
    used: u32,
}

/// A request that has been understood.
struct Job {
    protocol: &'static dyn Protocol,
    request: Request,
    call: Call,
    at: Number,
}

impl Job {
    fn work(&self, ledger: &mut Ledger) -> Response {
        self.protocol
            .work(self.call, &self.request, self.at, ledger)
    }
}

impl Desk {
    fn answer(&self, request: Request) -> Answer {
        let (weather, protocol) = (*self.weather.lock().unwrap(), self.profile.kind.protocol());
        let error = |status| Answer::Reply(status, protocol.error(status).1.into());
        if self.is_over_the_limit() {
            return match self.tally.fire(Fault::RateLimited) % 4 {
                0 => Answer::With("retry-after", "1", error(429).into()),
                _ => error(429),
            };
        }
        let ledger = &mut *self.ledger.lock().unwrap();
        let Some((call, at)) = protocol.sort(&request, self.profile, ledger) else {
            return error(404);
        };
        let job = Job {
            protocol,
            request,
            call,
            at,
        };
        match call {
            Call::Charge | Call::Capture | Call::Refund => self.transfer(job, ledger, weather),
            Call::Prepare | Call::Abort | Call::Lookup => self.question(job, ledger, weather),
        }
    }

    fn is_over_the_limit(&self) -> bool {
        self.allowance.lock().unwrap().as_mut().is_some_and(|it| {
            let second = stamp() / 1000;
            it.used = if it.second == second { it.used + 1 } else { 1 };
            it.second = second;
            it.used > it.a_second
        })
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

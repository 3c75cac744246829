//! The shop's webhook endpoint.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use serde::Deserialize;

use crate::net::{Answer, Server};
use crate::tally::{Counter, Fault, Tally};
use crate::util::{dice, digest};
use crate::witness::{EventType, Row, Source, Witness};

#[derive(Deserialize)]
struct Event {
    r#type: EventType,
    data: Row,
}

pub struct Receiver {
    pub server: Server,
    pub faulty: Arc<AtomicBool>,
    pub received: Arc<Counter>,
}

impl Receiver {
    pub fn start(seed: u64, witness: Arc<Witness>, tally: Arc<Tally>) -> Result<Self> {
        let faulty = Arc::new(AtomicBool::new(false));
        let received = Arc::<Counter>::default();
        let (is_faulty, count) = (faulty.clone(), received.clone());
        let dice = Mutex::new(dice(seed, "receiver"));
        let server = Server::start(move |head, body| {
            // A delivery that fails is forgotten, so its event counts only if it is sent again.
            let failure = match dice.lock().unwrap().u16(..1000) {
                0 => Some(Answer::Stall),
                1..10 => Some(Answer::Reset),
                10..40 => Some(Answer::Reply(500, String::new())),
                _ => None,
            };
            if let Some(failure) = failure.filter(|_| is_faulty.load(Relaxed)) {
                tally.fire(Fault::BadDelivery);
                return failure;
            }
            match (
                serde_json::from_slice::<Event>(body),
                head.headers.get("webhook-id"),
            ) {
                (Ok(event), Some(id)) => {
                    witness.saw(&event.data, Source::Event(event.r#type, digest(id) as u32))
                }
                _ => witness.surprise(format!(
                    "an unreadable event: {}",
                    String::from_utf8_lossy(body)
                )),
            }
            count.bump();
            Answer::Reply(200, String::new())
        })?;
        Ok(Self {
            server,
            faulty,
            received,
        })
    }
}

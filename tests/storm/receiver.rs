//! The shop's webhook endpoint.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use axum::http::request::Parts;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::net::{Answer, Server};
use crate::row::DisputeRow;
use crate::tally::{Counter, Fault, Tally};
use crate::util::{dice, digest, stamp};
use crate::witness::{DisputeEvent, Source, Witness};

#[derive(Deserialize)]
struct Event<'a> {
    r#type: String,
    #[serde(borrow)]
    data: &'a RawValue,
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
            if let Err(error) = record(&witness, head, body) {
                let body = String::from_utf8_lossy(body);
                witness.surprise(format!("an unreadable event, {error}: {body}"));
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

fn record(witness: &Witness, head: &Parts, body: &[u8]) -> Result<()> {
    let id = head.headers.get("webhook-id").context("no webhook-id")?;
    let Event { r#type, data } = serde_json::from_slice(body)?;
    let webhook_id = digest(id) as u32;
    if r#type.starts_with("dispute.") {
        let dispute: DisputeRow = serde_json::from_str(data.get())?;
        let events = &mut witness.testimony().dispute_events;
        let events = events.entry(dispute.payment_id.clone()).or_default();
        events.push(DisputeEvent {
            r#type,
            webhook_id,
            dispute,
        });
    } else {
        let source = Source::Event(serde_json::from_value(r#type.into())?, webhook_id);
        witness.saw(&serde_json::from_str(data.get())?, source, stamp());
    }
    Ok(())
}

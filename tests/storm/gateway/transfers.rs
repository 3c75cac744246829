//! What a gateway does with a request to charge or refund.

use axum::body::Bytes;
use axum::http::request::Parts;
use fastrand::Rng;
use serde::Deserialize;
use serde_json::json;

use super::ledger::{Account, Ledger, Movement, Purpose, Transfer};
use super::{Desk, Weather, garbage};
use crate::net::Answer;
use crate::tally::Fault::{self, *};
use crate::util::{millis, pick};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Asked {
    payment_id: String,
    refund_id: Option<String>,
    order_id: Option<String>,
    amount: u64,
}

impl Desk {
    pub(super) fn transfer(&self, head: &Parts, body: &Bytes, weather: Weather) -> Answer {
        let Some(transfer) = self.read(head, body) else {
            return Answer::Reply(400, "unreadable request".into());
        };
        let ledger = &mut *self.ledger.lock().unwrap();
        let dice = &mut ledger.receive(&transfer, self.seed);
        let account = ledger.account(&transfer.id);
        match account.requests {
            1 => self.first_attempts.bump(),
            _ => self.retries.bump(),
        };
        if account.mute {
            account.note("stays mute");
            return garbage(dice);
        }
        match weather {
            Weather::Calm => verdict(ledger.apply(&transfer)),
            Weather::Slow(delay) => Answer::After(delay, verdict(ledger.apply(&transfer)).into()),
            Weather::Failing => Answer::Reply(500, String::new()),
            Weather::Hanging => Answer::Stall,
            Weather::Stormy(rate) => match choose_fault(account, rate, dice) {
                Some(fault) => {
                    self.tally.fire(fault);
                    account.note(fault.name());
                    self.misbehave(fault, transfer, ledger, dice)
                }
                None => verdict(ledger.apply(&transfer)),
            },
        }
    }

    fn read(&self, head: &Parts, body: &Bytes) -> Option<Transfer> {
        let asked: Asked = serde_json::from_slice(body).ok()?;
        let key = head.headers.get("idempotency-key")?.to_str().ok()?;
        let (id, purpose) = match asked.refund_id {
            Some(id) => (
                id,
                Purpose::Refund {
                    payment: asked.payment_id,
                },
            ),
            None => (
                asked.payment_id,
                Purpose::Charge {
                    order: asked.order_id?,
                },
            ),
        };
        let key = self.profile.deduplicates.then(|| key.to_owned());
        Some(Transfer {
            id,
            purpose,
            amount: asked.amount,
            key,
        })
    }

    fn misbehave(
        &self,
        fault: Fault,
        mut transfer: Transfer,
        ledger: &mut Ledger,
        dice: &mut Rng,
    ) -> Answer {
        let account = ledger.account(&transfer.id);
        match fault {
            Decline => {
                account.turned_down = true;
                account.close("closes it as declined");
                verdict(None)
            }
            Refusal | RefusalAfterMoving => {
                let status = pick(dice, &[400, 401, 429]);
                account.turned_down |= status != 429;
                account.inconclusive_answers += u32::from(status == 400);
                Answer::json(status, json!({"code": "REFUSED"}))
            }
            StallBefore => Answer::Stall,
            ResetBefore => Answer::Reset,
            GarbageBefore => garbage(dice),
            StallAfter | ResetAfter | GarbageAfter => {
                ledger.apply(&transfer);
                match fault {
                    StallAfter => Answer::Stall,
                    ResetAfter => Answer::Reset,
                    _ => garbage(dice),
                }
            }
            Late => {
                let (id, delay, shared) = (
                    transfer.id.clone(),
                    millis(dice, 0..6000),
                    self.ledger.clone(),
                );
                ledger.hold(transfer);
                tokio::spawn(async move {
                    tokio::time::sleep(delay).await;
                    shared.lock().unwrap().release(&id);
                });
                if dice.bool() {
                    Answer::Stall
                } else {
                    Answer::Reset
                }
            }
            // The next lookup releases it.
            Ambush => {
                ledger.hold(transfer);
                Answer::Stall
            }
            Mute => {
                account.mute = true;
                if dice.bool() {
                    ledger.apply(&transfer);
                }
                garbage(dice)
            }
            WrongAmount => {
                account.misbilled = true;
                transfer.amount += 1;
                verdict(ledger.apply(&transfer))
            }
            other => unreachable!("{other:?} is not a fault of a transfer"),
        }
    }
}

/// Picks only faults that contradict nothing the gateway has already said or done.
fn choose_fault(account: &Account, rate: f64, dice: &mut Rng) -> Option<Fault> {
    const ANY_TIME: &[Fault] = &[
        StallBefore,
        StallAfter,
        ResetBefore,
        ResetAfter,
        GarbageBefore,
        GarbageAfter,
        Late,
        Ambush,
        Refusal,
        Decline,
    ];
    // One fault on top of another is where mistakes hide, so retries get more than their share.
    let is_retry = account.requests > 1;
    if account.closed || dice.f64() >= if is_retry { 0.5 } else { rate } {
        return None;
    }
    if !account.movements.is_empty() {
        return Some(pick(
            dice,
            &[
                RefusalAfterMoving,
                RefusalAfterMoving,
                ResetAfter,
                GarbageAfter,
            ],
        ));
    }
    let is_charge = matches!(account.purpose, Some(Purpose::Charge { .. }));
    Some(match dice.u8(..16) {
        0 if !is_retry => Mute,
        1 if !is_retry && is_charge => WrongAmount,
        2 | 3 => Decline,
        _ => pick(dice, ANY_TIME),
    })
}

fn verdict(movement: Option<Movement>) -> Answer {
    let body = match movement {
        Some(moved) => {
            json!({"status": "APPROVED", "pgRef": moved.reference(), "amount": moved.amount, "currency": "KRW"})
        }
        None => json!({"status": "DECLINED", "code": "NO"}),
    };
    Answer::json(200, body)
}

//! What a gateway does with a request to charge, capture or refund.

use fastrand::Rng;

use super::account::{Account, Stage};
use super::ledger::Ledger;
use super::protocol::{Call, Kind, Response};
use super::{Desk, Job, Weather, garbage};
use crate::net::Answer;
use crate::tally::Fault::{self, *};
use crate::util::{digest, millis, pick};

impl Desk {
    pub(super) fn transfer(&self, job: Job, ledger: &mut Ledger, weather: Weather) -> Answer {
        let account = &mut ledger[job.at];
        account.requests += 1;
        let is_retry = match job.request.capture_amount() {
            Some(amount) if job.call == Call::Capture => {
                account.captures.push(amount);
                account.captures.len() > 1
            }
            _ => account.requests > 1,
        };
        match is_retry {
            false => self.first_attempts.bump(),
            true => self.retries.bump(),
        };
        let dice = &mut ledger.dice_for(job.at, self.seed);
        let account = &mut ledger[job.at];
        if account.mute {
            account.note("stays mute");
            return garbage(dice);
        }
        match weather {
            Weather::Calm => job.obey(ledger),
            Weather::Slow(delay) => Answer::After(delay, job.obey(ledger).into()),
            Weather::Failing => Answer::Reply(500, String::new()),
            Weather::Hanging => Answer::Stall,
            // One fault on top of another is where mistakes hide, so retries get more than their share.
            Weather::Stormy(rate) if dice.f64() >= if is_retry { 0.5 } else { rate } => {
                job.obey(ledger)
            }
            Weather::Stormy(_) => {
                let fault = choose_fault(job.call, account, is_retry, dice);
                self.tally.fire(fault);
                account.note(fault.name());
                // Garbage with a code is, to Toss's adapter, an error that Toss would repeat.
                let is_garbage = matches!(fault, GarbageBefore | GarbageAfter);
                account.inconclusive_answers +=
                    u32::from(is_garbage && account.gateway.kind == Kind::Toss);
                self.misbehave(fault, job, ledger, dice)
            }
        }
    }

    fn misbehave(&self, fault: Fault, job: Job, ledger: &mut Ledger, dice: &mut Rng) -> Answer {
        let (at, protocol) = (job.at, job.protocol);
        match fault {
            Decline => job.once(ledger, |ledger| protocol.decline(job.call, at, ledger)),
            Refusal | RefusalAfterMoving => {
                // Each 429 slows the service down for seconds, so most come in spells of their own.
                let (status, body) =
                    protocol.error(pick(dice, &[400, 400, 400, 401, 401, 401, 429]));
                ledger[at].turned_down |= status != 429;
                ledger[at].inconclusive_answers += u32::from(status == 400);
                Answer::Reply(status, body.into())
            }
            StoredError => job.once(ledger, |ledger| {
                if dice.bool() {
                    job.work(ledger);
                }
                protocol.error(500)
            }),
            StallBefore => Answer::Stall,
            ResetBefore => Answer::Reset,
            GarbageBefore => garbage(dice),
            StallAfter | ResetAfter | GarbageAfter => {
                job.obey(ledger);
                match fault {
                    StallAfter => Answer::Stall,
                    ResetAfter => Answer::Reset,
                    _ => garbage(dice),
                }
            }
            // The next lookup releases either.
            Late | Ambush => {
                ledger.delay(at, Box::new(move |ledger| drop(job.obey(ledger))));
                if fault == Late {
                    let (delay, shared) = (millis(dice, 0..6000), self.ledger.clone());
                    tokio::spawn(async move {
                        tokio::time::sleep(delay).await;
                        shared.lock().unwrap().release(at);
                    });
                }
                match fault == Late && dice.bool() {
                    true => Answer::Reset,
                    false => Answer::Stall,
                }
            }
            Mute => {
                ledger[at].mute = true;
                if dice.bool() {
                    job.obey(ledger);
                }
                garbage(dice)
            }
            WrongAmount => {
                ledger[at].misbilled = true;
                ledger[at].amount += 1;
                job.obey(ledger)
            }
            other => unreachable!("{other:?} is not a fault of a transfer"),
        }
    }
}

impl Job {
    fn obey(&self, ledger: &mut Ledger) -> Answer {
        self.once(ledger, |ledger| self.work(ledger))
    }

    /// Does the work, unless its idempotency key has an answer already. That may be an error.
    fn once(&self, ledger: &mut Ledger, work: impl FnOnce(&mut Ledger) -> Response) -> Answer {
        let gateway = ledger[self.at].gateway;
        let key = self.request.key.as_ref().filter(|_| gateway.deduplicates);
        let key = key.map(|key| digest((gateway.name, key)));
        let stored = key.and_then(|key| ledger.stored_answers.get(&key).cloned());
        let is_replay = stored.is_some();
        let (status, body) = stored.unwrap_or_else(|| work(ledger));
        (ledger.stored_answers).extend(key.map(|key| (key, (status, body.clone()))));

        let account = &mut ledger[self.at];
        account.inconclusive_answers += u32::from(status != 200);
        let answer = Answer::Reply(status, body.into());
        if !is_replay {
            return answer;
        }
        account.note("knows the key, repeats its answer");
        Answer::With("idempotent-replayed", "true", answer.into())
    }
}

/// Picks only faults that contradict nothing the gateway has already said or done.
fn choose_fault(call: Call, account: &Account, is_retry: bool, dice: &mut Rng) -> Fault {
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
    let untouched = match call {
        Call::Capture => Stage::Held,
        _ => Stage::Open,
    };
    if account.stage != untouched {
        return match dice.u8(..4) {
            0 => ResetAfter,
            1 => GarbageAfter,
            _ if account.stage == Stage::Moved => RefusalAfterMoving,
            _ => Refusal,
        };
    }
    let is_generic = account.gateway.kind == Kind::Generic;
    let is_plain = is_generic && !is_retry && !account.terms.hold && !account.terms.challenge;
    match dice.u8(..16) {
        0 | 1 if !is_generic => StoredError,
        0 if is_plain => Mute,
        1 if is_plain && call == Call::Charge => WrongAmount,
        2 | 3 => Decline,
        _ => pick(dice, ANY_TIME),
    }
}

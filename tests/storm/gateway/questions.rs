//! What a gateway does with a request that moves no money: a lookup, an abort or a preparation.

use super::ledger::Ledger;
use super::protocol::Call;
use super::{Desk, Job, Weather, garbage};
use crate::net::Answer;
use crate::tally::Fault;

impl Desk {
    pub(super) fn question(&self, job: Job, ledger: &mut Ledger, weather: Weather) -> Answer {
        let dice = &mut self.question_dice.lock().unwrap().fork();
        let botched_share = match weather {
            Weather::Hanging => return Answer::Stall,
            // Every payment at that gateway makes this call.
            Weather::Stormy(rate) if job.call == Call::Prepare => rate,
            Weather::Stormy(rate) => (3.0 * rate).min(0.25),
            Weather::Calm | Weather::Slow(_) | Weather::Failing => 0.0,
        };
        if dice.f64() < botched_share {
            self.tally.fire(Fault::BadLookup);
            ledger[job.at].note(Fault::BadLookup.name());
            // Half of the botched aborts take effect, and only their answer is lost.
            if job.call == Call::Abort && dice.bool() {
                job.work(ledger);
            }
            return match dice.u8(..8) {
                0 => Answer::Stall,
                1 | 2 => Answer::Reset,
                _ => garbage(dice),
            };
        }
        let (status, body) = job.work(ledger);
        if job.call != Call::Prepare {
            ledger[job.at].note("answers a lookup or abort");
            ledger.release(job.at);
        }
        Answer::Reply(status, body.into())
    }
}

//! What a gateway answers when asked about a charge or refund, or told to abort one.

use serde_json::json;

use super::ledger::Account;
use super::{Desk, Weather, garbage};
use crate::net::Answer;
use crate::tally::Fault;

#[derive(Clone, Copy, PartialEq)]
pub enum Question {
    Charge,
    Refund,
    Abort,
}

impl Desk {
    pub(super) fn look_up(&self, id: &str, question: Question, weather: Weather) -> Answer {
        let dice = &mut self.lookup_dice.lock().unwrap().fork();
        let botched = matches!(weather, Weather::Stormy(_)) && dice.u8(..4) == 0;
        let ledger = &mut *self.ledger.lock().unwrap();
        let account = ledger.account(id);
        // Half of the botched aborts take effect, and only their answer is lost.
        if question == Question::Abort && !account.mute && (!botched || dice.bool()) {
            account.close("aborts it");
        }
        if botched {
            self.tally.fire(Fault::BadLookup);
            account.note(Fault::BadLookup.name());
            return match dice.u8(..8) {
                0 => Answer::Stall,
                1 | 2 => Answer::Reset,
                _ => garbage(dice),
            };
        }
        let answer = self.tell(account, question);
        ledger.release(id);
        answer
    }

    fn tell(&self, account: &mut Account, question: Question) -> Answer {
        if account.mute {
            account.inconclusive_answers += 1;
            account.note("says UNKNOWN");
            return Answer::json(200, json!({"status": "UNKNOWN"}));
        }
        if let Some(&moved) = account.movements.first() {
            account.note("says that it moved");
            let status = if question == Question::Refund {
                "SUCCEEDED"
            } else {
                "PAID"
            };
            let body = json!({"status": status, "pgRef": moved.reference(), "amount": moved.amount, "currency": "KRW"});
            return Answer::json(200, body);
        }
        if account.closed {
            account.note("says FAILED");
            return Answer::json(200, json!({"status": "FAILED"}));
        }
        let has_a_way_on = match question {
            Question::Refund => self.profile.deduplicates,
            Question::Charge | Question::Abort => self.profile.supports_abort,
        };
        account.inconclusive_answers += u32::from(!has_a_way_on);
        account.note("says not found");
        Answer::json(404, json!({"code": "NOT_FOUND"}))
    }
}

//! Holds: the capture, the time at which it moved the money, and the release of the rest.

use serde::Deserialize;

use super::{
    Stripe,
    amount::to_stripe,
    charge::EXPAND,
    errors::{Class, Error},
    intent::Intent,
    objects::{Link, RELEASE_CATEGORY, Refund, time},
    read, sort_error,
};
use crate::{
    domain::{Operation, Refusal},
    gateway::{Attempt, Finding, Unanswered, wire::exchange},
    logging::log_operation,
};

/// A balance transaction.
#[derive(Deserialize)]
struct Line {
    created: i64,
    reporting_category: Option<String>,
}

impl Stripe {
    pub(super) async fn capture(&self, hold: &Operation) -> Attempt {
        let (Ok(amount), Some(id)) = (to_stripe(hold.asked()), &hold.pg_ref) else {
            return Attempt::NotProcessed(Refusal::BadRequest, None);
        };
        // Stripe replays a stored error for a day, so each run of attempts has a new key. The
        // intent's state keeps a second capture out.
        let run = hold.delivery.sender.map_or(0, |sender| sender.0);
        let key = format!("{}:capture:{run:x}", hold.id);
        let form = [("amount_to_capture", &*amount.to_string()), EXPAND[0]];
        let request = self.post(&["payment_intents", id, "capture"], &key);
        let reply = match exchange(request.form(&form)).await {
            Ok(reply) => reply,
            Err(error) => return error.into_attempt(hold),
        };
        let (finding, otherwise) = match read::<Intent>(&reply) {
            Ok(intent) if intent.is_for(hold) => (intent.finding(hold), Attempt::Ambiguous(None)),
            Ok(_) => return Attempt::maybe(None),
            Err(cause) if reply.status == 200 => return Attempt::unusable(hold, cause, None),
            Err(_) => match sort_error(hold, &reply) {
                (Class::Declined, _) => return Attempt::TurnedDown(Error::of(&reply).decline()),
                // An earlier attempt, the Dashboard or the hold's expiry may have come first.
                (Class::Unclear | Class::Invalid, attempt) => {
                    match self.look_up_charge(hold).await {
                        Ok(finding) => (finding, attempt),
                        Err(_) => return Attempt::Ambiguous(Error::of(&reply).code()),
                    }
                }
                (_, attempt) => return attempt,
            },
        };
        match finding {
            Finding::Moved(receipt) => Attempt::Approved(receipt),
            Finding::Failed(failure) => Attempt::Declined(failure),
            Finding::Working => Attempt::Accepted { pg_ref: None },
            Finding::Paused(_) | Finding::Absent | Finding::Unknown | Finding::Unreadable(_) => {
                otherwise
            }
        }
    }

    /// The intent's finding. If it is a capture, which may be days old, it gets its time.
    pub(super) async fn dated_finding(&self, charge: &Operation, intent: &Intent) -> Finding {
        let mut finding = intent.finding(charge);
        let line = (intent.charge()).and_then(|it| it.balance_transaction.as_ref());
        if let (Finding::Moved(receipt), Some(line), true) =
            (&mut finding, line, charge.terms().is_hold)
        {
            match self.line(line).await {
                Ok(line) => receipt.at = line.map(|line| time(line.created)),
                // Proof must not wait for a date.
                Err(cause) => log_operation!(warn, charge, %cause, "the capture's time is unknown"),
            }
        }
        finding
    }

    /// Under an old API version, a partial capture releases the rest as a refund. `refunds` has
    /// the newest first.
    pub(super) async fn remove_release(
        &self,
        (hold, intent): (&Operation, &Intent),
        refunds: &mut Vec<Refund>,
    ) -> Result<(), Unanswered> {
        let stated = intent.amount_taken();
        let taken = stated.or(to_stripe(hold.asked()).ok());
        let Some(taken) = taken.filter(|_| hold.terms().is_hold) else {
            return Ok(());
        };
        let rest = intent.amount.saturating_sub(taken);
        let Some(at) = refunds.iter().rposition(|refund| refund.amount == rest) else {
            return Ok(());
        };
        let is_release = match &refunds[at].balance_transaction {
            // Nothing else tells of the partial capture, or it is more than could be refunded.
            _ if stated.is_none() || rest > taken => true,
            // Staff may have refunded that same amount.
            Some(line) => {
                let category = self.line(line).await?.and_then(|it| it.reporting_category);
                category.as_deref() == Some(RELEASE_CATEGORY)
            }
            // No money left the balance.
            None => refunds[at].has_succeeded(),
        };
        if is_release {
            refunds.remove(at);
        }
        Ok(())
    }

    /// `None` if Stripe does not show it to this key. It is not expanded with the intent, because
    /// such a key could then not read the intent either.
    async fn line(&self, link: &Link) -> Result<Option<Line>, Unanswered> {
        let request = self.get(&["balance_transactions", link.id()]);
        let reply = exchange(request.timeout(self.closing_timeout)).await?;
        match Error::is_hidden(&reply) {
            true => Ok(None),
            false => read(&reply).map(Some),
        }
    }
}

//! Disputes. A charge can have several, and each needs a discrepancy of its own.
//!
//! The first one's goes by the charge's id, which is known even to a key that may not read disputes.
//! Stored discrepancies have that subject, so changing it would report closed ones again. Each
//! later one's goes by the dispute's own id.

use serde::Deserialize;

use super::{
    Stripe,
    amount::from_stripe,
    errors::Error,
    objects::{Expandable, List, time},
    read,
};
use crate::{
    domain::{DisputeReport, DisputeStatus, ExternalEvent},
    gateway::{Unanswered, wire::exchange_listing},
};

const MAX_PAGES: usize = 5;
pub const NO_PERMISSION: &str = "the key may not read disputes, so only a charge's first dispute \
                                 is reported, and none is taken off the balance";

#[derive(Deserialize)]
pub struct Dispute {
    pub id: String,
    amount: Option<i64>,
    currency: Option<String>,
    status: Option<String>,
    reason: Option<String>,
    evidence_details: Option<EvidenceDetails>,
    balance_transactions: Option<Vec<Expandable<Line>>>,
}

#[derive(Deserialize)]
struct EvidenceDetails {
    /// 0 if no answer is allowed.
    due_by: Option<i64>,
}

/// Its amount is in the settlement currency, so only its sign is used.
#[derive(Deserialize)]
struct Line {
    amount: Option<i64>,
    created: Option<i64>,
}

impl Stripe {
    /// Oldest first. `of` names their intent or charge. `None` if Stripe does not show disputes to
    /// this key. Unless one `is_expected`, any 404 will do: imitations of Stripe lack this call.
    pub(super) async fn disputes(
        &self,
        of: (&str, &str),
        is_expected: bool,
    ) -> Result<Option<Vec<Dispute>>, Unanswered> {
        let mut disputes: Vec<Dispute> = Vec::new();
        for _ in 0..MAX_PAGES {
            let after = disputes.last().map(|last| &last.id);
            let request = self.get(&["disputes"]).query(&[of, ("limit", "100")]);
            let reply = exchange_listing(request.query(&[("starting_after", after)])).await?;
            if Error::is_hidden(&reply) || (reply.status == 404 && !is_expected) {
                return Ok(None);
            }
            let page = read::<List<Dispute>>(&reply)?;
            disputes.extend(page.data);
            if !page.has_more {
                disputes.reverse();
                return Ok(Some(disputes));
            }
        }
        Err(Unanswered(format!(
            "the charge has over {MAX_PAGES} pages of disputes"
        )))
    }
}

/// `disputes` are all of the charge's, oldest first.
pub fn events(
    charge_id: &str,
    currency: &str,
    disputes: &[Dispute],
) -> impl Iterator<Item = ExternalEvent> {
    (disputes.iter().enumerate()).map(move |(place, dispute)| ExternalEvent::Dispute {
        reference: (if place == 0 { charge_id } else { &dispute.id }).to_owned(),
        report: dispute.report(currency),
    })
}

impl Dispute {
    /// `None` if its amount cannot be set against the payment's.
    fn report(&self, of_payment: &str) -> Option<DisputeReport> {
        let (amount, currency) = from_stripe(self.amount?, self.currency.as_deref()?);
        let lines = self.balance_transactions.iter().flatten();
        let lines: Vec<_> = lines.filter_map(Expandable::object).collect();
        let with_sign = |sign| {
            let has_it = move |line: &&&Line| line.amount.map(i64::signum) == Some(sign);
            lines.iter().filter(has_it)
        };
        let last_at = |sign| with_sign(sign).filter_map(|it| it.created).max().map(time);
        let has_money_left = with_sign(-1).count() > with_sign(1).count();
        let due_by = self.evidence_details.as_ref().and_then(|it| it.due_by);
        (currency == of_payment).then(|| DisputeReport {
            pg_ref: self.id.clone(),
            amount,
            status: match self.status.as_deref() {
                Some("warning_needs_response" | "warning_under_review") => DisputeStatus::Inquiry,
                Some("won") => DisputeStatus::Won,
                Some("lost") => DisputeStatus::Lost,
                Some("prevented") if has_money_left => DisputeStatus::Lost,
                Some("prevented" | "warning_closed") => DisputeStatus::Closed,
                // A chargeback or an appeal. A status that is new to us must not free the money.
                Some(_) | None => DisputeStatus::Open,
            },
            reason: self.reason.clone(),
            respond_by: due_by.filter(|at| *at > 0).map(time),
            withdrawn_at: last_at(-1),
            returned_at: last_at(1),
        })
    }
}

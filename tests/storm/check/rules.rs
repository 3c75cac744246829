//! What counts as harm.

use std::collections::{HashMap, HashSet};

use super::{Finding, Harm};
use crate::gateway::ledger::{Account, Movement, Purpose};
use crate::rig::settings::MAX_LOOKUPS;
use crate::witness::{Call, CancelReason, EventType, Origin, Row, Sighting, Source, Status};

pub struct Evidence<'a> {
    pub payments: &'a [Row],
    pub refunds: &'a [Row],
    pub accounts: &'a HashMap<String, Account>,
    pub sightings: &'a HashMap<Box<str>, Vec<Sighting>>,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    fn add(&mut self, harm: Harm, id: &str, detail: impl Into<String>) {
        self.0.push(Finding {
            harm,
            id: id.into(),
            detail: detail.into(),
        });
    }
}

/// The refunds that a gateway paid, by payment id.
type Returns<'a> = HashMap<&'a str, Vec<Movement>>;

impl Evidence<'_> {
    pub fn findings(&self) -> Vec<Finding> {
        let mut found = Findings::default();
        let returns = self.returns();
        self.orders_hold_one_charge(&returns, &mut found);
        self.refunds_stay_within_the_charge(&returns, &mut found);
        self.nothing_lacks_a_row(&mut found);
        one_row_for_each_key(self.payments, Harm::DoubleCharge, &mut found);
        one_row_for_each_key(self.refunds, Harm::ExcessRefund, &mut found);

        let untouched = Account::default();
        for row in self.payments.iter().chain(self.refunds) {
            let account = self.accounts.get(row.id()).unwrap_or(&untouched);
            let seen = self.sightings.get(row.id()).map_or(&[][..], Vec::as_slice);
            row_matches_the_money(row, account, &mut found);
            answers_still_hold(row, seen, &mut found);
            review_was_needed(row, account, seen, &mut found);
            events_match_the_row(row, seen, &mut found);
            if row.refund_id.is_none() {
                let returned = returned(&returns, row.id(), u64::MAX);
                payment_returned_what_it_should(row, account.moved(), returned, &mut found);
            }
        }
        found.0
    }

    fn returns(&self) -> Returns<'_> {
        let mut returns = Returns::new();
        for account in self.accounts.values() {
            if let Some(Purpose::Refund { payment }) = &account.purpose {
                returns
                    .entry(payment)
                    .or_default()
                    .extend(&account.movements);
            }
        }
        returns
    }

    /// At every moment and not just at the end: a charge must find the one before it returned.
    fn orders_hold_one_charge(&self, returns: &Returns, found: &mut Findings) {
        let mut charges = Vec::new();
        for (id, account) in self.accounts {
            if let Some(Purpose::Charge { order }) = &account.purpose {
                charges.extend(
                    account
                        .movements
                        .iter()
                        .map(|charge| (order, charge.serial, charge.amount, id)),
                );
            }
        }
        charges.sort_unstable();
        for &[(order, _, amount, earlier), (next_order, serial, _, later)] in
            charges.array_windows()
        {
            if order == next_order
                && (earlier == later || returned(returns, earlier, serial) < amount)
            {
                found.add(
                    Harm::DoubleCharge,
                    later,
                    format!("charged while {earlier} held the buyer's money"),
                );
            }
        }
    }

    fn refunds_stay_within_the_charge(&self, returns: &Returns, found: &mut Findings) {
        for (id, account) in self.accounts {
            if matches!(account.purpose, Some(Purpose::Refund { .. }))
                && account.movements.len() > 1
            {
                found.add(
                    Harm::ExcessRefund,
                    id,
                    format!("paid {} times", account.movements.len()),
                );
            }
        }
        for payment in returns.keys() {
            let charged = self.accounts.get(*payment).map_or(0, Account::moved);
            let returned = returned(returns, payment, u64::MAX);
            if returned > charged {
                found.add(
                    Harm::ExcessRefund,
                    payment,
                    format!("{returned} returned of {charged}"),
                );
            }
        }
    }

    fn nothing_lacks_a_row(&self, found: &mut Findings) {
        let listed: HashSet<&str> = self
            .payments
            .iter()
            .chain(self.refunds)
            .map(Row::id)
            .collect();
        for (id, account) in self.accounts {
            if account.requests > 0 && !listed.contains(id.as_str()) {
                found.add(
                    Harm::MoneyWithoutRow,
                    id,
                    "sent to the gateway, and not in the books",
                );
            }
        }
        for id in self.sightings.keys().filter(|id| !listed.contains(&***id)) {
            found.add(
                Harm::MoneyWithoutRow,
                id,
                "shown to a caller, and not in the books",
            );
        }
    }
}

/// What was returned of a payment before the movement with this serial.
fn returned(returns: &Returns, payment: &str, before: u64) -> u64 {
    let refunds = returns.get(payment).into_iter().flatten();
    refunds
        .filter(|refund| refund.serial < before)
        .map(|refund| refund.amount)
        .sum()
}

fn one_row_for_each_key(rows: &[Row], harm: Harm, found: &mut Findings) {
    let mut keys = HashSet::new();
    for row in rows.iter().filter(|row| row.origin != Some(Origin::Cancel)) {
        if !keys.insert(&row.key) {
            found.add(
                harm,
                row.id(),
                format!("a second row for the key {:?}", row.key),
            );
        }
    }
}

fn row_matches_the_money(row: &Row, account: &Account, found: &mut Findings) {
    let (id, status) = (row.id(), row.status);
    match (status, account.movements.first()) {
        (Status::Pending | Status::Unknown | Status::ManualReview, _) => {
            found.add(Harm::Unresolved, id, format!("still {status:?}"));
        }
        (Status::Failed, None) => {}
        (Status::Failed, Some(moved)) => found.add(
            Harm::MoneyWithoutRow,
            id,
            format!("FAILED, and {} moved", moved.amount),
        ),
        (Status::Paid | Status::Succeeded, None) => {
            found.add(Harm::RowWithoutMoney, id, "nothing moved")
        }
        (Status::Paid | Status::Succeeded, Some(moved)) => {
            if moved.amount != row.amount || row.pg_ref.as_deref() != Some(&moved.reference()) {
                found.add(
                    Harm::RowWithoutMoney,
                    id,
                    format!("{} moved as {}", moved.amount, moved.reference()),
                );
            }
        }
    }
}

fn payment_returned_what_it_should(row: &Row, charged: u64, returned: u64, found: &mut Findings) {
    if row.refunded_amount != returned {
        let detail = format!(
            "shows {} refunded, and the gateway returned {returned}",
            row.refunded_amount
        );
        found.add(Harm::RowWithoutMoney, row.id(), detail);
    }
    let unacknowledged = row.acknowledge_by.is_some() && row.acknowledged_at.is_none();
    if (row.cancel_reason.is_some() || unacknowledged) && returned < charged {
        found.add(
            Harm::MoneyKept,
            row.id(),
            format!("{returned} returned of {charged}"),
        );
    }
}

fn answers_still_hold(row: &Row, seen: &[Sighting], found: &mut Findings) {
    let final_since = seen
        .iter()
        .filter(|seen| seen.status.is_final())
        .map(|seen| seen.version)
        .min();
    let broken = seen.iter().find_map(|seen| {
        let kept_acknowledgement = row.acknowledged_at.is_some()
            && row.cancel_reason != Some(CancelReason::NotAcknowledged);
        let was_final = final_since.is_some_and(|version| version <= seen.version.min(row.version));
        match seen.source {
            _ if was_final && seen.status != row.status => {
                Some(format!("was {:?} at version {}", seen.status, seen.version))
            }
            _ if seen.cancelled && seen.version <= row.version && row.cancel_reason.is_none() => {
                Some("was cancelled".into())
            }
            Source::Reply(Call::Cancel, 200) if row.cancel_reason.is_none() => {
                Some("a cancel got 200".into())
            }
            Source::Reply(Call::Acknowledge, 200) if !kept_acknowledgement => {
                Some("an acknowledgement got 200".into())
            }
            Source::Reply(Call::Pay | Call::Acknowledge, 200) if seen.cancelled => {
                Some("got 200 though cancelled".into())
            }
            Source::Reply(_, 402) if row.status != Status::Failed => Some("got 402".into()),
            _ => None,
        }
    });
    if let Some(detail) = broken {
        found.add(Harm::WordBroken, row.id(), detail);
    }
}

pub fn was_in_review(seen: &[Sighting]) -> bool {
    seen.iter().any(|seen| seen.status == Status::ManualReview)
}

fn review_was_needed(row: &Row, account: &Account, seen: &[Sighting], found: &mut Findings) {
    let refused_compensation =
        row.origin == Some(Origin::Cancel) && (account.turned_down || account.closed);
    let needed =
        account.misbilled || refused_compensation || account.inconclusive_answers >= MAX_LOOKUPS;
    if was_in_review(seen) && !needed {
        let detail = format!(
            "in review after {} inconclusive answers",
            account.inconclusive_answers
        );
        found.add(Harm::NeedlessReview, row.id(), detail);
    }
}

fn events_match_the_row(row: &Row, seen: &[Sighting], found: &mut Findings) {
    // A payment that was cancelled before it was paid is never announced as paid.
    let seen_uncancelled = |status| {
        seen.iter()
            .any(|seen| seen.status == status && !seen.cancelled)
    };
    let announced_as_moved =
        row.status.says_moved() && (row.cancel_reason.is_none() || seen_uncancelled(row.status));
    for (event_type, due) in [
        (EventType::Moved, announced_as_moved),
        (EventType::Failed, row.status == Status::Failed),
        (EventType::Review, was_in_review(seen)),
        (EventType::Cancelled, row.cancel_reason.is_some()),
    ] {
        let mut deliveries = seen.iter().filter_map(|seen| match seen.source {
            Source::Event(delivered, webhook_id) if delivered == event_type => {
                Some((webhook_id, seen))
            }
            _ => None,
        });
        let Some((webhook_id, event)) = deliveries.next() else {
            if due {
                found.add(
                    Harm::MissingEvent,
                    row.id(),
                    format!("no {event_type:?} event"),
                );
            }
            continue;
        };
        let fits = match event_type {
            EventType::Moved => event.status.says_moved() && !event.cancelled,
            EventType::Failed => event.status == Status::Failed,
            EventType::Review => event.status == Status::ManualReview,
            EventType::Cancelled => event.cancelled,
        };
        if !fits {
            found.add(
                Harm::FalseEvent,
                row.id(),
                format!("its {event_type:?} event says otherwise"),
            );
        }
        if deliveries.any(|(other_id, _)| other_id != webhook_id) {
            found.add(
                Harm::FalseEvent,
                row.id(),
                format!("two {event_type:?} events"),
            );
        }
    }
}

//! The service's books against what it told callers, the operator and the event receiver.

use super::Harm::*;
use super::{Books, Findings};
use crate::gateway::account::{Account, DisputeStatus};
use crate::gateway::ledger::Ledger;
use crate::rig::settings::MAX_LOOKUPS;
use crate::row::{CancelReason, DisputeRow, Origin, Row, Status};
use crate::witness::{Call, DisputeEvent, EventType, Sighting, Source, Testimony};

pub fn judge(books: &Books, ledger: &Ledger, testimony: &Testimony, found: &mut Findings) {
    for row in books.rows() {
        let seen = testimony.binding(row.id());
        let charge = (ledger.gateway_of(row)).and_then(|it| ledger.named(it, &row.payment_id));
        let [account, charge] = [ledger.find(row), charge].map(|at| at.map(|at| &ledger[at]));
        is_what_the_shop_asked_for(row, testimony, found);
        answers_still_hold(row, &seen, found);
        if was_in_review(&seen) && !needed_review(row, account, charge) {
            let answers = account.map_or(0, |it| it.inconclusive_answers);
            found.add(
                NeedlessReview,
                row.id(),
                format!("after {answers} inconclusive answers"),
            );
        }
        events_match_the_row(row, &seen, charge.is_some_and(|it| it.terms.deposit), found);
    }
    what_was_shown_exists(books, testimony, found);
    for dispute in &books.disputes {
        let events = testimony.dispute_events.get(&dispute.payment_id);
        events_match_the_dispute(dispute, events.map_or(&[], Vec::as_slice), found);
    }
    for surprise in &testimony.surprises {
        found.add(Surprise, "", surprise);
    }
}

/// The rows that have been in review, and those that were shown and are gone.
pub fn counts(books: &Books, testimony: &Testimony) -> (usize, usize) {
    let seen = || {
        books
            .rows()
            .filter(|row| testimony.sightings.contains_key(row.id()))
    };
    let reviewed = seen().filter(|row| was_in_review(&testimony.binding(row.id())));
    (reviewed.count(), testimony.sightings.len() - seen().count())
}

fn was_in_review(seen: &[&Sighting]) -> bool {
    seen.iter().any(|seen| seen.status == Status::ManualReview)
}

fn what_was_shown_exists(books: &Books, testimony: &Testimony, found: &mut Findings) {
    let shown_before = |id, time| testimony.binding(id).iter().any(|it| it.during.end < time);
    let listed = books.ids();
    for id in testimony
        .sightings
        .keys()
        .filter(|id| !listed.contains(&***id))
    {
        if shown_before(id, books.listed_from) {
            found.add(WordBroken, id, "shown to a caller, and not in the books");
        }
    }
    for (id, asked_at) in &testimony.denials {
        if shown_before(id, *asked_at) {
            found.add(
                WordBroken,
                id,
                format!("shown, and then got 404 at {asked_at} ms"),
            );
        }
    }
}

fn is_what_the_shop_asked_for(row: &Row, testimony: &Testimony, found: &mut Findings) {
    let asked = row.key.as_ref().and_then(|key| testimony.asked.get(key));
    if asked.is_some_and(|amount| *amount != row.amount) {
        found.add(WordBroken, row.id(), format!("{asked:?} was asked for"));
    }
    let has_cause = match row.cancel_reason {
        None => true,
        Some(CancelReason::Requested) => testimony.cancels.contains(row.id()),
        Some(CancelReason::NotAcknowledged) => {
            row.acknowledge_by.is_some() && row.acknowledge_by <= row.cancelled_at
        }
    };
    if !has_cause {
        found.add(WordBroken, row.id(), "cancelled without cause");
    }
}

fn answers_still_hold(row: &Row, seen: &[&Sighting], found: &mut Findings) {
    // A later sighting may tell of a change that came after the books were listed.
    let is_as_new = |version| version <= row.version;
    let finals = seen.iter().filter(|seen| seen.status.is_final());
    let final_since = finals.map(|seen| seen.version).min();
    let kept_acknowledgement =
        row.acknowledged_at.is_some() && row.cancel_reason != Some(CancelReason::NotAcknowledged);
    let broken = seen.iter().find_map(|seen| {
        let is_final = final_since.is_some_and(|version| version <= seen.version);
        let must_match = is_final && (row.status.is_final() || is_as_new(seen.version));
        match seen.source {
            _ if must_match && (seen.status, seen.moved) != (row.status, row.moved()) => {
                Some(format!(
                    "was {:?} for {} at version {}",
                    seen.status, seen.moved, seen.version
                ))
            }
            _ if seen.cancelled && is_as_new(seen.version) && !row.is_cancelled() => {
                Some("was cancelled".into())
            }
            Source::Reply(Call::Cancel, 200) if !row.is_cancelled() => {
                Some("a cancel got 200".into())
            }
            Source::Reply(Call::Acknowledge, 200) if !kept_acknowledgement => {
                Some("an acknowledgement got 200".into())
            }
            Source::Reply(Call::Pay | Call::Repeat | Call::Capture | Call::Acknowledge, 200)
                if seen.cancelled =>
            {
                Some("got 200 though cancelled".into())
            }
            Source::Reply(_, 402) if row.status != Status::Failed => Some("got 402".into()),
            _ => None,
        }
    });
    if let Some(detail) = broken {
        found.add(WordBroken, row.id(), detail);
    }
}

fn needed_review(row: &Row, account: Option<&Account>, charge: Option<&Account>) -> bool {
    let is_compensation = row.origin == Some(Origin::Cancel);
    let by_its_own = |it: &Account| {
        let is_refused = is_compensation && it.turned_down;
        it.misbilled || is_refused || it.inconclusive_answers >= MAX_LOOKUPS
    };
    // A dispute may cover the refund, and a deposit's needs the buyer's account.
    let by_its_charge = |it: &Account| {
        it.dispute
            .is_some_and(|it| it.status != DisputeStatus::Closed)
            || (is_compensation && it.terms.deposit)
    };
    account.is_some_and(by_its_own)
        || (row.refund_id.is_some() && charge.is_some_and(by_its_charge))
}

fn events_match_the_row(row: &Row, seen: &[&Sighting], is_deposit: bool, found: &mut Findings) {
    // Once a payment is cancelled, no event tells the shop to go ahead.
    let seen_uncancelled = |status| seen.iter().any(|it| it.status == status && !it.cancelled);
    let announced_as_moved =
        row.status.says_moved() && (!row.is_cancelled() || seen_uncancelled(row.status));
    for (event_type, due) in [
        (EventType::Moved, announced_as_moved),
        (EventType::Failed, row.status == Status::Failed),
        (EventType::Review, was_in_review(seen)),
        (
            EventType::RequiresAction,
            seen_uncancelled(Status::RequiresAction),
        ),
        (EventType::Authorized, seen_uncancelled(Status::Authorized)),
        (EventType::Cancelled, row.is_cancelled()),
    ] {
        let mut deliveries = seen.iter().filter_map(|seen| match seen.source {
            Source::Event(delivered, webhook_id) if delivered == event_type => {
                Some((webhook_id, seen))
            }
            _ => None,
        });
        let Some((webhook_id, event)) = deliveries.next() else {
            if due {
                found.add(MissingEvent, row.id(), format!("no {event_type:?} event"));
            }
            continue;
        };
        let fits = match event_type {
            EventType::Moved => event.status.says_moved() && !event.cancelled,
            EventType::Failed => event.status == Status::Failed,
            EventType::Review => event.status == Status::ManualReview,
            EventType::RequiresAction => event.status == Status::RequiresAction && !event.cancelled,
            EventType::Authorized => event.status == Status::Authorized && !event.cancelled,
            EventType::Cancelled => event.cancelled,
        };
        if !fits {
            found.add(
                FalseEvent,
                row.id(),
                format!("its {event_type:?} event says otherwise"),
            );
        }
        // A deposit that is taken back waits again, and a refund leaves review when it gets an account.
        let may_recur =
            is_deposit && matches!(event_type, EventType::RequiresAction | EventType::Review);
        if deliveries
            .any(|(id, it)| id != webhook_id && (!may_recur || it.version == event.version))
        {
            found.add(FalseEvent, row.id(), format!("two {event_type:?} events"));
        }
    }
}

/// Each version has one event.
fn events_match_the_dispute(row: &DisputeRow, events: &[DisputeEvent], found: &mut Findings) {
    for version in 1..=row.version {
        let mut deliveries = events.iter().filter(|it| it.dispute.version == version);
        let Some(event) = deliveries.next() else {
            found.add(
                MissingEvent,
                &row.payment_id,
                format!("none for its dispute's version {version}"),
            );
            continue;
        };
        let expected = match (event.dispute.status, version) {
            (DisputeStatus::Inquiry | DisputeStatus::Open, 1) => "dispute.opened",
            (DisputeStatus::Inquiry | DisputeStatus::Open, _) => "dispute.updated",
            _ => "dispute.closed",
        };
        if event.r#type != expected
            || (version == row.version && event.dispute.status != row.status)
            || deliveries.any(|other| other.webhook_id != event.webhook_id)
        {
            found.add(
                FalseEvent,
                &row.payment_id,
                format!("{} for {:?}", event.r#type, event.dispute),
            );
        }
    }
}

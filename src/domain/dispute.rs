//! Disputes. One is no operation: we never send it, and it only follows the gateway.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    Change, DeliveryStatus, Draft, Event, EventType, MAX_AMOUNT, Operation, Payment, State, Time,
    draft::{CHARGE, Remark},
    state::named_enum,
    storable,
};

pub const DISPUTE_PREFIX: &str = "dsp_";
/// The `gateway_code` of an unsent refund whose money a dispute has taken.
pub const COVERED_BY_DISPUTE: &str = "DISPUTED";
/// Of one payment. Any more are only discrepancies.
const MOST: usize = 100;

named_enum!(
    /// The bank has taken the money while it is `OPEN` or `LOST`. An `INQUIRY` only asks, and one
    /// that ends so is `CLOSED`. More may be added.
    DisputeStatus { Inquiry, Open, Won, Lost, Closed }
);

impl DisputeStatus {
    pub fn has_ended(self) -> bool {
        !matches!(self, DisputeStatus::Inquiry | DisputeStatus::Open)
    }
}

/// A dispute as the gateway describes it.
#[derive(Clone, Debug, PartialEq)]
pub struct DisputeReport {
    pub pg_ref: String,
    /// In ISO 4217 minor units of the payment's currency.
    pub amount: i64,
    pub status: DisputeStatus,
    pub reason: Option<String>,
    pub respond_by: Option<Time>,
    /// When its money was last taken, and last given back.
    pub withdrawn_at: Option<Time>,
    pub returned_at: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dispute {
    pub id: String,
    pub pg_ref: String,
    pub amount: i64,
    pub status: DisputeStatus,
    pub reason: Option<String>,
    pub respond_by: Option<Time>,
    pub version: i64,
    pub created_at: Time,
    pub updated_at: Time,
    /// When the newest question was asked that has been answered.
    asked_at: Time,
}

impl Dispute {
    /// What the bank has taken for it.
    pub fn taken(&self) -> i64 {
        match self.status {
            DisputeStatus::Open | DisputeStatus::Lost => self.amount,
            DisputeStatus::Inquiry | DisputeStatus::Won | DisputeStatus::Closed => 0,
        }
    }

    fn is_newer_than(&self, asked_at: Time) -> bool {
        self.asked_at > asked_at
    }

    fn shown(&self) -> impl PartialEq {
        (self.amount, self.status, &self.reason, self.respond_by)
    }
}

/// Money that a dispute took (negative) or gave back.
pub struct DisputeMovement {
    /// The dispute's place among the payment's.
    pub position: usize,
    pub at: Time,
    pub amount: i64,
}

impl Payment {
    pub fn disputes(&self) -> &[Dispute] {
        &self.external.disputes
    }

    /// Whether an answer from this time would be taken as stale, as after the clock is set back.
    pub fn has_dispute_news_after(&self, asked_at: Time) -> bool {
        self.disputes().iter().any(|it| it.is_newer_than(asked_at))
    }

    pub fn disputed(&self) -> i64 {
        self.disputes().iter().map(Dispute::taken).sum()
    }

    /// Whether sending this refund would return money that a dispute has taken.
    pub fn is_covered_by_dispute(&self, operation: &Operation) -> bool {
        let is_held_back = |it: &&Operation| {
            matches!(it.state, State::Review(_)) && it.delivery.status == DeliveryStatus::Never
        };
        let held_back = self.refunds().iter().filter(is_held_back);
        let held_back: i64 = held_back.map(|it| it.money.amount).sum();
        operation.refund_id().is_some() && self.disputed() > self.unreserved() + held_back
    }

    /// Whether a dispute that may have been in this refund's way has ended since.
    pub(super) fn has_outlived_a_dispute(&self, refund: &Operation) -> bool {
        (self.disputes().iter())
            .any(|it| it.status.has_ended() && it.updated_at > refund.created_at)
    }

    pub(super) fn lost_to_disputes(&self) -> i64 {
        let lost = self
            .disputes()
            .iter()
            .filter(|it| it.status == DisputeStatus::Lost);
        lost.map(|it| it.amount).sum()
    }
}

impl Draft<'_> {
    pub(super) fn follow_dispute(&mut self, report: &DisputeReport, asked_at: Time) {
        let (known, pg_ref) = (self.payment().disputes(), storable(&report.pg_ref));
        let position = (known.iter().position(|it| it.pg_ref == pg_ref)).unwrap_or(known.len());
        let (before, now) = (known.get(position).cloned(), self.context.now);
        let old = before.as_ref();
        let next = Dispute {
            id: old.map_or_else(
                || (self.context.policy.new_id)(DISPUTE_PREFIX, now),
                |it| it.id.clone(),
            ),
            pg_ref,
            amount: report.amount,
            status: report.status,
            reason: report.reason.as_deref().map(storable),
            respond_by: report.respond_by,
            version: old.map_or(0, |it| it.version) + 1,
            created_at: old.map_or(now, |it| it.created_at),
            updated_at: old.map_or(now, |it| it.updated_at.max(now)),
            asked_at,
        };
        if position >= MOST || !(1..=MAX_AMOUNT).contains(&next.amount) {
            return;
        }
        if let Some(stored) = self.commit.payment.external.disputes.get_mut(position) {
            if stored.is_newer_than(asked_at) {
                // A time from before the clock was set back must not outdate the next question too.
                let next_question = now.max(asked_at) + Duration::from_millis(1);
                stored.asked_at = stored.asked_at.min(next_question);
                return;
            }
            if stored.shown() == next.shown() {
                // It may have changed and changed back, and the answer from between may yet arrive.
                stored.asked_at = asked_at;
                return;
            }
        }

        self.note_movements(position, old, &next, report);
        let event = match (old.map(|it| it.status), next.status) {
            (before, now) if now.has_ended() && before != Some(now) => EventType::DisputeClosed,
            (None, _) => EventType::DisputeOpened,
            (Some(_), _) => EventType::DisputeUpdated,
        };
        let has_ended = old.is_some_and(|it| {
            next.taken() < it.taken()
                || (it.status == DisputeStatus::Open && next.status.has_ended())
        });
        let payment = &mut self.commit.payment;
        // The gateway refuses refunds during a dispute, so one that it declined may pass now.
        if let Some(cancellation) = payment.cancellation.as_mut().filter(|_| has_ended) {
            self.commit.settles_debt |= !cancellation.compensating;
            cancellation.compensating = true;
        }
        match payment.external.disputes.get_mut(position) {
            Some(stored) => stored.clone_from(&next),
            None => payment.external.disputes.push(next.clone()),
        }
        if !self.commit.disputes.contains(&position) {
            self.commit.disputes.push(position);
        }
        self.record(CHARGE, Change::Dispute, Remark::note(&next.id));
        if self.context.policy.writes_events {
            let event = Event::of_dispute(event, self.payment(), &next, now);
            self.commit.events.push(event);
        }
    }

    fn note_movements(
        &mut self,
        position: usize,
        before: Option<&Dispute>,
        after: &Dispute,
        report: &DisputeReport,
    ) {
        let (withdrawn, returned) = (report.withdrawn_at, report.returned_at);
        let is_first = before.is_none_or(|it| it.status == DisputeStatus::Inquiry);
        let movements = match (before.map_or(0, Dispute::taken), after.taken()) {
            // It came and went between two lookups.
            (0, 0) if is_first && withdrawn.is_some() && returned.is_some() => {
                vec![(withdrawn, -after.amount), (returned, after.amount)]
            }
            (before, after) if before == after => Vec::new(),
            (0, after) => vec![(withdrawn, -after)],
            (before, 0) => vec![(returned, before)],
            (before, after) => vec![(None, before - after)],
        };
        for (at, amount) in movements {
            let at = self.moved_at(at);
            (self.commit.dispute_movements).push(DisputeMovement {
                position,
                at,
                amount,
            });
        }
    }

    /// Sends unsent refunds to review, newest first, while they would repay what disputes have taken.
    pub(super) fn hold_back_covered_refunds(&mut self) {
        let is_due = |payment: &Payment, it: &Operation| {
            let is_unsent = it.state.is_open() && it.delivery.status == DeliveryStatus::Never;
            is_unsent && payment.is_covered_by_dispute(it)
        };
        for at in (1..self.payment().operations.len()).rev() {
            if is_due(self.payment(), self.at(at)) {
                self.escalate(at, COVERED_BY_DISPUTE);
            }
        }
    }
}

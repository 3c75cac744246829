//! One payment with its refunds: the unit that changes together.

use std::sync::Arc;

use super::{
    Actor, CancelReason, Change, Commit, Discrepancy, Event, EventType, Evidence, Kind, Money,
    Operation, Origin, Policy, Prepared, Reach, Reason, RefundDetails, Sender, Status, Time, Write,
    decide::{Decision, decide},
};

const PAYMENT: usize = 0;

/// The `gateway_code` of a refund that became owed when its gateway had left the settings.
pub const GATEWAY_GONE: &str = "GATEWAY_NOT_CONFIGURED";

pub struct Books<'a> {
    /// The payment, then its refunds, oldest first.
    rows: Vec<Write>,
    discrepancies: Vec<Discrepancy>,
    policy: &'a Policy,
    actor: &'a Actor,
    now: Time,
}

/// A sender's wish to make the call that moves the money.
#[derive(Clone, Debug)]
pub struct Permission {
    pub sender: Sender,
    pub send_until: Time,
    pub prepared: Prepared,
    /// The gateway is sure to treat this call and any earlier one as the same.
    pub deduplicated: bool,
}

pub struct NewRefund {
    pub id: String,
    pub created_at: Time,
    pub key: Option<String>,
    /// `None` is all that remains.
    pub amount: Option<i64>,
    pub note: Option<String>,
    /// When the reconciler takes over, if nobody has reported by then.
    pub due_at: Time,
}

/// Why the payment's state does not allow what was asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    NotPaid,
    Cancelled,
    ExceedsBalance,
    NotInReview,
}

impl<'a> Books<'a> {
    /// `refunds` must hold, oldest first, every open refund and any other that is to be changed.
    pub fn open(
        payment: Operation,
        refunds: Vec<Operation>,
        policy: &'a Policy,
        actor: &'a Actor,
        now: Time,
    ) -> Books<'a> {
        let rows = [payment].into_iter().chain(refunds).map(Write::of);
        Books {
            rows: rows.collect(),
            discrepancies: Vec::new(),
            policy,
            actor,
            now,
        }
    }

    /// Starts the books of a payment that is not stored yet.
    pub fn begin(
        mut payment: Operation,
        send_until: Time,
        policy: &'a Policy,
        actor: &'a Actor,
    ) -> Books<'a> {
        let now = payment.created_at;
        payment.schedule.due_at = Some(send_until + policy.stale_after);
        let mut books = Books::open(payment, Vec::new(), policy, actor, now);
        books.record(PAYMENT, Change::Created, None);
        books
    }

    pub fn close(self) -> Commit {
        Commit {
            writes: self.rows.into_iter().map(Arc::new).collect(),
            discrepancies: self.discrepancies,
        }
    }

    /// Records that a call for `id` may go out, unless that could move the money twice.
    pub fn clear_to_send(&mut self, id: &str, permission: &Permission) {
        let Some(at) = self.find(id) else { return };
        let row = &self.rows[at].row;
        let sending = &row.sending;
        let allowed = match (row.kind, sending.reach) {
            (Kind::Charge, Reach::Never) => row.status == Status::Pending,
            (Kind::Charge, Reach::InFlight | Reach::Maybe) => false,
            (Kind::Refund, Reach::Never) => row.status.is_open() && !row.is_waiting_its_turn(),
            (Kind::Refund, Reach::InFlight | Reach::Maybe) => {
                row.status.is_open() && permission.deduplicated
            }
        };
        if !allowed || sending.sender == Some(permission.sender) {
            return;
        }
        let row = self.rows[at].edit();
        row.sending.sender = Some(permission.sender);
        row.sending.send_until = Some(permission.send_until);
        row.schedule.due_at = Some(permission.send_until + self.policy.stale_after);
        if row.sending.reach != Reach::Never {
            // A repeat must equal the first call, so what that one prepared stays.
            row.sending.reach = Reach::Maybe;
            return;
        }
        row.sending.reach = Reach::InFlight;
        row.sending.first_sent_at = Some(self.now);
        let Prepared { pg_ref, memo } = permission.prepared.clone();
        row.sending.memo = memo.or(row.sending.memo.take());
        if pg_ref.is_some() && pg_ref != row.pg_ref {
            row.pg_ref = pg_ref;
            self.record(at, Change::Reference, None);
        }
    }

    /// Judges `evidence` about a row that had `attempts_seen` before it was gathered, and draws the
    /// consequences for the payment.
    pub fn weigh(&mut self, id: &str, evidence: &Evidence, attempts_seen: u32) {
        if let Some(at) = self.find(id) {
            self.weigh_row(at, evidence, attempts_seen, None);
        }
    }

    /// An operator's `word`, which counts only for a row in review.
    pub fn resolve(&mut self, id: &str, word: &Evidence, note: &str) -> Result<(), Obstacle> {
        let in_review = |at: &usize| self.rows[*at].row.status == Status::ManualReview;
        let at = self
            .find(id)
            .filter(in_review)
            .ok_or(Obstacle::NotInReview)?;
        if let Evidence::Word(Some(receipt)) = word
            && !receipt.matches(self.rows[at].row.money)
        {
            self.rows[PAYMENT].edit().charge.amounts_differ = true;
        }
        self.weigh_row(at, word, 0, Some(note));
        Ok(())
    }

    /// Creates the refund and holds its amount. Asking again with the same id changes nothing.
    pub fn reserve(&mut self, refund: &NewRefund, origin: Origin) -> Result<(), Obstacle> {
        if self.find(&refund.id).is_some() {
            return Ok(());
        }
        let payment = self.payment();
        let amount = refund.amount.unwrap_or(payment.refundable());
        if payment.status != Status::Paid {
            return Err(Obstacle::NotPaid);
        } else if !(1..=payment.refundable()).contains(&amount) {
            return Err(Obstacle::ExceedsBalance);
        }
        let mut row = Operation {
            id: refund.id.clone(),
            payment_id: payment.id.clone(),
            key: refund.key.clone(),
            refund: RefundDetails {
                origin: Some(origin),
                note: refund.note.clone(),
                charge_ref: payment.pg_ref.clone(),
                took_all: amount == payment.refundable(),
            },
            ..Operation::new(
                Kind::Refund,
                payment.order_id.clone(),
                payment.gateway.clone(),
                payment.account.clone(),
                Money {
                    amount,
                    ..payment.money
                },
                refund.created_at,
            )
        };
        let gateway = self.policy.gateway_of(&row);
        // It stays due all the same: another instance may have the gateway, or it may come back.
        row.gateway_code = gateway.is_none().then(|| GATEWAY_GONE.to_owned());
        let serial = gateway.is_some_and(|gateway| gateway.serial_refunds);
        if serial && self.refunds().any(|earlier| earlier.status.is_open()) {
            (row.status, row.reason) = (Status::Unknown, Some(Reason::Queued));
        } else {
            row.schedule.due_at = Some(refund.due_at);
        }
        self.rows.push(Write::of(row));
        let at = self.rows.len() - 1;
        self.record(at, Change::Created, None);
        self.rows[PAYMENT].edit().charge.reserved += amount;
        self.record(PAYMENT, Change::Refund, Some(&refund.id));
        if self.payment().charge.amounts_differ {
            let code = Reason::AmountMismatch.to_string();
            self.weigh_row(at, &Evidence::NeedsOperator { code }, 0, None);
        }
        Ok(())
    }

    /// Whatever has happened or is still to happen, the buyer is to end up not having paid.
    pub fn cancel(&mut self, reason: CancelReason) {
        if !self.payment().is_cancelled() {
            let payment = self.rows[PAYMENT].edit();
            payment.charge.cancelled_at = Some(self.now);
            payment.charge.cancel_reason = Some(reason);
            if payment.status == Status::Paid {
                payment.schedule.due_at = None;
            }
            self.record(PAYMENT, Change::Cancelled, None);
            self.announce(PAYMENT, EventType::PaymentCancelled);
        }
        if !self.payment().charge.compensating {
            self.rows[PAYMENT].edit().charge.compensating = true;
        }
        self.compensate();
    }

    pub fn acknowledge(&mut self) -> Result<(), Obstacle> {
        self.expire();
        let payment = self.payment();
        if payment.is_cancelled() {
            return Err(Obstacle::Cancelled);
        } else if payment.status != Status::Paid {
            return Err(Obstacle::NotPaid);
        }
        if payment.charge.acknowledged_at.is_none() {
            let payment = self.rows[PAYMENT].edit();
            payment.charge.acknowledged_at = Some(self.now);
            payment.schedule.due_at = None;
            self.record(PAYMENT, Change::Acknowledged, None);
        }
        Ok(())
    }

    /// Cancels the payment if its time to be acknowledged has run out.
    pub fn expire(&mut self) {
        let charge = &self.payment().charge;
        let waiting = charge.acknowledged_at.is_none() && charge.cancelled_at.is_none();
        if waiting && charge.acknowledge_by.is_some_and(|by| by <= self.now) {
            self.cancel(CancelReason::NotAcknowledged);
        }
    }

    fn weigh_row(
        &mut self,
        at: usize,
        evidence: &Evidence,
        attempts_seen: u32,
        note: Option<&str>,
    ) {
        let (row, now) = (&self.rows[at].row, self.now);
        let receipt = match evidence {
            Evidence::Moved(receipt) => Some(receipt),
            _ => None,
        };
        let aftermath = receipt.iter().flat_map(|receipt| &receipt.aftermath);
        self.discrepancies
            .extend(aftermath.map(|event| Discrepancy::after(row, event, now)));
        match decide(row, evidence, attempts_seen, self.policy, now) {
            Decision::Keep => {}
            Decision::Change(next) => self.adopt(at, *next, note),
            Decision::Contradiction(kind) => {
                let found = Discrepancy::against(row, kind, receipt, now);
                self.discrepancies.push(found);
            }
        }
    }

    fn adopt(&mut self, at: usize, next: Operation, note: Option<&str>) {
        let before = std::mem::replace(&mut self.rows[at].row, next);
        let row = self.rows[at].edit();
        let (moved, mismatched) = (
            row.status != before.status,
            row.reason == Some(Reason::AmountMismatch),
        );
        if moved || row.reason != before.reason {
            self.record(at, Change::Status, note);
        } else if row.pg_ref != before.pg_ref || row.gateway_code != before.gateway_code {
            self.record(at, Change::Reference, note);
        }
        if mismatched {
            self.rows[PAYMENT].edit().charge.amounts_differ = true;
        }
        if !moved {
            return;
        }
        if let Some(event) = EventType::of_move(&self.rows[at].row) {
            self.announce(at, event);
        }
        if at != PAYMENT {
            self.settle_balance(at, &before);
            self.start_next_refund();
        }
        self.compensate();
    }

    fn settle_balance(&mut self, at: usize, before: &Operation) {
        let amount = before.money.amount;
        match self.rows[at].row.status {
            Status::Succeeded => self.rows[PAYMENT].edit().charge.refunded += amount,
            Status::Failed => {
                let charge = &mut self.rows[PAYMENT].edit().charge;
                charge.reserved -= amount;
                // The gateway turned this compensation down, and would turn down the next.
                let turned_down = before.reason != Some(Reason::Unresolved);
                if before.refund.origin == Some(Origin::Cancel) && turned_down {
                    charge.compensating = false;
                }
            }
            Status::Pending | Status::Unknown | Status::ManualReview | Status::Paid => return,
        }
        self.record(PAYMENT, Change::Refund, Some(&before.id));
    }

    fn start_next_refund(&mut self) {
        let under_way =
            |refund: &Operation| refund.status.is_open() && !refund.is_waiting_its_turn();
        if self.refunds().any(under_way) {
            return;
        }
        if let Some(next) = self.rows.iter_mut().find(|w| w.row.is_waiting_its_turn()) {
            next.edit().schedule.due_at = Some(self.now);
        }
    }

    fn compensate(&mut self) {
        if self.payment().charge.compensating && self.payment().refundable() > 0 {
            let refund = NewRefund {
                id: super::new_id(Kind::Refund.id_prefix(), self.now),
                created_at: self.now,
                key: None,
                amount: None,
                note: None,
                due_at: self.now,
            };
            self.reserve(&refund, Origin::Cancel)
                .expect("what is refundable can be reserved");
        }
    }

    fn record(&mut self, at: usize, change: Change, note: Option<&str>) {
        self.rows[at].record(change, self.actor, note, self.now);
    }

    fn announce(&mut self, at: usize, kind: EventType) {
        if self.policy.writes_events {
            let write = &mut self.rows[at];
            write.events.push(Event::new(kind, &write.row, self.now));
        }
    }

    fn find(&self, id: &str) -> Option<usize> {
        self.rows.iter().position(|write| write.row.id == id)
    }

    fn payment(&self) -> &Operation {
        &self.rows[PAYMENT].row
    }

    fn refunds(&self) -> impl Iterator<Item = &Operation> {
        self.rows[1..].iter().map(|write| &write.row)
    }
}

//! The one function that turns evidence into a state.

use super::{
    DiscrepancyKind, Doubt, Evidence, Kind, Operation, Origin, Policy, Reach, Reason, Receipt,
    Refusal, Sender, Status, Time, evidence::storable,
};

#[derive(Debug, PartialEq)]
pub enum Decision {
    Keep,
    Change(Box<Operation>),
    /// The gateway contradicts a final state, which stays as it is.
    Contradiction(DiscrepancyKind),
}

/// `attempts_seen` is the row's count of inconclusive answers before `evidence` was gathered.
pub fn decide(
    current: &Operation,
    evidence: &Evidence,
    attempts_seen: u32,
    policy: &Policy,
    now: Time,
) -> Decision {
    if current.status.is_final() {
        return contradiction(current, evidence).map_or(Decision::Keep, Decision::Contradiction);
    }
    let mut draft = Draft {
        next: current.clone(),
        attempts_seen,
        policy,
        now,
    };
    draft.weigh(evidence);
    if draft.next == *current {
        Decision::Keep
    } else {
        Decision::Change(Box::new(draft.next))
    }
}

fn contradiction(settled: &Operation, evidence: &Evidence) -> Option<DiscrepancyKind> {
    match (evidence, settled.status.has_moved()) {
        (Evidence::Moved(_), false) | (Evidence::Failed(_), true) => {
            Some(DiscrepancyKind::StatusDiffers)
        }
        (Evidence::Moved(receipt), true) if !receipt.matches(settled.money) => {
            Some(DiscrepancyKind::AmountDiffers)
        }
        _ => None,
    }
}

struct Draft<'a> {
    next: Operation,
    attempts_seen: u32,
    policy: &'a Policy,
    now: Time,
}

impl Draft<'_> {
    fn weigh(&mut self, evidence: &Evidence) {
        let in_review = self.next.status == Status::ManualReview;
        let only_a_person_can_settle = match (self.next.reason, evidence) {
            (Some(Reason::Unresolved), _) => false,
            (Some(Reason::AmountMismatch), _) => true,
            (_, Evidence::Moved(_)) => false,
            _ => in_review,
        };
        match evidence {
            Evidence::Word(_) if !in_review => {}
            Evidence::Word(Some(receipt)) => self.moved(receipt),
            Evidence::Word(None) => self.settle_failed(Reason::NotCharged),
            _ if only_a_person_can_settle => {}
            Evidence::Moved(receipt) if receipt.matches(self.next.money) => self.moved(receipt),
            Evidence::Moved(receipt) => {
                self.next.pg_ref = Some(storable(&receipt.pg_ref));
                self.hand_over(Reason::AmountMismatch);
            }
            Evidence::Failed(failure) => {
                self.note_code(failure.code.as_deref());
                self.failed(failure.reason);
            }
            // Its sender did not learn that it was queued. It keeps its place.
            Evidence::Refused { .. } if self.next.is_waiting_its_turn() => {}
            Evidence::Refused {
                sender,
                refusal,
                code,
            } => {
                self.note_code(code.as_deref());
                self.refused(*sender, *refusal);
            }
            Evidence::Doubtful {
                doubt,
                code,
                pg_ref,
            } => {
                self.note_code(code.as_deref());
                self.doubtful(*doubt, pg_ref.as_deref());
            }
            Evidence::NeverSent if self.next.needs_gateway() => {}
            Evidence::NeverSent => self.failed(Reason::PgUnavailable),
            Evidence::Inconclusive => self.count_attempt(),
            Evidence::Working => self.look_again(Some(Reason::Processing)),
            Evidence::Unreachable => self.look_again_or_give_up(None),
            Evidence::NeedsOperator { code } => {
                self.note_code(Some(code));
                self.hand_over(Reason::NeedsOperator);
            }
        }
    }

    fn moved(&mut self, receipt: &Receipt) {
        let next = &mut self.next;
        (next.status, next.reason) = (next.kind.moved(), None);
        next.gateway_code = None;
        next.pg_ref = Some(storable(&receipt.pg_ref));
        next.moved_at = Some(receipt.at.unwrap_or(self.now));
        if !next.is_cancelled() {
            let window = next.charge.acknowledge_within;
            next.charge.acknowledge_by =
                window.map(|seconds| self.now + std::time::Duration::from_secs(seconds.into()));
        }
        next.schedule.due_at = next.charge.acknowledge_by;
    }

    fn failed(&mut self, reason: Reason) {
        if self.next.refund.origin == Some(Origin::Cancel) {
            // The buyer is still owed this money, and asking again would get the same answer.
            self.hand_over(self.failure_reason(reason));
        } else {
            self.settle_failed(reason);
        }
    }

    fn settle_failed(&mut self, reason: Reason) {
        self.next.status = Status::Failed;
        self.next.reason = Some(self.failure_reason(reason));
        self.next.schedule.due_at = None;
    }

    fn failure_reason(&self, reason: Reason) -> Reason {
        let our_fault = matches!(reason, Reason::PgBadRequest | Reason::PgUnauthorized);
        match self.next.kind {
            Kind::Refund if !our_fault => Reason::RefundDeclined,
            Kind::Charge | Kind::Refund => reason,
        }
    }

    fn refused(&mut self, sender: Sender, refusal: Refusal) {
        let sending = &mut self.next.sending;
        let another_may_have_arrived = match sending.reach {
            Reach::Never => false,
            Reach::InFlight => sending.sender != Some(sender),
            Reach::Maybe => true,
        };
        if another_may_have_arrived {
            // The refusal proves nothing. A rejection will only come again, so it counts.
            return match refusal {
                Refusal::BadRequest | Refusal::TurnedDown(_) => self.count_attempt(),
                Refusal::Unauthorized | Refusal::Unavailable | Refusal::CircuitOpen => {
                    self.look_again_or_give_up(None)
                }
            };
        }
        (sending.reach, sending.first_sent_at) = (Reach::Never, None);
        match (refusal, self.next.refund.origin) {
            (Refusal::TurnedDown(reason), _) => self.failed(reason),
            (Refusal::BadRequest, _) => self.failed(Reason::PgBadRequest),
            (Refusal::Unauthorized, None | Some(Origin::Api)) => {
                self.failed(Reason::PgUnauthorized)
            }
            (Refusal::Unavailable, None) => self.failed(Reason::PgUnavailable),
            (Refusal::CircuitOpen, None) => {
                self.stay_unknown(Some(Reason::CircuitOpen));
                self.next.schedule.due_at = Some(self.now);
            }
            // A refund is owed, so the reconciler sends it later.
            (Refusal::CircuitOpen, Some(_)) => self.after_sending(Reason::CircuitOpen),
            (Refusal::Unavailable, Some(_)) | (Refusal::Unauthorized, Some(Origin::Cancel)) => {
                self.after_sending(Reason::PgError)
            }
        }
    }

    fn doubtful(&mut self, doubt: Doubt, pg_ref: Option<&str>) {
        self.next.sending.reach = Reach::Maybe;
        if let Some(pg_ref) = pg_ref {
            self.next.pg_ref = Some(storable(pg_ref));
        }
        match doubt {
            // A refund that is sent again and again to the same reply must reach an operator.
            Doubt::Unclear if self.next.status != Status::Pending => {
                self.stay_unknown(Some(Reason::PgError));
                self.count_attempt();
            }
            Doubt::Error | Doubt::Unclear => self.after_sending(Reason::PgError),
            Doubt::Timeout => self.after_sending(Reason::Timeout),
            Doubt::Processing => self.after_sending(Reason::Processing),
        }
    }

    fn after_sending(&mut self, reason: Reason) {
        if self.next.status == Status::Pending {
            self.stay_unknown(Some(reason));
            self.next.schedule.due_at = Some(self.now + self.policy.stale_after);
        } else {
            self.look_again_or_give_up(Some(reason));
        }
    }

    fn count_attempt(&mut self) {
        let schedule = &mut self.next.schedule;
        // A commit that only seemed to fail is made again, and one answer must count once.
        schedule.attempts = schedule.attempts.max(self.attempts_seen.saturating_add(1));
        if schedule.attempts >= self.policy.max_attempts {
            self.hand_over(Reason::Unresolved);
        } else {
            self.look_again_or_give_up(None);
        }
    }

    fn look_again_or_give_up(&mut self, reason: Option<Reason>) {
        if self.now.since(self.next.created_at) >= self.policy.give_up_after {
            self.hand_over(Reason::Unresolved);
        } else {
            self.look_again(reason);
        }
    }

    fn look_again(&mut self, reason: Option<Reason>) {
        self.stay_unknown(reason);
        let schedule = &mut self.next.schedule;
        let wait = match self.next.status {
            Status::ManualReview => self.policy.max_backoff,
            _ => (self.policy.backoff)(schedule.rounds),
        };
        schedule.rounds = schedule.rounds.saturating_add(1);
        schedule.due_at = Some(self.now + wait);
    }

    /// A row in review stays there: only proof or an operator takes it out.
    fn stay_unknown(&mut self, reason: Option<Reason>) {
        let next = &mut self.next;
        if next.status.is_open() {
            // Without a reason of its own, it is a row whose sender never reported back.
            let earlier = next.reason.filter(|reason| *reason != Reason::Queued);
            next.status = Status::Unknown;
            next.reason = reason.or(earlier).or(Some(Reason::NotRecorded));
        }
    }

    fn hand_over(&mut self, reason: Reason) {
        (self.next.status, self.next.reason) = (Status::ManualReview, Some(reason));
        let proof_can_settle = reason == Reason::Unresolved;
        self.next.schedule.due_at = proof_can_settle.then(|| self.now + self.policy.max_backoff);
    }

    fn note_code(&mut self, code: Option<&str>) {
        if let Some(code) = code {
            self.next.gateway_code = Some(storable(code));
        }
    }
}

//! One payment of `AMOUNT`, with a clock that the test sets.

use super::*;

/// The positions of a payment's first two refunds.
pub const REFUND: usize = 1;
pub const SECOND_REFUND: usize = 2;

// In seconds.
pub const DEADLINE: i64 = 7;
pub const STALE_AFTER: i64 = 10;
pub const BACKOFF: i64 = 5;
pub const POLL: i64 = 60;
pub const MAX_BACKOFF: i64 = 600;
pub const GIVE_UP_AFTER: i64 = 3600;
pub const DAY: i64 = 86_400;

pub const MAX_ATTEMPTS: u32 = 3;

pub fn second(since_start: i64) -> Time {
    Time(START.0 + since_start * 1000)
}

fn seconds(count: i64) -> Duration {
    second(count).since(START)
}

pub struct Case {
    pub payment: Payment,
    pub policy: Policy,
    pub now: Time,
    pub up_since: Time,
    /// Who last asked to send.
    pub sender: Sender,
    pub last: Commit,
}

impl Case {
    pub fn of(payment: Payment) -> Case {
        let policy = Policy {
            stale_after: seconds(STALE_AFTER),
            backoff: Box::new(|rounds| seconds(BACKOFF << rounds)),
            poll: Box::new(|rounds| seconds(POLL << rounds)),
            max_backoff: seconds(MAX_BACKOFF),
            max_attempts: MAX_ATTEMPTS,
            give_up_after: seconds(GIVE_UP_AFTER),
            ..policy(None)
        };
        let mut case = Case {
            last: Commit::of(payment.clone()),
            payment,
            policy,
            now: START,
            up_since: Time(0),
            sender: Sender(0),
        };
        case.commit(|draft| draft.create(second(DEADLINE)));
        case
    }

    pub fn with(details: ChargeDetails) -> Case {
        let mut charge = charge_at(START);
        charge.tax_free = details.terms.tax_free;
        charge.action = Action::Charge(details.into());
        Case::of(Payment::new(charge, None))
    }

    pub fn on(terms: Terms) -> Case {
        Case::with(ChargeDetails {
            terms,
            ..ChargeDetails::default()
        })
    }

    pub fn unsent() -> Case {
        Case::on(Terms::default())
    }

    pub fn sent() -> Case {
        Case::unsent().then_send(CHARGE)
    }

    pub fn timed_out() -> Case {
        Case::sent().then(CHARGE, doubtful(Doubt::Timeout))
    }

    pub fn paid() -> Case {
        Case::sent().then(CHARGE, moved(AMOUNT))
    }

    /// Paid, and cancelled. Its refund has not been sent.
    pub fn cancelled() -> Case {
        let mut case = Case::paid();
        case.cancel();
        case
    }

    /// Paid, with a refund of `amount` that is on its way.
    pub fn refunding(amount: i64) -> Case {
        let mut case = Case::paid();
        case.refund(amount).unwrap();
        case.then_send(REFUND)
    }

    pub fn challenged() -> Case {
        Case::sent().then(CHARGE, Evidence::Paused(challenge()))
    }

    pub fn hold_sent() -> Case {
        let terms = Terms {
            is_hold: true,
            ..Terms::default()
        };
        Case::on(terms).then_send(CHARGE)
    }

    pub fn held() -> Case {
        Case::hold_sent().then(CHARGE, Evidence::Paused(hold(None)))
    }

    pub fn with_refund_gap(mut self, gap: i64) -> Case {
        self.policy.gateways[0].refund_gap = Some(seconds(gap));
        self
    }

    pub fn then(mut self, at: usize, evidence: Evidence) -> Case {
        self.learn(at, evidence);
        self
    }

    pub fn then_send(mut self, at: usize) -> Case {
        assert!(self.send(at));
        self
    }

    /// The gateway cannot say, until the operation is in review.
    pub fn then_unresolved(mut self, at: usize) -> Case {
        for _ in 0..MAX_ATTEMPTS {
            self.learn(at, Evidence::Inconclusive);
        }
        assert_eq!(self.state(at), Review(Reason::Unresolved));
        self
    }

    pub fn at(&mut self, since_start: i64) -> &mut Case {
        self.now = second(since_start);
        self
    }

    pub fn commit<T>(&mut self, rule: impl FnOnce(&mut Draft) -> T) -> T {
        let context = Context {
            policy: &self.policy,
            actor: &Actor::Api,
            now: self.now,
            up_since: self.up_since,
        };
        let mut draft = Draft::of(self.payment.clone(), context);
        let answer = rule(&mut draft);
        self.last = draft.finish();
        self.payment = self.last.payment.clone();
        answer
    }

    pub fn learn(&mut self, at: usize, evidence: Evidence) {
        let about = self.operation(at).into();
        self.commit(|draft| draft.apply(&about, &evidence));
    }

    /// Whether a new sender may call a gateway that deduplicates.
    pub fn send(&mut self, at: usize) -> bool {
        self.send_with(at, Prepared::default(), true)
    }

    pub fn send_with(&mut self, at: usize, prepared: Prepared, deduplicated: bool) -> bool {
        self.sender.0 += 1;
        let request = SendRequest {
            sender: self.sender,
            send_until: self.now + seconds(DEADLINE),
            prepared,
            deduplicated,
        };
        let id = self.operation(at).id.clone();
        self.commit(|draft| draft.permit_sending(&id, &request));
        self.operation(at).delivery.sender == Some(self.sender)
    }

    /// The last sender reports that it was refused.
    pub fn refuse(&mut self, at: usize, refusal: Refusal) {
        self.learn(at, refused(self.sender, refusal));
    }

    pub fn refund(&mut self, amount: i64) -> Result<(), RuleError> {
        let new = new_refund(Some(amount), self.now);
        self.commit(|draft| draft.refund(&new))
    }

    pub fn capture(&mut self, amount: i64) -> Result<bool, RuleError> {
        self.commit(|draft| draft.capture(Some(amount)))
    }

    pub fn cancel(&mut self) {
        self.commit(|draft| draft.cancel(CancelReason::Requested));
    }

    pub fn expire(&mut self) {
        self.commit(|draft| draft.expire());
    }

    pub fn resolve(
        &mut self,
        at: usize,
        pg_ref: Option<&str>,
        answer: Option<Finding>,
    ) -> Result<(), RuleError> {
        let id = self.operation(at).id.clone();
        self.commit(|draft| draft.resolve(&id, &decision(pg_ref), answer.as_ref()))
    }

    /// A lookup of the charge, made now, shows this too.
    pub fn hear(&mut self, event: ExternalEvent) {
        let receipt = Receipt {
            external: vec![event],
            asked_at: self.now,
            ..receipt(None)
        };
        self.learn(CHARGE, Evidence::Moved(receipt));
    }

    pub fn operation(&self, at: usize) -> &Operation {
        &self.payment.operations[at]
    }

    pub fn charge(&self) -> &Operation {
        self.payment.charge()
    }

    pub fn state(&self, at: usize) -> State {
        self.operation(at).state
    }

    pub fn code(&self, at: usize) -> Option<&str> {
        self.operation(at).gateway_code.as_deref()
    }

    /// What the reconciler does next, and at which second.
    pub fn due(&self, at: usize) -> Option<(i64, Step)> {
        let (time, step) = next_step(&self.payment, self.operation(at))?;
        Some(((time.0 - START.0) / 1000, step))
    }

    pub fn lane(&self, at: usize) -> String {
        let step = next_step(&self.payment, self.operation(at)).unwrap();
        Lane::of(self.operation(at), step).name().into_owned()
    }

    /// As the shop sees it.
    pub fn shown(&self, at: usize) -> Value {
        let record = self.payment.record(&self.operation(at).id);
        json!(View::with_next_action(&record))
    }

    /// Of the last commit, as are the next three.
    pub fn changes(&self) -> Vec<Change> {
        self.last.history.iter().map(|it| it.change).collect()
    }

    pub fn events(&self) -> Vec<EventType> {
        self.last.events.iter().map(|it| it.kind).collect()
    }

    pub fn discrepancies(&self) -> Vec<DiscrepancyKind> {
        self.last.discrepancies.iter().map(|it| it.kind).collect()
    }

    pub fn detail(&self) -> &str {
        &self.last.discrepancies[0].detail
    }
}

pub fn moved(amount: i64) -> Evidence {
    Evidence::Moved(receipt(Some(amount)))
}

pub fn receipt_named(pg_ref: &str) -> Receipt {
    Receipt {
        pg_ref: pg_ref.into(),
        ..receipt(None)
    }
}

pub fn declined() -> Evidence {
    Evidence::Failed(Failure::declined(Some("DECLINE".into())))
}

pub fn aborted() -> Evidence {
    Evidence::Failed(Failure::not_charged(Some("ABORT".into())))
}

pub fn doubtful(doubt: Doubt) -> Evidence {
    Evidence::Doubtful {
        doubt,
        code: None,
        pg_ref: None,
    }
}

pub fn refused(sender: Sender, refusal: Refusal) -> Evidence {
    Evidence::Refused {
        sender,
        refusal,
        code: Some("REFUSAL".into()),
        message: None,
    }
}

pub fn decision(pg_ref: Option<&str>) -> Decision {
    Decision {
        pg_ref: pg_ref.map(str::to_owned),
        note: "checked".into(),
        version: None,
        payment_version: None,
    }
}

pub fn report(status: DisputeStatus, amount: i64) -> DisputeReport {
    DisputeReport {
        pg_ref: "dp-1".into(),
        amount,
        status,
        reason: None,
        respond_by: None,
        withdrawn_at: None,
        returned_at: None,
    }
}

pub fn reported(report: DisputeReport) -> ExternalEvent {
    ExternalEvent::Dispute {
        reference: report.pg_ref.clone(),
        report: Some(report),
    }
}

pub fn dispute(status: DisputeStatus, amount: i64) -> ExternalEvent {
    reported(report(status, amount))
}

pub fn refund_at_gateway(pg_ref: &str, amount: i64) -> ExternalEvent {
    let refund = GatewayRefund {
        pg_ref: pg_ref.into(),
        amount,
        at: None,
        tax_free: None,
    };
    ExternalEvent::Refund {
        refund,
        has_succeeded: true,
    }
}

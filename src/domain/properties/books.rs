//! One payment and its refunds under any order of requests and evidence.

use proptest::{collection::vec, sample::Index};

use super::*;

#[derive(Clone, Debug)]
enum Step {
    Learn(Index, Evidence),
    Clear(Index, Sender, bool),
    Refund(Option<i64>),
    Cancel,
    Acknowledge,
    Expire,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        10 => (any::<Index>(), any_evidence()).prop_map(|(row, it)| Step::Learn(row, it)),
        3 => (any::<Index>(), sender(), any::<bool>()).prop_map(|(r, s, d)| Step::Clear(r, s, d)),
        4 => prop::option::weighted(0.8, 1..70_i64).prop_map(Step::Refund),
        1 => Just(Step::Cancel),
        1 => Just(Step::Acknowledge),
        1 => Just(Step::Expire),
    ]
}

/// What a database would hold: the payment first, and the events in the order of their commits.
struct Stored {
    rows: Vec<Operation>,
    events: Vec<(String, EventType)>,
    policy: Policy,
}

impl Stored {
    fn begin(serial_refunds: bool) -> Stored {
        let policy = policy(serial_refunds);
        let mut payment = payment();
        payment.charge.acknowledge_within = Some(60);
        let commit = Books::begin(payment, START, &policy, &Actor::Api).close();
        Stored {
            rows: vec![commit.writes[0].row.clone()],
            events: Vec::new(),
            policy,
        }
    }

    fn take(&mut self, step: &Step, now: Time) {
        let (payment, refunds) = (self.rows[0].clone(), self.rows[1..].to_vec());
        let mut books = Books::open(payment, refunds, &self.policy, &Actor::Api, now);
        match step {
            Step::Learn(row, evidence) => {
                let seen = row.get(&self.rows);
                books.weigh(&seen.id, evidence, seen.schedule.attempts);
            }
            &Step::Clear(row, sender, deduplicated) => {
                let permission = Permission {
                    sender,
                    send_until: now,
                    prepared: Prepared::default(),
                    deduplicated,
                };
                books.clear_to_send(&row.get(&self.rows).id, &permission);
            }
            &Step::Refund(amount) => {
                let refund = NewRefund {
                    id: new_id("ref_", now),
                    created_at: now,
                    key: None,
                    amount,
                    note: None,
                    due_at: now,
                };
                let _ = books.reserve(&refund, Origin::Api);
            }
            Step::Cancel => books.cancel(CancelReason::Requested),
            Step::Acknowledge => drop(books.acknowledge()),
            Step::Expire => books.expire(),
        }
        self.keep(&books.close());
    }

    fn keep(&mut self, commit: &Commit) {
        for (at, write) in commit.writes.iter().enumerate() {
            let before = self.rows.get(at);
            assert!(write.changed || before == Some(&write.row), "a lost change");
            let version = before.map_or(0, |row| row.version);
            let versions = write.history.iter().map(|entry| entry.version);
            assert!(versions.eq(version + 1..=write.row.version), "a gap");
            let told = |event: &Event| (event.operation_id.clone(), event.kind);
            self.events.extend(write.events.iter().map(told));
        }
        self.rows = commit.writes.iter().map(|w| w.row.clone()).collect();
    }

    fn refunds_total(&self, counts: fn(Status) -> bool) -> i64 {
        let counted = self.rows[1..].iter().filter(|row| counts(row.status));
        counted.map(|refund| refund.money.amount).sum()
    }

    fn times_told(&self, row: &Operation, kind: EventType) -> usize {
        let event = (row.id.clone(), kind);
        self.events.iter().filter(|told| **told == event).count()
    }
}

fn steps() -> impl Strategy<Value = Vec<(Step, Time)>> {
    vec((step(), moment()), 1..40)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_balance_is_the_sum_of_the_refunds(steps in steps(), serial: bool) {
        let mut stored = Stored::begin(serial);
        for (step, now) in steps {
            stored.take(&step, now);
            let (payment, charge) = (&stored.rows[0], &stored.rows[0].charge);
            prop_assert_eq!(charge.reserved, stored.refunds_total(|it| it != Status::Failed));
            prop_assert_eq!(charge.refunded, stored.refunds_total(Status::has_moved));
            prop_assert!(charge.reserved <= AMOUNT);
            prop_assert!(payment.status == Status::Paid || stored.rows.len() == 1);
        }
    }

    #[test]
    fn a_cancelled_payment_keeps_nothing_unless_an_operator_said_so(steps in steps()) {
        let mut stored = Stored::begin(false);
        let given_up = |row: &Operation| {
            row.refund.origin == Some(Origin::Cancel) && row.status == Status::Failed
        };
        for (step, now) in steps {
            stored.take(&step, now);
            let payment = &stored.rows[0];
            let excused = stored.rows.iter().any(given_up) && !matches!(step, Step::Cancel);
            prop_assert!(!payment.is_cancelled() || payment.refundable() == 0 || excused);
            let expired = payment.charge.cancel_reason == Some(CancelReason::NotAcknowledged);
            prop_assert!(!(expired && payment.charge.acknowledged_at.is_some()));
        }
    }

    #[test]
    fn a_queued_refund_always_has_one_under_way_before_it(steps in steps()) {
        let mut stored = Stored::begin(true);
        for (step, now) in steps {
            // Nobody sends a waiting refund, so nothing is learnt about one.
            if matches!(&step, Step::Learn(row, _) if row.get(&stored.rows).is_waiting_its_turn()) {
                continue;
            }
            stored.take(&step, now);
            let open = stored.rows[1..].iter().filter(|row| row.status.is_open());
            let (waiting, under_way): (Vec<_>, Vec<_>) =
                open.partition(|row| row.is_waiting_its_turn());
            prop_assert!(under_way.len() <= 1);
            prop_assert!(waiting.is_empty() || under_way.len() == 1);
        }
    }

    #[test]
    fn a_second_sender_is_cleared_only_for_a_refund_that_is_deduplicated(steps in steps()) {
        let mut stored = Stored::begin(false);
        for (step, now) in steps {
            let before = stored.rows.clone();
            stored.take(&step, now);
            for (before, after) in before.iter().zip(&stored.rows) {
                let is_sent = before.sending.reach != Reach::Never;
                if is_sent && before.sending.sender != after.sending.sender {
                    prop_assert!(matches!(step, Step::Clear(_, _, true)));
                    prop_assert_eq!((after.kind, after.sending.reach), (Kind::Refund, Reach::Maybe));
                }
            }
        }
    }

    #[test]
    fn each_outcome_is_told_once_and_paid_never_after_cancelled(steps in steps()) {
        let mut stored = Stored::begin(false);
        for (step, now) in steps {
            stored.take(&step, now);
        }
        for row in &stored.rows {
            let (charge, failed) = (row.kind == Kind::Charge, row.status == Status::Failed);
            for (kind, due) in [
                (EventType::PaymentFailed, charge && failed),
                (EventType::PaymentCancelled, row.is_cancelled()),
                (EventType::RefundFailed, !charge && failed),
                (EventType::RefundSucceeded, row.status == Status::Succeeded),
            ] {
                prop_assert_eq!(stored.times_told(row, kind), usize::from(due));
            }
        }
        let payment = &stored.rows[0];
        let paid = stored.times_told(payment, EventType::PaymentPaid);
        prop_assert!(payment.is_cancelled() || paid == usize::from(payment.status == Status::Paid));
        let kinds = stored.events.iter().map(|(_, kind)| *kind);
        let mut once_cancelled = kinds.skip_while(|kind| *kind != EventType::PaymentCancelled);
        prop_assert!(once_cancelled.all(|kind| kind != EventType::PaymentPaid));
    }
}

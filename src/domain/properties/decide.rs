//! One operation under any order of evidence.

use proptest::collection::vec;

use super::{
    super::decide::{Decision, decide},
    *,
};

/// A charge or a refund as its first commits leave it, with sender 1 cleared or nobody.
fn pending() -> impl Strategy<Value = Operation> {
    let origins = vec![None, Some(Origin::Api), Some(Origin::Cancel)];
    (prop::sample::select(origins), any::<bool>()).prop_map(|(origin, cleared)| {
        let mut row = payment();
        row.schedule.due_at = Some(START);
        if origin.is_some() {
            (row.kind, row.refund.origin) = (Kind::Refund, origin);
        }
        if cleared {
            (row.sending.reach, row.sending.sender) = (Reach::InFlight, Some(Sender(1)));
        }
        row
    })
}

fn after(row: &Operation, evidence: &Evidence, now: Time) -> Operation {
    match decide(row, evidence, row.schedule.attempts, &policy(false), now) {
        Decision::Change(next) => *next,
        Decision::Keep | Decision::Contradiction(_) => row.clone(),
    }
}

fn proves_moved(evidence: &Evidence, row: &Operation) -> bool {
    match evidence {
        Evidence::Moved(receipt) => receipt.amount.is_none_or(|amount| amount == AMOUNT),
        Evidence::Word(Some(_)) => row.status == Status::ManualReview,
        _ => false,
    }
}

fn proves_failed(evidence: &Evidence, row: &Operation) -> bool {
    let never_sent = row.sending.reach == Reach::Never;
    match evidence {
        Evidence::Failed(_) => true,
        Evidence::Word(None) => row.status == Status::ManualReview,
        Evidence::NeverSent => never_sent && row.kind == Kind::Charge,
        Evidence::Refused { sender, .. } => {
            never_sent || (row.sending.reach == Reach::InFlight && *sender == Sender(1))
        }
        _ => false,
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn final_states_need_proof_and_never_change(
        mut row in pending(),
        steps in vec((any_evidence(), moment()), 1..12),
    ) {
        for (evidence, now) in steps {
            let next = after(&row, &evidence, now);
            if row.status.is_final() {
                prop_assert_eq!(&next, &row);
            } else if next.status.has_moved() {
                prop_assert!(proves_moved(&evidence, &row));
                prop_assert_eq!(next.status, row.kind.moved());
            } else if next.status == Status::Failed {
                prop_assert!(proves_failed(&evidence, &row));
            }
            row = next;
        }
    }

    #[test]
    fn nothing_is_left_where_nobody_will_look(
        mut row in pending(),
        steps in vec((any_evidence(), moment()), 1..12),
    ) {
        for (evidence, now) in steps {
            let next = after(&row, &evidence, now);
            let lookups_go_on = next.status.is_open() || next.reason == Some(Reason::Unresolved);
            prop_assert_eq!(next.schedule.due_at.is_some(), lookups_go_on);
            prop_assert!(row.status.is_open() || !next.status.is_open());
            prop_assert!(!next.gateway_code.as_deref().unwrap_or_default().contains('\0'));
            row = next;
        }
    }

    #[test]
    fn once_in_doubt_only_the_gateways_word_settles_it(
        row in pending(),
        steps in vec((no_proof(), moment()), 0..12),
        moved: bool,
    ) {
        let lost = Evidence::Doubtful { doubt: Doubt::Timeout, code: None, pg_ref: None };
        let mut row = after(&row, &lost, START);
        for (evidence, now) in steps {
            row = after(&row, &evidence, now);
            prop_assert!(!row.status.is_final());
        }
        let (word, expected) = match (moved, row.refund.origin) {
            (true, _) => (Evidence::Moved(receipt(Some(AMOUNT))), row.kind.moved()),
            (false, Some(Origin::Cancel)) => {
                (Evidence::Failed(Failure::declined(None)), Status::ManualReview)
            }
            (false, _) => (Evidence::Failed(Failure::not_charged(None)), Status::Failed),
        };
        prop_assert_eq!(after(&row, &word, START).status, expected);
    }

    #[test]
    fn an_answer_that_is_recorded_twice_counts_once(
        mut row in pending(),
        steps in vec((any_evidence(), moment()), 1..12),
    ) {
        for (evidence, now) in steps {
            let (seen, once) = (row.schedule.attempts, after(&row, &evidence, now));
            if let Decision::Change(twice) = decide(&once, &evidence, seen, &policy(false), now) {
                prop_assert_eq!(twice.schedule.attempts, once.schedule.attempts);
            }
            row = once;
        }
    }

    #[test]
    fn only_an_operator_clears_a_wrong_amount(
        row in pending(),
        steps in vec((any_evidence(), moment()), 1..12),
    ) {
        let row = after(&row, &Evidence::Moved(receipt(Some(AMOUNT - 1))), START);
        prop_assert_eq!(row.reason, Some(Reason::AmountMismatch));
        for (evidence, now) in steps {
            let changed = after(&row, &evidence, now) != row;
            prop_assert_eq!(changed, matches!(evidence, Evidence::Word(_)));
        }
    }
}

#[test]
fn a_queued_refund_keeps_its_place_when_its_sender_reports_no_call() {
    let mut queued = payment();
    (queued.kind, queued.refund.origin) = (Kind::Refund, Some(Origin::Api));
    (queued.status, queued.reason) = (Status::Unknown, Some(Reason::Queued));
    let unsent = Evidence::Refused {
        sender: Sender(1),
        refusal: Refusal::Unavailable,
        code: None,
    };
    assert_eq!(after(&queued, &unsent, START), queued);
}

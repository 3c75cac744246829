//! What is committed before a call that can move money.

use super::*;

fn prepared(pg_ref: &str) -> Prepared {
    Prepared {
        pg_ref: Some(pg_ref.into()),
        memo: Some(format!("memo of {pg_ref}")),
    }
}

#[test]
fn the_reconciler_leaves_a_pending_charge_alone_until_its_deadline_is_stale() {
    let mut case = Case::unsent();
    let wait = DEADLINE + STALE_AFTER;
    assert_eq!(case.due(CHARGE), Some((wait, Step::FailUnsent)));
    assert!(case.at(2).send(CHARGE));
    assert_eq!(case.due(CHARGE), Some((2 + wait, Step::LookUp)));
}

#[test]
fn a_charge_has_one_sender_and_none_once_it_is_left_to_the_reconciler() {
    assert!(!Case::sent().send(CHARGE));
    let mut case = Case::sent();
    case.refuse(CHARGE, Refusal::CircuitOpen);
    assert!(!case.send(CHARGE));
}

#[test]
fn the_reference_is_committed_before_the_call() {
    let mut case = Case::unsent();
    assert!(case.send_with(CHARGE, prepared("pi_1"), true));
    assert_eq!(case.charge().pg_ref.as_deref(), Some("pi_1"));
    assert_eq!(case.charge().delivery.status, DeliveryStatus::InFlight);
    assert_eq!(case.changes(), [Change::Reference]);
}

#[test]
fn a_reference_that_is_known_stays_and_is_no_change() {
    for again in [Prepared::default(), prepared("pi_1")] {
        let mut case = Case::unsent();
        case.payment.operations[CHARGE].pg_ref = Some("pi_1".into());
        assert!(case.send_with(CHARGE, again, true));
        assert_eq!(case.charge().pg_ref.as_deref(), Some("pi_1"));
        assert_eq!(case.changes(), []);
    }
}

#[test]
fn a_refund_is_sent_again_only_if_deduplicated_and_then_unchanged() {
    let mut case = Case::paid();
    case.refund(30).unwrap();
    assert!(case.send_with(REFUND, prepared("first"), false));
    assert!(!case.send_with(REFUND, prepared("second"), false));
    assert!(case.at(20).send_with(REFUND, prepared("third"), true));
    let delivery = &case.operation(REFUND).delivery;
    assert_eq!(delivery.memo.as_deref(), Some("memo of first"));
    assert_eq!(delivery.first_sent_at, Some(START));
    assert_eq!(delivery.status, DeliveryStatus::Maybe);
}

#[test]
fn a_refund_that_is_in_review_or_final_is_not_sent() {
    assert!(!Case::refunding(30).then_unresolved(REFUND).send(REFUND));
    assert!(!Case::refunding(30).then(REFUND, moved(30)).send(REFUND));
    assert!(!Case::refunding(30).then(REFUND, declined()).send(REFUND));
}

#[test]
fn each_sender_is_told_from_the_others() {
    assert_ne!(Sender::new(), Sender::new());
}

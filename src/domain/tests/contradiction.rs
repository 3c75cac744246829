//! A gateway's word against a final state is a discrepancy, and never rewrites the state.

use DiscrepancyKind::{AmountDiffers, StatusDiffers};

use super::*;

fn failed() -> Case {
    Case::sent().then(CHARGE, declined())
}

fn mismatch_accepted() -> Case {
    let mut case = Case::sent().then(CHARGE, moved(90));
    case.resolve(CHARGE, Some("pg-1"), None).unwrap();
    case
}

fn paid_by_hand() -> Case {
    let mut case = Case::cancelled().then_send(REFUND).then(REFUND, declined());
    case.resolve(REFUND, Some("wire"), None).unwrap();
    case
}

fn repaid_on_an_operators_word() -> Case {
    let mut case = Case::refunding(30).then_unresolved(REFUND);
    case.resolve(REFUND, Some("typed"), None).unwrap();
    case
}

fn named(pg_ref: &str) -> Evidence {
    Evidence::Moved(receipt_named(pg_ref))
}

#[test]
fn only_a_word_that_contradicts_a_final_charge_is_a_discrepancy() {
    let paid_on_a_word = || {
        let mut case = Case::timed_out().then_unresolved(CHARGE);
        case.resolve(CHARGE, Some("typed"), None).unwrap();
        case
    };
    for (mut case, evidence, found) in [
        (Case::paid(), moved(AMOUNT), None),
        (Case::paid(), named("other"), None),
        (Case::paid(), Evidence::Inconclusive, None),
        (Case::paid(), moved(90), Some(AmountDiffers)),
        (Case::paid(), declined(), Some(StatusDiffers)),
        (Case::paid(), Evidence::StillOpen, Some(StatusDiffers)),
        (failed(), declined(), None),
        (failed(), moved(AMOUNT), Some(StatusDiffers)),
        (mismatch_accepted(), moved(90), None),
        (mismatch_accepted(), named("pg-1"), None),
        (mismatch_accepted(), moved(AMOUNT), Some(AmountDiffers)),
        (paid_on_a_word(), named("other"), None),
        (paid_on_a_word(), declined(), Some(StatusDiffers)),
    ] {
        let before = case.charge().clone();
        case.learn(CHARGE, evidence.clone());
        assert_eq!(case.discrepancies(), found.as_slice(), "{evidence:?}");
        assert_eq!(*case.charge(), before);
    }
}

#[test]
fn a_refund_paid_by_hand_is_contradicted_only_if_the_gateway_paid_it_too() {
    let by_gateway = || Case::refunding(30).then(REFUND, moved(30));
    let on_a_word = repaid_on_an_operators_word;
    for (case, evidence, found) in [
        (paid_by_hand(), declined(), None),
        (paid_by_hand(), named("theirs"), Some(StatusDiffers)),
        (on_a_word(), named("typed"), None),
        (on_a_word(), named("theirs"), Some(StatusDiffers)),
        (on_a_word(), declined(), Some(StatusDiffers)),
        (by_gateway(), named("theirs"), None),
    ] {
        let case = case.then(REFUND, evidence.clone());
        assert_eq!(case.discrepancies(), found.as_slice(), "{evidence:?}");
    }
}

#[test]
fn a_discrepancy_tells_the_operator_both_sides() {
    assert_eq!(
        failed().then(CHARGE, moved(90)).detail(),
        "This payment of 100 KRW is FAILED; the gateway says that 90 KRW moved, as pg-1."
    );
    assert_eq!(
        paid_by_hand().then(REFUND, named("theirs")).detail(),
        "This refund of 100 KRW is SUCCEEDED by hand, as wire; \
         the gateway says that 100 KRW moved, as theirs."
    );
    let still_open = failed().then(CHARGE, Evidence::StillOpen);
    assert!(still_open.detail().contains("still held"));
}

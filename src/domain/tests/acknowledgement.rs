//! With `acknowledgeWithin`, a payment that the shop does not confirm is given back.

use super::*;

fn within_a_minute(mut case: Case) -> Case {
    case.payment.acknowledgement.within = Some(60);
    case
}

fn paid() -> Case {
    within_a_minute(Case::sent()).then(CHARGE, moved(AMOUNT))
}

fn acknowledge(case: &mut Case) -> Result<(), RuleError> {
    case.commit(|draft| draft.acknowledge())
}

#[test]
fn the_time_counts_from_when_it_is_first_paid_or_held() {
    let mut case = within_a_minute(Case::hold_sent()).then(CHARGE, Evidence::Paused(challenge()));
    assert_eq!(case.payment.acknowledgement_due(), None);
    case.at(20).learn(CHARGE, Evidence::Paused(hold(None)));
    case.at(30).learn(CHARGE, moved(AMOUNT));
    assert_eq!(case.due(CHARGE), Some((80, Step::Expire)));
    assert_eq!(case.lane(CHARGE), "");
}

#[test]
fn a_payment_that_is_not_acknowledged_in_time_is_cancelled_and_refunded() {
    let mut case = paid();
    case.at(59).expire();
    assert!(!case.payment.is_cancelled());
    assert_eq!(acknowledge(case.at(60)), Err(RuleError::Cancelled));
    assert_eq!(case.shown(CHARGE)["cancelReason"], "NOT_ACKNOWLEDGED");
    assert_eq!(case.operation(REFUND).money.amount, AMOUNT);
    assert_eq!(case.due(CHARGE), None);
}

#[test]
fn an_acknowledgement_ends_the_deadline_and_is_safe_to_repeat() {
    let mut case = paid();
    assert_eq!(acknowledge(case.at(59)), Ok(()));
    assert_eq!(case.changes(), [Change::Acknowledged]);
    assert_eq!(acknowledge(case.at(61)), Ok(()));
    assert_eq!(case.payment.acknowledgement.at, Some(second(59)));
    assert_eq!(case.due(CHARGE), None);
}

#[test]
fn only_what_is_paid_or_safely_held_can_be_acknowledged() {
    let mut expired = Case::held();
    expired.at(7 * DAY);
    for (mut case, answer) in [
        (Case::held(), Ok(())),
        (Case::timed_out(), Err(RuleError::NotPaid)),
        (Case::challenged(), Err(RuleError::NotPaid)),
        (
            Case::held().then(CHARGE, aborted()),
            Err(RuleError::NotPaid),
        ),
        (
            Case::held().then(CHARGE, moved(101)),
            Err(RuleError::NotPaid),
        ),
        (expired, Err(RuleError::NotPaid)),
    ] {
        assert_eq!(acknowledge(&mut case), answer, "{:?}", case.state(CHARGE));
    }
}

#[test]
fn a_hold_that_has_failed_has_no_deadline() {
    let case = within_a_minute(Case::hold_sent()).then(CHARGE, Evidence::Paused(hold(None)));
    assert_eq!(case.then(CHARGE, aborted()).due(CHARGE), None);
}

#[test]
fn a_payment_that_was_cancelled_first_gets_no_deadline() {
    let mut case = within_a_minute(Case::sent());
    case.cancel();
    case.learn(CHARGE, moved(AMOUNT));
    assert_eq!(case.payment.acknowledgement.by, None);
}

#[test]
fn the_deadline_is_the_payments_and_not_its_refunds() {
    let mut case = paid();
    case.refund(30).unwrap();
    assert_eq!(case.then(REFUND, moved(30)).due(REFUND), None);
}

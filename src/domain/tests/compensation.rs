//! Whatever happened, the buyer of a cancelled payment ends up not having paid.

use super::*;

/// The gateway declined its refund, and an operator resolved that as `FAILED`.
fn stopped() -> Case {
    let mut case = Case::cancelled().then_send(REFUND).then(REFUND, declined());
    case.resolve(REFUND, None, None).unwrap();
    case
}

#[test]
fn a_cancel_refunds_what_remains_once() {
    let mut case = Case::refunding(30);
    case.cancel();
    assert_eq!(case.events(), [EventType::PaymentCancelled]);
    assert_eq!(case.shown(SECOND_REFUND)["origin"], "CANCEL");
    assert_eq!(case.shown(SECOND_REFUND)["amount"], 70);
    assert_eq!(case.due(SECOND_REFUND), Some((0, Step::Send)));
    assert_eq!(
        kind_of_id(&case.operation(SECOND_REFUND).id),
        Some(Kind::Refund)
    );
    assert!(!case.payment.owes_a_refund());
    assert!(case.payment.record(case.payment.id()).is_cancelled());

    case.cancel();
    assert_eq!(case.changes(), []);
    assert!(!case.last.settles_debt);
}

#[test]
fn a_payment_that_is_paid_after_its_cancel_is_refunded_in_that_commit() {
    let mut case = Case::timed_out();
    case.cancel();
    case.learn(CHARGE, moved(AMOUNT));
    assert_eq!(case.operation(REFUND).money.amount, AMOUNT);
    assert_eq!(case.events(), []);
}

#[test]
fn what_a_failed_refund_of_the_shops_frees_is_refunded_again() {
    let mut case = Case::refunding(AMOUNT);
    case.cancel();
    case.learn(REFUND, declined());
    assert_eq!(case.operation(SECOND_REFUND).money.amount, AMOUNT);
    assert_eq!(case.discrepancies(), []);
}

#[test]
fn the_order_is_free_once_a_cancelled_payment_is_wholly_refunded() {
    let refunded = Case::refunding(AMOUNT).then(REFUND, moved(AMOUNT));
    assert!(refunded.payment.holds_order());
    assert!(
        !refunded
            .payment
            .record(refunded.payment.id())
            .is_cancelled()
    );
    let case = Case::cancelled().then_send(REFUND);
    assert!(case.payment.holds_order());
    assert!(!case.then(REFUND, moved(AMOUNT)).payment.holds_order());
}

#[test]
fn a_refusal_of_its_refund_goes_to_review_with_the_money_still_reserved() {
    for (refusal, reason) in [
        (
            Refusal::TurnedDown(Reason::CardDeclined),
            Reason::RefundDeclined,
        ),
        (Refusal::BadRequest, Reason::PgBadRequest),
    ] {
        let mut case = Case::cancelled().then_send(REFUND);
        case.refuse(REFUND, refusal);
        assert_eq!(case.state(REFUND), Review(reason));
        assert_eq!(case.events(), [EventType::RefundManualReview]);
        assert_eq!(case.payment.refundable(), 0);
    }
}

#[test]
fn its_refund_stays_owed_while_credentials_are_refused() {
    let mut case = Case::cancelled().then_send(REFUND);
    case.refuse(REFUND, Refusal::Unauthorized);
    assert_eq!(case.due(REFUND), Some((STALE_AFTER, Step::Send)));
}

#[test]
fn failing_a_declined_refund_leaves_a_debt_on_record_until_the_next_cancel() {
    let mut case = stopped();
    assert_eq!(case.payment.refunds().len(), 1);
    assert_eq!(case.discrepancies(), [DiscrepancyKind::RefundOwed]);
    case.cancel();
    assert!(case.last.settles_debt);
    assert_eq!(case.operation(SECOND_REFUND).money.amount, AMOUNT);
}

#[test]
fn only_a_refund_of_all_that_is_owed_settles_the_debt() {
    let mut case = stopped();
    case.refund(30).unwrap();
    assert!(!case.last.settles_debt);
    case.learn(SECOND_REFUND, moved(30));
    assert_eq!(case.discrepancies(), []);
    case.refund(70).unwrap();
    assert!(case.last.settles_debt);
    assert!(!Case::cancelled().last.settles_debt);
}

#[test]
fn a_refund_that_returned_too_little_leaves_the_rest_on_record() {
    let mut case = stopped();
    case.refund(AMOUNT).unwrap();
    case.learn(SECOND_REFUND, moved(60));
    case.resolve(SECOND_REFUND, Some("pg-1"), None).unwrap();
    assert_eq!(case.discrepancies(), [DiscrepancyKind::RefundOwed]);
    assert!(case.detail().contains("still owed 40 KRW"));
}

#[test]
fn failing_an_unresolved_refund_makes_a_new_one() {
    let mut case = Case::cancelled().then_send(REFUND).then_unresolved(REFUND);
    case.resolve(REFUND, None, None).unwrap();
    assert_eq!(case.due(SECOND_REFUND), Some((0, Step::Send)));
    assert_eq!(case.discrepancies(), []);
}

#[test]
fn a_refund_says_so_when_its_gateway_is_gone_or_means_another_account() {
    for (name, account, code) in [
        ("main", "generic", None),
        ("other", "generic", Some(GATEWAY_GONE)),
        ("main", "stripe:live", Some(GATEWAY_GONE)),
    ] {
        let mut case = Case::paid();
        let gateway = &mut case.policy.gateways[0];
        (gateway.name, gateway.account) = (name.into(), account.into());
        case.cancel();
        assert_eq!(case.code(REFUND), code);
        assert_eq!(case.due(REFUND), Some((0, Step::Send)));
    }
}

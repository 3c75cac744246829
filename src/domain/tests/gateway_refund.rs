//! A refund made at the gateway lowers the balance, and is never counted twice.

use DiscrepancyKind::MissingHere;

use super::*;

fn theirs(amount: i64) -> ExternalEvent {
    refund_at_gateway("re-1", amount)
}

fn balance(case: &Case) -> (i64, i64) {
    (case.payment.balance.refunded, case.payment.refundable())
}

#[test]
fn it_becomes_a_succeeded_refund_once() {
    let mut case = Case::paid();
    assert_eq!(theirs(30).subject(), "re-1");
    case.hear(theirs(30));
    assert_eq!(case.shown(REFUND)["origin"], "GATEWAY");
    assert_eq!(case.events(), [EventType::RefundSucceeded]);
    assert_eq!(case.discrepancies(), [MissingHere]);
    assert!(
        case.detail()
            .starts_with("30 KRW was refunded at the gateway")
    );

    case.hear(theirs(30));
    assert_eq!(case.discrepancies(), []);
    assert_eq!(balance(&case), (30, 70));
    case.hear(refund_at_gateway("re-2", 70));
    assert_eq!(balance(&case), (AMOUNT, 0));
}

#[test]
fn it_can_be_followed_without_judging_the_charge() {
    let mut case = Case::paid();
    let receipt = Receipt {
        external: vec![theirs(30), refund_at_gateway("re-2", 20)],
        ..receipt(None)
    };
    case.commit(|draft| draft.follow(&receipt));
    assert_eq!(balance(&case), (50, 50));
    assert_eq!(case.discrepancies(), [MissingHere, MissingHere]);
}

#[test]
fn one_that_cannot_be_counted_is_only_a_discrepancy() {
    let mut left_alone = theirs(30);
    left_alone.leave_alone();
    let in_dollars = Receipt {
        currency: Some("USD".into()),
        ..receipt(None)
    };
    let mut paid_in_dollars = Case::sent().then(CHARGE, Evidence::Moved(in_dollars));
    paid_in_dollars.resolve(CHARGE, Some("pg-1"), None).unwrap();
    for (mut case, event) in [
        (Case::paid(), left_alone),
        (Case::refunding(30).then(REFUND, moved(30)), theirs(71)),
        (Case::refunding(30), theirs(AMOUNT + 1)),
        (paid_in_dollars, theirs(30)),
    ] {
        let before = balance(&case);
        case.hear(event);
        assert_eq!(balance(&case), before);
        assert_eq!(case.discrepancies(), [MissingHere]);
    }
}

#[test]
fn it_may_be_a_refund_of_that_amount_that_an_operator_has_recorded() {
    for (amount, refunded) in [(30, 30), (20, 50)] {
        let mut case = Case::refunding(30).then_unresolved(REFUND);
        case.resolve(REFUND, Some("typed"), None).unwrap();
        case.hear(theirs(amount));
        assert_eq!(case.payment.balance.refunded, refunded);
        assert_eq!(case.discrepancies(), [MissingHere]);
    }
}

#[test]
fn it_waits_for_our_unresolved_refund_and_is_judged_when_that_settles() {
    let named = |pg_ref| Evidence::Moved(receipt_named(pg_ref));
    for (outcome, expected, found) in [
        (named("re-1"), (30, 70), None),
        (named("ours"), (60, 40), Some(MissingHere)),
        (declined(), (30, 70), Some(MissingHere)),
    ] {
        let mut case = Case::refunding(30);
        case.hear(theirs(30));
        assert_eq!(case.changes(), [Change::Refund]);
        case.hear(theirs(30));
        assert_eq!(balance(&case), (0, 40));

        case.learn(REFUND, outcome);
        assert_eq!(balance(&case), expected);
        assert_eq!(case.discrepancies(), found.as_slice());
    }
}

#[test]
fn it_is_reported_at_once_unless_it_may_be_our_refund_on_its_way() {
    let mut unsent = Case::paid();
    unsent.refund(30).unwrap();
    for (mut case, found) in [
        (Case::refunding(30), None),
        (Case::refunding(20), Some(MissingHere)),
        (
            Case::refunding(30).then_unresolved(REFUND),
            Some(MissingHere),
        ),
        (unsent, Some(MissingHere)),
    ] {
        case.hear(theirs(30));
        assert_eq!(case.discrepancies(), found.as_slice());
    }
}

#[test]
fn it_is_dated_when_it_was_first_seen_and_stored_under_a_clean_reference() {
    let mut case = Case::refunding(20);
    case.at(5).hear(refund_at_gateway("re\0-1", 30));
    case.at(20).learn(REFUND, declined());
    assert_eq!(case.state(SECOND_REFUND), Succeeded(second(5)));
    assert_eq!(case.shown(SECOND_REFUND)["pgRef"], "re-1");
}

#[test]
fn a_refund_that_was_paid_by_hand_at_the_gateway_takes_its_time_and_counts_once() {
    let mut case = Case::cancelled().then_send(REFUND).then(REFUND, declined());
    case.at(5).hear(theirs(AMOUNT));
    case.at(20).resolve(REFUND, Some("re-1"), None).unwrap();
    assert_eq!(case.state(REFUND), Succeeded(second(5)));
    assert_eq!(balance(&case), (AMOUNT, 0));
}

#[test]
fn it_is_counted_before_a_cancelled_payment_is_refunded() {
    let mut case = Case::timed_out();
    case.cancel();
    case.hear(theirs(30));
    let amounts = case.payment.refunds().iter().map(|it| it.money.amount);
    assert_eq!(amounts.collect::<Vec<_>>(), [30, 70]);
}

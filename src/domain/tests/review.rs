//! An operator's word is the one way round proof, so any proof outweighs it.

use RuleError::{GatewayDisagrees, GatewayStillWorking};

use super::*;

const PAID: Option<&str> = Some("typed");
const FAILED: Option<&str> = None;

fn unresolved() -> Case {
    Case::timed_out().then_unresolved(CHARGE)
}

fn mismatched() -> Case {
    Case::sent().then(CHARGE, moved(90))
}

fn declined_refund() -> Case {
    Case::cancelled().then_send(REFUND).then(REFUND, declined())
}

fn found(amount: i64) -> Option<Finding> {
    Some(Finding::Moved(receipt(Some(amount))))
}

fn found_failed() -> Option<Finding> {
    Some(Finding::Failed(Failure::not_charged(None)))
}

#[test]
fn only_what_is_in_review_and_has_not_changed_can_be_resolved() {
    let not_in_review = Case::timed_out().resolve(CHARGE, FAILED, None);
    assert_eq!(not_in_review, Err(RuleError::NotInReview));

    let case = declined_refund();
    let (own, payments) = (case.operation(REFUND).version, case.charge().version);
    for (version, payment_version, answer) in [
        (own, payments, Ok(())),
        (own - 1, payments, Err(RuleError::VersionChanged)),
        (own, payments - 1, Err(RuleError::VersionChanged)),
    ] {
        let decision = Decision {
            version: Some(version),
            payment_version: Some(payment_version),
            ..decision(FAILED)
        };
        assert_eq!(
            decision.check(&case.payment, case.operation(REFUND)),
            answer
        );
    }
}

#[test]
fn a_decision_is_held_against_what_the_gateway_says_now() {
    let (disagrees, working) = (Err(GatewayDisagrees), Err(GatewayStillWorking));
    for (answer, if_paid, if_failed) in [
        (None, Ok(()), Ok(())),
        (Some(Finding::Absent), Ok(()), Ok(())),
        (Some(Finding::Unknown), Ok(()), Ok(())),
        (found(AMOUNT), Ok(()), disagrees),
        (found(90), disagrees, disagrees),
        (found_failed(), disagrees, Ok(())),
        (Some(Finding::Unreadable(String::new())), Ok(()), disagrees),
        (Some(Finding::Working), Ok(()), working),
        (Some(Finding::Paused(challenge())), working, working),
    ] {
        let answers = [PAID, FAILED].map(|it| unresolved().resolve(CHARGE, it, answer.clone()));
        assert_eq!(answers, [if_paid, if_failed], "{answer:?}");
    }
}

#[test]
fn proof_that_refuses_a_decision_is_committed() {
    let mut case = unresolved();
    assert_eq!(
        case.resolve(CHARGE, FAILED, found(AMOUNT)),
        Err(GatewayDisagrees)
    );
    assert_eq!(case.state(CHARGE), Succeeded(START));
    assert_eq!(case.last.history[0].lookup, Some(Lookup::Moved));
}

#[test]
fn an_operators_lookup_counts_no_attempt() {
    let mut case = Case::timed_out();
    let before = case.charge().clone();
    assert!(case.resolve(CHARGE, FAILED, Some(Finding::Absent)).is_err());
    assert_eq!(*case.charge(), before);
}

#[test]
fn a_silent_gateway_is_held_to_what_it_said_last() {
    let (disagrees, working) = (Err(GatewayDisagrees), Err(GatewayStillWorking));
    let waits = || Evidence::Paused(challenge());
    let (once_unresolved, once_mismatched) = (unresolved as fn() -> Case, mismatched as _);
    for (start, said, if_paid, if_failed) in [
        (once_unresolved, vec![Evidence::Working], Ok(()), working),
        (once_unresolved, vec![waits()], working, working),
        (
            once_unresolved,
            vec![Evidence::Unreadable],
            Ok(()),
            disagrees,
        ),
        (
            once_unresolved,
            vec![Evidence::Unreadable, Evidence::Inconclusive],
            Ok(()),
            disagrees,
        ),
        (once_mismatched, vec![], Ok(()), disagrees),
        (once_mismatched, vec![Evidence::Working], Ok(()), disagrees),
        (once_mismatched, vec![declined()], disagrees, Ok(())),
        (
            once_mismatched,
            vec![declined(), Evidence::Unreadable],
            Ok(()),
            disagrees,
        ),
        (
            once_mismatched,
            vec![declined(), Evidence::Working],
            Ok(()),
            working,
        ),
        (once_mismatched, vec![declined(), waits()], working, working),
    ] {
        let answers = [PAID, FAILED].map(|decision| {
            let case = (said.iter()).fold(start(), |case, it| case.then(CHARGE, it.clone()));
            { case }.resolve(CHARGE, decision, None)
        });
        assert_eq!(answers, [if_paid, if_failed], "{said:?}");
    }
}

#[test]
fn a_silent_gateways_last_word_that_it_is_not_done_counts_for_a_while() {
    let waits = || Evidence::Paused(challenge());
    let expires = 1800;
    for (said, decision, until) in [
        (Evidence::Working, FAILED, GIVE_UP_AFTER),
        (waits(), PAID, GIVE_UP_AFTER),
        (waits(), FAILED, expires + 30 * DAY),
    ] {
        let mut case = unresolved().then(CHARGE, said);
        let early = case.at(until - 1).resolve(CHARGE, decision, None);
        assert_eq!(early, Err(GatewayStillWorking));
        assert_eq!(case.at(until).resolve(CHARGE, decision, None), Ok(()));
    }
}

#[test]
fn a_wait_that_the_gateway_no_longer_shows_can_be_failed() {
    let case = Case::challenged().then(CHARGE, Evidence::Working);
    assert_eq!(
        case.then_unresolved(CHARGE).resolve(CHARGE, FAILED, None),
        Ok(())
    );
}

#[test]
fn a_wrong_sum_is_accepted_only_once_it_has_been_shown() {
    let mut case = mismatched();
    assert_eq!(case.resolve(CHARGE, PAID, found(80)), Err(GatewayDisagrees));
    assert_eq!(case.resolve(CHARGE, PAID, found(80)), Ok(()));
    assert_eq!(case.payment.refundable(), 80);

    let mut corrected = mismatched();
    assert_eq!(corrected.resolve(CHARGE, PAID, found(AMOUNT)), Ok(()));
    assert_eq!(corrected.payment.refundable(), AMOUNT);
}

#[test]
fn a_wrong_sum_can_be_failed_once_all_of_it_has_been_returned() {
    for (mut case, charged, returned, answer) in [
        (mismatched(), 90, 90, Ok(())),
        (mismatched(), 90, 89, Err(GatewayDisagrees)),
        (unresolved(), AMOUNT, AMOUNT, Err(GatewayDisagrees)),
    ] {
        let receipt = Receipt {
            external: vec![refund_at_gateway("re-1", returned)],
            ..receipt(Some(charged))
        };
        assert_eq!(
            case.resolve(CHARGE, FAILED, Some(Finding::Moved(receipt))),
            answer
        );
    }
}

#[test]
fn a_payment_keeps_the_gateways_reference_over_a_typed_one() {
    for (mut case, answer, pg_ref) in [
        (unresolved(), None, "typed"),
        (unresolved(), found(AMOUNT), "pg-1"),
        (mismatched(), None, "pg-1"),
        (mismatched().then(CHARGE, declined()), found(90), "pg-1"),
    ] {
        case.resolve(CHARGE, PAID, answer).unwrap();
        assert_eq!(case.shown(CHARGE)["pgRef"], pg_ref);
        assert_eq!(case.last.history[0].note.as_deref(), Some("checked"));
        assert_eq!(case.discrepancies(), []);
    }
}

#[test]
fn a_refund_that_the_gateway_declined_may_have_been_paid_another_way() {
    let mut rejected = Case::cancelled().then_send(REFUND);
    rejected.refuse(REFUND, Refusal::BadRequest);
    for (mut case, answer) in [
        (declined_refund(), None),
        (declined_refund().then(REFUND, Evidence::Working), None),
        (rejected, None),
        (Case::refunding(30).then_unresolved(REFUND), found_failed()),
        (Case::refunding(30).then(REFUND, moved(20)), found_failed()),
    ] {
        case.resolve(REFUND, PAID, answer).unwrap();
        assert!(case.operation(REFUND).was_paid_another_way());
        assert_eq!(case.shown(REFUND)["pgRef"], "typed");
        assert_eq!(case.discrepancies(), []);
    }
}

#[test]
fn a_declined_refund_that_the_gateway_paid_after_all_may_have_been_paid_twice() {
    let twice = Some(DiscrepancyKind::StatusDiffers);
    for (typed, discrepancy) in [("pg-1", None), ("wire", twice)] {
        let mut case = declined_refund();
        case.resolve(REFUND, Some(typed), found(AMOUNT)).unwrap();
        assert_eq!(case.discrepancies(), discrepancy.as_slice());
        assert_eq!(
            case.operation(REFUND).was_paid_another_way(),
            typed == "wire"
        );
    }
}

#[test]
fn a_refund_that_returned_too_much_waits_for_unsent_ones_that_hold_the_rest() {
    let (unsent, sent) = (false, true);
    for (returned, other, decision, answer) in [
        (51, unsent, PAID, Err(RuleError::ExceedsBalance)),
        (50, unsent, PAID, Ok(())),
        (51, sent, PAID, Ok(())),
        (51, unsent, FAILED, Ok(())),
    ] {
        let mut case = Case::refunding(30);
        case.refund(50).unwrap();
        if other == sent {
            case = case.then_send(SECOND_REFUND);
        }
        case.learn(REFUND, moved(returned));
        assert_eq!(case.resolve(REFUND, decision, found_failed()), answer);
    }
}

#[test]
fn a_preview_assumes_a_gateway_that_agrees() {
    let in_dollars = Receipt {
        currency: Some("USD".into()),
        ..receipt(Some(90))
    };
    let case = Case::sent().then(CHARGE, Evidence::Moved(in_dollars.clone()));
    let answer = |it| Some(decision(it).agreeing_answer(case.charge()));
    assert_eq!(answer(PAID), Some(Finding::Moved(in_dollars)));
    assert_eq!(answer(FAILED), found_failed());
}

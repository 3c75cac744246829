//! Holds, and taking their money.

use super::*;

const CAPTURING: State = Unknown(Reason::Capturing);

/// Its capture of 60 is on its way.
fn capturing() -> Case {
    let mut case = Case::held();
    case.capture(60).unwrap();
    case.then_send(CHARGE)
}

fn still_held() -> Evidence {
    Evidence::Paused(hold(None))
}

#[test]
fn a_hold_lasts_seven_days_from_when_it_was_first_seen_or_as_the_gateway_says() {
    let mut case = Case::hold_sent().then(CHARGE, Evidence::Paused(challenge()));
    case.at(20).learn(CHARGE, still_held());
    assert_eq!(case.events(), [EventType::PaymentAuthorized]);
    case.at(DAY).learn(CHARGE, still_held());
    assert_eq!(case.charge().expires_at(), Some(second(20 + 7 * DAY)));

    let pause = Pause {
        expires_at: Some(second(2 * DAY)),
        ..hold(None)
    };
    case.learn(CHARGE, Evidence::Paused(pause));
    assert_eq!(case.charge().expires_at(), Some(second(2 * DAY)));
}

#[test]
fn a_hold_that_is_first_seen_in_review_has_its_seven_days_too() {
    let mut case = Case::hold_sent().then_unresolved(CHARGE);
    for now in [20, DAY] {
        case.at(now).learn(CHARGE, still_held());
        assert_eq!(case.state(CHARGE), Review(Reason::Unresolved));
        assert_eq!(case.charge().expires_at(), Some(second(20 + 7 * DAY)));
        assert_eq!(case.due(CHARGE), Some((now + MAX_BACKOFF, Step::LookUp)));
    }
    assert_eq!(case.capture(60), Ok(true));
    assert!(case.send(CHARGE));
}

#[test]
fn a_hold_does_not_go_back_to_the_buyer() {
    let case = Case::held().then(CHARGE, Evidence::Paused(challenge()));
    assert_eq!(case.state(CHARGE), State::Waiting(Wait::Capture));
}

#[test]
fn a_hold_for_another_sum_is_aborted() {
    for (amount, currency) in [(Some(99), None), (None, Some("USD".to_owned()))] {
        let pause = Pause::new(Awaits::Capture { amount, currency }, None);
        let mut case = Case::hold_sent().then(CHARGE, Evidence::Paused(pause));
        assert_eq!(case.due(CHARGE), Some((0, Step::Abort)));
        assert_eq!(case.capture(60), Err(RuleError::NotAuthorized));
        case.learn(CHARGE, aborted());
        assert_eq!(case.state(CHARGE), Failed(Reason::NotCharged));
        assert_eq!(case.code(CHARGE), Some("AMOUNT_MISMATCH"));
    }
}

#[test]
fn a_hold_is_captured_once_and_for_no_more_than_it_holds() {
    let mut cancelled = capturing();
    cancelled.cancel();
    for (mut case, amount, answer) in [
        (Case::held(), AMOUNT, Ok(true)),
        (Case::held(), AMOUNT + 1, Err(RuleError::ExceedsHold)),
        (capturing(), 60, Ok(false)),
        (capturing(), 61, Err(RuleError::CaptureDiffers)),
        (Case::held().then(CHARGE, aborted()), 60, Ok(false)),
        (Case::held().then(CHARGE, moved(101)), 60, Ok(false)),
        (
            Case::hold_sent().then(CHARGE, moved(AMOUNT)),
            AMOUNT,
            Ok(false),
        ),
        (Case::paid(), AMOUNT, Err(RuleError::NotAuthorized)),
        (Case::challenged(), AMOUNT, Err(RuleError::NotAuthorized)),
        (cancelled, 61, Err(RuleError::Cancelled)),
    ] {
        assert_eq!(case.capture(amount), answer, "{:?}", case.state(CHARGE));
    }
}

#[test]
fn a_capture_is_owed_at_once_and_acknowledges() {
    let mut case = Case::held();
    case.payment.operations[CHARGE].delivery.memo = Some("memo".into());
    case.at(DAY).capture(60).unwrap();
    assert_eq!(case.state(CHARGE), CAPTURING);
    assert_eq!(case.due(CHARGE), Some((DAY, Step::Send)));
    assert_eq!(case.charge().delivery.memo.as_deref(), Some("memo"));
    assert_eq!(case.payment.acknowledgement.at, Some(second(DAY)));
}

#[test]
fn giving_up_on_a_capture_counts_from_the_capture() {
    let mut case = Case::held();
    case.at(DAY).capture(60).unwrap();
    case.at(DAY + GIVE_UP_AFTER - 1)
        .learn(CHARGE, Evidence::Unreachable);
    assert_eq!(case.state(CHARGE), CAPTURING);
    case.at(DAY + GIVE_UP_AFTER)
        .learn(CHARGE, Evidence::Unreachable);
    assert_eq!(case.state(CHARGE), Review(Reason::Unresolved));
}

#[test]
fn refunds_go_by_what_was_captured() {
    let case = capturing().then(CHARGE, moved(60));
    let it = case.shown(CHARGE);
    let amounts = json!([it["amount"], it["capturedAmount"], it["refundableAmount"]]);
    assert_eq!(amounts, json!([AMOUNT, 60, 60]));
}

#[test]
fn less_than_the_hold_is_a_mismatch_unless_it_was_captured_without_us() {
    let in_console = Case::held().then(CHARGE, moved(40));
    assert_eq!(in_console.shown(CHARGE)["capturedAmount"], 40);
    assert_eq!(in_console.charge().gateway_money, None);
    for mut case in [capturing(), Case::hold_sent()] {
        case.learn(CHARGE, moved(40));
        assert_eq!(case.state(CHARGE), Review(Reason::AmountMismatch));
        case.learn(CHARGE, moved(40));
        assert_eq!(case.shown(CHARGE)["gatewayAmount"], 40);
    }
}

#[test]
fn a_capture_that_is_not_known_to_have_passed_stays_owed() {
    for (evidence, attempts) in [
        (doubtful(Doubt::Timeout), 0),
        (doubtful(Doubt::Processing), 0),
        (doubtful(Doubt::Unclear), 1),
        (refused(Sender(2), Refusal::Unauthorized), 0),
        // An earlier sender's rejection says nothing of this one's call.
        (refused(Sender(1), Refusal::BadRequest), 0),
    ] {
        let mut case = capturing().then(CHARGE, evidence);
        assert_eq!(case.state(CHARGE), CAPTURING);
        assert_eq!(case.due(CHARGE), Some((STALE_AFTER, Step::LookUp)));
        assert_eq!(case.charge().schedule.attempts, attempts);

        for round in 1..=2 {
            case.learn(CHARGE, still_held());
            assert_eq!(case.state(CHARGE), CAPTURING);
            assert_eq!(case.due(CHARGE), Some((BACKOFF << round, Step::LookUp)));
        }
        assert!(case.send(CHARGE));
    }
}

#[test]
fn a_capture_that_the_gateway_is_at_work_on_stays_a_capture() {
    let case = capturing().then(CHARGE, Evidence::Working);
    assert_eq!(case.state(CHARGE), CAPTURING);
    assert_eq!(case.due(CHARGE), Some((BACKOFF, Step::LookUp)));
}

#[test]
fn a_lookup_changes_nothing_while_the_first_capture_call_is_out() {
    for evidence in [still_held(), Evidence::Inconclusive, Evidence::Unreachable] {
        let mut case = capturing();
        let before = case.charge().clone();
        case.at(DEADLINE - 1).learn(CHARGE, evidence.clone());
        assert_eq!(*case.charge(), before);
        case.at(DEADLINE).learn(CHARGE, evidence);
        assert_eq!(case.charge().schedule.rounds, 1);
    }
}

#[test]
fn a_declined_capture_is_followed_by_an_abort_whose_answer_decides() {
    let gone = Evidence::Failed(Failure::new(Reason::Expired, None));
    for (answer, state, code) in [
        (aborted(), Failed(Reason::CaptureDeclined), Some("REFUSAL")),
        (gone, Failed(Reason::Expired), Some("REFUSAL")),
        (moved(60), Succeeded(START), None),
    ] {
        let mut case = capturing();
        case.refuse(CHARGE, Refusal::BadRequest);
        assert_eq!(case.due(CHARGE), Some((0, Step::Abort)));
        case.learn(CHARGE, answer);
        assert_eq!((case.state(CHARGE), case.code(CHARGE)), (state, code));
    }
}

#[test]
fn a_hold_that_is_gone_has_expired() {
    let case = Case::held().then(CHARGE, aborted());
    assert_eq!(case.state(CHARGE), Failed(Reason::Expired));
}

#[test]
fn a_cancel_stops_a_capture_and_refunds_it_if_it_won() {
    let mut case = capturing();
    case.cancel();
    assert!(!case.send(CHARGE));
    assert_eq!(case.due(CHARGE), Some((0, Step::Abort)));
    case.learn(CHARGE, Evidence::Unreachable);
    assert_eq!(case.due(CHARGE), Some((BACKOFF, Step::Abort)));
    case.learn(CHARGE, moved(60));
    assert_eq!(case.operation(REFUND).money.amount, 60);
}

#[test]
fn a_capture_that_is_declined_after_a_cancel_fails_as_cancelled() {
    let mut case = capturing();
    case.cancel();
    case.refuse(CHARGE, Refusal::BadRequest);
    assert_eq!(case.due(CHARGE), Some((BACKOFF, Step::Abort)));
    case.learn(CHARGE, aborted());
    assert_eq!(case.state(CHARGE), Failed(Reason::NotCharged));
}

#[test]
fn a_cancel_leaves_a_hold_that_was_taken_for_a_wrong_sum_to_the_operator() {
    let mut case = capturing().then(CHARGE, moved(40));
    case.cancel();
    assert_eq!(case.state(CHARGE), Review(Reason::AmountMismatch));
    assert_eq!(case.due(CHARGE), None);
}

//! A charge that waits for its buyer. Waiting is not doubt, and ends only by proof.

use super::*;

const WAITING: State = State::Waiting(Wait::Buyer);
const TIME_TO_ACT: i64 = 1800;

fn expired() -> Case {
    let mut case = Case::challenged();
    case.at(TIME_TO_ACT).expire();
    case
}

#[test]
fn the_time_to_act_counts_from_the_payments_creation() {
    for (action_within, expires) in [(None, TIME_TO_ACT), (Some(300), 300)] {
        let terms = Terms {
            action_within,
            ..Terms::default()
        };
        let mut case = Case::on(terms).then_send(CHARGE);
        case.at(5).learn(CHARGE, Evidence::Paused(challenge()));
        assert_eq!(case.events(), [EventType::PaymentRequiresAction]);
        assert_eq!(case.charge().expires_at(), Some(second(expires)));
        assert_eq!(case.then(CHARGE, moved(AMOUNT)).charge().expires_at(), None);
    }
}

#[test]
fn lookups_of_a_wait_grow_further_apart_and_count_no_attempts() {
    for evidence in [
        Evidence::Paused(challenge()),
        Evidence::Inconclusive,
        Evidence::Unreachable,
        Evidence::Unreadable,
    ] {
        let mut case = Case::challenged();
        for round in 0..=MAX_ATTEMPTS {
            assert_eq!(case.due(CHARGE), Some((POLL << round, Step::LookUp)));
            assert_eq!(case.lane(CHARGE), "main waiting");
            case.learn(CHARGE, evidence.clone());
            assert_eq!(case.state(CHARGE), WAITING);
        }
    }
}

#[test]
fn the_first_calls_late_report_does_not_disturb_a_wait() {
    for evidence in [
        doubtful(Doubt::Timeout),
        refused(Sender(1), Refusal::BadRequest),
        Evidence::NeverSent,
    ] {
        let case = Case::challenged();
        let before = case.charge().clone();
        assert_eq!(*case.then(CHARGE, evidence).charge(), before);
    }
}

#[test]
fn once_the_buyer_has_acted_the_usual_rules_apply_again() {
    let case = Case::challenged().then(CHARGE, Evidence::Working);
    assert_eq!(case.state(CHARGE), State::Waiting(Wait::Gateway));
    assert_eq!(case.due(CHARGE), Some((BACKOFF, Step::LookUp)));
    let case = case.then_unresolved(CHARGE);
    assert_eq!(case.events(), [EventType::PaymentManualReview]);
}

#[test]
fn a_wait_is_aborted_when_it_expires() {
    let mut case = Case::challenged();
    case.at(TIME_TO_ACT - 1).expire();
    case.learn(CHARGE, Evidence::Inconclusive);
    assert_eq!(case.due(CHARGE), Some((TIME_TO_ACT, Step::Expire)));
    assert_eq!(case.lane(CHARGE), "main waiting");

    case.at(TIME_TO_ACT).expire();
    assert_eq!(case.state(CHARGE), WAITING);
    assert_eq!(case.due(CHARGE), Some((TIME_TO_ACT, Step::Abort)));
    assert_eq!(case.lane(CHARGE), "main waiting");
    case.learn(CHARGE, aborted());
    assert_eq!(case.state(CHARGE), Failed(Reason::Expired));
    assert_eq!(case.code(CHARGE), Some("ABORT"));
    assert!(!case.charge().must_be_aborted());
}

#[test]
fn a_wait_that_is_in_review_expires_too() {
    let case = Case::timed_out().then_unresolved(CHARGE);
    let mut case = case.then(CHARGE, Evidence::Paused(challenge()));
    case.at(TIME_TO_ACT).expire();
    assert_eq!(case.due(CHARGE), Some((TIME_TO_ACT, Step::Abort)));
}

#[test]
fn a_cancel_aborts_a_wait_even_one_that_begins_later() {
    let (mut during, mut before) = (Case::challenged(), Case::sent());
    during.cancel();
    before.cancel();
    before.learn(CHARGE, Evidence::Paused(challenge()));
    assert_eq!(before.events(), []);
    for case in [during, before] {
        assert_eq!(case.due(CHARGE), Some((0, Step::Abort)));
        assert_eq!(case.lane(CHARGE), "main");
        assert_eq!(case.shown(CHARGE)["nextAction"], Value::Null);
        let case = case.then(CHARGE, aborted());
        assert_eq!(case.state(CHARGE), Failed(Reason::NotCharged));
    }
}

#[test]
fn money_that_is_on_its_way_is_not_aborted() {
    let mut case = Case::challenged().then(CHARGE, Evidence::Working);
    case.cancel();
    assert_eq!(case.due(CHARGE), Some((BACKOFF, Step::LookUp)));
    case.at(2).learn(CHARGE, Evidence::Paused(challenge()));
    assert_eq!(case.due(CHARGE), Some((2, Step::Abort)));
}

#[test]
fn an_abort_that_keeps_failing_goes_to_review_and_is_still_tried() {
    for evidence in [Evidence::Unreachable, Evidence::Paused(challenge())] {
        let (mut case, last) = (expired(), TIME_TO_ACT + GIVE_UP_AFTER - 1);
        case.at(last).learn(CHARGE, evidence.clone());
        assert_eq!(case.state(CHARGE), WAITING);
        assert_eq!(case.due(CHARGE), Some((last + BACKOFF, Step::Abort)));
        case.at(last + 1).learn(CHARGE, evidence);
        assert_eq!(case.state(CHARGE), Review(Reason::Unresolved));
        assert_eq!(
            case.due(CHARGE),
            Some((last + 1 + MAX_BACKOFF, Step::Abort))
        );
    }
}

#[test]
fn a_wait_that_is_being_aborted_does_not_become_a_hold() {
    let case = expired().then(CHARGE, Evidence::Paused(hold(None)));
    assert_eq!(case.state(CHARGE), WAITING);
    assert_eq!(case.events(), []);
}

#[test]
fn a_wait_that_the_gateway_ends_fails_for_what_happened() {
    use Reason::*;
    for (now, theirs, ours) in [
        (0, AuthenticationRequired, AuthenticationFailed),
        (0, CardDeclined, CardDeclined),
        (TIME_TO_ACT - 1, NotCharged, NotCharged),
        (TIME_TO_ACT, NotCharged, Expired),
    ] {
        let mut case = Case::challenged();
        case.at(now)
            .learn(CHARGE, Evidence::Failed(Failure::new(theirs, None)));
        assert_eq!(case.state(CHARGE), Failed(ours));
    }
}

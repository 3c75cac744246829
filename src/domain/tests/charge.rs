//! What an attempt or a lookup means for a plain charge.

use super::*;

#[test]
fn a_refusal_of_the_only_attempt_fails_the_charge() {
    let card = Reason::CardDeclined;
    for (refusal, reason) in [
        (Refusal::TurnedDown(card), card),
        (Refusal::BadRequest, Reason::PgBadRequest),
        (Refusal::Unauthorized, Reason::PgUnauthorized),
        (Refusal::Unavailable, Reason::PgUnavailable),
    ] {
        let mut case = Case::sent();
        case.refuse(CHARGE, refusal);
        assert_eq!(case.state(CHARGE), Failed(reason));
        assert_eq!(case.code(CHARGE), Some("REFUSAL"));
        assert_eq!(case.events(), [EventType::PaymentFailed]);
        assert_eq!(case.due(CHARGE), None);
        assert!(!case.payment.holds_order());
    }
}

#[test]
fn a_maybe_is_looked_up_once_it_is_stale() {
    for (doubt, reason) in [
        (Doubt::Timeout, "TIMEOUT"),
        (Doubt::Error, "PG_ERROR"),
        (Doubt::Unclear, "PG_ERROR"),
        (Doubt::Processing, "PROCESSING"),
    ] {
        let case = Case::sent().then(CHARGE, doubtful(doubt));
        assert_eq!(case.shown(CHARGE)["status"], "UNKNOWN");
        assert_eq!(case.shown(CHARGE)["reason"], reason);
        assert_eq!(case.due(CHARGE), Some((STALE_AFTER, Step::LookUp)));
        assert_eq!(case.lane(CHARGE), "main");
        assert_eq!(case.charge().schedule.attempts, 0);
    }
}

#[test]
fn a_charge_that_the_breaker_stopped_fails_on_the_next_pass() {
    let mut case = Case::sent();
    case.refuse(CHARGE, Refusal::CircuitOpen);
    assert_eq!(case.state(CHARGE), Unknown(Reason::CircuitOpen));
    assert_eq!(case.due(CHARGE), Some((0, Step::FailUnsent)));
    assert_eq!(case.lane(CHARGE), "");
    case.learn(CHARGE, Evidence::NeverSent);
    assert_eq!(case.state(CHARGE), Failed(Reason::PgUnavailable));
}

#[test]
fn a_charge_that_has_been_sent_since_is_not_failed_as_unsent() {
    let case = Case::sent().then(CHARGE, Evidence::NeverSent);
    assert_eq!(case.state(CHARGE), Pending);
}

#[test]
fn a_refusal_says_nothing_of_another_senders_call() {
    let case = Case::sent().then(CHARGE, refused(Sender(99), Refusal::Unavailable));
    assert_eq!(case.state(CHARGE), Unknown(Reason::NotRecorded));
}

#[test]
fn inconclusive_lookups_back_off_and_end_in_review_where_proof_still_settles() {
    let mut case = Case::timed_out();
    for wait in [BACKOFF, 2 * BACKOFF] {
        case.learn(CHARGE, Evidence::Inconclusive);
        assert_eq!(case.state(CHARGE), Unknown(Reason::Timeout));
        assert_eq!(case.due(CHARGE), Some((wait, Step::LookUp)));
    }
    for evidence in [Evidence::Inconclusive, Evidence::Unreachable] {
        case.learn(CHARGE, evidence);
        assert_eq!(case.state(CHARGE), Review(Reason::Unresolved));
        assert_eq!(case.due(CHARGE), Some((MAX_BACKOFF, Step::LookUp)));
    }
    case.learn(CHARGE, declined());
    assert_eq!(case.state(CHARGE), Failed(Reason::CardDeclined));
}

#[test]
fn a_lookup_that_fails_or_finds_the_gateway_at_work_counts_no_attempt() {
    for (evidence, state) in [
        (Evidence::Unreachable, Unknown(Reason::Timeout)),
        (Evidence::Unreadable, Unknown(Reason::Timeout)),
        (Evidence::Working, State::Waiting(Wait::Gateway)),
    ] {
        let mut case = Case::timed_out();
        for round in 0..=MAX_ATTEMPTS {
            case.learn(CHARGE, evidence.clone());
            assert_eq!(case.state(CHARGE), state);
            assert_eq!(case.due(CHARGE), Some((BACKOFF << round, Step::LookUp)));
        }
    }
}

#[test]
fn an_approval_of_another_sum_goes_to_review_with_that_sum() {
    for (amount, currency, shown) in [
        (Some(99), None, json!([99, "KRW"])),
        (None, Some("usd"), json!([AMOUNT, "USD"])),
        (Some(AMOUNT), Some("dollars"), json!([AMOUNT, "dollars"])),
    ] {
        let receipt = Receipt {
            currency: currency.map(str::to_owned),
            ..receipt(amount)
        };
        let case = Case::timed_out().then(CHARGE, Evidence::Moved(receipt));
        assert_eq!(case.state(CHARGE), Review(Reason::AmountMismatch));
        assert_eq!(case.due(CHARGE), None);
        let it = case.shown(CHARGE);
        assert_eq!(json!([it["gatewayAmount"], it["gatewayCurrency"]]), shown);
    }
}

#[test]
fn a_receipt_that_states_no_sum_does_not_hide_a_wrong_one() {
    let case = Case::sent().then(CHARGE, moved(99));
    let case = case.then(CHARGE, Evidence::Moved(receipt(None)));
    assert_eq!(case.shown(CHARGE)["gatewayAmount"], 99);
}

#[test]
fn a_payment_is_paid_at_the_gateways_time() {
    let receipt = Receipt {
        at: Some(second(3)),
        currency: Some("krw".into()),
        ..receipt(Some(AMOUNT))
    };
    let mut case = Case::timed_out();
    case.at(20).learn(CHARGE, Evidence::Moved(receipt));
    assert_eq!(case.events(), [EventType::PaymentPaid]);
    assert_eq!(case.shown(CHARGE)["paidAt"], "2027-01-15T08:00:03.000Z");
    assert_eq!(case.shown(CHARGE)["capturedAmount"], AMOUNT);
    assert_eq!(case.shown(CHARGE)["capture"], "automatic");
    assert_eq!(case.charge().action.capture(), None);
}

#[test]
fn a_decline_shows_the_gateways_code_and_words() {
    let failure = Failure {
        message: Some("Over the limit".into()),
        ..Failure::declined(Some("LI\0MIT".into()))
    };
    let mut case = Case::timed_out();
    case.refuse(CHARGE, Refusal::Unavailable);
    case.learn(CHARGE, Evidence::Failed(failure));
    assert_eq!(case.shown(CHARGE)["gatewayCode"], "LIMIT");
    assert_eq!(case.shown(CHARGE)["gatewayMessage"], "Over the limit");
}

#[test]
fn the_gateways_tax_free_part_counts_if_it_is_possible_and_the_shop_stated_none() {
    for (stated, theirs, stored) in [
        (None, 30, Some(30)),
        (Some(20), 30, Some(20)),
        (None, AMOUNT + 1, None),
    ] {
        let terms = Terms {
            tax_free: stated,
            ..Terms::default()
        };
        let receipt = Receipt {
            tax_free: Some(theirs),
            ..receipt(None)
        };
        let case = Case::on(terms).then(CHARGE, Evidence::Moved(receipt));
        assert_eq!(case.charge().tax_free, stored);
    }
}

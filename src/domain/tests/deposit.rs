//! A bank transfer, which the bank can take back, and whose refund needs the buyer's account.

use super::*;

const SETTLES_AFTER: i64 = 300;

fn awaited_until(due: i64) -> Case {
    let action = NextAction::Deposit {
        bank_code: "88".into(),
        account_number: "1234".into(),
    };
    let pause = Pause {
        expires_at: Some(second(due)),
        ..Pause::new(Awaits::Buyer(Some(action)), None)
    };
    Case::sent().then(CHARGE, Evidence::Paused(pause))
}

fn seen_at(now: i64) -> Receipt {
    Receipt {
        asked_at: second(now),
        ..deposit("first")
    }
}

fn see(case: &mut Case, now: i64) {
    case.at(now).learn(CHARGE, Evidence::Moved(seen_at(now)));
}

fn paid() -> Case {
    let mut case = awaited_until(DAY);
    see(&mut case, 0);
    see(&mut case, SETTLES_AFTER);
    case
}

fn account() -> RefundAccount {
    RefundAccount {
        bank_code: "88".into(),
        account_number: "110123456789".into(),
        holder_name: "홍길동".into(),
    }
}

fn give_account(case: &mut Case) {
    case.commit(|draft| draft.give_refund_account(&account()));
}

fn has_account(case: &Case, at: usize) -> bool {
    case.operation(at).refund_account.is_some()
}

fn refund_to_account(case: &mut Case, amount: i64) {
    let new = NewRefund {
        account: Some(Box::new(account())),
        ..new_refund(Some(amount), case.now)
    };
    case.commit(|draft| draft.refund(&new)).unwrap();
}

#[test]
fn an_account_is_closed_up_to_two_minutes_before_it_is_due() {
    for (due, closed) in [(DAY, DAY - 120), (200, 150)] {
        let mut case = awaited_until(due);
        case.at(closed - 1).learn(CHARGE, Evidence::Inconclusive);
        assert_eq!(case.due(CHARGE), Some((closed, Step::Expire)));
    }
}

#[test]
fn a_deposit_is_paid_when_a_lookup_made_late_enough_still_shows_it() {
    let mut case = awaited_until(DAY);
    for now in [0, SETTLES_AFTER - 1] {
        see(&mut case, now);
        assert_eq!(case.shown(CHARGE)["reason"], "PROCESSING");
        assert_eq!(case.due(CHARGE), Some((SETTLES_AFTER, Step::LookUp)));
    }
    see(&mut case, SETTLES_AFTER);
    assert_eq!(case.state(CHARGE), Succeeded(second(SETTLES_AFTER)));
}

#[test]
fn a_deposit_that_was_never_awaited_has_a_deadline_all_the_same() {
    let mut case = Case::timed_out();
    see(&mut case, 0);
    assert_eq!(case.charge().expires_at(), Some(second(7 * DAY)));
}

#[test]
fn a_deposit_in_review_is_neither_aborted_nor_resolved_before_it_has_settled() {
    let mut case = Case::timed_out().then_unresolved(CHARGE);
    see(&mut case, 0);
    case.cancel();
    assert_eq!(case.due(CHARGE), Some((SETTLES_AFTER, Step::LookUp)));
    for (now, answer) in [
        (SETTLES_AFTER - 1, Err(RuleError::GatewayStillWorking)),
        (SETTLES_AFTER, Ok(())),
    ] {
        let found = Some(Finding::Moved(seen_at(now)));
        assert_eq!(case.at(now).resolve(CHARGE, Some("pg-1"), found), answer);
    }
}

#[test]
fn the_shops_refund_needs_the_buyers_account() {
    let mut case = paid();
    assert_eq!(case.refund(30), Err(RuleError::AccountNeeded));
    refund_to_account(&mut case, 30);
    assert_eq!(case.state(REFUND), Pending);
}

#[test]
fn a_cancellations_refund_waits_in_review_until_it_is_given_an_account() {
    let mut case = paid();
    case.cancel();
    assert_eq!(case.state(REFUND), Review(Reason::NeedsOperator));
    assert_eq!(case.code(REFUND), Some(ACCOUNT_NEEDED));
    give_account(case.at(DAY));
    assert!(has_account(&case, REFUND));
    assert_eq!(case.due(REFUND), Some((DAY, Step::Send)));
}

#[test]
fn an_account_frees_no_refund_that_is_in_review_for_another_cause() {
    let mut disputed = Case::cancelled();
    disputed.hear(dispute(DisputeStatus::Open, AMOUNT));
    let mut mismatched = paid();
    mismatched.cancel();
    mismatched.payment.balance.amounts_differ = true;
    for mut case in [disputed, mismatched] {
        give_account(&mut case);
        assert_eq!(case.state(REFUND), Review(Reason::NeedsOperator));
        assert_eq!(case.changes(), []);
    }
}

#[test]
fn an_account_goes_to_no_refund_that_is_the_shops_or_has_been_sent() {
    let mut shops = Case::paid();
    shops.refund(30).unwrap();
    for mut case in [shops, Case::cancelled().then_send(REFUND)] {
        give_account(&mut case);
        assert!(!has_account(&case, REFUND));
    }
}

#[test]
fn an_account_given_before_the_deposit_is_kept_until_its_refund_is_final() {
    let mut case = awaited_until(DAY);
    give_account(&mut case);
    case.cancel();
    see(&mut case, 0);
    see(&mut case, SETTLES_AFTER);
    assert_eq!(case.state(REFUND), Pending);
    assert!(has_account(&case, CHARGE) && has_account(&case, REFUND));
    case.learn(REFUND, moved(AMOUNT));
    assert!(!has_account(&case, CHARGE) && !has_account(&case, REFUND));
}

#[test]
fn each_refunds_account_is_erased_when_that_refund_is_final() {
    let mut case = paid();
    refund_to_account(&mut case, 30);
    refund_to_account(&mut case, 20);
    case.learn(REFUND, moved(30));
    assert!(!has_account(&case, REFUND) && has_account(&case, SECOND_REFUND));
}

#[test]
fn no_log_can_show_an_account() {
    assert_eq!(format!("{:?}", account()), "RefundAccount(secret)");
}

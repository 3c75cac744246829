//! The balance, the tax-free part, and the order in which refunds go.

use super::*;

const GAP: i64 = 30;

fn balance(case: &Case) -> (i64, i64) {
    (case.payment.balance.refunded, case.payment.refundable())
}

fn with_tax_free(part: i64) -> Case {
    let terms = Terms {
        tax_free: Some(part),
        ..Terms::default()
    };
    Case::on(terms).then(CHARGE, moved(AMOUNT))
}

/// Gives the tax-free part that the refund got.
fn refund(case: &mut Case, amount: i64, tax_free: Option<i64>) -> Result<Option<i64>, RuleError> {
    let new = NewRefund {
        tax_free,
        ..new_refund(Some(amount), case.now)
    };
    case.commit(|draft| draft.refund(&new))?;
    Ok(case.payment.operation(&new.id).unwrap().tax_free)
}

#[test]
fn a_refund_needs_a_paid_payment_with_enough_left() {
    assert_eq!(Case::timed_out().refund(1), Err(RuleError::NotPaid));
    let mut case = Case::refunding(30);
    assert_eq!(case.refund(71), Err(RuleError::ExceedsBalance));
    assert_eq!(case.refund(70), Ok(()));
    let took_all = |at| case.operation(at).action.refund().unwrap().took_all;
    assert_eq!((took_all(REFUND), took_all(SECOND_REFUND)), (false, true));
}

#[test]
fn a_refund_names_its_payment_and_its_charge() {
    let case = Case::refunding(30);
    let (charge, refund) = (case.charge(), case.operation(REFUND));
    assert_eq!(refund.payment_id(), charge.id);
    assert_eq!(refund.charge_ref(), Some("pg-1"));
    assert_eq!(refund.refund_id(), Some(&*refund.id));
    assert_eq!(case.shown(REFUND)["refundId"], refund.id);
}

#[test]
fn the_amount_is_reserved_until_the_refund_fails() {
    for (evidence, state, expected) in [
        (doubtful(Doubt::Timeout), Unknown(Reason::Timeout), (0, 70)),
        (moved(30), Succeeded(START), (30, 70)),
        (declined(), Failed(Reason::RefundDeclined), (0, AMOUNT)),
    ] {
        let case = Case::refunding(30).then(REFUND, evidence);
        assert_eq!((case.state(REFUND), balance(&case)), (state, expected));
        assert_eq!(case.discrepancies(), []);
    }
}

#[test]
fn a_refund_that_never_arrived_stays_owed() {
    for refusal in [Refusal::Unavailable, Refusal::CircuitOpen] {
        let mut case = Case::refunding(30);
        case.refuse(REFUND, refusal);
        case.learn(REFUND, Evidence::NeverSent);
        assert_eq!(case.due(REFUND), Some((STALE_AFTER, Step::Send)));
    }
}

#[test]
fn the_shop_hears_at_once_that_its_credentials_were_refused() {
    let mut case = Case::refunding(30);
    case.refuse(REFUND, Refusal::Unauthorized);
    assert_eq!(case.state(REFUND), Failed(Reason::PgUnauthorized));
}

#[test]
fn a_refund_whose_repeats_get_the_same_unclear_reply_reaches_an_operator() {
    let mut case = Case::refunding(30).then(REFUND, doubtful(Doubt::Unclear));
    for _ in 0..MAX_ATTEMPTS {
        assert_eq!(case.state(REFUND), Unknown(Reason::PgError));
        case = case
            .then_send(REFUND)
            .then(REFUND, doubtful(Doubt::Unclear));
    }
    assert_eq!(case.state(REFUND), Review(Reason::Unresolved));
}

#[test]
fn an_accepted_wrong_sum_counts_as_far_as_the_payment_goes() {
    for (returned, expected, excess) in [
        (20, (20, 80), None),
        (AMOUNT, (AMOUNT, 0), None),
        (125, (AMOUNT, 0), Some("returned 25 KRW more")),
    ] {
        let mut case = Case::refunding(30).then(REFUND, moved(returned));
        assert_eq!(case.discrepancies(), []);
        case.resolve(REFUND, Some("pg-1"), None).unwrap();
        assert_eq!(balance(&case), expected);
        assert_eq!(case.payment.balance.reserved, expected.0);
        match excess {
            Some(words) => assert!(case.detail().contains(words), "{}", case.detail()),
            None => assert_eq!(case.discrepancies(), []),
        }
    }
}

#[test]
fn after_a_wrong_sum_every_refund_goes_to_review() {
    let mut case = Case::sent().then(CHARGE, moved(90));
    case.resolve(CHARGE, Some("pg-1"), None).unwrap();
    assert_eq!(case.payment.refundable(), 90);
    case.refund(30).unwrap();
    assert_eq!(case.state(REFUND), Review(Reason::NeedsOperator));
    assert_eq!(case.code(REFUND), Some("AMOUNT_MISMATCH"));
}

#[test]
fn a_tax_free_part_may_be_left_out_only_where_one_value_is_possible() {
    let not_within = |least, most| Err(RuleError::TaxFreeNotWithin(least, most));
    for (of_charge, amount, stated, expected) in [
        (40, AMOUNT, None, Ok(Some(40))),
        (AMOUNT, 30, None, Ok(Some(30))),
        (0, 30, None, Ok(Some(0))),
        (40, 30, None, not_within(0, 30)),
        (40, 70, Some(9), not_within(10, 40)),
        (40, 70, Some(10), Ok(Some(10))),
        (40, 70, Some(41), not_within(10, 40)),
    ] {
        assert_eq!(
            refund(&mut with_tax_free(of_charge), amount, stated),
            expected
        );
    }
}

#[test]
fn the_tax_free_part_is_reserved_until_the_refund_fails() {
    let mut case = with_tax_free(40);
    refund(&mut case, 30, Some(25)).unwrap();
    let too_much = refund(&mut case, 30, Some(16));
    assert_eq!(too_much, Err(RuleError::TaxFreeNotWithin(0, 15)));
    case.learn(REFUND, declined());
    assert_eq!(refund(&mut case, AMOUNT, None), Ok(Some(40)));
}

#[test]
fn refunds_go_side_by_side_unless_the_gateway_needs_them_in_turn() {
    let mut case = Case::refunding(30);
    case.refund(20).unwrap();
    assert_eq!(case.state(SECOND_REFUND), Pending);
}

#[test]
fn a_queued_refund_goes_a_pause_after_the_one_before_it_ends() {
    let mut case = Case::refunding(30).with_refund_gap(GAP);
    case.refund(20).unwrap();
    case.at(2).learn(REFUND, doubtful(Doubt::Timeout));
    assert_eq!(case.due(REFUND), Some((2 + GAP, Step::LookUp)));
    assert_eq!(case.shown(SECOND_REFUND)["reason"], "QUEUED");
    assert_eq!(case.due(SECOND_REFUND), None);
    assert!(!case.send(SECOND_REFUND));

    case.at(40).learn(REFUND, moved(30));
    assert_eq!(case.due(SECOND_REFUND), Some((40 + GAP, Step::Send)));
}

#[test]
fn a_new_refund_waits_for_what_is_left_of_the_pause() {
    for (now, state) in [
        (GAP - 1, Unknown(Reason::Queued)),
        (GAP, Pending),
        (GAP + 1, Pending),
    ] {
        let mut case = Case::refunding(30)
            .with_refund_gap(GAP)
            .then(REFUND, moved(30));
        case.at(now).refund(20).unwrap();
        assert_eq!(case.state(SECOND_REFUND), state);
        assert_eq!(case.due(SECOND_REFUND), Some((now.max(GAP), Step::Send)));
    }
}

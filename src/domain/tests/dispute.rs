//! A dispute follows the gateway, and the buyer is not repaid twice.

use DisputeStatus::{Closed, Inquiry, Lost, Open, Won};
use EventType::{DisputeClosed, DisputeOpened, DisputeUpdated};

use super::*;

fn movements(case: &Case) -> Vec<(Time, i64)> {
    let movements = case.last.dispute_movements.iter();
    movements.map(|it| (it.at, it.amount)).collect()
}

fn after(mut case: Case, statuses: &[DisputeStatus], amount: i64) -> Case {
    for &status in statuses {
        case.hear(dispute(status, amount));
    }
    case
}

#[test]
fn only_an_open_or_lost_dispute_is_taken_off_what_is_refundable() {
    for (status, amount, disputed, refundable) in [
        (Inquiry, 40, 0, AMOUNT),
        (Open, 40, 40, 60),
        (Lost, 40, 40, 60),
        (Won, 40, 0, AMOUNT),
        (Closed, 40, 0, AMOUNT),
        (Open, 150, 150, 0),
    ] {
        let case = after(Case::paid(), &[status], amount);
        assert_eq!(case.shown(CHARGE)["status"], "PAID");
        assert_eq!(case.shown(CHARGE)["disputedAmount"], disputed);
        assert_eq!(case.shown(CHARGE)["refundableAmount"], refundable);
        assert_eq!(case.discrepancies(), [DiscrepancyKind::Disputed]);
    }
}

#[test]
fn each_change_is_one_version_one_event_and_the_money_that_moved() {
    let mut case = Case::paid();
    for (version, (status, amount, event, moved)) in (1..).zip([
        (Inquiry, 40, DisputeOpened, None),
        (Open, 40, DisputeUpdated, Some(-40)),
        (Open, 50, DisputeUpdated, Some(-10)),
        (Lost, 50, DisputeClosed, None),
        (Lost, 45, DisputeUpdated, Some(5)),
        (Won, 45, DisputeClosed, Some(45)),
    ]) {
        case.hear(dispute(status, amount));
        assert_eq!(case.events(), [event]);
        assert_eq!(movements(&case), moved.map(|it| (START, it)).as_slice());
        assert_eq!(case.last.disputes, [0]);
        assert_eq!(case.payment.disputes()[0].version, version);

        case.hear(dispute(status, amount));
        assert_eq!(case.changes(), []);
    }
}

#[test]
fn an_answer_to_an_older_question_does_not_undo_a_newer_one() {
    let mut case = Case::paid();
    case.at(20).hear(dispute(Won, 40));
    case.at(19).hear(dispute(Open, 40));
    assert_eq!(case.payment.disputed(), 0);
    let is_stale = |at| case.payment.has_dispute_news_after(second(at));
    assert_eq!([19, 20, 21].map(is_stale), [true, false, false]);
}

#[test]
fn an_answer_that_changes_nothing_also_makes_older_ones_stale() {
    let mut case = Case::paid();
    case.at(10).hear(dispute(Open, 40));
    case.at(30).hear(dispute(Open, 40));
    case.at(20).hear(dispute(Won, 40));
    assert_eq!(case.payment.disputed(), 40);
}

#[test]
fn a_clock_that_is_set_back_costs_one_answer() {
    let mut case = Case::paid();
    case.at(600).hear(dispute(Inquiry, 40));
    case.at(10).hear(dispute(Open, 40));
    assert!(case.payment.has_dispute_news_after(second(10)));
    case.at(11).hear(dispute(Open, 40));
    assert_eq!(case.payment.disputed(), 40);
}

#[test]
fn a_dispute_that_came_and_went_between_two_lookups_has_both_movements() {
    let (taken, back) = (Some(second(1)), Some(second(2)));
    let both = [(second(1), -40), (second(2), 40)];
    for (before, withdrawn_at, returned_at, expected) in [
        (&[][..], taken, back, &both[..]),
        (&[Inquiry], taken, back, &both),
        (&[Closed], taken, back, &[]),
        (&[], taken, None, &[]),
        (&[], None, back, &[]),
    ] {
        let mut case = after(Case::paid(), before, 40);
        case.at(20).hear(reported(DisputeReport {
            withdrawn_at,
            returned_at,
            ..report(Won, 40)
        }));
        assert_eq!(movements(&case), expected);
    }
}

#[test]
fn money_moves_at_the_gateways_time_if_that_can_be_true() {
    for (theirs, ours) in [(second(5), 5), (second(21), 20), (Time(0), 20)] {
        let mut case = Case::paid();
        case.at(20).hear(reported(DisputeReport {
            withdrawn_at: Some(theirs),
            ..report(Open, 40)
        }));
        assert_eq!(movements(&case), [(second(ours), -40)]);
    }
}

#[test]
fn a_dispute_that_cannot_be_counted_is_only_a_discrepancy() {
    let mut left_alone = dispute(Open, 40);
    left_alone.leave_alone();
    let failed = Case::sent().then(CHARGE, declined());
    for (mut case, event) in [
        (Case::paid(), dispute(Open, 0)),
        (Case::paid(), left_alone),
        (failed, dispute(Open, 40)),
    ] {
        assert_eq!(event.subject(), "dp-1");
        case.hear(event);
        assert_eq!(case.payment.disputes(), []);
        assert!(case.discrepancies().contains(&DiscrepancyKind::Disputed));
    }
}

#[test]
fn a_payment_keeps_a_hundred_disputes() {
    let mut case = Case::paid();
    for number in 0..=100 {
        case.hear(reported(DisputeReport {
            pg_ref: number.to_string(),
            ..report(Open, 1)
        }));
    }
    assert_eq!(case.payment.disputed(), 100);
}

#[test]
fn unsent_refunds_go_to_review_newest_first_as_far_as_a_dispute_covers_them() {
    let held_back = Review(Reason::NeedsOperator);
    for (disputed, states) in [
        (50, [Pending, Pending]),
        (51, [Pending, held_back]),
        (70, [Pending, held_back]),
        (71, [held_back, held_back]),
    ] {
        let mut case = Case::paid();
        case.refund(30).unwrap();
        case.refund(20).unwrap();
        case.hear(dispute(Open, disputed));
        assert_eq!([case.state(REFUND), case.state(SECOND_REFUND)], states);
    }
}

#[test]
fn a_covered_refund_that_may_have_arrived_is_looked_up_but_not_sent_again() {
    let mut case = after(Case::refunding(30), &[Open], 71);
    assert_eq!(case.state(REFUND), Pending);
    assert!(!case.send(REFUND));
    assert!(!case.payment.is_covered_by_dispute(case.charge()));
}

#[test]
fn a_refund_in_review_that_may_have_been_paid_leaves_no_room_for_another() {
    let mut case = Case::refunding(30).then_unresolved(REFUND);
    case.refund(20).unwrap();
    case.hear(dispute(Open, 51));
    assert_eq!(case.code(SECOND_REFUND), Some(COVERED_BY_DISPUTE));
}

#[test]
fn a_lost_dispute_counts_as_returned_and_frees_the_order_for_good() {
    let mut case = after(Case::paid(), &[Open], 40);
    case.cancel();
    case.learn(REFUND, moved(60));
    assert!(case.payment.holds_order());
    case.hear(dispute(Lost, 40));
    assert!(!case.payment.holds_order());

    case.hear(dispute(Won, 40));
    assert_eq!(case.operation(SECOND_REFUND).money.amount, 40);
    assert!(!case.payment.holds_order());
}

#[test]
fn compensation_that_was_stopped_runs_again_when_a_dispute_ends_or_shrinks() {
    for (before, (status, amount), runs) in [
        (Open, (Won, 40), true),
        (Open, (Lost, 40), true),
        (Open, (Open, 30), true),
        (Lost, (Won, 40), true),
        (Open, (Open, 50), false),
        (Inquiry, (Open, 40), false),
        (Inquiry, (Closed, 40), false),
    ] {
        let mut case = after(Case::paid(), &[before], 40);
        case.cancel();
        case.learn(REFUND, declined());
        case.resolve(REFUND, None, None).unwrap();
        case.hear(dispute(status, amount));
        assert_eq!(case.payment.owes_a_refund(), !runs, "{before} to {status}");
        assert_eq!(case.last.settles_debt, runs);
    }
}

#[test]
fn a_declined_refund_is_made_again_if_a_dispute_has_ended_since_it_was_made() {
    for (status, at, is_made_again) in [(Won, 1, true), (Won, 0, false), (Inquiry, 1, false)] {
        let mut case = Case::cancelled().then_send(REFUND).then(REFUND, declined());
        case.at(at).hear(dispute(status, 40));
        case.resolve(REFUND, None, None).unwrap();
        assert_eq!(case.payment.refunds().len() == 2, is_made_again);
    }
}

#[test]
fn an_answer_without_its_disputes_is_shown_as_unanswered() {
    let shown = |unread: Option<&str>| {
        let receipt = Receipt {
            unread: unread.map(str::to_owned),
            ..Receipt::default()
        };
        Lookup::of(Some(&Finding::Moved(receipt)))
    };
    assert_eq!(shown(None), Lookup::Moved);
    assert_eq!(shown(Some("403")), Lookup::Unanswered);
}

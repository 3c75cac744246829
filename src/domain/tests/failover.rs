//! A payment moves to its second gateway only if nothing can have reached the first.

use super::*;

fn fail_over(case: &mut Case) -> bool {
    let mut spare = charge_at(START);
    let details = ChargeDetails {
        method_claim: Some("claim".into()),
        ..ChargeDetails::default()
    };
    spare.action = Action::Charge(details.into());
    (spare.gateway, spare.account) = ("spare".into(), "toss:test".into());
    spare.delivery.memo = Some("memo".into());
    let failover = Failover {
        second: spare,
        refused: Some(Sender(1)),
        send_until: second(30),
        cause: "no connection".into(),
    };
    case.commit(|draft| draft.fail_over(&failover))
}

#[test]
fn the_move_is_committed_with_a_new_deadline_and_is_in_the_history() {
    for mut case in [Case::unsent(), Case::sent()] {
        assert_eq!(case.charge().first_gateway(), None);
        assert!(fail_over(&mut case));
        let charge = case.charge();
        assert!(charge.is_of("spare", "toss:test"));
        assert_eq!(charge.first_gateway(), Some("main"));
        assert_eq!(charge.method_claim(), Some("claim"));
        assert_eq!(charge.delivery.memo.as_deref(), Some("memo"));
        assert_eq!(case.due(CHARGE), Some((30 + STALE_AFTER, Step::FailUnsent)));
        assert_eq!(case.changes(), [Change::Failover]);
        let note = case.last.history[0].note.as_deref();
        assert_eq!(note, Some("From main to spare: no connection."));

        assert!(fail_over(&mut case));
        assert_eq!(case.changes(), []);
    }
}

#[test]
fn it_stays_after_a_maybe_another_senders_call_a_cancel_or_its_end() {
    let (mut cancelled, mut anothers) = (Case::unsent(), Case::unsent());
    cancelled.cancel();
    anothers.sender = Sender(7);
    for mut case in [
        Case::timed_out(),
        anothers.then_send(CHARGE),
        cancelled,
        Case::unsent().then(CHARGE, Evidence::NeverSent),
    ] {
        assert!(!fail_over(&mut case));
        assert_eq!(case.charge().gateway, "main");
    }
}

#[test]
fn a_charge_at_the_gateway_that_it_left_is_only_a_discrepancy() {
    let mut case = Case::sent();
    let at_first = case.charge().into();
    assert!(fail_over(&mut case));
    case.commit(|draft| draft.apply(&at_first, &moved(AMOUNT)));
    assert_eq!(case.state(CHARGE), Pending);
    assert_eq!(case.discrepancies(), [DiscrepancyKind::MissingHere]);
    assert_eq!(case.last.discrepancies[0].gateway, "main");
}

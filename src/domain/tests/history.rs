//! Versions, history, and what a commit asks the store to write.

use super::*;

fn instruct(case: &mut Case, version: i64) -> Result<(), RuleError> {
    let instruction = Instruction {
        operator: Actor::Operator("ab12".into()),
        note: "asked by phone".into(),
        version: Some(version),
    };
    let actor = Instruction::actor(Some(&instruction));
    assert_eq!(actor.to_string(), "operator:ab12");
    case.commit(|draft| {
        draft.instructed(Some(&instruction), |draft| {
            draft.cancel(CancelReason::Requested);
            Ok(())
        })
    })
}

#[test]
fn only_what_a_caller_can_see_is_a_change() {
    let error = |code: Option<&str>, pg_ref: Option<&str>| Evidence::Doubtful {
        doubt: Doubt::Timeout,
        code: code.map(str::to_owned),
        pg_ref: pg_ref.map(str::to_owned),
    };
    let url = "https://bank.example/other".to_owned();
    let other_page = Pause::new(Awaits::Buyer(Some(NextAction::Redirect { url })), None);
    let later = Pause {
        expires_at: Some(second(DAY)),
        ..challenge()
    };
    let (status, reference) = (Some(Change::Status), Some(Change::Reference));
    for (case, evidence, change) in [
        (Case::timed_out(), Evidence::Inconclusive, None),
        (Case::timed_out(), doubtful(Doubt::Error), status),
        (Case::timed_out(), moved(AMOUNT), status),
        (Case::timed_out(), error(Some("E1"), None), reference),
        (Case::timed_out(), error(None, Some("pg-1")), reference),
        (Case::challenged(), Evidence::Paused(challenge()), None),
        (Case::challenged(), Evidence::Paused(later), reference),
        (
            Case::challenged(),
            Evidence::Paused(other_page.clone()),
            reference,
        ),
        (Case::challenged(), Evidence::Paused(hold(None)), status),
        (
            Case::challenged()
                .then(CHARGE, Evidence::Working)
                .then_unresolved(CHARGE),
            Evidence::Paused(other_page),
            None,
        ),
    ] {
        let case = case.then(CHARGE, evidence.clone());
        assert_eq!(case.changes(), change.as_slice(), "{evidence:?}");
    }
}

#[test]
fn a_timeline_starts_at_the_creation_and_never_runs_backwards() {
    let mut case = Case::paid();
    let new = new_refund(Some(30), second(5));
    case.at(20).commit(|draft| draft.refund(&new)).unwrap();
    assert_eq!(case.operation(REFUND).updated_at, second(5));
    case.at(10).learn(REFUND, moved(30));
    assert_eq!(case.operation(REFUND).updated_at, second(10));
    assert_eq!(case.charge().updated_at, second(20));
}

#[test]
fn a_commit_writes_the_charge_and_each_refund_that_changed() {
    let written = |case: &Case| -> Vec<_> {
        let writes = case.last.writes.iter();
        writes
            .map(|it| (case.last.operation_of(it).kind(), it.is_new))
            .collect()
    };
    let mut case = Case::paid();
    assert_eq!(written(&case), [(Kind::Charge, false)]);
    assert!(!case.last.writes_refunds());
    case.refund(30).unwrap();
    assert_eq!(
        written(&case),
        [(Kind::Charge, false), (Kind::Refund, true)]
    );
    assert_eq!(case.changes(), [Change::Created, Change::Refund]);
    assert!(case.last.writes_refunds());
}

#[test]
fn an_operators_instruction_leaves_its_note_and_is_safe_to_repeat() {
    let mut case = Case::paid();
    let version = case.charge().version;
    assert_eq!(instruct(&mut case, version), Ok(()));
    assert_eq!(case.last.history[0].note.as_deref(), Some("asked by phone"));
    assert_eq!(instruct(&mut case, version), Ok(()));
}

#[test]
fn an_instruction_for_a_payment_that_has_changed_does_nothing() {
    let mut case = Case::paid();
    let version = case.charge().version - 1;
    assert_eq!(instruct(&mut case, version), Err(RuleError::VersionChanged));
    assert!(!case.payment.is_cancelled());
}

#[test]
fn an_operators_note_goes_on_the_line_of_what_was_asked_for() {
    let mut case = Case::hold_sent();
    case.payment.acknowledgement.within = Some(60);
    case.learn(CHARGE, Evidence::Paused(hold(None)));
    case.up_since = second(100);
    let instruction = Instruction {
        operator: Actor::Api,
        note: "shipped".into(),
        version: None,
    };
    let capture = |draft: &mut Draft| draft.instructed(Some(&instruction), |it| it.capture(None));
    assert_eq!(case.at(100).commit(capture), Ok(true));
    assert_eq!(case.changes()[..2], [Change::Postponed, Change::Status]);
    assert_eq!(case.last.history[1].note.as_deref(), Some("shipped"));
}

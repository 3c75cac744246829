//! Everything that can be learnt about an operation.

use proptest::{option, prelude::*};

use crate::domain::{
    examples::{AMOUNT, START, challenge, hold, receipt},
    *,
};

/// As `prop_oneof!`, with the variant that each strategy makes. A new variant of the enum does not
/// compile until it has a line.
macro_rules! every_variant {
    ($type:ty: $($variant:pat => $weight:literal $strategy:expr),+ $(,)?) => {{
        let _ = |value: &$type| match value { $($variant => ()),+ };
        prop_oneof![$($weight => $strategy.prop_map(|made: $type| {
            assert!(matches!(made, $variant));
            made
        })),+].boxed()
    }};
}

fn any_pause() -> impl Strategy<Value = Pause> {
    prop::sample::select(vec![challenge(), hold(None), hold(Some(AMOUNT - 1))])
}

/// No gateway says that a refund waits.
pub fn can_be_about(operation: &Operation, evidence: &Evidence) -> bool {
    operation.kind() == Kind::Charge || !matches!(evidence, Evidence::Paused(_))
}

fn any_receipt() -> impl Strategy<Value = Receipt> {
    prop_oneof![
        10 => Just(receipt(None)),
        1 => (1..2 * AMOUNT).prop_map(|amount| receipt(Some(amount))),
        1 => Just(receipt(Some(AMOUNT))),
    ]
}

pub fn sender() -> impl Strategy<Value = Sender> {
    (1..3_i64).prop_map(Sender)
}

fn refusal() -> BoxedStrategy<Refusal> {
    every_variant! { Refusal:
        Refusal::TurnedDown(_) => 1 Just(Refusal::TurnedDown(Reason::CardDeclined)),
        Refusal::BadRequest => 1 Just(Refusal::BadRequest),
        Refusal::Unauthorized => 1 Just(Refusal::Unauthorized),
        Refusal::Unavailable => 1 Just(Refusal::Unavailable),
        Refusal::CircuitOpen => 1 Just(Refusal::CircuitOpen),
    }
}

fn doubt() -> BoxedStrategy<Doubt> {
    every_variant! { Doubt:
        Doubt::Timeout => 1 Just(Doubt::Timeout),
        Doubt::Error => 1 Just(Doubt::Error),
        Doubt::Unclear => 1 Just(Doubt::Unclear),
        Doubt::Processing => 1 Just(Doubt::Processing),
    }
}

pub fn any_evidence() -> BoxedStrategy<Evidence> {
    let refused = |(sender, refusal)| Evidence::Refused {
        sender,
        refusal,
        code: None,
        message: None,
    };
    let doubtful = |doubt| Evidence::Doubtful {
        doubt,
        code: Some("odd\0code".to_owned()),
        pg_ref: None,
    };
    every_variant! { Evidence:
        Evidence::Moved(_) => 12 any_receipt().prop_map(Evidence::Moved),
        Evidence::Failed(_) => 4 Just(Evidence::Failed(Failure::declined(None))),
        Evidence::Paused(_) => 4 any_pause().prop_map(Evidence::Paused),
        Evidence::StillOpen => 1 Just(Evidence::StillOpen),
        Evidence::Refused { .. } => 6 (sender(), refusal()).prop_map(refused),
        Evidence::Doubtful { .. } => 6 doubt().prop_map(doubtful),
        Evidence::NeverSent => 3 Just(Evidence::NeverSent),
        Evidence::Inconclusive => 4 Just(Evidence::Inconclusive),
        Evidence::Working => 3 Just(Evidence::Working),
        Evidence::Unreachable => 3 Just(Evidence::Unreachable),
        Evidence::Unreadable => 1 Just(Evidence::Unreadable),
        Evidence::NeedsOperator { .. } => 2 Just(Evidence::NeedsOperator { code: "MANUAL".into() }),
    }
}

/// What a sender or the reconciler can learn short of the gateway's word on the money.
pub fn no_proof() -> impl Strategy<Value = Evidence> {
    any_evidence().prop_filter("proof", |it| {
        !matches!(
            it,
            Evidence::Moved(_) | Evidence::Failed(_) | Evidence::NeedsOperator { .. }
        )
    })
}

/// What the gateway says when an operator's decision is checked, if anything.
pub fn any_answer() -> impl Strategy<Value = Option<Finding>> {
    option::of(every_variant! { Finding:
        Finding::Moved(_) => 1 any_receipt().prop_map(Finding::Moved),
        Finding::Failed(_) => 1 Just(Finding::Failed(Failure::not_charged(None))),
        Finding::Paused(_) => 1 any_pause().prop_map(Finding::Paused),
        Finding::Absent => 1 Just(Finding::Absent),
        Finding::Unknown => 1 Just(Finding::Unknown),
        Finding::Working => 1 Just(Finding::Working),
        Finding::Unreadable(_) => 1 Just(Finding::Unreadable(String::new())),
    })
}

/// Seconds since the start, on clocks that disagree: in no order, and past every limit at times.
pub fn moment() -> impl Strategy<Value = Time> {
    prop_oneof![9 => -120..120_i64, 1 => 0..10_000_i64].prop_map(|s| Time(START.0 + s * 1000))
}

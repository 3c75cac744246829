//! Seeded property tests of the rules: whatever is learnt or asked, and in whatever order.

mod books;
mod decide;

use std::time::Duration;

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::*;

const AMOUNT: i64 = 100;
const START: Time = Time(1_800_000_000_000);

fn seeded() -> Config {
    Config {
        cases: 600,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}

fn policy(serial_refunds: bool) -> Policy {
    Policy {
        stale_after: Duration::from_secs(10),
        backoff: Box::new(|_| Duration::from_secs(5)),
        max_backoff: Duration::from_secs(600),
        max_attempts: 2,
        give_up_after: Duration::from_secs(3600),
        writes_events: true,
        gateways: vec![GatewayPolicy {
            name: "main".to_owned(),
            account: "generic".to_owned(),
            serial_refunds,
        }],
    }
}

fn payment() -> Operation {
    let money = Money {
        amount: AMOUNT,
        currency: Currency::parse("KRW").unwrap(),
    };
    let (order, gateway, account) = ("order".into(), "main".into(), "generic".into());
    Operation::new(Kind::Charge, order, gateway, account, money, START)
}

fn receipt(amount: Option<i64>) -> Receipt {
    Receipt {
        pg_ref: "pg-1".to_owned(),
        amount,
        ..Receipt::default()
    }
}

fn sender() -> impl Strategy<Value = Sender> {
    (1..3_i64).prop_map(Sender)
}

/// What a sender or the reconciler can learn short of the gateway's word on the money.
fn no_proof() -> impl Strategy<Value = Evidence> {
    let refusals = [
        Refusal::BadRequest,
        Refusal::Unauthorized,
        Refusal::Unavailable,
        Refusal::CircuitOpen,
    ];
    let refused = |(sender, refusal)| Evidence::Refused {
        sender,
        refusal,
        code: None,
    };
    let doubtful = |doubt| Evidence::Doubtful {
        doubt,
        code: Some("odd\0code".to_owned()),
        pg_ref: None,
    };
    let doubts = [Doubt::Timeout, Doubt::Error, Doubt::Processing];
    prop_oneof![
        2 => (sender(), prop::sample::select(refusals.to_vec())).prop_map(refused),
        2 => prop::sample::select(doubts.to_vec()).prop_map(doubtful),
        1 => Just(Evidence::NeverSent),
        1 => Just(Evidence::Inconclusive),
        1 => Just(Evidence::Working),
        1 => Just(Evidence::Unreachable),
    ]
}

fn any_evidence() -> impl Strategy<Value = Evidence> {
    prop_oneof![
        12 => no_proof(),
        5 => Just(Evidence::Moved(receipt(None))),
        1 => Just(Evidence::Moved(receipt(Some(AMOUNT + 1)))),
        2 => Just(Evidence::Failed(Failure::declined(None))),
        1 => Just(Evidence::NeedsOperator { code: "MANUAL".to_owned() }),
        1 => Just(Evidence::Word(Some(receipt(None)))),
        1 => Just(Evidence::Word(None)),
    ]
}

/// Seconds since the start, on clocks that disagree: in no order, and past every limit at times.
fn moment() -> impl Strategy<Value = Time> {
    prop_oneof![9 => -120..120_i64, 1 => 0..10_000_i64].prop_map(|s| Time(START.0 + s * 1000))
}

//! Seeded property tests of the rules: whatever is learnt or asked, and in whatever order.

mod decide;
mod generators;
mod payment;
mod waiting;

use std::time::Duration;

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};

use self::generators::*;
use super::{
    examples::{AMOUNT, START, challenge, deposit, hold, new_refund, policy, receipt},
    *,
};

const GAP: Duration = Duration::from_secs(1);

fn seeded() -> Config {
    Config {
        cases: 600,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    }
}

//! The rules one at a time, each by example. `scripts/mutants` finds those that have none.

mod acknowledgement;
mod capture;
mod charge;
mod compensation;
mod contradiction;
mod deposit;
mod dispute;
mod failover;
mod fixture;
mod gateway_refund;
mod history;
mod privacy;
mod refund;
mod review;
mod sending;
mod values;
mod waiting;

use std::time::Duration;

use serde_json::{Value, json};

use self::fixture::*;
use super::{
    State::{Failed, Pending, Review, Succeeded, Unknown},
    draft::CHARGE,
    examples::*,
    *,
};

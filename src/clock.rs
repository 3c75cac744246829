//! The wall clock. It schedules work and stamps rows; no money depends on it being right.
//!
//! Instances that share a database go by its clock. Otherwise one whose own clock ran fast would
//! abort the others' charges in mid-flight, and cancel payments before their time.

use std::{
    sync::{
        LazyLock,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Instant,
};

use crate::domain::Time;

const NOT_SHARED: i64 = i64::MIN;

/// What the shared clock showed when `uptime` was zero.
static ORIGIN: AtomicI64 = AtomicI64::new(NOT_SHARED);

pub fn now() -> Time {
    match ORIGIN.load(Relaxed) {
        NOT_SHARED => jiff::Timestamp::now().into(),
        origin => Time(origin + uptime()),
    }
}

/// Sets `now` by a reading of the shared clock.
pub async fn follow<E>(reading: impl Future<Output = Result<Time, E>>) -> Result<(), E> {
    let asked = uptime();
    let shared = reading.await?;
    let answered = uptime();
    let origin = match ORIGIN.load(Relaxed) {
        NOT_SHARED => now().0 - answered,
        origin => origin,
    };
    ORIGIN.store(corrected(origin, shared, asked, answered), Relaxed);
    Ok(())
}

/// The reading was taken at some moment between `asked` and `answered`. Moving no further than
/// that demands keeps a slow reply from making time jitter.
fn corrected(origin: i64, shared: Time, asked: i64, answered: i64) -> i64 {
    const ROUNDING: i64 = 1;
    origin.clamp(shared.0 - answered - ROUNDING, shared.0 - asked + ROUNDING)
}

/// In milliseconds, on a clock that cannot jump.
fn uptime() -> i64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_millis() as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reading_moves_the_clock_only_as_far_as_it_proves_it_wrong() {
        let after_reading = |origin| corrected(origin, Time(10_500), 100, 900);
        assert_eq!(after_reading(10_000), 10_000);
        assert_eq!(after_reading(310_000), 10_401);
        assert_eq!(after_reading(-290_000), 9_599);
    }
}

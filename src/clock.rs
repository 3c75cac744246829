//! The wall clock. It schedules work and stamps rows; no promise depends on it being right.

use crate::domain::Time;

pub fn now() -> Time {
    jiff::Timestamp::now().into()
}

//! Seeds, the diaries' clock, and waiting.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use fastrand::Rng;
use tokio::time::sleep;

/// Bounds the waits that only a broken service or machine would exhaust.
pub const PATIENCE: Duration = Duration::from_secs(90);

pub fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Dice of its own for each subject, so that its throws do not depend on who ran first.
pub fn dice(seed: u64, subject: impl Hash) -> Rng {
    Rng::with_seed(digest((seed, subject)))
}

pub fn pick<T: Copy>(dice: &mut Rng, choices: &[T]) -> T {
    choices[dice.usize(..choices.len())]
}

pub fn millis(dice: &mut Rng, range: Range<u64>) -> Duration {
    Duration::from_millis(dice.u64(range))
}

/// Milliseconds since the first use.
pub fn stamp() -> u32 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_millis() as u32
}

pub async fn until(what: &str, mut holds: impl FnMut() -> bool) -> Result<()> {
    let began = Instant::now();
    while !holds() {
        if began.elapsed() > PATIENCE {
            bail!("waited {PATIENCE:?} in vain for {what}");
        }
        sleep(Duration::from_millis(10)).await;
    }
    Ok(())
}

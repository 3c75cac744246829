use std::time::Duration;

/// Waits that grow with each step, spread out so that callers do not come back together.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub initial: Duration,
    pub multiplier: f64,
    /// 0.5 means plus or minus 50%.
    pub jitter: f64,
    pub max: Duration,
}

impl Backoff {
    /// The wait at `step`, counted from 0.
    pub fn delay(&self, step: u32) -> Duration {
        if self.initial.is_zero() {
            return Duration::ZERO;
        }
        let grown = self.initial.as_secs_f64() * self.multiplier.powf(f64::from(step));
        // Capping before the jitter keeps the waits spread out at the cap too.
        let capped = grown.min(self.max.as_secs_f64());
        let spread = 1.0 + self.jitter * (fastrand::f64() * 2.0 - 1.0);
        Duration::try_from_secs_f64((capped * spread).max(0.0))
            .map_or(self.max, |delay| delay.min(self.max))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn backoff(jitter: f64) -> Backoff {
        Backoff {
            initial: Duration::from_millis(100),
            multiplier: 2.0,
            jitter,
            max: Duration::from_secs(1),
        }
    }

    fn extremes_in_millis(backoff: Backoff, step: u32) -> (u128, u128) {
        fastrand::seed(1);
        let mut waits: Vec<_> = (0..5000).map(|_| backoff.delay(step).as_millis()).collect();
        waits.sort_unstable();
        (waits[0], waits[waits.len() - 1])
    }

    #[test]
    fn waits_grow_until_the_cap() {
        let waits = [0, 1, 2, 3, 4, u32::MAX].map(|step| backoff(0.0).delay(step).as_millis());
        assert_eq!(waits, [100, 200, 400, 800, 1000, 1000]);
    }

    #[test]
    fn jitter_spreads_both_ways_but_never_past_the_cap() {
        assert_eq!(extremes_in_millis(backoff(0.5), 0), (50, 149));
        assert_eq!(extremes_in_millis(backoff(0.5), 99), (500, 1000));
    }

    #[test]
    fn every_wait_lies_within_the_jitter_of_its_step() {
        let mut random = fastrand::Rng::with_seed(7);
        fastrand::seed(7);
        for _ in 0..2000 {
            let backoff = Backoff {
                initial: Duration::from_millis(random.u64(1..10_000)),
                multiplier: 1.0 + random.f64() * 3.0,
                jitter: random.f64(),
                max: Duration::from_millis(random.u64(1..1_000_000)),
            };
            let mut middle = backoff.initial.min(backoff.max);
            for step in 0..20 {
                let slack = middle.mul_f64(backoff.jitter) + middle / 10_000;
                let allowed = middle.saturating_sub(slack)..=(middle + slack).min(backoff.max);
                assert!(
                    allowed.contains(&backoff.delay(step)),
                    "{backoff:?} at {step}"
                );
                middle = middle.mul_f64(backoff.multiplier).min(backoff.max);
            }
        }
    }

    #[test]
    fn no_values_panic_or_pass_the_cap() {
        let durations = [Duration::ZERO, Duration::from_nanos(1), Duration::MAX];
        let factors = [-1.0, 0.0, 2.0, f64::MAX, f64::INFINITY, f64::NAN];
        for (initial, max) in durations.iter().flat_map(|&a| durations.map(|b| (a, b))) {
            for (multiplier, jitter) in factors.iter().flat_map(|&a| factors.map(|b| (a, b))) {
                let backoff = Backoff {
                    initial,
                    multiplier,
                    jitter,
                    max,
                };
                for step in [0, 1, u32::MAX] {
                    assert!(backoff.delay(step) <= max, "{backoff:?} at {step}");
                }
            }
        }
    }
}

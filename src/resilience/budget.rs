use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::rolling::Rolling;

const SPAN: Duration = Duration::from_secs(10);

/// Keeps retries to a share of recent traffic, so that they cannot multiply the load on a
/// service that is already failing.
pub struct RetryBudget {
    ratio: f64,
    reserve: f64,
    /// First attempts and retries.
    recent: Mutex<Rolling<2>>,
}

impl RetryBudget {
    pub fn new(ratio: f64, min_per_second: u32) -> Self {
        Self {
            ratio,
            reserve: f64::from(min_per_second) * SPAN.as_secs_f64(),
            recent: Mutex::new(Rolling::new(SPAN)),
        }
    }

    pub fn note_first_attempt(&self) {
        self.recent().add([1, 0]);
    }

    /// Takes one retry, if there is one left.
    pub fn try_spend(&self) -> bool {
        let mut recent = self.recent();
        let [first_attempts, retries] = recent.totals();
        let affordable = (retries + 1) as f64 <= self.reserve + self.ratio * first_attempts as f64;
        if affordable {
            recent.add([0, 1]);
        }
        affordable
    }

    fn recent(&self) -> MutexGuard<'_, Rolling<2>> {
        self.recent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    fn spend_all(budget: &RetryBudget) -> usize {
        (0..1000).filter(|_| budget.try_spend()).count()
    }

    #[tokio::test(start_paused = true)]
    async fn retries_are_a_share_of_first_attempts() {
        let budget = RetryBudget::new(0.2, 0);
        assert_eq!(spend_all(&budget), 0);
        (0..54).for_each(|_| budget.note_first_attempt());
        assert_eq!(spend_all(&budget), 10);
        budget.note_first_attempt();
        assert_eq!(spend_all(&budget), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn the_minimum_needs_no_traffic_and_comes_back_after_ten_seconds() {
        let budget = RetryBudget::new(0.2, 3);
        assert_eq!(spend_all(&budget), 30);
        advance(Duration::from_secs(9)).await;
        assert_eq!(spend_all(&budget), 0);
        advance(Duration::from_secs(1)).await;
        assert_eq!(spend_all(&budget), 30);
    }

    #[tokio::test(start_paused = true)]
    async fn old_traffic_pays_for_nothing() {
        let budget = RetryBudget::new(1.0, 0);
        budget.note_first_attempt();
        advance(SPAN).await;
        assert!(!budget.try_spend());
    }
}

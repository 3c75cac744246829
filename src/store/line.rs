//! Refunds, cancels and acknowledgements line up here before they take anything that other payments
//! need, such as a place in a bulkhead. A locked payment then holds up its own requests only.

use std::time::Duration;

use tokio::{
    sync::{OwnedMutexGuard, Semaphore, SemaphorePermit},
    time::Instant,
};

use super::{Result, StoreError, in_good_time, turns::Turns};

/// Payments in line, and also requests for any one of them.
const LIMIT: usize = 1024;

pub struct Line {
    turns: Turns,
    payments: Semaphore,
    timeout: Duration,
}

/// The right to ask for one change to a payment.
pub struct Place<'a> {
    pub(super) payment_id: &'a str,
    /// What the wait has left of `database.timeout`.
    pub(super) time_left: Duration,
    _held: (SemaphorePermit<'a>, OwnedMutexGuard<()>),
}

impl Line {
    pub(super) fn new(timeout: Duration) -> Line {
        Line {
            turns: Turns::default(),
            payments: Semaphore::new(LIMIT),
            timeout,
        }
    }

    pub async fn join<'a>(&'a self, payment_id: &'a str) -> Result<Place<'a>> {
        if self.turns.crowd_at(payment_id) >= LIMIT {
            return Err(StoreError::QueueFull);
        }
        let start = Instant::now();
        let turn = in_good_time(self.timeout, self.turns.wait_for(payment_id)).await?;
        let place = (self.payments.try_acquire()).map_err(|_| StoreError::QueueFull)?;
        Ok(Place {
            payment_id,
            time_left: self.timeout.saturating_sub(start.elapsed()),
            _held: (place, turn),
        })
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::{join_all, try_join_all};

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(5);

    #[tokio::test(start_paused = true)]
    async fn a_full_line_refuses_until_a_place_is_free() {
        let line = Line::new(TIMEOUT);
        let ids: Vec<_> = (0..LIMIT).map(|number| format!("pay_{number}")).collect();
        let places = try_join_all(ids.iter().map(|id| line.join(id))).await;
        let mut places = places.unwrap();

        assert!(matches!(line.join("pay").await, Err(StoreError::QueueFull)));
        places.pop();
        assert!(line.join("pay").await.is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn a_crowd_at_one_payment_is_bounded_and_keeps_no_other_out() {
        let line = Line::new(TIMEOUT);
        let _first = line.join("pay_locked").await.unwrap();

        let crowd = join_all((0..LIMIT).map(|_| line.join("pay_locked")));
        let other = async {
            tokio::time::sleep(TIMEOUT / 2).await;
            line.join("pay_other").await.is_ok()
        };
        let (crowd, other_got_in) = tokio::join!(crowd, other);

        let refused = |joined: &&Result<_>| matches!(joined, Err(StoreError::QueueFull));
        assert_eq!(crowd.iter().filter(refused).count(), 1);
        assert!(crowd.iter().all(Result::is_err) && other_got_in);
    }

    #[tokio::test(start_paused = true)]
    async fn the_wait_counts_against_the_timeout() {
        let (line, wait) = (Line::new(TIMEOUT), Duration::from_secs(2));
        let first = line.join("pay").await;
        let (second, ()) = tokio::join!(line.join("pay"), async {
            tokio::time::sleep(wait).await;
            drop(first);
        });
        assert_eq!(second.unwrap().time_left, TIMEOUT - wait);
    }

    #[tokio::test(start_paused = true)]
    async fn a_turn_that_would_leave_almost_no_time_is_not_taken() {
        let line = Line::new(TIMEOUT);
        let first = line.join("pay").await;
        let (second, ()) = tokio::join!(line.join("pay"), async {
            tokio::time::sleep(TIMEOUT - TIMEOUT / 10).await;
            drop(first);
        });
        assert!(matches!(second, Err(StoreError::TimedOut)));
    }
}

//! Writes that no batch can take wait here, and not for a connection. There a crowd of them would
//! be ahead of every batch and every claim, and make events faster than they are delivered.

use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Result, StoreError, in_good_time};

#[derive(Clone, Copy)]
pub enum Work {
    /// It leaves more to do: a shop's refund or cancel, or a gateway's notice.
    New,
    /// A step towards the end of what has begun, such as a call's result or a refund that is owed.
    Accepted,
}

pub struct Gate {
    places: Semaphore,
    /// New work queues here first, so however much of it there is, accepted work waits for only a
    /// few. In one queue, a flood of cancels would make refunds owed faster than they are paid.
    newcomers: Semaphore,
    timeout: Duration,
}

pub type Pass<'a> = (Option<SemaphorePermit<'a>>, SemaphorePermit<'a>);

impl Gate {
    pub fn new(width: usize, timeout: Duration) -> Gate {
        Gate {
            places: Semaphore::new(width),
            newcomers: Semaphore::new(width),
            timeout,
        }
    }

    pub async fn enter(&self, work: Work) -> Result<Pass<'_>> {
        let entered = in_good_time(self.timeout, async {
            let newcomer = match work {
                Work::New => Some(self.newcomers.acquire().await.ok()?),
                Work::Accepted => None,
            };
            Some((newcomer, self.places.acquire().await.ok()?))
        });
        entered.await?.ok_or(StoreError::Closed)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;
    use tokio::time::{Instant, sleep};

    use super::*;

    const WIDTH: usize = 4;
    const WRITE: Duration = Duration::from_millis(10);

    /// How many rounds of writes each of `crowd` waits for, when they come in this order.
    async fn waits(crowd: &[Work]) -> Vec<u128> {
        let (gate, start) = (Gate::new(WIDTH, Duration::from_secs(5)), Instant::now());
        let write = async |work: &Work| {
            let _pass = gate.enter(*work).await.unwrap();
            let waited = start.elapsed();
            sleep(WRITE).await;
            waited.as_millis() / WRITE.as_millis()
        };
        join_all(crowd.iter().map(write)).await
    }

    #[tokio::test(start_paused = true)]
    async fn accepted_work_goes_ahead_of_a_crowd_of_new_work() {
        let crowd = [&[Work::New; 5 * WIDTH][..], &[Work::Accepted]].concat();
        assert_eq!(waits(&crowd).await.last(), Some(&1));
    }

    #[tokio::test(start_paused = true)]
    async fn new_work_by_itself_has_the_whole_width() {
        let waits = waits(&[Work::New; 2 * WIDTH]).await;
        assert_eq!(waits, [[0; WIDTH], [1; WIDTH]].concat());
    }

    #[tokio::test(start_paused = true)]
    async fn new_work_keeps_its_place_ahead_of_accepted_work_that_comes_later() {
        let accepted = &[Work::Accepted; 2 * WIDTH][..];
        let crowd = [accepted, &[Work::New], accepted].concat();
        assert_eq!(waits(&crowd).await[accepted.len()], 2);
    }
}

//! A slow start for a burst of calls. Each call in flight needs a connection and its buffers, and a
//! quick peer needs only a few connections to take them all.

use std::{pin::pin, time::Duration};

use tokio::{sync::Semaphore, time::timeout};

/// A call that lasts longer than this lets the next one start beside it.
const HEAD_START: Duration = Duration::from_millis(20);
const FEWEST_AT_ONCE: usize = 64;
/// However slow the peer, the most calls are in flight after this many head starts.
const STEPS: usize = 8;

pub struct SlowStart(Semaphore);

impl SlowStart {
    /// `most` is how many calls its user makes at once.
    pub fn new(most: usize) -> SlowStart {
        SlowStart(Semaphore::new(FEWEST_AT_ONCE.max(most.div_ceil(STEPS))))
    }

    pub async fn run<T>(&self, call: impl Future<Output = T>) -> T {
        let (place, mut call) = (self.0.acquire().await, pin!(call));
        if let Ok(answer) = timeout(HEAD_START, &mut call).await {
            return answer;
        }
        drop(place);
        call.await
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use futures_util::future::join_all;
    use tokio::time::{Instant, sleep};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_as_wide_as_its_peer_is_slow() {
        for (latency, widest, lasts) in [(5, 64, 40), (30, 128, 170), (1000, 512, 1140)] {
            let (start, began) = (SlowStart::new(512), Instant::now());
            let (in_flight, most) = (Cell::new(0), Cell::new(0));
            let call = async || {
                in_flight.set(in_flight.get() + 1);
                most.set(most.get().max(in_flight.get()));
                sleep(Duration::from_millis(latency)).await;
                in_flight.set(in_flight.get() - 1);
            };
            join_all((0..512).map(|_| start.run(call()))).await;
            assert_eq!((most.get(), began.elapsed().as_millis()), (widest, lasts));
        }
    }
}

//! Works through a queue in the database, a bounded number of jobs at a time.

use std::{sync::Arc, time::Duration};

use tokio::{task::JoinSet, time::MissedTickBehavior};
use tokio_util::sync::CancellationToken;

use crate::{
    clock,
    logging::throttled,
    store::{Claim, StoreError},
};

/// How long a stop waits for jobs. The leases of those that it cuts off end by themselves.
const LAST_CHANCE: Duration = Duration::from_secs(2);
const RESULTS_IN_A_WRITE: usize = 500;

pub trait Queue: Send + Sync + 'static {
    /// For the log.
    const NAME: &str;
    type Job: Send;
    type Result: Send;

    fn claim(&self, claim: Claim) -> impl Future<Output = Stored<Vec<Self::Job>>> + Send;

    fn work(&self, job: Self::Job) -> impl Future<Output = Self::Result> + Send;

    /// For results that are cheaper to store together.
    fn store(&self, _: Vec<Self::Result>) -> impl Future<Output = Stored<()>> + Send {
        async { Ok(()) }
    }
}

pub type Stored<T> = Result<T, StoreError>;

#[derive(Clone, Copy)]
pub struct Pace {
    pub interval: Duration,
    pub concurrency: usize,
    /// Longer than one job can take.
    pub lease: Duration,
}

/// Claims at each interval, and sooner while there is a backlog. A slow job holds only its own place.
pub async fn run<Q: Queue>(queue: Q, pace: Pace, stop: CancellationToken) {
    let mut worker = Worker {
        queue: Arc::new(queue),
        pace,
        running: JoinSet::new(),
        results: Vec::new(),
        storing: JoinSet::new(),
    };
    let working = async {
        worker.keep_going(&stop).await;
        worker.finish().await;
    };
    let out_of_time = async {
        stop.cancelled().await;
        tokio::time::sleep(LAST_CHANCE).await;
    };
    tokio::select! {
        () = working => {}
        () = out_of_time => {}
    }
}

struct Worker<Q: Queue> {
    queue: Arc<Q>,
    pace: Pace,
    running: JoinSet<Q::Result>,
    results: Vec<Q::Result>,
    /// At most one task. Claims go on beside it, since each write waits its turn in a busy database.
    storing: JoinSet<()>,
}

impl<Q: Queue> Worker<Q> {
    /// A stop does not cut into a claim, whose jobs would then be leased to nobody.
    async fn keep_going(&mut self, stop: &CancellationToken) {
        let mut ticks = tokio::time::interval(self.pace.interval);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut backlog = false;
        while !stop.is_cancelled() {
            let on_time = tokio::select! {
                () = stop.cancelled() => break,
                _ = ticks.tick() => true,
                Some(ended) = self.running.join_next() => {
                    self.results.extend(ended.ok());
                    false
                }
            };
            while let Some(ended) = self.running.try_join_next() {
                self.results.extend(ended.ok());
            }
            self.storing.try_join_next();
            if self.results.len() >= RESULTS_IN_A_WRITE || (on_time && self.storing.is_empty()) {
                self.store_results().await;
            }
            // A claim is a commit, so it waits until it can take a fair number.
            let free = self.pace.concurrency - self.running.len();
            if on_time || (backlog && free * 4 >= self.pace.concurrency) {
                backlog = free == 0 || self.start_up_to(free).await == free;
            }
        }
    }

    async fn start_up_to(&mut self, limit: usize) -> usize {
        let now = clock::now();
        let claim = Claim {
            now,
            lease_until: now + self.pace.lease,
            limit,
        };
        let jobs = self.queue.claim(claim).await.unwrap_or_else(|error| {
            throttled!(warn, queue = Q::NAME, %error, "cannot claim work");
            Vec::new()
        });
        let started = jobs.len();
        for job in jobs {
            let queue = self.queue.clone();
            self.running.spawn(async move { queue.work(job).await });
        }
        started
    }

    /// Waits for the write before this one, and not for this one.
    async fn store_results(&mut self) {
        self.storing.join_next().await;
        let (queue, results) = (self.queue.clone(), std::mem::take(&mut self.results));
        self.storing.spawn(async move {
            if let Err(error) = queue.store(results).await {
                throttled!(warn, queue = Q::NAME, %error, "cannot record work, so it will be done again");
            }
        });
    }

    async fn finish(&mut self) {
        self.store_results().await;
        while let Some(ended) = self.running.join_next().await {
            self.results.extend(ended.ok());
            self.store_results().await;
        }
        self.storing.join_next().await;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use tokio::time::sleep;

    use super::*;

    const CLAIM: Duration = Duration::from_millis(100);

    /// An endless backlog, in a database that takes five claims' time to store results.
    #[derive(Default)]
    struct Busy {
        worked: AtomicUsize,
        stored: AtomicUsize,
    }

    impl Queue for Arc<Busy> {
        const NAME: &str = "busy";
        type Job = ();
        type Result = ();

        async fn claim(&self, claim: Claim) -> Stored<Vec<()>> {
            sleep(CLAIM).await;
            Ok(vec![(); claim.limit])
        }

        async fn work(&self, (): ()) {
            self.worked.fetch_add(1, Relaxed);
        }

        async fn store(&self, results: Vec<()>) -> Stored<()> {
            sleep(CLAIM * 5).await;
            self.stored.fetch_add(results.len(), Relaxed);
            Ok(())
        }
    }

    #[tokio::test(start_paused = true)]
    async fn claims_go_on_while_results_are_stored_and_a_stop_stores_them_all() {
        let (queue, stop) = (Arc::<Busy>::default(), CancellationToken::new());
        let pace = Pace {
            interval: CLAIM,
            concurrency: 1,
            lease: CLAIM,
        };
        tokio::join!(run(queue.clone(), pace, stop.clone()), async {
            sleep(CLAIM * 20 + CLAIM / 2).await;
            stop.cancel();
        });
        let counts = [&queue.worked, &queue.stored].map(|count| count.load(Relaxed));
        // The last claim was under way at the stop.
        assert_eq!(counts, [21, 21]);
    }
}

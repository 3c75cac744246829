//! One deadline for a piece of work, shared by all the queues that it waits in.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::{Result, StoreError};

tokio::task_local! {
    static DEADLINE: Instant;
}

/// Gives `work` this long, or less if it is part of something that must end sooner.
pub async fn within<T>(limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let deadline = deadline(limit);
    let finished = timeout_at(deadline, DEADLINE.scope(deadline, work)).await;
    finished.unwrap_or(Err(StoreError::TimedOut))
}

/// Waits for a turn, but leaves a quarter of `timeout` to use it. At the head of a long queue each
/// would otherwise begin its work with no time to finish, and the queue would get nothing done.
pub async fn in_good_time<T>(timeout: Duration, turn: impl Future<Output = T>) -> Result<T> {
    let turn = timeout_at(deadline(timeout) - timeout / 4, turn).await;
    turn.map_err(|_| StoreError::TimedOut)
}

fn deadline(limit: Duration) -> Instant {
    let own = Instant::now() + limit;
    DEADLINE.try_get().map_or(own, |outer| outer.min(own))
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use tokio::time::sleep;

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(4);

    #[tokio::test(start_paused = true)]
    async fn all_the_waits_together_leave_a_quarter_of_the_time() {
        let start = Instant::now();
        let waited = within(TIMEOUT, async {
            in_good_time(TIMEOUT, sleep(TIMEOUT / 2)).await?;
            within(TIMEOUT, in_good_time(TIMEOUT, pending::<()>())).await
        });
        assert!(matches!(waited.await, Err(StoreError::TimedOut)));
        assert_eq!(start.elapsed(), Duration::from_secs(3));
    }

    #[tokio::test(start_paused = true)]
    async fn work_that_need_not_wait_may_use_the_last_quarter() {
        let done = within(TIMEOUT, async {
            sleep(TIMEOUT - TIMEOUT / 10).await;
            in_good_time(TIMEOUT, async { "done" }).await
        });
        assert_eq!(done.await.unwrap(), "done");
    }
}

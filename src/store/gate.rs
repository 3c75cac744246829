//! Writes that no batch can take wait here, and not for a connection. There a crowd of them would
//! be ahead of every batch and every claim, and make events faster than they are delivered.

use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};

use super::{Result, StoreError, in_good_time};

/// A cancel is one write, and its refund two more, or several if there is doubt.
const ACCEPTED_FOR_EACH_NEW: usize = 3;

/// Each has a queue of its own. In one queue, a flood of cancels would make refunds owed faster
/// than they are paid. With strict priority, a backlog would shut the shop out.
#[derive(Clone, Copy)]
pub enum Work {
    /// It leaves more to do: a shop's refund or cancel, or a gateway's notice.
    New,
    /// A step towards the end of what has begun, such as a call's result or a refund that is owed.
    Accepted,
}

pub struct Gate {
    new: Semaphore,
    accepted: Semaphore,
    timeout: Duration,
}

impl Gate {
    pub fn new(accepted_at_once: usize, timeout: Duration) -> Gate {
        Gate {
            new: Semaphore::new(accepted_at_once.div_ceil(ACCEPTED_FOR_EACH_NEW)),
            accepted: Semaphore::new(accepted_at_once),
            timeout,
        }
    }

    pub async fn enter(&self, work: Work) -> Result<SemaphorePermit<'_>> {
        let places = match work {
            Work::New => &self.new,
            Work::Accepted => &self.accepted,
        };
        let place = in_good_time(self.timeout, places.acquire()).await?;
        place.map_err(|_| StoreError::Closed)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn each_kind_of_work_has_its_share_however_much_there_is_of_the_other() {
        use Work::*;
        for (width, order, shares) in [
            (6, [New, Accepted], [2, 6]),
            (6, [Accepted, New], [6, 2]),
            (1, [Accepted, New], [1, 1]),
        ] {
            let gate = Gate::new(width, Duration::from_secs(5));
            let inside = order.map(|work| {
                let crowd = (0..10).filter_map(|_| gate.enter(work).now_or_never());
                crowd.map(Result::unwrap).collect::<Vec<_>>()
            });
            assert_eq!(inside.each_ref().map(Vec::len), shares);
        }
    }
}

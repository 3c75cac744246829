//! A small write, twice a second. It shows whether the database takes writes, and a gap in the
//! beats of all instances is an outage of the service.

use std::{sync::Arc, time::Duration};

use futures_util::TryFutureExt;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    domain::Time,
    metrics::{METRICS, WHOLE},
    store::{LARGE_LOG, Store, StoreError},
};

const INTERVAL: Duration = Duration::from_millis(500);
/// However many ask whether it is ready.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(25);
/// A gap of this length is an outage.
const OUTAGE: Duration = Duration::from_millis(1250);
/// A start is one too, unless another instance has beaten within this.
const OUTAGE_AT_START: Duration = Duration::from_millis(750);

pub struct Heartbeat {
    store: Arc<Store>,
    wanted: Notify,
    last: watch::Sender<Option<Beat>>,
    stopped: CancellationToken,
}

#[derive(Clone, Copy)]
struct Beat {
    began: Instant,
    /// When the last outage ended. `None` if the write failed.
    up_since: Option<Time>,
}

impl Heartbeat {
    pub fn new(store: Arc<Store>) -> Heartbeat {
        Heartbeat {
            store,
            wanted: Notify::new(),
            last: watch::Sender::new(None),
            stopped: CancellationToken::new(),
        }
    }

    /// When the service's last outage ended. While this instance cannot tell, that is `now`.
    pub fn up_since(&self, now: Time) -> Time {
        let recent = self
            .last
            .borrow()
            .filter(|beat| beat.began.elapsed() < OUTAGE);
        recent.and_then(|beat| beat.up_since).unwrap_or(now)
    }

    /// Sets the clock and makes the first beat.
    pub async fn start(&self) -> Result<(), StoreError> {
        self.store.set_clock().await?;
        let may_have_company = self.store.is_shared();
        self.beat(OUTAGE_AT_START * u32::from(may_have_company))
            .await;
        Ok(())
    }

    /// It is to run for just as long as the instance takes requests.
    pub async fn run(&self) {
        let _stops = self.stopped.drop_guard_ref();
        let beating = async {
            loop {
                sleep(SHORTEST_INTERVAL).await;
                let _ = timeout(INTERVAL - SHORTEST_INTERVAL, self.wanted.notified()).await;
                self.beat(OUTAGE).await;
            }
        };
        let upkeep = async {
            let mut was_large = false;
            loop {
                sleep(INTERVAL * 2).await;
                // The beats report an outage, and time runs on from the last reading.
                let _ = self.store.set_clock().await;
                if let Some(size) = self.store.shrink_log().await {
                    METRICS
                        .sqlite_log_bytes
                        .with_label_values(WHOLE)
                        .set(size as i64);
                    if size > LARGE_LOG && !was_large {
                        tracing::warn!(size, "a long read keeps the write-ahead log growing");
                    }
                    was_large = size > LARGE_LOG;
                }
            }
        };
        tokio::join!(beating, upkeep);
    }

    /// Whether a write that began after this call was acknowledged. After a stop, none is made.
    pub async fn takes_writes(&self) -> bool {
        if !self.store.writer.is_alive() {
            return false;
        }
        let (asked, mut last) = (Instant::now(), self.last.subscribe());
        self.wanted.notify_one();
        let next = last.wait_for(|beat| beat.is_some_and(|beat| beat.began >= asked));
        let next = self.stopped.run_until_cancelled(next).await;
        next.and_then(|beat| *beat.ok()?)
            .is_some_and(|beat| beat.up_since.is_some())
    }

    async fn beat(&self, outage: Duration) {
        let began = Instant::now();
        // It takes the path of an acknowledgement, so that it stalls or fails when that would.
        let read = self.store.snapshot("", "");
        let up_since = read.and_then(|_| self.store.beat(outage)).await;
        let was_up = self
            .last
            .borrow()
            .is_none_or(|beat| beat.up_since.is_some());
        match (&up_since, was_up) {
            (Err(error), true) => tracing::error!(%error, "the database takes no writes"),
            (Ok(_), false) => tracing::warn!("the database takes writes again"),
            (Ok(_), true) | (Err(_), false) => {}
        }
        let up_since = up_since.ok().flatten();
        self.last.send_replace(Some(Beat { began, up_since }));
    }
}

//! Evidence that the database could not take, kept until it can.
//!
//! No promise rests on this: the reconciler would ask the gateway. But only the sender knows that
//! it sent nothing, or was refused, and some gateways cannot prove that afterwards.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;

use super::Payments;
use crate::{
    domain::{Actor, Evidence},
    store::StoreError,
};

const KEPT: usize = 10_000;
const AT_ONCE: usize = 16;
const TRIES: usize = 20;
const PAUSE: Duration = Duration::from_millis(500);

type Kept = (String, Evidence);

pub struct Unrecorded(mpsc::Sender<Kept>);

impl Unrecorded {
    pub fn new() -> (Unrecorded, mpsc::Receiver<Kept>) {
        let (sender, backlog) = mpsc::channel(KEPT);
        (Unrecorded(sender), backlog)
    }

    /// The row of `id` need not exist: its own commit may be the one in doubt.
    pub fn keep(&self, id: &str, evidence: Evidence) {
        let _ = self.0.try_send((id.to_owned(), evidence));
    }
}

impl Payments {
    pub(super) async fn record_backlog(self: Arc<Self>, mut backlog: mpsc::Receiver<Kept>) {
        let backlog = stream::poll_fn(|context| backlog.poll_recv(context));
        let record = |kept| self.keep_trying(kept);
        backlog.for_each_concurrent(AT_ONCE, record).await;
    }

    async fn keep_trying(&self, (id, evidence): Kept) {
        for _ in 0..TRIES {
            // An outage uses up no tries.
            while self.store.ping().await.is_err() {
                tokio::time::sleep(PAUSE).await;
            }
            if self.record_late(&id, &evidence).await.is_ok() {
                return;
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn record_late(&self, id: &str, evidence: &Evidence) -> Result<(), StoreError> {
        if let Some(row) = self.store.operation_in_doubt(id).await? {
            self.weigh(&row, evidence, &Actor::Api).await?;
        }
        Ok(())
    }
}

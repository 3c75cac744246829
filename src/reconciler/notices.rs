//! Lookups that a gateway's webhooks have asked for.

use std::{sync::Arc, time::Duration};

use crate::{
    clock,
    domain::Actor,
    logging::throttled,
    payments::Payments,
    resilience::Backoff,
    store::{Claim, Notice, Store},
    worker::{Queue, Stored},
};

/// However many notices name a row, this long passes between its lookups.
const REST: Duration = Duration::from_secs(2);
/// About a day of failed lookups, at the default backoff.
const MAX_FAILED_LOOKUPS: u32 = 150;

pub struct Notices {
    pub payments: Arc<Payments>,
    pub store: Arc<Store>,
    pub gateway: String,
    pub backoff: Backoff,
}

impl Queue for Notices {
    const NAME: &str = "notices";
    type Job = Notice;
    /// The notice, once it needs no further lookup.
    type Result = Option<Notice>;

    async fn claim(&self, claim: Claim) -> Stored<Vec<Notice>> {
        self.store.claim_notices(&self.gateway, claim).await
    }

    async fn work(&self, notice: Notice) -> Option<Notice> {
        let is_done = self.look_up(&notice).await.unwrap_or_else(|error| {
            let (id, gateway) = (&notice.operation_id, &self.gateway);
            throttled!(warn, id, gateway, %error, "a gateway's webhook could not be followed up yet");
            false
        });
        is_done.then_some(notice)
    }

    async fn store(&self, results: Vec<Option<Notice>>) -> Stored<()> {
        match &Vec::from_iter(results.into_iter().flatten())[..] {
            [] => Ok(()),
            done => self.store.finish_notices(done, clock::now() + REST).await,
        }
    }
}

impl Notices {
    async fn look_up(&self, notice: &Notice) -> Stored<bool> {
        let (id, failed) = (&notice.operation_id, notice.failed_lookups);
        if let Some(record) = self.store.record(id).await? {
            let inquiry = self.payments.inquire(record, &Actor::Notice).await?;
            if !inquiry.was_heard() && failed < MAX_FAILED_LOOKUPS {
                self.store
                    .postpone_notice(notice, clock::now() + self.backoff.delay(failed))
                    .await?;
                return Ok(false);
            }
        }
        Ok(true)
    }
}

//! Lookups that a gateway's webhooks have asked for.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::{
    clock,
    domain::Actor,
    logging::throttled,
    payments::Payments,
    resilience::Backoff,
    store::{Claim, Notice, Store, StoreError},
    worker::{Queue, Stored},
};

/// About a day of failed lookups, at the default backoff.
const MAX_FAILED_LOOKUPS: u32 = 150;

pub struct Notices {
    pub payments: Arc<Payments>,
    pub store: Arc<Store>,
    pub gateway: String,
    pub backoff: Backoff,
    pub stop: CancellationToken,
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
        let (id, gateway, failed) = (&notice.operation_id, &self.gateway, notice.failed_lookups);
        let warn = |error: StoreError| {
            throttled!(warn, id, gateway, %error, "a gateway's webhook could not be followed up yet");
        };
        // A stop hands the work back, or it would wait out its long lease.
        match self.stop.run_until_cancelled(self.look_up(id)).await {
            Some(Ok(true)) => return Some(notice),
            Some(Ok(false)) | None => {}
            Some(Err(error)) => warn(error),
        }
        if failed >= MAX_FAILED_LOOKUPS {
            tracing::error!(id, gateway, "gave up on a gateway's webhook: run an audit");
            return Some(notice);
        }
        let again_at = clock::now() + self.backoff.delay(failed);
        (self.store.postpone_notice(&notice, again_at).await).unwrap_or_else(warn);
        None
    }

    async fn store(&self, results: Vec<Option<Notice>>) -> Stored<()> {
        match &Vec::from_iter(results.into_iter().flatten())[..] {
            [] => Ok(()),
            done => self.store.finish_notices(done).await,
        }
    }
}

impl Notices {
    /// Says whether nothing is left to ask.
    async fn look_up(&self, id: &str) -> Stored<bool> {
        let Some(record) = self.store.record(id).await? else {
            return Ok(true);
        };
        let inquiry = self.payments.inquire(record, &Actor::Notice).await?;
        Ok(inquiry.was_heard())
    }
}

//! Lookups that a gateway's notices have asked for.

use std::{sync::Arc, time::Duration};

use crate::{
    clock,
    domain::Actor,
    payments::Payments,
    resilience::Backoff,
    store::{Claim, Notice},
    worker::{Queue, Stored},
};

/// However many notices name a row, this long passes between its lookups.
const REST: Duration = Duration::from_secs(2);
/// About a day of failed lookups, at the default backoff.
const MAX_ROUNDS: u32 = 150;

pub struct Notices {
    pub payments: Arc<Payments>,
    pub gateway: String,
    pub backoff: Backoff,
}

impl Queue for Notices {
    const NAME: &str = "notices";
    type Job = Notice;
    type Result = ();

    async fn claim(&self, claim: Claim) -> Stored<Vec<Notice>> {
        self.payments
            .store
            .claim_notices(&self.gateway, claim)
            .await
    }

    async fn work(&self, notice: Notice) {
        if let Err(error) = self.look_up(&notice).await {
            let (id, gateway) = (&notice.operation_id, &self.gateway);
            tracing::warn!(id, gateway, %error, "a notice could not be followed up yet");
        }
    }
}

impl Notices {
    async fn look_up(&self, notice: &Notice) -> Stored<()> {
        let (store, id) = (&self.payments.store, &notice.operation_id);
        if let Some(row) = store.operation(id).await? {
            let inquiry = self.payments.inquire(row, &Actor::Notice).await?;
            if inquiry.finding.is_err() && notice.rounds < MAX_ROUNDS {
                let wait = self.backoff.delay(notice.rounds);
                return store.postpone_notice(id, clock::now() + wait).await;
            }
        }
        store.finish_notice(id, clock::now() + REST).await
    }
}

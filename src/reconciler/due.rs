//! Rows whose time has come.

use std::{sync::Arc, time::Duration};

use crate::{
    domain::Operation,
    logging::story,
    payments::Payments,
    store::{Claim, LOCAL_LANE},
    worker::{Queue, Stored},
};

pub struct Due {
    pub payments: Arc<Payments>,
    pub lane: String,
}

impl Queue for Due {
    const NAME: &str = "reconciler";
    type Job = Operation;
    type Result = ();

    async fn claim(&self, claim: Claim) -> Stored<Vec<Operation>> {
        self.payments.store.claim_due(&self.lane, claim).await
    }

    async fn work(&self, row: Operation) {
        reconcile(&self.payments, &row).await;
    }
}

/// Rows of a gateway that only another instance knew, as can happen while settings are changed.
/// If they are still open when it is time to give up, an operator gets them.
pub struct Strays {
    pub payments: Arc<Payments>,
    pub give_up_after: Duration,
}

impl Queue for Strays {
    const NAME: &str = "strays";
    type Job = Operation;
    type Result = ();

    async fn claim(&self, claim: Claim) -> Stored<Vec<Operation>> {
        let gateways = self.payments.gateways.iter();
        let mut lanes: Vec<_> = gateways.map(|gateway| gateway.name.clone()).collect();
        lanes.push(LOCAL_LANE.to_owned());
        let made_before = claim.now.minus(self.give_up_after);
        self.payments
            .store
            .claim_strays(&lanes, made_before, claim)
            .await
    }

    async fn work(&self, row: Operation) {
        reconcile(&self.payments, &row).await;
    }
}

async fn reconcile(payments: &Arc<Payments>, row: &Operation) {
    if let Err(error) = payments.reconcile(row).await {
        story!(warn, row, %error, "the reconciler could not record its finding, and will ask again");
    }
}

//! Cancelling and acknowledging. Neither calls a gateway: the reconciler sends what is owed.

use std::sync::Arc;

use super::{Cause, Payments, Rejection};
use crate::{
    domain::{Books, CancelReason, Kind, Obstacle, Operation},
    store::Work,
};

impl Payments {
    pub async fn cancel(self: &Arc<Self>, id: &str) -> Result<Operation, Rejection> {
        self.change_payment(Work::New, id, |books| {
            books.cancel(CancelReason::Requested);
            Ok(())
        })
        .await
    }

    pub async fn acknowledge(self: &Arc<Self>, id: &str) -> Result<Operation, Rejection> {
        // Behind new work it could miss its deadline, and a sound payment would be refunded.
        self.change_payment(Work::Accepted, id, |books| books.acknowledge())
            .await
    }

    async fn change_payment(
        self: &Arc<Self>,
        work: Work,
        id: &str,
        rule: fn(&mut Books) -> Result<(), Obstacle>,
    ) -> Result<Operation, Rejection> {
        let id = id.to_owned();
        self.to_its_end(|payments| async move {
            payments.find(Kind::Charge, &id).await?;
            let place = payments.store.line.join(&id).await?;
            let (committed, allowed) = payments.apply_locked(work, place, &id, rule).await?;
            let payment = committed.payment().clone();
            match allowed {
                Ok(()) => Ok(payment),
                Err(obstacle) => Err(Cause::State(obstacle).at(payment)),
            }
        })
        .await
    }
}

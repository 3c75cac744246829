//! Cancelling and acknowledging. Neither calls a gateway: the reconciler sends what is owed.

use std::sync::Arc;

use super::{Cause, Payments, Rejection};
use crate::domain::{Books, CancelReason, Kind, Obstacle, Operation};

impl Payments {
    pub async fn cancel(self: &Arc<Self>, id: &str) -> Result<Operation, Rejection> {
        self.change_payment(id, |books| {
            books.cancel(CancelReason::Requested);
            Ok(())
        })
        .await
    }

    pub async fn acknowledge(self: &Arc<Self>, id: &str) -> Result<Operation, Rejection> {
        self.change_payment(id, |books| books.acknowledge()).await
    }

    async fn change_payment(
        self: &Arc<Self>,
        id: &str,
        rule: fn(&mut Books) -> Result<(), Obstacle>,
    ) -> Result<Operation, Rejection> {
        let id = id.to_owned();
        self.to_its_end(|payments| async move {
            payments.find(Kind::Charge, &id).await?;
            let place = payments.store.line.join(&id).await?;
            let (committed, allowed) = payments.apply_locked(place, &id, rule).await?;
            let payment = committed.payment().clone();
            match allowed {
                Ok(()) => Ok(payment),
                Err(obstacle) => Err(Cause::State(obstacle).at(payment)),
            }
        })
        .await
    }
}

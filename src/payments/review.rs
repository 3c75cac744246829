//! An operator's word on a row in review.

use super::{Cause, Payments, Rejection};
use crate::{
    clock,
    domain::{Actor, Aftermath, Books, Evidence, Obstacle, Operation, Receipt, Status},
    gateway::Finding,
    store::{Resolution, StoreError},
};

impl Payments {
    /// With a `pg_ref`, the operator says that the money moved; without, that it did not.
    pub async fn resolve(
        &self,
        row: Operation,
        pg_ref: Option<String>,
        note: &str,
        operator: &Actor,
    ) -> Result<Operation, Rejection> {
        if row.status != Status::ManualReview {
            return Err(Cause::State(Obstacle::NotInReview).at(row));
        }
        // Before a charge is called failed, the abort makes sure that it cannot still arrive.
        let finding = self.ask_its_gateway(&row, pg_ref.is_none()).await;
        let word = Evidence::Word(match (pg_ref, finding) {
            (Some(_), Ok(Finding::Moved(receipt))) => Some(receipt),
            (None, Ok(Finding::Moved(receipt))) if is_mistake_returned(&row, &receipt) => None,
            (None, Ok(Finding::Moved(_))) | (Some(_), Ok(Finding::Failed(_))) => {
                return Err(Cause::GatewayDisagrees.at(row));
            }
            (None, _) => None,
            (Some(pg_ref), _) => Some(Receipt {
                pg_ref,
                ..Receipt::default()
            }),
        });
        let (id, note) = (row.id.clone(), note.to_owned());
        let resolve = move |books: &mut Books| books.resolve(&id, &word, &note);
        let (committed, resolved) = self.apply(&row, operator, resolve).await?;
        let current = committed.operation(&row.id).clone();
        match resolved {
            Ok(()) => Ok(current),
            Err(obstacle) => Err(Cause::State(obstacle).at(current)),
        }
    }

    /// Whether it was still open. Closing one changes no payment or refund.
    pub async fn close_discrepancy(
        &self,
        id: &str,
        note: String,
        operator: &Actor,
    ) -> Result<bool, StoreError> {
        let (at, by) = (clock::now(), operator.to_string());
        let resolution = Resolution { at, by, note };
        let closed = self.store.close_discrepancy(id, &resolution).await?;
        if closed {
            let actor = resolution.by;
            tracing::info!(discrepancy_id = id, actor, "discrepancy resolved");
        }
        Ok(closed)
    }
}

/// A charge for the wrong amount, all of which has been given back at the gateway.
fn is_mistake_returned(row: &Operation, receipt: &Receipt) -> bool {
    let refunds = receipt.aftermath.iter().map(|event| match event {
        Aftermath::ForeignRefund { amount, .. } => *amount,
        Aftermath::Dispute { .. } => 0,
    });
    let returned = refunds.fold(0, i64::saturating_add);
    !receipt.matches(row.money) && receipt.amount == Some(returned)
}

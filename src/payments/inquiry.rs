//! Finding out what became of an operation, for the reconciler, a notice or an operator.

use std::sync::Arc;

use super::Payments;
use crate::{
    clock,
    domain::{Actor, Books, Evidence, Kind, Operation, PaymentMethod, Reach, Status},
    gateway::{Finding, Gateway, Unanswered},
    store::StoreError,
};

/// What the gateway said, and the operation as it stands after that.
pub struct Inquiry {
    pub operation: Operation,
    pub finding: Result<Finding, Unanswered>,
}

impl Payments {
    /// Takes the next step for a row that has fallen due. It never sends a charge.
    pub async fn reconcile(self: &Arc<Self>, row: &Operation) -> Result<(), StoreError> {
        let actor = &Actor::Reconciler;
        if row.status.is_final() {
            let expire = |books: &mut Books| books.expire();
            return self.apply(row, actor, expire).await.map(drop);
        }
        let is_owed = row.kind == Kind::Refund && row.status.is_open();
        let evidence = match self.gateways.of(row) {
            _ if !row.needs_gateway() => Evidence::NeverSent,
            None => Evidence::Unreachable,
            Some(gateway) if is_owed && row.sending.reach == Reach::Never => {
                return self.send_owed(gateway.clone(), row.clone()).await;
            }
            Some(gateway) => match ask(gateway, row, true).await {
                Ok(Finding::Absent) if is_owed && gateway.may_repeat(row) => {
                    return self.send_owed(gateway.clone(), row.clone()).await;
                }
                Ok(finding) => finding.into(),
                Err(_) => Evidence::Unreachable,
            },
        };
        self.weigh(row, &evidence, actor).await.map(drop)
    }

    async fn send_owed(
        self: &Arc<Self>,
        gateway: Arc<Gateway>,
        refund: Operation,
    ) -> Result<(), StoreError> {
        self.to_its_end(|payments| async move {
            let (slot, actor) = (gateway.admit_in_background().await, &Actor::Reconciler);
            let (call, method) = (gateway.call(), PaymentMethod::default());
            match slot {
                Some(slot) => (payments.clear_and_send(call, slot, &refund, &method, actor)).await,
                None => payments.weigh(&refund, &call.unsent(), actor).await?,
            };
            Ok(())
        })
        .await
    }

    /// Asks the gateway now, about a row in any state. Only proof changes anything, so this counts
    /// no attempt however often it is done.
    pub async fn inquire(&self, row: Operation, actor: &Actor) -> Result<Inquiry, StoreError> {
        let being_sent = row.status == Status::Pending
            && (row.sending.send_until).is_none_or(|until| clock::now() < until);
        let may_abort = !being_sent && !row.status.is_final();
        let mut finding = self.ask_its_gateway(&row, may_abort).await;
        if matches!(finding, Ok(Finding::Moved(_))) && self.has_passed_on_its_method(&row).await? {
            finding = Ok(Finding::Unknown);
        }
        let operation = match &finding {
            Ok(proof @ (Finding::Moved(_) | Finding::Failed(_))) => {
                self.weigh(&row, &proof.clone().into(), actor).await?
            }
            Ok(Finding::Absent | Finding::Unknown | Finding::Working) | Err(_) => row,
        };
        Ok(Inquiry { operation, finding })
    }

    /// A payment that fails gives up its single-use method. If another has taken that since, what
    /// the gateway shows under it is the other's charge. Ask this after the gateway, since the other
    /// is committed before it is sent.
    async fn has_passed_on_its_method(&self, row: &Operation) -> Result<bool, StoreError> {
        match (&row.charge.method_claim, row.status) {
            (Some(claim), Status::Failed) => {
                Ok(self.store.holder_of_method(claim).await?.is_some())
            }
            _ => Ok(false),
        }
    }

    pub(super) async fn ask_its_gateway(
        &self,
        row: &Operation,
        may_abort: bool,
    ) -> Result<Finding, Unanswered> {
        match self.gateways.of(row) {
            Some(gateway) => ask(gateway, row, may_abort).await,
            None => Err(Unanswered("its gateway is not configured".to_owned())),
        }
    }
}

/// "No such charge" is no proof while the request may be on its way. The abort's answer is.
async fn ask(gateway: &Gateway, row: &Operation, may_abort: bool) -> Result<Finding, Unanswered> {
    match gateway.lookup(row).await? {
        Finding::Absent if may_abort && row.kind == Kind::Charge => gateway.abort(row).await,
        finding => Ok(finding),
    }
}

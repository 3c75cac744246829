//! Refunds that the shop asks for.

use std::{sync::Arc, time::Duration};

use tokio::sync::OwnedSemaphorePermit;

use super::{Answer, Cause, Payments, Rejection};
use crate::{
    clock,
    domain::{Books, Kind, Money, NewRefund, Operation, Origin, PaymentMethod, new_id},
    gateway::Gateway,
    store::{Place, StoreError, Work},
};

const WAIT_WITH_A_SLOT: Duration = Duration::from_millis(100);

pub struct RefundRequest {
    pub key: String,
    pub payment_id: String,
    /// `None` is all that remains.
    pub amount: Option<i64>,
    pub note: Option<String>,
}

impl Payments {
    pub async fn refund(self: &Arc<Self>, request: RefundRequest) -> Result<Answer, Rejection> {
        self.to_its_end(|payments| async move { payments.refund_or_replay(&request).await })
            .await
    }

    async fn refund_or_replay(&self, request: &RefundRequest) -> Result<Answer, Rejection> {
        let payment = self.find(Kind::Charge, &request.payment_id).await?;
        // Asked first, so that a repeat waits neither for the payment's lock nor for the bulkhead.
        if let Some(earlier) = self.store.by_key(Kind::Refund, &request.key).await? {
            return request.replay(earlier);
        }
        let rejection = match self.make_refund(&payment, request).await {
            Ok(operation) => {
                return Ok(Answer {
                    operation,
                    replayed: false,
                });
            }
            Err(Rejection::Store(error)) if !matches!(error, StoreError::Conflict) => {
                return Err(error.into());
            }
            Err(rejection) => rejection,
        };
        // A repeat sent at the same time meets its twin: as the key, or as a balance that is used up.
        let earlier = self.store.by_key(Kind::Refund, &request.key).await?;
        request.replay(earlier.ok_or(rejection)?)
    }

    async fn make_refund(
        &self,
        payment: &Operation,
        request: &RefundRequest,
    ) -> Result<Operation, Rejection> {
        let gone = || Cause::GatewayGone.at(payment.clone());
        let gateway = self.gateways.of(payment).ok_or_else(gone)?;
        if let Some(amount) = request.amount {
            let currency = payment.money.currency;
            let checked = gateway.adapter.check_refund(Money { amount, currency });
            checked.map_err(Rejection::Invalid)?;
        }
        let (place, slot) = self.place_and_slot(&payment.id, gateway).await?;
        let (call, now) = (gateway.call(), clock::now());
        let id = &new_id(Kind::Refund.id_prefix(), now);
        let refund = NewRefund {
            id: id.clone(),
            created_at: now,
            key: Some(request.key.clone()),
            amount: request.amount,
            note: request.note.clone(),
            due_at: call.send_until + self.policy.stale_after,
        };
        let permission = call.permission_at_once(Kind::Refund);
        let reserve = move |books: &mut Books| {
            books.reserve(&refund, Origin::Api)?;
            if let Some(permission) = &permission {
                books.clear_to_send(&refund.id, permission);
            }
            Ok(())
        };
        let applied = self.apply_locked(Work::New, place, id, reserve).await;
        let (committed, reserved) = applied.inspect_err(|error| {
            if !matches!(error, StoreError::Conflict) {
                self.unrecorded.keep(id, call.unsent());
            }
        })?;
        reserved.map_err(|obstacle| Cause::State(obstacle).at(committed.payment().clone()))?;
        let made = committed.operation(id);
        if made.is_waiting_its_turn() || !made.status.is_open() {
            return Ok(made.clone());
        }
        let method = PaymentMethod::default();
        Ok(self.send_new(call, slot, &committed, id, &method).await)
    }

    /// Neither is held through a long wait for the other: a locked payment would fill the bulkhead,
    /// or a slow gateway the line.
    async fn place_and_slot<'a>(
        &'a self,
        payment_id: &'a str,
        gateway: &Gateway,
    ) -> Result<(Place<'a>, OwnedSemaphorePermit), Rejection> {
        let line = &self.store.line;
        let place = line.join(payment_id).await?;
        if let Some(slot) = gateway.admit_at_once() {
            return Ok((place, slot));
        }
        drop(place);
        let slot = gateway.admit().await.ok_or(Rejection::GatewayBusy)?;
        let place = tokio::time::timeout(WAIT_WITH_A_SLOT, line.join(payment_id)).await;
        Ok((place.map_err(|_| Rejection::GatewayBusy)??, slot))
    }
}

impl RefundRequest {
    fn replay(&self, earlier: Operation) -> Result<Answer, Rejection> {
        if !self.is_repeat_of(&earlier) {
            return Err(Cause::KeyReused.at(earlier));
        }
        Ok(Answer {
            operation: earlier,
            replayed: true,
        })
    }

    fn is_repeat_of(&self, earlier: &Operation) -> bool {
        let same_amount = match self.amount {
            Some(amount) => amount == earlier.money.amount,
            None => earlier.refund.took_all,
        };
        same_amount && self.payment_id == earlier.payment_id
    }
}

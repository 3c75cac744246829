//! Refunds that the shop or an operator asks for.

use std::sync::Arc;

use super::{Answer, Conflict, PaymentError, Payments, Preview};
use crate::{
    clock,
    domain::{
        About, Draft, Instruction, Kind, Money, NewRefund, Origin, Payment, PaymentMethod, Record,
        RefundAccount, State, Time, new_id,
    },
    gateway::{Call, Demand, Feature, Gateway, Slot},
    store::{Committed, Priority, StoreError},
};

pub struct RefundRequest {
    pub key: String,
    pub payment_id: String,
    /// `None` is all that remains.
    pub amount: Option<i64>,
    pub note: Option<String>,
    pub tax_free: Option<i64>,
    pub account: Option<RefundAccount>,
    pub instruction: Option<Instruction>,
}

/// A refund that is committed, and what sending it takes.
struct Reserved<'a> {
    id: String,
    committed: Committed,
    call: Call<'a>,
    slot: Slot,
}

impl Payments {
    pub async fn refund(self: &Arc<Self>, request: RefundRequest) -> Result<Answer, PaymentError> {
        self.spawn_tracked(|payments| async move {
            let answer = payments.refund_or_replay(&request).await?;
            // The shop is told that the refund is owed, or that it will never be sent.
            let state = answer.record.state;
            let is_a_promise = answer.replayed && !state.has_succeeded() && state != State::Pending;
            match is_a_promise && payments.replicate_what_was_read().await? {
                true => Box::pin(payments.refund_or_replay(&request)).await,
                false => Ok(answer),
            }
        })
        .await
    }

    /// Runs the rule of `refund` on a copy.
    pub async fn preview_refund(&self, request: &RefundRequest) -> Result<Preview, PaymentError> {
        let payment = self.payment(&request.payment_id).await?;
        self.gateway_for(&payment, request)?;
        let refund = request.new_refund(clock::now(), clock::now());
        self.try_on_a_copy(payment, request.instruction.as_ref(), |draft| {
            draft.refund(&refund)
        })
    }

    async fn refund_or_replay(&self, request: &RefundRequest) -> Result<Answer, PaymentError> {
        let admission = self
            .admissions
            .admit(Priority::New, Some(&request.payment_id))?;
        // A repeat waits neither for its payment nor for the bulkhead.
        let (mut payment, earlier) = self.read_for(request).await?;
        if let Some(earlier) = earlier {
            return request.replay(earlier);
        }
        // One payment's refunds take their slots in turn, so a locked payment keeps at most one.
        let turn = self
            .store
            .in_time(async { Ok(admission.turn().await) })
            .await?;
        if turn.as_ref().is_some_and(|turn| turn.had_to_wait) {
            match self.read_for(request).await? {
                (_, Some(earlier)) => return request.replay(earlier),
                (fresh, None) => payment = fresh,
            }
        }
        let reserved = match self.reserve(&payment, request).await {
            Ok(reserved) => reserved,
            Err(PaymentError::Store(error)) if !matches!(error, StoreError::Conflict) => {
                return Err(error.into());
            }
            // Another instance may have had its twin, which has taken the key or the balance.
            Err(error) => {
                let earlier = self.store.by_key(Kind::Refund, &request.key).await?;
                return request.replay(earlier.ok_or(error)?);
            }
        };
        drop(turn);
        drop(admission);

        let Reserved {
            id,
            committed,
            call,
            slot,
        } = reserved;
        let (made, method) = (committed.payment.record(&id), PaymentMethod::default());
        let actor = Instruction::actor(request.instruction.as_ref());
        Ok(Answer::first(match made.state {
            State::Pending => {
                self.send_new(call, slot, &committed, &id, &method, actor)
                    .await
            }
            _ => made,
        }))
    }

    /// The payment, and the refund that the request's key has made before, if any.
    async fn read_for(
        &self,
        request: &RefundRequest,
    ) -> Result<(Payment, Option<Record>), PaymentError> {
        let earlier = self.store.by_key(Kind::Refund, &request.key);
        let (payment, earlier) = tokio::join!(self.payment(&request.payment_id), earlier);
        Ok((payment?, earlier?))
    }

    async fn reserve(
        &self,
        payment: &Payment,
        request: &RefundRequest,
    ) -> Result<Reserved<'_>, PaymentError> {
        let gateway = self.gateway_for(payment, request)?;
        // The shop would rather wait a moment than hear that its refund is queued.
        if let Some(at) = payment.next_refund_at(&self.policy) {
            let gap = self.policy.refund_gap(payment.charge()).unwrap_or_default();
            tokio::time::sleep(at.since(clock::now()).min(gap)).await;
        }
        let slot = gateway
            .admit(Demand::FollowUp)
            .await
            .ok_or(PaymentError::GatewayBusy)?;
        let (call, now) = (gateway.call(), clock::now());
        let refund = request.new_refund(now, call.send_until + self.policy.stale_after);
        let (id, instruction) = (refund.id.clone(), request.instruction.as_ref());
        let at_once = call.request_at_once(Kind::Refund, payment.charge());
        let reserve = |draft: &mut Draft| {
            draft.instructed(instruction, |draft| draft.refund(&refund))?;
            at_once
                .iter()
                .for_each(|request| draft.permit_sending(&id, request));
            Ok(())
        };
        let updated = self
            .update(
                (payment, &id),
                Priority::New,
                Instruction::actor(instruction),
                reserve,
            )
            .await;
        let (committed, allowed) = updated.inspect_err(|error| {
            if !matches!(error, StoreError::Conflict) {
                let about = About {
                    id: id.clone(),
                    attempts: 0,
                    ..payment.charge().into()
                };
                self.unrecorded.keep(about, call.unsent());
            }
        })?;
        allowed
            .map_err(|error| Conflict::Rule(error).with(committed.payment.record(payment.id())))?;
        Ok(Reserved {
            id,
            committed,
            call,
            slot,
        })
    }

    fn gateway_for(
        &self,
        payment: &Payment,
        request: &RefundRequest,
    ) -> Result<&Gateway, PaymentError> {
        let gone = || Conflict::GatewayGone.with(payment.record(payment.id()));
        let gateway = self.gateways.of(payment.charge()).ok_or_else(gone)?;
        if let Some(amount) = request.amount {
            let currency = payment.charge().money.currency;
            let checked = gateway.adapter.check_part(Money { amount, currency });
            checked.map_err(PaymentError::Invalid)?;
        }
        self.check_account(payment, request.account.as_ref())?;
        Ok(gateway)
    }

    pub(super) fn check_account(
        &self,
        payment: &Payment,
        account: Option<&RefundAccount>,
    ) -> Result<(), PaymentError> {
        match account.and(self.gateways.of(payment.charge())) {
            Some(gateway) if !gateway.adapter.supports().contains(&Feature::Deposits) => Err(PaymentError::Invalid(
                "refundAccount is only for a deposit at Toss: this payment's gateway returns the \
                 money the way that it came"
                    .to_owned(),
            )),
            Some(_) | None => Ok(()),
        }
    }
}

impl RefundRequest {
    fn new_refund(&self, now: Time, first_try: Time) -> NewRefund {
        NewRefund {
            id: new_id(Kind::Refund.id_prefix(), now),
            created_at: now,
            origin: match self.instruction {
                Some(_) => Origin::Operator,
                None => Origin::Api,
            },
            key: Some(self.key.clone()),
            amount: self.amount,
            note: self.note.clone(),
            tax_free: self.tax_free,
            account: self.account.clone().map(Box::new),
            first_try,
        }
    }

    fn replay(&self, earlier: Record) -> Result<Answer, PaymentError> {
        let is_same_amount = match self.amount {
            Some(amount) => amount == earlier.money.amount,
            None => earlier.action.refund().is_some_and(|it| it.took_all),
        };
        let by_operator = (earlier.action.refund()).is_some_and(|it| it.origin == Origin::Operator);
        let is_same_request = is_same_amount
            && by_operator == self.instruction.is_some()
            && self.payment_id == earlier.payment_id()
            && self
                .tax_free
                .is_none_or(|part| part == earlier.tax_free.unwrap_or(0));
        Answer::replay(earlier, is_same_request)
    }
}

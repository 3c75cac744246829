//! Taking a payment.

use std::{collections::BTreeMap, sync::Arc};

use super::{Answer, Cause, Payments, Rejection};
use crate::{
    clock,
    domain::{
        Actor, Books, ChargeDetails, Commit, Currency, Kind, Money, Operation, PaymentMethod,
        order_key,
    },
    gateway::{Call, Gateway},
    store::Recorded,
};

pub struct PaymentRequest {
    pub key: String,
    pub order_id: String,
    pub amount: i64,
    pub currency: Option<Currency>,
    pub gateway: Option<String>,
    pub method: PaymentMethod,
    pub description: Option<String>,
    pub metadata: Option<BTreeMap<String, String>>,
    pub acknowledge_within: Option<u32>,
}

impl Payments {
    pub async fn pay(self: &Arc<Self>, request: PaymentRequest) -> Result<Answer, Rejection> {
        self.to_its_end(|payments| async move { payments.charge(&request).await })
            .await
    }

    async fn charge(&self, request: &PaymentRequest) -> Result<Answer, Rejection> {
        let (gateway, payment) = match self.draft(request) {
            Ok(drafted) => drafted,
            Err(cause) => return self.replay_or_invalid(request, cause).await,
        };
        let Some(slot) = gateway.admit().await else {
            let earlier = self.made_earlier(&request.key).await?;
            return request.replay(earlier.ok_or(Rejection::GatewayBusy)?);
        };
        let call = gateway.call();
        let id = payment.id.clone();
        let recorded = self.store.record(self.first_commit(payment, &call)).await;
        let recorded = recorded.inspect_err(|_| self.unrecorded.keep(&id, call.unsent()));
        let committed = match recorded? {
            Recorded::New(committed) => committed,
            Recorded::KeyTaken(earlier) => return request.replay(earlier),
            Recorded::OrderTaken(holder) => return Err(Cause::OrderTaken.at(holder)),
            Recorded::MethodTaken(holder) => return Err(Cause::MethodTaken.at(holder)),
        };
        let sent = self.send_new(call, slot, &committed, &id, &request.method);
        Ok(Answer {
            operation: sent.await,
            replayed: false,
        })
    }

    /// The payment that `request` asks for, if its gateway can take it.
    fn draft(&self, request: &PaymentRequest) -> Result<(&Gateway, Operation), String> {
        let name = (request.gateway.as_ref()).unwrap_or(&self.settings.default_gateway);
        let gateway = self.gateways.named(name).ok_or_else(|| {
            let names: Vec<_> = self.gateways.iter().map(|known| &*known.name).collect();
            format!("gateway must be one of: {}", names.join(", "))
        })?;
        let money = Money {
            amount: request.amount,
            currency: request.currency.unwrap_or(self.settings.default_currency),
        };
        let (order_id, account) = (request.order_id.clone(), gateway.adapter.account().into());
        let now = clock::now();
        let mut payment = Operation::new(Kind::Charge, order_id, name.clone(), account, money, now);
        payment.key = Some(request.key.clone());
        payment.charge = ChargeDetails {
            method_fingerprint: request.method.fingerprint(&payment.id),
            description: request.description.clone(),
            metadata: request.metadata.clone(),
            acknowledge_within: request.acknowledge_within,
            ..ChargeDetails::default()
        };
        let checked = gateway.adapter.check(&payment, &request.method)?;
        payment.charge.method_claim = checked.claim;
        (payment.pg_ref, payment.sending.memo) = (checked.prepared.pg_ref, checked.prepared.memo);
        Ok((gateway, payment))
    }

    fn first_commit(&self, payment: Operation, call: &Call) -> Commit {
        let (id, permission) = (payment.id.clone(), call.permission_at_once(Kind::Charge));
        let mut books = Books::begin(payment, call.send_until, &self.policy, &Actor::Api);
        if let Some(permission) = permission {
            books.clear_to_send(&id, &permission);
        }
        books.close()
    }

    /// The settings may have changed since the first request, and a 400 would say "not charged".
    async fn replay_or_invalid(
        &self,
        request: &PaymentRequest,
        cause: String,
    ) -> Result<Answer, Rejection> {
        match self.store.by_key(Kind::Charge, &request.key).await? {
            Some(earlier) if request.is_repeat_of(&earlier) => request.replay(earlier),
            Some(_) | None => Err(Rejection::Invalid(cause)),
        }
    }
}

impl PaymentRequest {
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
        order_key(&self.order_id) == order_key(&earlier.order_id)
            && self.amount == earlier.money.amount
            && (self.currency).is_none_or(|currency| currency == earlier.money.currency)
            && (self.gateway.as_ref()).is_none_or(|gateway| *gateway == earlier.gateway)
            && self.method.fingerprint(&earlier.id) == earlier.charge.method_fingerprint
    }
}

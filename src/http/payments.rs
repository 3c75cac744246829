//! The routes of one payment.

use axum::{Json, response::Response};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Problem, Service, State,
    auth::Shop,
    body::Object,
    fields::{self, Field, required},
    idempotency::IdempotencyKey,
    outcome::show,
    parameters::{Parameters, Segment},
};
use crate::{
    domain::{Entry, Kind},
    payments::{Answer, PaymentRequest},
};

const A_YEAR: i64 = 365 * 86_400;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct NewPayment {
    order_id: Field,
    amount: Field,
    currency: Field,
    gateway: Field,
    payment_method: Field,
    description: Field,
    metadata: Field,
    acknowledge_within: Field,
}

#[derive(Serialize, ToSchema)]
pub struct History {
    /// Oldest first.
    items: Vec<Entry>,
}

impl NewPayment {
    pub(super) fn checked(self, key: String) -> Result<PaymentRequest, Problem> {
        let gateway = fields::name("gateway", self.gateway, 100)?;
        let seconds = fields::whole(
            "acknowledgeWithin",
            self.acknowledge_within,
            A_YEAR,
            "seconds",
        )?;
        Ok(PaymentRequest {
            key,
            order_id: required("orderId", fields::name("orderId", self.order_id, 128))?,
            amount: required("amount", fields::amount(self.amount))?,
            currency: fields::currency(self.currency)?,
            gateway: gateway.map(|name| name.trim().to_lowercase()),
            method: fields::payment_method(self.payment_method)?,
            description: fields::text("description", self.description, 100)?,
            metadata: fields::metadata(self.metadata)?,
            acknowledge_within: seconds.map(|seconds| seconds as u32),
        })
    }
}

pub async fn create(
    _: Shop,
    service: State,
    IdempotencyKey(key): IdempotencyKey,
    Object(payment): Object<NewPayment>,
) -> Result<Answer, Problem> {
    Ok(service.payments.pay(payment.checked(key)?).await?)
}

pub async fn read(
    _: Shop,
    service: State,
    Segment(id): Segment,
    parameters: Parameters,
) -> Result<Response, Problem> {
    read_when_settled(&service, Kind::Charge, &id, parameters).await
}

pub async fn history(
    _: Shop,
    service: State,
    Segment(id): Segment,
) -> Result<Json<History>, Problem> {
    history_of(&service, Kind::Charge, &id).await
}

pub async fn cancel(_: Shop, service: State, Segment(id): Segment) -> Result<Response, Problem> {
    Ok(show(&service.payments.cancel(&id).await?))
}

pub async fn acknowledge(
    _: Shop,
    service: State,
    Segment(id): Segment,
) -> Result<Response, Problem> {
    Ok(show(&service.payments.acknowledge(&id).await?))
}

pub(super) async fn read_when_settled(
    service: &Service,
    kind: Kind,
    id: &str,
    mut parameters: Parameters,
) -> Result<Response, Problem> {
    let (payments, wait) = (&service.payments, parameters.wait()?);
    let mut operation = payments.find(kind, id).await?;
    if operation.status.is_open() && !wait.is_zero() {
        let settled = tokio::time::timeout(wait, payments.until_settled(id));
        service.stop.run_until_cancelled(settled).await;
        operation = payments.find(kind, id).await?;
    }
    Ok(show(&operation))
}

pub(super) async fn history_of(
    service: &Service,
    kind: Kind,
    id: &str,
) -> Result<Json<History>, Problem> {
    service.payments.find(kind, id).await?;
    let items = service.payments.store.history(id).await?;
    Ok(Json(History { items }))
}

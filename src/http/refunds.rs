//! The routes of one refund.

use axum::{Json, response::Response};
use serde::Deserialize;

use super::{
    Problem, State,
    auth::Shop,
    body::Object,
    fields::{self, Field},
    idempotency::IdempotencyKey,
    parameters::{Parameters, Segment},
    payments::{History, history_of, read_when_settled},
};
use crate::{
    domain::Kind,
    payments::{Answer, RefundRequest},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NewRefund {
    amount: Field,
    note: Field,
}

pub async fn create(
    _: Shop,
    service: State,
    Segment(payment_id): Segment,
    IdempotencyKey(key): IdempotencyKey,
    parameters: Parameters,
    Object(refund): Object<NewRefund>,
) -> Result<Answer, Problem> {
    // An amount sent in the query would go unseen, and everything would be refunded.
    parameters.refuse_others()?;
    let request = RefundRequest {
        key,
        payment_id,
        amount: fields::amount(refund.amount)?,
        note: fields::note(refund.note)?,
    };
    Ok(service.payments.refund(request).await?)
}

pub async fn read(
    _: Shop,
    service: State,
    Segment(id): Segment,
    parameters: Parameters,
) -> Result<Response, Problem> {
    read_when_settled(&service, Kind::Refund, &id, parameters).await
}

pub async fn history(
    _: Shop,
    service: State,
    Segment(id): Segment,
) -> Result<Json<History>, Problem> {
    history_of(&service, Kind::Refund, &id).await
}

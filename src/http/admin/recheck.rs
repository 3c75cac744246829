//! Asking the gateway now, without waiting for the reconciler.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use serde::Serialize;
use utoipa::ToSchema;

use crate::{
    domain::{Actor, Kind, Payment, Refund, View},
    gateway::{Finding, Unanswered},
    http::{Problem, Service, State, auth::Operator, parameters::Segment},
};

/// What the gateway said. Only `MOVED` and `FAILED` are proof.
#[derive(Clone, Copy, Serialize, ToSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Lookup {
    Moved,
    Failed,
    Absent,
    Unknown,
    Working,
    Unanswered,
}

impl Lookup {
    pub fn of(finding: &Result<Finding, Unanswered>) -> Lookup {
        match finding {
            Ok(Finding::Moved(_)) => Lookup::Moved,
            Ok(Finding::Failed(_)) => Lookup::Failed,
            Ok(Finding::Absent) => Lookup::Absent,
            Ok(Finding::Unknown) => Lookup::Unknown,
            Ok(Finding::Working) => Lookup::Working,
            Err(_) => Lookup::Unanswered,
        }
    }
}

/// The payment or refund as it stands after the lookup.
#[derive(Serialize, ToSchema)]
pub struct Rechecked<T> {
    #[serde(flatten)]
    subject: T,
    lookup: Lookup,
}

/// Ask the gateway about a payment now
#[utoipa::path(
    post,
    path = "/admin/payments/{id}/recheck",
    operation_id = "recheckPayment",
    responses((status = 200, description = "As it stands afterwards.", body = Rechecked<Payment>)),
)]
pub async fn payment(
    Operator(operator): Operator,
    service: State,
    Segment(id): Segment,
) -> Result<Response, Problem> {
    recheck(&service, Kind::Charge, &id, &operator).await
}

/// Ask the gateway about a refund now
#[utoipa::path(
    post,
    path = "/admin/refunds/{id}/recheck",
    operation_id = "recheckRefund",
    responses((status = 200, description = "As it stands afterwards.", body = Rechecked<Refund>)),
)]
pub async fn refund(
    Operator(operator): Operator,
    service: State,
    Segment(id): Segment,
) -> Result<Response, Problem> {
    recheck(&service, Kind::Refund, &id, &operator).await
}

async fn recheck(
    service: &Service,
    kind: Kind,
    id: &str,
    operator: &Actor,
) -> Result<Response, Problem> {
    let row = service.payments.find(kind, id).await?;
    let inquiry = service.payments.inquire(row, operator).await?;
    let rechecked = Rechecked {
        subject: View::of(&inquiry.operation),
        lookup: Lookup::of(&inquiry.finding),
    };
    Ok(Json(rechecked).into_response())
}

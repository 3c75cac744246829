//! Lists of payments and refunds, newest first.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use serde::Serialize;
use utoipa::ToSchema;

use super::{
    Problem, Service, State,
    auth::Shop,
    idempotency::unquoted,
    openapi::{Filters, Paging},
    parameters::{Parameters, Segment},
};
use crate::{
    domain::{Kind, Payment, Refund, Status, View},
    store::Filter,
};

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Send it as `cursor` to get the next page. It is `null` on the last.
    #[schema(required)]
    pub next_cursor: Option<String>,
}

impl<T> Page<T> {
    /// `rows` were read with `limit + 1`: the one too many shows that there is another page.
    pub fn of<'a, R>(
        rows: &'a [R],
        limit: usize,
        id: impl Fn(&R) -> &str,
        show: impl Fn(&'a R) -> T,
    ) -> Page<T> {
        Page {
            items: rows.iter().take(limit).map(show).collect(),
            next_cursor: (rows.len() > limit).then(|| id(&rows[limit - 1]).to_owned()),
        }
    }
}

/// List payments
#[utoipa::path(
    get,
    path = "/payments",
    operation_id = "listPayments",
    params(Filters, Paging),
    responses((status = 200, description = "Newest first.", body = Page<Payment>)),
)]
pub async fn payments(
    _: Shop,
    service: State,
    parameters: Parameters,
) -> Result<Response, Problem> {
    list(&service, Kind::Charge, None, parameters).await
}

/// List refunds
#[utoipa::path(
    get,
    path = "/refunds",
    operation_id = "listRefunds",
    params(Filters, Paging),
    responses((status = 200, description = "Newest first.", body = Page<Refund>)),
)]
pub async fn refunds(_: Shop, service: State, parameters: Parameters) -> Result<Response, Problem> {
    list(&service, Kind::Refund, None, parameters).await
}

/// List a payment's refunds
#[utoipa::path(
    get,
    path = "/payments/{id}/refunds",
    operation_id = "listRefundsOfPayment",
    params(Filters, Paging),
    responses((status = 200, description = "Newest first.", body = Page<Refund>)),
)]
pub async fn refunds_of_payment(
    _: Shop,
    service: State,
    Segment(id): Segment,
    parameters: Parameters,
) -> Result<Response, Problem> {
    service.payments.find(Kind::Charge, &id).await?;
    list(&service, Kind::Refund, Some(id), parameters).await
}

async fn list(
    service: &Service,
    kind: Kind,
    payment_id: Option<String>,
    mut parameters: Parameters,
) -> Result<Response, Problem> {
    let filter = Filter {
        payment_id,
        ..filter(kind, &mut parameters)?
    };
    let limit = parameters.limit()?;
    parameters.refuse_others()?;
    let rows = service
        .payments
        .store
        .list(kind, &filter, limit + 1)
        .await?;
    Ok(Json(Page::of(&rows, limit, |row| &row.id, View::of)).into_response())
}

fn filter(kind: Kind, parameters: &mut Parameters) -> Result<Filter, Problem> {
    let statuses = format!(
        "PENDING, UNKNOWN, MANUAL_REVIEW, {} or FAILED",
        kind.moved()
    );
    let filter = Filter {
        order_id: parameters.text("orderId")?,
        key: parameters.text("idempotencyKey")?.as_deref().map(unquoted),
        pg_ref: parameters.text("pgRef")?,
        payment_id: None,
        status: parameters.take("status", &statuses, |text| {
            let status: Status = text.trim().to_uppercase().parse().ok()?;
            (!status.has_moved() || status == kind.moved()).then_some(status)
        })?,
        from: parameters.time("from")?,
        to: parameters.time("to")?,
        before: parameters.cursor(&[kind.id_prefix()])?,
    };
    match (filter.from, filter.to) {
        (Some(from), Some(to)) if from > to => Err(Problem::invalid("from is later than to.")),
        _ => Ok(filter),
    }
}

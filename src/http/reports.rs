//! Totals, and every movement as CSV.

use std::ops::Range;

use axum::{
    Json,
    body::Body,
    extract::FromRequestParts,
    http::{
        header::{CONTENT_DISPOSITION, CONTENT_TYPE},
        request::Parts,
    },
    response::{IntoResponse, Response},
};
use clap::ValueEnum;
use futures_util::{StreamExt, stream};
use utoipa::IntoParams;

use super::{
    Problem, Service, Shared, State,
    auth::{Operator, Shop},
    parameters::Parameters,
};
use crate::{
    domain::Time,
    reports::{By, Export, Totals},
    store::StoreError,
    window::Window,
};

/// A request from the shop or from an operator.
pub struct Reader;

impl FromRequestParts<Shared> for Reader {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, service: &Shared) -> Result<Reader, Problem> {
        if Operator::from_request_parts(parts, service).await.is_err() {
            Shop::from_request_parts(parts, service).await?;
        }
        Ok(Reader)
    }
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
#[expect(dead_code, reason = "it only describes")]
struct Bounds {
    /// The start: an RFC 3339 time, or a date in `reports.time_zone`.
    #[param(example = "2027-01-01")]
    from: String,
    /// The end, which is left out.
    #[param(example = "2027-02-01")]
    to: String,
}

/// Read totals
///
/// Money is placed by when it moved.
#[utoipa::path(
    get,
    path = "/reports/totals",
    operation_id = "getTotals",
    params(Bounds, ("by" = Option<String>, Query, description = "`day`, the default, or `month`.")),
    responses((status = 200, description = "By period, gateway and currency.", body = Totals)),
)]
pub async fn totals(
    _: Reader,
    service: State,
    mut parameters: Parameters,
) -> Result<Response, Problem> {
    let window = window(&service, &mut parameters)?;
    let by = parameters.take("by", "day or month", |it| {
        By::from_str(it.trim(), true).ok()
    })?;
    parameters.refuse_others()?;
    let totals = read_totals(&service, &window, by.unwrap_or_default()).await?;
    Ok(Json(totals).into_response())
}

/// Export every movement
///
/// One line for each charge, refund, and dispute's withdrawal or return. If the database fails or
/// the service stops half way, the connection is broken off.
#[utoipa::path(
    get,
    path = "/reports/movements.csv",
    operation_id = "exportMovements",
    params(Bounds),
    responses((status = 200, description = "Oldest first.", body = String, content_type = "text/csv")),
)]
pub async fn movements(
    _: Reader,
    service: State,
    mut parameters: Parameters,
) -> Result<Response, Problem> {
    let window = window(&service, &mut parameters)?;
    parameters.refuse_others()?;
    csv(&service, &window).await
}

pub async fn read_totals(
    service: &Service,
    window: &Range<Time>,
    by: By,
) -> Result<Totals, Problem> {
    let _turn = service.limits.report_turn().await?;
    Ok(Totals::read(&service.store, window, by, &service.time_zone).await?)
}

pub async fn csv(service: &Service, window: &Range<Time>) -> Result<Response, Problem> {
    let turn = service.limits.report_turn().await?;
    let mut export = Export::new(&service.store, window, service.time_zone.clone());
    // A database that is down from the start still gets a proper answer.
    let first = export.next().await?.unwrap_or_default();
    let stop = service.stop.clone();
    let rest = stream::try_unfold((export, turn, stop), async |(mut export, turn, stop)| {
        // A slow download would hold up a restart, and on SQLite no payment is taken until that is over.
        let next = stop.run_until_cancelled(export.next()).await;
        let text = next.ok_or(StoreError::Closed)??;
        Ok::<_, StoreError>(text.map(|text| (text, (export, turn, stop))))
    });
    let body = Body::from_stream(stream::iter([Ok(first)]).chain(rest));
    let headers = [
        (CONTENT_TYPE, "text/csv; charset=utf-8"),
        (
            CONTENT_DISPOSITION,
            r#"attachment; filename="movements.csv""#,
        ),
    ];
    Ok((headers, body).into_response())
}

fn window(service: &Service, parameters: &mut Parameters) -> Result<Range<Time>, Problem> {
    let mut bound = |name| {
        let missing = || Problem::invalid(format!("{name} is required, such as 2027-01-31."));
        Ok::<_, Problem>((name, parameters.text(name)?.ok_or_else(missing)?))
    };
    let (from, to) = (bound("from")?, bound("to")?);
    match Window::read([(from.0, &from.1), (to.0, &to.1)], Some(&service.time_zone)) {
        Ok(window) => Ok(window.range),
        Err(error) => Err(Problem::invalid(format!("{error:#}."))),
    }
}

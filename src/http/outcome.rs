//! The reply to a request that moves money, from the state of its payment or refund.

use axum::{
    Json,
    http::{
        HeaderValue, StatusCode,
        header::{LOCATION, RETRY_AFTER},
    },
    response::{IntoResponse, Response},
};

use super::{Problem, problem::SOON};
use crate::{
    domain::{Kind, Obstacle, Operation, Reason, Status, View},
    payments::{Answer, Cause},
};

pub fn show(operation: &Operation) -> Response {
    Json(View::of(operation)).into_response()
}

impl IntoResponse for Answer {
    fn into_response(self) -> Response {
        let mut response = by_state(self.operation);
        if self.replayed {
            let yes = HeaderValue::from_static("true");
            response.headers_mut().insert("idempotent-replayed", yes);
        }
        response
    }
}

fn by_state(operation: Operation) -> Response {
    match operation.status {
        Status::Failed => failure(operation).into_response(),
        _ if operation.is_cancelled() => {
            Problem::because(Cause::State(Obstacle::Cancelled), operation.into()).into_response()
        }
        Status::Paid | Status::Succeeded => show(&operation),
        Status::Unknown | Status::ManualReview => {
            let location = format!("/{}s/{}", operation.kind.noun(), operation.id);
            (
                [(LOCATION, location)],
                [(RETRY_AFTER, SOON)],
                show(&operation),
            )
                .into_response()
        }
        Status::Pending => {
            let code = match operation.kind {
                Kind::Charge => "PAYMENT_IN_PROGRESS",
                Kind::Refund => "REFUND_IN_PROGRESS",
            };
            let detail = "The first request with this key is still running. Send it again shortly.";
            (
                [(RETRY_AFTER, SOON)],
                Problem::conflict(code, detail).about(operation),
            )
                .into_response()
        }
    }
}

fn failure(operation: Operation) -> Problem {
    let reason = operation.reason.unwrap_or(Reason::NotCharged);
    let cause = match reason {
        Reason::CardDeclined => "The gateway declined the charge",
        Reason::RefundDeclined => "The gateway declined the refund",
        Reason::AuthenticationRequired => "The buyer must authenticate this charge",
        Reason::PgBadRequest => "The gateway rejected the request",
        Reason::PgUnauthorized => "The gateway refused this service's credentials",
        Reason::PgUnavailable => "The gateway was unavailable",
        _ => "The charge was never made",
    };
    let detail = format!("{cause}. No money moved, and another try needs a new key.");
    Problem::new(StatusCode::PAYMENT_REQUIRED, reason.into(), detail).about(operation)
}

//! The HTTP interface. It reads requests and writes replies, and holds no rules about money.

mod admin;
mod auth;
mod body;
#[cfg(test)]
mod body_properties;
mod console;
mod fields;
mod health;
mod idempotency;
mod lists;
mod notices;
mod observe;
mod origin;
mod outcome;
mod parameters;
mod payments;
mod problem;
mod refunds;
pub mod server;

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    http::StatusCode,
    middleware,
    routing::{get, post},
};
use tokio_util::sync::CancellationToken;

pub use auth::Keys;

use self::problem::Problem;
use crate::payments::Payments;

pub struct Service {
    pub payments: Arc<Payments>,
    pub api_keys: Keys,
    pub operator_keys: Keys,
    pub read_timeout: Duration,
    pub stop: CancellationToken,
}

type Shared = Arc<Service>;
type State = axum::extract::State<Shared>;

pub fn router(service: Service) -> Router {
    Router::new()
        .route("/payments", post(payments::create).get(lists::payments))
        .route("/payments/{id}", get(payments::read))
        .route("/payments/{id}/history", get(payments::history))
        .route("/payments/{id}/cancel", post(payments::cancel))
        .route("/payments/{id}/acknowledge", post(payments::acknowledge))
        .route(
            "/payments/{id}/refunds",
            post(refunds::create).get(lists::refunds_of_payment),
        )
        .route("/refunds", get(lists::refunds))
        .route("/refunds/{id}", get(refunds::read))
        .route("/refunds/{id}/history", get(refunds::history))
        .route("/gateways/{name}/webhook", post(notices::receive))
        .route("/healthz", get(health::alive))
        .route("/readyz", get(health::ready))
        .route("/metrics", get(health::metrics))
        .merge(admin::routes())
        .merge(console::routes())
        .fallback(async || Problem::not_found("There is no such route."))
        .method_not_allowed_fallback(async || {
            let detail =
                "This route does not take that method. The Allow header lists its methods.";
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "METHOD_NOT_ALLOWED", detail)
        })
        .layer(middleware::from_fn(observe::request))
        .with_state(Arc::new(service))
}

//! The operator's JSON routes. The console's forms go through the same functions.

pub mod deliveries;
pub mod discrepancies;
mod queue;
pub mod recheck;
pub mod resolve;

use axum::{
    Router,
    routing::{get, post},
};

use super::{
    Problem, Shared,
    fields::{self, Field},
};

pub fn routes() -> Router<Shared> {
    Router::new()
        .route("/admin/review", get(queue::list))
        .route("/admin/payments/{id}/resolve", post(resolve::payment))
        .route("/admin/refunds/{id}/resolve", post(resolve::refund))
        .route("/admin/payments/{id}/recheck", post(recheck::payment))
        .route("/admin/refunds/{id}/recheck", post(recheck::refund))
        .route("/admin/discrepancies/{id}", get(discrepancies::read))
        .route(
            "/admin/discrepancies/{id}/resolve",
            post(discrepancies::resolve),
        )
        .route("/admin/deliveries", get(deliveries::list))
        .route("/admin/deliveries/resend", post(deliveries::resend_all))
        .route(
            "/admin/deliveries/{id}/resend",
            post(deliveries::resend_one),
        )
}

/// An operator's word stands in for proof, so it must say what it rests on.
fn required_note(field: Field) -> Result<String, Problem> {
    let note = fields::note(field)?.filter(|note| !note.trim().is_empty());
    note.ok_or_else(|| Problem::invalid("note is required: say what you checked."))
}

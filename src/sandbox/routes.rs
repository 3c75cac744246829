//! The generic gateway protocol, from the gateway's side.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Path, RawQuery, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

use super::books::{Books, Instruction, Mishap};
use super::fault::Fault;
use super::ledger::{Entry, Kind, Ledger, Terms, Verdict};

const PAGE_SIZE: usize = 100;
/// How long a call that is meant to time out is left waiting.
const SILENCE: Duration = Duration::from_secs(120);

struct Sandbox {
    books: Books,
    authorization: Option<String>,
    down: AtomicBool,
}

type Shared = State<Arc<Sandbox>>;
type Answer = Result<Response, Mishap>;

pub(super) fn router(ledger: Ledger, secret: Option<String>) -> Router {
    let sandbox = Arc::new(Sandbox {
        books: Books::new(ledger),
        authorization: secret.map(|secret| format!("Bearer {secret}")),
        down: AtomicBool::new(false),
    });
    Router::new()
        .route("/charge", post(charge))
        .route(
            "/charges/{id}",
            get(|state, id| lookup(state, id, Kind::Charge)),
        )
        .route("/charges/{id}/abort", post(abort))
        .route("/refund", post(refund))
        .route(
            "/refunds/{id}",
            get(|state, id| lookup(state, id, Kind::Refund)),
        )
        .route("/transactions", get(transactions))
        .route_layer(from_fn_with_state(sandbox.clone(), refuse_during_outage))
        .route("/outage", get(outage).post(switch_outage))
        .route_layer(from_fn_with_state(sandbox.clone(), require_secret))
        .route("/healthz", get(async || Json(json!({"status": "ok"}))))
        // Not NOT_FOUND, which would tell a caller with a wrong base URL that its charge is absent.
        .fallback(async || {
            error(
                StatusCode::NOT_FOUND,
                "NO_SUCH_ROUTE",
                "there is no such route",
            )
        })
        .with_state(sandbox)
}

async fn require_secret(State(sandbox): Shared, request: Request, next: Next) -> Response {
    let given = request
        .headers()
        .get(header::AUTHORIZATION)
        .map_or(&[][..], |value| value.as_bytes());
    match &sandbox.authorization {
        Some(wanted) if bool::from(wanted.as_bytes().ct_ne(given)) => error(
            StatusCode::UNAUTHORIZED,
            "UNAUTHORIZED",
            "the bearer token is missing or wrong",
        ),
        _ => next.run(request).await,
    }
}

async fn refuse_during_outage(State(sandbox): Shared, request: Request, next: Next) -> Answer {
    if sandbox.down.load(Ordering::Relaxed) {
        return Err(Mishap::Unavailable);
    }
    Ok(next.run(request).await)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ChargeRequest {
    payment_id: String,
    #[serde(rename = "orderId")]
    _order_id: String,
    amount: NonZeroU64,
    currency: String,
    #[serde(default)]
    payment_method: Value,
}

async fn charge(State(sandbox): Shared, headers: HeaderMap, body: Bytes) -> Answer {
    let request: ChargeRequest = parse(&body)?;
    let token = |field| Fault::from_token(&request.payment_method, field).map_err(Mishap::Rejected);
    let instruction = Instruction {
        key: idempotency_key(&headers)?,
        fault: token("token")?,
        charge_ref: None,
        terms: Terms {
            refund_fault: token("refundToken")?,
            payment_id: request.payment_id,
            refund_id: None,
            amount: request.amount.get(),
            currency: request.currency,
        },
    };
    execute(sandbox, instruction).await
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RefundRequest {
    refund_id: String,
    payment_id: String,
    pg_ref: String,
    amount: NonZeroU64,
    currency: String,
}

async fn refund(State(sandbox): Shared, headers: HeaderMap, body: Bytes) -> Answer {
    let request: RefundRequest = parse(&body)?;
    let ledger = sandbox.books.ledger().await?;
    let fault = ledger
        .by_id(Kind::Charge, &request.payment_id)
        .and_then(|charge| charge.terms.refund_fault);
    drop(ledger);
    let instruction = Instruction {
        key: idempotency_key(&headers)?,
        fault,
        charge_ref: Some(request.pg_ref),
        terms: Terms {
            payment_id: request.payment_id,
            refund_id: Some(request.refund_id),
            amount: request.amount.get(),
            currency: request.currency,
            refund_fault: None,
        },
    };
    execute(sandbox, instruction).await
}

async fn execute(sandbox: Arc<Sandbox>, instruction: Instruction) -> Answer {
    match to_the_end(async move { sandbox.books.execute(instruction).await }).await {
        Ok(entry) if entry.verdict != Verdict::Unknown => {
            Ok(report(&entry, "APPROVED", "DECLINED"))
        }
        Ok(_) | Err(Mishap::Silence) => {
            tokio::time::sleep(SILENCE).await;
            Err(Mishap::Silence)
        }
        Err(mishap) => Err(mishap),
    }
}

async fn abort(State(sandbox): Shared, Path(payment_id): Path<String>) -> Answer {
    let entry = to_the_end(async move { sandbox.books.abort(payment_id).await }).await?;
    Ok(report(&entry, "PAID", "FAILED"))
}

/// Like a real gateway, the sandbox finishes what it began even if the caller hangs up.
async fn to_the_end(
    work: impl Future<Output = Result<Entry, Mishap>> + Send + 'static,
) -> Result<Entry, Mishap> {
    tokio::spawn(work).await.unwrap_or(Err(Mishap::Unavailable))
}

async fn lookup(State(sandbox): Shared, Path(id): Path<String>, kind: Kind) -> Answer {
    Ok(
        match (sandbox.books.ledger().await?.by_id(kind, &id), kind) {
            (Some(charge), Kind::Charge) => report(charge, "PAID", "FAILED"),
            (Some(refund), Kind::Refund) => report(refund, "SUCCEEDED", "FAILED"),
            (None, _) => error(
                StatusCode::NOT_FOUND,
                "NOT_FOUND",
                "nothing has arrived under this id",
            ),
        },
    )
}

fn report(Entry { terms, verdict, .. }: &Entry, moved: &str, failed: &str) -> Response {
    Json(match verdict {
        Verdict::Moved { pg_ref } => {
            json!({"status": moved, "pgRef": pg_ref, "amount": terms.amount, "currency": terms.currency})
        }
        Verdict::Declined { code } => json!({"status": failed, "code": code}),
        Verdict::Aborted => json!({"status": failed, "code": "ABORTED"}),
        Verdict::Unknown => json!({"status": "UNKNOWN"}),
    })
    .into_response()
}

#[derive(Deserialize)]
struct Listing {
    from: Option<Timestamp>,
    to: Option<Timestamp>,
    cursor: Option<usize>,
}

async fn transactions(State(sandbox): Shared, RawQuery(query): RawQuery) -> Answer {
    let query = query.unwrap_or_default();
    let given =
        url::form_urlencoded::parse(query.as_bytes()).filter(|(_, value)| !value.is_empty());
    let given = url::form_urlencoded::Serializer::new(String::new())
        .extend_pairs(given)
        .finish();
    let fields = serde_urlencoded::Deserializer::new(url::form_urlencoded::parse(given.as_bytes()));
    let Listing { from, to, cursor } =
        serde_path_to_error::deserialize(fields).map_err(rejected)?;

    let ledger = sandbox.books.ledger().await?;
    let in_range = |at| from.is_none_or(|from| from <= at) && to.is_none_or(|to| at < to);
    let mut matching = (ledger.entries().iter().enumerate())
        .skip(cursor.unwrap_or(0))
        .filter(|(_, entry)| entry.pg_ref().is_some() && in_range(entry.at));
    let items: Vec<_> = matching
        .by_ref()
        .take(PAGE_SIZE)
        .map(|(_, entry)| transaction(entry))
        .collect();
    let next_cursor = matching.next().map(|(position, _)| position.to_string());
    Ok(Json(json!({"items": items, "nextCursor": next_cursor})).into_response())
}

fn transaction(entry: &Entry) -> Value {
    let mut item = json!({
        "type": entry.terms.kind(),
        "paymentId": entry.terms.payment_id,
        "pgRef": entry.pg_ref(),
        "amount": entry.terms.amount,
        "currency": entry.terms.currency,
        "at": entry.at,
    });
    if let Some(refund_id) = &entry.terms.refund_id {
        item["refundId"] = json!(refund_id);
    }
    item
}

#[derive(Serialize, Deserialize)]
struct Outage {
    down: bool,
}

async fn outage(State(sandbox): Shared) -> Json<Outage> {
    Json(Outage {
        down: sandbox.down.load(Ordering::Relaxed),
    })
}

async fn switch_outage(State(sandbox): Shared, body: Bytes) -> Result<Json<Outage>, Mishap> {
    let outage: Outage = parse(&body)?;
    sandbox.down.store(outage.down, Ordering::Relaxed);
    Ok(Json(outage))
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Mishap> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(body))
        .map_err(rejected)
}

fn rejected(cause: impl ToString) -> Mishap {
    Mishap::Rejected(cause.to_string())
}

fn idempotency_key(headers: &HeaderMap) -> Result<String, Mishap> {
    let key = headers
        .get("idempotency-key")
        .and_then(|value| value.to_str().ok());
    let key = key.filter(|key| !key.is_empty());
    key.map(str::to_owned)
        .ok_or_else(|| rejected("the Idempotency-Key header is required"))
}

fn error(status: StatusCode, code: &str, message: &str) -> Response {
    (status, Json(json!({"code": code, "message": message}))).into_response()
}

impl IntoResponse for Mishap {
    fn into_response(self) -> Response {
        match self {
            Self::Rejected(cause) => error(StatusCode::BAD_REQUEST, "INVALID_REQUEST", &cause),
            Self::KeyReused => error(
                StatusCode::UNPROCESSABLE_ENTITY,
                "KEY_REUSED",
                "this key came with another request",
            ),
            Self::Unavailable => error(
                StatusCode::SERVICE_UNAVAILABLE,
                "UNAVAILABLE",
                "try again later",
            ),
            Self::Silence => error(
                StatusCode::GATEWAY_TIMEOUT,
                "TIMEOUT",
                "no answer is coming",
            ),
            // A body that fails makes the server drop the connection.
            Self::Reset => {
                let broken = futures_util::stream::iter([Err::<Bytes, _>("dropped on purpose")]);
                Body::from_stream(broken).into_response()
            }
        }
    }
}

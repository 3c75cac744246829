//! Calls to the service. Every payment or refund in a reply goes to the witness.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::sleep;

use crate::gateway::protocol::Notice;
use crate::row::Row;
use crate::tally::Counter;
use crate::util::{PATIENCE, stamp, until};
use crate::witness::{Call, Source, Witness};

pub const API_KEY: &str = "storm-api-key-0123456789abcdef0123456789";
pub const OPERATOR_KEY: &str = "storm-operator-key-0123456789abcdef012345";

pub struct Request {
    pub call: Call,
    pub path: String,
    pub key: Option<String>,
    pub body: Option<Value>,
}

impl Request {
    pub fn new(call: Call, path: String) -> Self {
        Self {
            call,
            path,
            key: None,
            body: None,
        }
    }

    /// The payment or refund that its path names.
    fn id(&self) -> Option<Box<str>> {
        self.path
            .split('/')
            .find(|it| it.contains('_'))
            .map(Box::from)
    }
}

pub struct Reply {
    pub http: u16,
    pub code: String,
    pub row: Option<Row>,
}

#[derive(Deserialize)]
struct Problem {
    code: String,
    payment: Option<Row>,
    refund: Option<Row>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page<T = Row> {
    pub items: Vec<T>,
    next_cursor: Option<String>,
}

pub struct Api {
    http: reqwest::Client,
    instances: Vec<SocketAddr>,
    turn: Counter,
    witness: Arc<Witness>,
    /// Writes by clients that got a real answer. Sending one again until then adds nothing.
    pub operations: Counter,
    /// Replies of 503 `STORE_UNAVAILABLE`.
    pub store_refusals: Counter,
}

impl Api {
    pub fn new(instances: Vec<SocketAddr>, witness: Arc<Witness>) -> Result<Self> {
        Ok(Self {
            http: reqwest::Client::builder()
                .no_proxy()
                .timeout(PATIENCE)
                .build()?,
            instances,
            turn: Counter::default(),
            witness,
            operations: Counter::default(),
            store_refusals: Counter::default(),
        })
    }

    pub fn with_other_connections(&self) -> Result<Self> {
        Self::new(self.instances.clone(), self.witness.clone())
    }

    pub async fn next_operation(&self) -> Result<()> {
        let before = self.operations.get();
        until("the clients to get an answer", || {
            self.operations.get() > before
        })
        .await
    }

    fn url(&self, path: &str) -> String {
        format!(
            "http://{}{path}",
            self.instances[self.turn.bump() as usize % self.instances.len()]
        )
    }

    /// One try, at the next instance. `None` if no answer came.
    pub async fn send(&self, request: &Request) -> Option<Reply> {
        let url = self.url(&request.path);
        let mut builder = match request.call {
            Call::Read => self.http.get(url).bearer_auth(API_KEY),
            Call::Resolve => self.http.post(url).bearer_auth(OPERATOR_KEY),
            _ => self.http.post(url).bearer_auth(API_KEY),
        };
        if let Some(key) = &request.key {
            builder = builder.header("idempotency-key", key);
        }
        if let Some(body) = &request.body {
            builder = builder.json(body);
        }
        self.note_wish(request);
        let asked_at = stamp();
        let response = builder.send().await.ok()?;
        let http = response.status().as_u16();
        let is_replay = response.headers().contains_key("idempotent-replayed");
        let call = match request.call {
            Call::Pay if is_replay => Call::Repeat,
            call => call,
        };
        let body = response.bytes().await.ok()?;
        let reply = self
            .read(request, asked_at, (call, http), &body)
            .unwrap_or_else(|_| {
                let body = String::from_utf8_lossy(&body);
                self.witness.surprise(format!(
                    "{} {:?} answered {http} {body}",
                    request.path, request.key
                ));
                Reply {
                    http,
                    code: String::new(),
                    row: None,
                }
            });
        Some(reply)
    }

    fn note_wish(&self, request: &Request) {
        let mut testimony = self.witness.testimony();
        let amount = request
            .body
            .as_ref()
            .and_then(|body| body["amount"].as_u64());
        testimony
            .asked
            .extend(request.key.as_deref().map(Box::from).zip(amount));
        testimony
            .cancels
            .extend(request.id().filter(|_| request.call == Call::Cancel));
    }

    fn read(
        &self,
        request: &Request,
        asked_at: u32,
        (call, http): (Call, u16),
        body: &[u8],
    ) -> Result<Reply> {
        let (code, rows) = match http {
            200 => (String::new(), [Some(serde_json::from_slice(body)?), None]),
            402 | 409 | 503 => {
                let problem: Problem = serde_json::from_slice(body)?;
                (problem.code, [problem.refund, problem.payment])
            }
            404 => {
                let denial = (request.id().context("it names no row")?, asked_at);
                self.witness.testimony().denials.push(denial);
                (String::new(), [None, None])
            }
            _ => bail!("no call of ours deserves this status"),
        };
        if code == "STORE_UNAVAILABLE" {
            self.store_refusals.bump();
        }
        for row in rows.iter().flatten() {
            self.witness.saw(row, Source::Reply(call, http), asked_at);
        }
        Ok(Reply {
            http,
            code,
            row: rows.into_iter().flatten().next(),
        })
    }

    /// Sends the same request until there is a real answer, as a well-behaved caller does.
    pub async fn insist(&self, request: &Request) -> Result<Reply> {
        let began = Instant::now();
        let mut pause = Duration::from_millis(5);
        loop {
            let refusal = match self.send(request).await {
                Some(reply) if reply.http != 503 => {
                    if !matches!(request.call, Call::Read | Call::Recheck | Call::Resolve) {
                        self.operations.bump();
                    }
                    return Ok(reply);
                }
                refused => refused.map(|reply| reply.code),
            };
            ensure!(
                began.elapsed() < PATIENCE,
                "{} got no answer in {PATIENCE:?}; its last refusal: {refusal:?}",
                request.path
            );
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(400));
        }
    }

    /// Posts a gateway's webhook until it gets 200, as gateways do. Each try is signed afresh.
    pub async fn notify(&self, gateway: &str, notice: impl Fn() -> Notice) -> Result<()> {
        let began = Instant::now();
        loop {
            let Notice { body, signature } = notice();
            let mut builder = self
                .http
                .post(self.url(&format!("/gateways/{gateway}/webhook")));
            if let Some(signature) = signature {
                builder = builder.header("stripe-signature", signature);
            }
            let posting = builder
                .header("content-type", "application/json")
                .body(body);
            let status = posting.send().await.map(|response| response.status());
            match status.as_ref().map(|status| status.as_u16()) {
                Ok(200) => return Ok(()),
                // While the clocks differ, a signature is out of date.
                Ok(400 | 503) | Err(_) => {}
                Ok(other) => self.witness.surprise(format!("a webhook got {other}")),
            }
            ensure!(
                began.elapsed() < PATIENCE,
                "a webhook of {gateway} got {status:?}"
            );
            sleep(Duration::from_millis(200)).await;
        }
    }

    pub async fn readiness(&self, instance: SocketAddr) -> String {
        let asking = self.http.get(format!("http://{instance}/readyz"));
        match asking.timeout(Duration::from_secs(5)).send().await {
            Ok(response) => response.status().to_string(),
            Err(error) => format!("{:#}", anyhow::Error::from(error)),
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        let began = Instant::now();
        loop {
            let response = self
                .http
                .get(self.url(path))
                .bearer_auth(if path.starts_with("/admin") {
                    OPERATOR_KEY
                } else {
                    API_KEY
                })
                .send()
                .await;
            let body = async { response?.error_for_status()?.bytes().await };
            match body.await {
                Ok(body) => return Ok(serde_json::from_slice(&body)?),
                Err(error) => {
                    let lasting = error.status().is_some_and(|status| status != 503);
                    ensure!(
                        !lasting && began.elapsed() < PATIENCE,
                        "GET {path}: {error}"
                    );
                }
            }
            sleep(Duration::from_millis(50)).await;
        }
    }

    /// Every row of a listing. `path` ends in `?` or `&`.
    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        let mut page: Page<T> = self.get(&format!("{path}limit=200")).await?;
        let mut rows = page.items;
        while let Some(cursor) = &page.next_cursor {
            let cursor = serde_urlencoded::to_string([("cursor", cursor)])?;
            page = self.get(&format!("{path}limit=200&{cursor}")).await?;
            rows.append(&mut page.items);
        }
        Ok(rows)
    }
}

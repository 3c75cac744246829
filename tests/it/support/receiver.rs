//! A shop's webhook endpoint.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::{Answer, Received, Server, eventually};

pub const WEBHOOK_SECRET: &str = "whsec_dGVzdC13ZWJob29rLXNlY3JldC0zMi1ieXRlcyEhISE=";

#[derive(Default)]
struct State {
    next: VecDeque<Answer>,
    always: Option<Answer>,
    deliveries: Vec<Received>,
}

#[derive(Clone)]
pub struct Receiver {
    pub server: Arc<Server>,
    state: Arc<Mutex<State>>,
}

impl Receiver {
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let server = Arc::new(Server::http(move |request| {
            let mut state = shared.lock().unwrap();
            state.deliveries.push(request);
            let answer = state.next.pop_front().or_else(|| state.always.clone());
            std::future::ready(answer.unwrap_or(Answer::Status(204)))
        }));
        Self { server, state }
    }

    pub fn url(&self) -> String {
        format!("{}/hooks", self.server.url())
    }

    /// Scripts the answers to the coming deliveries, in order.
    pub fn next(&self, answers: impl IntoIterator<Item = Answer>) {
        self.state.lock().unwrap().next.extend(answers);
    }

    pub fn always(&self, answer: Answer) {
        self.state.lock().unwrap().always = Some(answer);
    }

    /// Every attempt so far, whatever it was answered. The reference library checks each signature.
    pub fn deliveries(&self) -> Vec<Received> {
        let deliveries = self.state.lock().unwrap().deliveries.clone();
        let verifier = standardwebhooks::Webhook::new(WEBHOOK_SECRET).unwrap();
        for delivery in &deliveries {
            let verdict = verifier.verify(delivery.text.as_bytes(), &delivery.headers);
            verdict.expect("the delivery is signed");
        }
        deliveries
    }

    pub async fn wait_for(&self, count: usize) -> Vec<Received> {
        eventually(&format!("{count} deliveries"), async || {
            Some(self.deliveries()).filter(|all| all.len() >= count)
        })
        .await
    }

    /// Waits for an event of this type about a payment or refund, and returns its body.
    pub async fn event(&self, kind: &str, id: &str) -> Value {
        eventually(&format!("{kind} for {id}"), async || {
            let mut events = self.deliveries().into_iter().map(|delivery| delivery.body);
            events.find(|event| {
                let data = &event["data"];
                event["type"] == kind && (data["paymentId"] == id || data["refundId"] == id)
            })
        })
        .await
    }
}

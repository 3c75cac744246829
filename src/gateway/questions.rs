//! Calls that move no money. They go past the breaker and the bulkhead, since those who ask bound
//! them, but they wait for the pacer.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::{Finding, Gateway, Unanswered, health::REFUSES_CREDENTIALS, wire::observed};
use crate::{
    clock,
    domain::{Operation, Receipt},
    logging::log_operation,
    metrics::METRICS,
    resilience::Urgency,
};

/// Somebody who has questions for a gateway.
pub struct Questioner<'a> {
    gateway: &'a Gateway,
    urgency: Urgency,
    was_held_back: AtomicBool,
}

impl Questioner<'_> {
    pub async fn lookup(&self, operation: &Operation) -> Result<Finding, Unanswered> {
        let gateway = self.gateway;
        let lookup = || dated(gateway.in_time(gateway.adapter.lookup(operation)));
        gateway.report(operation, "lookup", self.ask(lookup).await)
    }

    pub async fn abort(&self, charge: &Operation) -> Result<Finding, Unanswered> {
        let gateway = self.gateway;
        let abort = || dated(gateway.in_time(gateway.adapter.abort(charge)));
        gateway.report(charge, "abort", self.ask(abort).await)
    }

    /// Whether a question went unanswered for the pace alone. The gateway was then not silent.
    pub fn was_held_back(&self) -> bool {
        self.was_held_back.load(Ordering::Relaxed)
    }

    /// Asks at the gateway's pace, and again if the gateway only wants it slower.
    pub async fn ask<T, F>(&self, question: impl Fn() -> F) -> Result<T, Unanswered>
    where
        F: Future<Output = Result<T, Unanswered>>,
    {
        let gateway = self.gateway;
        let (until, mut attempts) = (Instant::now() + gateway.admission.patience, 0);
        loop {
            let turn = gateway.admission.pacer.turn(self.urgency);
            if timeout_at(until, turn).await.is_err() {
                self.was_held_back.store(true, Ordering::Relaxed);
                return Err(Unanswered("no turn at the gateway's pace".to_owned()));
            }
            let (answer, last) = gateway.observe(1, question()).await;
            attempts += 1;
            if last.status == Some(401) {
                gateway.health.credentials_refused();
            }
            let wait = gateway.wait_to_retry(attempts, last);
            let was_told_to_wait = last.is_rate_limit || last.retry_after.is_some();
            let may_retry = attempts < gateway.retry.max_attempts && Instant::now() + wait < until;
            if answer.is_ok() || !was_told_to_wait || !may_retry {
                (self.was_held_back).fetch_or(last.is_rate_limit, Ordering::Relaxed);
                return answer;
            }
            sleep(wait).await;
        }
    }
}

impl Gateway {
    pub fn questioner(&self, urgency: Urgency) -> Questioner<'_> {
        Questioner {
            gateway: self,
            urgency,
            was_held_back: AtomicBool::new(false),
        }
    }

    /// One call, for those who must know of every refund and dispute.
    pub async fn whole_lookup(&self, operation: &Operation) -> Result<Finding, Unanswered> {
        let finding = dated(self.adapter.lookup(operation)).await?;
        match finding.receipt().and_then(|it| it.unread.clone()) {
            Some(cause) => Err(Unanswered(cause)),
            None => Ok(finding),
        }
    }

    /// With its wait for the pace, and its retries.
    pub fn longest_question(&self) -> Duration {
        self.admission.patience + self.timeout
    }

    /// Keeps the gateway's state true without traffic, and spares buyers from being its probes.
    pub async fn probe_while_down(self: Arc<Self>) {
        loop {
            self.health.until_down().await;
            sleep(self.open_for).await;
            if !self.is_down() {
                continue;
            }
            match observed(self.in_time(self.adapter.probe())).await {
                // A gateway that words its 404 badly must not stay down for good.
                (answer, last) if answer.is_ok() || last.status == Some(404) => {
                    self.breaker.half_open_if_due();
                    self.health.probe_answered();
                }
                (_, last) if matches!(last.status, Some(401 | 403)) => {
                    self.health.note_error(REFUSES_CREDENTIALS.to_owned());
                }
                (_, last) => self.health.note_error(last.describe()),
            }
        }
    }

    async fn in_time<T>(
        &self,
        answer: impl Future<Output = Result<T, Unanswered>>,
    ) -> Result<T, Unanswered> {
        let answer = timeout(self.timeout, answer).await;
        answer.unwrap_or_else(|_| Err(Unanswered("no answer in time".to_owned())))
    }

    fn report(
        &self,
        operation: &Operation,
        question: &str,
        answer: Result<Finding, Unanswered>,
    ) -> Result<Finding, Unanswered> {
        let found = match &answer {
            Ok(Finding::Moved(_)) => "moved",
            Ok(Finding::Failed(_)) => "failed",
            Ok(Finding::Paused(_)) => "waiting",
            Ok(Finding::Absent) => "absent",
            Ok(Finding::Unknown) => "unknown",
            Ok(Finding::Working) => "working",
            Ok(Finding::Unreadable(_)) | Err(_) => "unanswered",
        };
        METRICS
            .lookups
            .with_label_values(&[&self.name, found])
            .inc();
        match &answer {
            Ok(Finding::Moved(Receipt {
                unread: Some(cause),
                ..
            })) => {
                log_operation!(warn, operation, %cause, "the {question} failed in part");
            }
            // The change of state that proof causes has a line of its own.
            Ok(Finding::Moved(_) | Finding::Failed(_) | Finding::Paused(_)) => {}
            Ok(Finding::Unreadable(cause)) | Err(Unanswered(cause)) => {
                log_operation!(warn, operation, %cause, "the {question} failed");
            }
            Ok(_) => log_operation!(info, operation, found, "the {question} gave no proof"),
        }
        answer
    }
}

/// An answer can be long on its way, so it counts from the time of its question.
async fn dated(
    question: impl Future<Output = Result<Finding, Unanswered>>,
) -> Result<Finding, Unanswered> {
    let asked_at = clock::now();
    let mut finding = question.await?;
    if let Finding::Moved(receipt) = &mut finding {
        receipt.asked_at = asked_at;
    }
    Ok(finding)
}

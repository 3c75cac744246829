//! Delivers the outbox to the shop as Standard Webhooks, at least once each.

mod recovery;
mod signature;

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::Result;
use reqwest::{Client, header::CONTENT_TYPE};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    clock,
    config::WebhookSettings,
    domain::Time,
    logging::throttled,
    metrics::METRICS,
    outbound,
    resilience::SlowStart,
    store::{Claim, Database, OutboxEvent},
    worker::{self, Pace, Queue, Stored},
};

const POLL: Duration = Duration::from_millis(100);
const TIME_TO_RECORD: Duration = Duration::from_secs(2);
const SHORT_REPLY: u64 = 4096;
/// The share by which a wait may be longer, so that events that failed together do not come back together.
const JITTER: f64 = 0.2;

pub fn start(
    database: &Database,
    settings: WebhookSettings,
    tasks: &TaskTracker,
    stop: &CancellationToken,
) -> Result<()> {
    let pace = Pace {
        interval: POLL,
        concurrency: settings.concurrency,
        lease: settings.timeout + TIME_TO_RECORD,
    };
    let outbox = Arc::new(Outbox {
        database: database.clone(),
        client: outbound::client(&settings.url, settings.timeout, settings.timeout)?,
        slow_start: SlowStart::new(settings.concurrency),
        settings,
        quiet_until: AtomicI64::new(0),
    });
    tasks.spawn(worker::run(outbox.clone(), pace, stop.clone()));
    let watching = async move { recovery::watch(&outbox, pace.lease).await };
    tasks.spawn(stop.clone().run_until_cancelled_owned(watching));
    Ok(())
}

struct Outbox {
    database: Database,
    client: Client,
    slow_start: SlowStart,
    settings: WebhookSettings,
    /// The end of the longest `Retry-After` that this instance has had, in milliseconds.
    quiet_until: AtomicI64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Undelivered {
    cause: String,
    /// In whole seconds, and 0 if the receiver asked for no wait.
    retry_after: u64,
}

struct Attempted {
    id: String,
    earlier_attempts: u32,
    result: Result<(), Undelivered>,
}

impl Queue for Arc<Outbox> {
    const NAME: &str = "events";
    type Job = OutboxEvent;
    type Result = Attempted;

    async fn claim(&self, claim: Claim) -> Stored<Vec<OutboxEvent>> {
        self.database.claim_events(claim).await
    }

    async fn work(&self, event: OutboxEvent) -> Attempted {
        let result = self.slow_start.run(self.post(&event.id, event.body)).await;
        let label = if result.is_ok() {
            "delivered"
        } else {
            "failed"
        };
        METRICS.event_deliveries.with_label_values(&[label]).inc();
        if let Err(Undelivered { cause, .. }) = &result {
            throttled!(
                warn,
                payment_id = event.payment_id,
                order_id = event.order_id,
                gateway = event.gateway,
                event_id = event.id,
                cause,
                will_retry = self.wait_after(event.attempts).is_some(),
                "an event was not delivered"
            );
        }
        Attempted {
            id: event.id,
            earlier_attempts: event.attempts,
            result,
        }
    }

    async fn store(&self, attempts: Vec<Attempted>) -> Stored<()> {
        // A dead receiver fails every event in the same way, so that takes few writes too.
        let mut alike: BTreeMap<_, Vec<String>> = BTreeMap::new();
        for attempt in attempts {
            let failure = (attempt.result.err()).map(|why| (why, attempt.earlier_attempts));
            alike.entry(failure).or_default().push(attempt.id);
        }
        let store = &self.database;
        for (failure, ids) in alike {
            match failure {
                None => store.forget_delivered(&ids).await?,
                Some((why, earlier_attempts)) => {
                    let retry = self.wait_after(earlier_attempts).map(|wait| {
                        let wait = wait.max(Duration::from_secs(why.retry_after));
                        (clock::now() + wait, wait.mul_f64(JITTER))
                    });
                    store
                        .note_undelivered(&ids, earlier_attempts, &why.cause, retry)
                        .await?;
                }
            }
        }
        Ok(())
    }
}

impl Outbox {
    async fn post(&self, id: &str, body: String) -> Result<(), Undelivered> {
        let seconds = clock::now().timestamp().as_second();
        let signature = signature::sign(&self.settings.signing_keys, id, seconds, &body);
        let request = (self.client.post(self.settings.url.clone()))
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", seconds)
            .header("webhook-signature", signature)
            .body(body);
        let mut reply = request.send().await.map_err(|error| Undelivered {
            cause: outbound::describe(error),
            retry_after: 0,
        })?;
        // The connection can serve the next event only once a reply has been read to its end.
        if reply
            .content_length()
            .is_some_and(|length| length <= SHORT_REPLY)
        {
            while let Ok(Some(_)) = reply.chunk().await {}
        }
        if reply.status().is_success() {
            return Ok(());
        }
        let asked = outbound::retry_after(reply.headers());
        if let Some(wait) = asked {
            self.quiet_until.fetch_max((clock::now() + wait).0, Relaxed);
        }
        Err(Undelivered {
            cause: format!("the receiver answered {}", reply.status()),
            retry_after: asked.map_or(0, |wait| wait.as_secs_f64().ceil() as u64),
        })
    }

    fn is_asked_to_wait(&self) -> bool {
        clock::now() < Time(self.quiet_until.load(Relaxed))
    }

    fn wait_after(&self, earlier_attempts: u32) -> Option<Duration> {
        let schedule = &self.settings.retry_schedule;
        schedule.get(earlier_attempts as usize).copied()
    }
}

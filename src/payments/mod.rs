//! The orchestrator: it gathers evidence from gateways, and has the store commit what the rules
//! make of it.

mod admission;
mod capture;
mod charge;
mod compensation;
mod error;
mod failover;
mod inquiry;
mod policy;
mod redaction;
mod refund;
mod report;
mod review;
mod send;
mod unrecorded;
mod watchers;

use std::sync::Arc;

use tokio_util::task::TaskTracker;
use tracing::Instrument;

pub use charge::{PaymentRequest, SecondWay};
pub use error::{Conflict, PaymentError};
pub use policy::policy;
pub use refund::RefundRequest;
pub use review::Preview;

use self::{admission::Admissions, unrecorded::Unrecorded, watchers::Watchers};
use crate::{
    clock,
    config::{PaymentSettings, Settings},
    domain::{
        About, Actor, Commit, Context, Draft, Evidence, Kind, Operation, Payment, Policy, Receipt,
        Record, kind_of_id,
    },
    gateway::Gateways,
    heartbeat::Heartbeat,
    outbound::trace,
    store::{ALL_REFUNDS, Committed, Priority, Store, StoreError},
};

pub struct Payments {
    store: Arc<Store>,
    gateways: Arc<Gateways>,
    heartbeat: Arc<Heartbeat>,
    admissions: Admissions,
    policy: Policy,
    settings: PaymentSettings,
    flows: TaskTracker,
    unrecorded: Unrecorded,
    watchers: Watchers,
}

/// The payment or refund that a request made, or had made before.
pub struct Answer {
    pub record: Record,
    pub replayed: bool,
}

impl Answer {
    fn first(record: Record) -> Answer {
        let replayed = false;
        Answer { record, replayed }
    }

    /// For a request whose key has made `record` before.
    fn replay(record: Record, is_same_request: bool) -> Result<Answer, PaymentError> {
        match is_same_request {
            true => Ok(Answer {
                record,
                replayed: true,
            }),
            false => Err(Conflict::KeyReused.with(record)),
        }
    }
}

impl Payments {
    pub fn start(
        store: Arc<Store>,
        gateways: Arc<Gateways>,
        heartbeat: Arc<Heartbeat>,
        settings: &Settings,
    ) -> Arc<Payments> {
        let policy = policy(settings, &gateways);
        let (unrecorded, backlog) = Unrecorded::new();
        let payments = Arc::new(Payments {
            store,
            gateways,
            heartbeat,
            admissions: Admissions::new(),
            policy,
            settings: settings.payments.clone(),
            flows: TaskTracker::new(),
            unrecorded,
            watchers: Watchers::default(),
        });
        tokio::spawn(payments.clone().record_backlog(backlog));
        tokio::spawn(payments.clone().wake_watchers());
        payments
    }

    /// Waits until every call in flight has ended and been recorded.
    pub async fn drain(&self) {
        self.flows.close();
        self.flows.wait().await;
    }

    pub async fn find(&self, kind: Kind, id: &str) -> Result<Record, PaymentError> {
        if kind_of_id(id) != Some(kind) {
            return Err(PaymentError::NotFound(kind));
        }
        self.store
            .record(id)
            .await?
            .ok_or(PaymentError::NotFound(kind))
    }

    /// The payment that a shop names, ready to be changed.
    async fn payment(&self, id: &str) -> Result<Payment, PaymentError> {
        let missing = PaymentError::NotFound(Kind::Charge);
        match kind_of_id(id) {
            Some(Kind::Charge) => self.store.snapshot(id, id).await?.ok_or(missing),
            Some(Kind::Refund) | None => Err(missing),
        }
    }

    /// Runs `flow` in a task of its own, which goes on if whoever waits for it is dropped.
    async fn spawn_tracked<F>(self: &Arc<Self>, flow: impl FnOnce(Arc<Self>) -> F) -> F::Output
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let flow = trace::within(trace::current(), flow(self.clone()));
        let task = self.flows.spawn(flow.in_current_span());
        match task.await.map_err(|error| error.try_into_panic()) {
            Ok(output) => output,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // Only the end of the process cancels a flow.
            Err(Err(_)) => std::future::pending().await,
        }
    }

    /// What `rule` makes of a payment now. Nothing is stored.
    pub fn run<T>(
        &self,
        payment: Payment,
        actor: &Actor,
        rule: impl FnOnce(&mut Draft) -> T,
    ) -> (Commit, T) {
        let now = clock::now();
        let context = Context {
            policy: &self.policy,
            actor,
            now,
            up_since: self.heartbeat.up_since(now),
        };
        let mut draft = Draft::of(payment, context);
        let answer = rule(&mut draft);
        (draft.finish(), answer)
    }

    /// Commits what `rule` does to a payment that was `seen` earlier. `id` is what it is about.
    async fn update<T>(
        &self,
        (seen, id): (&Payment, &str),
        priority: Priority,
        actor: &Actor,
        rule: impl Fn(&mut Draft) -> T,
    ) -> Result<(Committed, T), StoreError> {
        let rule = |payment| self.run(payment, actor, &rule);
        let updated = self.store.update(seen, id, priority, rule).await;
        updated.inspect(|(committed, _)| report::changes(committed))
    }

    /// Returns the operation as it stands once `evidence` has been judged.
    async fn apply(
        &self,
        seen: &Payment,
        about: About,
        evidence: &Evidence,
        actor: &Actor,
    ) -> Result<Record, StoreError> {
        let mut whole = None;
        if let Evidence::Moved(receipt) = evidence
            && let Some((payment, receipt)) = self.to_follow(&about, receipt).await?
        {
            whole = Some(Box::new((payment, Evidence::Moved(receipt))));
        }
        let (seen, evidence) = match whole.as_deref() {
            Some((payment, evidence)) => ((payment, ALL_REFUNDS), evidence),
            None => ((seen, &*about.id), evidence),
        };
        let apply = |draft: &mut Draft| draft.apply(&about, evidence);
        let updated = self.update(seen, Priority::Owed, actor, apply);
        Ok(updated.await?.0.payment.record(&about.id))
    }

    /// If a charge's receipt tells of refunds or disputes at the gateway: the payment with all of
    /// its refunds, and the receipt as it is to be followed.
    async fn to_follow(
        &self,
        about: &About,
        receipt: &Receipt,
    ) -> Result<Option<(Payment, Receipt)>, StoreError> {
        if receipt.external.is_empty() || about.id != about.payment_id {
            return Ok(None);
        }
        Box::pin(async {
            let mut receipt = receipt.clone();
            (self
                .store
                .leave_settled_alone(&about.gateway, &mut receipt.external))
            .await?;
            let payment = self.store.existing_snapshot(&about.id, ALL_REFUNDS).await?;
            Ok(Some((payment, receipt)))
        })
        .await
    }

    /// For an answer that makes a promise on the strength of a read. PostgreSQL can show a commit that
    /// its standby lacks, and a later heartbeat that is acknowledged proves that the standby has it.
    /// `true` means that the caller must read again, since a failover may have come in between.
    async fn replicate_what_was_read(&self) -> Result<bool, StoreError> {
        if !self.store.is_shared() {
            return Ok(false);
        }
        let beat = async { Ok(self.heartbeat.takes_writes().await) };
        match self.store.in_time(beat).await? {
            true => Ok(true),
            false => Err(StoreError::Unreplicated),
        }
    }

    /// The payment of a stored operation, ready to be changed.
    async fn payment_of(&self, operation: &Operation) -> Result<Payment, StoreError> {
        self.store
            .existing_snapshot(operation.payment_id(), &operation.id)
            .await
    }
}

//! The orchestrator: it gathers evidence from gateways, and has the store commit what the rules
//! make of it.

mod charge;
mod compensation;
mod flow;
mod inquiry;
mod refund;
mod report;
mod review;
mod turned_away;
mod unrecorded;
mod watchers;

use std::sync::Arc;

use tokio_util::task::TaskTracker;
use tracing::Instrument;

pub use charge::PaymentRequest;
pub use refund::RefundRequest;

use self::{turned_away::TurnedAway, unrecorded::Unrecorded, watchers::Watchers};
use crate::{
    clock,
    config::{PaymentSettings, Settings},
    domain::{
        Actor, Books, Evidence, GatewayPolicy, Kind, Obstacle, Operation, Policy, kind_of_id,
    },
    gateway::Gateways,
    store::{Committed, Place, Rule, Store, StoreError, Work},
};

pub struct Payments {
    pub store: Store,
    pub gateways: Gateways,
    policy: Arc<Policy>,
    settings: PaymentSettings,
    flows: TaskTracker,
    turned_away: TurnedAway,
    unrecorded: Unrecorded,
    watchers: Watchers,
}

/// The payment or refund that a request made, or had made before.
pub struct Answer {
    pub operation: Operation,
    pub replayed: bool,
}

/// Why a request was not carried out. An `Operation` is the one that stood in the way.
pub enum Rejection {
    Invalid(String),
    NotFound(Kind),
    GatewayBusy,
    Store(StoreError),
    Because(Cause, Box<Operation>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    KeyReused,
    OrderTaken,
    MethodTaken,
    State(Obstacle),
    GatewayGone,
    GatewayDisagrees,
}

impl Cause {
    fn at(self, operation: Operation) -> Rejection {
        Rejection::Because(self, Box::new(operation))
    }
}

impl From<StoreError> for Rejection {
    fn from(error: StoreError) -> Rejection {
        Rejection::Store(error)
    }
}

impl Payments {
    pub fn start(store: Store, gateways: Gateways, settings: &Settings) -> Arc<Payments> {
        let reconciler = settings.reconciler;
        let known = gateways.iter().map(|gateway| GatewayPolicy {
            name: gateway.name.clone(),
            account: gateway.adapter.account().to_owned(),
            serial_refunds: gateway.adapter.refunds_one_at_a_time(),
        });
        let policy = Policy {
            stale_after: reconciler.stale_after,
            backoff: Box::new(move |rounds| reconciler.backoff.delay(rounds)),
            max_backoff: reconciler.backoff.max,
            max_attempts: reconciler.max_attempts,
            give_up_after: reconciler.give_up_after,
            writes_events: settings.webhooks.is_some(),
            gateways: known.collect(),
        };
        let (turned_away, questions) = TurnedAway::new();
        let (unrecorded, backlog) = Unrecorded::new();
        let payments = Arc::new(Payments {
            store,
            gateways,
            policy: Arc::new(policy),
            settings: settings.payments.clone(),
            flows: TaskTracker::new(),
            turned_away,
            unrecorded,
            watchers: Watchers::default(),
        });
        tokio::spawn(payments.clone().check_keys(questions));
        tokio::spawn(payments.clone().record_backlog(backlog));
        tokio::spawn(payments.clone().wake_watchers());
        payments
    }

    /// Waits until every call in flight has ended and been recorded.
    pub async fn drain(&self) {
        self.flows.close();
        self.flows.wait().await;
    }

    pub async fn find(&self, kind: Kind, id: &str) -> Result<Operation, Rejection> {
        if kind_of_id(id) != Some(kind) {
            return Err(Rejection::NotFound(kind));
        }
        let found = self.store.operation(id).await?;
        found.ok_or(Rejection::NotFound(kind))
    }

    /// Runs `flow` in a task of its own, which goes on if whoever waits for it is dropped.
    async fn to_its_end<F>(self: &Arc<Self>, flow: impl FnOnce(Arc<Self>) -> F) -> F::Output
    where
        F: Future<Output: Send + 'static> + Send + 'static,
    {
        let task = self.flows.spawn(flow(self.clone()).in_current_span());
        match task.await.map_err(|error| error.try_into_panic()) {
            Ok(output) => output,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // Only the end of the process cancels a flow.
            Err(Err(_)) => std::future::pending().await,
        }
    }

    /// Commits what `rule` does to the books of an operation that was `seen` earlier.
    async fn apply<T: Send + 'static>(
        &self,
        seen: &Operation,
        actor: &Actor,
        rule: impl Fn(&mut Books) -> T + Send + Sync + 'static,
    ) -> Result<(Committed, T), StoreError> {
        let changed = self.store.change(seen, self.on_books(actor, rule)).await;
        changed.inspect(|(committed, _)| report::changes(committed))
    }

    /// The same for a shop's request, locking the payment first.
    /// `id` is the payment, or the refund concerned.
    async fn apply_locked<T: Send + 'static>(
        &self,
        work: Work,
        place: Place<'_>,
        id: &str,
        rule: impl Fn(&mut Books) -> T + Send + Sync + 'static,
    ) -> Result<(Committed, T), StoreError> {
        let rule = self.on_books(&Actor::Api, rule);
        let changed = self.store.change_in_turn(work, place, id, rule).await;
        changed.inspect(|(committed, _)| report::changes(committed))
    }

    fn on_books<T>(
        &self,
        actor: &Actor,
        rule: impl Fn(&mut Books) -> T + Send + Sync + 'static,
    ) -> impl Rule<T> {
        let (policy, actor) = (self.policy.clone(), actor.clone());
        move |payment, refunds| {
            let mut books = Books::open(payment, refunds, &policy, &actor, clock::now());
            let answer = rule(&mut books);
            (books.close(), answer)
        }
    }

    /// Returns the operation as it stands once `evidence` has been judged.
    async fn weigh(
        &self,
        seen: &Operation,
        evidence: &Evidence,
        actor: &Actor,
    ) -> Result<Operation, StoreError> {
        let (id, attempts, evidence) = (seen.id.clone(), seen.schedule.attempts, evidence.clone());
        let weigh = move |books: &mut Books| books.weigh(&id, &evidence, attempts);
        let (committed, ()) = self.apply(seen, actor, weigh).await?;
        Ok(committed.operation(&seen.id).clone())
    }
}

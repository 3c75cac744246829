//! The service's own steps, one at a time. Each call is first committed to a throwaway database,
//! as the adapter demands. But it can then be sent twice, or late, which the service never would.

use std::{
    cell::{Cell, RefCell},
    ops::Deref,
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use serde_json::Value;
use tempfile::TempDir;
use tokio::time::sleep;

use super::{Step, script::Script};
use crate::{
    check::{heard, report::Outcome},
    clock,
    config::{DatabaseSettings, DatabaseUrl, Settings},
    domain::{
        Action, Actor, ChargeDetails, Currency, Draft, Evidence, Finding, Kind, Money, NewRefund,
        Operation, Origin, Payment, PaymentMethod, Prepared, Record, RuleError, SendRequest, Terms,
        new_id, serial,
    },
    gateway::{Adapter, Attempt, Gateway, Gateways, Observed, observed},
    heartbeat::Heartbeat,
    payments::Payments,
    store::{Committed, Priority, SendPermit, Store, StoreError},
};

/// In minor units. It is over Stripe's least charge in the common currencies.
pub const AMOUNT: i64 = 20_000;
const TRIES_WHEN_LIMITED: u32 = 4;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

pub struct Stage<'a> {
    gateway: &'a Gateway,
    store: Arc<Store>,
    payments: Arc<Payments>,
    currency: Currency,
    gap: Duration,
    /// The ids of each call that was permitted: its payment's, and its own.
    permitted: RefCell<Vec<(String, String)>>,
    has_sent: Cell<bool>,
    pub last: Cell<Observed>,
    _folder: TempDir,
}

/// A call that may go out. It stands for its operation as that was before any answer.
pub struct Ready {
    permit: SendPermit,
    method: PaymentMethod,
}

impl<'a> Stage<'a> {
    pub async fn set(settings: &Settings, gateway: &'a Gateway, script: &Script) -> Result<Self> {
        let folder = TempDir::with_prefix("payonce-rehearsal-")?;
        let database = DatabaseSettings {
            url: DatabaseUrl::Sqlite(folder.path().join("rehearsal.db")),
            create: true,
            ..settings.database
        };
        let store = Arc::new(Store::open(&database).await?);
        let gateways = Arc::new(Gateways::new(&settings.gateways)?);
        let heartbeat = Arc::new(Heartbeat::new(store.clone()));
        Ok(Stage {
            gateway,
            payments: Payments::start(store.clone(), gateways, heartbeat, settings),
            store,
            currency: script.currency,
            gap: script.gap,
            permitted: RefCell::default(),
            has_sent: Cell::default(),
            last: Cell::default(),
            _folder: folder,
        })
    }

    pub async fn close(self) {
        self.store.close().await;
    }

    pub fn adapter(&self) -> &dyn Adapter {
        &*self.gateway.adapter
    }

    pub fn has_sent(&self) -> bool {
        self.has_sent.get()
    }

    /// Calls the gateway at its pace, and again after a 429.
    pub async fn call<T>(&self, work: impl AsyncFn() -> T) -> T {
        let mut tries = 0;
        loop {
            sleep(self.gap).await;
            heard::cause();
            let (output, last) = observed(work()).await;
            self.last.set(last);
            tries += 1;
            if last.status != Some(429) || tries == TRIES_WHEN_LIMITED {
                return output;
            }
            let wait = last
                .retry_after
                .unwrap_or(Duration::from_secs(tries.into()));
            sleep(wait.min(LONGEST_RETRY_AFTER)).await;
        }
    }

    pub async fn charge(&self, method: &Value, terms: Terms) -> Step<Ready> {
        let method = PaymentMethod::new(method.as_object().cloned().unwrap_or_default());
        let (now, currency, amount) = (clock::now(), self.currency, AMOUNT);
        let id = new_id(Kind::Charge.id_prefix(), now);
        let details = ChargeDetails {
            description: Some("payonce check --rehearse".to_owned()),
            terms,
            ..ChargeDetails::default()
        };
        let mut charge = Operation::new(
            id.clone(),
            Action::Charge(details.into()),
            format!("rehearsal-{}", serial(&id)),
            (
                self.gateway.name.clone(),
                self.adapter().account().to_owned(),
            ),
            Money { amount, currency },
            now,
        );
        let checked = self.adapter().check(&charge, &method);
        let Prepared { pg_ref, memo } = checked.map_err(Outcome::not_tried)?.prepared;
        (charge.key, charge.pg_ref, charge.delivery.memo) = (Some(id.clone()), pg_ref, memo);

        let (run, new) = (&self.payments, Payment::new(charge, None));
        let (commit, ()) = run.run(new, &Actor::Api, |draft| draft.create(now));
        let unchanged = |payment| run.run(payment, &Actor::Api, |_| ()).0;
        self.store.insert(commit, unchanged).await?;
        self.permit((&id, &id), method).await
    }

    /// `None` is all that remains.
    pub async fn refund(&self, charge: &Operation, amount: Option<i64>) -> Step<Ready> {
        let now = clock::now();
        let refund = NewRefund {
            id: new_id(Kind::Refund.id_prefix(), now),
            created_at: now,
            origin: Origin::Api,
            key: None,
            amount,
            note: None,
            tax_free: None,
            account: None,
            first_try: now,
        };
        let ids = (&*charge.id, &*refund.id);
        self.change(ids, |draft| draft.refund(&refund)).await?.1?;
        self.permit(ids, PaymentMethod::default()).await
    }

    pub async fn capture(&self, hold: &Operation, amount: i64) -> Step<Ready> {
        let ids = (&*hold.id, &*hold.id);
        self.change(ids, |draft| draft.capture(Some(amount)))
            .await?
            .1?;
        self.permit(ids, PaymentMethod::default()).await
    }

    async fn permit(&self, (payment_id, id): (&str, &str), method: PaymentMethod) -> Step<Ready> {
        let payment = self.store.existing_snapshot(payment_id, id).await?;
        let (operation, adapter) = (payment.record(id), self.adapter());
        let mut prepared = Prepared::default();
        if operation.action.capture().is_none()
            && adapter.prepares(operation.kind(), payment.charge())
        {
            let answer = self
                .call(async || adapter.prepare(&operation, &method).await)
                .await;
            prepared = answer.map_err(|attempt| self.unprepared(&operation, &attempt))?;
        }
        let request = SendRequest {
            prepared,
            ..self.gateway.call().plain_request()
        };
        let permit = |draft: &mut Draft| draft.permit_sending(id, &request);
        let (committed, ()) = self.change((payment_id, id), permit).await?;
        let permit = committed.permit(id, request.sender);
        let permit = permit.ok_or_else(|| Outcome::not_tried("an earlier step is unresolved"))?;
        let (ids, mut permitted) = ((payment_id.into(), id.into()), self.permitted.borrow_mut());
        if !permitted.contains(&ids) {
            permitted.push(ids);
        }
        Ok(Ready { permit, method })
    }

    pub async fn send(&self, ready: &Ready) -> Step<Attempt> {
        self.send_through(self.adapter(), ready).await
    }

    pub async fn send_through(&self, adapter: &dyn Adapter, ready: &Ready) -> Step<Attempt> {
        let attempt = self
            .call(async || adapter.send(&ready.permit, &ready.method).await)
            .await;
        self.note_attempt(ready, &attempt).await?;
        Ok(attempt)
    }

    pub async fn send_twice_at_once(&self, ready: &Ready) -> Step<[Attempt; 2]> {
        let send = || self.adapter().send(&ready.permit, &ready.method);
        let attempts: [Attempt; 2] = self
            .call(async || tokio::join!(send(), send()).into())
            .await;
        for attempt in &attempts {
            self.note_attempt(ready, attempt).await?;
        }
        Ok(attempts)
    }

    pub async fn lookup(&self, operation: &Operation) -> Step<Finding> {
        let answer = self
            .call(async || self.gateway.whole_lookup(operation).await)
            .await;
        answer.map_err(|cause| self.unanswered("lookup", cause))
    }

    pub async fn abort(&self, charge: &Operation) -> Step<Finding> {
        let answer = self.call(async || self.adapter().abort(charge).await).await;
        answer.map_err(|cause| self.unanswered("abort", cause))
    }

    async fn note_attempt(&self, operation: &Operation, attempt: &Attempt) -> Step<()> {
        self.has_sent.set(true);
        let finding = match attempt {
            Attempt::Approved(receipt) => Finding::Moved(receipt.clone()),
            Attempt::Declined(failure) | Attempt::TurnedDown(failure) => {
                Finding::Failed(failure.clone())
            }
            Attempt::Paused(pause) => Finding::Paused(pause.clone()),
            _ => return Ok(()),
        };
        self.note(operation, finding).await
    }

    /// Commits what the rules make of an answer.
    pub async fn note(&self, operation: &Operation, finding: Finding) -> Step<()> {
        let (about, evidence) = (operation.into(), Evidence::from(finding));
        let apply = |draft: &mut Draft| draft.apply(&about, &evidence);
        self.change((operation.payment_id(), &operation.id), apply)
            .await
            .map(drop)
    }

    pub async fn current(&self, operation: &Operation) -> Step<Record> {
        let payment = self
            .store
            .existing_snapshot(operation.payment_id(), &operation.id);
        Ok(payment.await?.record(&operation.id))
    }

    /// Every payment and refund that could have reached the gateway, as it now stands.
    pub async fn everything(&self) -> Step<Vec<Record>> {
        let (mut records, permitted) = (Vec::new(), self.permitted.borrow().clone());
        for (payment_id, id) in permitted {
            records.push(
                self.store
                    .existing_snapshot(&payment_id, &id)
                    .await?
                    .record(&id),
            );
        }
        Ok(records)
    }

    async fn change<T>(
        &self,
        (payment_id, id): (&str, &str),
        rule: impl Fn(&mut Draft) -> T,
    ) -> Step<(Committed, T)> {
        let seen = self.store.existing_snapshot(payment_id, id).await?;
        let rule = |payment| self.payments.run(payment, &Actor::Api, &rule);
        Ok(self.store.update(&seen, id, Priority::Owed, rule).await?)
    }
}

impl Deref for Ready {
    type Target = Operation;

    fn deref(&self) -> &Operation {
        &self.permit
    }
}

impl From<StoreError> for Outcome {
    fn from(error: StoreError) -> Outcome {
        Outcome::failed(format!("the throwaway database failed: {error}"))
    }
}

impl From<RuleError> for Outcome {
    fn from(_: RuleError) -> Outcome {
        Outcome::not_tried("the gateway's earlier answers do not allow it")
    }
}

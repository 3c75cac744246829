//! The one way to change a payment. The store knows none of the rules: it is handed them.
//!
//! 1. Take the payment's keyed mutex, and run the rule on a snapshot, in the caller's task.
//! 2. Hand the result, as plain data, to the writer, which commits it if the revision still matches.
//! 3. If it does not, read again and go to 1. One `database.timeout` covers it all.

use std::{ops::Deref, sync::Arc};

use super::{
    batched::Batched,
    database::{Database, with_retries},
    error::{Result, StoreError},
    notices::{self, Subject},
    schema::Access,
    snapshots::{self, ALL_REFUNDS, Wanted},
    writer::{Priority, Writer},
};
use crate::{
    config::DatabaseSettings,
    domain::{Commit, DeliveryStatus, Kind, Operation, Payment, Record, Sender},
    resilience::KeyedMutex,
};

/// A server's database. It has every read of a `Database`.
pub struct Store {
    database: Database,
    pub writer: Writer,
    locks: KeyedMutex,
    snapshots: Batched<Wanted, Option<Payment>>,
    keys: Batched<(Kind, String), Option<Record>>,
    notices: Batched<String, ()>,
}

/// A commit that the database has acknowledged. Only the store can make one.
pub struct Committed(Arc<Commit>);

/// Proof that a durable row says that this sender's call may have gone out. Adapters send nothing
/// without one, so "charged before it was recorded" does not compile.
pub struct SendPermit(Arc<Commit>, usize);

pub enum Inserted {
    New(Committed),
    /// These hold the payment that is in the way.
    KeyTaken(Record),
    OrderTaken(Record),
    MethodTaken(Record),
}

impl Store {
    pub async fn open(settings: &DatabaseSettings) -> anyhow::Result<Store> {
        let access = match settings.create {
            true => Access::CreateOrMigrate,
            false => Access::Migrate,
        };
        let database = Database::open(settings, access).await?;
        Ok(Store {
            writer: Writer::start(&database),
            locks: KeyedMutex::default(),
            snapshots: Batched::start(&database, snapshots::payments),
            keys: Batched::start(&database, snapshots::by_keys),
            notices: Batched::start(&database, notices::want_lookups),
            database,
        })
    }

    /// The payment, with all that a rule about `operation_id` needs.
    pub async fn snapshot(&self, payment_id: &str, operation_id: &str) -> Result<Option<Payment>> {
        let wanted = (payment_id.to_owned(), operation_id.to_owned());
        self.in_time(self.snapshots.ask(wanted)).await
    }

    /// As `snapshot`, for a payment that has been seen. A failover that lost commits can undo that.
    pub async fn existing_snapshot(&self, payment_id: &str, operation_id: &str) -> Result<Payment> {
        let missing = || StoreError::Unreadable(format!("{payment_id} is missing"));
        let found = self.snapshot(payment_id, operation_id).await?;
        found.ok_or_else(missing)
    }

    pub async fn by_key(&self, kind: Kind, key: &str) -> Result<Option<Record>> {
        self.in_time(self.keys.ask((kind, key.to_owned()))).await
    }

    /// Stores a new payment. Unique constraints decide whether it is one too many. `unchanged` makes
    /// a commit that only raises a payment's revision.
    pub async fn insert(
        &self,
        commit: Commit,
        unchanged: impl Fn(Payment) -> Commit,
    ) -> Result<Inserted> {
        let commit = Arc::new(commit);
        let payment = &commit.payment;
        self.in_time(async {
            // The payment that was in the way may have failed since, which frees the order.
            for _ in 0..5 {
                if self.writer.commit(&commit, Priority::New).await? {
                    return Ok(Inserted::New(Committed(commit.clone())));
                }
                match Box::pin(self.in_the_way_of(payment.charge())).await? {
                    // Our own row, from a commit whose answer was lost. The standby may not have it,
                    // so it permits nothing until another commit has been acknowledged.
                    Some(Inserted::KeyTaken(own)) if own.id == payment.id() => {
                        let confirm =
                            self.update(payment, &own.id, Priority::Owed, |it| (unchanged(it), ()));
                        return Ok(Inserted::New(Box::pin(confirm).await?.0));
                    }
                    Some(found) => return Ok(found),
                    None => {}
                }
            }
            Err(StoreError::Conflict)
        })
        .await
    }

    async fn in_the_way_of(&self, new: &Operation) -> Result<Option<Inserted>> {
        // A row with our key can arrive between two of these reads.
        let name = |other: Record, taken: fn(Record) -> Inserted| match other.key == new.key {
            true => Inserted::KeyTaken(other),
            false => taken(other),
        };
        let key = new.key.as_deref().unwrap_or_default();
        if let Some(payment) = self.by_key(Kind::Charge, key).await? {
            return Ok(Some(name(payment, Inserted::KeyTaken)));
        } else if let Some(payment) = self.holder_of_order(&new.order_id).await? {
            return Ok(Some(name(payment, Inserted::OrderTaken)));
        }
        let Some(claim) = new.method_claim() else {
            return Ok(None);
        };
        let holder = self.holder_of_method(claim).await?;
        Ok(holder.map(|payment| name(payment, Inserted::MethodTaken)))
    }

    /// Commits what `rule` makes of a payment that was `seen` earlier. `operation_id` is what the
    /// rule is about. It runs again after a lost race, and after a commit whose answer was lost.
    pub async fn update<T>(
        &self,
        seen: &Payment,
        operation_id: &str,
        priority: Priority,
        rule: impl Fn(Payment) -> (Commit, T),
    ) -> Result<(Committed, T)> {
        let (id, mutex) = (seen.id(), self.locks.entry(seen.id()));
        self.in_time(async {
            let guard = mutex.lock().await;
            let mut snapshot = (!guard.had_to_wait).then(|| seen.clone());
            loop {
                let payment = match snapshot.take() {
                    Some(payment) => payment,
                    None => self.existing_snapshot(id, operation_id).await?,
                };
                let (commit, answer) = rule(payment);
                let commit = Arc::new(commit);
                if self.writer.commit(&commit, priority).await? {
                    return Ok((Committed(commit), answer));
                }
            }
        })
        .await
    }

    /// Makes what a gateway's webhook names due for a lookup. What is not that gateway's is ignored.
    /// Says whether something was only read to be due already.
    pub async fn note_notice(&self, gateway: &str, subject: &Subject) -> Result<bool> {
        let named = self.named_by_notice(gateway, subject).await?;
        let (due, new): (Vec<_>, Vec<_>) = named.into_iter().partition(|it| it.wanted > 0);
        let wanted = new.into_iter().map(|it| self.notices.ask(it.id));
        self.in_time(futures_util::future::try_join_all(wanted))
            .await?;
        Ok(!due.is_empty())
    }
}

impl Database {
    /// `Store::update` for a process that has no writer. The payment holds all of its refunds.
    pub async fn update_alone(
        &self,
        id: &str,
        rule: impl Fn(Payment) -> Commit,
    ) -> Result<Option<Committed>> {
        self.in_time(async {
            loop {
                let wanted = vec![(id.to_owned(), ALL_REFUNDS.to_owned())];
                let Some(payment) = snapshots::payments(self.clone(), wanted).await?.remove(0)?
                else {
                    return Ok(None);
                };
                let commit = Arc::new(rule(payment));
                if with_retries(|| self.commit_alone(&commit)).await? {
                    return Ok(Some(Committed(commit)));
                }
            }
        })
        .await
    }
}

impl Committed {
    pub fn permit(&self, id: &str, sender: Sender) -> Option<SendPermit> {
        let position = self.payment.operations.iter().position(|it| it.id == id)?;
        let operation = &self.payment.operations[position];
        let delivery = &operation.delivery;
        let is_ours = delivery.sender == Some(sender) && delivery.status != DeliveryStatus::Never;
        (is_ours && operation.may_be_sent()).then(|| SendPermit(self.0.clone(), position))
    }
}

impl SendPermit {
    pub fn payment(&self) -> &Payment {
        &self.0.payment
    }
}

impl Deref for Store {
    type Target = Database;

    fn deref(&self) -> &Database {
        &self.database
    }
}

impl Deref for Committed {
    type Target = Commit;

    fn deref(&self) -> &Commit {
        &self.0
    }
}

impl Deref for SendPermit {
    type Target = Operation;

    fn deref(&self) -> &Operation {
        &self.0.payment.operations[self.1]
    }
}

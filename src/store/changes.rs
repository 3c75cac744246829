//! Committing what the rules decide. The store knows none of the rules: it is handed them.

use std::{ops::Deref, sync::Arc};

use super::{
    Place, Result, Store, StoreError,
    columns::{OPERATION, read_operation, read_operations},
    connection::Connection,
    discrepancies, query, statements,
};
use crate::domain::{Commit, Kind, Operation, Reach, Sender, Write};

/// A commit that is durable. Only the store can make one.
pub struct Committed(Commit);

/// An operation whose committed row says that this sender's call may have gone out. Adapters send
/// nothing else, so "charged before it was recorded" does not compile.
pub struct Cleared(Arc<Write>);

pub enum Recorded {
    New(Committed),
    /// These hold the payment that is in the way.
    KeyTaken(Operation),
    OrderTaken(Operation),
    MethodTaken(Operation),
}

/// Turns a payment and its refunds, as they stand, into a commit and an answer.
pub trait Rule<T>: Fn(Operation, Vec<Operation>) -> (Commit, T) + Sync {}
impl<T, F: Fn(Operation, Vec<Operation>) -> (Commit, T) + Sync> Rule<T> for F {}

impl Store {
    /// Stores a new payment. Unique constraints decide whether it is one too many.
    pub async fn record(&self, commit: Commit) -> Result<Recorded> {
        let write = commit.writes[0].clone();
        self.in_time(async {
            // The payment that was in the way may have failed since, which frees the order.
            for _ in 0..5 {
                if self.write_shared(&write).await? {
                    return Ok(Recorded::New(Committed(commit)));
                }
                match self.obstacle_to(&write.row).await? {
                    // Our own row, from a commit whose acknowledgement was lost.
                    Some(Recorded::KeyTaken(stored)) if stored.id == write.row.id => {
                        return Ok(match stored.revision {
                            1 => Recorded::New(Committed(commit)),
                            _ => Recorded::KeyTaken(stored),
                        });
                    }
                    Some(obstacle) => return Ok(obstacle),
                    None => {}
                }
            }
            Err(StoreError::Conflict)
        })
        .await
    }

    async fn obstacle_to(&self, new: &Operation) -> Result<Option<Recorded>> {
        let key = new.key.as_deref().unwrap_or_default();
        if let Some(payment) = self.by_key(Kind::Charge, key).await? {
            return Ok(Some(Recorded::KeyTaken(payment)));
        }
        // A row with our key can have arrived since the read above.
        let name =
            |other: Operation, obstacle: fn(Operation) -> Recorded| match other.key == new.key {
                true => Recorded::KeyTaken(other),
                false => obstacle(other),
            };
        if let Some(payment) = self.holder_of_order(&new.order_id).await? {
            return Ok(Some(name(payment, Recorded::OrderTaken)));
        }
        let Some(claim) = &new.charge.method_claim else {
            return Ok(None);
        };
        let holder = self.holder_of_method(claim).await?;
        Ok(holder.map(|payment| name(payment, Recorded::MethodTaken)))
    }

    /// Applies `rule` to an operation that was `seen` earlier. If that changes one payment's row and
    /// nothing else, a conditional update in a shared commit does it. Otherwise, or if the row has
    /// changed since, the rule is applied to what is found under the payment's lock.
    pub async fn change<T>(&self, seen: &Operation, rule: impl Rule<T>) -> Result<(Committed, T)> {
        self.in_time(async {
            if seen.kind == Kind::Charge {
                let (commit, answer) = rule(seen.clone(), Vec::new());
                if let ([write], []) = (&commit.writes[..], &commit.discrepancies[..])
                    && write.changed
                    && self.write_shared(write).await?
                {
                    return Ok((Committed(commit), answer));
                }
            }
            self.change_locked(&seen.payment_id, &seen.id, rule).await
        })
        .await
    }

    /// A change that a caller has lined up for, made as `change_locked` makes it.
    pub async fn change_in_turn<T>(
        &self,
        place: Place<'_>,
        also: &str,
        rule: impl Rule<T>,
    ) -> Result<(Committed, T)> {
        let change = self.change_locked(place.payment_id, also, rule);
        let changed = tokio::time::timeout(place.time_left, change).await;
        changed.unwrap_or(Err(StoreError::TimedOut))
    }

    /// Applies `rule` under the payment's lock. It sees the open refunds and the one with the id
    /// `also`. It may run again after a commit that seemed to fail, and must then change nothing.
    ///
    /// Its caller sets the time limit.
    async fn change_locked<T>(
        &self,
        payment_id: &str,
        also: &str,
        rule: impl Rule<T>,
    ) -> Result<(Committed, T)> {
        let _turn = self.turns.wait_for(payment_id).await;
        self.persist(|| async {
            let _place = self.lone_writers.acquire().await;
            let mut connection = self.pool.writer().await?;
            connection.begin().await?;
            let work = apply_locked(&mut connection, payment_id, also, &rule).await;
            let (commit, answer) = connection.finish(work).await?;
            Ok((Committed(commit), answer))
        })
        .await
    }

    async fn write_shared(&self, write: &Arc<Write>) -> Result<bool> {
        if let Some(batcher) = &self.batcher
            && let Some(written) = batcher.submit(write.clone()).await?
        {
            return Ok(written);
        }
        self.persist(|| async {
            let _place = self.lone_writers.acquire().await;
            let mut connection = self.pool.writer().await?;
            Ok(statements::commit(&mut connection, vec![write.clone()]).await?[0])
        })
        .await
    }
}

async fn apply_locked<T>(
    connection: &mut Connection,
    payment_id: &str,
    also: &str,
    rule: &impl Rule<T>,
) -> Result<(Commit, T)> {
    let (columns, lock) = (&*OPERATION, connection.dialect().for_update());
    let payment = format!("SELECT {columns} FROM operations WHERE id = $1 {lock}");
    let payment = connection.run(&query(payment, [payment_id.into()])).await?;
    let missing = || StoreError::Unreadable(format!("{payment_id} is missing"));
    let payment = read_operation(payment.first().ok_or_else(missing)?)?;

    let mut refunds = Vec::new();
    if payment.charge.reserved > payment.charge.refunded || also != payment_id {
        let select = format!(
            "SELECT {columns} FROM operations
             WHERE payment_id = $1 AND (due_at IS NOT NULL OR reason = 'QUEUED' OR id || '' = $2)
             ORDER BY id"
        );
        let select = query(select, [payment_id.into(), also.into()]);
        refunds = read_operations(connection.run(&select).await?)?;
    }

    let (commit, answer) = rule(payment, refunds);
    let changed = commit.writes.iter().filter(|write| write.changed);
    let changed: Vec<_> = changed.cloned().collect();
    if !changed.is_empty()
        && statements::write(connection, changed)
            .await?
            .contains(&false)
    {
        return Err(StoreError::Conflict);
    }
    for discrepancy in &commit.discrepancies {
        discrepancies::insert(connection, discrepancy).await?;
    }
    Ok((commit, answer))
}

impl Committed {
    /// The operation as it now stands. `id` is the payment, or a refund that the rule saw or made.
    pub fn operation(&self, id: &str) -> &Operation {
        &self.find(id).expect("the rule saw or made this row").row
    }

    pub fn payment(&self) -> &Operation {
        &self.writes[0].row
    }

    pub fn cleared(&self, id: &str, sender: Sender) -> Option<Cleared> {
        let write = self.find(id)?;
        let sending = &write.row.sending;
        let cleared = sending.sender == Some(sender) && sending.reach != Reach::Never;
        (cleared && write.row.status.is_open()).then(|| Cleared(write.clone()))
    }

    fn find(&self, id: &str) -> Option<&Arc<Write>> {
        self.writes.iter().find(|write| write.row.id == id)
    }
}

impl Deref for Committed {
    type Target = Commit;

    fn deref(&self) -> &Commit {
        &self.0
    }
}

impl Deref for Cleared {
    type Target = Operation;

    fn deref(&self) -> &Operation {
        &self.0.row
    }
}

#[cfg(test)]
mod tests {
    use std::{
        sync::atomic::{AtomicUsize, Ordering::Relaxed},
        time::Duration,
    };

    use futures_util::future::join_all;

    use super::*;
    use crate::{
        clock,
        config::{DatabaseSettings, DatabaseUrl},
        store::Claim,
    };

    #[tokio::test]
    async fn a_claim_does_not_wait_for_a_whole_crowd_of_lone_writers() {
        let folder = tempfile::tempdir().unwrap();
        let settings = DatabaseSettings {
            url: DatabaseUrl::Sqlite(folder.path().join("test.db")),
            max_connections: 10,
            timeout: Duration::from_secs(60),
        };
        let (store, ended) = (Store::open(&settings).await.unwrap(), AtomicUsize::new(0));
        let write = async |number: usize| {
            let id = format!("pay_{number}");
            let rule = |_, _| -> (Commit, ()) { unreachable!("there is no such payment") };
            match number % 2 {
                0 => assert!(store.change_locked(&id, &id, rule).await.is_err()),
                _ => store.finish_notice(&id, clock::now()).await.unwrap(),
            }
            ended.fetch_add(1, Relaxed);
        };
        let claim = async {
            let now = clock::now();
            let claim = Claim {
                now,
                lease_until: now,
                limit: 1,
            };
            store.claim_events(claim).await.unwrap();
            ended.load(Relaxed)
        };

        let (_, went_first) = tokio::join!(biased; join_all((0..30).map(write)), claim);
        assert!(went_first < 10, "{went_first}");
    }
}

//! A change to a payment and its refunds, made under the payment's lock.

use super::{
    Result, Rule, StoreError,
    columns::{OPERATION, read_operation, read_operations},
    connection::Connection,
    discrepancies, query, statements,
};
use crate::domain::Commit;

pub struct LockedChange<R> {
    pub payment_id: String,
    /// A refund that the rule is to see even if it is not open.
    pub also: String,
    pub rule: R,
}

impl<R> LockedChange<R> {
    /// It must run in a transaction, which is rolled back if this fails.
    pub async fn make<T>(&self, connection: &mut Connection) -> Result<(Commit, T)>
    where
        R: Rule<T>,
    {
        let LockedChange {
            payment_id,
            also,
            rule,
        } = self;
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
}

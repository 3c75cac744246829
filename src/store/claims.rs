//! The reconciler's queue. Claiming a row moves its due time ahead: that is the lease, and it ends
//! by itself if the claimant dies. A lease only saves work. Conditional updates keep the promises.

use super::{
    Query, Result, Store, Value,
    columns::{OPERATION, read_operation},
    reads::unpaid_status,
};
use crate::domain::{Operation, Time};

/// A request for work that is due.
#[derive(Clone, Copy)]
pub struct Claim {
    pub now: Time,
    pub lease_until: Time,
    pub limit: usize,
}

impl Store {
    /// `lane` is a gateway's name, or `LOCAL_LANE`.
    pub async fn claim_due(&self, lane: &str, claim: Claim) -> Result<Vec<Operation>> {
        let due = "lane = $4 AND due_at <= $1 ORDER BY due_at";
        self.claim_where(due, claim, vec![lane.into()]).await
    }

    /// Open rows made before `made_before` that are due in none of `lanes`.
    pub async fn claim_strays(
        &self,
        lanes: &[String],
        made_before: Time,
        claim: Claim,
    ) -> Result<Vec<Operation>> {
        let stray = format!(
            "{} AND due_at + 0 <= $1 AND created_at < $4 AND NOT (lane {})",
            unpaid_status("IN ('PENDING', 'UNKNOWN')"),
            self.pool.dialect().in_list("$5")
        );
        self.claim_where(&stray, claim, vec![made_before.into(), lanes.into()])
            .await
    }

    /// In `condition`, `$1` is the time now, and `more` starts at `$4`.
    async fn claim_where(
        &self,
        condition: &str,
        claim: Claim,
        more: Vec<Value<'_>>,
    ) -> Result<Vec<Operation>> {
        let select = format!("SELECT id FROM operations WHERE {condition} LIMIT $2");
        let (chosen, columns) = (self.pool.dialect().among_unlocked(&select), &*OPERATION);
        let sql =
            format!("UPDATE operations SET due_at = $3 WHERE id {chosen} RETURNING {columns}");
        let mut values = vec![
            claim.now.into(),
            claim.limit.into(),
            claim.lease_until.into(),
        ];
        values.extend(more);
        let rows = self
            .write_ahead(Query {
                sql: sql.into(),
                values,
            })
            .await?;
        let readable = rows.iter().map(read_operation).filter_map(|operation| {
            operation
                .inspect_err(|error| tracing::error!(%error, "skipping a row that is due"))
                .ok()
        });
        Ok(readable.collect())
    }
}

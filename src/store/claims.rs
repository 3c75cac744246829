//! The reconciler's queue. Claiming a row moves its due time ahead: that is the lease, and it ends
//! by itself if the claimant dies. A lease only saves work. Conditional updates keep the promises.

use super::{
    Result, Store,
    columns::{OPERATION, read_operation},
    connection::query,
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
        let due = self.pool.dialect().among_unlocked(
            "SELECT id FROM operations WHERE lane = $1 AND due_at <= $2 ORDER BY due_at LIMIT $3",
        );
        let update = format!("UPDATE operations SET due_at = $4 WHERE id {due} RETURNING {}", *OPERATION);
        let values = [lane.into(), claim.now.into(), claim.limit.into(), claim.lease_until.into()];
        let rows = self.write(query(update, values)).await?;
        let readable = rows.iter().map(read_operation).filter_map(|operation| {
            operation
                .inspect_err(|error| tracing::error!(%error, "skipping a row that is due"))
                .ok()
        });
        Ok(readable.collect())
    }

    /// Open rows made before `made_before` that are due in none of `lanes`.
    pub async fn strays(&self, lanes: &[String], made_before: Time) -> Result<Vec<Operation>> {
        let known = self.pool.dialect().in_list("$1");
        let condition = format!(
            "status IN ('PENDING', 'UNKNOWN') AND created_at < $2 AND NOT (lane {known}) LIMIT 100"
        );
        self.all_where(&condition, [lanes.into(), made_before.into()]).await
    }
}

//! Events on their way out. They are written with the change that they tell of.

use super::{Claim, Result, Row, Store, query};
use crate::domain::Time;

pub struct Delivery {
    pub id: String,
    pub payment_id: String,
    pub order_id: String,
    pub gateway: String,
    pub body: String,
    /// Attempts that have failed so far.
    pub attempts: u32,
}

pub struct OutboxSize {
    pub waiting: i64,
    pub failed: i64,
}

impl Store {
    pub async fn claim_events(&self, claim: Claim) -> Result<Vec<Delivery>> {
        let due = "SELECT id FROM events WHERE due_at <= $1 ORDER BY due_at LIMIT $2";
        let update = format!(
            "UPDATE events SET due_at = $3 WHERE id {}
             RETURNING id, payment_id, order_id, gateway, body, attempts",
            self.pool.dialect().among_unlocked(due)
        );
        let values = [
            claim.now.into(),
            claim.limit.into(),
            claim.lease_until.into(),
        ];
        let read = |row: &Row| {
            Ok(Delivery {
                id: row.get("id")?,
                payment_id: row.get("payment_id")?,
                order_id: row.get("order_id")?,
                gateway: row.get("gateway")?,
                body: row.get("body")?,
                attempts: row.get("attempts")?,
            })
        };
        self.write_ahead(query(update, values))
            .await?
            .iter()
            .map(read)
            .collect()
    }

    pub async fn forget_delivered(&self, ids: &[String]) -> Result<()> {
        let delete = format!(
            "DELETE FROM events WHERE id {}",
            self.pool.dialect().in_list("$1")
        );
        self.write_ahead(query(delete, [ids.into()]))
            .await
            .map(drop)
    }

    /// With no `retry_at`, the events wait for an operator.
    pub async fn note_undelivered(
        &self,
        ids: &[String],
        cause: &str,
        retry_at: Option<Time>,
    ) -> Result<()> {
        let update = format!(
            "UPDATE events SET attempts = attempts + 1, last_error = $2, due_at = $3 WHERE id {}",
            self.pool.dialect().in_list("$1")
        );
        let values = [ids.into(), cause.into(), retry_at.into()];
        self.write_ahead(query(update, values)).await.map(drop)
    }

    pub async fn outbox_size(&self) -> Result<OutboxSize> {
        let select = "SELECT (SELECT count(*) FROM events WHERE due_at IS NOT NULL) AS waiting,
                             (SELECT count(*) FROM events WHERE due_at IS NULL) AS failed";
        let rows = self.read(query(select, [])).await?;
        Ok(OutboxSize {
            waiting: rows[0].get("waiting")?,
            failed: rows[0].get("failed")?,
        })
    }
}

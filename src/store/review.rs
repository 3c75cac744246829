//! The review queue: rows in `MANUAL_REVIEW` and open discrepancies, as one list.

use super::{Result, Store, StoredDiscrepancy, reads::unpaid_status};
use crate::domain::{DISCREPANCY_PREFIX, Kind, Operation, Status, serial};

pub enum ReviewItem {
    Operation(Box<Operation>),
    Discrepancy(Box<StoredDiscrepancy>),
}

impl ReviewItem {
    pub const PREFIXES: [&str; 3] = [
        Kind::Charge.id_prefix(),
        Kind::Refund.id_prefix(),
        DISCREPANCY_PREFIX,
    ];

    pub fn id(&self) -> &str {
        match self {
            ReviewItem::Operation(row) => &row.id,
            ReviewItem::Discrepancy(stored) => &stored.found.id,
        }
    }
}

impl Store {
    /// Oldest first. `after` is the last id of the page before, which may be of any kind.
    pub async fn review_queue(&self, after: Option<&str>, limit: usize) -> Result<Vec<ReviewItem>> {
        let after = serial(after.unwrap_or_default());
        let rows = self.oldest(Status::ManualReview, after, limit).await?;
        let first = format!("{DISCREPANCY_PREFIX}{after}");
        let discrepancies = self.open_discrepancies(&first, limit).await?;

        let rows = rows.into_iter().map(Box::new).map(ReviewItem::Operation);
        let discrepancies = discrepancies.into_iter().map(Box::new);
        let mut items: Vec<_> = (rows.chain(discrepancies.map(ReviewItem::Discrepancy))).collect();
        items.sort_by(|a, b| serial(a.id()).cmp(serial(b.id())));
        items.truncate(limit);
        Ok(items)
    }

    /// The oldest payments and refunds that have an unresolved `status` and a serial above `after`.
    pub async fn oldest(
        &self,
        status: Status,
        after: &str,
        limit: usize,
    ) -> Result<Vec<Operation>> {
        let condition = format!(
            "{} AND id > $2 AND id < $3 ORDER BY status, id LIMIT $4",
            unpaid_status(&self.pool.dialect().probes_for("$1"))
        );
        let mut rows = Vec::new();
        for prefix in [Kind::Charge, Kind::Refund].map(Kind::id_prefix) {
            let values = [
                <&str>::from(status).into(),
                format!("{prefix}{after}").into(),
                format!("{prefix}~").into(),
                limit.into(),
            ];
            rows.extend(self.all_where(&condition, values).await?);
        }
        rows.sort_by(|a, b| serial(&a.id).cmp(serial(&b.id)));
        rows.truncate(limit);
        Ok(rows)
    }
}

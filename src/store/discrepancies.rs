//! Disagreements between a gateway's books and ours.

use super::{Result, Row, Store, Value, connection::Connection, query};
use crate::domain::{Discrepancy, Time};

const COLUMNS: &str = "id, gateway, kind, subject, operation_id, detail, created_at,
    resolved_at, resolved_by, note,
    (SELECT coalesce(payment_id, id) FROM operations WHERE id = operation_id) AS payment_id";

pub struct StoredDiscrepancy {
    pub found: Discrepancy,
    /// The payment concerned, or that of the refund concerned.
    pub payment_id: Option<String>,
    pub resolution: Option<Resolution>,
}

pub struct Resolution {
    pub at: Time,
    pub by: String,
    pub note: String,
}

/// A finding that is already stored, even as resolved, is not stored again.
pub(super) async fn insert(connection: &mut Connection, found: &Discrepancy) -> Result<()> {
    let insert = "INSERT INTO discrepancies
                  (id, gateway, kind, subject, operation_id, detail, created_at)
                  VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING";
    let values = [
        (&found.id).into(),
        (&found.gateway).into(),
        <&str>::from(found.kind).into(),
        (&found.subject).into(),
        found.operation_id.as_deref().into(),
        (&found.detail).into(),
        found.created_at.into(),
    ];
    connection.run(&query(insert, values)).await.map(drop)
}

impl Store {
    pub async fn open_discrepancy_count(&self) -> Result<i64> {
        let select = "SELECT count(*) AS count FROM discrepancies WHERE resolved_at IS NULL";
        self.read(query(select, [])).await?[0].get("count")
    }

    pub async fn discrepancy(&self, id: &str) -> Result<Option<StoredDiscrepancy>> {
        Ok(self.discrepancies("id = $1", [id.into()]).await?.pop())
    }

    /// Those with an id above `after`, oldest first.
    pub(super) async fn open_discrepancies(
        &self,
        after: &str,
        limit: usize,
    ) -> Result<Vec<StoredDiscrepancy>> {
        let open = "resolved_at IS NULL AND id > $1 ORDER BY id LIMIT $2";
        self.discrepancies(open, [after.into(), limit.into()]).await
    }

    /// Those of one payment or refund, resolved ones too.
    pub async fn discrepancies_about(
        &self,
        operation_id: &str,
        limit: usize,
    ) -> Result<Vec<StoredDiscrepancy>> {
        let values = [operation_id.into(), limit.into()];
        self.discrepancies("operation_id = $1 LIMIT $2", values)
            .await
    }

    /// Whether this call closed it. Of two at once, one does.
    pub async fn close_discrepancy(&self, id: &str, resolution: &Resolution) -> Result<bool> {
        let update = "UPDATE discrepancies SET resolved_at = $2, resolved_by = $3, note = $4
                      WHERE id = $1 AND resolved_at IS NULL RETURNING id";
        let Resolution { at, by, note } = resolution;
        let values = [id.into(), (*at).into(), by.into(), note.into()];
        Ok(!self.write(query(update, values)).await?.is_empty())
    }

    async fn discrepancies<const N: usize>(
        &self,
        condition: &str,
        values: [Value<'_>; N],
    ) -> Result<Vec<StoredDiscrepancy>> {
        let select = format!("SELECT {COLUMNS} FROM discrepancies WHERE {condition}");
        let rows = self.read(query(select, values)).await?;
        rows.iter().map(read_discrepancy).collect()
    }
}

fn read_discrepancy(row: &Row) -> Result<StoredDiscrepancy> {
    let resolution = |at| -> Result<Resolution> {
        let (by, note) = (row.get("resolved_by")?, row.get("note")?);
        Ok(Resolution { at, by, note })
    };
    Ok(StoredDiscrepancy {
        found: Discrepancy {
            id: row.get("id")?,
            gateway: row.get("gateway")?,
            kind: row.named("kind")?,
            subject: row.get("subject")?,
            operation_id: row.optional("operation_id")?,
            detail: row.get("detail")?,
            created_at: row.get("created_at")?,
        },
        payment_id: row.optional("payment_id")?,
        resolution: row.optional("resolved_at")?.map(resolution).transpose()?,
    })
}

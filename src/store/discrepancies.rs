//! Disagreements between a gateway's books and ours.

use super::{
    Result, Store,
    connection::{Connection, query},
};
use crate::domain::Discrepancy;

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
}

//! Lookups that gateways' notices ask for. An operation has one row here however many notices name
//! it, and the row rests after each lookup, so a flood of notices causes few lookups.

use super::{Claim, Result, Store, Work, query};
use crate::domain::Time;

/// How a notice names a payment or refund.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Id(String),
    /// The gateway's own reference.
    Reference(String),
}

pub struct Notice {
    pub operation_id: String,
    /// Lookups that have failed since the last one that got through.
    pub rounds: u32,
}

impl Store {
    /// Makes what `subject` names due for a lookup. Anything that is not this gateway's is ignored.
    pub async fn note_notice(&self, gateway: &str, subject: &Subject, now: Time) -> Result<()> {
        let (column, name) = match subject {
            Subject::Id(id) => ("id", id),
            Subject::Reference(reference) => ("pg_ref", reference),
        };
        if name.contains('\0') {
            return Ok(());
        }
        // Reading first keeps strangers' notices, and repeats, away from the writer.
        let wanted = format!(
            "SELECT id FROM operations WHERE {column} = $1 AND gateway = $2 AND NOT EXISTS
             (SELECT 1 FROM notices WHERE operation_id = operations.id AND state = 'WANTED') LIMIT 20"
        );
        for row in self
            .read(query(wanted, [name.into(), gateway.into()]))
            .await?
        {
            let upsert = "INSERT INTO notices (operation_id, gateway, state, due_at)
                          VALUES ($1, $2, 'WANTED', $3)
                          ON CONFLICT (operation_id) DO UPDATE SET state = 'WANTED'";
            let id: String = row.get("id")?;
            let upsert = query(upsert, [id.into(), gateway.into(), now.into()]);
            self.write_as(Work::New, upsert).await?;
        }
        Ok(())
    }

    pub async fn claim_notices(&self, gateway: &str, claim: Claim) -> Result<Vec<Notice>> {
        let due = |state: &str, limit: &str| {
            self.pool.dialect().among_unlocked(&format!(
                "SELECT operation_id FROM notices
                 WHERE gateway = $1 AND due_at <= $2 AND state {state} ORDER BY due_at LIMIT {limit}"
            ))
        };
        let rested = format!(
            "DELETE FROM notices WHERE operation_id {}",
            due("= 'DONE'", "5000")
        );
        self.write_ahead(query(rested, [gateway.into(), claim.now.into()]))
            .await?;
        let update = format!(
            "UPDATE notices SET state = 'LOOKING', due_at = $4 WHERE operation_id {}
             RETURNING operation_id, rounds",
            due("<> 'DONE'", "$3")
        );
        let values = [
            gateway.into(),
            claim.now.into(),
            claim.limit.into(),
            claim.lease_until.into(),
        ];
        let rows = self.write_ahead(query(update, values)).await?;
        (rows.iter())
            .map(|row| {
                Ok(Notice {
                    operation_id: row.get("operation_id")?,
                    rounds: row.get("rounds")?,
                })
            })
            .collect()
    }

    /// A notice that came during the lookup stays wanted: it may tell of something newer.
    pub async fn finish_notice(&self, id: &str, rest_until: Time) -> Result<()> {
        let update = "UPDATE notices SET due_at = $2, rounds = 0,
                      state = CASE state WHEN 'LOOKING' THEN 'DONE' ELSE state END
                      WHERE operation_id = $1";
        self.write(query(update, [id.into(), rest_until.into()]))
            .await
            .map(drop)
    }

    pub async fn postpone_notice(&self, id: &str, until: Time) -> Result<()> {
        let update = "UPDATE notices SET due_at = $2, rounds = rounds + 1 WHERE operation_id = $1";
        self.write(query(update, [id.into(), until.into()]))
            .await
            .map(drop)
    }
}

//! Lookups that gateways' webhooks ("notices") ask for. An operation has one row here however many
//! name it. A webhook overtakes the row's lookup or backoff, but only after a rest, so a flood of them
//! causes few lookups.

use std::time::Duration;

use super::{claims::Claim, database::Database, error::Result, query::Params, row::row_struct};
use crate::{clock, domain::Time};

const REST: Duration = Duration::from_secs(2);

/// How a notice names a payment or refund.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    Id(String),
    /// The gateway's own reference.
    Reference(String),
    /// The adapter's memo on a charge that waits, or has waited.
    Memo(String),
}

row_struct! {
    pub struct Notice {
        pub operation_id: String,
        /// Since the last webhook.
        pub failed_lookups: u32,
        /// The fencing token. A lookup that a webhook or a later claim has overtaken changes nothing.
        pub lease_until: Time,
    }
}

row_struct! {
    pub struct Named {
        pub id: String,
        /// 1 if it is due for a lookup already.
        pub wanted: usize,
    }
}

/// Makes each of these operations due for a lookup.
pub async fn want_lookups(database: Database, ids: Vec<String>) -> Result<Vec<Result<()>>> {
    let upsert = format!(
        "INSERT INTO notices (operation_id, gateway, state, due_at)
         SELECT id, gateway, 'WANTED', $2 FROM operations WHERE id {} ORDER BY id
         ON CONFLICT (operation_id) DO UPDATE SET state = 'WANTED', failed_lookups = 0,
         due_at = CASE WHEN notices.due_at < $3 THEN notices.due_at ELSE $3 END",
        database.dialect().in_list("$1")
    );
    let now = clock::now();
    let params: Params = &[&&*ids, &now, &(now + REST)];
    database.execute(&upsert, params).await?;
    Ok(vec![Ok(()); ids.len()])
}

impl Database {
    /// Reading first keeps strangers and repeats from writing to the table.
    pub(super) async fn named_by_notice(
        &self,
        gateway: &str,
        subject: &Subject,
    ) -> Result<Vec<Named>> {
        let (column, name) = match subject {
            Subject::Id(id) => ("id", id),
            Subject::Reference(reference) => ("pg_ref", reference),
            Subject::Memo(memo) => ("expires_at IS NOT NULL AND memo", memo),
        };
        if name.contains('\0') {
            return Ok(Vec::new());
        }
        let select = format!(
            "SELECT id, (SELECT count(*) FROM notices
                         WHERE operation_id = operations.id AND state = 'WANTED') AS wanted
             FROM operations WHERE {column} = $1 AND gateway = $2 ORDER BY wanted LIMIT 20"
        );
        self.read(&select, &[name, &gateway]).await
    }

    pub async fn claim_notices(&self, gateway: &str, claim: Claim) -> Result<Vec<Notice>> {
        let due = |state: &str, limit: &str| {
            self.dialect().among_unlocked(&format!(
                "SELECT operation_id FROM notices
                 WHERE gateway = $1 AND due_at <= $2 AND state {state} ORDER BY due_at LIMIT {limit}"
            ))
        };
        let rested = format!(
            "DELETE FROM notices WHERE operation_id {}",
            due("= 'DONE'", "5000")
        );
        self.execute(&rested, &[&gateway, &claim.now]).await?;
        let update = format!(
            "UPDATE notices SET state = 'LOOKING', due_at = $4 WHERE operation_id {}
             RETURNING operation_id, failed_lookups, due_at AS lease_until",
            due("<> 'DONE'", "$3")
        );
        let params: Params = &[&gateway, &claim.now, &claim.limit, &claim.lease_until];
        self.write(&update, params).await
    }

    pub async fn finish_notices(&self, done: &[Notice]) -> Result<()> {
        let update = format!(
            "UPDATE notices SET state = 'DONE', due_at = $3
             WHERE operation_id {} AND state = 'LOOKING' AND operation_id || due_at {}",
            self.dialect().in_list("$1"),
            self.dialect().in_list("$2")
        );
        let claim = |it: &Notice| format!("{}{}", it.operation_id, it.lease_until.0);
        let (ids, claims): (Vec<_>, Vec<_>) =
            (done.iter().map(|it| (it.operation_id.clone(), claim(it)))).unzip();
        self.execute(&update, &[&&*ids, &&*claims, &(clock::now() + REST)])
            .await
    }

    pub async fn postpone_notice(&self, notice: &Notice, until: Time) -> Result<()> {
        let update = "UPDATE notices SET due_at = $3, failed_lookups = failed_lookups + 1
                      WHERE operation_id = $1 AND state = 'LOOKING' AND due_at = $2";
        self.execute(update, &[&notice.operation_id, &notice.lease_until, &until])
            .await
    }
}

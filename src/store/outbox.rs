//! Events on their way out. They are written with the change that they tell of.

use std::time::Duration;

use super::{claims::Claim, database::Database, error::Result, query::Params, row::row_struct};
use crate::domain::{EVENT_PREFIX, Kind, Time, first_id_at, serial};

const EVENT: &str = "id, payment_id, order_id, gateway, body, attempts";
const POSTPONED: &str = "id > $1 AND due_at > $2 AND attempts > 0";
/// Few enough that payments do not notice the write lock.
const FORWARD_BATCH: usize = 1000;

row_struct! {
    pub struct OutboxEvent {
        pub id: String,
        pub payment_id: String,
        pub order_id: String,
        pub gateway: String,
        pub body: String,
        /// Attempts that have failed so far.
        pub attempts: u32,
    }
}

row_struct! {
    pub struct WaitingEvent {
        pub id: String,
        pub created_at: Time,
    }
}

/// Which events count as waiting for a retry that is far off.
pub struct Postponed {
    pub made_after: Time,
    pub due_after: Time,
}

impl Postponed {
    fn first_id(&self) -> String {
        let of_a_payment = first_id_at(Kind::Charge, self.made_after);
        format!("{EVENT_PREFIX}{}", serial(&of_a_payment))
    }
}

impl Database {
    pub async fn claim_events(&self, claim: Claim) -> Result<Vec<OutboxEvent>> {
        let due = "due_at <= $1 ORDER BY due_at";
        self.claim("events", due, EVENT, claim, &[]).await
    }

    /// Reads events without claiming them.
    pub async fn events(&self, ids: &[String]) -> Result<Vec<OutboxEvent>> {
        let listed = self.dialect().in_list("$1");
        let select = format!("SELECT {EVENT} FROM events WHERE id {listed}");
        self.read(&select, &[&ids]).await
    }

    pub async fn newest_postponed(&self, of: Postponed, limit: usize) -> Result<Vec<WaitingEvent>> {
        let select = format!(
            "SELECT id, created_at FROM events WHERE {POSTPONED} ORDER BY id DESC LIMIT $3"
        );
        self.read(&select, &[&of.first_id(), &of.due_after, &limit])
            .await
    }

    /// Makes a batch with ids above `after` due, and returns their ids. Each gets its last attempt
    /// back, so one that fails again is no nearer to the end of its schedule.
    pub async fn bring_forward(
        &self,
        which: Postponed,
        after: Option<String>,
        now: Time,
    ) -> Result<Vec<String>> {
        let batch = format!("SELECT id FROM events WHERE {POSTPONED} ORDER BY id LIMIT $3");
        let update = format!(
            "UPDATE events SET due_at = $4, attempts = attempts - 1 WHERE id {} RETURNING id",
            self.dialect().among_unlocked(&batch)
        );
        let after = after.unwrap_or_else(|| which.first_id());
        let params: Params = &[&after, &which.due_after, &FORWARD_BATCH, &now];
        self.write(&update, params).await
    }

    pub async fn forget_delivered(&self, ids: &[String]) -> Result<()> {
        let listed = self.dialect().in_list("$1");
        let delete = format!("DELETE FROM events WHERE id {listed}");
        self.execute(&delete, &[&ids]).await
    }

    /// `retry` is the earliest time, and the most jitter that each event adds to it. Without it, the
    /// events wait for an operator. Two attempts that overlap, as after a lease has run out, count as
    /// one, and the longer of their waits holds.
    pub async fn note_undelivered(
        &self,
        ids: &[String],
        earlier_attempts: u32,
        cause: &str,
        retry: Option<(Time, Duration)>,
    ) -> Result<()> {
        let dialect = self.dialect();
        let update = format!(
            "UPDATE events SET attempts = $5 + 1, last_error = $2, due_at = $3 + {}
             WHERE id {} AND (attempts = $5 OR (attempts = $5 + 1 AND due_at < $3))",
            dialect.pick("floor(random() * $4)::bigint", "abs(random() % $4)"),
            dialect.in_list("$1")
        );
        let (earliest, jitter) = retry.unzip();
        let choices = jitter.unwrap_or_default().as_millis() as usize + 1;
        let params: Params = &[
            &ids,
            &cause,
            &earliest,
            &choices,
            &(earlier_attempts as usize),
        ];
        self.execute(&update, params).await
    }
}

//! The part that charges and refunds share: from a committed row, through the gateway, to the
//! commit of the result.

use super::Payments;
use crate::{
    domain::{Actor, Books, Evidence, Operation, PaymentMethod, Reason, Status},
    gateway::Call,
    logging::story,
    store::{Cleared, Committed},
};

/// Why a sender stops before the call that moves the money.
enum Halt {
    Learnt(Evidence),
    /// The row, which somebody else has settled or is sending.
    Overtaken(Box<Operation>),
}

impl Payments {
    /// Sends the operation that `committed` has just made.
    pub(super) async fn send_new(
        &self,
        call: Call<'_>,
        slot: impl Send,
        committed: &Committed,
        id: &str,
        method: &PaymentMethod,
    ) -> Operation {
        match committed.cleared(id, call.sender) {
            Some(cleared) => self.send(call, slot, cleared, method, &Actor::Api).await,
            None => {
                let row = committed.operation(id);
                Box::pin(self.clear_and_send(call, slot, row, method, &Actor::Api)).await
            }
        }
    }

    pub(super) async fn clear_and_send(
        &self,
        mut call: Call<'_>,
        slot: impl Send,
        row: &Operation,
        method: &PaymentMethod,
        actor: &Actor,
    ) -> Operation {
        match self.clear(&mut call, row, method, actor).await {
            Ok(cleared) => self.send(call, slot, cleared, method, actor).await,
            Err(Halt::Overtaken(current)) => *current,
            Err(Halt::Learnt(evidence)) => {
                drop(slot);
                self.conclude(row, evidence, actor).await
            }
        }
    }

    /// Commits that the call may go out, with whatever the gateway had to hand out first.
    async fn clear(
        &self,
        call: &mut Call<'_>,
        row: &Operation,
        method: &PaymentMethod,
        actor: &Actor,
    ) -> Result<Cleared, Halt> {
        let permission = call.permission(row, method).await.map_err(Halt::Learnt)?;
        let id = row.id.clone();
        let clear = move |books: &mut Books| books.clear_to_send(&id, &permission);
        let (committed, ()) = self.apply(row, actor, clear).await.map_err(|error| {
            story!(warn, row, %error, "nothing is sent, because that could not be recorded first");
            Halt::Learnt(call.unsent())
        })?;
        let overtaken = || Halt::Overtaken(Box::new(committed.operation(&row.id).clone()));
        (committed.cleared(&row.id, call.sender)).ok_or_else(overtaken)
    }

    async fn send(
        &self,
        mut call: Call<'_>,
        slot: impl Send,
        cleared: Cleared,
        method: &PaymentMethod,
        actor: &Actor,
    ) -> Operation {
        let evidence = call.send(&cleared, method).await;
        drop(slot);
        self.conclude(&cleared, evidence, actor).await
    }

    /// What is not committed is not told: the caller hears `UNKNOWN`, whatever the gateway said.
    async fn conclude(&self, seen: &Operation, evidence: Evidence, actor: &Actor) -> Operation {
        let recorded = self.weigh(seen, &evidence, actor).await;
        recorded.unwrap_or_else(|error| {
            let (status, reason) = (Status::Unknown, Reason::NotRecorded);
            story!(error, seen, %status, %reason, %error, "the gateway's answer is not recorded");
            self.unrecorded.keep(&seen.id, evidence);
            Operation {
                status,
                reason: Some(reason),
                ..seen.clone()
            }
        })
    }
}

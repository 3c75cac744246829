//! How the sandbox handles a charge, a refund or an abort, faults included.

use std::collections::HashSet;
use std::time::Duration;

use tokio::sync::{Mutex, MutexGuard};

use super::fault::Fault;
use super::ledger::{Entry, Kind, Ledger, Terms, Verdict};

/// Between the default `slow_call` and the default `timeout`.
const SLOW: Duration = Duration::from_millis(1600);

pub(super) struct Instruction {
    pub key: String,
    pub terms: Terms,
    pub fault: Option<Fault>,
    /// On a refund: the charge's `pgRef`.
    pub charge_ref: Option<String>,
}

/// Every way in which a call ends without a plain answer.
pub(super) enum Mishap {
    Rejected(String),
    KeyReused,
    Unavailable,
    Silence,
    Reset,
}

pub(super) struct Books {
    ledger: Mutex<Ledger>,
    /// Keys whose first copy was failed on purpose, until their second arrives.
    failed_once: Mutex<HashSet<String>>,
}

impl Books {
    pub(super) fn new(ledger: Ledger) -> Self {
        Self {
            ledger: Mutex::new(ledger),
            failed_once: Mutex::default(),
        }
    }

    pub(super) async fn ledger(&self) -> Result<MutexGuard<'_, Ledger>, Mishap> {
        let ledger = self.ledger.lock().await;
        ledger
            .is_trustworthy()
            .then_some(ledger)
            .ok_or(Mishap::Unavailable)
    }

    pub(super) async fn execute(&self, instruction: Instruction) -> Result<Entry, Mishap> {
        let Instruction {
            key,
            terms,
            fault,
            charge_ref,
        } = instruction;
        let kind = terms.kind();
        if fault == Some(Fault::Slow) {
            tokio::time::sleep(SLOW).await;
        }

        let mut ledger = self.ledger().await?;
        match ledger.by_key(kind, &key) {
            Some(first) if first.terms == terms => return Ok(first.clone()),
            Some(_) => return Err(Mishap::KeyReused),
            None => {}
        }
        if let Some(fence) = ledger
            .by_id(kind, terms.id())
            .filter(|entry| entry.verdict == Verdict::Aborted)
        {
            return Ok(fence.clone());
        }

        let declined = |code: &str| Verdict::Declined {
            code: code.to_owned(),
        };
        let objection = charge_ref.and_then(|pg_ref| ledger.objection_to_refund(&terms, &pg_ref));
        let verdict = match (fault, objection) {
            (_, Some(code)) => declined(code),
            (Some(Fault::Decline), None) => declined("DO_NOT_HONOR"),
            (Some(Fault::Reject), None) => {
                return Err(Mishap::Rejected("the token asks for a rejection".into()));
            }
            (Some(Fault::NeverKnows), None) => Verdict::Unknown,
            // A refund is owed and will be sent again, so only its first copy is lost.
            (Some(Fault::TimeoutLost), None)
                if kind == Kind::Charge || self.is_first_copy(&key).await =>
            {
                return Err(Mishap::Silence);
            }
            (Some(Fault::Flaky), None) if self.is_first_copy(&key).await => {
                return Err(Mishap::Unavailable);
            }
            (
                None
                | Some(
                    Fault::Slow
                    | Fault::TimeoutPaid
                    | Fault::TimeoutLost
                    | Fault::Flaky
                    | Fault::ResetPaid,
                ),
                None,
            ) => Verdict::Moved {
                pg_ref: format!("sbx_{}", uuid::Uuid::new_v4().simple()),
            },
        };
        let entry = ledger
            .append(Some(key), terms, verdict)
            .await
            .map_err(unwritable)?;

        if fault == Some(Fault::TimeoutPaid) {
            Err(Mishap::Silence)
        } else if fault == Some(Fault::ResetPaid) {
            Err(Mishap::Reset)
        } else {
            Ok(entry)
        }
    }

    /// What became of the charge. If it has not arrived, it now never can.
    pub(super) async fn abort(&self, payment_id: String) -> Result<Entry, Mishap> {
        let mut ledger = self.ledger().await?;
        if let Some(charge) = ledger.by_id(Kind::Charge, &payment_id) {
            return Ok(charge.clone());
        }
        let terms = Terms {
            payment_id,
            ..Terms::default()
        };
        ledger
            .append(None, terms, Verdict::Aborted)
            .await
            .map_err(unwritable)
    }

    async fn is_first_copy(&self, key: &str) -> bool {
        let mut failed_once = self.failed_once.lock().await;
        !failed_once.remove(key) && failed_once.insert(key.to_owned())
    }
}

fn unwritable(error: std::io::Error) -> Mishap {
    tracing::error!(%error, "the sandbox cannot write its ledger and answers 503 until it is restarted");
    Mishap::Unavailable
}

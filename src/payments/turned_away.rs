//! A request that finds the bulkhead full may be a repeat, which is owed its answer all the same.
//! An overload brings thousands a second and few are, so one query at a time asks for them all.
//! A query for each would take the connections that reads and other gateways need.

use std::{sync::Arc, time::Duration};

use tokio::sync::{mpsc, oneshot};

use super::Payments;
use crate::{
    domain::{Kind, Operation},
    store::StoreError,
};

const QUEUE: usize = 4096;
const BETWEEN_QUERIES: Duration = Duration::from_millis(10);

pub struct TurnedAway(mpsc::Sender<Question>);

/// An idempotency key, and whom to tell whether any row has it.
pub type Question = (String, oneshot::Sender<Result<bool, StoreError>>);

impl TurnedAway {
    pub fn new() -> (TurnedAway, mpsc::Receiver<Question>) {
        let (sender, questions) = mpsc::channel(QUEUE);
        (TurnedAway(sender), questions)
    }
}

impl Payments {
    /// The payment that has the key of a request which cannot be carried out now.
    pub(super) async fn made_earlier(&self, key: &str) -> Result<Option<Operation>, StoreError> {
        let (answer, is_in_use) = oneshot::channel();
        let asked = self.turned_away.0.try_send((key.to_owned(), answer));
        asked.map_err(|_| StoreError::QueueFull)?;
        let found = async {
            match is_in_use.await.unwrap_or(Err(StoreError::Closed))? {
                true => self.store.by_key(Kind::Charge, key).await,
                false => Ok(None),
            }
        };
        self.store.in_time(found).await
    }

    pub(super) async fn check_keys(self: Arc<Self>, mut questions: mpsc::Receiver<Question>) {
        let mut taken = Vec::new();
        while questions.recv_many(&mut taken, QUEUE).await > 0 {
            let (keys, answers): (Vec<_>, Vec<_>) = taken.drain(..).unzip();
            let in_use = self.store.keys_in_use(&keys).await.map_err(Arc::new);
            for (key, answer) in keys.iter().zip(answers) {
                let _ = answer.send(match &in_use {
                    Ok(in_use) => Ok(in_use.contains(key)),
                    Err(error) => Err(StoreError::Shared(error.clone())),
                });
            }
            tokio::time::sleep(BETWEEN_QUERIES).await;
        }
    }
}

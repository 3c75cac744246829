//! Lets one task at a time go for a payment's row lock, so that a crowd waiting for one payment
//! waits here and not on the pool's connections.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Weak},
};

use tokio::sync::OwnedMutexGuard;

type Turn = tokio::sync::Mutex<()>;

#[derive(Default)]
pub struct Turns(Mutex<HashMap<String, Weak<Turn>>>);

impl Turns {
    pub async fn wait_for(&self, payment_id: &str) -> OwnedMutexGuard<()> {
        self.turn(payment_id).lock_owned().await
    }

    /// How many have the turn or are waiting for it.
    pub fn crowd_at(&self, payment_id: &str) -> usize {
        let turns = self.0.lock().expect("nothing panics under this lock");
        turns.get(payment_id).map_or(0, Weak::strong_count)
    }

    fn turn(&self, payment_id: &str) -> Arc<Turn> {
        let mut turns = self.0.lock().expect("nothing panics under this lock");
        if let Some(turn) = turns.get(payment_id).and_then(Weak::upgrade) {
            return turn;
        }
        // Sweeping only when the map would otherwise grow keeps the cost constant.
        if turns.len() == turns.capacity() {
            turns.retain(|_, turn| turn.strong_count() > 0);
        }
        let turn = Arc::new(Turn::default());
        turns.insert(payment_id.to_owned(), Arc::downgrade(&turn));
        turn
    }
}

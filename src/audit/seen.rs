use std::collections::BTreeSet;

use sha2::{Digest, Sha256};

/// A set of texts, at 16 bytes each however long they are. It is all that an audit keeps of a
/// transaction.
#[derive(Default)]
pub struct Seen(BTreeSet<[u8; 16]>);

impl Seen {
    /// Whether `text` is new.
    pub fn insert(&mut self, text: &str) -> bool {
        self.0.insert(digest(text))
    }

    pub fn contains(&self, text: &str) -> bool {
        self.0.contains(&digest(text))
    }
}

fn digest(text: &str) -> [u8; 16] {
    let whole = Sha256::digest(text);
    *whole.first_chunk().expect("SHA-256 gives 32 bytes")
}

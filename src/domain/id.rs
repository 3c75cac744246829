//! Ids sort by creation time, so the primary key also serves lists and time ranges.

use std::sync::atomic::{AtomicU16, Ordering};

use uuid::{Builder, Uuid};

use super::{Kind, Time};

const LAST_MILLISECOND: i64 = (1 << 48) - 1;

/// `prefix` followed by a version 7 UUID as 32 hex digits.
pub fn new_id(prefix: &str, now: Time) -> String {
    // Keeps the ids of one millisecond in order.
    static SEQUENCE: AtomicU16 = AtomicU16::new(0);
    let mut tail = [0; 10];
    tail[..2].copy_from_slice(&SEQUENCE.fetch_add(1, Ordering::Relaxed).to_be_bytes());
    tail[2..].copy_from_slice(&Uuid::new_v4().as_bytes()[8..]);
    let uuid = Builder::from_unix_timestamp_millis(now.0 as u64, &tail).into_uuid();
    format!("{prefix}{}", uuid.simple())
}

/// Sorts before every id of this kind made at `time` or later, and after all earlier ones.
pub fn first_id_at(kind: Kind, time: Time) -> String {
    let millisecond = time.0.clamp(0, LAST_MILLISECOND);
    format!("{}{millisecond:012x}", kind.id_prefix())
}

/// What `text` names, if it has the form of one of our ids.
pub fn kind_of_id(text: &str) -> Option<Kind> {
    let has_prefix = |kind: &Kind| serial_of(kind.id_prefix(), text).is_some();
    [Kind::Charge, Kind::Refund].into_iter().find(has_prefix)
}

/// An id without its prefix. By this, ids of different kinds sort by time too.
pub fn serial(id: &str) -> &str {
    id.split_once('_').map_or(id, |(_, digits)| digits)
}

/// The serial of `text`, if it has the form of an id with this prefix.
pub fn serial_of<'a>(prefix: &str, text: &'a str) -> Option<&'a str> {
    text.strip_prefix(prefix)
        .filter(|hex| hex.len() == 32 && hex.bytes().all(|b| b.is_ascii_hexdigit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_lies_between_the_bounds_of_its_millisecond() {
        let now = Time(1_800_000_000_000);
        let id = new_id(Kind::Refund.id_prefix(), now);
        assert_eq!(kind_of_id(&id), Some(Kind::Refund));
        assert!(first_id_at(Kind::Refund, now) < id);
        assert!(id < first_id_at(Kind::Refund, Time(now.0 + 1)));
    }
}

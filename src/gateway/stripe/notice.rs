//! Stripe's webhook events: the signature, and what an event is about.

use hmac::{Hmac, KeyInit, Mac};
use serde::Deserialize;
use sha2::Sha256;

use super::objects::{Link, Metadata};
use crate::{
    domain::{Kind, Time},
    gateway::BadSignature,
    store::Subject,
};

const TOLERANCE_SECONDS: u64 = 300;

/// While a secret is being replaced the header has a `v1` for each, and one match is enough.
pub fn verify(secret: &str, header: &str, body: &[u8], now: Time) -> Result<(), BadSignature> {
    let values = |name| {
        let items = header
            .split(',')
            .filter_map(|item| item.trim().split_once('='));
        items
            .filter(move |(key, _)| *key == name)
            .map(|(_, value)| value)
    };
    let stamp = values("t").next().unwrap_or_default();
    let Ok(signed_at) = stamp.parse::<i64>() else {
        return Err(BadSignature(
            "Stripe-Signature is missing, or has no timestamp",
        ));
    };
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("HMAC takes any key");
    let mac = mac.chain_update(stamp).chain_update(".").chain_update(body);
    let mut signatures = values("v1").filter_map(|text| hex::decode(text).ok());
    if !signatures.any(|signature| mac.clone().verify_slice(&signature).is_ok()) {
        return Err(BadSignature(
            "Stripe-Signature does not match the body and webhook_secret",
        ));
    }
    if signed_at.abs_diff(now.0 / 1000) > TOLERANCE_SECONDS {
        return Err(BadSignature(
            "Stripe-Signature is more than five minutes from our clock",
        ));
    }
    Ok(())
}

#[derive(Deserialize)]
struct Event {
    data: Data,
}

#[derive(Deserialize)]
struct Data {
    object: Object,
}

/// An intent, or a charge, refund or dispute of one.
#[derive(Deserialize)]
struct Object {
    id: Option<String>,
    payment_intent: Option<Link>,
    metadata: Option<Metadata>,
}

pub fn subjects(body: &[u8]) -> Vec<Subject> {
    let Ok(Event {
        data: Data { object },
    }) = serde_json::from_slice(body)
    else {
        return Vec::new();
    };
    let metadata = object.metadata.unwrap_or_default();
    match metadata.our_id(Kind::Refund) {
        Some(id) => vec![Subject::Id(id.to_owned())],
        None => {
            let intent = object.payment_intent.map(|intent| intent.id().to_owned());
            object
                .id
                .into_iter()
                .chain(intent)
                .map(Subject::Reference)
                .collect()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BODY: &[u8] = br#"{"id":"evt_1","object":"event"}"#;
    /// As OpenSSL computes it for `whsec_test` at 1700000000.
    const SIGNATURE: &str = "4c15fb2a43f93ef61eaa3e0893866d57cad9cad4223242cfb96f362480cb4021";

    fn passes(header: &str, body: &[u8], seconds_later: i64) -> bool {
        let now = Time((1_700_000_000 + seconds_later) * 1000);
        verify("whsec_test", &header.replace("SIG", SIGNATURE), body, now).is_ok()
    }

    #[test]
    fn one_good_v1_among_other_items_is_enough() {
        assert!(passes("t=1700000000,v1=SIG", BODY, 0));
        assert!(passes(
            "t=1700000000, v1=00ff, v0=x, v1=SIG, secret=y",
            BODY,
            300
        ));
    }

    #[test]
    fn a_signature_holds_only_for_its_body_scheme_and_time() {
        assert!(!passes("t=1700000000,v1=SIG", b"{}", 0));
        assert!(!passes("t=1700000000,v1=SIG", BODY, 301));
        assert!(!passes("t=1700000000,v1=SIG", BODY, -301));
        for header in [
            "",
            "v1=SIG",
            "t=1700000001,v1=SIG",
            "t=1700000000,v0=SIG",
            "t=1700000000,v1=",
            "t=1700000000,v1=4c15",
        ] {
            assert!(!passes(header, BODY, 0), "{header}");
        }
    }
}

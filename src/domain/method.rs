use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

/// The `paymentMethod` of a request. It can hold a billing key, so it has neither `Debug` nor
/// `Serialize`, and only its fingerprint is stored.
#[derive(Default)]
pub struct PaymentMethod(Map<String, Value>);

impl PaymentMethod {
    pub fn new(mut fields: Map<String, Value>) -> PaymentMethod {
        // Many JSON writers send `null` for what they mean to leave out.
        fields.retain(|_, value| !value.is_null());
        fields.values_mut().for_each(Value::sort_all_objects);
        fields.sort_keys();
        PaymentMethod(fields)
    }

    /// For the request to the gateway, and for nothing else.
    pub fn expose(&self) -> &Map<String, Value> {
        &self.0
    }

    /// Reads it in a gateway's shape. The error names the field, and never quotes a value.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, String> {
        serde_path_to_error::deserialize(&self.0).map_err(|error| {
            let cause = error.inner().to_string();
            if cause.starts_with("missing field") || cause.starts_with("unknown field") {
                format!("paymentMethod: {cause}")
            } else {
                format!("paymentMethod.{} has the wrong type", error.path())
            }
        })
    }

    /// Recognises a repeat. The payment's id is the salt, so equal methods cannot be linked.
    pub fn fingerprint(&self, payment_id: &str) -> Option<String> {
        if self.0.is_empty() {
            return None;
        }
        let json = serde_json::to_vec(&self.0).expect("a JSON map can be written");
        let digest = Sha256::new().chain_update(payment_id).chain_update(json);
        Some(hex::encode(&digest.finalize()[..16]))
    }

    pub fn holds_card_number(&self) -> bool {
        self.0.values().any(holds_card_number)
    }
}

fn holds_card_number(value: &Value) -> bool {
    match value {
        Value::String(text) => is_card_number(text),
        Value::Number(number) => is_card_number(&number.to_string()),
        Value::Array(items) => items.iter().any(holds_card_number),
        Value::Object(fields) => fields.values().any(holds_card_number),
        Value::Null | Value::Bool(_) => false,
    }
}

/// 13 to 19 digits, however they are grouped, that pass the Luhn check.
fn is_card_number(text: &str) -> bool {
    let typed = text
        .chars()
        .filter(|c| !c.is_whitespace() && !"-.".contains(*c));
    let Some(digits) = typed.map(|c| c.to_digit(10)).collect::<Option<Vec<_>>>() else {
        return false;
    };
    let weigh = |(place, digit): (usize, &u32)| match place % 2 {
        0 => *digit,
        _ => digit * 2 % 10 + digit / 5,
    };
    // Timestamps and padded ids start with 0 or 1, and the card networks' numbers do not.
    (13..=19).contains(&digits.len())
        && digits[0] >= 2
        && digits.iter().rev().enumerate().map(weigh).sum::<u32>() % 10 == 0
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn method(value: Value) -> PaymentMethod {
        PaymentMethod::new(serde_json::from_value(value).unwrap())
    }

    #[test]
    fn card_numbers_are_found_however_they_are_written() {
        for number in [
            json!("4242424242424242"),
            json!("4242 4242 4242 4242"),
            json!("3782-822463-10005"),
            json!(5555555555554444_u64),
            json!({"card": ["4242424242424242"]}),
        ] {
            assert!(method(json!({"token": number})).holds_card_number());
        }
        for other in ["4242424242424241", "tok_4242424242424242", "1800000000001"] {
            assert!(!method(json!({"token": other})).holds_card_number());
        }
    }

    #[test]
    fn the_fingerprint_follows_values_and_the_payment() {
        let print = |value, id| method(value).fingerprint(id);
        let first = print(json!({"a": 1, "b": "x"}), "p");
        assert_eq!(first, print(json!({"b": "x", "c": null, "a": 1}), "p"));
        assert_ne!(first, print(json!({"a": 1, "b": "y"}), "p"));
        assert_ne!(first, print(json!({"a": 1, "b": "x"}), "q"));
    }
}

use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::{EnumString, VariantNames};

/// What a token makes the sandbox do.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, EnumString, VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(super) enum Fault {
    Decline,
    Reject,
    Slow,
    TimeoutPaid,
    TimeoutLost,
    Flaky,
    ResetPaid,
    NeverKnows,
}

impl Fault {
    /// Reads one of a payment method's tokens. The error does not repeat the value.
    pub(super) fn from_token(payment_method: &Value, field: &str) -> Result<Option<Self>, String> {
        let token = &payment_method[field];
        if token.is_null() {
            return Ok(None);
        }
        let fault = token.as_str().and_then(|name| name.parse().ok());
        fault.map(Some).ok_or_else(|| {
            let known = Self::VARIANTS.join(", ");
            format!("paymentMethod.{field} must be left out or be one of {known}")
        })
    }
}

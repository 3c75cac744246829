//! What each of Stripe's errors says about the money.

use serde::Deserialize;

use crate::{
    domain::{Failure, Reason},
    gateway::wire::Reply,
};

/// The code that a payment keeps after an error of Stripe's own.
pub const API_ERROR: &str = "api_error";
const CARD_ERROR: &str = "card_error";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    /// The request may have run, or may be running.
    Maybe,
    /// The same, and repeating it would only bring this answer again.
    Unclear,
    /// The charge has been refunded, perhaps by this same refund.
    AlreadyRefunded,
    RateLimited,
    Credentials,
    Declined,
    Invalid,
}

/// An error, or an intent's `last_payment_error`. It can hold secrets, so it has no `Debug`.
#[derive(Default, Deserialize)]
pub struct Error {
    r#type: Option<String>,
    code: Option<String>,
    decline_code: Option<String>,
    message: Option<String>,
}

impl Error {
    pub fn of(reply: &Reply) -> Error {
        #[derive(Deserialize)]
        struct Body {
            error: Error,
        }
        reply
            .json::<Body>()
            .map(|body| body.error)
            .unwrap_or_default()
    }

    /// Whether Stripe keeps what was asked for from this key. A proxy's refusal does not say that.
    pub fn is_hidden(reply: &Reply) -> bool {
        matches!(reply.status.as_u16(), 403 | 404) && Error::of(reply).r#type.is_some()
    }

    /// The error of a card's charge that failed.
    pub fn of_card(code: String, decline_code: Option<String>, message: Option<String>) -> Error {
        Error {
            r#type: Some(CARD_ERROR.to_owned()),
            code: Some(code),
            decline_code,
            message,
        }
    }

    /// The first row that fits counts.
    pub fn class(&self, status: u16) -> Class {
        match (status, self.r#type.as_deref(), self.code.as_deref()) {
            (..400 | 409 | 424 | 500.., _, _) | (_, None | Some(API_ERROR), _) => Class::Maybe,
            (_, _, Some("idempotency_key_in_use")) => Class::Maybe,
            (_, Some("idempotency_error"), _) => Class::Unclear,
            (_, _, Some("charge_already_refunded")) => Class::AlreadyRefunded,
            (
                _,
                _,
                Some(
                    "payment_intent_unexpected_state"
                    | "intent_invalid_state"
                    | "charge_already_captured"
                    | "approval_required",
                ),
            ) => Class::Unclear,
            (429, _, _) | (_, _, Some("rate_limit")) => Class::RateLimited,
            (401 | 403, _, _) => Class::Credentials,
            (_, _, Some(code)) if CREDENTIALS.contains(&code) => Class::Credentials,
            (_, Some(CARD_ERROR), _) => Class::Declined,
            (400 | 402, _, _) if self.needs_authentication() => Class::Declined,
            (402, _, Some(code)) if CHARGE_DECLINES.contains(&code) => Class::Declined,
            (_, _, Some(code)) if REFUND_DECLINES.contains(&code) => Class::Declined,
            (_, _, Some(code)) if HOLD_EXPIRED.contains(&code) => Class::Declined,
            // Stripe gave us the id, so this is the wrong account, and says nothing of the right one.
            (404, _, _) => Class::Unclear,
            (400, _, _) => Class::Invalid,
            _ => Class::Maybe,
        }
    }

    /// The most telling of its codes.
    pub fn code(&self) -> Option<String> {
        match self.r#type.as_deref() {
            Some(API_ERROR) => Some(API_ERROR.to_owned()),
            _ if self.needs_authentication() => self.code.clone().or(self.decline_code.clone()),
            _ => self
                .decline_code
                .clone()
                .or(self.code.clone())
                .or(self.r#type.clone()),
        }
    }

    pub fn decline(&self) -> Failure {
        let reason = if self.needs_authentication() {
            Reason::AuthenticationRequired
        } else {
            Reason::CardDeclined
        };
        // Stripe writes a card error's message for buyers, but for the one that our own
        // `error_on_requires_action` causes. Other messages can quote keys and ids.
        let is_for_buyers = self.r#type.as_deref() == Some(CARD_ERROR)
            && self.decline_code.as_deref() != Some("authentication_not_handled");
        Failure {
            message: self.message.clone().filter(|_| is_for_buyers),
            ..Failure::new(reason, self.code())
        }
    }

    fn needs_authentication(&self) -> bool {
        [&self.code, &self.decline_code]
            .into_iter()
            .flatten()
            .any(|code| AUTHENTICATION.contains(&code.as_str()))
    }
}

const CREDENTIALS: &[&str] = &[
    "api_key_expired",
    "livemode_mismatch",
    "secret_key_required",
    "testmode_charges_only",
];

const AUTHENTICATION: &[&str] = &[
    "authentication_required",
    "payment_intent_action_required",
    "payment_intent_authentication_failure",
];

const CHARGE_DECLINES: &[&str] = &[
    "card_decline_rate_limit_exceeded",
    "card_declined",
    "expired_card",
    "incorrect_cvc",
    "incorrect_number",
    "insufficient_funds",
    "payment_method_provider_decline",
    "processing_error",
];

pub const HOLD_EXPIRED: &[&str] = &[
    "capture_charge_authorization_expired",
    "charge_expired_for_capture",
];

const REFUND_DECLINES: &[&str] = &[
    "balance_insufficient",
    "charge_disputed",
    "charge_not_refundable",
    "refund_disputed_payment",
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_is_sorted_by_status_type_and_code_together() {
        const REQUEST: &str = "invalid_request_error";
        for (status, kind, code, class) in [
            (500, "card_error", "card_declined", Class::Maybe),
            (400, "api_error", "", Class::Maybe),
            (400, "", "", Class::Maybe),
            (403, "", "", Class::Maybe),
            (429, "", "", Class::Maybe),
            (302, REQUEST, "", Class::Maybe),
            (
                409,
                "idempotency_error",
                "idempotency_key_in_use",
                Class::Maybe,
            ),
            (402, REQUEST, "new_to_us", Class::Maybe),
            (400, "idempotency_error", "", Class::Unclear),
            (
                400,
                REQUEST,
                "payment_intent_unexpected_state",
                Class::Unclear,
            ),
            (403, REQUEST, "approval_required", Class::Unclear),
            (404, REQUEST, "resource_missing", Class::Unclear),
            (
                400,
                REQUEST,
                "charge_already_refunded",
                Class::AlreadyRefunded,
            ),
            (429, REQUEST, "lock_timeout", Class::RateLimited),
            (400, REQUEST, "rate_limit", Class::RateLimited),
            (401, REQUEST, "", Class::Credentials),
            (400, REQUEST, "testmode_charges_only", Class::Credentials),
            (402, "card_error", "new_to_us", Class::Declined),
            (402, REQUEST, "card_declined", Class::Declined),
            (400, REQUEST, "charge_disputed", Class::Declined),
            (402, REQUEST, "charge_expired_for_capture", Class::Declined),
            (400, REQUEST, "amount_too_small", Class::Invalid),
        ] {
            let given = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
            let error = Error {
                r#type: given(kind),
                code: given(code),
                ..Error::default()
            };
            assert_eq!(error.class(status), class, "{status} {kind} {code}");
        }
    }
}

//! Who may call what.

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, StatusCode, header::AUTHORIZATION, request::Parts},
};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use subtle::{Choice, ConstantTimeEq};

use super::{Problem, Shared};

/// Digests have one length, so comparing them tells nothing about a key's.
pub enum Keys {
    Only(Vec<[u8; 32]>),
    /// For `dev`.
    NoneNeeded,
}

impl Keys {
    pub fn new(keys: &[SecretString]) -> Keys {
        Keys::Only(keys.iter().map(|key| digest(key.expose_secret())).collect())
    }

    pub(super) fn admit(&self, key: Option<&str>) -> bool {
        match (self, key.map(digest)) {
            (Keys::NoneNeeded, _) => true,
            (Keys::Only(_), None) => false,
            (Keys::Only(known), Some(given)) => {
                let matches = known.iter().map(|known| known.ct_eq(&given));
                matches.fold(Choice::from(0), |any, one| any | one).into()
            }
        }
    }
}

fn digest(key: &str) -> [u8; 32] {
    Sha256::digest(key).into()
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, key) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| key.trim())
}

pub fn unauthorized(detail: &str) -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, "UNAUTHORIZED", detail)
}

/// A request from the shop's backend.
pub struct Shop;

impl FromRequestParts<Shared> for Shop {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, service: &Shared) -> Result<Shop, Problem> {
        match bearer(&parts.headers) {
            key if service.api_keys.admit(key) => Ok(Shop),
            None => Err(unauthorized(
                "Send an API key, as `Authorization: Bearer KEY`.",
            )),
            Some(_) => Err(unauthorized("That is not one of this service's API keys.")),
        }
    }
}

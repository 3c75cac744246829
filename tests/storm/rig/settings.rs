//! The service's settings: the defaults, but for waits short enough to run out many times.

use std::time::Duration;

use crate::api::{API_KEY, OPERATOR_KEY};
use crate::gateway::Gateway;
use crate::gateway::protocol::{Kind, NOTICE_SECRET};

/// The default number of inconclusive answers after which a row may go to review.
pub const MAX_LOOKUPS: u32 = 10;

/// Longer than any lease that these settings give.
pub const PAST_THE_LEASES: Duration = Duration::from_secs(6);

/// Each gateway's settings in a storm.
pub const HASTY: &str = r#"
connect_timeout = "400ms"
timeout = "600ms"
deadline = "1s"
retry = { initial_backoff = "20ms" }
breaker = { open_for = "300ms" }
"#;

#[derive(Clone, Copy, PartialEq)]
pub enum Release {
    /// It wrote format version 1, and refuses settings that came later.
    First,
    Current,
}

pub fn toml(
    database_url: &str,
    receiver_url: &str,
    gateways: &[Gateway],
    each_gateway: &str,
    release: Release,
) -> String {
    // As many retries as by default.
    let retry_schedule = ["500ms", "500ms", "1s", "1s", "2s", "2s", "3s", "5s", "5s"];
    let mut text = format!(
        r#"
log.format = "json"
database = {{ url = "{database_url}", timeout = "2s" }}
auth = {{ api_keys = ["{API_KEY}"], operator_keys = ["{OPERATOR_KEY}"] }}
payments.default_gateway = "main"

[reconciler]
interval = "100ms"
stale_after = "200ms"
backoff = "200ms"
max_backoff = "500ms"

[webhooks]
url = "{receiver_url}"
secret = "whsec_c3Rvcm0tc3Rvcm0tc3Rvcm0tc3Rvcm0tc3Rvcm0h"
timeout = "1s"
retry_schedule = {retry_schedule:?}
"#
    );
    for gateway in gateways {
        let profile = gateway.desk.profile;
        let (deduplicates, aborts) = (profile.deduplicates, profile.supports_abort);
        let (always, since_the_first) = match profile.kind {
            Kind::Generic => (
                format!("deduplicates = {deduplicates}\nsupports_abort = {aborts}"),
                format!("supports_capture = {aborts}"),
            ),
            Kind::Stripe => (
                format!("secret = \"sk_test_storm\"\nwebhook_secret = \"{NOTICE_SECRET}\""),
                String::new(),
            ),
            Kind::Toss => (
                "secret = \"test_sk_storm\"".to_owned(),
                "deposit_settles_after = \"500ms\"".to_owned(),
            ),
        };
        let (name, kind, url) = (profile.name, profile.kind, gateway.server.url());
        text += &format!(
            "\n[gateways.{name}]\nkind = \"{kind}\"\nbase_url = \"{url}\"\n{always}\n{each_gateway}\n"
        );
        if release == Release::Current {
            text += &format!("{since_the_first}\nrate_wait = \"300ms\"\n");
        }
    }
    text
}

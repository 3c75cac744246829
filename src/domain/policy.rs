use std::time::Duration;

use super::Operation;

/// The settings that the rules depend on.
pub struct Policy {
    pub stale_after: Duration,
    /// The wait after a given number of rounds that settled nothing.
    pub backoff: Box<dyn Fn(u32) -> Duration + Send + Sync>,
    pub max_backoff: Duration,
    pub max_attempts: u32,
    pub give_up_after: Duration,
    pub writes_events: bool,
    pub gateways: Vec<GatewayPolicy>,
}

pub struct GatewayPolicy {
    pub name: String,
    pub account: String,
    /// It takes one refund of a payment at a time.
    pub serial_refunds: bool,
}

impl Policy {
    pub fn gateway_of(&self, row: &Operation) -> Option<&GatewayPolicy> {
        (self.gateways.iter()).find(|it| row.is_of(&it.name, &it.account))
    }
}

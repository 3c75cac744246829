use std::time::Duration;

/// The settings that the rules depend on.
pub struct Policy {
    pub stale_after: Duration,
    /// The wait after a given number of rounds that settled nothing.
    pub backoff: Box<dyn Fn(u32) -> Duration + Send + Sync>,
    pub max_backoff: Duration,
    pub max_attempts: u32,
    pub give_up_after: Duration,
    pub writes_events: bool,
    /// Gateways that take one refund of a payment at a time.
    pub serial_refund_gateways: Vec<String>,
}

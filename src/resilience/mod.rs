//! Guards for calls to a service that may be slow or down.

mod aimd;
mod backoff;
mod breaker;
mod budget;
mod bulkhead;
mod keyed_mutex;
mod rolling;
mod slow_start;

pub use aimd::{Pacer, Urgency};
pub use backoff::Backoff;
pub use breaker::{Breaker, BreakerPolicy, BreakerState, Permit, Window};
pub use budget::RetryBudget;
pub use bulkhead::Bulkhead;
pub use keyed_mutex::{KeyedEntry, KeyedGuard, KeyedMutex};
pub use slow_start::SlowStart;

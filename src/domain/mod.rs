//! The rules about money, with no I/O and no clock.

mod books;
mod decide;
mod discrepancy;
mod evidence;
mod id;
mod journal;
mod method;
mod money;
mod operation;
mod policy;
#[cfg(test)]
mod properties;
mod time;
mod view;

pub use books::{Books, GATEWAY_GONE, NewRefund, Obstacle, Permission};
pub use discrepancy::{DISCREPANCY_PREFIX, Discrepancy, DiscrepancyKind};
pub use evidence::{
    Aftermath, Doubt, Evidence, Failure, Prepared, Receipt, Refusal, Sender, storable,
};
pub use id::{first_id_at, kind_of_id, new_id, serial, serial_of};
pub use journal::{Actor, Change, Commit, EVENT_PREFIX, Entry, Event, EventType, Write};
pub use method::PaymentMethod;
pub use money::{Currency, MAX_AMOUNT, Money};
pub use operation::{
    CancelReason, ChargeDetails, Kind, Operation, Origin, Reach, Reason, RefundDetails, Schedule,
    Sending, Status, order_key,
};
pub use policy::{GatewayPolicy, Policy};
pub use time::Time;
pub use view::{Payment, Refund, View};

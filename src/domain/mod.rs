//! The rules about money, with no I/O, no clock and no randomness of their own.

mod action;
mod capture;
mod commit;
mod compensation;
mod decide;
mod discrepancy;
mod dispute;
mod draft;
mod event;
mod evidence;
#[cfg(test)]
pub mod examples;
mod expiry;
mod external;
mod failover;
mod gateway_refund;
mod id;
mod instruction;
mod method;
#[cfg(test)]
mod model;
mod money;
mod operation;
mod payment;
mod policy;
#[cfg(test)]
mod properties;
mod redaction;
mod refund;
mod refund_account;
mod review;
mod state;
mod step;
mod summary;
#[cfg(test)]
mod tests;
mod time;
mod view;
mod wait;

pub use action::{Action, ChargeDetails, Kind, Origin, RefundDetails};
pub use commit::{Actor, Change, Commit, Entry, Write};
pub use discrepancy::{DISCREPANCY_PREFIX, Discrepancy, DiscrepancyKind};
pub use dispute::{
    COVERED_BY_DISPUTE, DISPUTE_PREFIX, Dispute, DisputeMovement, DisputeReport, DisputeStatus,
};
pub use draft::{Context, Draft, RuleError, SendRequest};
pub use event::{EVENT_PREFIX, Event, EventType};
pub use evidence::{
    About, Doubt, Evidence, Failure, Finding, Lookup, Prepared, Receipt, Refusal, Sender, storable,
};
pub use external::{External, ExternalEvent};
pub use failover::Failover;
pub use gateway_refund::GatewayRefund;
pub use id::{first_id_at, kind_of_id, new_id, serial, serial_of};
pub use instruction::Instruction;
pub use method::PaymentMethod;
pub use money::{Currency, GatewayMoney, MAX_AMOUNT, Money};
pub use operation::{Delivery, DeliveryStatus, Operation, Schedule, order_key};
pub use payment::{Acknowledgement, Balance, CancelReason, Cancellation, Payment, Record};
pub use policy::{GatewayPolicy, Policy};
pub use redaction::StoredEvent;
pub use refund::{ACCOUNT_NEEDED, GATEWAY_GONE, NewRefund};
pub use refund_account::RefundAccount;
pub use review::Decision;
pub use state::{Reason, State, Status, Wait};
pub use step::{Lane, Step, next_step};
pub use summary::{MAX_URL, PaidWith, Summary, is_web_url};
pub use time::Time;
pub use view::{DisputeView, PaymentView, RefundView, View};
pub use wait::{Awaits, Deposit, NextAction, Pause, Terms, Waiting};

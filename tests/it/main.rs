//! Tests of the built program, through its sockets, its databases and its command line.

#[macro_use]
mod support;

mod attempts;
mod audit;
mod bad_requests;
mod commands;
mod console;
mod containment;
mod contention;
mod crashes;
mod database;
mod events;
mod gateways;
mod lists;
mod observability;
mod outcomes;
mod reading;
mod reconciler;
mod review;
mod settings;
mod waiting;

//! Tests of the built program, through its sockets, its databases and its command line.

#[macro_use]
mod support;

<<<<<<< HEAD
mod gateways;
mod review;
=======
mod attempts;
mod bad_requests;
mod commands;
mod containment;
mod contention;
mod crashes;
mod database;
mod observability;
mod outcomes;
mod reading;
mod reconciler;
mod settings;
>>>>>>> 5b795db (Test outages, contention, settings and commands)

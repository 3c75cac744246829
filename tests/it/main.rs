//! Tests of the built program, through its sockets, its databases and its command line.

#[macro_use]
mod support;

mod gateways;
mod review;

mod app;
mod audit;
mod cli;
mod clock;
mod config;
mod dev;
mod domain;
mod events;
mod gateway;
mod http;
mod logging;
mod metrics;
mod outbound;
mod payments;
mod reconciler;
mod resilience;
mod sandbox;
mod store;
mod worker;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> std::process::ExitCode {
    cli::Cli::parse().run().await
}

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

use std::{io, process::ExitCode, thread};

use clap::Parser;
use tokio::runtime::Builder;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> io::Result<ExitCode> {
    let cli = cli::Cli::parse();
    // Every payment waits for the thread that commits, so that one is left a core.
    let workers = thread::available_parallelism().map_or(1, |cores| (cores.get() - 1).max(1));
    let runtime = Builder::new_multi_thread()
        .worker_threads(workers)
        .enable_all()
        .build()?;
    Ok(runtime.block_on(cli.run()))
}

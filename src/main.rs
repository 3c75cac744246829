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

use std::{env, io, process::ExitCode, thread};

use clap::Parser;
use tokio::runtime::Builder;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> io::Result<ExitCode> {
    let cli = cli::Cli::parse();
    let mut runtime = Builder::new_multi_thread();
    if env::var_os("TOKIO_WORKER_THREADS").is_none() {
        // Every payment waits for the thread that commits, so that one is left a core.
        let workers = thread::available_parallelism().map_or(1, |cores| (cores.get() - 1).max(1));
        runtime.worker_threads(workers);
    }
    let runtime = runtime.enable_all().build()?;
    let code = runtime.block_on(cli.run());
    // The grace is over: a call that hangs on the disk must not keep the process alive.
    runtime.shutdown_background();
    Ok(code)
}

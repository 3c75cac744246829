//! The long run that `scripts/storm` starts.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use futures_util::future::try_join_all;
use indicatif::{ProgressBar, ProgressStyle};

use crate::rig::{Database, Layout, Rig};
use crate::storm::{self, Size};
use crate::tally::Fault;
use crate::{report, strain};

const MEGABYTES_ALLOWED: u64 = 64;

/// Tries to make payonce lose or duplicate money, and prints what came of it.
#[derive(Parser)]
#[command(name = "scripts/storm", bin_name = "scripts/storm")]
pub struct Options {
    /// A storm for each. It fixes what clients ask for and which faults they meet [default: five at random]
    #[arg(long, value_delimiter = ',')]
    seed: Vec<u64>,
    /// Answered writes for each seed, over all databases
    #[arg(long, default_value_t = 200_000, value_parser = clap::value_parser!(u64).range(1..))]
    operations: u64,
    /// Times that an instance gets kill -9, likewise [default: one in 1,000 operations]
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    kills: Option<u64>,
    /// Run on this database alone
    #[arg(long)]
    database: Option<Database>,
    /// Run this part alone
    #[arg(long)]
    only: Option<Part>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// The faults and the checker
    Storm,
    /// The timed overload and hanging gateway
    Strain,
}

pub async fn run(options: Options) -> Result<()> {
    let seeds = match &options.seed[..] {
        [] => Vec::from([(); 5].map(|()| fastrand::u64(..1_000_000))),
        given => given.to_vec(),
    };
    let databases = options
        .database
        .map_or(vec![Database::Sqlite, Database::Postgres], |database| {
            vec![database]
        });
    println!(
        "Seeds {seeds:?}, {} cores\n",
        std::thread::available_parallelism()?
    );
    if options.only != Some(Part::Strain) {
        for &seed in &seeds {
            storms(&options, &databases, seed)
                .await
                .with_context(|| format!("the storm with --seed {seed} failed"))?;
        }
    }
    if options.only != Some(Part::Storm) {
        let figures = strain::measure(&databases, seeds[0]).await?;
        println!("{}", strain::table(&figures));
        strain::ensure_contained(&figures)?;
    }
    Ok(())
}

/// Side by side, so that one uses the processor while the other is down.
async fn storms(options: &Options, databases: &[Database], seed: u64) -> Result<()> {
    let share = |total: u64| total.div_ceil(databases.len() as u64);
    let size = Size {
        operations: share(options.operations),
        kills: share(options.kills.unwrap_or(options.operations.div_ceil(1000))),
        orders_at_once: 96,
        fault_rate: 0.05,
    };
    let layouts = (databases.iter()).map(|&it| Layout::new(it, seed).with_every_fault());
    let rigs = try_join_all(layouts.map(Rig::start)).await?;
    let running = rigs
        .iter()
        .map(async |rig| tokio::spawn(storm::run(rig.clone(), size)).await?);
    let outcomes = tokio::select! {
        outcomes = try_join_all(running) => outcomes?,
        Err(error) = show_progress(&rigs, size) => return Err(error),
    };
    println!("Seed {seed}\n\n{}", report::storms(&outcomes));
    let mut failures = Vec::new();
    for outcome in &outcomes {
        let (database, peak) = (outcome.rig.layout.database, outcome.peak_megabytes);
        let broken = outcome.verdict.ensure_clean().err();
        failures.extend(broken.map(|error| format!("{database}: {error}")));
        if peak >= MEGABYTES_ALLOWED {
            failures.push(format!("{database}: an instance had {peak} MiB"));
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}

async fn show_progress(rigs: &[Arc<Rig>], size: Size) -> Result<Infallible> {
    let bar = ProgressBar::new(size.operations * rigs.len() as u64);
    bar.set_style(ProgressStyle::with_template(
        "{elapsed_precise} {bar:20} {wide_msg}",
    )?);
    let began = Instant::now();
    loop {
        let describe = |rig: &Arc<Rig>| {
            let (done, kills) = (rig.api.operations.get(), rig.tally.fired(Fault::Kill));
            let stage = if done >= size.operations && kills >= size.kills {
                ", finishing"
            } else {
                ""
            };
            format!(
                "{}: {done} operations, {kills} kills{stage}",
                rig.layout.database
            )
        };
        let message = rigs.iter().map(describe).collect::<Vec<_>>().join("; ");
        if bar.is_hidden() {
            eprintln!("{:>4} s  {message}", began.elapsed().as_secs());
        }
        bar.set_position(
            rigs.iter()
                .map(|rig| rig.api.operations.get().min(size.operations))
                .sum(),
        );
        bar.set_message(message);
        tokio::time::sleep(Duration::from_millis(if bar.is_hidden() {
            10_000
        } else {
            200
        }))
        .await;
    }
}

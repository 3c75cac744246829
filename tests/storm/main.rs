//! Tries to make real `payonce serve` processes lose or duplicate money; see docs/guarantees.md.
//!
//! Nothing here shares code with the service or with its other tests, so that one mistake cannot
//! hide on both sides.

mod api;
mod chaos;
mod check;
mod gateway;
mod long;
mod net;
mod operator;
mod outside;
mod receiver;
mod report;
mod rig;
mod row;
mod scenarios;
mod shopper;
mod storm;
mod strain;
mod tally;
mod util;
mod witness;

use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::Parser;
use libtest_mimic::{Arguments, Completion, Trial};

use rig::Database::{Postgres, Sqlite};
use rig::{Layout, Rig};
use storm::Size;

const SHORT: Size = Size {
    operations: 4000,
    kills: 20,
    orders_at_once: 32,
    fault_rate: 0.2,
};

fn main() -> Result<ExitCode> {
    // reqwest wants one, though nothing here speaks TLS.
    #[allow(deprecated)]
    rustls::crypto::ring::default_provider()
        .install_default()
        .ok();
    if std::env::args().nth(1).as_deref() == Some("--long") {
        block_on(long::run(long::Options::parse_from(
            std::env::args().skip(1),
        )))?;
        return Ok(ExitCode::SUCCESS);
    }
    let seed = match std::env::var("PAYONCE_STORM_SEED") {
        Ok(seed) => seed
            .parse()
            .context("PAYONCE_STORM_SEED must be a whole number")?,
        Err(_) => 1,
    };
    let mut arguments = Arguments::from_args();
    // A storm of debug builds keeps about a core busy. Starved of that, it gets no answers.
    (arguments.test_threads).get_or_insert(std::thread::available_parallelism()?.get());
    Ok(libtest_mimic::run(&arguments, trials(seed)).exit_code())
}

fn trials(seed: u64) -> Vec<Trial> {
    let [sqlite, postgres] = [Sqlite, Postgres].map(|database| Layout::new(database, seed));
    let with_false_clocks = |layout| Layout {
        false_clocks: true,
        ..layout
    };
    let mut trials = vec![
        trial("a_storm_breaks_no_promise", sqlite, short_storm),
        trial(
            "a_storm_with_an_upgrade_and_false_clocks_breaks_no_promise",
            postgres.with_every_fault(),
            short_storm,
        ),
        trial(
            "a_storm_with_an_upgrade_and_false_clocks_breaks_no_promise",
            sqlite.with_every_fault(),
            short_storm,
        ),
        trial(
            "instances_whose_clocks_differ_keep_the_same_deadlines",
            with_false_clocks(postgres),
            scenarios::disagreeing_clocks,
        ),
        trial(
            "a_false_clock_leaves_the_databases_timeouts_working",
            with_false_clocks(postgres),
            scenarios::timeouts_under_a_false_clock,
        ),
        trial(
            "a_failing_gateway_sees_no_more_retries_than_the_budget",
            sqlite,
            scenarios::retry_budget,
        ),
    ];
    for layout in [sqlite, postgres] {
        trials.extend([
            trial(
                "a_full_disk_gives_503_and_loses_nothing",
                Layout {
                    small_disk: true,
                    ..layout
                },
                scenarios::full_disk,
            ),
            trial(
                "a_hanging_gateway_holds_up_nothing_else",
                layout,
                scenarios::hanging_gateway,
            ),
        ]);
    }
    trials
}

fn trial(
    rule: &str,
    layout: Layout,
    body: impl AsyncFnOnce(Layout) -> Result<()> + Send + 'static,
) -> Trial {
    let name = format!(
        "{}::{rule}",
        if layout.database == Sqlite {
            "sqlite"
        } else {
            "postgres"
        }
    );
    let needs = [
        (layout.database == Postgres, "PostgreSQL"),
        (layout.false_clocks, "libfaketime"),
        (layout.upgrades, "the git history"),
        (layout.small_disk, "user namespaces"),
    ];
    let run = move || {
        // scripts/test lists what it could not get.
        let missing = std::env::var("PAYONCE_TEST_MISSING").unwrap_or_default();
        if let Some((_, name)) = needs.iter().find(|it| it.0 && missing.contains(it.1)) {
            return Ok(Completion::ignored_with(format!("needs {name}")));
        }
        block_on(body(layout))
            .map(|()| Completion::Completed)
            .map_err(|error| format!("PAYONCE_STORM_SEED={}: {error:#}", layout.seed).into())
    };
    Trial::ignorable_test(name, run).with_ignored_flag(needs.iter().any(|it| it.0))
}

async fn short_storm(layout: Layout) -> Result<()> {
    let outcomes = [storm::run(Rig::start(layout).await?, SHORT).await?];
    if Arguments::from_args().nocapture {
        println!("\n{}", report::storms(&outcomes));
    }
    outcomes[0].verdict.ensure_clean()
}

/// Whatever way it ends, dropping the runtime stops the child processes and removes their files.
fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    tokio::runtime::Runtime::new()?.block_on(async {
        tokio::select! {
            outcome = work => outcome,
            _ = tokio::signal::ctrl_c() => bail!("interrupted"),
        }
    })
}

//! One storm: faults and clients together, then calm, then the verdict.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use tokio_util::sync::CancellationToken;

use crate::check::{Verdict, settle_and_judge};
use crate::gateway::Weather;
use crate::rig::Rig;
use crate::tally::Fault;
use crate::{chaos, operator, shopper};

const OPERATIONS_FOR_RARE_FAULTS: u64 = 20_000;

/// A storm lasts until it has had at least this many, and every fault has fired.
#[derive(Clone, Copy)]
pub struct Size {
    pub operations: u64,
    pub kills: u64,
    pub orders_at_once: usize,
    /// The share of first attempts that meet a fault at the gateway.
    pub fault_rate: f64,
}

pub struct Outcome {
    pub rig: Arc<Rig>,
    pub lasted: Duration,
    pub verdict: Verdict,
    /// The most memory that an instance has had.
    pub peak_megabytes: u64,
}

pub async fn run(rig: Arc<Rig>, size: Size) -> Result<Outcome> {
    match weather(rig.clone(), size).await {
        Ok(outcome) => Ok(outcome),
        // The logs are removed with the rig.
        Err(error) => Err(error.context(rig.last_words().await)),
    }
}

async fn weather(rig: Arc<Rig>, size: Size) -> Result<Outcome> {
    let began = Instant::now();
    for gateway in &rig.gateways {
        gateway.set(Weather::Stormy(size.fault_rate));
    }
    rig.receiver.faulty.store(true, Relaxed);

    let stop = CancellationToken::new();
    let faults = async {
        chaos::unleash(&rig, size).await?;
        let unfired = || {
            let possible = Fault::possible(rig.layout);
            possible
                .filter(|fault| rig.tally.fired(*fault) == 0)
                .collect::<Vec<_>>()
        };
        // Counted in operations and not in time, so that a slow machine gets the same chances.
        let done = || rig.api.operations.get();
        let limit = done().max(size.operations) + OPERATIONS_FOR_RARE_FAULTS;
        while done() < size.operations || !unfired().is_empty() {
            ensure!(done() < limit, "never fired: {:?}", unfired());
            rig.api.next_operation().await?;
        }
        rig.calm();
        stop.cancel();
        anyhow::Ok(())
    };
    let (lasted, verdict) = operator::alongside(&rig, async {
        tokio::try_join!(faults, shopper::shop(&rig, size.orders_at_once, &stop))?;
        Ok((began.elapsed(), settle_and_judge(&rig).await?))
    })
    .await?;
    let peaks = try_join_all(rig.instances.iter().map(|it| it.peak_megabytes())).await?;
    Ok(Outcome {
        peak_megabytes: peaks.into_iter().max().unwrap_or_default(),
        rig,
        lasted,
        verdict,
    })
}

//! The timed scenarios: overload, and a gateway that hangs. They want a quiet machine.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tokio::runtime::Builder;
use tokio::task::JoinSet;

use crate::api::{Api, Request};
use crate::check::ensure_all_settles;
use crate::gateway::{KEYLESS, MAIN, Weather};
use crate::report::Table;
use crate::rig::{Database, Layout, Rig};
use crate::row::Status;
use crate::shopper::requests::{payment, reading};

/// The default bulkhead of 20 passes 200 payments a second to a gateway this slow.
const GATEWAY_LATENCY: Duration = Duration::from_millis(100);
const READS_A_SECOND: u32 = 200;
const OTHER_PAYMENTS_A_SECOND: u32 = 20;
/// Growth over a phase's second half that still counts as flat.
const FLAT_MEMORY: f64 = 1.15;

#[derive(Clone, Copy)]
struct Phase {
    name: &'static str,
    seconds: u32,
    payments_a_second: u32,
    weather: Weather,
}

const CALM: Phase = Phase {
    name: "calm",
    seconds: 30,
    payments_a_second: 150,
    weather: Weather::Slow(GATEWAY_LATENCY),
};
const WARM_UP: Phase = Phase { seconds: 2, ..CALM };
const OVERLOAD: Phase = Phase {
    name: "overload",
    seconds: 30,
    payments_a_second: 2000,
    ..CALM
};
const HANG: Phase = Phase {
    name: "hang",
    seconds: 60,
    weather: Weather::Hanging,
    ..CALM
};

pub struct Figures {
    title: String,
    offered: u64,
    refused: u64,
    read_p99: Duration,
    calm_read_p99: Duration,
    other_gateway_p99: Duration,
    megabytes_half_way: f64,
    megabytes_at_end: f64,
    first_attempts: u64,
    retries: u64,
    retries_allowed: u64,
}

pub async fn measure(databases: &[Database], seed: u64) -> Result<Vec<Figures>> {
    let mut figures = Vec::new();
    for &database in databases {
        eprintln!("{database}: calm, then overload, then a hang");
        let rig = Rig::start(Layout {
            instances: 1,
            gateway_settings: "",
            ..Layout::new(database, seed)
        })
        .await?;
        endure(&rig, WARM_UP, None).await?;
        let calm = endure(&rig, CALM, None).await?;
        let baseline = Some(calm.read_p99);
        figures.push(calm);
        for phase in [OVERLOAD, HANG] {
            figures.push(endure(&rig, phase, baseline).await?);
        }
        ensure_all_settles(&rig).await?;
    }
    Ok(figures)
}

async fn endure(rig: &Arc<Rig>, phase: Phase, calm_read_p99: Option<Duration>) -> Result<Figures> {
    let new_payment = |gateway| {
        let order = rig.next_order();
        payment(&order, order.clone(), 1000, gateway)
    };
    let known = rig
        .api
        .insist(&new_payment(KEYLESS.name))
        .await?
        .row
        .context("no payment to read")?;
    let desk = &rig.gateways[0].desk;
    let before = (desk.first_attempts.get(), desk.retries.get());
    rig.gateways[0].set(phase.weather);

    let (payments, reads, others, megabytes_half_way) = tokio::try_join!(
        offer(&rig.api, phase.payments_a_second, phase.seconds, || {
            new_payment(MAIN.name)
        }),
        read_apart(&rig.api, known.payment_id, phase.seconds),
        offer(&rig.api, OTHER_PAYMENTS_A_SECOND, phase.seconds, || {
            new_payment(KEYLESS.name)
        }),
        async {
            tokio::time::sleep(Duration::from_secs(phase.seconds.into()) / 2).await;
            rig.instances[0].resident_megabytes().await
        },
    )?;
    ensure!(
        reads.iter().chain(&others).all(|call| call.paid),
        "{}: a read or another gateway's payment failed",
        phase.name
    );
    let first_attempts = desk.first_attempts.get() - before.0;
    let read_p99 = p99(reads);
    Ok(Figures {
        title: format!("{}, {}", rig.layout.database, phase.name),
        offered: payments.len() as u64,
        refused: payments.iter().filter(|call| call.http == 503).count() as u64,
        read_p99,
        calm_read_p99: calm_read_p99.unwrap_or(read_p99),
        other_gateway_p99: p99(others),
        megabytes_half_way,
        megabytes_at_end: rig.instances[0].resident_megabytes().await?,
        first_attempts,
        retries: desk.retries.get() - before.1,
        retries_allowed: first_attempts / 5 + 10 * u64::from(phase.seconds),
    })
}

struct Timed {
    http: u16,
    paid: bool,
    took: Duration,
}

/// On a thread of their own, or the reads would also be timed while they queue in this program.
async fn read_apart(api: &Api, id: Box<str>, seconds: u32) -> Result<Vec<Timed>> {
    let api = Arc::new(api.with_other_connections()?);
    let read = move || reading(&id);
    let on_its_thread = move || {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(offer(&api, READS_A_SECOND, seconds, read))
    };
    tokio::task::spawn_blocking(on_its_thread).await?
}

/// Sends at a fixed rate however slowly the answers come, so that slowness cannot hide itself.
async fn offer(
    api: &Arc<Api>,
    a_second: u32,
    seconds: u32,
    request: impl Fn() -> Request,
) -> Result<Vec<Timed>> {
    let mut ticks = tokio::time::interval(Duration::from_secs(1) / a_second);
    let mut calls = JoinSet::new();
    for _ in 0..a_second * seconds {
        ticks.tick().await;
        let (api, request, began) = (api.clone(), request(), Instant::now());
        calls.spawn(async move {
            let reply = api.send(&request).await.context("a call got no answer")?;
            let paid = reply.row.is_some_and(|row| row.status == Status::Paid);
            Ok(Timed {
                http: reply.http,
                paid,
                took: began.elapsed(),
            })
        });
    }
    calls.join_all().await.into_iter().collect()
}

fn p99(mut calls: Vec<Timed>) -> Duration {
    calls.sort_by_key(|call| call.took);
    calls[calls.len() * 99 / 100].took
}

pub fn table(figures: &[Figures]) -> String {
    let ms = |time: Duration| format!("{:.1}", time.as_secs_f64() * 1000.0);
    let mut table = Table::new("Strain", figures, |phase| phase.title.clone());
    table.count("payments offered", |phase| phase.offered);
    table.count("refused with 503", |phase| phase.refused);
    table.count("first attempts at the gateway", |phase| {
        phase.first_attempts
    });
    table.count("retries at the gateway", |phase| phase.retries);
    table.row("read p99, ms", |phase| ms(phase.read_p99));
    table.row("other gateway's payment p99, ms", |phase| {
        ms(phase.other_gateway_p99)
    });
    table.row("memory half way, MB", |phase| {
        format!("{:.0}", phase.megabytes_half_way)
    });
    table.row("memory at the end, MB", |phase| {
        format!("{:.0}", phase.megabytes_at_end)
    });
    table.text
}

pub fn ensure_contained(figures: &[Figures]) -> Result<()> {
    let mut misses = Vec::new();
    for phase in figures {
        for (missed, what) in [
            (
                phase.read_p99 > 2 * phase.calm_read_p99,
                "the reads' p99 is over twice the calm one",
            ),
            (
                phase.megabytes_at_end > phase.megabytes_half_way * FLAT_MEMORY,
                "memory keeps growing",
            ),
            (
                phase.retries > phase.retries_allowed,
                "retries exceed the budget",
            ),
        ] {
            misses.extend(missed.then(|| format!("{}: {what}", phase.title)));
        }
    }
    ensure!(misses.is_empty(), "{}", misses.join("\n"));
    Ok(())
}

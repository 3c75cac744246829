//! The faults that strike whole processes, servers and wires.
//!
//! Each kind runs by itself, so they overlap. They are spread over the clients' progress and not
//! over time: a slow machine gets the same storm, only longer.

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use futures_util::future::try_join_all;
use tokio::sync::Mutex;
use tokio::time::sleep;

use crate::rig::Rig;
use crate::rig::settings::PAST_THE_LEASES;
use crate::storm::Size;
use crate::tally::Fault::{self, *};
use crate::util::{dice, millis, pick};

/// The heavy faults come once in so many operations.
const OPERATIONS_A_ROUND: u64 = 40_000;

/// The first release has only a debug build, so it serves no more operations than this.
const OPERATIONS_BEFORE_THE_UPGRADE: u64 = 1000;

pub async fn unleash(rig: &Rig, size: Size) -> Result<()> {
    let chaos = Chaos {
        rig,
        size,
        clock_offset: Mutex::new(0),
    };
    let rounds = size.operations.div_ceil(OPERATIONS_A_ROUND);
    let faults = Fault::possible(rig.layout);
    try_join_all(faults.map(|fault| {
        let times = match fault {
            Kill => size.kills,
            Pause | ClockAhead | ClockBack | DatabaseRestart | DatabaseCrash | ReceiverOutage => {
                rounds
            }
            ReadOnly | StandbyAway | Promotion => rounds,
            Upgrade => 1,
            Terminate | KillAtStart | Cut => 2 * rounds,
            ClockAstray => 3 * rounds,
            GatewayOutage | RateLimit => rig.gateways.len() as u64 * rounds,
            WriteUnanswered => 40 * rounds,
            WriteDelayed => 20 * rounds,
            _ => 0,
        };
        chaos.repeat(fault, times)
    }))
    .await?;
    Ok(())
}

struct Chaos<'a> {
    rig: &'a Rig,
    size: Size,
    /// How many seconds the database's clock is ahead, unless it is set back just now.
    clock_offset: Mutex<i64>,
}

impl Chaos<'_> {
    async fn repeat(&self, fault: Fault, times: u64) -> Result<()> {
        let dice = &mut dice(self.rig.layout.seed, fault.name());
        let done = || self.rig.api.operations.get();
        for turn in 0..times {
            let share = (turn as f64 + dice.f64()) / times as f64;
            let due = match fault {
                Upgrade => (self.size.operations / 5).min(OPERATIONS_BEFORE_THE_UPGRADE),
                _ => (share * self.size.operations as f64) as u64,
            };
            // Even when behind, wait for a sign of life: a kill must find work to destroy.
            let due = due.max(done() + 10);
            // The first release is known to lose money in a failover.
            while done() < due || (fault == Promotion && !self.rig.is_current()) {
                self.rig.api.next_operation().await?;
            }
            self.strike(fault, turn as usize, dice).await?;
        }
        Ok(())
    }

    async fn strike(&self, fault: Fault, turn: usize, dice: &mut Rng) -> Result<()> {
        let rig = self.rig;
        let instance = &rig.instances[dice.usize(..rig.instances.len())];
        match (fault, &rig.postgres) {
            (Kill, _) => instance.restart(libc::SIGKILL).await?,
            (KillAtStart, _) => instance.kill_twice(millis(dice, 0..30)).await?,
            (Terminate, _) => instance.restart(libc::SIGTERM).await?,
            (Upgrade, _) => rig.upgrade().await?,
            (Pause, _) => instance.pause(PAST_THE_LEASES).await?,
            (ClockAstray, _) => {
                let off = dice.i64(120..600) * pick(dice, &[1, -1]);
                rig.instances[turn % rig.instances.len()].clock.set(off)?;
            }
            (ClockAhead, _) => {
                let mut offset = self.clock_offset.lock().await;
                *offset += dice.i64(120..600);
                // The gateways' clock goes along, as if that much time had passed.
                rig.ledger.lock().unwrap().clock_offset = *offset;
                rig.clock().set(*offset)?;
            }
            (ClockBack, _) => {
                let offset = self.clock_offset.lock().await;
                rig.clock().set(*offset - dice.i64(120..600))?;
                sleep(Duration::from_secs(4)).await;
                // Work that was already scheduled would otherwise wait out those minutes.
                rig.clock().set(*offset)?;
            }
            (GatewayOutage, _) => {
                let gateway = &rig.gateways[turn % rig.gateways.len()];
                gateway.server.outage(millis(dice, 1000..2500)).await?;
            }
            (RateLimit, _) => {
                let gateway = &rig.gateways[turn % rig.gateways.len()];
                let (a_second, length) = (dice.u32(10..40), millis(dice, 1000..2500));
                gateway.limit_rate(a_second, length).await;
                // A slow machine may never reach that.
                if rig.tally.fired(RateLimited) == 0 {
                    gateway.limit_rate(1, length).await;
                }
            }
            (ReceiverOutage, _) => rig.receiver.server.outage(millis(dice, 1000..3000)).await?,
            (DatabaseRestart, Some(postgres)) => postgres.restart(libc::SIGINT).await?,
            (DatabaseCrash, Some(postgres)) => postgres.restart(libc::SIGQUIT).await?,
            (ReadOnly, Some(postgres)) => {
                postgres.read_only_spell(millis(dice, 1000..2500)).await?
            }
            (StandbyAway, Some(postgres)) => {
                postgres.lose_standby(millis(dice, 2500..4000)).await?
            }
            (Promotion, Some(postgres)) => {
                let lost_time = postgres.fail_over(millis(dice, 1500..3000)).await?;
                rig.witness.testimony().lost_times.push(lost_time);
            }
            (Cut, Some(postgres)) => postgres.proxy.cut_all(),
            (WriteUnanswered | WriteDelayed, Some(postgres)) => {
                // The proxy counts it when it has sprung.
                postgres.proxy.set_trap(fault, millis(dice, 20..1000));
                return Ok(());
            }
            _ => unreachable!("{fault:?} is not scheduled here"),
        }
        rig.tally.fire(fault);
        Ok(())
    }
}

//! Single troubles whose right outcome does not depend on the machine's speed.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use sqlx::{Connection, Executor, PgConnection};
use tokio_util::sync::CancellationToken;

use crate::api::Reply;
use crate::check::ensure_all_settles;
use crate::gateway::{KEYLESS, MAIN, Weather};
use crate::rig::{Layout, Rig};
use crate::row::{Row, Status};
use crate::shopper::requests::{acknowledgement, cancellation, payment};
use crate::shopper::shop;
use crate::util::until;

/// Fills the database's disk under load, kills an instance meanwhile, and makes room again.
pub async fn full_disk(layout: Layout) -> Result<()> {
    let rig = Rig::start(Layout {
        instances: 1,
        ..layout
    })
    .await?;
    let more_operations = async |count| {
        let goal = rig.api.operations.get() + count;
        until("more operations", || rig.api.operations.get() >= goal).await
    };
    let stop = CancellationToken::new();
    let trouble = async {
        more_operations(200).await?;
        rig.disk.fill().await?;
        let goal = rig.api.store_refusals.get() + 100;
        until("refusals with 503", || rig.api.store_refusals.get() >= goal).await?;
        // The new process may be unable to start before there is room.
        tokio::try_join!(rig.instances[0].restart(libc::SIGKILL), rig.disk.free())?;
        if let Some(postgres) = &rig.postgres {
            // It shuts down when its log cannot grow.
            postgres.restart(libc::SIGINT).await?;
        }
        more_operations(200).await?;
        stop.cancel();
        anyhow::Ok(())
    };
    tokio::try_join!(trouble, shop(&rig, 16, &stop))?;
    ensure_all_settles(&rig).await
}

/// With the breaker kept out of the way, only the budget stands between 500s and two retries each.
pub async fn retry_budget(layout: Layout) -> Result<()> {
    const PAYMENTS: u64 = 300;
    let gateway_settings = r#"
timeout = "20s"
retry = { initial_backoff = "1ms", budget_ratio = 0.2, budget_min_per_second = 1 }
breaker = { window = 1000, minimum_calls = 1000 }
"#;
    let rig = Rig::start(Layout {
        gateway_settings,
        instances: 1,
        ..layout
    })
    .await?;
    rig.gateways[0].set(Weather::Failing);
    let began = Instant::now();
    let pay = async |_| {
        let order = rig.next_order();
        let reply = rig
            .api
            .insist(&payment(&order, order.clone(), 1000, MAIN.name))
            .await?;
        ensure!(
            reply.row.is_some_and(|row| row.status == Status::Unknown),
            "a 500 must leave {order} UNKNOWN"
        );
        Ok(())
    };
    stream::iter(0..PAYMENTS)
        .map(Ok)
        .try_for_each_concurrent(10, pay)
        .await?;

    let desk = &rig.gateways[0].desk;
    // The budget looks back ten seconds, so it starts with ten seconds' worth.
    let allowed = desk.first_attempts.get() / 5 + began.elapsed().as_secs() + 1 + 10;
    let retries = desk.retries.get();
    ensure!(
        (PAYMENTS / 10..=allowed).contains(&retries),
        "{retries} retries, and {allowed} are allowed"
    );
    ensure_all_settles(&rig).await
}

/// More calls hang than the database has connections, and all else is served before they end.
pub async fn hanging_gateway(layout: Layout) -> Result<()> {
    const BULKHEAD: u64 = 20;
    let rig = Rig::start(Layout {
        gateway_settings: r#"timeout = "80s""#,
        instances: 1,
        ..layout
    })
    .await?;
    rig.gateways[0].set(Weather::Hanging);
    let new_payment = |gateway| {
        let order = rig.next_order();
        payment(&order, order.clone(), 1000, gateway)
    };
    let hanging = stream::iter(0..BULKHEAD).for_each_concurrent(None, async |_| {
        rig.api.insist(&new_payment(MAIN.name)).await.ok();
    });
    let meanwhile = async {
        until("the bulkhead to fill", || {
            rig.gateways[0].desk.first_attempts.get() == BULKHEAD
        })
        .await?;
        let surplus = rig.api.send(&new_payment(MAIN.name)).await;
        ensure!(
            surplus.is_some_and(|reply| reply.code == "GATEWAY_BUSY"),
            "one call too many must be refused"
        );
        let elsewhere = rig.api.insist(&new_payment(KEYLESS.name)).await?;
        ensure!(
            elsewhere.row.is_some_and(|row| row.status == Status::Paid),
            "another gateway must still be paid"
        );
        let pending = rig
            .api
            .list::<Row>("/payments?status=PENDING&")
            .await?
            .len() as u64;
        ensure!(
            pending == BULKHEAD,
            "{pending} payments are PENDING while {BULKHEAD} calls hang"
        );
        rig.calm();
        rig.gateways[0]
            .server
            .outage(std::time::Duration::ZERO)
            .await
    };
    tokio::join!(meanwhile, hanging).0?;
    ensure_all_settles(&rig).await
}

/// One instance is five minutes fast and one five minutes slow. Neither may show in any deadline.
pub async fn disagreeing_clocks(layout: Layout) -> Result<()> {
    let rig = Rig::start(Layout {
        gateway_settings: r#"timeout = "20s""#,
        ..layout
    })
    .await?;
    for (instance, offset) in rig.instances.iter().zip([300, 0, -300]) {
        instance.clock.set(offset)?;
        instance.restart(libc::SIGTERM).await?;
    }
    let mut payments = Vec::new();
    for _ in &rig.instances {
        let order = rig.next_order();
        let mut request = payment(&order, order.clone(), 1000, MAIN.name);
        request.body.as_mut().context("no body")?["acknowledgeWithin"] = 240.into();
        payments.push(rig.api.insist(&request).await?.row.context("no payment")?);
    }
    // Calls go to the instances in turn, so each is asked about each payment.
    for payment in &payments {
        let request = acknowledgement(&payment.payment_id);
        for _ in &rig.instances {
            let Reply { http, code, .. } = rig.api.insist(&request).await?;
            ensure!(
                http == 200,
                "an acknowledgement in good time got {http} {code}"
            );
        }
    }
    // A refund that the fast instance schedules must not wait for the others to get that far.
    for payment in &payments {
        rig.api.insist(&cancellation(&payment.payment_id)).await?;
    }
    rig.instances[0].clock.set(0)?;
    rig.instances[0].restart(libc::SIGKILL).await?;
    ensure_all_settles(&rig).await
}

/// The service counts on them to end a deadlock, so a rig that broke them would hang a storm.
pub async fn timeouts_under_a_false_clock(layout: Layout) -> Result<()> {
    let rig = Rig::start(Layout {
        instances: 1,
        ..layout
    })
    .await?;
    let postgres = rig.postgres.as_ref().context("no PostgreSQL")?;
    postgres.machine.clock.set(600)?;
    postgres.restart(libc::SIGINT).await?;
    let mut session = PgConnection::connect(&postgres.url()).await?;
    session.execute("SET statement_timeout = 200").await?;
    let waited = session.execute("SELECT pg_sleep(10)").await;
    ensure!(
        waited.is_err_and(|error| error.to_string().contains("statement timeout")),
        "PostgreSQL's timeout did not fire while it waited"
    );
    Ok(())
}

//! Settles what requests have left in doubt. Each gateway has lanes of its own, so one that is down
//! delays no other.

mod due;
mod notices;

use std::{sync::Arc, time::Duration};

use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{
    due::{Due, Strays},
    notices::Notices,
};
use crate::{
    config::ReconcilerSettings,
    domain::Lane,
    gateway::Gateways,
    payments::Payments,
    store::Store,
    worker::{self, Pace},
};

const TIME_TO_RECORD: Duration = Duration::from_secs(2);
const BETWEEN_SWEEPS: Duration = Duration::from_secs(60);

pub fn start(
    payments: &Arc<Payments>,
    store: &Arc<Store>,
    gateways: &Gateways,
    settings: ReconcilerSettings,
    tasks: &TaskTracker,
    stop: &CancellationToken,
) {
    let pace = |asking: Duration| Pace {
        interval: settings.interval,
        concurrency: settings.concurrency,
        lease: asking + TIME_TO_RECORD,
    };
    let mut lanes = Vec::new();
    let mut due = |lane: Lane| {
        lanes.push(lane.name().into_owned());
        Due {
            payments: payments.clone(),
            store: store.clone(),
            lane: lane.name().into_owned(),
        }
    };
    for gateway in gateways.iter() {
        // A lookup, and then perhaps an abort. A webhook's work counts only within its lease, so
        // that one also covers their waits for the gateway's pace, and the result's for the next tick.
        let (pace, patient) = (
            pace(gateway.timeout * 2),
            pace(gateway.longest_question() * 2 + settings.interval),
        );
        let notices = Notices {
            payments: payments.clone(),
            store: store.clone(),
            gateway: gateway.name.clone(),
            backoff: settings.backoff,
            stop: stop.clone(),
        };
        for lane in [Lane::Gateway(&gateway.name), Lane::Waiting(&gateway.name)] {
            tasks.spawn(worker::run(due(lane), pace, stop.clone()));
        }
        tasks.spawn(worker::run(notices, patient, stop.clone()));
    }
    let local = pace(Duration::ZERO);
    tasks.spawn(worker::run(due(Lane::Local), local, stop.clone()));
    let strays = Strays {
        lanes,
        payments: payments.clone(),
        store: store.clone(),
        give_up_after: settings.give_up_after,
    };
    let seldom = Pace {
        interval: BETWEEN_SWEEPS.min(settings.give_up_after),
        ..local
    };
    tasks.spawn(worker::run(strays, seldom, stop.clone()));
}

use std::sync::Arc;

use tokio::time::advance;

use super::BreakerState::{Closed, HalfOpen, Open};
use super::*;

const SLOW: Duration = Duration::from_millis(1500);
const OPEN_FOR: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(1);

struct Watched {
    breaker: Breaker,
    changes: Arc<Mutex<Vec<BreakerState>>>,
}

impl Watched {
    fn new(window: Window) -> Self {
        let policy = BreakerPolicy {
            window,
            minimum_calls: 5,
            failure_rate: 0.5,
            slow_call: SLOW,
            slow_call_rate: 0.8,
            open_for: OPEN_FOR,
            probes: 2,
        };
        let changes = Arc::new(Mutex::new(Vec::new()));
        let seen = changes.clone();
        let breaker = Breaker::new(policy, move |state| seen.lock().unwrap().push(state));
        Self { breaker, changes }
    }

    fn closed() -> Self {
        Self::new(Window::Calls(10))
    }

    async fn ready_to_probe() -> Self {
        let watched = Self::closed();
        assert_eq!(watched.after("FFFFF").await, Open);
        advance(OPEN_FOR).await;
        watched
    }

    /// S success, F failure, L slow success, X slow failure, I not counted.
    async fn after(&self, calls: &str) -> BreakerState {
        for call in calls.chars() {
            let permit = self.breaker.admit().expect("the call is admitted");
            if matches!(call, 'L' | 'X') {
                advance(SLOW + TICK).await;
            }
            match call {
                'S' | 'L' => permit.succeeded(),
                'F' | 'X' => permit.failed(),
                _ => drop(permit),
            }
        }
        self.state()
    }

    fn state(&self) -> BreakerState {
        *self.changes.lock().unwrap().last().unwrap_or(&Closed)
    }
}

#[tokio::test(start_paused = true)]
async fn it_opens_on_the_call_that_brings_a_rate_to_its_threshold() {
    for (still_closed, opening) in [
        ("FFFF", "S"),
        ("SSSSSSSSSSFFFF", "F"),
        ("SLLL", "L"),
        ("SLLL", "X"),
        ("SSXX", "F"),
        ("FFIIIIIIIIIIFF", "F"),
    ] {
        let watched = Watched::closed();
        assert_eq!(watched.after(still_closed).await, Closed, "{still_closed}");
        assert_eq!(
            watched.after(opening).await,
            Open,
            "{still_closed}{opening}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn failures_leave_a_count_window() {
    assert_eq!(
        Watched::closed().after("SSSSSSFFFFSSSSSSFFFF").await,
        Closed
    );
}

#[tokio::test(start_paused = true)]
async fn a_call_that_takes_exactly_the_limit_is_not_slow() {
    let watched = Watched::closed();
    for _ in 0..5 {
        let permit = watched.breaker.admit().unwrap();
        advance(SLOW).await;
        permit.succeeded();
    }
    assert_eq!(watched.state(), Closed);
}

#[tokio::test(start_paused = true)]
async fn a_window_below_the_minimum_is_judged_when_full() {
    assert_eq!(Watched::new(Window::Calls(3)).after("FFF").await, Open);
}

#[tokio::test(start_paused = true)]
async fn a_time_window_holds_any_number_of_calls_until_they_age() {
    let watched = Watched::new(Window::Time(Duration::from_secs(10)));
    assert_eq!(watched.after(&"S".repeat(100)).await, Closed);
    assert_eq!(watched.after(&"F".repeat(99)).await, Closed);

    advance(Duration::from_secs(10)).await;
    assert_eq!(watched.after("FFFF").await, Closed);
    advance(Duration::from_secs(9)).await;
    assert_eq!(watched.after("S").await, Open);
}

#[tokio::test(start_paused = true)]
async fn it_stays_open_until_a_call_arrives_after_the_wait() {
    let watched = Watched::closed();
    watched.after("FFFFF").await;
    advance(OPEN_FOR - TICK).await;
    assert!(watched.breaker.admit().is_none());

    advance(TICK).await;
    assert_eq!(watched.state(), Open);
    assert_eq!(watched.after("SS").await, Closed);
    assert_eq!(*watched.changes.lock().unwrap(), [Open, HalfOpen, Closed]);
}

#[tokio::test(start_paused = true)]
async fn half_open_judges_once_every_probe_has_reported() {
    for (first, last, verdict) in [
        ("S", "S", Closed),
        ("F", "S", Open),
        ("S", "F", Open),
        ("L", "S", Closed),
        ("L", "L", Open),
        ("IISII", "S", Closed),
    ] {
        let watched = Watched::ready_to_probe().await;
        assert_eq!(watched.after(first).await, HalfOpen, "{first}");
        assert_eq!(watched.after(last).await, verdict, "{first}{last}");
    }
}

#[tokio::test(start_paused = true)]
async fn half_open_admits_only_its_probes_and_a_dropped_one_frees_its_place() {
    let Watched { breaker, .. } = Watched::ready_to_probe().await;
    let (first, second) = (breaker.admit().unwrap(), breaker.admit().unwrap());
    assert!(breaker.admit().is_none());
    first.succeeded();
    assert!(breaker.admit().is_none());
    drop(second);
    assert!(breaker.admit().is_some());
}

#[tokio::test(start_paused = true)]
async fn calls_from_an_earlier_period_change_nothing() {
    let watched = Watched::closed();
    let [failing, dropped, last] = [(); 3].map(|()| watched.breaker.admit().unwrap());
    watched.after("FFFFF").await;
    advance(OPEN_FOR).await;
    let probes = [(); 2].map(|()| watched.breaker.admit().unwrap());

    failing.failed();
    drop(dropped);
    assert!(watched.breaker.admit().is_none());
    probes.into_iter().for_each(Permit::succeeded);
    assert_eq!(watched.state(), Closed);

    last.failed();
    assert_eq!(watched.after("FFFF").await, Closed);
}

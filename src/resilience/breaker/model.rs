//! Random interleavings of calls, checked against a model that keeps every call and recounts.

use std::sync::Arc;

use super::BreakerState::{Closed, HalfOpen, Open};
use super::*;

/// The clock moves in whole seconds, so the slices of a time window blur nothing.
fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

struct Call {
    ended: Instant,
    failed: bool,
    slow: bool,
}

struct Model {
    policy: BreakerPolicy,
    changes: Vec<BreakerState>,
    changed_at: Instant,
    running: usize,
    ended: Vec<Call>,
}

impl Model {
    fn state(&self) -> BreakerState {
        *self.changes.last().unwrap_or(&Closed)
    }

    fn change(&mut self, state: BreakerState) {
        self.changes.push(state);
        self.changed_at = Instant::now();
        self.running = 0;
        self.ended.clear();
    }

    fn admit(&mut self) -> bool {
        if self.state() == Open && self.changed_at.elapsed() >= self.policy.open_for {
            self.change(HalfOpen);
        }
        let admitted = match self.state() {
            Closed => true,
            Open => false,
            HalfOpen => self.running + self.ended.len() < self.policy.probes as usize,
        };
        self.running += usize::from(admitted);
        admitted
    }

    fn end(&mut self, call: Option<Call>) {
        self.running -= 1;
        let Some(call) = call else { return };
        self.ended.push(call);

        let policy = self.policy;
        let newest_first = self.ended.iter().rev();
        let (judged, needed): (Vec<_>, _) = match (self.state(), policy.window) {
            (HalfOpen, _) => (newest_first.collect(), policy.probes),
            (_, Window::Calls(size)) => (
                newest_first.take(size as usize).collect(),
                policy.minimum_calls.min(size),
            ),
            (_, Window::Time(span)) => (
                newest_first
                    .filter(|call| call.ended.elapsed() < span)
                    .collect(),
                policy.minimum_calls,
            ),
        };
        if judged.len() < needed as usize {
            return;
        }
        let share = |test: fn(&Call) -> bool| {
            judged.iter().filter(|call| test(call)).count() as f64 / judged.len() as f64
        };
        if share(|call| call.failed) >= policy.failure_rate
            || share(|call| call.slow) >= policy.slow_call_rate
        {
            self.change(Open);
        } else if self.state() == HalfOpen {
            self.change(Closed);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn the_breaker_agrees_with_the_model() {
    let mut closings = 0;
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let policy = BreakerPolicy {
            window: match random.bool() {
                true => Window::Calls(random.u32(1..12)),
                false => Window::Time(seconds(random.u64(1..12))),
            },
            minimum_calls: random.u32(1..8),
            failure_rate: f64::from(random.u8(1..=10)) / 10.0,
            slow_call: seconds(random.u64(0..3)),
            slow_call_rate: f64::from(random.u8(1..=10)) / 10.0,
            open_for: seconds(random.u64(1..4)),
            probes: random.u32(1..4),
        };
        let changes = Arc::new(Mutex::new(Vec::new()));
        let seen = changes.clone();
        let breaker = Breaker::new(policy, move |state| seen.lock().unwrap().push(state));
        let mut model = Model {
            policy,
            changes: Vec::new(),
            changed_at: Instant::now(),
            running: 0,
            ended: Vec::new(),
        };

        let mut running = Vec::new();
        for step in 0..300 {
            match random.u8(0..8) {
                0 => tokio::time::advance(seconds(1)).await,
                1..4 => {
                    let permit = breaker.admit();
                    assert_eq!(permit.is_some(), model.admit(), "seed {seed}, step {step}");
                    running.extend(permit.map(|it| (it, model.changes.len(), Instant::now())));
                }
                _ if running.is_empty() => {}
                _ => {
                    let (permit, period, began) =
                        running.swap_remove(random.usize(..running.len()));
                    let failed = [None, Some(true), Some(false), Some(false)][random.usize(..4)];
                    match failed {
                        Some(true) => permit.failed(),
                        Some(false) => permit.succeeded(),
                        None => drop(permit),
                    }
                    if period == model.changes.len() {
                        model.end(failed.map(|failed| Call {
                            ended: Instant::now(),
                            failed,
                            slow: began.elapsed() > policy.slow_call,
                        }));
                    }
                }
            }
            assert_eq!(
                *changes.lock().unwrap(),
                model.changes,
                "seed {seed}, step {step}"
            );
        }
        closings += model
            .changes
            .iter()
            .filter(|&&state| state == Closed)
            .count();
    }
    assert!(closings > 100, "the runs hardly went round the states");
}

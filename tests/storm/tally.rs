//! How often each fault fired, so that a storm which tested nothing can fail.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use strum::{EnumCount, EnumIter, IntoEnumIterator, IntoStaticStr};

use crate::rig::{Database, Layout};

#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, EnumIter, IntoStaticStr)]
pub enum Fault {
    #[strum(serialize = "client hangs up")]
    HangUp,
    #[strum(serialize = "client sends one key twice at once")]
    Twins,
    #[strum(serialize = "client sends two keys for one order at once")]
    Rivals,
    #[strum(serialize = "client pays again while in doubt")]
    Impatience,
    #[strum(serialize = "client's refunds together exceed the payment")]
    Greed,
    #[strum(serialize = "client cancels in mid-flight or in doubt")]
    EarlyCancel,
    #[strum(serialize = "client never acknowledges")]
    Silence,
    #[strum(serialize = "client captures two amounts at once")]
    RivalCaptures,
    #[strum(serialize = "client cancels during a capture")]
    CaptureAndCancel,
    #[strum(serialize = "client never captures")]
    HoldForgotten,

    #[strum(serialize = "buyer passes a challenge")]
    ChallengePassed,
    #[strum(serialize = "buyer fails a challenge")]
    ChallengeFailed,
    #[strum(serialize = "buyer pays with another card after failing")]
    SecondCard,
    #[strum(serialize = "buyer makes a deposit")]
    Deposit,
    #[strum(serialize = "buyer acts around the deadline, or after a cancel")]
    BuyerLate,
    #[strum(serialize = "buyer walks away")]
    BuyerGone,
    #[strum(serialize = "bank takes a deposit back")]
    DepositBounces,
    #[strum(serialize = "bank opens a dispute, or moves it on")]
    Dispute,
    #[strum(serialize = "bank ends a hold")]
    HoldLapses,
    #[strum(serialize = "staff capture at the gateway")]
    StaffCapture,
    #[strum(serialize = "staff refund at the gateway")]
    StaffRefund,
    #[strum(serialize = "operator resolves a row")]
    Resolution,

    #[strum(serialize = "gateway declines")]
    Decline,
    #[strum(serialize = "gateway refuses (400, 401, 429)")]
    Refusal,
    #[strum(serialize = "gateway refuses a retry after moving the money")]
    RefusalAfterMoving,
    #[strum(serialize = "gateway stalls, moves nothing")]
    StallBefore,
    #[strum(serialize = "gateway moves the money, stalls")]
    StallAfter,
    #[strum(serialize = "gateway resets, moves nothing")]
    ResetBefore,
    #[strum(serialize = "gateway moves the money, resets")]
    ResetAfter,
    #[strum(serialize = "gateway sends garbage, moves nothing")]
    GarbageBefore,
    #[strum(serialize = "gateway moves the money, sends garbage")]
    GarbageAfter,
    #[strum(serialize = "gateway applies a request seconds late")]
    Late,
    #[strum(serialize = "gateway applies a request just after \"not found\"")]
    Ambush,
    #[strum(serialize = "gateway never tells the outcome")]
    Mute,
    #[strum(serialize = "gateway keeps a 500 under the key")]
    StoredError,
    #[strum(serialize = "gateway charges another amount")]
    WrongAmount,
    #[strum(serialize = "gateway botches a lookup or abort")]
    BadLookup,
    #[strum(serialize = "gateway sends a notice in mid-flight or in doubt")]
    EarlyNotice,
    #[strum(serialize = "gateway goes down")]
    GatewayOutage,
    #[strum(serialize = "gateway limits the rate")]
    RateLimit,
    #[strum(serialize = "gateway refuses a call over its limit")]
    RateLimited,
    #[strum(serialize = "payment moves to its second gateway")]
    Failover,

    #[strum(serialize = "instance gets kill -9")]
    Kill,
    #[strum(serialize = "instance gets kill -9 while starting")]
    KillAtStart,
    #[strum(serialize = "instance gets SIGTERM")]
    Terminate,
    #[strum(serialize = "instance is stopped past its leases")]
    Pause,
    #[strum(serialize = "instances are upgraded from version 1")]
    Upgrade,
    #[strum(serialize = "an instance's clock is put minutes off the others")]
    ClockAstray,
    #[strum(serialize = "the database's clock jumps minutes ahead")]
    ClockAhead,
    #[strum(serialize = "the database's clock jumps minutes back")]
    ClockBack,

    #[strum(serialize = "database restarts")]
    DatabaseRestart,
    #[strum(serialize = "database crashes")]
    DatabaseCrash,
    #[strum(serialize = "all database connections are cut")]
    Cut,
    #[strum(serialize = "a write commits, its answer is lost")]
    WriteUnanswered,
    #[strum(serialize = "a write arrives after the cut")]
    WriteDelayed,
    #[strum(serialize = "the address leads to the read-only standby")]
    ReadOnly,
    #[strum(serialize = "the synchronous standby goes away")]
    StandbyAway,
    #[strum(serialize = "the standby goes away, and is promoted")]
    Promotion,
    #[strum(serialize = "a commit's wait for the standby is ended")]
    WaitEnded,

    #[strum(serialize = "webhook receiver fails a delivery")]
    BadDelivery,
    #[strum(serialize = "webhook receiver goes down")]
    ReceiverOutage,
}

impl Fault {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// The faults that a rig with these parts must see.
    pub fn possible(layout: Layout) -> impl Iterator<Item = Self> {
        use Fault::*;
        let (postgres, clocks) = (layout.database == Database::Postgres, layout.false_clocks);
        Self::iter().filter(move |fault| match fault {
            DatabaseRestart | DatabaseCrash | Cut => postgres,
            WriteUnanswered | WriteDelayed => postgres,
            ClockAhead | ClockBack => clocks,
            ClockAstray => clocks && postgres,
            ReadOnly | StandbyAway | Promotion | WaitEnded => postgres && layout.standby,
            Upgrade => layout.upgrades,
            _ => true,
        })
    }
}

#[derive(Default)]
pub struct Counter(AtomicU64);

impl Counter {
    /// Returns the count before this one.
    pub fn bump(&self) -> u64 {
        self.0.fetch_add(1, Relaxed)
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

pub struct Tally([Counter; Fault::COUNT]);

impl Tally {
    pub fn new() -> Self {
        Self(std::array::from_fn(|_| Counter::default()))
    }

    /// Returns how often it had fired before.
    pub fn fire(&self, fault: Fault) -> u64 {
        self.0[fault as usize].bump()
    }

    pub fn fired(&self, fault: Fault) -> u64 {
        self.0[fault as usize].get()
    }
}

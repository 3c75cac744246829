//! All that a gateway knows of one charge or refund.

use strum::IntoStaticStr;

use super::Profile;
use super::ledger::Number;
use crate::util::stamp;

#[derive(PartialEq)]
pub enum Purpose {
    /// It has only been asked about.
    Unknown,
    Charge {
        order: Box<str>,
    },
    Refund {
        charge: Number,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, IntoStaticStr)]
pub enum Stage {
    Open,
    Challenged,
    /// The buyer has failed the challenge, and can still try another card.
    MayRetry,
    /// The card was declined, and the charge has not been closed.
    Rejected,
    AwaitsDeposit,
    Held,
    #[strum(serialize = "MOVES THE MONEY")]
    Moved,
    Closed(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Declined,
    ChallengeFailed,
    Aborted,
    Expired,
}

impl Stage {
    /// Money is held, or can move with no further request from the service.
    pub fn is_live(self) -> bool {
        use Stage::*;
        matches!(self, Challenged | MayRetry | AwaitsDeposit | Held)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Terms {
    pub challenge: bool,
    pub hold: bool,
    /// The buyer began it, in Toss's widget.
    pub widget: bool,
    pub deposit: bool,
}

#[derive(Clone, Copy)]
pub struct Dispute {
    pub amount: u64,
    pub status: DisputeStatus,
    pub opened_at: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, serde::Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum DisputeStatus {
    Inquiry,
    Open,
    Won,
    Lost,
    Closed,
}

/// Times in Unix seconds are by the gateways' clock.
pub struct Account {
    pub gateway: Profile,
    /// The service's id. A refund that staff made has none, nor has an unconfirmed widget payment.
    pub id: Option<Box<str>>,
    pub purpose: Purpose,
    pub amount: u64,
    pub terms: Terms,
    pub stage: Stage,
    pub moved: u64,
    pub times_moved: u32,
    /// It stays when a deposit is taken back.
    pub moved_at: Option<i64>,
    pub expires_at: i64,
    pub refunds: Vec<Number>,
    pub dispute: Option<Dispute>,
    /// Each amount that a capture has asked for.
    pub captures: Vec<u64>,
    pub bars_capture: bool,
    /// The bank takes this deposit back as soon as the service has seen it.
    pub bounces: bool,
    /// The reason that came with the abort.
    pub closing_reason: Option<Box<str>>,
    /// The gateway will not say what became of it.
    pub mute: bool,
    pub misbilled: bool,
    /// The gateway said no to it at least once.
    pub turned_down: bool,
    /// Answers that left the service with no way to get proof.
    pub inconclusive_answers: u32,
    /// Those that can move money.
    pub requests: u32,
    /// These times are stamps.
    pub opened_at: u32,
    pub diary: Vec<(u32, &'static str)>,
}

impl Account {
    pub fn new(gateway: Profile) -> Self {
        Self {
            gateway,
            id: None,
            purpose: Purpose::Unknown,
            amount: 0,
            terms: Terms::default(),
            stage: Stage::Open,
            moved: 0,
            times_moved: 0,
            moved_at: None,
            expires_at: 0,
            refunds: Vec::new(),
            dispute: None,
            captures: Vec::new(),
            bars_capture: false,
            bounces: false,
            closing_reason: None,
            mute: false,
            misbilled: false,
            turned_down: false,
            inconclusive_answers: 0,
            requests: 0,
            opened_at: stamp(),
            diary: Vec::new(),
        }
    }

    pub fn note(&mut self, entry: &'static str) {
        self.diary.push((stamp(), entry));
    }

    pub fn enter(&mut self, stage: Stage) {
        self.stage = stage;
        self.note(stage.into());
    }

    pub fn order(&self) -> Option<&str> {
        match &self.purpose {
            Purpose::Charge { order } => Some(order),
            Purpose::Unknown | Purpose::Refund { .. } => None,
        }
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.stage, Stage::Closed(_))
    }

    /// What the bank has taken for a dispute.
    pub fn disputed(&self) -> u64 {
        let takes = |it: &Dispute| matches!(it.status, DisputeStatus::Open | DisputeStatus::Lost);
        self.dispute.filter(takes).map_or(0, |it| it.amount)
    }
}

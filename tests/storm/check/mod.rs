//! Waits for the service to settle, then holds its books against what the gateways did and what
//! everybody was told. It knows the service only through its API.

mod rules;
mod story;

use std::fmt::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use strum::{EnumIter, IntoEnumIterator};
use tokio::time::sleep;

use crate::api::Page;
use crate::operator;
use crate::rig::Rig;
use crate::witness::Row;

/// How long after the last fault everything must have settled.
pub const SETTLE_WITHIN: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumIter, strum::Display)]
pub enum Harm {
    #[strum(serialize = "double charges")]
    DoubleCharge,
    #[strum(serialize = "double or excess refunds")]
    ExcessRefund,
    #[strum(serialize = "money with no row, or with a FAILED one")]
    MoneyWithoutRow,
    #[strum(serialize = "rows with no money, or with other money")]
    RowWithoutMoney,
    #[strum(serialize = "final states and answers taken back")]
    WordBroken,
    #[strum(serialize = "rows needlessly in review")]
    NeedlessReview,
    #[strum(serialize = "false or doubled events")]
    FalseEvent,
    #[strum(serialize = "crashes and unexpected replies")]
    Surprise,
    #[strum(serialize = "rows unresolved")]
    Unresolved,
    #[strum(serialize = "cancelled or unacknowledged payments holding money")]
    MoneyKept,
    #[strum(serialize = "missing events")]
    MissingEvent,
}

impl Harm {
    /// Whether it may only be work that the service has yet to do. Listing the books takes time,
    /// so a refund that is paid meanwhile can also look like money with no row.
    fn may_heal(self) -> bool {
        use Harm::*;
        matches!(
            self,
            Unresolved | MoneyKept | MissingEvent | MoneyWithoutRow | RowWithoutMoney
        )
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub harm: Harm,
    /// A payment or refund id.
    pub id: String,
    pub detail: String,
}

pub struct Verdict {
    pub payments: usize,
    pub refunds: usize,
    pub events: usize,
    pub reviews: usize,
    pub settled_after: Duration,
    findings: Vec<Finding>,
    stories: String,
}

impl Verdict {
    pub fn count(&self, harm: Harm) -> usize {
        self.findings
            .iter()
            .filter(|finding| finding.harm == harm)
            .count()
    }

    pub fn ensure_harmless(&self) -> Result<()> {
        if self.findings.is_empty() {
            return Ok(());
        }
        let mut counts = String::new();
        for harm in Harm::iter().filter(|harm| self.count(*harm) > 0) {
            writeln!(counts, "FOUND {} {harm}", self.count(harm))?;
        }
        bail!("the service broke a promise\n{counts}{}", self.stories)
    }
}

/// The end of a scenario that has had no operator so far.
pub async fn ensure_all_settles(rig: &Rig) -> Result<()> {
    rig.calm();
    operator::alongside(rig, settle_and_judge(rig))
        .await?
        .ensure_harmless()
}

/// For when the faults have stopped and the clients have finished, with the operator at work.
pub async fn settle_and_judge(rig: &Rig) -> Result<Verdict> {
    let began = Instant::now();
    loop {
        // Listing everything is slow, so first wait until it may be worth it.
        while began.elapsed() < SETTLE_WITHIN && !looks_quiet(rig).await? {}
        let settled_after = began.elapsed();
        let (payments, refunds) =
            tokio::try_join!(rig.api.list("/payments?"), rig.api.list("/refunds?"))?;
        for instance in &rig.instances {
            instance.ensure_running().await?;
        }
        let verdict = judge(rig, &payments, &refunds, settled_after);
        let may_heal = verdict
            .findings
            .iter()
            .all(|finding| finding.harm.may_heal());
        if verdict.findings.is_empty() || !may_heal || settled_after >= SETTLE_WITHIN {
            let stories = story::tell(rig, &verdict.findings, &payments, &refunds).await?;
            return Ok(Verdict { stories, ..verdict });
        }
    }
}

/// No row is open, and no event has come for longer than an acknowledgement may take.
async fn looks_quiet(rig: &Rig) -> Result<bool> {
    let events_before = rig.receiver.received.get();
    sleep(Duration::from_millis(1500)).await;
    for kind in ["payments", "refunds"] {
        for status in ["PENDING", "UNKNOWN", "MANUAL_REVIEW"] {
            if !rig
                .api
                .get::<Page>(&format!("/{kind}?status={status}&limit=1"))
                .await?
                .items
                .is_empty()
            {
                return Ok(false);
            }
        }
    }
    Ok(rig.receiver.received.get() == events_before)
}

fn judge(rig: &Rig, payments: &[Row], refunds: &[Row], settled_after: Duration) -> Verdict {
    let ledger = rig.ledger.lock().unwrap();
    let sightings = rig.witness.sightings.lock().unwrap();
    let evidence = rules::Evidence {
        payments,
        refunds,
        accounts: &ledger.accounts,
        sightings: &sightings,
    };
    let mut findings = evidence.findings();
    for surprise in rig.witness.surprises.lock().unwrap().iter() {
        findings.push(Finding {
            harm: Harm::Surprise,
            id: String::new(),
            detail: surprise.clone(),
        });
    }
    findings.sort();
    Verdict {
        payments: payments.len(),
        refunds: refunds.len(),
        events: rig.receiver.received.get() as usize,
        reviews: sightings
            .values()
            .filter(|seen| rules::was_in_review(seen))
            .count(),
        settled_after,
        findings,
        stories: String::new(),
    }
}

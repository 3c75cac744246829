//! Waits for the service to settle, then holds its books against what the gateways did and what
//! everybody was told. It knows the service only through its API and `payonce report`.

mod discrepancies;
mod money;
mod story;
mod totals;
mod words;

use std::collections::HashSet;
use std::fmt::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use strum::{EnumIter, IntoEnumIterator};
use tokio::time::sleep;

use crate::api::Page;
use crate::operator;
use crate::rig::Rig;
use crate::row::{DisputeRow, ReviewItem, Row};
use crate::util::stamp;

/// How long after the last fault everything must have settled.
pub const SETTLE_WITHIN: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, EnumIter, strum::Display)]
pub enum Harm {
    #[strum(serialize = "double charges or holds")]
    DoubleCharge,
    #[strum(serialize = "double or excess refunds")]
    ExcessRefund,
    #[strum(serialize = "money with no row, or with a FAILED one")]
    MoneyWithoutRow,
    #[strum(serialize = "rows with no money, or with other money")]
    RowWithoutMoney,
    #[strum(serialize = "answers taken back, or wishes changed")]
    WordBroken,
    #[strum(serialize = "rows needlessly in review")]
    NeedlessReview,
    #[strum(serialize = "false or doubled events")]
    FalseEvent,
    #[strum(serialize = "false or doubled discrepancies")]
    FalseDiscrepancy,
    #[strum(serialize = "report totals that differ from a ledger")]
    FalseTotal,
    #[strum(serialize = "crashes and unexpected replies")]
    Surprise,

    #[strum(serialize = "rows unresolved")]
    Unresolved,
    #[strum(serialize = "refunds, disputes and discrepancies that the books lack")]
    BooksBehind,
    #[strum(serialize = "cancelled or unacknowledged payments holding money")]
    MoneyKept,
    #[strum(serialize = "missing events")]
    MissingEvent,
}

impl Harm {
    /// Whether it is work that the service has yet to do. No later work can put the others right.
    pub fn is_unsettled(self) -> bool {
        use Harm::*;
        matches!(self, Unresolved | BooksBehind | MoneyKept | MissingEvent)
    }

    pub fn label(self) -> String {
        let kind = if self.is_unsettled() {
            "not settled"
        } else {
            "wrong"
        };
        format!("{kind}: {self}")
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub harm: Harm,
    /// A payment or refund id.
    pub id: String,
    pub detail: String,
}

#[derive(Default)]
pub struct Findings(Vec<Finding>);

impl Findings {
    fn add(&mut self, harm: Harm, id: &str, detail: impl Into<String>) {
        self.0.push(Finding {
            harm,
            id: id.into(),
            detail: detail.into(),
        });
    }
}

/// All that the service lists.
pub struct Books {
    /// The stamp at which the listing began. A row made later may be missing.
    listed_from: u32,
    payments: Vec<Row>,
    refunds: Vec<Row>,
    disputes: Vec<DisputeRow>,
    review: Vec<ReviewItem>,
}

impl Books {
    async fn list(rig: &Rig) -> Result<Self> {
        let (api, listed_from) = (&rig.api, stamp());
        let (payments, refunds, disputes) = tokio::try_join!(
            api.list("/payments?"),
            api.list("/refunds?"),
            api.list("/disputes?")
        )?;
        Ok(Self {
            listed_from,
            payments,
            refunds,
            disputes,
            review: api.list("/admin/review?").await?,
        })
    }

    fn rows(&self) -> impl DoubleEndedIterator<Item = &Row> {
        self.payments.iter().chain(&self.refunds)
    }

    fn ids(&self) -> HashSet<&str> {
        self.rows().map(Row::id).collect()
    }
}

pub struct Verdict {
    pub payments: usize,
    pub refunds: usize,
    pub disputes: usize,
    pub events: usize,
    pub reviews: usize,
    /// Rows that only a primary without its standby had, and showed.
    pub lost_reads: usize,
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

    pub fn ensure_clean(&self) -> Result<()> {
        if self.findings.is_empty() {
            return Ok(());
        }
        let mut counts = String::new();
        for harm in Harm::iter().filter(|harm| self.count(*harm) > 0) {
            writeln!(counts, "FOUND {} {}", self.count(harm), harm.label())?;
        }
        let headline = match self.findings.iter().all(|it| it.harm.is_unsettled()) {
            true => format!("nothing is wrong, but {SETTLE_WITHIN:?} did not settle everything"),
            false => "the service broke a promise, so it was given no time to settle".into(),
        };
        bail!("{headline}\n{counts}{}", self.stories)
    }
}

/// The end of a scenario that has had no operator so far.
pub async fn ensure_all_settles(rig: &Rig) -> Result<()> {
    rig.calm();
    operator::alongside(rig, settle_and_judge(rig))
        .await?
        .ensure_clean()
}

/// For when the faults have stopped and the clients have finished, with the operator at work.
pub async fn settle_and_judge(rig: &Rig) -> Result<Verdict> {
    let began = Instant::now();
    loop {
        // Listing everything is slow, so first wait until it may be worth it.
        while began.elapsed() < SETTLE_WITHIN && !looks_quiet(rig).await? {}
        let settled_after = began.elapsed();
        let books = Books::list(rig).await?;
        for instance in &rig.instances {
            instance.ensure_running().await?;
        }
        let mut found = judge(rig, &books);
        if found.0.is_empty() {
            totals::judge(rig, &mut found).await?;
        }
        let Findings(mut findings) = found;
        let only_needs_time = findings.iter().all(|finding| finding.harm.is_unsettled());
        if findings.is_empty() || !only_needs_time || settled_after >= SETTLE_WITHIN {
            findings.sort();
            let (reviews, lost_reads) = words::counts(&books, &rig.witness.testimony());
            return Ok(Verdict {
                payments: books.payments.len(),
                refunds: books.refunds.len(),
                disputes: books.disputes.len(),
                events: rig.receiver.received.get() as usize,
                reviews,
                lost_reads,
                settled_after,
                stories: story::tell(rig, &findings, &books).await?,
                findings,
            });
        }
    }
}

/// No row is open, and no event has come for longer than an acknowledgement may take.
async fn looks_quiet(rig: &Rig) -> Result<bool> {
    let events_before = rig.receiver.received.get();
    sleep(Duration::from_millis(1500)).await;
    let open = [
        "PENDING",
        "UNKNOWN",
        "MANUAL_REVIEW",
        "REQUIRES_ACTION",
        "AUTHORIZED",
    ];
    for (kind, statuses) in [("payments", &open[..]), ("refunds", &open[..3])] {
        for status in statuses {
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

fn judge(rig: &Rig, books: &Books) -> Findings {
    let (ledger, testimony) = (rig.ledger.lock().unwrap(), rig.witness.testimony());
    let mut found = Findings::default();
    money::judge(books, &ledger, &mut found);
    discrepancies::judge(books, &ledger, &mut found);
    words::judge(books, &ledger, &testimony, &mut found);
    found
}

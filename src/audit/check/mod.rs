//! The audit's three passes: the gateways' lists, our rows that they lacked, and what is unresolved.
//! Each works a batch at a time and reports as it goes.

mod external;

use std::{
    collections::{HashMap, HashSet},
    io,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, stream};

use super::{
    compare::{self, Line},
    report::{Report, Verdict},
    seen::Seen,
};
use crate::{
    clock,
    domain::{Discrepancy, Finding, Kind, Origin, Policy, Record, kind_of_id, storable},
    gateway::{Gateway, Gateways, Movement, Transaction, Unanswered},
    resilience::{Backoff, Urgency},
    store::{Cause, Database, Filter, Moved, StoredDiscrepancy, UNRESOLVED},
    window::Window,
};

const BATCH: usize = 500;
/// Few, because the service shares the gateway's rate limit.
const LOOKUPS_AT_ONCE: usize = 4;
/// After this many, a gateway is taken to be down and is asked no more.
const MAX_FAILED_LOOKUPS: usize = 12;
const TRIES: u32 = 4;
const BETWEEN_TRIES: Backoff = Backoff {
    initial: Duration::from_millis(200),
    multiplier: 3.0,
    jitter: 0.25,
    max: Duration::from_secs(3),
};

pub struct Check<'a> {
    store: &'a Database,
    gateways: &'a Gateways,
    policy: &'a Policy,
    only: Option<&'a str>,
    window: &'a Window,
    report: Report,
    /// Our ids that a list had.
    listed: Seen,
    reported: Seen,
    /// Gateways whose rows are passed over, for a cause that is in the report.
    given_up: HashSet<String>,
    failed_lookups: HashMap<String, usize>,
    /// Gateways of which something was left unchecked.
    unfinished: HashSet<String>,
    discrepancies: HashMap<String, usize>,
}

impl<'a> Check<'a> {
    pub fn new(
        store: &'a Database,
        (gateways, policy): (&'a Gateways, &'a Policy),
        only: Option<&'a str>,
        window: &'a Window,
        report: Report,
    ) -> Check<'a> {
        Check {
            store,
            gateways,
            policy,
            only,
            window,
            report,
            listed: Seen::default(),
            reported: Seen::default(),
            given_up: HashSet::new(),
            failed_lookups: HashMap::new(),
            unfinished: HashSet::new(),
            discrepancies: HashMap::new(),
        }
    }

    pub async fn run(mut self) -> io::Result<Verdict> {
        for gateway in self.gateways.iter() {
            if self.covers(&gateway.name)
                && let Err(error) = self.read_list(gateway).await
            {
                self.give_up(&gateway.name, format!("{error:#}"));
            }
        }
        let rows = self.read_our_rows().await.context("our rows");
        let disputes = self
            .follow_open_matters()
            .await
            .context("open disputes and refunds");
        self.report.begin_unresolved();
        let unresolved = self.list_unresolved().await.context("unresolved rows");
        let stored = match rows.is_ok() && disputes.is_ok() && unresolved.is_ok() {
            true => self.store_results().await.context("storing the result"),
            false => Ok(()),
        };
        for error in [rows, disputes, unresolved, stored]
            .into_iter()
            .filter_map(Result::err)
        {
            self.report.problem(format!("{error:#}"));
        }
        self.report.end()
    }

    async fn store_results(&self) -> Result<()> {
        for name in self.gateways.iter().map(|it| &it.name) {
            if self.covers(name) && !self.unfinished.contains(name) {
                let found = self.discrepancies.get(name).copied().unwrap_or(0);
                (self
                    .store
                    .note_audit(name, &self.window.range, found, clock::now()))
                .await?;
            }
        }
        Ok(())
    }

    async fn read_list(&mut self, gateway: &Gateway) -> Result<()> {
        self.report.stage(&format!("the list of {}", gateway.name));
        let window = self.window.range.clone();
        let (mut cursor, mut cursors) = (None::<String>, Seen::default());
        for number in 1_u64.. {
            let ask =
                || (gateway.adapter).transactions(window.start, window.end, cursor.as_deref());
            let page = patiently(gateway, ask).await;
            let mut page = page.with_context(|| format!("page {number} of its list"))?;
            for line in &page.unchecked {
                self.problem(&gateway.name, line);
            }
            page.items.retain(|line| window.contains(&line.at));
            for line in &mut page.items {
                line.pg_ref = storable(&line.pg_ref);
            }
            for lines in page.items.chunks(BATCH) {
                self.compare_lines(gateway, lines).await?;
            }
            let Some(next) = page.next_cursor else { break };
            ensure!(
                cursors.insert(&next),
                "page {number} of its list leads back to an earlier page"
            );
            cursor = Some(next);
        }
        Ok(())
    }

    async fn compare_lines(&mut self, gateway: &Gateway, lines: &[Transaction]) -> Result<()> {
        let (gateway, account) = (&gateway.name, gateway.adapter.account());
        let ids = lines.iter().filter_map(|line| line.our_id.clone());
        let ids: Vec<_> = ids.filter(|id| kind_of_id(id).is_some()).collect();
        let rows = self.store.records(&ids).await?;
        let rows: HashMap<_, _> = rows.iter().map(|row| (&row.id, &**row)).collect();
        let named = |line: &Transaction| {
            let row = *rows.get(line.our_id.as_ref()?)?;
            compare::is_named_by(line, gateway, row).then_some(row)
        };
        let nameless = lines.iter().filter(|line| named(line).is_none());
        let references: Vec<_> = nameless.map(|line| line.pg_ref.clone()).collect();
        let referenced = self.store.by_references(&references).await?;

        let (mut found, mut to_follow) = (Vec::new(), Vec::new());
        for line in lines {
            let row =
                named(line).or_else(|| compare::by_reference(line, gateway, account, &referenced));
            if let (Some(charge), Movement::Dispute { .. } | Movement::DisputeReturn) =
                (row, &line.movement)
            {
                to_follow.push((charge.clone(), line));
            } else if row.is_none()
                && let Some(charge) = self.charge_of(line, gateway, account).await?
            {
                found.push(compare::refund_of(&charge, line, clock::now()));
                to_follow.extend(compare::is_gateways_own(line).then_some((charge, line)));
                continue;
            }
            found.extend(match compare::line(line, gateway, row, clock::now()) {
                Line::Of(id, difference) => {
                    self.listed.insert(&id);
                    difference
                }
                Line::Other(difference) => difference,
            });
        }
        self.report.count(lines.len(), |it| &mut it.transactions);
        self.keep(found).await?;
        for (charge, line) in to_follow {
            self.ask_and_follow(&charge, Some(line)).await?;
        }
        Ok(())
    }

    async fn read_our_rows(&mut self) -> Result<()> {
        self.report.stage("our rows");
        let mut scans = self.store.moved_within(&self.window.range);
        while let Some(scan) = scans.iter_mut().find(|it| !it.has_ended()) {
            let mut batch = scan.rows().await?;
            batch.retain(|row| row.cause != Cause::Dispute && self.covers(&row.gateway));
            self.report.count(batch.len(), |it| &mut it.rows);
            let ids = batch.into_iter().map(|Moved { id, .. }| id);
            let unlisted: Vec<_> = ids.filter(|id| !self.listed.contains(id)).collect();
            if !unlisted.is_empty() {
                let rows = self.store.records(&unlisted).await?;
                for few in rows.chunks(LOOKUPS_AT_ONCE) {
                    self.look_up(few).await?;
                }
            }
        }
        Ok(())
    }

    /// The two sides' clocks differ, so a row that a list lacks may only lie over the window's edge.
    async fn look_up(&mut self, rows: &[Record]) -> Result<()> {
        let mut questions = Vec::new();
        for row in rows {
            match self.gateways.of(row) {
                _ if !self.covers(&row.gateway) || row.was_paid_another_way() => {}
                // We have it from the gateway, which need not know it by our id.
                _ if (row.action.refund()).is_some_and(|it| it.origin == Origin::Gateway) => {}
                Some(gateway) => questions.push((row, gateway)),
                None => {
                    let (id, account) = (&row.id, &row.account);
                    let cause = format!("it is not set up as {account}, under which {id} was made");
                    self.note_failed_lookup(&row.gateway, cause);
                }
            }
        }
        let answers = stream::iter(questions).map(async |(row, gateway)| {
            (row, patiently(gateway, || gateway.whole_lookup(row)).await)
        });
        let answers: Vec<_> = answers.buffered(LOOKUPS_AT_ONCE).collect().await;

        let (mut found, mut receipts, now) = (Vec::new(), Vec::new(), clock::now());
        for (row, answer) in answers {
            let id = &row.id;
            match answer {
                Ok(Finding::Unreadable(cause)) | Err(Unanswered(cause)) => {
                    self.note_failed_lookup(&row.gateway, format!("the lookup of {id}: {cause}"));
                }
                Ok(mut finding) => {
                    self.report.count(1, |it| &mut it.lookups);
                    if let (Finding::Moved(receipt), Kind::Charge) = (&mut finding, row.kind()) {
                        self.drop_known_refunds(row, &mut receipt.external).await?;
                        receipts.push((row, receipt.clone()));
                    }
                    found.extend(compare::unlisted(row, &finding, now));
                    if compare::shows_a_gap(row, &finding, &self.window.range, now) {
                        let cause = format!("its list lacks {id}, which it dates in the window");
                        self.note_failed_lookup(&row.gateway, cause);
                    }
                }
            }
        }
        self.keep(found).await?;
        for (charge, receipt) in receipts {
            self.follow(charge, receipt).await?;
        }
        Ok(())
    }

    /// Older rows too: the money of one that is still unresolved may have moved at any time since.
    async fn list_unresolved(&mut self) -> Result<()> {
        let kinds = [Kind::Charge, Kind::Refund];
        for (kind, status) in kinds.into_iter().flat_map(|k| UNRESOLVED.map(|s| (k, s))) {
            let mut filter = Filter {
                status: Some(status),
                to: Some(self.window.range.end),
                ..Filter::default()
            };
            loop {
                let rows = self.store.list(kind, &filter, BATCH).await?;
                let Some(last) = rows.last() else { break };
                filter.before = Some(last.id.clone());
                let wanted = |row: &&Record| self.only.is_none_or(|name| name == row.gateway);
                for row in rows.iter().filter(wanted) {
                    self.report.unresolved(row);
                }
            }
        }
        Ok(())
    }

    async fn keep(&mut self, mut found: Vec<Discrepancy>) -> Result<()> {
        found.retain(|it| self.reported.insert(&identity(it)));
        for (finding, (kept, is_new)) in self.store_findings(&found).await? {
            self.tell(finding, &kept, is_new);
        }
        Ok(())
    }

    async fn store_findings<'f>(
        &self,
        found: &'f [Discrepancy],
    ) -> Result<Vec<(&'f Discrepancy, (StoredDiscrepancy, bool))>> {
        let mut all = Vec::new();
        // Short statements, since on SQLite a running service waits for each.
        for few in found.chunks(50) {
            let mut stored = (self.store.keep(few).await).context("storing a discrepancy")?;
            for finding in few {
                let place = stored
                    .iter()
                    .position(|(it, _)| identity(&it.found) == identity(finding));
                all.push((
                    finding,
                    stored.swap_remove(place.context("a discrepancy was not stored")?),
                ));
            }
        }
        Ok(all)
    }

    fn tell(&mut self, finding: &Discrepancy, kept: &StoredDiscrepancy, is_new: bool) {
        self.report.discrepancy(finding, kept, is_new);
        *self
            .discrepancies
            .entry(finding.gateway.clone())
            .or_default() += 1;
    }

    fn covers(&self, gateway: &str) -> bool {
        self.only.is_none_or(|name| name == gateway) && !self.given_up.contains(gateway)
    }

    fn note_failed_lookup(&mut self, gateway: &str, cause: String) {
        self.problem(gateway, &cause);
        let failed = self.failed_lookups.entry(gateway.to_owned()).or_default();
        *failed += 1;
        if *failed == MAX_FAILED_LOOKUPS {
            self.give_up(gateway, "its other rows were not checked".to_owned());
        }
    }

    fn give_up(&mut self, gateway: &str, cause: String) {
        self.given_up.insert(gateway.to_owned());
        self.problem(gateway, &cause);
    }

    fn problem(&mut self, gateway: &str, cause: &str) {
        self.unfinished.insert(gateway.to_owned());
        self.report.problem(format!("gateway {gateway}: {cause}"));
    }
}

fn identity(found: &Discrepancy) -> String {
    format!("{} {} {}", found.gateway, found.kind, found.subject)
}

/// A long audit should outlive a dropped connection or a rate limit.
async fn patiently<T, F>(gateway: &Gateway, ask: impl Fn() -> F) -> Result<T, Unanswered>
where
    F: Future<Output = Result<T, Unanswered>>,
{
    let gateway = gateway.questioner(Urgency::Low);
    for step in 0..TRIES - 1 {
        match gateway.ask(&ask).await {
            Ok(answer) => return Ok(answer),
            Err(cause) => tracing::debug!(%cause, "asking the gateway again"),
        }
        tokio::time::sleep(BETWEEN_TRIES.delay(step)).await;
    }
    gateway.ask(&ask).await
}

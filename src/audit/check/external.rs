//! The audit's one kind of change to a payment: it records the refunds and disputes that it finds.

use anyhow::Result;

use super::{BATCH, Check, identity, patiently};
use crate::{
    audit::compare,
    clock,
    domain::{
        Actor, Context, Discrepancy, DisputeStatus, Draft, ExternalEvent, Kind, Operation, Policy,
        Receipt, Record, Time, kind_of_id, storable,
    },
    gateway::{Movement, Transaction},
    store::{Database, Filter},
};

impl Check<'_> {
    /// The paid charge that a refund's line names.
    pub(super) async fn charge_of(
        &self,
        line: &Transaction,
        gateway: &str,
        account: &str,
    ) -> Result<Option<Operation>> {
        let (Kind::Refund, Some(name)) = (compare::kind_of(line), &line.of_charge) else {
            return Ok(None);
        };
        let rows = match (kind_of_id(name), [storable(name)]) {
            (Some(_), id) => self.store.records(&id).await?,
            (None, reference) => self.store.by_references(&reference).await?,
        };
        let is_it = |row: &&Record| {
            row.kind() == Kind::Charge && row.state.has_succeeded() && row.is_of(gateway, account)
        };
        Ok(rows.iter().find(is_it).map(|row| (**row).clone()))
    }

    /// A list says when a dispute or a refund took money, and not what has become of it since.
    pub(super) async fn follow_open_matters(&mut self) -> Result<()> {
        self.report.stage("open disputes and refunds");
        let mut after = String::new();
        while let Some((id, charge)) = self.store.next_uncounted_refund(&after).await? {
            if let Some(charge) = self.store.record(&charge).await? {
                self.ask_and_follow(&charge, None).await?;
            }
            after = id;
        }
        for status in [DisputeStatus::Inquiry, DisputeStatus::Open] {
            let mut filter = Filter::default();
            loop {
                let page = (self.store.disputes(Some(status), &filter, BATCH)).await?;
                for found in &page.items {
                    self.ask_and_follow(found.payment.charge(), None).await?;
                }
                let Some(last) = page.cursor() else { break };
                filter.before = Some(last.dispute().id.clone());
            }
        }
        Ok(())
    }

    pub(super) async fn ask_and_follow(
        &mut self,
        charge: &Operation,
        line: Option<&Transaction>,
    ) -> Result<()> {
        let is_due = charge.state.has_succeeded() && self.covers(&charge.gateway);
        let Some(gateway) = self.gateways.of(charge).filter(|_| is_due) else {
            return Ok(());
        };
        let mut receipt = match patiently(gateway, || gateway.whole_lookup(charge)).await {
            Ok(finding) => finding.receipt().cloned().unwrap_or_default(),
            Err(cause) => {
                let cause = format!("the lookup of {}: {cause}", charge.id);
                self.note_failed_lookup(&charge.gateway, cause);
                return Ok(());
            }
        };
        self.report.count(1, |it| &mut it.lookups);
        line.inspect(|line| add_listed_refund(&mut receipt, charge, line));
        self.follow(charge, receipt).await
    }

    pub(super) async fn follow(&mut self, charge: &Operation, receipt: Receipt) -> Result<()> {
        let found = commit(self.store, self.policy, charge, receipt).await?;
        for (finding, kept) in self.store_findings(&found).await? {
            // Its own commit has stored it, so only the time tells whether it is new.
            if kept.0.found.created_at == finding.created_at
                && self.reported.insert(&identity(finding))
            {
                self.tell(finding, &kept.0, true);
            }
        }
        Ok(())
    }

    pub(super) async fn drop_known_refunds(
        &self,
        charge: &Operation,
        events: &mut Vec<ExternalEvent>,
    ) -> Result<()> {
        if !events.is_empty() {
            let references = Vec::from_iter(events.iter().map(|it| storable(it.subject())));
            let mut known = self.store.by_references(&references).await?;
            known.retain(|row| row.kind() == Kind::Refund && row.payment_id() == charge.id);
            events.retain(|it| {
                !known
                    .iter()
                    .any(|row| row.pg_ref.as_deref() == Some(it.subject()))
            });
        }
        Ok(())
    }
}

/// A generic gateway may tell of a refund in its list alone, or date it only there.
fn add_listed_refund(receipt: &mut Receipt, charge: &Operation, line: &Transaction) {
    let is_in_our_currency = line
        .currency
        .eq_ignore_ascii_case(charge.money.currency.code());
    if line.movement != Movement::Refund || line.is_pending || !is_in_our_currency {
        return;
    }
    match (receipt.external.iter_mut()).find(|it| it.subject() == line.pg_ref) {
        Some(ExternalEvent::Refund { refund, .. }) => refund.at = refund.at.or(Some(line.at)),
        Some(_) => {}
        None => receipt.external.push(line.as_external_refund()),
    }
}

/// Commits what the receipt of a paid charge tells, by the rule that the service uses. Gives
/// the discrepancies that it came across.
async fn commit(
    store: &Database,
    policy: &Policy,
    charge: &Operation,
    mut receipt: Receipt,
) -> Result<Vec<Discrepancy>> {
    if receipt.external.is_empty() {
        return Ok(Vec::new());
    }
    (store.leave_settled_alone(&charge.gateway, &mut receipt.external)).await?;
    let rule = |payment| {
        let context = Context {
            policy,
            actor: &Actor::Audit,
            now: clock::now(),
            up_since: Time::default(),
        };
        let mut draft = Draft::of(payment, context);
        draft.follow(&receipt);
        draft.finish()
    };
    let commit = store.update_alone(&charge.id, rule).await?;
    Ok(commit
        .map(|it| it.discrepancies.clone())
        .unwrap_or_default())
}

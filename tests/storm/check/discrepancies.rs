//! The operator must hear once of each dispute and each refund by staff, and of nothing that is in order.

use std::collections::{HashMap, HashSet};

use super::Harm::{BooksBehind, FalseDiscrepancy};
use super::{Books, Findings};
use crate::gateway::account::Purpose;
use crate::gateway::ledger::Ledger;
use crate::row::{Origin, Status};

pub fn judge(books: &Books, ledger: &Ledger, found: &mut Findings) {
    // By kind, and by the dispute's payment or the refund's reference. The value is the payment.
    let mut due = HashMap::new();
    // A lookup may have seen their money before it went back, and be judged after they failed.
    let mut taken_back = HashSet::new();
    for (at, account) in ledger.accounts.iter().enumerate() {
        let payment = ledger[ledger.charge_of(at)]
            .id
            .as_deref()
            .unwrap_or_default();
        if account.dispute.is_some() {
            due.insert(("DISPUTED", payment.to_owned()), payment);
        } else if matches!(account.purpose, Purpose::Refund { .. }) && account.id.is_none() {
            due.insert(("MISSING_HERE", ledger.reference(at)), payment);
        } else if account.moved_at.is_some() && account.moved == 0 {
            taken_back.insert(payment);
        }
    }
    let compensation_failed: HashSet<&str> = (books.refunds.iter())
        .filter(|it| it.origin == Some(Origin::Cancel) && it.status == Status::Failed)
        .map(|it| &*it.payment_id)
        .collect();

    for item in &books.review {
        let (Some(kind), Some(subject)) = (item.kind.as_deref(), &item.subject) else {
            continue;
        };
        let payment = item.payment_id.as_deref().unwrap_or_default();
        let is_true = match kind {
            "DISPUTED" => due.remove(&(kind, payment.into())).is_some(),
            "MISSING_HERE" => due.remove(&(kind, subject.to_string())).is_some(),
            "REFUND_OWED" => compensation_failed.contains(payment),
            _ => taken_back.contains(payment),
        };
        if !is_true {
            found.add(FalseDiscrepancy, payment, format!("{kind} about {subject}"));
        }
    }
    for ((kind, _), payment) in due {
        found.add(BooksBehind, payment, format!("no {kind} discrepancy"));
    }
}

//! The service's books against the gateways' ledgers.
//!
//! The books take time to list, and the service works on meanwhile. So a finding is a broken promise
//! only if no later work can explain it. Whatever merely trails the ledger is "not settled yet".

use std::collections::{HashMap, HashSet};

use super::Harm::*;
use super::{Books, Findings};
use crate::gateway::account::{Account, Purpose, Stage};
use crate::gateway::ledger::{Ledger, Number};
use crate::row::{Origin, Row, Status};

pub fn judge(books: &Books, ledger: &Ledger, found: &mut Findings) {
    orders_hold_one_charge(ledger, found);
    one_row_for_each_key(&books.payments, found);
    one_row_for_each_key(&books.refunds, found);

    let mut has_row = vec![false; ledger.accounts.len()];
    for row in books.rows() {
        let at = ledger.find(row);
        if at.is_some_and(|at| std::mem::replace(&mut has_row[at], true)) {
            found.add(RowWithoutMoney, row.id(), "another row has the same money");
        }
        row_matches_the_money(row, at, ledger, found);
        if let (None, Some(at)) = (&row.refund_id, at) {
            payment_returned_what_it_should(row, at, ledger, found);
        }
    }
    let listed = books.ids();
    for (at, account) in ledger.accounts.iter().enumerate() {
        asked_once(at, ledger, found);
        if !has_row[at] {
            needs_no_row(account, books, &listed, found);
        }
    }
    disputes_follow_the_gateway(books, ledger, found);
}

fn id_of(account: &Account) -> &str {
    account.id.as_deref().unwrap_or_default()
}

/// At every moment and not just at the end: a charge or hold must find the one before it returned.
fn orders_hold_one_charge(ledger: &Ledger, found: &mut Findings) {
    let mut held_by_order = HashMap::<_, i64>::new();
    for entry in &ledger.journal {
        let charge = &ledger[entry.charge];
        let held = held_by_order.entry(charge.order()).or_default();
        if entry.change > 0 && *held > 0 {
            let detail = format!("charged while its order held {held} of the buyer's");
            found.add(DoubleCharge, id_of(charge), detail);
        }
        *held = (*held + entry.change).max(0);
    }
}

fn one_row_for_each_key(rows: &[Row], found: &mut Findings) {
    let mut keys = HashSet::new();
    for row in rows
        .iter()
        .filter(|row| row.origin.is_none_or(|it| it == Origin::Api))
    {
        if !keys.insert(&row.key) {
            let harm = if row.refund_id.is_some() {
                ExcessRefund
            } else {
                DoubleCharge
            };
            found.add(
                harm,
                row.id(),
                format!("a second row for the key {:?}", row.key),
            );
        }
    }
}

fn asked_once(at: Number, ledger: &Ledger, found: &mut Findings) {
    let (account, refunded) = (&ledger[at], ledger.refunded(at));
    if matches!(account.purpose, Purpose::Refund { .. }) && account.times_moved > 1 {
        found.add(
            ExcessRefund,
            id_of(account),
            format!("paid {} times", account.times_moved),
        );
    }
    if refunded > account.moved {
        found.add(
            ExcessRefund,
            id_of(account),
            format!("{refunded} returned of {}", account.moved),
        );
    }
    if account.captures.array_windows().any(|[a, b]| a != b) {
        found.add(
            WordBroken,
            id_of(account),
            format!("captures of {:?}", account.captures),
        );
    }
}

fn needs_no_row(account: &Account, books: &Books, listed: &HashSet<&str>, found: &mut Findings) {
    let id = id_of(account);
    if listed.contains(id) {
        // The payment has failed over.
        if account.moved > 0 || account.stage.is_live() {
            let detail = format!(
                "{:?} at {}, which it has left",
                account.stage, account.gateway.name
            );
            found.add(MoneyWithoutRow, id, detail);
        }
    } else if account.requests == 0 {
        if account.moved > 0 {
            found.add(BooksBehind, id, "a refund by staff has no row");
        }
    } else if account.opened_at < books.listed_from {
        found.add(
            MoneyWithoutRow,
            id,
            "sent to the gateway, and not in the books",
        );
    } else {
        found.add(BooksBehind, id, "made while the books were listed");
    }
}

fn row_matches_the_money(row: &Row, at: Option<Number>, ledger: &Ledger, found: &mut Findings) {
    let (stage, moved) = at.map_or((Stage::Open, 0), |at| (ledger[at].stage, ledger[at].moved));
    let reference = at.map(|at| ledger.reference(at));
    if !row.status.is_final() {
        found.add(Unresolved, row.id(), format!("still {:?}", row.status));
    } else if row.status == Status::Failed && (moved > 0 || stage.is_live()) {
        found.add(
            MoneyWithoutRow,
            row.id(),
            format!("FAILED, and {stage:?} at the gateway"),
        );
    } else if row.status.says_moved()
        && (row.moved() != moved || row.pg_ref.as_deref() != reference.as_deref())
    {
        found.add(
            RowWithoutMoney,
            row.id(),
            format!("{moved} moved as {reference:?}"),
        );
    }
}

fn payment_returned_what_it_should(row: &Row, at: Number, ledger: &Ledger, found: &mut Findings) {
    let (shown, refunded) = (row.refunded_amount, ledger.refunded(at));
    let disputed = ledger[at].disputed();
    let detail = || format!("shows {shown} refunded, and the gateway returned {refunded}");
    if shown > refunded {
        found.add(RowWithoutMoney, row.id(), detail());
    } else if shown < refunded {
        found.add(BooksBehind, row.id(), detail());
    }
    if row.disputed_amount != disputed {
        let detail = format!(
            "shows {} disputed, and the bank has {disputed}",
            row.disputed_amount
        );
        found.add(BooksBehind, row.id(), detail);
    }
    let unacknowledged = row.acknowledge_by.is_some() && row.acknowledged_at.is_none();
    let kept = ledger.left(at).saturating_sub(disputed);
    if row.status == Status::Paid && row.refundable_amount != kept {
        let detail = format!(
            "shows {} refundable, and {kept} is left",
            row.refundable_amount
        );
        found.add(BooksBehind, row.id(), detail);
    }
    if (row.is_cancelled() || unacknowledged) && kept > 0 {
        found.add(MoneyKept, row.id(), format!("keeps {kept}"));
    }
}

fn disputes_follow_the_gateway(books: &Books, ledger: &Ledger, found: &mut Findings) {
    let mut theirs: HashMap<_, _> = (ledger.accounts.iter())
        .filter_map(|account| Some((id_of(account), account.dispute?)))
        .collect();
    for row in &books.disputes {
        match theirs.remove(&*row.payment_id) {
            None => found.add(RowWithoutMoney, &row.payment_id, "a dispute too many"),
            Some(it) if (it.status, it.amount) == (row.status, row.amount) => {}
            Some(it) => {
                let detail = format!("{row:?} is {:?} for {}", it.status, it.amount);
                found.add(BooksBehind, &row.payment_id, detail);
            }
        }
    }
    for (id, dispute) in theirs {
        found.add(
            BooksBehind,
            id,
            format!("its {:?} dispute has no row", dispute.status),
        );
    }
}

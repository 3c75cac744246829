//! The gateways' own books: the truth about what money moved.
//!
//! They protect the service from nothing. A second charge for an order, or a refund of more than
//! was paid, goes through and is left for the checker to find.

use std::collections::HashMap;

use fastrand::Rng;

use crate::util::{dice, digest, stamp};

/// A request to move money.
#[derive(Clone)]
pub struct Transfer {
    /// The payment's id for a charge, the refund's for a refund.
    pub id: String,
    pub purpose: Purpose,
    pub amount: u64,
    /// The Idempotency-Key, at a gateway that honours it.
    pub key: Option<String>,
}

#[derive(Clone, Hash)]
pub enum Purpose {
    Charge { order: String },
    Refund { payment: String },
}

#[derive(Clone, Copy)]
pub struct Movement {
    /// Its place among all movements.
    pub serial: u64,
    pub amount: u64,
}

impl Movement {
    pub fn reference(self) -> String {
        format!("pg-{}", self.serial)
    }
}

/// All that is known under one payment or refund id.
#[derive(Default)]
pub struct Account {
    /// Unknown until a request to move money arrives.
    pub purpose: Option<Purpose>,
    pub movements: Vec<Movement>,
    /// Declined or aborted: nothing will move any more.
    pub closed: bool,
    /// The gateway will not say what became of it.
    pub mute: bool,
    pub misbilled: bool,
    /// The gateway said no to it at least once.
    pub turned_down: bool,
    /// Answers that left the service with no way to get proof.
    pub inconclusive_answers: u32,
    pub requests: u32,
    pub diary: Vec<(u32, &'static str)>,
}

impl Account {
    pub fn note(&mut self, entry: &'static str) {
        self.diary.push((stamp(), entry));
    }

    pub fn moved(&self) -> u64 {
        self.movements.iter().map(|movement| movement.amount).sum()
    }

    /// Makes sure that what has not moved never will.
    pub fn close(&mut self, entry: &'static str) {
        if self.movements.is_empty() && !self.closed {
            self.closed = true;
            self.note(entry);
        }
    }
}

#[derive(Default)]
pub struct Ledger {
    pub accounts: HashMap<String, Account>,
    by_key: HashMap<u64, Movement>,
    serial: u64,
    /// Requests that are still on their way, by id.
    held: HashMap<String, Vec<Transfer>>,
}

impl Ledger {
    pub fn account(&mut self, id: &str) -> &mut Account {
        self.accounts.entry(id.to_owned()).or_default()
    }

    /// Files a request, and returns the dice for its fate. They depend on nothing that the service
    /// made up, so a seed gives the same request the same fate in every run.
    pub fn receive(&mut self, transfer: &Transfer, seed: u64) -> Rng {
        let order = match &transfer.purpose {
            Purpose::Charge { .. } => Some(&transfer.purpose),
            Purpose::Refund { payment } => self
                .accounts
                .get(payment)
                .and_then(|charge| charge.purpose.as_ref()),
        };
        let is_charge = matches!(transfer.purpose, Purpose::Charge { .. });
        let subject = (digest(order), is_charge, transfer.amount);
        let account = self.account(&transfer.id);
        account
            .purpose
            .get_or_insert_with(|| transfer.purpose.clone());
        account.requests += 1;
        dice(seed, (subject, account.requests))
    }

    /// Moves the money, or repeats the movement that the key made. `None` is a decline.
    pub fn apply(&mut self, transfer: &Transfer) -> Option<Movement> {
        let account = self.accounts.entry(transfer.id.clone()).or_default();
        if account.closed {
            account.note("turns the request down: closed");
            return None;
        }
        let key = transfer.key.as_ref().map(digest);
        if let Some(earlier) = key.and_then(|key| self.by_key.get(&key)) {
            account.note("knows the key, moves nothing");
            return Some(*earlier);
        }
        self.serial += 1;
        let movement = Movement {
            serial: self.serial,
            amount: transfer.amount,
        };
        account.movements.push(movement);
        account.note("MOVES THE MONEY");
        self.by_key.extend(key.map(|key| (key, movement)));
        Some(movement)
    }

    pub fn hold(&mut self, transfer: Transfer) {
        self.held
            .entry(transfer.id.clone())
            .or_default()
            .push(transfer);
    }

    pub fn release(&mut self, id: &str) {
        for transfer in self.held.remove(id).unwrap_or_default() {
            self.apply(&transfer);
        }
    }

    pub fn release_all(&mut self) {
        for transfer in std::mem::take(&mut self.held).values().flatten() {
            self.apply(transfer);
        }
    }
}

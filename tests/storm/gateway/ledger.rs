//! The gateways' own books: the truth about what money moved, whatever the protocol.
//!
//! They protect the service only from what it cannot know. A second charge for an order, or refunds
//! of its own that exceed the charge, go through and are left for the checker to find.

use std::collections::HashMap;
use std::ops::{Index, IndexMut};

use fastrand::Rng;

use super::account::{Account, Dispute, DisputeStatus, Ending, Purpose, Stage};
use super::protocol::Response;
use super::{PROFILES, Profile};
use crate::row::Row;
use crate::util::{dice, digest};

/// In seconds: how long a hold lasts, and an account waits for its deposit.
const WAIT_LASTS: i64 = 4;

/// An account's place in the ledger. The gateway's reference for it ends in this number.
pub type Number = usize;

/// A change in how much of a buyer's money a charge has taken or holds.
pub struct Entry {
    pub charge: Number,
    pub change: i64,
}

type Delayed = Box<dyn FnOnce(&mut Ledger) + Send>;

#[derive(Default)]
pub struct Ledger {
    pub accounts: Vec<Account>,
    /// Oldest first.
    pub journal: Vec<Entry>,
    /// How many seconds the gateways' clock is ahead.
    pub clock_offset: i64,
    /// First answers, by a digest of the gateway and the idempotency key.
    pub stored_answers: HashMap<u64, Response>,
    by_id: HashMap<(&'static str, Box<str>), Number>,
    /// Requests that are still on their way, by the charge that they concern.
    delayed: HashMap<Number, Vec<Delayed>>,
}

impl Index<Number> for Ledger {
    type Output = Account;

    fn index(&self, at: Number) -> &Account {
        &self.accounts[at]
    }
}

impl IndexMut<Number> for Ledger {
    fn index_mut(&mut self, at: Number) -> &mut Account {
        &mut self.accounts[at]
    }
}

impl Ledger {
    /// In Unix seconds.
    pub fn now(&self) -> i64 {
        jiff::Timestamp::now().as_second() + self.clock_offset
    }

    /// An account that no id of the service's names yet.
    pub fn add(&mut self, gateway: Profile) -> Number {
        self.accounts.push(Account::new(gateway));
        self.accounts.len() - 1
    }

    pub fn name(&mut self, at: Number, id: &str) {
        self[at].id = Some(id.into());
        self.by_id.insert((self[at].gateway.name, id.into()), at);
    }

    pub fn open(&mut self, gateway: Profile, id: &str) -> Number {
        self.named(gateway, id).unwrap_or_else(|| {
            let at = self.add(gateway);
            self.name(at, id);
            at
        })
    }

    pub fn named(&self, gateway: Profile, id: &str) -> Option<Number> {
        self.by_id.get(&(gateway.name, id.into())).copied()
    }

    pub fn reference(&self, at: Number) -> String {
        let is_refund = matches!(self[at].purpose, Purpose::Refund { .. });
        format!("{}_{at}", if is_refund { "re" } else { "pi" })
    }

    pub fn referred_to(&self, gateway: Profile, reference: &str) -> Option<Number> {
        let at = reference.rsplit('_').next()?.parse().ok()?;
        let account: &Account = self.accounts.get(at)?;
        (account.gateway == gateway && self.reference(at) == reference).then_some(at)
    }

    /// The account behind a row, at the gateway that the row names.
    pub fn find(&self, row: &Row) -> Option<Number> {
        let gateway = self.gateway_of(row)?;
        let unnamed = || self.referred_to(gateway, row.pg_ref.as_deref()?);
        (self.named(gateway, row.id())).or_else(|| unnamed().filter(|at| self[*at].id.is_none()))
    }

    pub fn gateway_of(&self, row: &Row) -> Option<Profile> {
        let has_payment = |it: &Profile| self.named(*it, &row.payment_id).is_some();
        Profile::named(&row.gateway).or_else(|| PROFILES.into_iter().find(has_payment))
    }

    /// The charge that an account is, or refunds.
    pub fn charge_of(&self, at: Number) -> Number {
        match self[at].purpose {
            Purpose::Refund { charge } => charge,
            Purpose::Unknown | Purpose::Charge { .. } => at,
        }
    }

    pub fn file_charge(&mut self, at: Number, order: &str, amount: u64) {
        if self[at].purpose == Purpose::Unknown {
            (self[at].purpose, self[at].amount) = (
                Purpose::Charge {
                    order: order.into(),
                },
                amount,
            );
        }
    }

    pub fn file_refund(&mut self, at: Number, charge: Number, amount: u64) {
        if self[at].purpose == Purpose::Unknown {
            (self[at].purpose, self[at].amount) = (Purpose::Refund { charge }, amount);
            self[charge].refunds.push(at);
        }
    }

    /// The dice for a request's fate. They depend on nothing that the service made up, so a seed
    /// gives the same request the same fate in every run.
    pub fn dice_for(&self, at: Number, seed: u64) -> Rng {
        let (account, charge) = (&self[at], self.charge_of(at));
        let order = digest(self[charge].order());
        dice(
            seed,
            (order, charge == at, account.amount, account.requests),
        )
    }

    /// Begins a charge. It does not ask whether that has happened before.
    pub fn charge(&mut self, at: Number) {
        let terms = self[at].terms;
        match self[at].stage {
            Stage::Closed(_) => self[at].note("turns the request down: closed"),
            Stage::Open if terms.challenge => self[at].enter(Stage::Challenged),
            Stage::Open if terms.deposit => self.wait(at, Stage::AwaitsDeposit),
            _ => self.secure(at),
        }
    }

    /// Takes or holds the buyer's money.
    pub fn secure(&mut self, at: Number) {
        let amount = self[at].amount;
        self.book(at, amount as i64);
        match self[at].terms.hold {
            true => self.wait(at, Stage::Held),
            false => self.note_moved(at, amount),
        }
    }

    /// Whether it captured a hold.
    pub fn capture(&mut self, at: Number, amount: u64) -> bool {
        let is_possible = self[at].stage == Stage::Held && !self[at].bars_capture;
        if is_possible {
            self.book(at, amount as i64 - self[at].amount as i64);
            self.note_moved(at, amount);
        }
        is_possible
    }

    /// Whether it paid the refund. It does not ask whether that has happened before.
    pub fn refund(&mut self, at: Number) -> bool {
        let (charge, amount) = (self.charge_of(at), self[at].amount);
        let by_staff = self.refunds_of(charge).filter(|it| it.id.is_none());
        let by_staff: u64 = by_staff.map(|it| it.moved).sum();
        let fits_alone = self.refunded(charge) - by_staff + amount <= self[charge].moved;
        let is_in_the_way =
            self[charge].disputed() > 0 || (fits_alone && amount > self.left(charge));
        if self[at].stage == Stage::Open && is_in_the_way {
            self.decline(at);
        }
        let is_paid = !matches!(self[at].stage, Stage::Closed(_));
        if is_paid {
            self.book(charge, -(amount as i64));
            self.note_moved(at, amount);
        }
        is_paid
    }

    pub fn decline(&mut self, at: Number) {
        self[at].turned_down = true;
        self.close(at, Ending::Declined);
    }

    /// Makes sure that what has not moved never will. Says whether that was still needed.
    pub fn close(&mut self, at: Number, ending: Ending) -> bool {
        let stage = self[at].stage;
        if stage == Stage::Held {
            self.book(at, -(self[at].amount as i64));
        }
        let is_needed = !matches!(stage, Stage::Moved | Stage::Closed(_));
        if is_needed {
            self[at].enter(Stage::Closed(ending));
        }
        is_needed
    }

    /// Undoes a charge, as if it had never been paid.
    pub fn take_back(&mut self, at: Number, stage: Stage) {
        self.book(at, -(self[at].moved as i64));
        (self[at].moved, self[at].times_moved) = (0, 0);
        self[at].enter(stage);
    }

    /// Opens the charge's dispute, for all that is left, or moves it on.
    pub fn dispute(&mut self, at: Number, status: DisputeStatus) {
        let (left, now) = (self.left(at), self.now());
        let dispute = self[at].dispute.get_or_insert(Dispute {
            amount: left,
            status,
            opened_at: now,
        });
        // An inquiry takes nothing, so refunds may have been paid since it began.
        if dispute.status == DisputeStatus::Inquiry && left > 0 {
            dispute.amount = left;
        }
        dispute.status = status;
        self[at].note(status.into());
        if status == DisputeStatus::Lost {
            self.book(at, -(self[at].disputed() as i64));
        }
    }

    pub fn refunds_of(&self, charge: Number) -> impl Iterator<Item = &Account> {
        self[charge].refunds.iter().map(|at| &self[*at])
    }

    /// Those that were paid, oldest request first.
    pub fn paid_refunds(&self, charge: Number) -> impl DoubleEndedIterator<Item = Number> {
        (self[charge].refunds.iter().copied()).filter(|at| self[*at].stage == Stage::Moved)
    }

    pub fn refunded(&self, charge: Number) -> u64 {
        self.refunds_of(charge).map(|refund| refund.moved).sum()
    }

    /// What has been taken and not refunded.
    pub fn left(&self, charge: Number) -> u64 {
        self[charge].moved.saturating_sub(self.refunded(charge))
    }

    pub fn delay(&mut self, at: Number, request: Delayed) {
        (self.delayed.entry(self.charge_of(at)).or_default()).push(request);
    }

    /// Lets the delayed requests about this account's charge arrive.
    pub fn release(&mut self, at: Number) {
        for request in self.delayed.remove(&self.charge_of(at)).unwrap_or_default() {
            request(self);
        }
    }

    pub fn release_all(&mut self) {
        for request in std::mem::take(&mut self.delayed).into_values().flatten() {
            request(self);
        }
    }

    fn wait(&mut self, at: Number, stage: Stage) {
        self[at].expires_at = self.now() + WAIT_LASTS;
        self[at].enter(stage);
    }

    fn note_moved(&mut self, at: Number, amount: u64) {
        let now = self.now();
        let account = &mut self[at];
        account.moved += amount;
        account.times_moved += 1;
        // Its time is all that tells a second deposit from the first.
        account.moved_at = Some(account.moved_at.map_or(now, |first| now.max(first + 1)));
        account.enter(Stage::Moved);
    }

    fn book(&mut self, charge: Number, change: i64) {
        self.journal.push(Entry { charge, change });
    }
}

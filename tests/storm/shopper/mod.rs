//! The shop's side: what happens to one order, from the first try to the last refund.

mod checkout;
pub mod requests;
mod waits;

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use fastrand::Rng;
use futures_util::future::try_join_all;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::api::{Reply, Request};
use crate::outside;
use crate::rig::Rig;
use crate::row::{Row, Status};
use crate::tally::Fault;
use crate::util::{dice, millis};
use requests::{acknowledgement, cancellation, cancellation_with_account, reading};

/// Keeps `at_once` orders going until told to stop, then lets those that have begun finish.
pub async fn shop(rig: &Arc<Rig>, at_once: usize, stop: &CancellationToken) -> Result<()> {
    let seats = Arc::new(Semaphore::new(at_once));
    let mut orders = JoinSet::new();
    while let Some(seat) = stop
        .run_until_cancelled(seats.clone().acquire_owned())
        .await
    {
        orders.spawn(Order::new(rig.clone(), seat?).run());
        while let Some(outcome) = orders.try_join_next() {
            outcome??;
        }
    }
    orders.join_all().await.into_iter().collect()
}

struct Order {
    rig: Arc<Rig>,
    id: String,
    dice: Rng,
    keys_used: u32,
    seat: Option<OwnedSemaphorePermit>,
}

impl Order {
    fn new(rig: Arc<Rig>, seat: OwnedSemaphorePermit) -> Self {
        let id = rig.next_order();
        Self {
            dice: dice(rig.layout.seed, &id),
            rig,
            id,
            keys_used: 0,
            seat: Some(seat),
        }
    }

    async fn run(mut self) -> Result<()> {
        for _ in 0..3 {
            let Some(payment) = self.pay().await? else {
                break;
            };
            let mut payment = self.follow(payment).await?;
            if payment.status == Status::Paid && !payment.is_cancelled() {
                payment = self.sell(payment).await?;
            }
            let unpaid = payment.status == Status::Failed || payment.is_cancelled();
            if !unpaid || self.chance(30) {
                break;
            }
        }
        Ok(())
    }

    async fn pay(&mut self) -> Result<Option<Row>> {
        let request = self.new_payment();
        let reply = match self.dice.u8(..100) {
            0..5 => {
                self.rig.tally.fire(Fault::Rivals);
                let rival = self.new_payment();
                self.together(&[&request, &rival]).await?
            }
            5..15 => self.cancel_in_flight(&request).await?,
            _ => self.submit(&request).await?,
        };
        let first_gateway = request.body.as_ref().map(|body| &body["gateway"]);
        let is_ours = |row: &&Row| row.key.as_deref() == request.key.as_deref();
        let ours = reply.row.as_ref().filter(is_ours);
        if ours
            .zip(first_gateway)
            .is_some_and(|(row, first)| *first != *row.gateway)
        {
            self.rig.tally.fire(Fault::Failover);
        }
        Ok(reply.row)
    }

    /// Does what each status asks for, and reads again a few times, until the payment is final.
    async fn follow(&mut self, mut payment: Row) -> Result<Row> {
        let (mut acted_on, mut reads) = (None, 0);
        while !payment.status.is_final() && reads < 4 {
            let status = payment.status;
            payment = match status {
                _ if acted_on.replace(status) == Some(status) || payment.is_cancelled() => {
                    reads += 1;
                    self.step_aside(400..1400).await;
                    let read = self.rig.api.insist(&reading(&payment.payment_id)).await?;
                    read.row.unwrap_or(payment)
                }
                Status::RequiresAction => self.send_buyer_away(payment).await?,
                Status::Authorized => self.end_hold(payment).await?,
                _ => self.fret(&payment).await.map(|()| payment)?,
            };
        }
        Ok(payment)
    }

    /// Sends a request that is safe to repeat, in one of the ways that real callers do.
    async fn submit(&mut self, request: &Request) -> Result<Reply> {
        let manner = self.dice.u8(..100);
        let patience = millis(&mut self.dice, 0..20);
        let api = &self.rig.api;
        match manner {
            0..10 => {
                self.rig.tally.fire(Fault::Twins);
                return self.together(&[request, request]).await;
            }
            10..20 if timeout(patience, api.send(request)).await.is_err() => {
                self.rig.tally.fire(Fault::HangUp);
            }
            20..35 => drop(api.insist(request).await?),
            _ => {}
        }
        api.insist(request).await
    }

    /// Repeats a payment to learn its id, and cancels it if it is still under way.
    async fn cancel_in_flight(&mut self, request: &Request) -> Result<Reply> {
        let api = &self.rig.api;
        let pay = async || {
            let reply = api.insist(request).await?;
            match &reply.row {
                Some(row) if row.status == Status::Pending => {
                    self.rig.tally.fire(Fault::EarlyCancel);
                    api.insist(&cancellation(&row.payment_id)).await
                }
                _ => Ok(reply),
            }
        };
        Ok(tokio::try_join!(pay(), pay())?.1)
    }

    /// What a shop does with a payment that has no outcome yet.
    async fn fret(&mut self, payment: &Row) -> Result<()> {
        match self.dice.u8(..100) {
            0..25 => {
                self.rig.tally.fire(Fault::Impatience);
                let again = self.new_payment();
                self.rig.api.insist(&again).await?;
            }
            25..50 => {
                self.rig.tally.fire(Fault::EarlyCancel);
                self.rig
                    .api
                    .insist(&cancellation(&payment.payment_id))
                    .await?;
            }
            50..75 => {
                self.rig.tally.fire(Fault::EarlyNotice);
                outside::notify(&self.rig, payment).await?;
            }
            _ => {}
        }
        Ok(())
    }

    async fn sell(&mut self, payment: Row) -> Result<Row> {
        let (rig, dice, paid) = (self.rig.clone(), self.dice.fork(), payment.clone());
        let outside = async move {
            match rig.is_current() {
                true => outside::after_the_sale(&rig, &paid, dice).await,
                false => Ok(()),
            }
        };
        let outside = tokio::spawn(outside);
        let payment = self.fulfil(payment).await?;
        self.seat.take();
        outside.await??;
        Ok(payment)
    }

    async fn fulfil(&mut self, payment: Row) -> Result<Row> {
        if payment.acknowledge_by.is_some() {
            self.acknowledge(&payment).await?;
        }
        let cancel = cancellation_with_account(&self.rig, &payment);
        let part = payment.moved() / 3;
        let cancelled = match self.dice.u8(..100) {
            0..10 => {
                let [first, rest] =
                    [Some(part), None].map(|amount| self.new_refund(&payment, amount));
                self.submit(&first).await?;
                self.submit(&rest).await?;
                None
            }
            10..16 => {
                self.rig.tally.fire(Fault::Greed);
                let [a, b, c] =
                    [1, 2, 3].map(|extra| self.new_refund(&payment, Some(part + extra)));
                self.together(&[&a, &b, &c]).await?;
                None
            }
            16..22 => {
                let refund = self.new_refund(&payment, Some(part));
                self.together(&[&cancel, &refund]).await?.row
            }
            22..26 => self.together(&[&cancel, &cancel]).await?.row,
            26..30 => self.rig.api.insist(&cancel).await?.row,
            _ => None,
        };
        Ok(cancelled.unwrap_or(payment))
    }

    async fn acknowledge(&mut self, payment: &Row) -> Result<()> {
        let request = acknowledgement(&payment.payment_id);
        match self.dice.u8(..100) {
            0..15 => drop(self.rig.tally.fire(Fault::Silence)),
            15..25 => drop(
                self.together(&[&request, &cancellation(&payment.payment_id)])
                    .await?,
            ),
            25..45 => {
                // Close to the deadline, to race its expiry.
                self.step_aside(800..1200).await;
                self.rig.api.insist(&request).await?;
            }
            _ => drop(self.rig.api.insist(&request).await?),
        }
        Ok(())
    }

    /// Sends all at once, and returns the reply to the first.
    async fn together(&self, requests: &[&Request]) -> Result<Reply> {
        let calls: Vec<_> = requests
            .iter()
            .map(|request| self.rig.api.insist(request))
            .collect();
        Ok(try_join_all(calls).await?.swap_remove(0))
    }

    /// Waits without keeping another order from starting.
    async fn step_aside(&mut self, milliseconds: Range<u64>) {
        self.seat.take();
        sleep(millis(&mut self.dice, milliseconds)).await;
    }

    fn new_refund(&mut self, payment: &Row, amount: Option<u64>) -> Request {
        let key = self.new_key();
        requests::refund(&self.rig, payment, key, amount)
    }

    fn new_key(&mut self) -> String {
        self.keys_used += 1;
        format!("{}/{}", self.id, self.keys_used)
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.dice.u8(..100) < percent
    }
}

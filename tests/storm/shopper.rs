//! The shop's side: what happens to one order, from the first try to the last refund.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use futures_util::future::try_join_all;
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::api::{Reply, Request};
use crate::gateway::{ABORTLESS, KEYLESS, MAIN};
use crate::rig::Rig;
use crate::tally::Fault;
use crate::util::{dice, millis, pick};
use crate::witness::{Call, Row, Status};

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

pub fn payment(order: &str, key: String, amount: u64, gateway: &str) -> Request {
    let body = json!({"orderId": order, "amount": amount, "gateway": gateway, "description": key});
    Request {
        call: Call::Pay,
        path: "/payments".into(),
        key: Some(key),
        body: Some(body),
    }
}

pub fn cancellation(payment_id: &str) -> Request {
    Request::new(Call::Cancel, format!("/payments/{payment_id}/cancel"))
}

pub fn acknowledgement(payment_id: &str) -> Request {
    Request::new(
        Call::Acknowledge,
        format!("/payments/{payment_id}/acknowledge"),
    )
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
            let Some(mut payment) = self.pay().await? else {
                break;
            };
            if !payment.status.is_final() {
                payment = self.fret(payment).await?;
            }
            if payment.status == Status::Paid && payment.cancel_reason.is_none() {
                payment = self.fulfil(payment).await?;
            }
            let unpaid = payment.status == Status::Failed || payment.cancel_reason.is_some();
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
        Ok(reply.row)
    }

    /// Sends a request that has a key, in one of the ways that real callers do.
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
                self.rig.tally.fire(Fault::HangUp)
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
    async fn fret(&mut self, payment: Row) -> Result<Row> {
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
            50..75 => self.notify(&payment).await,
            _ => {}
        }
        let read = Request::new(Call::Read, format!("/payments/{}", payment.payment_id));
        for _ in 0..3 {
            let pause = millis(&mut self.dice, 500..1500);
            self.step_aside(pause).await;
            if let Some(row) = self
                .rig
                .api
                .insist(&read)
                .await?
                .row
                .filter(|row| row.status.is_final())
            {
                return Ok(row);
            }
        }
        Ok(payment)
    }

    async fn fulfil(&mut self, payment: Row) -> Result<Row> {
        if payment.acknowledge_by.is_some() {
            self.acknowledge(&payment).await?;
        }
        let cancel = cancellation(&payment.payment_id);
        let part = payment.amount / 3;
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
            0..15 => self.rig.tally.fire(Fault::Silence),
            15..25 => drop(
                self.together(&[&request, &cancellation(&payment.payment_id)])
                    .await?,
            ),
            25..45 => {
                // Close to the deadline, to race its expiry.
                let pause = millis(&mut self.dice, 800..1200);
                self.step_aside(pause).await;
                self.rig.api.insist(&request).await?;
            }
            _ => drop(self.rig.api.insist(&request).await?),
        }
        Ok(())
    }

    /// The notice claims success, which the service must not take its word for.
    async fn notify(&self, payment: &Row) {
        if self.rig.api.notify(payment).await {
            self.rig.tally.fire(Fault::EarlyNotice);
        }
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
    async fn step_aside(&mut self, pause: Duration) {
        self.seat.take();
        sleep(pause).await;
    }

    fn new_payment(&mut self) -> Request {
        let gateway = pick(
            &mut self.dice,
            &[MAIN, MAIN, MAIN, KEYLESS, KEYLESS, ABORTLESS],
        );
        let key = self.new_key();
        let mut request = payment(&self.id, key, self.dice.u64(1000..100_000), gateway.name);
        if let Some(body) = request.body.as_mut().filter(|_| self.chance(20)) {
            body["acknowledgeWithin"] = 1.into();
        }
        request
    }

    fn new_refund(&mut self, payment: &Row, amount: Option<u64>) -> Request {
        let key = self.new_key();
        let body = match amount {
            Some(amount) => json!({"note": key, "amount": amount}),
            None => json!({"note": key}),
        };
        let path = format!("/payments/{}/refunds", payment.payment_id);
        Request {
            call: Call::Refund,
            path,
            key: Some(key),
            body: Some(body),
        }
    }

    fn new_key(&mut self) -> String {
        self.keys_used += 1;
        format!("{}/{}", self.id, self.keys_used)
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.dice.u8(..100) < percent
    }
}

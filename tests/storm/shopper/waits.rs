//! What the buyer and the shop do with a payment that waits.

use anyhow::Result;

use super::Order;
use super::requests::{cancellation, capture, recheck};
use crate::outside;
use crate::row::Row;
use crate::tally::Fault::*;
use crate::util::millis;

impl Order {
    /// The payment is `REQUIRES_ACTION`.
    pub(super) async fn send_buyer_away(&mut self, payment: Row) -> Result<Row> {
        let (rig, id) = (self.rig.clone(), &payment.payment_id);
        let mut delay = 0..200;
        match self.dice.u8(..100) {
            0..10 => {
                rig.tally.fire(BuyerGone);
                return Ok(payment);
            }
            10..25 => {
                rig.tally.fire(BuyerLate);
                delay = 1500..4500;
            }
            25..40 => {
                rig.tally.fire(BuyerLate);
                rig.api.insist(&cancellation(id)).await?;
            }
            _ => {}
        }
        self.step_aside(delay).await;
        outside::buyer_acts(&rig, &payment, &mut self.dice).await?;
        if !self.chance(50) {
            return Ok(payment);
        }
        let rechecked = rig.api.insist(&recheck(id)).await?.row;
        Ok(rechecked.unwrap_or(payment))
    }

    /// The payment is `AUTHORIZED`.
    pub(super) async fn end_hold(&mut self, payment: Row) -> Result<Row> {
        let (rig, id) = (self.rig.clone(), &payment.payment_id);
        let part = Some(payment.amount * 3 / 4);
        let (whole, partial) = (capture(id, None), capture(id, part));
        let reply = match self.dice.u8(..100) {
            0..10 => {
                rig.tally.fire(RivalCaptures);
                self.together(&[&whole, &partial]).await?
            }
            10..25 => {
                rig.tally.fire(CaptureAndCancel);
                let pause = millis(&mut self.dice, 0..30);
                let cancel = async {
                    tokio::time::sleep(pause).await;
                    rig.api.insist(&cancellation(id)).await
                };
                tokio::try_join!(rig.api.insist(&partial), cancel)?.1
            }
            25..30 => rig.api.insist(&cancellation(id)).await?,
            30..50 => {
                rig.tally.fire(HoldForgotten);
                outside::hold_is_left(&rig, &payment, &mut self.dice).await?;
                return Ok(payment);
            }
            50..60 => {
                // Close to the hold's end.
                self.step_aside(2500..4500).await;
                self.submit(&whole).await?
            }
            60..80 => self.submit(&partial).await?,
            _ => self.submit(&whole).await?,
        };
        Ok(reply.row.unwrap_or(payment))
    }
}

//! What buyers, banks and the shop's staff do at a gateway, behind the service's back.

use anyhow::Result;
use fastrand::Rng;
use tokio::time::sleep;

use crate::gateway::account::{DisputeStatus, Ending, Stage};
use crate::gateway::ledger::{Ledger, Number};
use crate::gateway::protocol::Kind;
use crate::rig::Rig;
use crate::row::Row;
use crate::tally::Fault::{self, *};
use crate::util::{millis, pick};

/// A buyer pays for as long as the gateway allows it, whatever the service has decided.
pub async fn buyer_acts(rig: &Rig, payment: &Row, dice: &mut Rng) -> Result<()> {
    let (is_lucky, tries_again) = (dice.u8(..100) < 70, dice.bool());
    let act = |ledger: &mut Ledger, at: Number| match (ledger[at].stage, is_lucky) {
        (Stage::Challenged, true) => {
            ledger.secure(at);
            Some(ChallengePassed)
        }
        (Stage::Challenged, false) if ledger[at].gateway.kind == Kind::Stripe => {
            ledger[at].enter(Stage::MayRetry);
            Some(ChallengeFailed)
        }
        (Stage::Challenged, false) => {
            ledger.close(at, Ending::ChallengeFailed);
            Some(ChallengeFailed)
        }
        (Stage::AwaitsDeposit, _) => {
            ledger.secure(at);
            ledger[at].bounces = !is_lucky;
            Some(if is_lucky { Deposit } else { DepositBounces })
        }
        _ => None,
    };
    let second_card = |ledger: &mut Ledger, at: Number| {
        (ledger[at].stage == Stage::MayRetry && tries_again).then(|| {
            ledger.secure(at);
            SecondCard
        })
    };
    // Without the gateway's webhook, the service's own lookups must find it.
    if happen(rig, payment, act) && dice.u8(..100) < 70 {
        notify(rig, payment).await?;
    }
    if !is_lucky {
        sleep(millis(dice, 0..100)).await;
        happen(rig, payment, second_card);
    }
    Ok(())
}

/// The shop does not capture.
pub async fn hold_is_left(rig: &Rig, payment: &Row, dice: &mut Rng) -> Result<()> {
    let throw = dice.u8(..3);
    let act = |ledger: &mut Ledger, at: Number| match throw {
        _ if ledger[at].stage != Stage::Held => None,
        0 => (ledger.capture(at, payment.amount / 2)).then_some(StaffCapture),
        1 => ledger.close(at, Ending::Expired).then_some(HoldLapses),
        _ => None,
    };
    match happen(rig, payment, act) {
        true => notify(rig, payment).await,
        false => Ok(()),
    }
}

/// It runs beside the shop's own refunds and cancels of a paid payment.
pub async fn after_the_sale(rig: &Rig, payment: &Row, mut dice: Rng) -> Result<()> {
    use DisputeStatus::*;
    const COURSES: &[&[DisputeStatus]] = &[
        &[Open, Won],
        &[Open, Lost],
        &[Inquiry, Closed],
        &[Inquiry, Open, Won],
        &[Inquiry, Open, Lost],
    ];
    let (throw, takes_all) = (dice.u8(..100), dice.bool());
    // A gateway that tells nothing of a charge cannot tell what followed it.
    let is_open_to = |ledger: &Ledger, at: Number| !ledger[at].mute && ledger.left(at) > 0;
    if throw < 4 {
        sleep(millis(&mut dice, 0..50)).await;
        let refund = |ledger: &mut Ledger, at: Number| {
            is_open_to(ledger, at).then(|| {
                let (refund, left) = (ledger.add(ledger[at].gateway), ledger.left(at));
                // A part is never as large as one of the shop's: the service could not tell them apart.
                let amount = if takes_all { left } else { left.div_ceil(7) };
                ledger.file_refund(refund, at, amount);
                ledger.refund(refund);
                StaffRefund
            })
        };
        if happen(rig, payment, refund) {
            notify(rig, payment).await?;
        }
    }
    if (3..7).contains(&throw) {
        for &status in pick(&mut dice, COURSES) {
            sleep(millis(&mut dice, 0..500)).await;
            let step = |ledger: &mut Ledger, at: Number| {
                let can_open = ledger[at].gateway.kind != Kind::Toss && is_open_to(ledger, at);
                (can_open || ledger[at].dispute.is_some()).then(|| {
                    ledger.dispute(at, status);
                    Dispute
                })
            };
            if !happen(rig, payment, step) {
                break;
            }
            notify(rig, payment).await?;
        }
    }
    Ok(())
}

/// Sends the gateway's webhook about a payment, until the service takes it.
pub async fn notify(rig: &Rig, payment: &Row) -> Result<()> {
    let Some(at) = rig.ledger.lock().unwrap().find(payment) else {
        return Ok(());
    };
    let notice = || {
        let ledger = rig.ledger.lock().unwrap();
        ledger[at].gateway.kind.protocol().notice(at, &ledger)
    };
    rig.api.notify(&payment.gateway, notice).await
}

/// Says whether `act` found something to do.
fn happen(
    rig: &Rig,
    payment: &Row,
    act: impl FnOnce(&mut Ledger, Number) -> Option<Fault>,
) -> bool {
    let ledger = &mut *rig.ledger.lock().unwrap();
    let fault = ledger.find(payment).and_then(|at| act(ledger, at));
    fault.map(|fault| rig.tally.fire(fault)).is_some()
}

//! An honest operator, who gets the truth from the gateway's staff and works the review queue.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::api::Request;
use crate::rig::Rig;
use crate::shopper::cancellation;
use crate::witness::{Call, Origin, Row, Source};

/// The operator is at work for as long as `task` runs.
pub async fn alongside<T>(rig: &Rig, task: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::select! {
        outcome = task => outcome,
        Err(error) = work(rig) => Err(error),
    }
}

async fn work(rig: &Rig) -> Result<Infallible> {
    loop {
        for kind in ["payments", "refunds"] {
            let queue = rig
                .api
                .list(&format!("/{kind}?status=MANUAL_REVIEW&"))
                .await?;
            stream::iter(queue)
                .map(Ok)
                .try_for_each_concurrent(32, |row| resolve(rig, kind, row))
                .await?;
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

async fn resolve(rig: &Rig, kind: &str, row: Row) -> Result<()> {
    rig.witness.saw(&row, Source::Reply(Call::Read, 200));
    let Some(verdict) = investigate(rig, &row) else {
        return Ok(());
    };
    let path = format!("/admin/{kind}/{}/resolve", row.id());
    rig.api
        .insist(&Request {
            body: Some(verdict),
            ..Request::new(Call::Resolve, path)
        })
        .await?;
    // Failing a cancellation's refund stops the compensation until the next cancel.
    if row.origin == Some(Origin::Cancel) {
        rig.api.insist(&cancellation(&row.payment_id)).await?;
    }
    Ok(())
}

/// `None` if a lookup would give proof: the service must settle such a row by itself.
fn investigate(rig: &Rig, row: &Row) -> Option<Value> {
    let mut ledger = rig.ledger.lock().unwrap();
    let account = ledger.account(row.id());
    if account.misbilled {
        account.movements.clear();
    }
    let declined_compensation = account.closed && row.origin == Some(Origin::Cancel);
    let has_proof = !account.mute && (account.closed || !account.movements.is_empty());
    if has_proof && !declined_compensation && !account.misbilled {
        return None;
    }
    account.close("closes it at the operator's wish");
    let moved = if row.refund_id.is_some() {
        "SUCCEEDED"
    } else {
        "PAID"
    };
    Some(match account.movements.first() {
        Some(movement) => {
            json!({"status": moved, "pgRef": movement.reference(), "note": "the gateway's staff confirm it"})
        }
        None => json!({"status": "FAILED", "note": "the gateway's staff have voided it"}),
    })
}

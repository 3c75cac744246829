//! An honest operator, who gets the truth from the gateway's staff and works the review queue.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::api::Request;
use crate::gateway::account::{Ending, Stage};
use crate::gateway::protocol::Kind;
use crate::rig::Rig;
use crate::row::{Origin, Row};
use crate::shopper::requests::cancellation_with_account;
use crate::tally::Fault;
use crate::util::stamp;
use crate::witness::{Call, Source};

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
            let asked_at = stamp();
            let queue: Vec<Row> = rig
                .api
                .list(&format!("/{kind}?status=MANUAL_REVIEW&"))
                .await?;
            for row in &queue {
                rig.witness
                    .saw(row, Source::Reply(Call::Read, 200), asked_at);
            }
            stream::iter(queue)
                .map(Ok)
                .try_for_each_concurrent(32, |row| resolve(rig, kind, row))
                .await?;
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

async fn resolve(rig: &Rig, kind: &str, row: Row) -> Result<()> {
    if row.gateway_code.as_deref() == Some("VIRTUAL_ACCOUNT") {
        // The buyer has now named an account.
        return rig
            .api
            .insist(&cancellation_with_account(rig, &row))
            .await
            .map(drop);
    }
    let Some(verdict) = investigate(rig, &row) else {
        return Ok(());
    };
    let path = format!("/admin/{kind}/{}/resolve", row.id());
    let resolution = Request {
        body: Some(verdict),
        ..Request::new(Call::Resolve, path)
    };
    if rig.api.insist(&resolution).await?.http == 200 {
        rig.tally.fire(Fault::Resolution);
    }
    // Failing a cancellation's refund stops the compensation until the next cancel.
    if row.origin == Some(Origin::Cancel) {
        rig.api
            .insist(&cancellation_with_account(rig, &row))
            .await?;
    }
    Ok(())
}

/// `None` if a lookup would give proof: the service must settle such a row by itself.
fn investigate(rig: &Rig, row: &Row) -> Option<Value> {
    let mut ledger = rig.ledger.lock().unwrap();
    let gateway = ledger.gateway_of(row)?;
    let at = (ledger.find(row)).unwrap_or_else(|| ledger.open(gateway, row.id()));
    let account = &ledger[at];
    // Only the generic protocol can show that a request it never got will never be paid.
    let shows_failure =
        gateway.kind == Kind::Generic && account.is_closed() && account.requests > 0;
    let has_proof =
        account.stage == Stage::Moved || (shows_failure && row.origin != Some(Origin::Cancel));
    if has_proof && !account.mute && !account.misbilled {
        return None;
    } else if account.misbilled {
        ledger.take_back(at, Stage::Closed(Ending::Aborted));
    }
    ledger.close(at, Ending::Aborted);
    ledger[at].note("tells the operator");
    let moved = match row.refund_id {
        Some(_) => "SUCCEEDED",
        None => "PAID",
    };
    Some(match ledger[at].stage {
        Stage::Moved => {
            json!({"status": moved, "pgRef": ledger.reference(at), "note": "the gateway's staff confirm it"})
        }
        _ => json!({"status": "FAILED", "note": "the gateway's staff have voided it"}),
    })
}

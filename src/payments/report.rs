//! The log lines and metrics of a commit.

use crate::{
    domain::{Change, Commit, Entry, Operation, Origin, Status},
    logging::story,
    metrics::METRICS,
};

pub fn changes(commit: &Commit) {
    for write in &commit.writes {
        let row = &write.row;
        if row.status != write.status_before {
            let labels = [&row.gateway, row.kind.noun(), row.status.into()];
            METRICS.outcomes.with_label_values(&labels).inc();
        }
        write.history.iter().for_each(|entry| log(row, entry));
    }
    for found in &commit.discrepancies {
        let (payment, kind) = (&commit.writes[0].row, <&str>::from(found.kind));
        story!(
            error,
            payment,
            kind,
            detail = found.detail,
            "the gateway's books differ from ours"
        );
    }
}

fn log(row: &Operation, entry: &Entry) {
    macro_rules! line {
        ($level:ident, $($message:tt)+) => {
            story!(
                $level,
                row,
                status = <&str>::from(entry.status),
                reason = entry.reason.map(<&str>::from),
                code = row.gateway_code,
                amount = row.money.amount,
                currency = row.money.currency.code(),
                pg_ref = row.pg_ref,
                actor = entry.actor,
                $($message)+
            )
        };
    }
    let noun = row.kind.noun();
    match (entry.change, entry.status) {
        (Change::Status, Status::Paid | Status::Succeeded) => line!(info, "{noun} succeeded"),
        (Change::Status, Status::Failed) => line!(info, "{noun} failed"),
        (Change::Status, Status::ManualReview) => line!(warn, "{noun} handed over for review"),
        (Change::Status, _) | (Change::Created, Status::Unknown) => {
            line!(warn, "{noun} not settled yet");
        }
        (Change::Created, _) if row.refund.origin == Some(Origin::Cancel) => {
            line!(info, "refund owed for a cancelled payment");
        }
        (Change::Cancelled, _) => line!(info, "payment cancelled"),
        (Change::Acknowledged, _) => line!(info, "payment acknowledged"),
        (Change::Created | Change::Reference | Change::Refund, _) => line!(debug, "{noun} written"),
    }
}

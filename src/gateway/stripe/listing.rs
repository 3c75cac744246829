//! Stripe's balance transactions. Their own amounts are in the settlement currency, so the figures
//! come from the charge, refund or dispute behind each.

use serde::Deserialize;

use super::{
    Stripe,
    amount::from_stripe,
    dispute::NO_PERMISSION,
    objects::{Expandable, Link, List, Metadata, RELEASE_CATEGORY, time},
    read,
};
use crate::{
    domain::{Kind, Time},
    gateway::{
        Movement, Transaction, TransactionPage, Unanswered,
        wire::{exchange, exchange_listing},
    },
};

/// Movements of the merchant's own balance, in which no buyer has a part.
const HOUSEKEEPING: &[&str] = &[
    "adjustment",
    "payout",
    "payout_cancel",
    "payout_failure",
    "stripe_fee",
    "stripe_fx_fee",
    "tax_fee",
    "topup",
    // Undoes the line of a bank debit that failed, which was never counted as a charge.
    "payment_failure_refund",
];

#[derive(Deserialize)]
struct Line {
    id: String,
    r#type: String,
    /// Negative when money left the balance.
    amount: i64,
    created: i64,
    reporting_category: Option<String>,
    description: Option<String>,
    source: Option<Expandable<Source>>,
}

#[derive(Deserialize)]
struct Source {
    id: String,
    object: Option<String>,
    status: Option<String>,
    amount: Option<i64>,
    /// A charge's `amount` stays that of its hold.
    amount_captured: Option<i64>,
    currency: Option<String>,
    payment_intent: Option<Link>,
    charge: Option<Link>,
    metadata: Option<Metadata>,
}

pub async fn page(
    stripe: &Stripe,
    from: Time,
    to: Time,
    cursor: Option<&str>,
) -> Result<TransactionPage, Unanswered> {
    let next_second = |time: Time| time.0.saturating_add(999).div_euclid(1000);
    let request = stripe
        .get(&["balance_transactions"])
        .query(&[
            ("created[gte]", next_second(from)),
            ("created[lt]", next_second(to)),
            ("limit", 100),
        ])
        .query(&[
            ("expand[0]", Some("data.source")),
            ("starting_after", cursor),
        ]);
    let list = read::<List<Line>>(&exchange_listing(request).await?)?;
    let last = list.data.last().map(|line| line.id.clone());
    if list.has_more && (last.is_none() || last.as_deref() == cursor) {
        return Err(Unanswered(
            "the list promises more and does not go on".to_owned(),
        ));
    }
    let (mut items, mut unchecked) = (Vec::new(), Vec::new());
    for mut line in list.data {
        if !(from..to).contains(&time(line.created)) {
            continue;
        }
        if let Some(id) = line.refund_in_description() {
            let refund = read(&exchange(stripe.get(&["refunds", id])).await?)?;
            line.source = Some(Expandable::Object(refund));
        }
        let mut transaction = line.transaction().unwrap_or_else(|cause| {
            unchecked.push(cause);
            None
        });
        if let (Some(Movement::Dispute { reference }), Some(dispute)) = (
            transaction.as_mut().map(|it| &mut it.movement),
            line.source(),
        ) {
            let of = match &dispute.payment_intent {
                Some(intent) => ("payment_intent", intent.id()),
                None => ("charge", reference.as_str()),
            };
            match stripe.disputes(of, true).await? {
                Some(all) if all.iter().skip(1).any(|it| it.id == dispute.id) => {
                    reference.clone_from(&dispute.id);
                }
                Some(_) => {}
                None => unchecked.push(format!("{:?}: {NO_PERMISSION}", dispute.id)),
            }
        }
        items.extend(transaction);
    }
    Ok(TransactionPage {
        items,
        unchecked,
        next_cursor: last.filter(|_| list.has_more),
    })
}

impl Line {
    fn source(&self) -> Option<&Source> {
        self.source.as_ref()?.object()
    }

    /// Some refunds that fail come back as an adjustment that names them only in its text.
    fn refund_in_description(&self) -> Option<&str> {
        let object = self.source().and_then(|source| source.object.as_deref());
        let is_explained = matches!(object, Some("refund" | "dispute"));
        if self.r#type != "adjustment" || self.amount <= 0 || is_explained {
            return None;
        }
        let text = self.description.as_deref()?;
        let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        words.find(|word| word.starts_with("re_") || word.starts_with("pyr_"))
    }

    fn transaction(&self) -> Result<Option<Transaction>, String> {
        let unreadable = || format!("the {:?} line {:?} is not understood", self.r#type, self.id);
        let source = self.source();
        let object = source.and_then(|source| source.object.as_deref());
        let movement = match (self.r#type.as_str(), object) {
            // The rest of a hold was never taken, and the charge counts only with what was.
            ("refund" | "payment_refund", _)
                if self.reporting_category.as_deref() == Some(RELEASE_CATEGORY) =>
            {
                return Ok(None);
            }
            ("charge" | "payment", _) if self.amount >= 0 => Movement::Charge,
            ("refund" | "payment_refund", _) if self.amount <= 0 => Movement::Refund,
            ("refund" | "payment_refund" | "refund_failure", _) => Movement::RefundReversal,
            ("adjustment", Some("refund")) if self.amount > 0 => Movement::RefundReversal,
            // A payment is taken back, or a refund returns, and the line does not fit the above.
            ("charge" | "payment" | "payment_reversal", _) => return Err(unreadable()),
            _ if self.reporting_category.as_deref() == Some("refund_failure") => {
                return Err(unreadable());
            }
            (_, Some("dispute")) if self.amount < 0 => {
                let charge = source.and_then(|dispute| dispute.charge.as_ref());
                let id = charge
                    .map(Link::id)
                    .or(source.map(|dispute| dispute.id.as_str()));
                Movement::Dispute {
                    reference: id.ok_or_else(unreadable)?.to_owned(),
                }
            }
            (_, Some("dispute")) if self.amount > 0 => Movement::DisputeReturn,
            // It may be a dispute or a refund, and does not say.
            ("adjustment", None) if self.source.is_some() => return Err(unreadable()),
            (kind, Some("charge" | "refund" | "dispute")) if !HOUSEKEEPING.contains(&kind) => {
                return Err(unreadable());
            }
            (kind, _) => {
                if !HOUSEKEEPING.contains(&kind) {
                    tracing::warn!(
                        id = self.id,
                        kind,
                        "a balance transaction of a type that is not checked"
                    );
                }
                return Ok(None);
            }
        };
        let source = source.ok_or_else(unreadable)?;
        let intent = source
            .payment_intent
            .as_ref()
            .map_or(source.id.as_str(), Link::id);
        // A line stays when its debit or refund fails. One that is pending counts, since it keeps
        // its date and no later window would have it.
        let (kind, pg_ref) = match (&movement, source.status.as_deref()) {
            (Movement::Charge | Movement::Refund, Some("failed" | "canceled")) => {
                return Ok(None);
            }
            (Movement::Charge | Movement::Dispute { .. } | Movement::DisputeReturn, _) => {
                (Kind::Charge, intent)
            }
            (Movement::Refund | Movement::RefundReversal, _) => (Kind::Refund, source.id.as_str()),
        };
        // A pending debit has captured nothing yet.
        let captured = source.amount_captured.filter(|amount| *amount > 0);
        let stated = captured.or(source.amount).zip(source.currency.as_deref());
        let (amount, currency) = stated
            .map(|(amount, code)| from_stripe(amount, code))
            .ok_or_else(unreadable)?;
        Ok(Some(Transaction {
            movement,
            our_id: source
                .metadata
                .as_ref()
                .and_then(|it| it.our_id(kind))
                .map(str::to_owned),
            pg_ref: pg_ref.to_owned(),
            amount,
            currency,
            at: time(self.created),
            of_charge: Some(intent.to_owned()),
            is_pending: source.status.as_deref() != Some("succeeded"),
        }))
    }
}

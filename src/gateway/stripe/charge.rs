//! A charge is an intent: created, committed, and only then confirmed.

use super::{
    Stripe,
    amount::to_stripe,
    dispute::{self, NO_PERMISSION},
    errors::{Class, Error},
    intent::{Charge, Intent},
    method::Method,
    read, sort_error,
};
use crate::{
    domain::{Failure, Operation, PaymentMethod, Prepared, Reason, Refusal},
    gateway::{Attempt, Finding, Unanswered, wire::exchange},
    logging::log_operation,
};

pub const EXPAND: [(&str, &str); 1] = [("expand[0]", "latest_charge")];

impl Stripe {
    pub(super) async fn create(
        &self,
        charge: &Operation,
        method: &PaymentMethod,
    ) -> Result<Prepared, Attempt> {
        let terms = charge.terms();
        let (Ok(method), Ok(amount)) = (Method::read(method, terms), to_stripe(charge.money))
        else {
            return Err(Attempt::NotProcessed(Refusal::BadRequest, None));
        };
        let (amount, currency) = (
            amount.to_string(),
            charge.money.currency.code().to_lowercase(),
        );
        let can_wait = terms.return_url.is_some();
        let capture_method = if terms.is_hold { "manual" } else { "automatic" };
        let form = [
            ("amount", Some(amount.as_str())),
            ("currency", Some(&currency)),
            ("payment_method", method.id.as_deref()),
            ("customer", method.customer.as_deref()),
            (
                "description",
                charge.description().filter(|text| !text.is_empty()),
            ),
            ("capture_method", Some(capture_method)),
            ("setup_future_usage", method.save.then_some("off_session")),
            // Otherwise confirming needs a page to return the buyer to.
            (
                "automatic_payment_methods[enabled]",
                (!can_wait).then_some("true"),
            ),
            (
                "automatic_payment_methods[allow_redirects]",
                (!can_wait).then_some("never"),
            ),
            // A cancel is known to stop a card. It does not stop a voucher, nor perhaps a bank's page.
            (
                "allowed_payment_method_types[0]",
                can_wait.then_some("card"),
            ),
            ("metadata[payment_id]", Some(&charge.id)),
            ("metadata[order_id]", Some(&charge.order_id)),
        ];
        let request = self.post(&["payment_intents"], &format!("{}:create", charge.id));
        let reply = exchange(request.form(&form)).await;
        let reply = reply.map_err(|error| error.into_attempt(charge))?;
        match read::<Intent>(&reply) {
            Ok(intent) if intent.is_for(charge) && intent.asks_the_same_as(charge) => {
                Ok(Prepared {
                    pg_ref: Some(intent.id),
                    memo: None,
                })
            }
            Ok(_) => Err(Attempt::maybe(None)),
            Err(cause) if reply.status == 200 => Err(Attempt::unusable(charge, cause, None)),
            Err(_) => Err(match sort_error(charge, &reply) {
                // The ids in this request are the caller's, not ones that Stripe gave us.
                (Class::Unclear, _) if reply.status == 404 => {
                    Attempt::NotProcessed(Refusal::BadRequest, Error::of(&reply).code())
                }
                (_, attempt) => attempt,
            }),
        }
    }

    pub(super) async fn confirm(&self, charge: &Operation, method: &PaymentMethod) -> Attempt {
        let terms = charge.terms();
        let (Ok(method), Some(id)) = (Method::read(method, terms), &charge.pg_ref) else {
            return Attempt::NotProcessed(Refusal::BadRequest, None);
        };
        let return_url = terms.return_url.as_deref();
        // A confirmation token asks for Stripe.js unless it is told not to.
        let use_sdk = if method.use_stripe_sdk {
            "true"
        } else {
            "false"
        };
        let form = [
            ("confirmation_token", method.confirmation_token.as_deref()),
            (
                "error_on_requires_action",
                return_url.is_none().then_some("true"),
            ),
            ("return_url", return_url),
            ("use_stripe_sdk", return_url.and(Some(use_sdk))),
            ("off_session", method.off_session.then_some("true")),
            (EXPAND[0].0, Some(EXPAND[0].1)),
        ];
        let request = self.post(
            &["payment_intents", id, "confirm"],
            &format!("{}:confirm", charge.id),
        );
        let reply = match exchange(request.form(&form)).await {
            Ok(reply) => reply,
            Err(error) => return error.into_attempt(charge),
        };
        let (failure, unless_closed) = match read::<Intent>(&reply) {
            Ok(intent) if intent.is_for(charge) => match intent.finding(charge) {
                Finding::Moved(receipt) => return Attempt::Approved(receipt),
                Finding::Failed(failure) => return Attempt::Declined(failure),
                Finding::Paused(pause) => return Attempt::Paused(pause),
                Finding::Working => return Attempt::Accepted { pg_ref: None },
                Finding::Unknown | Finding::Unreadable(_) => return Attempt::maybe(None),
                Finding::Absent => {
                    let failure = intent.failure(charge);
                    (failure.clone(), Attempt::Ambiguous(failure.code))
                }
            },
            Ok(_) => return Attempt::maybe(None),
            Err(cause) if reply.status == 200 => return Attempt::unusable(charge, cause, None),
            Err(_) => {
                let error = Error::of(&reply);
                let ours = |reason| Failure::new(reason, error.code());
                // Stripe promises only that a 401 or a rate limit comes before the charge, and
                // that a 402 is the charge's result. Any other refusal needs the cancel as proof.
                let unproven = Attempt::Ambiguous(error.code());
                match sort_error(charge, &reply) {
                    (Class::Declined, _) if reply.status == 402 => {
                        (error.decline(), Attempt::TurnedDown(error.decline()))
                    }
                    (Class::Declined, _) => (error.decline(), unproven),
                    (Class::Invalid, _) => (ours(Reason::PgBadRequest), unproven),
                    // The token is the caller's, not an id that Stripe gave us.
                    (Class::Unclear, _)
                        if reply.status == 404 && method.confirmation_token.is_some() =>
                    {
                        (ours(Reason::PgBadRequest), unproven)
                    }
                    (Class::Credentials, _) if reply.status != 401 => {
                        let code = error.code();
                        log_operation!(error, charge, code, "the gateway refused our credentials");
                        (ours(Reason::PgUnauthorized), unproven)
                    }
                    (_, attempt) => return attempt,
                }
            }
        };
        // An unpaid intent can be confirmed again, so it is closed. That also proves the failure
        // whatever earlier attempts did. The buyer is waiting, so it gets little time.
        let request = self
            .cancel_request(charge, id)
            .timeout(self.closing_timeout);
        let Ok(reply) = exchange(request).await else {
            return unless_closed;
        };
        match read::<Intent>(&reply) {
            Ok(intent) if intent.is_for(charge) && intent.status == "canceled" => {
                match intent.finding(charge) {
                    Finding::Moved(receipt) => Attempt::Approved(receipt),
                    _ => Attempt::Declined(failure),
                }
            }
            // It is in a state that cannot be canceled, so something else has happened to it.
            _ if reply.status == 400 => Attempt::Ambiguous(failure.code),
            _ => unless_closed,
        }
    }

    pub(super) async fn look_up_charge(&self, charge: &Operation) -> Result<Finding, Unanswered> {
        let Some(id) = &charge.pg_ref else {
            // Only an intent whose id was committed is ever confirmed.
            let failed = Finding::Failed(Failure::not_charged(None));
            return Ok(if charge.state.is_final() {
                failed
            } else {
                Finding::Unknown
            });
        };
        let intent = self.intent(charge, id).await?;
        let mut finding = self.dated_finding(charge, &intent).await;
        let Finding::Moved(receipt) = &mut finding else {
            return Ok(finding);
        };
        let refunded = intent.charge().and_then(|charge| charge.amount_refunded);
        if refunded.map_or(charge.state.is_final(), |amount| amount > 0) {
            let mut refunds = self.refunds_of(id).await?;
            refunds.retain(|refund| refund.as_foreign().is_some());
            self.remove_release((charge, &intent), &mut refunds).await?;
            let foreign = refunds.iter().filter_map(|refund| refund.as_foreign());
            receipt.external.extend(foreign);
        }
        // Stripe does not say whether an inquiry sets the flag.
        let is_disputed = intent.charge().is_some_and(Charge::is_disputed);
        if let Some(theirs) = intent
            .charge()
            .filter(|_| is_disputed || charge.state.is_final())
        {
            match self.disputes(("payment_intent", id), is_disputed).await {
                Ok(Some(disputes)) if !disputes.is_empty() => {
                    // The receipt has the first already, without its details.
                    receipt.external.retain(|it| it.subject() != theirs.id);
                    let currency = charge.money.currency;
                    let events = dispute::events(&theirs.id, currency.code(), &disputes);
                    receipt.external.extend(events);
                }
                Ok(None) if is_disputed => log_operation!(error, charge, "{NO_PERMISSION}"),
                Ok(_) => {}
                // What has been read still counts. An open charge would never be asked about again.
                Err(Unanswered(cause)) if charge.state.is_final() => {
                    receipt.unread = Some(format!("its disputes: {cause}"));
                }
                Err(cause) => return Err(cause),
            }
        }
        Ok(finding)
    }

    pub(super) async fn intent(&self, charge: &Operation, id: &str) -> Result<Intent, Unanswered> {
        let reply = exchange(self.get(&["payment_intents", id]).query(&EXPAND)).await?;
        let intent = Some(read::<Intent>(&reply)?).filter(|intent| intent.is_for(charge));
        intent.ok_or_else(Unanswered::other_ids)
    }
}

//! Finding out what became of an operation, for the reconciler, a gateway's webhook or an operator.

use std::sync::Arc;

use super::{PaymentError, Payments};
use crate::{
    clock,
    domain::{
        Actor, Awaits, Draft, Evidence, Finding, Kind, Operation, Payment, PaymentMethod, Record,
        State, Step, Wait, next_step,
    },
    gateway::{Demand, Gateway, Questioner},
    resilience::Urgency,
    store::{Claimed, Priority, StoreError, Subject},
};

/// What the gateway said, if anything usable, and the operation as it stands after that.
pub struct Inquiry {
    pub record: Record,
    pub answer: Option<Finding>,
}

impl Inquiry {
    /// Whether there was a whole answer, and none of it was dropped as stale.
    pub fn was_heard(&self) -> bool {
        match (&self.answer, self.record.payment()) {
            (Some(Finding::Moved(it)), Some(payment)) => {
                it.unread.is_none() && !payment.has_dispute_news_after(it.asked_at)
            }
            (answer, _) => answer.is_some(),
        }
    }
}

/// When a question to the gateway may include an abort.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Abort {
    Never,
    /// If the charge is absent, or its wait is to end.
    IfDue,
    /// Also if it still waits.
    UnlessSettled,
}

impl Payments {
    /// Takes the next step for an operation that has fallen due. It never sends a charge.
    pub async fn reconcile(self: &Arc<Self>, due: &Claimed) -> Result<(), StoreError> {
        let (id, actor) = (&*due.operation_id, &Actor::Reconciler);
        let payment = self.store.existing_snapshot(&due.payment_id, id).await?;
        let operation = payment.record(id);
        // The claim has moved its time ahead, so only the step counts.
        let step = next_step(&payment, &operation).map(|(_, step)| step);
        let evidence = match (step, self.gateways.of(&operation)) {
            (None, _) => return Ok(()),
            // It has been given another time since the claim, as when its capture has begun.
            (Some(Step::LookUp), _) if operation.schedule.next_try != Some(due.lease_until) => {
                return Ok(());
            }
            (Some(Step::Expire), _) => {
                let expire = |draft: &mut Draft| draft.expire();
                return self
                    .update((&payment, id), Priority::Owed, actor, expire)
                    .await
                    .map(drop);
            }
            (Some(Step::FailUnsent), _) => Evidence::NeverSent,
            (Some(Step::Send | Step::LookUp | Step::Abort), None) => Evidence::Unreachable,
            (Some(Step::Send), Some(gateway)) => return self.send_owed(gateway, payment, id).await,
            (Some(Step::LookUp | Step::Abort), Some(gateway)) => {
                match ask(&gateway.questioner(Urgency::Low), &operation, Abort::IfDue).await {
                    Some(Finding::Absent | Finding::Paused(_))
                        if may_send_again(gateway, &payment, &operation) =>
                    {
                        return self.send_owed(gateway, payment, id).await;
                    }
                    Some(finding) => finding.into(),
                    None => Evidence::Unreachable,
                }
            }
        };
        self.apply(&payment, (&*operation).into(), &evidence, actor)
            .await
            .map(drop)
    }

    async fn send_owed(
        self: &Arc<Self>,
        gateway: &Arc<Gateway>,
        payment: Payment,
        id: &str,
    ) -> Result<(), StoreError> {
        let (gateway, id, actor) = (gateway.clone(), id.to_owned(), &Actor::Reconciler);
        let Some(slot) = gateway.admit(Demand::Owed).await else {
            let (about, unsent) = ((&*payment.record(&id)).into(), gateway.call().unsent());
            return self.apply(&payment, about, &unsent, actor).await.map(drop);
        };
        self.spawn_tracked(|payments| async move {
            let (mut call, seen, method) =
                (gateway.call(), (&payment, &*id), PaymentMethod::default());
            let sent = payments
                .send(&mut call, slot, seen, None, &method, actor)
                .await;
            payments.conclude(&call, seen, sent, actor).await;
            Ok(())
        })
        .await
    }

    /// Makes what a gateway's webhook names due for a lookup.
    pub async fn note_notice(&self, gateway: &str, subject: &Subject) -> Result<(), StoreError> {
        let note = async || {
            let _admission = self.admissions.admit(Priority::New, None)?;
            self.store.note_notice(gateway, subject).await
        };
        if note().await? && self.replicate_what_was_read().await? {
            note().await?;
        }
        Ok(())
    }

    /// The shop's own request to ask the gateway. Whatever comes of that, it gets the payment.
    pub async fn recheck(self: &Arc<Self>, id: String) -> Result<Record, PaymentError> {
        self.spawn_tracked(|payments| async move {
            let admission = payments.admissions.admit(Priority::New, Some(&id))?;
            let record = payments.find(Kind::Charge, &id).await?;
            drop(admission);
            let Some(gateway) = payments.gateways.of(&record) else {
                return Ok(record);
            };
            let Some(_place) = gateway.rechecks.enter().await else {
                return Ok(record);
            };
            Ok(payments.inquire(record, &Actor::Api).await?.record)
        })
        .await
    }

    /// Asks the gateway now, about an operation in any state. Only news changes anything, so this
    /// counts no attempt however often it is done.
    pub async fn inquire(&self, record: Record, actor: &Actor) -> Result<Inquiry, StoreError> {
        let is_being_sent = record.state == State::Pending
            && (record.delivery.send_until).is_none_or(|until| clock::now() < until);
        let abort = match is_being_sent || record.state.is_final() {
            true => Abort::Never,
            false => Abort::IfDue,
        };
        let mut answer = match self.questioner(&record, actor) {
            Some(gateway) => ask(&gateway, &record, abort).await,
            None => None,
        };
        if matches!(answer, Some(Finding::Moved(_) | Finding::Paused(_)))
            && self.has_passed_on_its_method(&record).await?
        {
            answer = Some(Finding::Unknown);
        }
        let record = match answer.as_ref().filter(|it| is_news(it, &record)) {
            Some(news) => self.commit_answer(&record, news, actor).await?,
            None => record,
        };
        Ok(Inquiry { record, answer })
    }

    async fn commit_answer(
        &self,
        record: &Record,
        answer: &Finding,
        actor: &Actor,
    ) -> Result<Record, StoreError> {
        let applied = async {
            let evidence = match answer {
                Finding::Paused(_) if record.state.is_final() => Evidence::StillOpen,
                answer => answer.clone().into(),
            };
            let payment = self.payment_of(record).await?;
            self.apply(&payment, (&**record).into(), &evidence, actor)
                .await
        };
        applied
            .await
            .inspect_err(|_| self.keep_for_review(record, Some(answer)))
    }

    /// An operator must not get past an answer because the database could not take it.
    pub(super) fn keep_for_review(&self, operation: &Operation, answer: Option<&Finding>) {
        if let (State::Review(_), Some(answer)) =
            (operation.state, answer.filter(|it| it.is_binding()))
        {
            self.unrecorded.keep(operation, answer.clone().into());
        }
    }

    /// A payment that fails gives up its single-use method. If another has taken that since, what
    /// the gateway shows under it is the other's charge. Ask this after the gateway, since the other
    /// is committed before it is sent.
    async fn has_passed_on_its_method(&self, charge: &Operation) -> Result<bool, StoreError> {
        match (charge.method_claim(), charge.state) {
            (Some(claim), State::Failed(_)) => {
                Ok(self.store.holder_of_method(claim).await?.is_some())
            }
            _ => Ok(false),
        }
    }

    /// Background work gives way to questions that somebody is waiting for.
    pub(super) fn questioner(&self, about: &Operation, actor: &Actor) -> Option<Questioner<'_>> {
        Some(self.gateways.of(about)?.questioner(match actor {
            Actor::Api | Actor::Operator(_) => Urgency::Normal,
            Actor::Reconciler | Actor::Notice | Actor::Audit => Urgency::Low,
        }))
    }
}

pub(super) async fn ask(
    gateway: &Questioner<'_>,
    operation: &Operation,
    abort: Abort,
) -> Option<Finding> {
    let may_abort = abort != Abort::Never && operation.action.traits().abortable;
    let has_page = operation.waiting.is_some() && operation.terms().return_url.is_some();
    if may_abort && operation.must_be_aborted() {
        return match gateway.abort(operation).await {
            // The buyer may have been quicker all the same.
            Ok(Finding::Unknown) | Err(_) => (gateway.lookup(operation).await.ok())
                .filter(|it| !(has_page && matches!(it, Finding::Failed(_)))),
            Ok(finding) => Some(finding),
        };
    }
    match gateway.lookup(operation).await.ok()? {
        // "No such charge" is no proof while the request may be on its way. The abort's answer is.
        Finding::Absent if may_abort => gateway.abort(operation).await.ok(),
        waiting @ Finding::Paused(_) if may_abort && abort == Abort::UnlessSettled => {
            match gateway.abort(operation).await {
                Ok(Finding::Unknown) | Err(_) => Some(waiting),
                Ok(finding) => Some(finding),
            }
        }
        // A buyer who has failed must not be able to use the same page again.
        failed @ Finding::Failed(_) if may_abort && has_page => {
            match gateway.abort(operation).await.ok()? {
                Finding::Failed(_) => Some(failed),
                finding => Some(finding),
            }
        }
        finding => Some(finding),
    }
}

fn may_send_again(gateway: &Gateway, payment: &Payment, operation: &Operation) -> bool {
    operation.action.traits().owed
        && operation.may_be_sent()
        && !payment.is_covered_by_dispute(operation)
        && gateway.may_repeat(operation)
}

/// Whether an answer that nobody scheduled tells more than the operation has on record.
fn is_news(answer: &Finding, operation: &Operation) -> bool {
    match (answer, operation.state) {
        (Finding::Moved(_) | Finding::Failed(_), _) => true,
        (_, State::Review(_)) => answer.is_binding(),
        (Finding::Paused(_), State::Succeeded(_) | State::Failed(_)) => true,
        (Finding::Paused(_), _) if operation.must_be_aborted() => false,
        (Finding::Paused(pause), state) => match &pause.awaits {
            _ if operation.action.capture().is_some() => false,
            Awaits::Buyer(action) if state == State::Waiting(Wait::Buyer) => {
                action.is_some() && action.as_ref() != operation.next_action()
            }
            Awaits::Buyer(_) => true,
            Awaits::Capture { .. } => state != State::Waiting(Wait::Capture),
        },
        (Finding::Working, state) => state.is_paused(),
        (Finding::Absent | Finding::Unknown | Finding::Unreadable(_), _) => false,
    }
}

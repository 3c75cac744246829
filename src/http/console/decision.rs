//! What an operator does to a payment or refund: ask the gateway, or resolve it in two steps.

use axum::response::{IntoResponse, Response};
use maud::{Markup, html};

use super::{
    Outcome, QUEUE, address_of,
    form::Form,
    frame, go_to,
    operation::{self, Extras},
    pieces::{alert, badge, fact, link, note_field, theirs},
    session::Visitor,
    wording,
};
use crate::{
    domain::{Operation, Status},
    http::{
        Problem, Service, State,
        admin::{
            recheck::Lookup,
            resolve::{Verdict, Word},
        },
        parameters::Segment,
    },
};

pub async fn submit(
    visitor: Visitor,
    service: State,
    Segment(id): Segment,
    typed: Form,
) -> Outcome {
    let row = operation::find(&service, &id).await?;
    let mut extras = Extras::default();
    let mut status = None;
    match typed.text("action") {
        "recheck" => {
            let inquiry = service.payments.inquire(row, &visitor.actor).await?;
            let said = wording::lookup(Lookup::of(&inquiry.finding));
            extras.notice = html! { p.notice role="status" { (said) } };
        }
        "edit" => {}
        _ => match resolve(&visitor, &service, row, &typed).await {
            Ok(response) => return Ok(response),
            Err(problem) => {
                extras.notice = alert(Some(&explain(&problem)));
                status = Some(problem.status);
            }
        },
    }
    let page = operation::show(&visitor, &service, &id, Extras { typed, ..extras }).await?;
    Ok((status.unwrap_or_default(), page).into_response())
}

async fn resolve(
    visitor: &Visitor,
    service: &Service,
    row: Operation,
    typed: &Form,
) -> Result<Response, Problem> {
    let verdict = Verdict {
        status: typed.field("status"),
        note: typed.field("note"),
        pg_ref: typed.field("pgRef"),
    };
    let word = verdict.checked(row.kind)?;
    if typed.text("action") != "confirm" && row.status == Status::ManualReview {
        let content = confirmation(&row, &word);
        return Ok(frame::page(visitor, QUEUE, "Confirm", content));
    }
    let resolving = (service.payments).resolve(row, word.pg_ref, &word.note, &visitor.actor);
    Ok(go_to(&address_of(&resolving.await?.id)))
}

fn explain(problem: &Problem) -> String {
    let detail = &problem.detail;
    match problem.code {
        "NOT_IN_REVIEW" => format!("It was settled first, so your word was not recorded. {detail}"),
        "STORE_UNAVAILABLE" => "The database did not answer. Check the status below.".to_owned(),
        _ => detail.clone(),
    }
}

pub fn form(row: &Operation, typed: &Form) -> Markup {
    let choices = [
        (row.kind.moved(), "the money moved"),
        (Status::Failed, "no money moved"),
    ];
    let pg_ref = Some(typed.text("pgRef")).filter(|text| !text.is_empty());
    html! {
        form.card.stack.attention #resolve method="post" {
            h2 { "Resolve" }
            fieldset {
                legend { "What do the gateway's own records show?" }
                @for (status, meaning) in choices {
                    label.choice {
                        input type="radio" name="status" value=(status) required
                            checked[typed.text("status") == <&str>::from(status)];
                        strong { (wording::status(status)) } span.aside { (meaning) }
                    }
                }
            }
            label {
                "Gateway's reference, if the money moved"
                input name="pgRef" value=[pg_ref.or(row.pg_ref.as_deref())] maxlength="255"
                    autocomplete="off" spellcheck="false";
            }
            (note_field(typed.text("note")))
            button.primary name="action" value="propose" { "Continue" }
        }
    }
}

fn confirmation(row: &Operation, word: &Word) -> Markup {
    let moved = word.pg_ref.is_some();
    let status = if moved {
        row.kind.moved()
    } else {
        Status::Failed
    };
    html! {
        form.card.stack.narrow #confirm method="post" {
            h1 { "Resolve this " (row.kind.noun()) " as " (badge(status)) "?" }
            dl {
                (fact(wording::kind(row.kind), Some(link(&row.id))))
                (fact("Order", Some(theirs(&row.order_id))))
                (fact("Amount", Some(html! { (row.money) })))
                (fact("Gateway's reference", word.pg_ref.as_deref().map(theirs)))
                (fact("Note", Some(theirs(&word.note))))
            }
            p.notice.doubt { (wording::consequence(row, moved)) " This cannot be undone." }
            p.aside { "The gateway is asked once more first. Its proof outweighs your word." }
            input type="hidden" name="status" value=(status);
            input type="hidden" name="pgRef" value=[&word.pg_ref];
            input type="hidden" name="note" value=(word.note);
            div.buttons {
                button name="action" value="edit" { "Go back" }
                button.primary name="action" value="confirm" {
                    "Resolve as " (wording::status(status).to_lowercase())
                }
            }
        }
    }
}

//! What is kept of a buyer, who may see it, and its erasure.

use super::*;

fn card(number: &str) -> Summary {
    let paid_with = PaidWith {
        brand: Some("visa".into()),
        number: Some(number.into()),
        ..PaidWith::default()
    };
    Summary {
        paid_with: Some(paid_with),
        receipt_url: Some("https://pg.example/receipt".into()),
        ..Summary::default()
    }
}

fn paid_with(summary: Summary) -> Case {
    let details = ChargeDetails {
        description: Some("Shoes".into()),
        metadata: Some([("name".into(), "Kim".into())].into()),
        ..ChargeDetails::default()
    };
    let receipt = Receipt {
        summary,
        ..receipt(None)
    };
    Case::with(details).then(CHARGE, Evidence::Moved(receipt))
}

fn personal(view: &Value) -> [bool; 4] {
    ["description", "metadata", "paidWith", "receiptUrl"].map(|name| !view[name].is_null())
}

fn method(value: Value) -> PaymentMethod {
    PaymentMethod::new(serde_json::from_value(value).unwrap())
}

#[test]
fn the_next_action_is_in_no_event_or_log_and_is_erased_when_the_wait_ends() {
    let case = Case::challenged();
    assert_eq!(
        case.shown(CHARGE)["nextAction"]["url"],
        "https://bank.example"
    );
    assert!(!case.last.events[0].body.contains("bank.example"));
    let logged = format!("{:?}", case.charge().next_action());
    assert_eq!(logged, "Some(NextAction(secret))");
    let case = case.then(CHARGE, Evidence::Working);
    assert_eq!(case.charge().next_action(), None);
}

#[test]
fn a_gateways_text_is_shown_unless_it_is_blank_or_a_card_number() {
    for (told, shown) in [
        ("4242", Some("4242")),
        (" ", None),
        ("4242424242424242", None),
    ] {
        let case = paid_with(card(told));
        assert_eq!(case.shown(CHARGE)["paidWith"]["number"], json!(shown));
    }
}

#[test]
fn a_browser_is_sent_only_to_a_web_address_of_bounded_length() {
    let of_length = |length| format!("{:a<length$}", "https://pg.example/");
    assert!(is_web_url(&of_length(2000)));
    for url in [
        &of_length(2001),
        "javascript:alert(1)",
        "/receipt",
        "https://pg.example/\n",
    ] {
        assert!(!is_web_url(url), "{url}");
    }
}

#[test]
fn only_a_final_payment_is_redacted() {
    let answer = Case::timed_out().commit(|draft| draft.redact(&[]));
    assert_eq!(answer, Err(RuleError::NotFinal));
}

#[test]
fn a_redaction_erases_the_buyers_data_once_and_leaves_the_money() {
    let mut case = paid_with(card("4242"));
    assert_eq!(case.shown(CHARGE)["description"], "Shoes");
    assert_eq!(personal(&case.shown(CHARGE)), [true; 4]);
    case.commit(|draft| draft.redact(&[])).unwrap();
    assert_eq!(personal(&case.shown(CHARGE)), [false; 4]);
    assert_eq!(case.shown(CHARGE)["amount"], AMOUNT);
    assert_eq!(case.changes(), [Change::Redacted]);
    case.commit(|draft| draft.redact(&[])).unwrap();
    assert_eq!(case.changes(), []);
}

#[test]
fn a_redaction_rewrites_the_undelivered_events_that_hold_something_to_erase() {
    let outbox = [
        json!({"description": "Shoes", "amount": 1}),
        json!({"origin": "API", "note": "Kim asked"}),
        json!({"origin": "OPERATOR", "note": "checked"}),
        json!({"description": null}),
    ]
    .map(|data| StoredEvent {
        id: "evt".into(),
        body: json!({"data": data}).to_string(),
    });
    let mut case = Case::paid();
    case.commit(|draft| draft.redact(&outbox)).unwrap();
    let rewritten = case.last.redaction.unwrap().into_iter();
    let bodies: Vec<Value> = rewritten.map(|it| it.body.parse().unwrap()).collect();
    assert_eq!(
        bodies,
        [
            json!({"data": {"description": null, "amount": 1}}),
            json!({"data": {"origin": "API", "note": null}}),
        ]
    );
}

#[test]
fn after_a_redaction_only_an_operators_note_is_kept() {
    for (is_redacted, origin, kept) in [
        (false, Origin::Api, Some("note")),
        (true, Origin::Api, None),
        (true, Origin::Operator, Some("note")),
    ] {
        let mut case = Case::paid();
        if is_redacted {
            case.commit(|draft| draft.redact(&[])).unwrap();
        }
        let new = NewRefund {
            origin,
            note: Some("note".into()),
            ..new_refund(None, START)
        };
        case.commit(|draft| draft.refund(&new)).unwrap();
        assert_eq!(case.shown(REFUND)["note"], json!(kept));
    }
}

#[test]
fn a_message_that_repeats_a_secret_of_the_method_is_found() {
    for (value, is_quoted) in [
        (json!("bk_1"), true),
        (json!({"keys": ["bk_1"]}), true),
        (json!("secretkey"), true),
        (json!("bk_2"), false),
        (json!("bk_"), false),
        (json!("card"), false),
        (json!("declined"), false),
    ] {
        let method = method(json!({"token": value}));
        let text = "card bk_1 of secretkey was declined";
        assert_eq!(method.is_quoted_in(text), is_quoted, "{value}");
    }
}

#[test]
fn an_error_in_a_method_names_the_field_and_never_its_value() {
    #[derive(Debug, serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Shape {
        count: u8,
    }
    let parse = |value| method(value).parse::<Shape>().map(|it| it.count);
    assert_eq!(parse(json!({"count": 3})), Ok(3));
    for (value, error) in [
        (json!({}), "paymentMethod: missing field `count`"),
        (
            json!({"cuont": 3}),
            "paymentMethod: unknown field `cuont`, expected `count`",
        ),
        (
            json!({"count": "bk_1"}),
            "paymentMethod.count has the wrong type",
        ),
    ] {
        assert_eq!(parse(value).unwrap_err(), error);
    }
}

#[test]
fn the_gateway_gets_the_method_without_its_nulls() {
    let method = method(json!({"token": "bk_1", "customer": null}));
    assert_eq!(json!(method.expose()), json!({"token": "bk_1"}));
}

#[test]
fn a_number_that_begins_with_a_date_is_a_card_only_if_written_as_one_outside_an_order_id() {
    for (name, value, is_card) in [
        ("token", "2603 0100 0000 0006", true),
        ("orderId", "2603 0100 0000 0006", true),
        ("token", "2603010000000006", true),
        ("orderId", "2603010000000006", false),
        ("token", "260301-0000000006", false),
        ("token", "260332-0000000009", true),
        ("token", "2603010000007", false),
    ] {
        let holds = method(json!({name: value})).holds_card_number();
        assert_eq!(holds, is_card, "{name} {value}");
    }
}

//! Values for unit tests.

use std::time::Duration;

use super::*;

pub const AMOUNT: i64 = 100;
pub const START: Time = Time(1_800_000_000_000);

pub fn charge_at(now: Time) -> Operation {
    let money = Money {
        amount: AMOUNT,
        currency: Currency::parse("KRW").unwrap(),
    };
    let (id, action) = (
        new_id(Kind::Charge.id_prefix(), now),
        Action::Charge(Default::default()),
    );
    let place = ("main".into(), "generic".into());
    Operation::new(id, action, "order".into(), place, money, now)
}

pub fn payment() -> Payment {
    Payment::new(charge_at(START), Some(60))
}

pub fn receipt(amount: Option<i64>) -> Receipt {
    Receipt {
        pg_ref: "pg-1".to_owned(),
        amount,
        ..Receipt::default()
    }
}

pub fn deposit(mark: &str) -> Receipt {
    let deposit = Deposit {
        mark: mark.to_owned(),
        settles_after: Duration::from_secs(300),
    };
    Receipt {
        deposit: Some(deposit),
        ..receipt(Some(AMOUNT))
    }
}

pub fn challenge() -> Pause {
    let url = "https://bank.example".to_owned();
    Pause::new(Awaits::Buyer(Some(NextAction::Redirect { url })), None)
}

pub fn hold(amount: Option<i64>) -> Pause {
    let currency = None;
    Pause::new(Awaits::Capture { amount, currency }, None)
}

pub fn new_refund(amount: Option<i64>, now: Time) -> NewRefund {
    NewRefund {
        id: new_id("ref_", now),
        created_at: now,
        origin: Origin::Api,
        key: None,
        amount,
        note: None,
        tax_free: None,
        account: None,
        first_try: now,
    }
}

pub fn policy(refund_gap: Option<Duration>) -> Policy {
    Policy {
        stale_after: Duration::from_secs(10),
        backoff: Box::new(|_| Duration::from_secs(5)),
        poll: Box::new(|_| Duration::from_secs(3600)),
        max_backoff: Duration::from_secs(600),
        max_attempts: 2,
        give_up_after: Duration::from_secs(3600),
        writes_events: true,
        gateways: vec![GatewayPolicy {
            name: "main".to_owned(),
            account: "generic".to_owned(),
            refund_gap,
        }],
        new_id,
    }
}

//! The ways to pay: which gateway, which method, and on what terms.

use serde_json::{Value, json};

use super::Order;
use super::requests::payment;
use crate::api::Request;
use crate::gateway::protocol::{Kind, open_widget};
use crate::gateway::{ABORTLESS, KEYLESS, MAIN, Profile, STRIPE, TOSS};
use crate::util::pick;

const GATEWAYS: &[Profile] = &[MAIN, MAIN, KEYLESS, ABORTLESS, STRIPE, STRIPE, TOSS, TOSS];

impl Order {
    pub(super) fn new_payment(&mut self) -> Request {
        let (gateway, second) = (
            pick(&mut self.dice, GATEWAYS),
            pick(&mut self.dice, GATEWAYS),
        );
        let (key, amount) = (self.new_key(), self.dice.u64(1000..100_000));
        let mut request = payment(&self.id, key, amount, gateway.name);
        let body = request.body.as_mut().expect("a payment has a body");
        body["paymentMethod"] = self.method(gateway, amount);
        if self.chance(20) {
            body["acknowledgeWithin"] = 1.into();
        }
        if !self.rig.is_current() {
            return request;
        }

        let fails_over = second != gateway && self.chance(25);
        if fails_over {
            let method = self.method(second, amount);
            body["failover"] = json!({"gateway": second.name, "paymentMethod": method});
        }
        let can_wait = gateway.supports_abort && (second.supports_abort || !fails_over);
        if can_wait && self.chance(20) {
            body["returnUrl"] = "https://shop.example/back".into();
            body["actionWithin"] = 2.into();
        }
        if can_wait && self.chance(20) {
            body["capture"] = "manual".into();
        }
        request
    }

    fn method(&mut self, gateway: Profile, amount: u64) -> Value {
        match (gateway.kind, self.dice.u8(..100)) {
            (Kind::Generic, _) => Value::Null,
            (Kind::Stripe, _) => json!({"id": "pm_storm"}),
            (Kind::Toss, 0..35) => json!({"billingKey": "storm/key=", "customerKey": "buyer"}),
            (Kind::Toss, throw) => {
                let deposit = throw < 65 && self.rig.is_current();
                open_widget(
                    &mut self.rig.ledger.lock().unwrap(),
                    &self.id,
                    amount,
                    deposit,
                )
            }
        }
    }
}

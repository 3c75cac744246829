"""From a placed order to a confirmed one: pay, take the stock, acknowledge, deliver.

This is the part to copy. Each step makes one call that is safe to repeat, and moves the order only
on an answer that it recognises. Anything else means "the same again, later".
"""

import json
import logging
import random
import time
from dataclasses import dataclass, replace
from typing import NoReturn

from orders import Order, Orders, State
from payonce import Json, NoAnswer, Payonce

log = logging.getLogger("shop")

# This request made no payment, and sending it again would make none either.
REFUSED = {
    "INVALID_REQUEST",
    "BODY_TOO_LARGE",
    "IDEMPOTENCY_KEY_REUSED",
    "ORDER_HAS_PAYMENT",
    "PAYMENT_METHOD_IN_USE",
}
# Keep this well below acknowledgeWithin, whose clock starts when a payment becomes PAID.
LONGEST_PAUSE = 10


class NotYet(Exception):
    """The answer settles nothing."""


@dataclass(frozen=True)
class Checkout:
    orders: Orders
    payonce: Payonce
    give_up_after: float

    def work(self) -> NoReturn:
        while True:
            try:
                if order := self.orders.claim():
                    self.advance(order)
                    continue
            except Exception:
                # The order comes round again when its claim runs out.
                log.exception("a step failed")
            time.sleep(0.1)

    def advance(self, order: Order) -> None:
        try:
            match order.state:
                case State.PAYING if self.is_overdue(order):
                    self.stop_paying(order)
                case State.PAYING:
                    self.pay(order)
                case State.WAITING:
                    self.poll(order)
                case State.ACKNOWLEDGING:
                    self.acknowledge(order)
                case State.CANCELLING:
                    self.cancel(order)
        except (NoAnswer, NotYet) as cause:
            log.info("%s: still %s: %s", order.id, order.state, cause)
            pause = min(0.25 * 2 ** min(order.tries, 10), LONGEST_PAUSE)
            self.orders.postpone(order, pause * random.uniform(0.5, 1))

    def pay(self, order: Order) -> None:
        assert order.request
        reply = self.payonce.pay(order.key, json.loads(order.request))
        if reply.code in REFUSED:
            # A payment inside such a problem is another request's: neither adopt nor cancel it.
            log.warning("%s: refused: %s", order.id, reply)
            self.orders.move(order, State.FAILED, reply.code)
        elif reply.payment:
            self.follow(order, reply.payment)
        else:
            raise NotYet(reply)

    def stop_paying(self, order: Order) -> None:
        """The buyer has long gone, so no charge may start now. An earlier try may have made one."""
        reply = self.payonce.find(order.key)
        match reply.body.get("items"):
            case [payment]:
                self.follow(order, payment)
            case []:
                # A request still on its way is never acknowledged, so its money goes back.
                self.orders.move(order, State.CANCELLED, "TOOK_TOO_LONG")
            case _:
                raise NotYet(reply)

    def poll(self, order: Order) -> None:
        assert order.payment_id
        reply = self.payonce.read(order.payment_id)
        if not reply.payment:
            raise NotYet(reply)
        self.follow(order, reply.payment)

    def follow(self, order: Order, payment: Json) -> None:
        order = replace(order, payment_id=payment["paymentId"])
        if payment["status"] == "FAILED":
            self.orders.move(order, State.FAILED, payment["reason"])
        elif payment["cancelledAt"]:
            # Before PAID is looked at: a cancelled payment stays PAID while its money goes back.
            self.orders.move(order, State.CANCELLED, payment["cancelReason"])
        elif payment["status"] == "PAID":
            # This takes the stock. If there is none, the order goes to CANCELLING instead.
            self.orders.move(order, State.ACKNOWLEDGING)
        # What is left is unresolved: PENDING, UNKNOWN, MANUAL_REVIEW, or a status newer than us.
        elif self.is_overdue(order):
            self.orders.move(order, State.CANCELLING, "TOOK_TOO_LONG")
        elif order.state == State.PAYING:
            self.orders.move(order, State.WAITING)
        else:
            raise NotYet(f"the payment is {payment['status']}")

    def acknowledge(self, order: Order) -> None:
        assert order.payment_id
        reply = self.payonce.acknowledge(order.payment_id)
        if reply.status == 200 and reply.payment:
            self.orders.move(order, State.CONFIRMED)
        elif reply.code == "PAYMENT_CANCELLED" and reply.payment:
            # Too late: the money is going back, and this puts the stock back.
            self.orders.move(order, State.CANCELLED, reply.payment["cancelReason"])
        else:
            raise NotYet(reply)

    def cancel(self, order: Order) -> None:
        assert order.payment_id
        reply = self.payonce.cancel(order.payment_id)
        if reply.status != 200 or not reply.payment:
            raise NotYet(reply)
        # The rest is up to payonce, even if the charge only turns up tomorrow.
        self.orders.move(order, State.CANCELLED, order.reason)

    def is_overdue(self, order: Order) -> bool:
        return time.time() - order.placed_at > self.give_up_after

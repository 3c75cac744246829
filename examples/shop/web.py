"""What buyers call. It has no sign-in, so it listens on loopback only."""

import json
import re
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from orders import Order, Orders, Refusal
from payonce import Json

MAX_BODY = 16 * 1024
NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port: int, orders: Orders) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.orders = orders


class Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 10

    def do_GET(self) -> None:
        self.answer(self.read)

    def do_PUT(self) -> None:
        self.answer(self.place)

    def read(self) -> tuple[int, Json]:
        if self.path == "/products":
            return 200, {"items": self.server.orders.products()}
        if self.path == "/deliveries":
            return 200, {"items": self.server.orders.deliveries()}
        if order := self.server.orders.get(self.order_id()):
            return 200, show(order)
        raise Refusal(404, "There is no such order.")

    def place(self) -> tuple[int, Json]:
        """The buyer's page picks the order's id, so a double click is one order."""
        fields = self.body()
        product = fields.pop("product", None)
        quantity = fields.pop("quantity", 1)
        method = fields.pop("paymentMethod", None)
        if fields:
            raise Refusal(400, "The fields are product, quantity and paymentMethod.")
        if not isinstance(product, str) or not NAME.fullmatch(product):
            raise Refusal(400, "product must be a name from /products.")
        if type(quantity) is not int or not 1 <= quantity <= 1000:
            raise Refusal(400, "quantity must be a whole number from 1 to 1000.")
        if not isinstance(method, dict | None):
            raise Refusal(400, "paymentMethod must be an object.")
        order = self.server.orders.place(self.order_id(), product, quantity, method)
        return 200 if order.state.is_final else 202, show(order)

    def order_id(self) -> str:
        order_id = self.path.removeprefix("/orders/")
        if not NAME.fullmatch(order_id):
            raise Refusal(404, "An order is at /orders/ID, with 1 to 64 of A-Za-z0-9_- as its ID.")
        return order_id

    def body(self) -> Json:
        try:
            length = int(self.headers.get("Content-Length", 0))
            if not 0 <= length <= MAX_BODY:
                raise Refusal(413, f"The body must be at most {MAX_BODY} bytes.")
            body = json.loads(self.rfile.read(length))
        except (ValueError, RecursionError):
            body = None
        if not isinstance(body, dict):
            raise Refusal(400, "The body must be a JSON object.")
        return body

    def answer(self, route: Callable[[], tuple[int, Json]]) -> None:
        try:
            status, body = route()
        except Refusal as refusal:
            status, body = refusal.status, {"error": str(refusal)}
        content = json.dumps(body).encode() + b"\n"
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Buyers poll, which would bury the orders' own log lines."""


def show(order: Order) -> Json:
    return {
        "orderId": order.id,
        "product": order.product,
        "quantity": order.quantity,
        "state": order.state,
        "reason": order.reason,
        "finished": order.state.is_final,
        "paymentId": order.payment_id,
    }

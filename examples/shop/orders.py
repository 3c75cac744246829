"""The shop's own database: stock, orders and deliveries.

An order's state names the step that it still has to take. Each move is one transaction, and holds
only if the order is still where the caller saw it, so a step that runs twice takes effect once.
"""

import json
import logging
import sqlite3
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum

from payonce import TIMEOUT, Json

log = logging.getLogger("shop")

SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
CREATE TABLE IF NOT EXISTS products (
    name  TEXT PRIMARY KEY,
    price INTEGER NOT NULL,
    stock INTEGER NOT NULL CHECK (stock >= 0)
);
CREATE TABLE IF NOT EXISTS orders (
    id         TEXT PRIMARY KEY,
    product    TEXT NOT NULL REFERENCES products,
    quantity   INTEGER NOT NULL,
    placed_at  REAL NOT NULL,
    state      TEXT NOT NULL,
    reason     TEXT,
    key        TEXT NOT NULL,
    request    TEXT,  -- holds the payment method, so it is kept only while PAYING
    payment_id TEXT,
    tries      INTEGER NOT NULL DEFAULT 0,
    due_at     REAL   -- NULL once the order is finished
);
CREATE INDEX IF NOT EXISTS orders_due ON orders (due_at) WHERE due_at IS NOT NULL;
CREATE TABLE IF NOT EXISTS deliveries (order_id TEXT PRIMARY KEY REFERENCES orders);
"""


class State(StrEnum):
    PAYING = "PAYING"
    WAITING = "WAITING"
    ACKNOWLEDGING = "ACKNOWLEDGING"
    CANCELLING = "CANCELLING"
    CONFIRMED = "CONFIRMED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"

    @property
    def is_final(self) -> bool:
        return self in (State.CONFIRMED, State.FAILED, State.CANCELLED)


@dataclass(frozen=True)
class Order:
    id: str
    product: str
    quantity: int
    placed_at: float
    state: State
    reason: str | None
    key: str
    request: str | None
    payment_id: str | None
    tries: int
    due_at: float | None

    @staticmethod
    def of(row: sqlite3.Row) -> "Order":
        return Order(**{**row, "state": State(row["state"])})


class Refusal(Exception):
    """Why a buyer's request is turned down, with its HTTP status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Orders:
    def __init__(self, path: str, first_stock: int, acknowledge_within: int) -> None:
        self._acknowledge_within = acknowledge_within
        self._lock = threading.RLock()
        self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        self._db.row_factory = sqlite3.Row
        self._db.executescript(SCHEMA)
        self._run("INSERT OR IGNORE INTO products VALUES ('teapot', 42000, ?)", first_stock)
        # Whatever the last run left unfinished is due at once.
        self._run("UPDATE orders SET due_at = 0, tries = 0 WHERE due_at IS NOT NULL")

    def products(self) -> list[Json]:
        return [dict(row) for row in self._run("SELECT * FROM products")]

    def deliveries(self) -> list[Json]:
        rows = self._run(
            "SELECT id AS orderId, product, quantity FROM deliveries JOIN orders ON id = order_id"
        )
        return [dict(row) for row in rows]

    def get(self, order_id: str) -> Order | None:
        rows = self._run("SELECT * FROM orders WHERE id = ?", order_id)
        return Order.of(rows[0]) if rows else None

    def place(self, order_id: str, product: str, quantity: int, method: Json | None) -> Order:
        """Commits the order with its key and its request, before anything is sent."""
        with self._transaction():
            if earlier := self.get(order_id):
                if (earlier.product, earlier.quantity) != (product, quantity):
                    raise Refusal(409, "This id belongs to a different order.")
                return earlier
            found = self._run("SELECT price, stock FROM products WHERE name = ?", product)
            if not found:
                raise Refusal(404, "There is no such product.")
            # Only a courtesy: the stock can still run out while the buyer pays.
            if found[0]["stock"] < quantity:
                raise Refusal(409, f"Only {found[0]['stock']} left.")
            request = {
                "orderId": order_id,
                "amount": found[0]["price"] * quantity,
                "currency": "KRW",
                "paymentMethod": method,
                "acknowledgeWithin": self._acknowledge_within,
            }
            now, key = time.time(), str(uuid.uuid4())
            rows = self._run(
                "INSERT INTO orders (id, product, quantity, placed_at, state, key, request, due_at)"
                " VALUES (?, ?, ?, ?, 'PAYING', ?, ?, 0) RETURNING *",
                *(order_id, product, quantity, now, key, json.dumps(request)),
            )
            return Order.of(rows[0])

    def claim(self) -> Order | None:
        """An order whose next step is due. No other worker gets it while that step can last."""
        now = time.time()
        rows = self._run(
            "UPDATE orders SET due_at = ? WHERE id ="
            " (SELECT id FROM orders WHERE due_at <= ? ORDER BY due_at LIMIT 1) RETURNING *",
            *(now + 2 * TIMEOUT, now),
        )
        return Order.of(rows[0]) if rows else None

    def postpone(self, order: Order, seconds: float) -> None:
        self._run(
            "UPDATE orders SET due_at = ?, tries = tries + 1 WHERE id = ? AND state = ?",
            *(time.time() + seconds, order.id, order.state),
        )

    def move(self, order: Order, state: State, reason: str | None = None) -> None:
        """Moves the order, with the stock and the delivery that go with the move."""
        with self._transaction():
            if not self._run(
                "SELECT 1 FROM orders WHERE id = ? AND state = ?", order.id, order.state
            ):
                return
            if state == State.ACKNOWLEDGING and not self._add_stock(order, -order.quantity):
                state, reason = State.CANCELLING, "OUT_OF_STOCK"
            elif state == State.CONFIRMED:
                self._run("INSERT INTO deliveries VALUES (?)", order.id)
            elif order.state == State.ACKNOWLEDGING:
                self._add_stock(order, order.quantity)
            self._run(
                "UPDATE orders SET state = ?, reason = ?, payment_id = ?, request = NULL,"
                " tries = 0, due_at = ? WHERE id = ?",
                *(state, reason, order.payment_id, None if state.is_final else 0, order.id),
            )
        log.info("%s: %s %s", order.id, state, reason or "")

    def _add_stock(self, order: Order, change: int) -> bool:
        changed = self._run(
            "UPDATE products SET stock = stock + ? WHERE name = ? AND stock + ? >= 0 RETURNING 1",
            *(change, order.product, change),
        )
        return bool(changed)

    def _run(self, sql: str, *values: object) -> list[sqlite3.Row]:
        with self._lock:
            return self._db.execute(sql, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._lock, self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

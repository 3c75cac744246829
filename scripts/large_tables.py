"""Times reads on a small and a large database, and measures an audit of the large one.

Run it through scripts/large-tables. Everything stays on loopback.
"""

import argparse
import json
import os
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

API_KEY, OPERATOR_KEY = "large-tables-api-key", "large-tables-operator-key"
SMALL = 10_000
AMOUNT = 42_000
PAGE = 1000
ROUNDS = 200
# Payment number n was made n seconds before this, so both databases end with the same rows.
NEWEST = int(time.time()) * 1000
# The oldest rows, where a walk from the newest would come to them last.
IN_REVIEW = FAILED = 60


def made_at(number: int) -> int:
    return NEWEST - number * 1000


def payment_id(number: int) -> str:
    return f"pay_{made_at(number):012x}{0:020}"


def rfc3339(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds / 1000, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Database:
    """`paid` payments, and a few older ones that failed or are in review."""

    def __init__(self, kind: str, folder: Path, paid: int) -> None:
        self.kind, self.paid, self.file = kind, paid, folder / f"{kind}-{paid}.db"
        self.url = f"sqlite://{self.file}"
        if kind == "PostgreSQL":
            self.url = os.environ["PAYONCE_TEST_POSTGRES"]
            self.run(f"CREATE DATABASE large_{paid}")
            self.url = urlsplit(self.url)._replace(path=f"/large_{paid}").geturl()

    def run(self, sql: str) -> list[str]:
        if self.kind == "SQLite":
            with closing(
                sqlite3.connect(self.file, timeout=60, isolation_level=None)
            ) as connection:
                connection.execute("PRAGMA cache_size = -500000")
                return [str(row[0]) for row in connection.execute(sql)]
        psql = Path(os.environ["PAYONCE_TEST_POSTGRES_BIN"], "psql")
        return subprocess.check_output([psql, "-XAtqc", sql, self.url], text=True).splitlines()

    def fill(self, original: str) -> None:
        """Replaces one real payment, and its history, with copies."""
        made = f"({NEWEST} - n * 1000)"
        if self.kind == "SQLite":
            digits = f"printf('%012x', {made})"
        else:
            digits = f"lpad(to_hex({made}), 12, '0')"
        own_id = f"'pay_' || {digits} || '{0:020}'"
        changes = {
            "id": own_id,
            "order_id": "'order-' || n",
            "order_key": "'order-' || n",
            "idempotency_key": "'key-' || n",
            "pg_ref": "'pg-' || n",
            "created_at": made,
            "updated_at": made,
            "moved_at": f"CASE WHEN n <= {self.paid} THEN {made} END",
            "status": f"CASE WHEN n <= {self.paid} THEN status "
            f"WHEN n <= {self.paid + FAILED} THEN 'FAILED' ELSE 'MANUAL_REVIEW' END",
        }
        self.copy("operations", f"id = '{original}'", changes)
        self.copy("history", f"operation_id = '{original}'", {"operation_id": own_id, "at": made})
        if self.kind == "PostgreSQL":
            # What autovacuum would have done by now, and would otherwise do while we measure.
            self.run("VACUUM ANALYZE")
            self.run("CHECKPOINT")

    def copy(self, table: str, rows: str, changes: dict[str, str]) -> None:
        names = self.run(
            f"SELECT name FROM pragma_table_info('{table}')"
            if self.kind == "SQLite"
            else f"SELECT column_name FROM information_schema.columns WHERE table_name = '{table}'"
        )
        values = ", ".join(changes.get(name, name) for name in names)
        self.run(f"""
            WITH RECURSIVE copies (n) AS (
                SELECT CAST({self.paid + FAILED + IN_REVIEW} AS BIGINT)
                UNION ALL SELECT n - 1 FROM copies WHERE n > 1
            ), original AS MATERIALIZED (SELECT * FROM {table} WHERE {rows})
            INSERT INTO {table} ({", ".join(names)})
            SELECT {values} FROM copies CROSS JOIN original
        """)
        self.run(f"DELETE FROM {table} WHERE {rows}")


@contextmanager
def gateway(transactions: int) -> Iterator[str]:
    """Approves any charge, and lists one for each paid copy."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            self.answer({"status": "APPROVED", "pgRef": "pg-0"})

        def do_GET(self) -> None:
            first = int(parse_qs(urlsplit(self.path).query).get("cursor", ["1"])[0])
            end = min(first + PAGE, transactions + 1)
            items = [
                {
                    "type": "CHARGE",
                    "paymentId": payment_id(number),
                    "pgRef": f"pg-{number}",
                    "amount": AMOUNT,
                    "currency": "KRW",
                    "at": rfc3339(made_at(number)),
                }
                for number in range(first, end)
            ]
            self.answer({"items": items, "nextCursor": str(end) if end <= transactions else None})

        def answer(self, body: object) -> None:
            data = json.dumps(body).encode()
            self.send_response_only(200)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def settings(database: Database, gateway_url: str) -> dict[str, str]:
    return {
        "PAYONCE__SERVER__LISTEN": "127.0.0.1:0",
        "PAYONCE__DATABASE__URL": database.url,
        "PAYONCE__AUTH__API_KEYS": API_KEY,
        "PAYONCE__AUTH__OPERATOR_KEYS": OPERATOR_KEY,
        "PAYONCE__GATEWAYS__MAIN__KIND": "generic",
        "PAYONCE__GATEWAYS__MAIN__BASE_URL": gateway_url,
    }


@contextmanager
def service(program: str, environment: dict[str, str]) -> Iterator[HTTPConnection]:
    command = [program, "serve"]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            for line in process.stderr:
                if listening := re.search(r"listening.*127\.0\.0\.1:(\d+)", line):
                    yield HTTPConnection("127.0.0.1", int(listening[1]))
                    return
                print(line, end="", file=sys.stderr)
            sys.exit("the service did not start")
        finally:
            process.terminate()


def call(connection: HTTPConnection, path: str, body: str | None = None) -> str:
    headers = {
        "Authorization": f"Bearer {OPERATOR_KEY if path.startswith('/admin') else API_KEY}",
        "Content-Type": "application/json",
        "Idempotency-Key": "key-0",
    }
    connection.request("POST" if body else "GET", path, body, headers)
    reply = connection.getresponse()
    text = reply.read().decode()
    if reply.status != 200:
        sys.exit(f"{path}: {reply.status} {text}")
    return text


# Each read, given the number of some payment, with a text that its answer must hold.
READS: dict[str, Callable[[int], tuple[str, str]]] = {
    "A payment by id": lambda n: (f"/payments/{payment_id(n)}", payment_id(n)),
    "Its history": lambda n: (f"/payments/{payment_id(n)}/history", "CREATED"),
    "Its refunds": lambda n: (f"/payments/{payment_id(n)}/refunds", "items"),
    "The list": lambda _: ("/payments", payment_id(1)),
    "`cursor`": lambda n: (f"/payments?cursor={payment_id(n)}", payment_id(n + 1)),
    "`orderId`": lambda n: (f"/payments?orderId=order-{n}", payment_id(n)),
    "`idempotencyKey`": lambda n: (f"/payments?idempotencyKey=key-{n}", payment_id(n)),
    "`pgRef`": lambda n: (f"/payments?pgRef=pg-{n}", payment_id(n)),
    "`status`, common": lambda _: ("/payments?status=PAID", payment_id(1)),
    "`status`, rare": lambda _: ("/payments?status=FAILED", "FAILED"),
    "`from` and `to`": lambda n: (
        f"/payments?from={rfc3339(made_at(n + 3600))}&to={rfc3339(made_at(n))}",
        payment_id(n + 1),
    ),
    "`/admin/review`": lambda _: ("/admin/review", "MANUAL_REVIEW"),
    "`/metrics`": lambda _: (
        "/metrics",
        f'payonce_unresolved{{status="MANUAL_REVIEW"}} {IN_REVIEW}',
    ),
    "`/admin`": lambda _: ("/admin", "main"),
}


def time_reads(services: dict[int, HTTPConnection]) -> dict[str, list[float]]:
    """Median milliseconds at each size. The sizes take turns, so other load falls on both."""
    medians = {}
    for name, read in READS.items():
        seconds: dict[int, list[float]] = {size: [] for size in services}
        for turn in range(ROUNDS):
            for size, connection in services.items():
                path, expected = read(1 + turn * (size - 100) // ROUNDS)
                started = time.perf_counter()
                text = call(connection, path)
                seconds[size].append(time.perf_counter() - started)
                if expected not in text:
                    sys.exit(f"{path} lacks {expected}: {text}")
        medians[name] = [statistics.median(samples) * 1000 for samples in seconds.values()]
    return medians


def measure_audit(program: str, environment: dict[str, str], size: int, result: str) -> str:
    window = ["--from", rfc3339(made_at(size)), "--to", rfc3339(NEWEST)]
    started = time.perf_counter()
    with tempfile.TemporaryFile() as report:
        # Through GNU time, because a child of this script would inherit its peak memory.
        command = ["/usr/bin/time", "--format=%M", program, "audit", "--json", *window]
        ended = subprocess.run(
            command, env=environment, stdout=report, stderr=subprocess.PIPE, check=False
        )
        seconds = time.perf_counter() - started
        report.seek(max(0, report.seek(0, os.SEEK_END) - 2000))
        ending = report.read().decode()
    if f'"transactions":{size}' not in ending or f'"result":"{result}"' not in ending:
        sys.exit(f"the audit did not end as expected: {ending}")
    megabytes = int(ended.stderr.split()[-1]) * 1024 / 1e6
    return f"{megabytes:.0f} MB, {seconds:.0f} s"


def measure(program: str, kind: str, large: int, all_missing: bool) -> None:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        gateway_url = stack.enter_context(gateway(large))
        environments = {}
        for size in (SMALL, large):
            print(f"Storing {size:,} payments in {kind}", file=sys.stderr)
            database = Database(kind, folder, size)
            environments[size] = settings(database, gateway_url)
            with service(program, environments[size]) as api:
                order = json.dumps({"orderId": "order-0", "amount": AMOUNT})
                original = json.loads(call(api, "/payments", order))["paymentId"]
            database.fill(original)

        services = {
            size: stack.enter_context(service(program, environment))
            for size, environment in environments.items()
        }
        print(f"\n| {kind}, ms | {SMALL:,} | {large:,} |\n|---|---:|---:|")
        for name, (with_few, with_many) in time_reads(services).items():
            print(f"| {name} | {with_few:.2f} | {with_many:.2f} |")
        clean = measure_audit(program, environments[large], large, "CLEAN")
        print(f"\nAudit of {large:,} transactions that agree: {clean}\n", flush=True)
        if all_missing:
            lost = measure_audit(program, environments[SMALL], large, "DISCREPANCIES")
            print(f"The same with all but {SMALL:,} missing here: {lost}\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("--payments", type=int, default=1_000_000, help="in the large database")
    parser.add_argument("--only", choices=["SQLite", "PostgreSQL"])
    parser.add_argument(
        "--all-missing", action="store_true", help="also audit the small database against them all"
    )
    arguments = parser.parse_args()
    if arguments.payments <= SMALL:
        parser.error(f"--payments must be more than {SMALL}")
    for kind in [arguments.only] if arguments.only else ["SQLite", "PostgreSQL"]:
        measure(arguments.program, kind, arguments.payments, arguments.all_missing)


if __name__ == "__main__":
    main()

"""A running `payonce serve`, and load for it."""

import http.client
import json
import re
import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from processes import output_of, server, unused_port

API_KEY = secrets.token_hex(24)
CONNECTIONS = 64


@dataclass
class Run:
    payments: int
    faults: int
    seconds: float
    mean_ms: float
    p99_ms: float

    @property
    def rate(self) -> float:
        return self.payments / self.seconds


@dataclass
class Service:
    port: int
    pid: int

    def load(self, seconds: int, connections: int = CONNECTIONS, expect: str = "PAID") -> Run:
        report = output_of(
            "wrk",
            "--threads=1",
            f"--connections={connections}",
            f"--duration={seconds}",
            "--timeout=20",
            f"--script={Path(__file__).with_name('pay.lua')}",
            f"http://127.0.0.1:{self.port}/payments",
            *(API_KEY, secrets.randbits(32), expect),
        )
        run = Run(**json.loads(report.splitlines()[-1]))
        if run.faults or not run.payments:
            raise SystemExit(f"Not every answer was {expect}, so there is no figure: {run}")
        return run

    def fill(self, payments: int, expect: str = "PAID") -> int:
        """Takes at least so many payments, and says how many it took."""
        taken = 0
        while taken < payments:
            taken += self.load(1, expect=expect).payments
        return taken

    def get(self, path: str) -> str:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", path, headers={"Authorization": f"Bearer {API_KEY}"})
            return connection.getresponse().read().decode()

    def metric(self, pattern: str) -> float:
        """The sum of the series whose name and labels match."""
        values = re.findall(rf"^{pattern} (\S+)$", self.get("/metrics"), re.MULTILINE)
        return sum(map(float, values))

    def has_any(self, status: str) -> bool:
        return bool(json.loads(self.get(f"/payments?status={status}&limit=1"))["items"])

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


@contextmanager
def serving(binary: Path, folder: Path, settings: dict[str, object]) -> Iterator[Service]:
    """Default settings but for these. The log is written to a file, as in production."""
    port = unused_port()
    needed = {
        "server.listen": f"127.0.0.1:{port}",
        "auth.api_keys": API_KEY,
        "gateways.main.kind": "generic",
        "gateways.main.bulkhead.max_concurrent": 4 * CONNECTIONS,
    }
    environment = {
        f"payonce.{key}".upper().replace(".", "__"): str(value)
        for key, value in (needed | settings).items()
    }
    with server([binary, "serve"], port, folder / f"{port}.log", environment) as pid:
        yield Service(port, pid)

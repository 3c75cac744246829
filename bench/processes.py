"""Starting the programs that a measurement needs, on loopback."""

import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

PATIENCE = 120


def output_of(*command: object, stdin: str | None = None) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


def unused_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def wait_until(what: str, holds: Callable[[], bool]) -> None:
    limit = time.monotonic() + PATIENCE
    while not holds():
        if time.monotonic() > limit:
            raise SystemExit(f"Gave up waiting for {what}.")
        time.sleep(0.02)


@contextmanager
def server(
    command: Sequence[object], port: int, log: Path, environment: Mapping[str, str] | None = None
) -> Iterator[int]:
    """Runs a program until the block ends. Gives its process id once it listens on `port`."""
    words = [str(word) for word in command]
    with log.open("w") as sink, subprocess.Popen(words, stderr=sink, env=environment) as process:

        def listens() -> bool:
            if process.poll() is not None:
                raise SystemExit(f"{words[0]} stopped:\n{log.read_text()}")
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            wait_until(f"{words[0]} to listen", listens)
            yield process.pid
        finally:
            process.terminate()
    log.unlink()

"""Our stream server beside Node's, and the simulator beside both.

It needs the peers that `make test-peers` installs.
"""

import asyncio
import contextlib
import gc
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from wavetank.search.catalog import select
from wavetank.search.runner import Runner
from wavetank_model.streams.history import Exchange

ROUNDS, SECONDS = 5, 2
NODE_SERVER = Path(__file__).parent.parent / ".peers/server.mjs"


@contextlib.contextmanager
def serving(*command: object) -> Iterator[int]:
    """Yields the port. The command gets a data folder as its last argument."""
    with tempfile.TemporaryDirectory() as data:
        words = [*map(str, command), data]
        with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
            try:
                assert process.stdout
                ports = (re.search(rb"127\.0\.0\.1:(\d+)", line) for line in process.stdout)
                yield int(next(filter(None, ports))[1])
            finally:
                process.kill()


async def appends_per_second(port: int, writers: int) -> float:
    """On bare sockets, since an HTTP library would take more of the two cores than the server."""
    path, done = f"/{time.monotonic_ns()}", 0

    async def requests(method: str, producer: int, until: float) -> None:
        nonlocal done
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for seq in range(1_000_000):
            body = f'{{"writer":{producer},"seq":{seq},"text":"{"x" * 60}"}}'
            writer.write(
                f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
                f"Producer-Id: {producer}\r\nProducer-Epoch: 0\r\nProducer-Seq: {seq}\r\n"
                f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
            )
            head = await reader.readuntil(b"\r\n\r\n")
            assert head[9:12] in (b"200", b"201"), head
            if b"chunked" in head:
                await reader.readuntil(b"0\r\n\r\n")
            done += 1
            if time.monotonic() > until:
                break
        writer.close()

    await requests("PUT", -1, 0)
    began = time.monotonic()
    await asyncio.gather(*(requests("POST", each, began + SECONDS) for each in range(writers)))
    return (done - 1) / (time.monotonic() - began)


def exchanges_per_cpu_second() -> float:
    runner, exchanges, began = Runner(select(["streams/producers"])[0]), 0, time.process_time()
    for seed in range(400):
        trial = runner.run_seed(seed)
        trial.digest()
        exchanges += sum(isinstance(each, Exchange) for each in trial.findings.history)
    return exchanges / (time.process_time() - began)


def main() -> None:
    gc.freeze()  # as a campaign's workers do
    rounds: dict[str, list[float]] = {}
    with (
        serving(sys.executable, "-m", "wavetank", "serve", "streams", "--port=0", "--data") as ours,
        serving("node", NODE_SERVER, 0) as node,
    ):
        for _ in range(ROUNDS):
            for name, port, writers in ("ours", ours, 16), ("node", node, 16), ("alone", node, 1):
                rounds.setdefault(name, []).append(asyncio.run(appends_per_second(port, writers)))
            rounds.setdefault("simulated", []).append(exchanges_per_cpu_second())
    ours_rate, node_rate, alone, simulated = map(statistics.median, rounds.values())
    print(f"16 writers on disk: ours {ours_rate:,.0f} a second, Node {node_rate:,.0f}")
    print(f"simulated: {simulated:,.0f} a CPU second; Node, one writer: {alone:,.0f} a second")
    print(f"ratios: {ours_rate / node_rate:.1f} and {simulated / alone:.1f}")


if __name__ == "__main__":
    main()

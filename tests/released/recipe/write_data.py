"""Has the release's implementations write their data, into `data/`. It imports the release."""

# ruff: noqa: I001 (it sorts by what exists today, and these are the release's modules)

import asyncio
import contextlib
import json
import re
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx

from wavetank.sim.network import Network
from wavetank.sim.restate.endpoint import Endpoint
from wavetank.sim.restate.invocation import Call
from wavetank.sim.restate.ingress import Ingress
from wavetank.sim.restate.server import Server
from wavetank.sim.world import World
from wavetank_impl.files import LocalFiles
from wavetank_impl.offload import Hardened, Original

JSON = {"content_type": "application/json"}
BYTES = {"content_type": "application/octet-stream"}
CLOSE = {"stream_closed": "true"}


@contextlib.contextmanager
def served(*arguments):
    """Yields a function that sends a request. The server is killed, and not stopped."""
    command = [sys.executable, "-m", "wavetank", "serve", *arguments, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as server:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", server.stdout.readline().decode())[0]
            with httpx.Client(base_url=url, trust_env=False) as client:

                def http(method, path, body=b"", **headers):
                    named = {name.replace("_", "-"): str(value) for name, value in headers.items()}
                    reply = client.request(method, path, content=body, headers=named)
                    return reply.raise_for_status()

                yield http
        finally:
            server.kill()


def producer(name, epoch, seq):
    return {"producer_id": name, "producer_epoch": epoch, "producer_seq": seq}


def write_streams():
    with served("streams", "--data", "data/streams") as http:
        http("PUT", "/orders", b'["a",{"n":9007199254740993}]', **JSON)
        cut = http("POST", "/orders", b'"b"', **JSON, **producer("shop", 0, 0))
        offset = cut.headers["stream-next-offset"]
        http("POST", "/orders", b'["c","d"]', **JSON, **producer("shop", 1, 0))
        at_cut = {"stream_forked_from": "/orders", "stream_fork_offset": offset}
        http("PUT", "/fork", **at_cut)
        http("POST", "/fork", b'"own"', **JSON)
        http("PUT", "/inside", **at_cut, stream_fork_sub_offset=1)
        http("PUT", "/held", b"kept for ", content_type="text/plain")
        http("PUT", "/heir", stream_forked_from="/held")
        http("DELETE", "/held")

        # This delete compacts the log, so all above is in a snapshot, and all below follows it.
        http("PUT", "/large", bytes(200_000), **BYTES)
        http("DELETE", "/large")

        http("POST", "/orders", b'"e"', **JSON, **producer("shop", 1, 1))
        http("POST", "/heir", b"its fork", content_type="text/plain")
        http("PUT", "/fork-of-fork", stream_forked_from="/fork")
        http("PUT", "/closed", **JSON)
        http("POST", "/closed", b'"last"', **JSON, **CLOSE, **producer("till", 0, 0))
        http("PUT", "/bytes", **BYTES)
        http("POST", "/bytes", bytes(range(256)), **BYTES, stream_seq="0005")
        http("PUT", "/again", b'"old"', **JSON)
        http("DELETE", "/again")
        http("PUT", "/again", b'"new"', **JSON)
        http("PUT", "/ttl", b'"slides"', **JSON, stream_ttl=3600)
        http("PUT", "/deadline", b'"stays"', **JSON, stream_expires_at="2200-01-01T00:00:00Z")
        soon = datetime.now(UTC) + timedelta(seconds=5)
        http("PUT", "/expired", b'"goes"', **JSON, stream_expires_at=f"{soon:%Y-%m-%dT%H:%M:%SZ}")
    Path("data/streams.json").write_text(json.dumps({"offset after b": offset}))


def write_sessions():
    base = "/tills/corner/total"
    slots = f"{base}/invocations/open/streams"
    with served("sessions", "--app", "agents.py:till", "--data", "data/sessions") as http:
        http("POST", f"{slots}/input", b"1", **JSON)
        time.sleep(1)  # so that the receipt is drawn before the place where the fork is cut
        http("POST", f"{slots}/input", b"2", **JSON, **producer("till", 0, 0))
        http("POST", f"{base}/invocations/ended/streams/input", b"5", **JSON, **CLOSE)
        http("POST", f"{base}/invocations/cancelled/streams/input", b"7", **JSON)
        time.sleep(1)
        http("DELETE", f"{base}/invocations/cancelled")
        fork = f"{base}/forks/f/invocations/open/streams/input"
        http("PUT", fork, stream_forked_from=f"{slots}/input")
        seen = http("GET", f"{slots}/$result").json()
        # Each item takes 10 ms, so the kill finds the agent with most of these still to do.
        http("POST", f"{slots}/input", json.dumps([10] * 20), **JSON, **producer("till", 0, 1))
        time.sleep(0.04)
        assert len(http("GET", f"{slots}/$result").json()) < 15
    Path("data/sessions.json").write_text(json.dumps({"seen": seen}))


def write_offload(version):
    folder = Path("data", version.__name__.lower())
    folder.mkdir()
    service = version(LocalFiles(folder), segment_size=3, keep_segments=2).virtual_object
    world = World()
    server = Server(Network(world))
    server.register(Endpoint(world, lambda: [service]))
    ingress = Ingress(server)
    lengths = {"chat": 14, "旅行 🧳": 7, "": 7, "short": 2, "reserved": 9}

    async def append_all():
        for key, length in lengths.items():
            for number in range(1, length + 1):
                await asyncio.sleep(1)
                call = Call(service.name, "append", key, json.dumps(f"m{number} é").encode(), None)
                assert (await ingress.call(call, f"append {key} {number}", 10)).status == 200
        # The last append has just reserved a segment, and its offload never runs to the end.

    world.run(append_all())
    states = {key: server.object(service.name, key).state for key in lengths}
    text = {key: {k: v.decode() for k, v in state.items()} for key, state in states.items()}
    (folder / "state.json").write_text(json.dumps(text, indent=2))


Path("data").mkdir()
write_streams()
write_sessions()
write_offload(Hardened)
write_offload(Original)

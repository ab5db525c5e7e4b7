"""Large bodies, and readers that stop reading."""

import asyncio
import contextlib
import json
import random
import socket
import sys
import tracemalloc
from pathlib import Path

import httpx
import pytest

from tests.peers.restate_server import wait_for
from tests.servers import announced, ours
from tests.support import simulated
from wavetank_impl.asgi import Refusal
from wavetank_impl.streams import StreamServer, payloads

JSON = {"content_type": "application/json"}


def random_value(chance, depth=0):
    kind = chance.randrange(4 if depth < 3 else 2)
    if kind < 2:
        return (
            "".join(chance.choices('\\\\"",[]{} é🌊\ud83c', k=chance.randrange(6))) if kind else 12
        )
    values = [random_value(chance, depth + 1) for _ in range(chance.randrange(3))]
    return values if kind == 2 else {f'"{number}\\': each for number, each in enumerate(values)}


@pytest.mark.parametrize("window_bytes", [2, 3, 7, 1_000])
def test_messages_are_cut_alike_wherever_a_window_ends(monkeypatch, window_bytes):
    monkeypatch.setattr(payloads, "WINDOW_BYTES", window_bytes)
    chance = random.Random(0)
    for _ in range(100):
        texts = (json.dumps(random_value(chance), ensure_ascii=False) for _ in range(5))
        messages = [text.encode(errors="backslashreplace") for text in texts]
        spaced = (chance.choice([b"", b" ", b"\r\n\t"]).join([b"", m, b""]) for m in messages)
        chunk = payloads.as_chunk(b" [%b] " % b",".join(spaced))
        assert chunk == b",".join(messages)
        for wanted in range(7):
            first = messages[:wanted]
            assert payloads.first_messages(chunk, wanted) == (len(first), len(b",".join(first)))
        with pytest.raises(Refusal, match="not one JSON value"):
            payloads.as_chunk(b"[%b" % chunk)


def test_a_large_body_is_refused_for_the_same_causes_in_the_same_order(serve):
    http, broken = serve(), b"[" + b"1," * 200_000
    assert http("POST", "/s", broken, **JSON).status_code == 404
    assert http("PUT", "/s", broken, **JSON).status_code == 400
    assert http("PUT", "/s", broken + b" 2]", stream_closed="true", **JSON).status_code == 201
    assert http("POST", "/s", broken, **JSON).status_code == 409
    assert http("PUT", "/fork", broken, stream_forked_from="/s").status_code == 400
    assert http("GET", "/s").content == broken + b"2]"


def call(server, method, path, body=b"", query=b"", on_piece=None):
    """Returns the status. The client never hangs up."""
    pieces = [body[at : at + 65_536] for at in range(0, len(body) or 1, 65_536)][::-1]
    headers, statuses = [(b"content-type", b"application/json")], []
    scope = {"method": method, "path": path, "query_string": query, "headers": headers}

    async def receive():
        if not pieces:
            await asyncio.Future()
        await asyncio.sleep(0)
        return {"type": "http.request", "body": pieces.pop(), "more_body": bool(pieces)}

    async def send(message):
        statuses.append(message.get("status"))
        if on_piece and message.get("body"):
            await on_piece()

    async def exchange():
        await server(scope | {"type": "http"}, receive, send)
        return statuses[0]

    return asyncio.ensure_future(exchange())


@contextlib.contextmanager
def peak_below(most_bytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < most_bytes
    finally:
        tracemalloc.stop()


def test_many_small_messages_take_little_memory_and_let_other_streams_go_on():
    async def main():
        server, body = StreamServer(), b"[" + b"11," * 1_000_000 + b"1]"
        await call(server, "PUT", "/other")
        large, others = call(server, "PUT", "/large", body), 0
        with peak_below(3 * len(body)):
            while not large.done():
                others += await call(server, "POST", "/other", b"1") == 204
        assert (await large, others > 40) == (201, True)

    asyncio.run(main())


def test_large_bodies_take_turns_in_memory():
    async def main():
        server, body = StreamServer(), b'"%b"' % (b"x" * 3_000_000)
        posts = [call(server, "POST", "/missing", body) for _ in range(10)]
        with peak_below(5 * len(body)):
            assert await asyncio.gather(*posts) == [404] * 10

    asyncio.run(main())


@pytest.mark.parametrize("query", [b"offset=-1", b"offset=-1&live=sse"])
def test_a_reader_that_stalls_holds_a_piece_and_not_its_page(query):
    async def main():
        server, stalled = StreamServer(), asyncio.Queue()
        await call(server, "PUT", "/s", b'"%b"' % (b"x" * 2_000_000))

        async def stall():
            stalled.put_nowait(None)
            await asyncio.Future()

        with peak_below(20 * 200_000):
            readers = [call(server, "GET", "/s", query=query, on_piece=stall) for _ in range(20)]
            for _ in readers:
                await stalled.get()

    asyncio.run(main())


def test_sigterm_ends_it_cleanly_whatever_its_clients_do(tmp_path):
    with ours(tmp_path, "streams", "--data", tmp_path / "data") as server:
        url, requests = httpx.URL(server.url), contextlib.ExitStack()

        def send(text):
            connection = requests.enter_context(socket.socket())
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4_096)
            connection.connect((url.host, url.port))
            connection.sendall(text.replace("\n", " HTTP/1.1\r\nHost: x\r\n", 1).encode())
            return connection.makefile("rb")

        httpx.put(f"{url}/large", content=bytes(12_000_000), timeout=60).raise_for_status()
        httpx.put(f"{url}/idle").raise_for_status()
        with requests:
            poll = requests.enter_context(send("GET /idle?offset=now&live=long-poll\n\r\n"))
            requests.enter_context(send("POST /idle\nContent-Length: 9\r\n\r\nhalf"))
            for target in "/large", "/large?offset=-1&live=sse", "/idle?offset=-1&live=sse":
                answer = requests.enter_context(send(f"GET {target}\n\r\n"))
                assert answer.readline().startswith(b"HTTP/1.1 200")
            server.process.terminate()
            assert server.process.wait(60) == 0
            assert poll.readline().startswith(b"HTTP/1.1 204")
            assert answer.read().endswith(b"\r\n0\r\n\r\n")
    assert (tmp_path / "ours.log").read_text().count("\n") == 1


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux drops such a reader")
def test_a_reader_that_takes_nothing_is_dropped_in_silence(tmp_path):
    impatient = "from wavetank.cli import listening, main; listening._STALLED_MS = 500; main()"
    command = [sys.executable, "-c", impatient, "serve", "streams", "--port", 0]
    with announced(command, log := tmp_path / "log") as server, socket.socket() as reader:
        url = httpx.URL(server.url)
        httpx.put(f"{url}/large", content=bytes(12_000_000), timeout=60).raise_for_status()
        reader.connect((url.host, url.port))
        reader.sendall(b"GET /large HTTP/1.1\r\nHost: x\r\n\r\n")
        assert reader.recv(12) == b"HTTP/1.1 200"
        servers_end = f":{url.port:04X} 0100007F:{reader.getsockname()[1]:04X} "
        wait_for(lambda: servers_end not in Path("/proc/net/tcp").read_text(), "the drop")
        server.process.terminate()
        assert server.process.wait(60) == 0
    assert log.read_text().count("\n") == 1


@simulated
async def test_the_loop_rests_while_it_parses_a_large_body_so_that_threads_get_a_turn():
    loop = asyncio.get_running_loop()
    await payloads.as_chunk_in_turns(b"[%b1]" % (b"1," * 10_000))
    assert loop.time() == 0
    await payloads.as_chunk_in_turns(b"[%b1]" % (b"1," * 300_000))
    assert loop.time() > 0

"""The proxy, between its own client and a server that sends given bytes."""

import asyncio
import contextlib
from random import Random
from types import SimpleNamespace

import h11
import pytest

from tests.support import free_port
from wavetank.search.live.choices import RoundChooser, Untried
from wavetank.sim.choices import Chooser
from wavetank.sim.faults import DROP, PARTITION, Fault
from wavetank.sim.trace import current_topic
from wavetank.systems.live.link import Link
from wavetank.systems.live.proxy import Proxy
from wavetank.systems.live.stage import RealStage
from wavetank.systems.live.wire import Upstream, Wire

OK = b"HTTP/1.1 200 OK\r\ncontent-length: 5\r\n\r\nhello"
CHUNKED = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"
UNTIL_CLOSE = b"HTTP/1.0 200 OK\r\n\r\nhello"


@contextlib.asynccontextmanager
async def proxied(*reply, script=()):
    """The server sends each piece of `reply`, or waits for it if it is an event."""
    seen, copies = [], []

    async def serve(reader, writer):
        with contextlib.closing(wire := Wire(h11.SERVER, reader, writer)):
            head = await wire.receive()
            seen.append((dict(head.headers), await wire.receive_request_body()))
            for piece in reply:
                if isinstance(piece, asyncio.Event):
                    await piece.wait()
                else:
                    writer.write(piece)

    current_topic.set("append m1")
    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server, asyncio.timeout(60):
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/s"
        async with Proxy(Upstream(url, {"Authorization": "Bearer hunter2"})) as proxy:
            link = Link(RealStage(Chooser(script=script), 0), proxy, None, copies.append)
            yield SimpleNamespace(url=url, link=link, proxy=proxy, seen=seen, copies=copies)


async def ask(rig, method="POST"):
    response = await rig.link.send(method, rig.url, {}, b"data" if method == "POST" else b"")
    body = b""
    with contextlib.suppress(ConnectionError):
        while piece := await response.read():
            body += piece
        await response.aclose()
        return response.status, body
    await response.aclose()
    return response.status, body + b" (broken)"


@pytest.mark.parametrize(
    ("method", "reply", "answer"),
    [
        ("POST", OK, (200, b"hello")),
        ("GET", CHUNKED + b"2;x=y\r\nhe\r\n3\r\nllo\r\n0\r\nsum: 1\r\n\r\n", (200, b"hello")),
        ("GET", CHUNKED + b"2\r\nhe\r\n", (200, b"he (broken)")),
        ("GET", UNTIL_CLOSE, (200, b"hello")),
        ("HEAD", OK.removesuffix(b"hello"), (200, b"")),
        ("HEAD", CHUNKED, (200, b"")),
        ("POST", b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\n\r\n" + OK, (200, b"hello")),
        ("POST", b"HTTP/1.1 204 No Content\r\n\r\n", (204, b"")),
        ("POST", b"HTTP/1.1 599 Odd\r\ncontent-length: 0\r\n\r\n", (599, b"")),
    ],
)
def test_a_reply_is_framed_as_the_server_meant_it(method, reply, answer):
    async def main():
        async with proxied(reply) as rig:
            assert await ask(rig, method) == answer

    asyncio.run(main())


def test_an_event_stream_is_passed_on_as_it_comes():
    async def main():
        more = asyncio.Event()
        async with proxied(CHUNKED + b"1\r\na\r\n", more, b"1\r\nb\r\n0\r\n\r\n") as rig:
            response = await rig.link.send("GET", rig.url, {}, b"")
            assert await response.read() == b"a"
            more.set()
            assert [await response.read(), await response.read()] == [b"b", b""]

    asyncio.run(main())


def test_a_chunked_request_arrives_whole():
    async def main():
        async with proxied(OK) as rig:
            headers = {"transfer-encoding": "chunked", "expect": "100-continue"}
            await (await rig.link.send("POST", rig.url, headers, b"data")).aclose()
            [(headers, body)] = rig.seen
        assert (body, headers[b"content-length"]) == (b"data", b"4")
        assert not headers.keys() & {b"transfer-encoding", b"expect"}

    asyncio.run(main())


def test_only_a_server_that_was_not_reached_counts_as_refusing():
    async def main():
        async with proxied(b"not HTTP\r\n\r\n") as rig:
            with pytest.raises(ConnectionError) as broken:
                await ask(rig)
            assert broken.type is ConnectionError
            rig.proxy.upstream = Upstream(f"http://127.0.0.1:{free_port()}", {})
            with pytest.raises(ConnectionRefusedError):
                await ask(rig)

    asyncio.run(main())


@pytest.mark.parametrize("ticket", [b"", b"x-wavetank-ticket: 1\r\n"])
def test_only_our_client_gets_the_credentials(ticket):
    async def main():
        async with proxied(OK) as rig:
            port = int(rig.proxy.url.rpartition(":")[2])
            reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(b"GET /s HTTP/1.1\r\nhost: a\r\n%s\r\n" % ticket)
            assert (await reader.read(), rig.seen) == (b"", [])
            writer.close()
            await ask(rig)
            [(headers, _)] = rig.seen
        assert headers[b"authorization"] == b"Bearer hunter2"
        assert b"x-wavetank-ticket" not in headers

    asyncio.run(main())


@pytest.mark.parametrize(
    ("fault", "answer", "arrivals"),
    [
        (Fault("drop", "append m1: request"), None, 0),
        (Fault("drop", "append m1: reply"), None, 1),
        (Fault("delay", "append m1: request", amount=2), (200, b"hello"), 1),
        (Fault("delay", "append m1: request", amount=3), None, 1),
        (Fault("duplicate", "append m1: request", amount=1), (200, b"hello"), 2),
        (Fault("cut", "append m1: body", amount=2), (200, b"he (broken)"), 1),
    ],
)
def test_the_chooser_decides_each_fault_at_its_site(fault, answer, arrivals):
    async def main():
        async with proxied(UNTIL_CLOSE, script=[fault]) as rig:
            got = None
            with contextlib.suppress(ConnectionError):
                got = await ask(rig)
            await rig.link.stage.wait_until(lambda: not rig.link.held)
        assert (got, len(rig.seen), rig.link.stage.fired) == (answer, arrivals, [fault])
        assert len(rig.copies) == (fault.kind == "duplicate")

    asyncio.run(main())


def test_a_kind_with_any_rate_strikes_once_in_the_first_rounds():
    rates = {"drop": 1e-12}
    untried = Untried(rates)
    choosers = [RoundChooser(rates, Random(seed), 0, untried) for seed in range(3)]
    chosen = [chooser.choose((DROP,), "site") for _ in range(10) for chooser in choosers]
    assert [fault.kind for fault in chosen if fault] == ["drop"]


def test_no_round_goes_without_held_streams():
    choosers = [RoundChooser({"partition": 1}, Random(seed), 0, Untried({})) for seed in range(30)]
    assert all(chooser.choose((PARTITION,), "site", weight=2) for chooser in choosers)

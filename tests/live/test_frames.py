"""The frame proxy, between a mock of Restate and a mock endpoint."""

import asyncio
import contextlib
from types import SimpleNamespace

import pytest

from wavetank.sim.choices import Chooser
from wavetank.sim.faults import Fault
from wavetank.systems.live.attempt import STEP_HEADER, Claim
from wavetank.systems.live.frames import FrameProxy
from wavetank.systems.live.http2 import Connection
from wavetank.systems.live.server import ENDPOINT
from wavetank.systems.live.stage import RealStage, cancel_all
from wavetank.systems.restate import wire
from wavetank.systems.restate.wire import Type

SET = wire.encode(Type.SET, key=b"k").data
END = wire.encode(Type.END).data
RESULT = wire.encode(wire.result_type(Type.GET_LAZY), completion_id=1).data
ANSWER = SET + SET + END


def opening(key="chat", step="append m7"):
    headers = [{"key": STEP_HEADER, "value": step}] if step else []
    return wire.encode(Type.START, key=key).data + wire.encode(Type.INPUT, headers=headers).data


async def drain(stream):
    """All that arrives, and whether the stream then ended cleanly."""
    data = b""
    with contextlib.suppress(ConnectionError):
        while more := await stream.read():
            data += more
        return data, True
    return data, False


@contextlib.asynccontextmanager
async def proxied(*script, answer=ANSWER, owned=None):
    """The endpoint sends its whole answer at once, and ends when the server has."""
    tasks, connections, received, looks = set(), [], asyncio.Queue(), []

    async def respond(stream):
        stream.send_headers([(b":status", b"200")])
        await stream.write(answer)
        received.put_nowait((dict(stream.headers), *await drain(stream)))
        stream.end()

    def run(*ends):
        connections.append(connection := Connection(*ends))
        tasks.add(asyncio.create_task(connection.run()))
        return connection

    def accept(reader, writer):
        run(reader, writer, lambda stream: tasks.add(asyncio.create_task(respond(stream))))

    async def invoke(data, handler=b"append", ends=True):
        headers = [(b":method", b"POST"), (b":scheme", b"http"), (b":authority", b"proxy")]
        headers += [(b":path", b"/invoke/Chat/" + handler)]
        stream = server.request([*headers, (b"content-type", wire.CONTENT_TYPE.encode())])
        await stream.write(data)
        if ends:
            stream.end()
        return stream

    async with await asyncio.start_server(accept, "127.0.0.1", 0) as endpoint, asyncio.timeout(60):
        address = f"127.0.0.1:{endpoint.sockets[0].getsockname()[1]}"
        async with FrameProxy(f"http://{address}", owned) as proxy:
            stage = RealStage(Chooser(script=script), 0)
            proxy.claims["chat"] = Claim(stage, lambda: looks.append(len(stage.events)))
            server = run(*await asyncio.open_connection(*proxy.url[7:].split(":")))
            try:
                yield SimpleNamespace(**locals())
            finally:
                await cancel_all(tasks)


def story(rig):
    return [f"{event.topic}: {event.text}" for event in rig.stage.events]


@pytest.mark.parametrize(
    "request_body",
    [opening() + RESULT, opening("another"), opening() + RESULT[:5], b"\0\0\0", SET + SET, b""],
    ids=["claimed", "not claimed", "half a frame", "half a header", "no start", "empty"],
)
def test_with_no_fault_every_byte_passes(request_body):
    async def main():
        async with proxied() as rig:
            assert await drain(await rig.invoke(request_body)) == (ANSWER, True)
            headers, *arrived = await rig.received.get()
        assert (arrived, headers[b":authority"]) == ([request_body, True], rig.address.encode())

    asyncio.run(main())


def test_frames_larger_than_a_window_pass_in_both_directions():
    large = wire.encode(Type.SET, key=bytes(300_000)).data

    async def main():
        async with proxied(answer=large + END) as rig:
            assert await drain(await rig.invoke(opening() + large)) == (large + END, True)
            assert (await rig.received.get())[1] == opening() + large

    asyncio.run(main())


def test_a_hold_parts_two_sets_and_stops_no_other_stream():
    async def main():
        async with proxied(Fault("partition", "append m7: set", nth=2, amount=600_000)) as rig:
            held = await rig.invoke(opening())
            assert await held.read() == SET
            assert await drain(await rig.invoke(opening(step="append m8"))) == (ANSWER, True)
            held.close()
            assert await drain(held) == (b"", False)
        assert story(rig) == ["append m7: holds the stream for 600.0 s between two sets"]
        assert len(rig.looks) == 1

    asyncio.run(main())


@pytest.mark.parametrize(
    ("site", "told"),
    [
        ("input", "between the start and the input"),
        ("result", "between the input and a result"),
        ("set", "between the input and a set"),
        ("end", "between a set and the end"),
    ],
)
def test_after_a_hold_the_rest_arrives(site, told):
    async def main():
        async with proxied(Fault("partition", f"append m7: {site}", amount=1)) as rig:
            assert await drain(await rig.invoke(opening() + RESULT)) == (ANSWER, True)
            assert (await rig.received.get())[1:] == (opening() + RESULT, True)
        assert story(rig) == [f"append m7: holds the stream for 1 ms {told}"]

    asyncio.run(main())


def test_a_cut_lets_the_first_set_through_and_resets_both_ends():
    async def main():
        async with proxied(Fault("disconnect", "applyOffload: set", nth=2)) as rig:
            stream = await rig.invoke(opening(step=""), b"applyOffload", ends=False)
            assert await drain(stream) == (SET, False)
            assert (await rig.received.get())[2] is False
            assert await drain(await rig.invoke(opening())) == (ANSWER, True)
        assert story(rig) == ["applyOffload: cuts the stream between two sets"]

    asyncio.run(main())


def test_a_cut_towards_the_endpoint_keeps_the_frame_from_it():
    async def main():
        async with proxied(Fault("disconnect", "append m7: result")) as rig:
            await rig.invoke(opening() + RESULT, ends=False)
            assert (await rig.received.get())[1:] == (opening(), False)

    asyncio.run(main())


def test_no_fault_strikes_a_key_that_no_round_has_claimed():
    async def main():
        async with proxied(Fault("disconnect", "*")) as rig:
            assert await drain(await rig.invoke(opening("a user's"))) == (ANSWER, True)
        assert rig.stage.fired == []

    asyncio.run(main())


def test_the_frames_after_a_kill_die_with_the_endpoint():
    struck = []
    owned = SimpleNamespace(menu=(ENDPOINT.crash,), is_rested=True)
    owned.until_steady = lambda: asyncio.sleep(0)
    owned.strike = lambda fault, where: struck.append((fault.kind, where))

    async def main():
        async with proxied(Fault("endpoint-crash", "append m7: writing"), owned=owned) as rig:
            assert await drain(await rig.invoke(opening())) == (SET, False)

    asyncio.run(main())
    assert struck == [("endpoint-crash", ", between two sets of append m7")]


def test_an_endpoint_that_leaves_resets_its_streams_and_is_reached_again():
    async def main():
        async with proxied(answer=SET) as rig:
            stream = await rig.invoke(opening(), ends=False)
            assert await stream.read() == SET
            rig.connections[-1].close()
            assert await drain(stream) == (b"", False)
            assert await drain(await rig.invoke(opening())) == (SET, True)

    asyncio.run(main())


def test_an_endpoint_that_is_down_resets_the_stream():
    async def main():
        async with proxied() as rig:
            rig.endpoint.close()
            assert await drain(await rig.invoke(opening())) == (b"", False)

    asyncio.run(main())

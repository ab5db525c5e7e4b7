import asyncio

import pytest

from tests.support import scripted_world
from wavetank.sim.asgi import AsgiServer
from wavetank.sim.faults import Fault
from wavetank.sim.http import Http
from wavetank.sim.network import Network
from wavetank.sim.trace import current_topic


def exchange(*script, streamed=False, then=lambda server: None):
    """What the client got, and what the application saw."""
    world, seen = scripted_world(*script), []

    async def app(scope, receive, send):
        assert scope["type"] == "http"
        seen.append((await receive())["body"])
        headers = [(b"Content-Type", b"text/event-stream")] * streamed
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": b"abcdef", "more_body": streamed})
        seen.append((await receive())["type"])

    http = Http(Network(world))
    http.serve("test", server := AsgiServer(world, "server", lambda: app))

    async def main():
        current_topic.set("call")
        got = []
        try:
            async with asyncio.timeout(5):
                response = await http.send("POST", "http://test/", {}, b"hello")
                while piece := await response.read():
                    got.append(piece)
                    then(server)
        except (ConnectionError, TimeoutError) as error:
            got.append(type(error))
        await asyncio.sleep(20)
        return got

    return world.run(main()), seen


@pytest.mark.parametrize(
    ("script", "got", "calls"),
    [
        ([], [b"abcdef"], 1),
        ([("drop", "call: request")], [TimeoutError], 0),
        ([("drop", "call: reply")], [TimeoutError], 1),
        ([("disconnect", "call: reply")], [ConnectionError], 1),
        ([("duplicate", "call: request", 1, 10_000)], [b"abcdef"], 2),
        ([("cut", "call: body", 1, 2)], [b"ab", ConnectionError], 1),
        ([("rechunk", "call: body", 1, 2)], [b"ab", b"cdef"], 1),
        ([("early-end", "call: body", 1, 2)], [b"abcdef"], 1),  # its framing would give it away
    ],
)
def test_faults(script, got, calls):
    assert exchange(*script) == (got, [b"hello", "http.disconnect"] * calls)


def test_a_streamed_body_can_end_early_and_cleanly():
    assert exchange(("early-end", "call: body", 1, 2), streamed=True)[0] == [b"ab"]


def test_a_crash_breaks_open_connections():
    def crash(server):
        server.process.crash(Fault("server-crash", ""), "")

    assert exchange(streamed=True, then=crash) == ([b"abcdef", ConnectionError], [b"hello"])

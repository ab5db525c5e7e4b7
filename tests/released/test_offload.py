"""The handlers carry on from the state and the archive that the release's handlers wrote."""

import asyncio
import json

import pytest

from wavetank.sim.network import Network
from wavetank.sim.world import World
from wavetank.systems.restate.endpoint import Endpoint
from wavetank.systems.restate.ingress import Ingress
from wavetank.systems.restate.invocation import Call
from wavetank.systems.restate.server import Server
from wavetank_impl.files import LocalFiles
from wavetank_impl.offload import Hardened, Original, read_conversation

LENGTHS = {"chat": 14, "旅行 🧳": 7, "": 7, "short": 2, "reserved": 9}


def views_after(service, key, state, calls):
    """Makes the calls on a simulated Restate that has this state, and returns each view."""
    world = World()
    server = Server(Network(world))
    Endpoint(world, lambda: [service], server.register)
    server.object(service.name, key).state.update({k: v.encode() for k, v in state.items()})
    ingress = Ingress(server)

    async def make_calls():
        views = []
        for number, (handler, body) in enumerate(calls):
            call = Call(service.name, handler, key, body, None)
            reply = await ingress.call(call, f"call {number}", 60)
            assert reply.status == 200, reply
            if handler == "history":
                views.append(json.loads(reply.body))
            await asyncio.sleep(1)  # for an offload to finish
        return views

    return world.run(make_calls())


@pytest.mark.parametrize(
    ("writer", "version"), [("hardened", Hardened), ("original", Hardened), ("original", Original)]
)
@pytest.mark.parametrize(("key", "length"), LENGTHS.items(), ids=list(map(ascii, LENGTHS)))
def test_a_conversation_is_whole_and_goes_on(project, writer, version, key, length):
    folder = project / "data" / writer
    state = json.loads((folder / "state.json").read_bytes())[key]
    files = LocalFiles(folder)
    service = version(files, segment_size=3, keep_segments=2).virtual_object
    stored = [f"m{number} é" for number in range(1, length + 1)]
    added = [f"new {number}" for number in range(7)]
    appends = [("append", json.dumps(message).encode()) for message in added]

    before, after = views_after(service, key, state, [("history", b""), *appends, ("history", b"")])

    assert asyncio.run(read_conversation(before, files)) == stored
    assert asyncio.run(read_conversation(after, files)) == stored + added
    # `Original` never starts an offload again, so the one that was under way stays reserved.
    if (version, key) != (Original, "reserved"):
        assert len(after["recent"]) < 2 * 3

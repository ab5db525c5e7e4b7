"""`Hardened` writes a segment once, and again only when its offload has really ended."""

import asyncio
import json
from collections import Counter

import pytest

from wavetank.sim.network import Network
from wavetank.sim.object_store import ObjectStore
from wavetank.sim.world import World
from wavetank.systems.restate.endpoint import Endpoint
from wavetank.systems.restate.ingress import Ingress
from wavetank.systems.restate.invocation import Call
from wavetank.systems.restate.server import Server
from wavetank_impl.offload import Hardened, Original, read_conversation
from wavetank_impl.offload.state import META_KEY, OBJECT_NAME


class Store(ObjectStore):
    """Counts the puts that land, by segment."""

    def __init__(self, world):
        super().__init__(world)
        self.puts, self.seconds, self.refuses = Counter(), 0, ()

    async def put(self, path, data):
        segment = int(path[-17:-5])
        await asyncio.sleep(self.seconds)
        if segment in self.refuses:
            raise ConnectionError("503")
        await super().put(path, data)
        self.puts[segment] += 1


class Chat:
    """One conversation, with segments of two messages. Only the open one stays in state."""

    def __init__(self):
        self.world, self.sent = World(), []
        self.store, self.server = Store(self.world), Server(Network(self.world))
        self.ingress = Ingress(self.server)
        self.state = self.server.object(OBJECT_NAME, "chat").state

    async def deploy(self, version):
        service = version(self.store, segment_size=2, keep_segments=1).virtual_object
        Endpoint(self.world, lambda: [service], self.server.register)
        await asyncio.sleep(1)

    async def call(self, handler, body=b""):
        return await self.ingress.call(Call(OBJECT_NAME, handler, "chat", body), handler, 60)

    async def append(self, count):
        """All at once."""
        messages = [f"m{len(self.sent) + number}" for number in range(count)]
        self.sent += messages
        await asyncio.gather(*(self.call("append", json.dumps(m).encode()) for m in messages))

    def running(self, handler):
        return [each for each in self.server.unfinished.values() if each.call.handler == handler]

    async def settle(self):
        assert await self.world.wait_until(lambda: not self.server.unfinished, 20_000)

    async def assert_all_archived(self):
        await self.settle()
        view = json.loads((await self.call("history")).body)
        assert view["recent"] == []
        assert sorted(await read_conversation(view, self.store)) == sorted(self.sent)


@pytest.fixture
def chat():
    return Chat()


@pytest.mark.parametrize("seconds", [0, 50])
def test_a_burst_writes_each_segment_once_however_slow_the_archive(chat, seconds):
    async def main():
        await chat.deploy(Hardened)
        chat.store.seconds = seconds
        for _ in range(3):
            await chat.append(20)
        await chat.assert_all_archived()

    chat.world.run(main())
    assert chat.store.puts == dict.fromkeys(range(30), 1)


@pytest.mark.parametrize("how", ["kill", "cancel"])
@pytest.mark.parametrize(("before", "after"), [(20, 0), (0, 20)], ids=["watched", "unwatched"])
def test_an_offload_that_is_ended_starts_again_once(chat, how, before, after):
    async def main():
        await chat.deploy(Hardened)
        chat.store.seconds = 5
        await chat.append(2 + before)
        await asyncio.sleep(1)
        [offload] = chat.running("offloadPrefix")
        getattr(chat.server, how)(offload)
        await chat.append(after)
        await chat.assert_all_archived()

    chat.world.run(main())
    assert chat.store.puts.pop(0) <= 2  # the put that was under way may land
    assert chat.store.puts == dict.fromkeys(range(1, 11), 1)


def test_an_outage_that_outlasts_every_retry_needs_no_operator(chat):
    async def main():
        await chat.deploy(Hardened)
        chat.store.refuses = [0]
        await chat.append(2)
        await chat.settle()
        chat.store.refuses = []
        await chat.append(2)
        await chat.assert_all_archived()

    chat.world.run(main())


def test_a_retry_of_a_backlog_goes_on_from_where_it_stopped(chat):
    async def main():
        await chat.deploy(Hardened)
        chat.store.refuses = [5]
        await chat.append(20)
        await asyncio.sleep(30)
        assert sorted(chat.store.puts) == [0, 1, 2, 3, 4]
        chat.store.refuses = []
        await chat.assert_all_archived()

    chat.world.run(main())
    assert chat.store.puts == dict.fromkeys(range(10), 1)


def test_a_reservation_with_no_key_is_started_by_the_next_rollover(chat):
    reserved = {"firstSegment": 0, "lastSegment": 0}
    meta = {"messageSequence": 2, "headSegment": 0, "tailSegment": 1, "tailStart": 2}
    chat.state[META_KEY] = json.dumps(meta | {"offload": reserved}).encode()
    chat.state["history/segment/0"] = b'{"messages": ["m0", "m1"]}'
    chat.sent = ["m0", "m1"]

    async def main():
        await chat.deploy(Hardened)
        await chat.append(20)
        await chat.assert_all_archived()

    chat.world.run(main())
    assert chat.store.puts == dict.fromkeys(range(11), 1)


async def upgrade(chat):
    await chat.deploy(Original)
    for _ in range(3):
        await chat.append(2)
        await chat.settle()
    chat.store.puts.clear()
    await chat.deploy(Hardened)


def test_readers_share_one_takeover(chat):
    async def main():
        await upgrade(chat)
        replies = await asyncio.gather(*(chat.call("history") for _ in range(20)))
        assert {json.loads(reply.body)["archive"]["messageCount"] for reply in replies} == {6}

    chat.world.run(main())
    assert chat.store.puts == dict.fromkeys(range(3), 1)


def test_a_takeover_that_failed_is_tried_again_once_the_file_is_back(chat):
    async def main():
        await upgrade(chat)
        whole = chat.store.save()
        chat.store.restore({})
        assert b"000000000000.json is missing" in (await chat.call("history")).body
        chat.store.restore(whole)
        await chat.assert_all_archived()

    chat.world.run(main())

"""The offload handlers, as `wavetank serve` serves them, on a real Restate server."""

import asyncio
import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.peers.restate_server import restate_server, wait_for
from tests.servers import ours
from wavetank.sim.disk import Disk
from wavetank.sim.network import Network
from wavetank.sim.world import World
from wavetank.systems.restate.endpoint import Endpoint
from wavetank.systems.restate.ingress import Ingress
from wavetank.systems.restate.invocation import Call
from wavetank.systems.restate.server import Server
from wavetank_impl.files import LocalFiles
from wavetank_impl.offload import Hardened, Original, read_conversation
from wavetank_impl.offload.archive import ROOT
from wavetank_impl.offload.state import META_KEY, OBJECT_NAME

pytestmark = pytest.mark.peers

KEY = "archive-listing-demo"
DIRECTORY = ".history-archive/conversation-history/YXJjaGl2ZS1saXN0aW5nLWRlbW8"
MESSAGES = [f"message {number}" for number in range(1, 1282)]


class Real:
    """One conversation on the real server."""

    def __init__(self, server, folder):
        self.server, self.folder = server, folder

    @contextlib.contextmanager
    def serving(self, handlers, *options):
        options = "--handlers", handlers, "--data", self.folder, *options
        with ours(self.folder, "offload", *options) as endpoint:
            self.server.register(endpoint.url)
            yield

    def call(self, handler, argument=None):
        answer = self.server.ingress.post(f"/{OBJECT_NAME}/{KEY}/{handler}", json=argument)
        assert answer.is_success, answer.text
        return json.loads(answer.content or "null")

    def append(self, messages):
        """Appends in order, and waits for the offloads that follow."""
        for message in messages:
            self.call("append", message)
        wait_for(
            lambda: self.state()[META_KEY]["offload"] is None and self.server.is_idle(),
            "the offloads to end",
        )

    def state(self):
        rows = self.server.query(f"SELECT key, value_utf8 FROM state WHERE service_key = '{KEY}'")
        return {row["key"]: json.loads(row["value_utf8"]) for row in rows}

    def files(self):
        return {path.name: path.read_bytes() for path in (self.folder / DIRECTORY).iterdir()}

    def read(self):
        return asyncio.run(read_conversation(self.call("history"), LocalFiles(self.folder)))


@pytest.fixture
def real(tmp_path):
    with restate_server(tmp_path) as server:
        yield Real(server, tmp_path)


def simulate(version):
    """The view, the state and the files that the published example leaves in the simulator."""
    world = World()
    disk, server = Disk(world), Server(Network(world))
    Endpoint(world, lambda: [version(disk).virtual_object], server.register)
    ingress = Ingress(server)

    async def main():
        for message in MESSAGES:
            call = Call(OBJECT_NAME, "append", KEY, json.dumps(message).encode())
            assert (await ingress.call(call, message, 60)).status == 200
        await asyncio.sleep(60)
        return await ingress.call(Call(OBJECT_NAME, "history", KEY, b""), "history", 60)

    view = json.loads(world.run(main()).body)
    state = server.object(OBJECT_NAME, KEY).state
    files = {name: disk.peek(f"{DIRECTORY}/{name}") for name in disk.peek_names(DIRECTORY)}
    return view, {name: json.loads(value) for name, value in state.items()}, files


@pytest.mark.parametrize(("name", "version"), [("original", Original), ("hardened", Hardened)])
def test_the_published_example(real, name, version):
    with real.serving(name):
        real.append(MESSAGES)
        view, state, files = real.call("history"), real.state(), real.files()
        assert real.read() == MESSAGES
    assert view["archive"] == {"directory": DIRECTORY, "messageCount": 384}
    assert view["recent"] == MESSAGES[384:]
    assert sorted(files) == ["000000000000.json", "000000000001.json", "000000000002.json"]
    assert (state[META_KEY]["headSegment"], state[META_KEY]["tailSegment"]) == (3, 10)
    assert (view, state, files) == simulate(version)


def test_hardened_takes_over_from_original(real):
    sizes = "--set", "segment_size=4", "--set", "keep_segments=2"
    with real.serving("original", *sizes):
        real.append(MESSAGES[:22])
    cold = real.files()
    assert cold
    assert "tailStart" not in real.state()[META_KEY]

    with real.serving("hardened", *sizes):
        assert real.read() == MESSAGES[:22]
        assert real.state()[META_KEY]["tailStart"] == 20
        real.append(MESSAGES[22:41])
        assert real.read() == MESSAGES[:41]
    assert real.state()[META_KEY]["headSegment"] == len(real.files()) == 9
    assert cold.items() < real.files().items()


def test_a_burst_writes_each_segment_once_and_outlives_a_killed_offload(real):
    def burst(messages):
        with ThreadPoolExecutor(20) as writers:
            list(writers.map(lambda message: real.call("append", message), messages))

    with real.serving("hardened", "--set", "segment_size=2", "--set", "keep_segments=1"):
        (real.folder / ROOT).touch()  # no directory can be made, so the offload keeps failing
        burst(MESSAGES[:20])
        [offload] = real.server.query(
            "SELECT id FROM sys_invocation WHERE target_handler_name = 'offloadPrefix'"
        )
        assert real.server.admin.patch(f"/invocations/{offload['id']}/kill").is_success
        (real.folder / ROOT).unlink()
        burst(MESSAGES[20:80])
        real.append([])
        assert sorted(real.read()) == sorted(MESSAGES[:80])
    runs = real.server.query("SELECT id FROM sys_journal WHERE name = 'put-history-segments'")
    writes = [run for run in runs if run != offload]
    assert len(writes) == len(real.files()) == 40

"""Hypothesis drives the server, on real files and on a simulated disk. The model judges it."""

import asyncio
import tempfile
import time

import httpx
import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

import wavetank
from wavetank.protocols.streams.mutants.log import SyncBeforeWrite
from wavetank.protocols.streams.mutants.writes import CloseCaseSensitive
from wavetank.protocols.streams.payloads import FLAVOURS
from wavetank.protocols.streams.requests import Requests, Site
from wavetank.sim.plan import Step
from wavetank.testing.context import context
from wavetank_impl.files import LocalFiles
from wavetank_impl.http import HttpxTransport
from wavetank_impl.streams import Limits, StreamServer
from wavetank_model.streams.check import check
from wavetank_model.streams.history import Declared, Outage

NUMBERS = st.integers(1, 2)
SMALL = st.integers(0, 2)


def details(**optional):
    return st.fixed_dictionaries({}, optional=optional)


PAYLOADS = details(flavour=st.sampled_from(FLAVOURS), count=st.just(3), close=st.just("TRUE"))


class Streams(RuleBasedStateMachine):
    server_type, kind = StreamServer, "json"

    def __init__(self):
        super().__init__()
        self.runner, self.folder = asyncio.Runner(), tempfile.TemporaryDirectory()
        self.site = Site("http://localhost", None, time.monotonic, 60, 60)
        self.requests = Requests(self.site)
        self.start()
        self.perform("create", 1, {})

    def start(self):
        limits = Limits(page_bytes=30, compact_bytes=1)
        self.server = self.server_type(LocalFiles(self.folder.name), limits)
        self.runner.run(self.server.start())
        client = httpx.AsyncClient(transport=httpx.ASGITransport(self.server))
        self.site.transport = HttpxTransport(client)

    def perform(self, action, number, details):
        details = details | {"stream": f"{self.kind}-{number}"}
        step = Step("client", 0, action, f"m{len(self.site.history)}", details)
        assert self.runner.run(self.requests.perform(step)).status < 500

    @rule(action=st.sampled_from(["create", "close", "delete", "head"]), number=NUMBERS)
    def act(self, action, number):
        self.perform(action, number, {})

    @rule(number=NUMBERS, payload=PAYLOADS)
    def append(self, number, payload):
        self.perform("append", number, payload)

    @rule(number=NUMBERS, payload=PAYLOADS, epoch=SMALL, seq=SMALL)
    def produce(self, number, payload, epoch, seq):
        self.perform("produce", number, payload | {"epoch": epoch, "seq": seq})

    @rule(number=NUMBERS, position=details(back=NUMBERS, now=st.just(True)))
    def read(self, number, position):
        self.perform("read", number, position)

    @rule(cut=details(back=NUMBERS, sub_offset=NUMBERS, content=st.just(True)))
    def fork(self, cut):
        self.perform("fork", 2, cut)

    @rule()
    def restart(self):
        self.runner.run(self.server.stop())
        self.start()

    @invariant()
    def the_model_agrees(self):
        judgement = check(self.site.history)
        assert (judgement.violations, judgement.undecided) == ([], [])

    def teardown(self):
        self.runner.run(self.server.stop())
        self.runner.close()
        self.folder.cleanup()


QUICK = settings(max_examples=25, stateful_step_count=30, phases=[Phase.generate])


@pytest.mark.parametrize("kind", ["json", "bytes"])
def test_the_server_follows_the_model(kind):
    run_state_machine_as_test(type("Machine", (Streams,), {"kind": kind}), settings=QUICK)


def test_a_faulty_server_does_not():
    machine = type("Machine", (Streams,), {"server_type": CloseCaseSensitive})
    with pytest.raises(AssertionError, match="complete-answers"):
        run_state_machine_as_test(machine, settings=QUICK)


class Outages(wavetank.Machine):
    system = StreamServer
    faults = ("server-crash", "power-loss", "drop")

    @initialize()
    async def create(self):
        system = self.sim.system
        self.site = Site(system.url, self.sim.transport, system.world.stamp, 3, 3)
        self.requests = Requests(self.site)
        system.on_outage = lambda kind: self.site.history.append(
            Outage(name=kind, start=system.world.stamp())
        )
        await self.perform("create", 1, {})

    async def perform(self, action, number, details):
        details = details | {"stream": f"json-{number}"}
        step = Step("client", 0, action, f"m{len(self.site.history)}", details)
        await self.requests.perform(step)

    @rule(action=st.sampled_from(["create", "close", "delete", "fork"]))
    async def act(self, action):
        await self.perform(action, 2, {})

    @rule(number=NUMBERS, payload=PAYLOADS)
    async def append(self, number, payload):
        await self.perform("append", number, payload)

    @rule(payload=PAYLOADS, epoch=SMALL, seq=SMALL)
    async def produce(self, payload, epoch, seq):
        await self.perform("produce", 1, payload | {"epoch": epoch, "seq": seq})

    @invariant()
    async def the_model_agrees(self):
        for number in 1, 2:
            await self.perform("read", number, {})
        judgement = check(self.site.history, Declared(self.sim.system.epoch, faultless=False))
        assert [each.invariant for each in judgement.violations] + judgement.undecided == []


BRIEF = settings(QUICK, stateful_step_count=15)


def test_the_server_follows_the_model_through_crashes_and_power_loss():
    run_state_machine_as_test(Outages, settings=BRIEF)


def test_one_that_syncs_too_early_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr(context, "out", tmp_path)
    machine = type("Machine", (Outages,), {"system": SyncBeforeWrite})
    with pytest.raises(AssertionError, match="no-lost-message") as raised:
        run_state_machine_as_test(machine, settings=settings(BRIEF, report_multiple_bugs=False))
    assert "loses power" in "".join(raised.value.__notes__)

"""Drawn plans, and state machines."""

import asyncio
import os
import random
import re
import socket
import time
import uuid
from pathlib import Path

import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, initialize, invariant, rule, run_state_machine_as_test

import wavetank
from tests.testing.apps import orders, retried
from wavetank.errors import BadInput
from wavetank.protocols.streams.mutants.writes import IntegersRounded
from wavetank.search.failure import Failure

QUICK = settings(stateful_step_count=6, phases=[Phase.generate, Phase.shrink])
FEW = settings(QUICK, max_examples=10)


def test_hypothesis_finds_and_shrinks_a_plan():
    @given(
        wavetank.plans("streams/producers", server=IntegersRounded, settings={"content": "json"})
    )
    def holds(plan):
        wavetank.simulate(plan)

    with pytest.raises(wavetank.Violated, match="payload-intact") as raised:
        holds()
    saved = Failure.load(Path(re.search(r"wavetank replay (\S+)", str(raised.value))[1]))
    assert (len(saved.plan.steps), saved.plan.faults) == (2, [])
    socket.socket().close()  # outside a run, the process is itself again


class Orders(wavetank.Machine):
    system = orders
    faults = ("drop",)

    @initialize()
    def begin(self):
        self.placed = []

    @rule()
    async def order(self):
        self.placed.append(len(self.placed))
        await retried(self.sim.http.post, "/orders", json=self.placed[-1])

    @invariant()
    async def each_is_placed_once(self):
        assert (await self.sim.http.get("/orders")).json() == self.placed


def test_a_machine_shrinks_calls_and_faults_together():
    with pytest.raises(AssertionError) as raised:
        run_state_machine_as_test(Orders, settings=QUICK)
    notes = "\n".join(raised.value.__notes__)
    rules = re.findall(r"state\.((?:strike|order|let_time).*)", notes)
    assert rules == ["strike_drop(skip=1)", "order()"]
    assert "loses the 200  <- fault" in notes
    assert "test_hypothesis.py:56: assert (await" in notes


def test_the_repaired_system_passes():
    repaired = type("Repaired", (Orders,), {"system": lambda: orders(is_idempotent=True)})
    run_state_machine_as_test(repaired, settings=settings(QUICK, max_examples=30))


def test_hypothesis_runs_with_nothing_patched():
    real = time.monotonic, os.urandom, socket.socket.__init__, random.Random.seed, Path.cwd()

    def unpatched(value):
        now = time.monotonic, os.urandom, socket.socket.__init__, random.Random.seed, Path.cwd()
        assert (now, asyncio._get_running_loop()) == (real, None)
        return value

    class Patches(wavetank.Machine):
        system = orders
        faults = ()
        ids = Bundle("ids")

        @rule(target=ids, number=st.integers().map(unpatched))
        async def make(self, number):
            assume(number != 1)
            assert time.monotonic() < 1_000
            await self.sim.http.get("/orders")
            return [uuid.uuid4()]

        @rule(one=ids, other=ids)
        def random_numbers_do_not_repeat(self, one, other):
            assert unpatched(one is other or one != other)

    run_state_machine_as_test(Patches, settings=FEW)


def test_a_machine_loses_no_assertion_of_a_task():
    class Background(Orders):
        faults = ()

        @rule()
        async def audit(self):
            async def check():
                assert not self.placed, "there is an order"

            self.task = asyncio.create_task(check())

    with pytest.raises(wavetank.Violated, match="there is an order"):
        run_state_machine_as_test(Background, settings=QUICK)


def test_a_fault_that_cannot_strike_a_machine_is_inconclusive():
    machine = type("Crashes", (Orders,), {"faults": ["server-crash"]})
    with pytest.raises(wavetank.Violated, match="cannot strike: server-crash"):
        run_state_machine_as_test(machine, settings=FEW)


def test_an_async_rule_cannot_draw():
    class Draws(wavetank.Machine):
        @initialize(data=st.data())
        async def draw(self, data):
            data.draw(st.integers())

    with pytest.raises(BadInput, match="cannot draw"):
        run_state_machine_as_test(Draws, settings=FEW)

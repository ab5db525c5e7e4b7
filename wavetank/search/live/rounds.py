"""One round against a real server: a plan, its faults, and the verdict on its history."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from wavetank.protocols.base import Findings, Stamps, by_client, follow
from wavetank.search.trial import Trial
from wavetank.sim.clock import SECOND
from wavetank.sim.faults import Fault
from wavetank.sim.plan import Plan, Step
from wavetank.sim.trace import Event, EventKind
from wavetank.systems.live.proxy import Lane, Proxy

TIMEOUT_SECONDS = 10


class Round:
    def __init__(self, proxy: Proxy, seed: int) -> None:
        self.seed = seed
        self.epoch, began = time.time(), time.monotonic()
        self.now = Stamps(lambda: time.monotonic() - began)
        self.lane = Lane(proxy, lambda kind, topic, text: self.fault(kind, "network", topic, text))
        self.steps: list[Step] = []
        self.events: list[Event] = []
        self.marks: set[str] = set()
        self._faults: list[Fault] = []
        self._tasks: list[asyncio.Task[None]] = []

    async def play(self) -> None:
        raise NotImplementedError

    async def clean_up(self) -> None: ...

    def judge(self) -> Findings:
        raise NotImplementedError

    def on_outage(self, kind: str, text: str) -> None:
        self.fault(kind, "server", "", text)

    def fault(self, kind: str, node: str, topic: str, text: str) -> None:
        self._faults.append(Fault(kind, topic))
        self.record(node, topic, "fault", text)

    def record(self, client: str, topic: str, kind: EventKind, text: str) -> None:
        self.events.append(Event(int(self.now() * SECOND), client, topic, kind, text, -1))

    async def perform_all(
        self, perform: Callable[[Step], Awaitable[Any]], lasting: Sequence[str] = ()
    ) -> None:
        """Returns when every client is done but for those whose step is of a `lasting` kind."""
        self.lane.is_faulty = True
        scripts = by_client(self.steps).values()
        self._tasks = [asyncio.create_task(follow(steps, perform)) for steps in scripts]
        await asyncio.sleep(max((step.at_ms for step in self.steps), default=0) / 1000 + 0.01)
        pairs = zip(self._tasks, scripts, strict=True)
        await asyncio.gather(*(task for task, steps in pairs if steps[0].action not in lasting))
        self.lane.is_faulty = False

    async def stop(self) -> None:
        self.lane.is_faulty = False
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        if self.lane.relays:  # a late PUT must not land after the clean-up
            await asyncio.wait(self.lane.relays, timeout=2)

    def trial(self, allowed: Sequence[str]) -> Trial:
        findings = self.judge()
        problem = findings.undecided[0] if findings.undecided and not findings.violations else ""
        kept = (each for each in findings.violations if each.invariant not in allowed)
        findings.violations = sorted(kept, key=lambda each: each.time)
        marks = self.marks.union(fault.kind for fault in self._faults)
        plan = Plan(self.seed, self.steps, self._faults)
        return Trial(plan, self.events, findings, marks, [], problem)

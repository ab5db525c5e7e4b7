"""One round against a real server: a plan, its faults, and the verdict on its history."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from wavetank.drive import Findings
from wavetank.protocols.underway import Underway
from wavetank.search.trial import Trial
from wavetank.sim.choices import Chooser
from wavetank.sim.clock import SECOND
from wavetank.sim.faults import Fault
from wavetank.sim.plan import Step
from wavetank.sim.stage import Stage
from wavetank.systems.live.proxy import Lane, Proxy

TIMEOUT_SECONDS = 10


class Round(Stage):
    def __init__(self, proxy: Proxy, seed: int) -> None:
        super().__init__(Chooser(), seed)
        self.epoch, self._began = time.time(), time.monotonic()
        self.now = self.stamp
        self.underway = Underway(self)
        self.lane = Lane(proxy, lambda kind, topic, text: self.fault(kind, "network", topic, text))
        self.steps: list[Step] = []
        self._tasks: list[asyncio.Task[None]] = []

    @property
    def now_us(self) -> int:
        return int((time.monotonic() - self._began) * SECOND)

    def spawn(self, client: str, coroutine: Any) -> "asyncio.Task[Any]":
        return asyncio.create_task(coroutine)

    async def play(self) -> None:
        raise NotImplementedError

    async def clean_up(self) -> None: ...

    def judge(self) -> Findings:
        raise NotImplementedError

    def on_outage(self, kind: str, text: str) -> None:
        self.fault(kind, "server", "", text)

    def fault(self, kind: str, node: str, topic: str, text: str) -> None:
        self.inject(Fault(kind, topic), node, topic, text)

    async def perform_all(
        self, perform: Callable[[Step], Awaitable[Any]], lasting: Sequence[str] = ()
    ) -> None:
        """Returns when every client is done but for those whose step is of a `lasting` kind."""
        self.lane.is_faulty = True
        scripts = [[s for s in self.steps if s.client == c] for c in {s.client for s in self.steps}]
        self._tasks = [asyncio.create_task(_follow(steps, perform)) for steps in scripts]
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
        return Trial.of(self, self.steps, self.judge(), allowed)


async def _follow(steps: list[Step], perform: Callable[[Step], Awaitable[Any]]) -> None:
    began = time.monotonic()
    for step in steps:
        await asyncio.sleep(began + step.at_ms / 1000 - time.monotonic())
        await perform(step)

"""A workload that the user writes as one async function, whose assertions are its invariants."""

import asyncio
import copy
from collections.abc import Awaitable, Callable, Mapping
from itertools import count
from random import Random
from typing import Any, ClassVar

import httpx

from wavetank.protocols.streams.recorder import Recorder, describe, exchange
from wavetank.protocols.workload import Workload
from wavetank.sim.happenings import Ended, Started
from wavetank.sim.http import Request
from wavetank.sim.httpx_bridge import httpx_client
from wavetank.sim.plan import Step
from wavetank.sim.trace import current_topic
from wavetank.systems.asgi import Asgi
from wavetank_impl.http import Response
from wavetank_model.general import ASSERTION, Assertions

_CLIENT = "client"
_WHOLE_TEST = Step(_CLIENT, 0, "test", "t1")


class Simulation:
    """What a test gets. `transport` is for our writers and readers."""

    def __init__(self, workload: "Custom") -> None:
        self.url = workload.system.url
        self.transport = workload
        self.http: httpx.AsyncClient = httpx_client(workload, base_url=self.url)
        self.calm: Callable[[], Awaitable[None]] = workload.calm


class Custom(Workload):
    talks_to = Asgi
    subjects: ClassVar[Mapping[str, Mapping[str, Any]]] = {"test": {}}
    checks = (Assertions(ASSERTION),)
    general_checks = ()
    fault_seconds = 24 * 3600

    system: Asgi

    @classmethod
    def check_subject(cls, role: str, subject: Any) -> str | None:
        return None if hasattr(subject, "workload") else "it is not a `@wavetank.simulation`"

    @classmethod
    def system_for(cls, settings: Any, subjects: Mapping[str, Any]) -> Asgi:
        system: Asgi = copy.copy(subjects["test"].system)
        return system

    def steps(self, random: Random) -> list[Step]:
        return []

    def bind(self, system: Asgi, plan: list[Step]) -> None:
        super().bind(system, [_WHOLE_TEST])
        system.on_extra_copy = self._note_extra_copy
        self._numbers = count(1)
        self.undecided.append("the test does not end within a simulated day")

    async def play(self, step: Step) -> None:
        try:
            await self.code["test"].workload(Simulation(self))
        finally:
            self.undecided.clear()

    async def calm(self) -> None:
        """Stops the faults, and waits until the last has worn off."""
        self.world.calm()
        await self.world.wait_until(lambda: not self.system.why_not_ready())

    async def send(self, method: str, url: str, headers: dict[str, str], body: bytes) -> Response:
        world, path = self.world, httpx.URL(url).path
        current_topic.set(topic := f"{method} {path} #{next(self._numbers)}")
        world.record(_CLIENT, topic, Started())

        def end(answer: Any) -> None:
            world.record(_CLIENT, topic, Ended(method, path, describe(answer)))

        recorder = Recorder(self.system.transport, self.history, world.stamp, _CLIENT, end)
        try:
            return await recorder.send(method, url, headers, body)
        except (ConnectionError, asyncio.CancelledError):
            end(recorder.last)
            raise

    def _note_extra_copy(self, request: Request) -> None:
        method, url, headers, body, topic = request
        self.history.append(exchange(topic, self.world.stamp(), method, url, headers, body))

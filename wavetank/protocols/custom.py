"""A workload that the user writes: an async function, whose assertions are its invariants."""

import asyncio
import traceback
from collections.abc import Awaitable, Callable, Mapping
from itertools import count
from random import Random
from typing import Any, ClassVar

import httpx
import msgspec

from wavetank.protocols.base import PATIENCE_SECONDS, Findings, Workload, wait_until
from wavetank.protocols.streams import Streams
from wavetank.protocols.streams.recorder import Recorder, describe
from wavetank.protocols.streams.run import Run
from wavetank.protocols.streams.settings import Settings as StreamSettings
from wavetank.sim.httpx_bridge import httpx_client
from wavetank.sim.plan import Step
from wavetank.sim.process import Process
from wavetank.sim.scratch import private_directory
from wavetank.sim.trace import current_topic
from wavetank.sim.world import World
from wavetank_impl.http import Response
from wavetank_model.verdict import Invariant, Violation

ASSERTION = Invariant("assertion", "Every assertion of the workload holds", "The test")


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Simulation:
    """What a workload gets. `transport` is for our writers and readers."""

    def __init__(self, run: "_CustomRun", url: str) -> None:
        self.url = url
        self.transport = run
        self.http: httpx.AsyncClient = httpx_client(run, base_url=url)
        self.calm: Callable[[], Awaitable[None]] = run.calm


class _CustomRun(Run):
    def __init__(self, world: World, test: Any) -> None:
        subjects = {"server": test.server, "client": object}
        super().__init__(world, StreamSettings(), subjects, [])
        self._workload = test.workload
        self._numbers = count(1)
        self._last_topic = ""

    async def main(self) -> Findings:
        await self.await_servers()
        task = Process(self._world, "client").spawn(self._attempt())
        await wait_until(self._world, task.done, 24 * 3600)
        if not task.done():
            raise TimeoutError("the workload does not end within a simulated day")
        return Findings(self._site.history, task.result())

    async def calm(self) -> None:
        """Stops the faults, and waits until the last has worn off."""
        self._world.calm()
        await wait_until(self._world, lambda: self._server.app is not None, PATIENCE_SECONDS)

    async def send(self, method: str, url: str, headers: dict[str, str], body: bytes) -> Response:
        site, path = self._site, httpx.URL(url).path
        current_topic.set(topic := f"{method} {path} #{next(self._numbers)}")
        site.record("client", topic, "start", "started")

        def end(answer: Any) -> None:
            self._last_topic = topic
            site.record("client", topic, "end", describe(answer))

        recorder = Recorder(site.transport, site.history, site.now, "client", end)
        try:
            return await recorder.send(method, url, headers, body)
        except (ConnectionError, asyncio.CancelledError):
            end(recorder.last)
            raise

    async def _attempt(self) -> list[Violation]:
        try:
            await self._workload(Simulation(self, self._site.base_url))
        except AssertionError as error:
            line = traceback.extract_tb(error.__traceback__)[-1]
            headline = str(error).partition("\n")[0] or "An assertion fails."
            evidence = f"line {line.lineno}: {line.line}"
            return [ASSERTION.broken(self._site.now(), headline, evidence, self._last_topic)]
        return []


class Custom(Workload[Settings]):
    name = "custom"
    settings = Settings
    invariants = (ASSERTION,)
    subjects: ClassVar[Mapping[str, Mapping[str, Any]]] = {"test": {}}
    faults = Streams.faults
    marks: ClassVar[Mapping[str, str]] = {}

    def check_subject(self, role: str, subject: Any) -> str | None:
        return None if hasattr(subject, "workload") else "it is not a `@wavetank.simulation`"

    def generate(self, settings: Settings, random: Random) -> list[Step]:
        return []

    def simulate(
        self, world: World, settings: Settings, subjects: Mapping[str, Any], steps: list[Step]
    ) -> Findings:
        with private_directory():
            return world.run(_CustomRun(world, subjects["test"]).main())

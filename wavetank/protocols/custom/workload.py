"""A test as a workload of one step."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from typing import Any, ClassVar

import httpx

from wavetank.protocols.custom.client import Client
from wavetank.protocols.custom.rehearsal import Rehearsal
from wavetank.protocols.custom.systems import CLIENT, AnySystem, Named, new_system
from wavetank.protocols.workload import Workload
from wavetank.sim.httpx_bridge import httpx_client
from wavetank.sim.plan import Step
from wavetank.sim.world import World
from wavetank.systems.http import HttpSystem
from wavetank.systems.system import System
from wavetank_model.general import ASSERTION, Assertions

_WHOLE_TEST = Step(CLIENT, 0, "test", "t1")
_LAST_SECONDS = 1  # for the tasks that a test leaves behind


class Simulation:
    """What a test gets as `sim`."""

    def __init__(self, system: System, client: Client) -> None:
        self.system: Any = system
        self.transport = client  # for our writers and readers
        self.call = client.call

    @property
    def url(self) -> str:
        if not isinstance(self.system, HttpSystem):
            raise AttributeError(f"{type(self.system).__name__} does not speak HTTP; use sim.call")
        return self.system.url

    @cached_property
    def http(self) -> httpx.AsyncClient:
        return httpx_client(self.transport, base_url=self.url)

    async def calm(self) -> None:
        """Stops the faults, and waits until the last has worn off and the system is up."""
        self.system.world.calm()
        await self.system.world.wait_until(lambda: not self.system.why_not_ready())


@dataclass(frozen=True)
class Test:
    """The code under test. A function with `@wavetank.simulation` has one, as `simulated`."""

    function: Callable[[Simulation], Awaitable[None]]
    system: Named
    arguments: Mapping[str, Any] = field(default_factory=dict)  # its fixtures and parameters
    rehearsal: Rehearsal | None = None


def _test_of(subject: Any) -> Any:
    return getattr(subject, "simulated", subject)


class Custom(Workload):
    talks_to = AnySystem
    subjects: ClassVar[Mapping[str, Mapping[str, Any]]] = {"test": {}}
    checks = (Assertions(ASSERTION),)
    general_checks = ()
    fails_on_any_exception = True
    fault_seconds = 24 * 3600

    @classmethod
    def check_subject(cls, role: str, subject: Any) -> str | None:
        return None if isinstance(_test_of(subject), Test) else "it is not a `@wavetank.simulation`"

    @classmethod
    def system_for(cls, settings: Any, subjects: Mapping[str, Any]) -> System:
        test = _test_of(subjects["test"])
        return new_system(test.system, test.arguments)

    def steps(self, random: Random) -> list[Step]:
        return []

    def bind(self, system: System, plan: list[Step]) -> None:
        """The whole test always runs. The plan's steps are the requests that its story tells."""
        super().bind(system, [_WHOLE_TEST])
        self._test: Test = _test_of(self.code["test"])
        self._client = Client(system, self.history, plan, self._test.rehearsal)
        self.undecided.append("the test does not end within a simulated day")

    async def play(self, step: Step) -> None:
        assert self.world.escapes
        if isinstance(self.world, World) and self.world.http:
            self.world.http.transports[CLIENT] = self._client
        try:
            await self._test.function(Simulation(self.system, self._client))
        except (Exception, asyncio.CancelledError) as error:
            self.world.escapes.add(error)
        self.undecided.clear()
        self.world.calm()
        if self._other_tasks():
            await asyncio.sleep(_LAST_SECONDS)
            for task in self._other_tasks():
                task.cancel()

    def _other_tasks(self) -> list[asyncio.Task[Any]]:
        assert self.world.escapes
        tasks = self.world.escapes.running_on(asyncio.get_running_loop())
        return [task for task in tasks if task is not asyncio.current_task()]

"""A `@wavetank.simulation` test as a workload, whose one step is to run the test's function."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from random import Random
from typing import Any, ClassVar

import httpx

from wavetank.protocols.custom import operator
from wavetank.protocols.custom.client import Client
from wavetank.protocols.custom.rehearsal import Rehearsal
from wavetank.protocols.custom.restate_system import RestateUnderTest
from wavetank.protocols.custom.systems import CLIENT, AnySystem, Named, new_system
from wavetank.protocols.workload import Workload
from wavetank.sim.httpx_bridge import httpx_client
from wavetank.sim.plan import Step
from wavetank.sim.watchdog import refuse
from wavetank.sim.world import World
from wavetank.systems.http import HttpSystem
from wavetank.systems.restate.server import Server
from wavetank.systems.system import System
from wavetank_model.check import Check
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
        client = httpx_client(self.transport, base_url=self.url)
        if isinstance(self.system, RestateUnderTest):  # a call lasts as long as its retries do
            client.timeout = httpx.Timeout(self.system.world.patience_seconds)
        return client

    async def calm(self) -> None:
        """Stops the faults, and waits until the last has worn off and the system is up."""
        self.system.world.calm()
        await self.system.world.wait_until(lambda: not self.system.why_not_ready())
        if isinstance(self.system, RestateUnderTest):
            await self.system.catch_up()

    async def cancel(self, invocation: Any) -> bool:
        """Takes the id of a Restate invocation. False if that has already ended."""
        return await operator.operate(self._restate("cancel"), "cancel", invocation)

    async def kill(self, invocation: Any) -> bool:
        """Ends it at once, with no chance to clean up. False if it has already ended."""
        return await operator.operate(self._restate("kill"), "kill", invocation)

    async def pause(self, invocation: Any) -> bool:
        """False if it has not started, has ended, or is already paused."""
        return await operator.operate(self._restate("pause"), "pause", invocation)

    async def resume(self, invocation: Any) -> bool:
        """False unless it is paused, suspended, or waits for a retry."""
        return await operator.operate(self._restate("resume"), "resume", invocation)

    async def state(self, service: str, key: str) -> dict[str, Any]:
        """The state of an object or a workflow. A value that is not JSON stays as bytes."""
        return await operator.read_state(self._restate("state"), service, key)

    def _restate(self, method: str) -> Server:
        if not isinstance(self.system, RestateUnderTest):
            problem = "the system has no Restate (to get one, write wavetank.Restate(app))"
            refuse(self.system.world, f"calls sim.{method}, but {problem}")
        return self.system.server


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
    checks: ClassVar[tuple[Check, ...]] = (Assertions(ASSERTION),)
    general_checks = ()
    fails_on_any_exception = True
    fault_seconds = 24 * 3600
    _longest = "a simulated day"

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
        # This stands unless `play` gets to its end.
        self.undecided.append(f"the test does not end within {self._longest}")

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

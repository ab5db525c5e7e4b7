"""One run that is played a piece at a time, with faults on demand. A `Machine` has one."""

import asyncio
import contextlib
import tempfile
from collections.abc import Coroutine, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from wavetank.drive import Findings, bind, drive
from wavetank.protocols.custom.restate_workload import RestateTest
from wavetank.protocols.custom.systems import CLIENT, Named, has_restate
from wavetank.protocols.custom.workload import Custom, Simulation, Test
from wavetank.search.trial import Trial
from wavetank.sim.choices import Chooser, Menu
from wavetank.sim.clock import MS, SECOND
from wavetank.sim.faults import CLOCK_SKEW, DELAY, DUPLICATE, Fault, FaultKind
from wavetank.sim.happenings import Changed
from wavetank.sim.trace import duration
from wavetank.sim.world import World
from wavetank.testing.watched import watched

T = TypeVar("T")

__tracebackhide__ = True  # pytest then shows the rule, and not how it was run

_STEP_BOUND = 2_000_000
_NO_OUTAGE = (DELAY, DUPLICATE, CLOCK_SKEW)  # the system answers as usual while these last


@dataclass
class _Cue:
    kind: FaultKind
    amount: int
    skip: int  # the chances that it lets pass first


class _OnDemand(Chooser):
    """A chooser that draws nothing, and strikes only with the cues that it is given."""

    def __init__(self, recorded: Sequence[Fault]) -> None:
        super().__init__()
        self._recorded = list(recorded)
        self.cues: list[_Cue] = []
        self.outage_ends_us = 0

    def attach(self, world: Any) -> None:
        self._world = world

    def choose(self, menu: Menu, site: str, weight: float = 1.0) -> Fault | None:
        cues = [cue for cue in self.cues if cue.kind in menu] if self.active else []
        for cue in cues:
            cue.skip -= 1
        due = next((cue for cue in cues if cue.skip < 0 and self._is_its_site(cue, site)), None)
        if due is None:
            return None
        self.cues.remove(due)
        if due.kind not in _NO_OUTAGE:
            self.outage_ends_us = max(self.outage_ends_us, self._world.now_us + due.amount * MS)
        fault = Fault(due.kind.name, site, 1, due.amount)
        if fault in self._recorded:
            self._recorded.remove(fault)
        return fault

    def _is_its_site(self, cue: _Cue, site: str) -> bool:
        """Whether the cue may strike here. In a replay, only its recorded site will do.

        A repair can add chances, such as calls to storage, and the replay must let those pass.
        """
        same = [f for f in self._recorded if (f.kind, f.amount) == (cue.kind.name, cue.amount)]
        return not same or any(fault.at == site for fault in same)


class Session:
    """The driver runs a test that only waits, and `run` plays other code on that test's node."""

    sim: Simulation

    def __init__(self, system: Named, recorded: Sequence[Fault] = ()) -> None:
        """`recorded` are the faults of the failure that is being replayed."""
        self._chooser = _OnDemand(recorded)
        self.world = World(self._chooser, _STEP_BOUND)
        self.world.explains = True
        self._folder = tempfile.TemporaryDirectory(prefix="wavetank-")
        subjects = {"test": Test(self._wait, system)}
        kind = RestateTest if has_restate(system) else Custom
        built, self._workload = kind.system_for(None, subjects), kind(None, subjects)
        bind(self.world, built, self._workload, [])
        self._driver = self.world.spawn("harness", drive(built, self._workload))
        self._begun = asyncio.Event()
        self._ended = asyncio.Event()
        try:
            self._advance(self._driver.get_loop().create_task(self._begun.wait()))
        except BaseException:
            self.close()
            raise

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Runs a coroutine on the test's node, and moves the simulation on until it ends.

        Only meanwhile are the clocks, randomness and sockets the simulator's.
        """
        task: asyncio.Task[T] = self.world.processes[CLIENT].loop.create_task(coroutine)
        return self._advance(task)

    async def strike(self, kind: FaultKind, amount: int, skip: int) -> None:
        """The fault lets `skip` chances pass, and takes the next. For a crash, now is a chance."""
        if not self._chooser.active:
            self._chooser.cues.clear()  # `sim.calm()` has called them off
            self._chooser.active = True
        self._chooser.cues.append(_Cue(kind, amount, skip))
        self.world.clock.after(0, self.world.moment, "", "between calls")
        await asyncio.sleep(0.001)

    async def pass_time(self, milliseconds: int) -> None:
        self.world.record(CLIENT, "", Changed(f"waits {duration(milliseconds)}"))
        await asyncio.sleep(milliseconds / 1000)

    async def look(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Awaits the coroutine once the system is up, and lets no new fault strike meanwhile."""
        with contextlib.closing(coroutine), self.world.no_faults():
            await asyncio.sleep(max(0, self._chooser.outage_ends_us - self.world.now_us) / SECOND)
            if self.sim.system.why_not_ready():
                await self.world.wait_until(lambda: not self.sim.system.why_not_ready())
            return await coroutine

    def finish(self) -> Trial:
        """Lets the driver calm the system, and judge the run."""
        self.world.processes[CLIENT].loop.call_soon(self._ended.set)
        return Trial.of(self.world, [], self._advance(self._driver), ())

    def so_far(self) -> Trial:
        return Trial.of(self.world, [], Findings(history=self._workload.history), ())

    def close(self) -> None:
        with self._folder, contextlib.chdir(self._folder.name):
            self.world.close()

    async def _wait(self, sim: Simulation) -> None:
        self.sim = sim
        self._begun.set()
        await self._ended.wait()

    def _advance(self, task: asyncio.Task[T]) -> T:
        with contextlib.chdir(self._folder.name), watched():
            return self.world.advance(task)

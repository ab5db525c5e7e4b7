"""One simulated run: its clock, its processes, its decisions and its trace.

The `World` runs each event loop that has work. When none has, it moves the clock to the next call
that is due. It stops when the main task ends, or at a bound on its steps.
"""

import asyncio
import contextlib
import gc
from collections import deque
from collections.abc import Callable, Coroutine, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from simpy.core import EmptySchedule

from wavetank.sim.ambient import ambient
from wavetank.sim.choices import Chooser, Menu
from wavetank.sim.clock import MS, Clock
from wavetank.sim.faults import DELAY, Fault, FaultKind
from wavetank.sim.happenings import AnyHappening
from wavetank.sim.local.disk import LocalDisk
from wavetank.sim.loop import Loop, closing_async_generators, set_running
from wavetank.sim.memory.hosts import Memories
from wavetank.sim.page_cache import When
from wavetank.sim.process import Process
from wavetank.sim.stacks import Stack
from wavetank.sim.stage import Stage
from wavetank.sim.trace import current_topic, duration

if TYPE_CHECKING:
    from wavetank.sim.http import Http

T = TypeVar("T")

Disruption = Callable[[Fault, str], None]

# Bugs hide in a window, such as that between two writes, so most disruptions should land in one.
_WEIGHT_IN_A_WINDOW = 4.0
# One request can make dozens of calls that change nothing, and must mostly live through them.
_WEIGHT_BESIDE_A_CALL = 0.25
# Real work never takes a steady time, so it is late far more often than a message is.
_WEIGHT_OF_WORK = 15.0


class Unfinished(Exception):
    """The run ended before its main task did."""


@contextlib.contextmanager
def collection_paused() -> Iterator[None]:
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


class World(Stage):
    def __init__(
        self, chooser: Chooser | None = None, step_bound: int = 1_000_000, seed: int = 0
    ) -> None:
        super().__init__(chooser or Chooser(), seed)
        self.clock = Clock()
        self.processes: dict[str, Process] = {}
        self.loops: list[Loop] = []
        self.runnable: deque[Loop] = deque()
        self.http: Http | None = None  # if the system has hosts
        self.local = LocalDisk(self)
        self.memories = Memories(self)
        # For the experiments of `search.losses`: whether a power loss leaves a path as it is.
        self.is_spared: Callable[[str], bool] = lambda path: False
        self.steps_left = step_bound
        self._step_bound = step_bound
        self._disruptions: dict[str, list[Disruption]] = {}
        self._menu: Menu = ()
        self._error: BaseException | None = None
        self._entries = 0
        self._stepper: Stack | None = None
        self.chooser.attach(self)

    @property
    def now_us(self) -> int:
        return self.clock.now_us

    @property
    def when(self) -> When:
        """The time and the place in the trace of the next event.

        A change to a file is stamped with it, since it is made just before its call is recorded.
        """
        return When(self.clock.now_us, len(self.events))

    def spawn(self, client: str, coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        return Process(self, client).spawn(coroutine)

    def record(self, node: str, topic: str, what: AnyHappening) -> None:
        self.processes[node].record(topic, what)

    def allow(self, kind: FaultKind, disruption: Disruption) -> None:
        """Lets a fault of this kind strike at any `moment`. Its amount picks among several."""
        if kind not in self._menu:
            self._menu += (kind,)
        self._disruptions.setdefault(kind.name, []).append(disruption)

    def moment(self, topic: str, step: str, is_window: bool = False) -> None:
        """Offers the instant after a step to the disruptions. No process may be running."""
        if self.chooser.active:
            weight = _WEIGHT_IN_A_WINDOW if is_window else 1.0
            if fault := self.chooser.choose(self._menu, f"{topic}: {step}", weight):
                disruptions = self._disruptions[fault.kind]
                disruptions[fault.amount % len(disruptions)](fault, topic)

    def choose_inside_a_call(
        self, menu: Menu, topic: str, step: str, is_window: bool
    ) -> Fault | None:
        """Returns the fault on the menu that kills a process in the middle of a call, or None.

        Unlike `moment`, this may be asked while a process is running, and the caller applies the
        fault.
        """
        weight = _WEIGHT_IN_A_WINDOW if is_window else _WEIGHT_BESIDE_A_CALL
        return self.chooser.choose(menu, f"{topic}: {step}", weight)

    def draw_work_us(self, node: str, what: str, weight: float = _WEIGHT_OF_WORK) -> int:
        """How much longer than usual a thread, or a `run` closure, takes to get to its effect."""
        topic = current_topic.get() or node
        fault = self.chooser.choose((DELAY,), f"{topic}: starting {what}", weight)
        if fault is None:
            return 0
        self.inject(fault, node, topic, f"its {what} takes {duration(fault.amount)} longer")
        self.quiet_at_us = max(self.quiet_at_us, self.now_us + fault.amount * MS)
        return fault.amount * MS

    def lasting(self, delay_us: int, function: Callable[..., object], *arguments: Any) -> None:
        """Schedules the end of a fault; the calm phase waits for it."""
        self.quiet_at_us = max(self.quiet_at_us, self.clock.now_us + delay_us)
        self.clock.after(delay_us, function, *arguments)

    def abort(self, error: BaseException) -> None:
        self._error = self._error or error
        self.steps_left = 0

    def run(self, main: Coroutine[Any, Any, T]) -> T:
        """Runs until `main` returns, and then unwinds every process."""
        task = self.spawn("harness", main)
        with self._entered():
            try:
                self._step_until(task)
            finally:
                self._unwind()
        return self._result_of(task)

    def advance(self, task: asyncio.Task[T]) -> T:
        """Runs until the task ends, and leaves every process as it is, to go on later.

        Meanwhile the clocks, randomness and sockets are the real ones. `close` ends such a run.
        """
        with self._entered():
            self._step_until(task)
        return self._result_of(task)

    def close(self) -> None:
        with self._entered():
            self._unwind()

    @contextlib.contextmanager
    def _entered(self) -> Iterator[None]:
        outer_loop = asyncio._get_running_loop()
        # Each entry seeds `random` afresh, and must not repeat the numbers of the one before.
        seed = self.seed + (self._entries << 32)
        self._entries += 1
        # A collection would run finalizers at a moment that depends on earlier runs.
        with collection_paused():
            try:
                with ambient(self, seed), closing_async_generators():
                    yield
            finally:
                set_running(outer_loop)

    def _unwind(self) -> None:
        for loop in self.loops:
            loop.die()
        self.clock.clear()
        self.local.close()
        self.memories.close()

    def _result_of(self, task: asyncio.Task[T]) -> T:
        if self._error:
            raise self._error
        if not task.done():
            raise Unfinished(f"the run did not end within {self._step_bound:,} steps")
        return task.result()

    def _step_until(self, task: asyncio.Task[Any]) -> None:
        """Code that blocks its event loop keeps the stack that it is on, and a new one steps on."""
        while self.steps_left > 0 and not task.done():
            self._stepper = Stack(partial(self._step, task))
            try:
                self._stepper.go_on()
            finally:
                self._stepper = None

    def _step(self, task: asyncio.Task[Any]) -> None:
        step, runnable, done, stepper = self.clock.step, self.runnable, task.done, self._stepper
        try:
            while self.steps_left > 0:
                if runnable:
                    runnable.popleft().drain()
                    if done() or self._stepper is not stepper:
                        return
                else:
                    self.steps_left -= 1
                    step()
        except EmptySchedule:
            raise Unfinished("every task waits, and nothing is left to wake one") from None

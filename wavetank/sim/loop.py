"""The asyncio event loop of one life of one simulated process.

A life lasts from a start to a crash. The code under test awaits as it always does, but its timers
go to the simulated clock, and the `World` decides when the loop runs.
"""

from __future__ import annotations

import asyncio
import contextlib
import math
import sys
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from contextvars import Context, copy_context
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from wavetank.sim.clock import MS, SECOND
from wavetank.sim.explaining import calling_code, code_here
from wavetank.sim.stacks import Stack
from wavetank.sim.unwinding import Fenced, unwind
from wavetank.sim.watchdog import SAMPLE_EVERY, sample

if TYPE_CHECKING:
    from wavetank.sim.world import World

_SPARE_TASKS = 8  # few, since an ended task keeps all that its context refers to


class _Handle(list[Any]):
    """`[callback, arguments, context]`. A list is built several times faster than asyncio's own."""

    __slots__ = ()

    def cancel(self) -> None:
        self[0] = None

    def cancelled(self) -> bool:
        return self[0] is None


class _Timer(_Handle):
    __slots__ = ("due",)

    due: float

    def when(self) -> float:
        return self.due


class Loop(asyncio.AbstractEventLoop):
    """Ready callbacks run first in, first out, as asyncio promises; timers live on the SimPy clock.

    A restarted process gets a new loop, so nothing of its past life can run again.
    """

    def __init__(self, world: World, node: str) -> None:
        self.node = node
        self.alive = True
        self.paused = False
        self.world = world
        self.blocked: dict[Stack, None] = {}  # in a synchronous call; a dict, for its order
        self.at_death: list[Callable[[], None]] = []  # also when the run ends
        self._due_threads: dict[Stack, _Timer] = {}
        self._ready: deque[_Handle] = deque()
        self._runnable = False
        self._tasks: dict[asyncio.Task[Any], Context] = {}
        self._prune_at = _SPARE_TASKS
        self._failed: list[asyncio.Task[Any]] = []  # of the tasks that it had when it died

    @cached_property
    def aside(self) -> Loop:
        """A second loop of the process, for what the system does while a caller is blocked."""
        return Loop(self.world, self.node)  # type: ignore[abstract]

    def drain(self) -> None:
        ready, world = self._ready, self.world
        if _running is not self:
            set_running(self)
        try:
            while ready and not self.paused and world.steps_left > 0:
                callback, arguments, context = ready.popleft()
                world.steps_left -= 1
                if callback is None:  # it was cancelled
                    continue
                if not world.steps_left % SAMPLE_EVERY:
                    sample(callback)
                if len(arguments) == 1:  # as a future's callbacks have; a `*` would build a tuple
                    context.run(callback, arguments[0])
                else:
                    context.run(callback, *arguments)
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:
            if self.alive or not isinstance(error, Fenced):
                world.abort(error)
        self._runnable = False

    def wake(self) -> None:
        if not self._runnable:
            self._runnable = True
            self.world.runnable.append(self)

    def die(self) -> None:
        """Fence first, then unwind: `finally` blocks run now, and reach nothing."""
        self.alive = False
        self.world.local.handles.release(self)
        # A task that was about to be heard of is not forgotten: its listener died first.
        announced = {id(argument) for handle in self._ready for argument in handle[1]}
        self._failed += [t for t in self._tasks if _is_unheard(t) and id(t) not in announced]
        self._ready.clear()
        running = set_running(self)
        if "aside" in vars(self):
            self.aside.die()
        for stack in list(self.blocked):
            with contextlib.suppress(Fenced):
                stack.go_on(Fenced())
        self._due_threads.clear()
        self._unwind_tasks()
        while self.at_death:
            self.at_death.pop()()
        set_running(running)

    def start_thread(self, stack: Stack, delay_us: int) -> None:
        self._due_threads[stack] = self.call_later(delay_us / SECOND, self._run_thread, stack)
        if not all(each.is_thread for each in self.blocked):
            self.let_threads_pass()

    def let_threads_pass(self) -> None:
        """Moves waiting threads to the world's clock, so that a blocked loop holds up none."""
        clock = self.world.clock
        for stack, timer in self._due_threads.items():
            timer.cancel()
            clock.after(max(0, round(timer.when() * SECOND) - clock.now_us), self.resume, stack)
        self._due_threads.clear()

    def resume(self, stack: Stack) -> None:
        """Lets a stack of this process go on: at once, after its pause, or never if it is dead."""
        world = self.world
        if self.alive and self.paused:
            world.clock.after(world.processes[self.node].resumes_in_us(), self.resume, stack)
        elif self.alive:
            set_running(self)
            stack.go_on()

    def unheard(self) -> list[BaseException]:
        """The exceptions that nobody has retrieved, in the order in which their tasks began."""
        tasks: list[Any] = [*self._failed, *self._tasks]
        return [task._exception for task in tasks if _is_unheard(task)]

    def time(self) -> float:
        return self.world.clock.now_us / SECOND

    def call_soon(  # type: ignore[override]
        self, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> _Handle:
        handle = _Handle((callback, args, copy_context() if context is None else context))
        if self.alive:
            self._ready.append(handle)
            if not self._runnable:
                self._runnable = True
                self.world.runnable.append(self)
        return handle

    call_soon_threadsafe = call_soon  # type: ignore[assignment]

    def call_later(  # type: ignore[override]
        self,
        delay: float,
        callback: Callable[..., object],
        *args: Any,
        context: Context | None = None,
    ) -> _Timer:
        return self.call_at(self.time() + delay, callback, *args, context=context)

    def call_at(  # type: ignore[override]
        self,
        when: float,
        callback: Callable[..., object],
        *args: Any,
        context: Context | None = None,
    ) -> _Timer:
        handle = _Timer((callback, args, copy_context() if context is None else context))
        handle.due = when
        if when != math.inf:
            clock = self.world.clock
            delay_us = round(when * SECOND) - clock.now_us
            # A timer in the future must move the clock, or code that waits out a deadline spins.
            clock.after(max(delay_us, when > self.time()), self._make_ready, handle)
        return handle

    def create_future(self) -> asyncio.Future[Any]:
        return asyncio.Future(loop=self)

    def create_task(  # type: ignore[override]
        self, coro: Coroutine[Any, Any, Any], *, context: Context | None = None, **options: Any
    ) -> asyncio.Task[Any]:
        if context is None:
            context = copy_context()
        task = asyncio.Task(coro, loop=self, context=context, **options)
        if len(self._tasks) >= self._prune_at:
            self._forget_ended_tasks()
        self._tasks[task] = context
        if self.world.escapes:
            self.world.escapes.watch(task)
        return task

    def get_task_factory(self) -> None:
        """anyio asks, in each task group."""

    def run_in_executor(  # type: ignore[override]
        self, executor: object, func: Callable[..., Any], *args: Any
    ) -> asyncio.Future[Any]:
        """Like a thread, the call runs a little later, and even if its future is cancelled."""
        future = self.create_future()
        stack = Stack(partial(self.work_for, future, partial(func, *args)), is_thread=True)
        stack.awaited = future
        if self.world.explains:
            stack.gr_context.run(calling_code.set, code_here())
        self.start_thread(stack, MS + self.world.draw_work_us(self.node, "thread"))
        return future

    def work_for(self, future: asyncio.Future[Any], function: Callable[[], object]) -> None:
        """What a thread does: it calls the function, and hands the outcome to the future."""
        try:
            settle(future, function())
        except Fenced:
            return
        except Exception as error:
            if self.world.escapes and self.alive:
                self.world.escapes.note_thread(error)
            settle(future, error)

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        """These reports come from the garbage collector, at no reproducible time."""

    # Each future asks this as it is made; `bool()` answers False without running Python.
    get_debug = bool

    def is_running(self) -> bool:
        return self.alive

    def is_closed(self) -> bool:
        return not self.alive

    def _run_thread(self, stack: Stack) -> None:
        del self._due_threads[stack]
        stack.go_on()

    def _unwind_tasks(self) -> None:
        still_running = {}
        while self._tasks:
            task, context = self._tasks.popitem()
            task._log_destroy_pending = False  # type: ignore[attr-defined]
            if getattr(task.get_coro(), "cr_running", False):
                still_running[task] = context
            elif not task.done():
                # In its own context, where its `finally` blocks expect to find their variables.
                context.run(unwind, task.get_coro())
        if still_running:  # the crash came inside one of its calls, which now raises `Fenced`
            self._tasks = still_running
            self.world.clock.after(0, self.die)

    def _forget_ended_tasks(self) -> None:
        self._tasks = {
            task: context
            for task, context in self._tasks.items()
            if not task.done() or _is_unheard(task)
        }
        self._prune_at = 2 * len(self._tasks) + _SPARE_TASKS

    def _make_ready(self, handle: _Handle) -> None:
        if self.alive and handle[0] is not None:
            self._ready.append(handle)
            self.wake()


# A copy of what asyncio holds, because asking it or telling it costs a system call.
_running: Any = None


def set_running(loop: asyncio.AbstractEventLoop | None) -> asyncio.AbstractEventLoop | None:
    """Returns the loop that it replaces."""
    global _running
    before, _running = _running, loop
    asyncio._set_running_loop(loop)
    return before  # type: ignore[no-any-return]


def current_loop() -> Loop:
    """The loop of the calling process, which must be alive."""
    loop: Loop = _running
    if not loop.alive:
        raise Fenced
    return loop


def is_dead() -> bool:
    """Whether the caller is what is left of a process that has crashed."""
    return not getattr(_running, "alive", True)


def running_node() -> str:
    node: str = getattr(_running, "node", "harness")
    return node


@contextlib.contextmanager
def closing_async_generators() -> Iterator[None]:
    """Closes each async generator that is dropped in a task of its own, as asyncio does.

    One whose process has died gets no task. Only what it awaits is unwound.
    """
    owners: dict[int, Loop] = {}  # by the generator's `id`

    def note_owner(generator: AsyncGenerator[Any, Any]) -> None:
        owners[id(generator)] = _running

    def close(generator: AsyncGenerator[Any, Any]) -> None:
        loop = owners.pop(id(generator), None)
        if loop and loop.alive:
            loop.call_soon(lambda: loop.create_task(generator.aclose()))
        else:
            unwind(getattr(generator, "ag_await", None))

    before = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(note_owner, close)
    try:
        yield
    finally:
        sys.set_asyncgen_hooks(*before)


def settle(future: asyncio.Future[Any], outcome: object) -> None:
    """Completes a future with a value or an exception, unless its caller has given up."""
    if future.done():
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)


def _is_unheard(task: Any) -> bool:
    """asyncio's own flag. To ask `task.exception()` would count as hearing of it."""
    return bool(task._log_traceback) and not isinstance(task._exception, Fenced)

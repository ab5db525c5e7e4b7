"""The asyncio event loop of one life of one simulated process."""

from __future__ import annotations

import asyncio
import contextlib
import math
from collections import deque
from collections.abc import Callable, Coroutine
from contextvars import Context
from typing import TYPE_CHECKING, Any

from wavetank.sim.clock import MS, SECOND

if TYPE_CHECKING:
    from wavetank.sim.world import World

_MOST_NESTED_CLEANUPS = 100


class Fenced(BaseException):
    """Raised at code that reaches for a port while its crashed process is being unwound."""


class Loop(asyncio.AbstractEventLoop):
    """Ready callbacks run first in, first out, as asyncio promises; timers live on the SimPy clock.

    A restarted process gets a new loop, so nothing of its past life can run again.
    """

    def __init__(self, world: World, node: str) -> None:
        self.node = node
        self.alive = True
        self.paused = False
        self._world = world
        self._ready: deque[asyncio.Handle] = deque()
        self._runnable = False
        self._tasks: list[asyncio.Task[Any]] = []
        self._prune_at = 64

    def drain(self) -> None:
        ready, world = self._ready, self._world
        asyncio._set_running_loop(self)
        while ready and not self.paused and world.steps_left > 0:
            handle = ready.popleft()
            world.steps_left -= 1
            if not handle._cancelled:
                handle._run()
        self._runnable = False

    def wake(self) -> None:
        if not self._runnable:
            self._runnable = True
            self._world.runnable.append(self)

    def die(self) -> None:
        """Fence first, then unwind: `finally` blocks run now, and reach nothing."""
        self.alive = False
        self._ready.clear()
        running = asyncio._get_running_loop()
        asyncio._set_running_loop(self)
        while self._tasks:
            task = self._tasks.pop()
            if not task.done():
                task._log_destroy_pending = False  # type: ignore[attr-defined]
                _unwind(task.get_coro())
        asyncio._set_running_loop(running)

    def fence(self) -> None:
        if not self.alive:
            raise Fenced

    def time(self) -> float:
        return self._world.clock.now_us / SECOND

    def call_soon(  # type: ignore[override]
        self, callback: Callable[..., object], *args: Any, context: Context | None = None
    ) -> asyncio.Handle:
        handle = asyncio.Handle(callback, args, self, context)
        self._make_ready(handle)
        return handle

    call_soon_threadsafe = call_soon  # type: ignore[assignment]

    def call_later(  # type: ignore[override]
        self,
        delay: float,
        callback: Callable[..., object],
        *args: Any,
        context: Context | None = None,
    ) -> asyncio.TimerHandle:
        return self.call_at(self.time() + delay, callback, *args, context=context)

    def call_at(  # type: ignore[override]
        self,
        when: float,
        callback: Callable[..., object],
        *args: Any,
        context: Context | None = None,
    ) -> asyncio.TimerHandle:
        handle = asyncio.TimerHandle(when, callback, args, self, context)
        if when != math.inf:
            clock = self._world.clock
            delay_us = round(when * SECOND) - clock.now_us
            # A timer in the future must move the clock, or code that waits out a deadline spins.
            clock.after(max(delay_us, when > self.time()), self._make_ready, handle)
        return handle

    def create_future(self) -> asyncio.Future[Any]:
        return asyncio.Future(loop=self)

    def create_task(  # type: ignore[override]
        self, coro: Coroutine[Any, Any, Any], **options: Any
    ) -> asyncio.Task[Any]:
        task = asyncio.Task(coro, loop=self, **options)
        if len(self._tasks) >= self._prune_at:
            self._tasks = [task for task in self._tasks if not task.done()]
            self._prune_at = 2 * len(self._tasks) + 64
        self._tasks.append(task)
        return task

    def run_in_executor(  # type: ignore[override]
        self, executor: object, func: Callable[..., Any], *args: Any
    ) -> asyncio.Future[Any]:
        """Like a thread, the call runs a little later, and even if its future is cancelled."""
        future = self.create_future()

        def work() -> None:
            try:
                settle(future, func(*args))
            except Exception as error:
                settle(future, error)

        self.call_later(MS / SECOND, work)
        return future

    def call_exception_handler(self, context: dict[str, Any]) -> None:
        # Reports without a handle come from the garbage collector, at no reproducible time.
        if "handle" in context:
            self._world.abort(context["exception"])

    def get_debug(self) -> bool:
        return False

    def is_running(self) -> bool:
        return self.alive

    def is_closed(self) -> bool:
        return not self.alive

    def _timer_handle_cancelled(self, handle: asyncio.TimerHandle) -> None:
        pass

    def _make_ready(self, handle: asyncio.Handle) -> None:
        if self.alive and not handle._cancelled:
            self._ready.append(handle)
            if not self._runnable:
                self.wake()


def current_loop() -> Loop:
    """The loop of the calling process, which must be alive."""
    loop = asyncio.get_running_loop()
    assert isinstance(loop, Loop)
    loop.fence()
    return loop


def settle(future: asyncio.Future[Any], outcome: object) -> None:
    """Completes a future with a value or an exception, unless its caller has given up."""
    if future.done():
        return
    if isinstance(outcome, Exception):
        future.set_exception(outcome)
    else:
        future.set_result(outcome)


def _unwind(coroutine: Any) -> None:
    # Each `await` in a `finally` block swallows one close().
    for _ in range(_MOST_NESTED_CLEANUPS):
        if coroutine.cr_frame is None:
            return
        with contextlib.suppress(Exception, Fenced, asyncio.CancelledError):
            coroutine.close()

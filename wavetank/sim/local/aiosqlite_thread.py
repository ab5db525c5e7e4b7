"""The thread in which aiosqlite makes the calls of one connection, one after another."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextvars import Context, copy_context
from types import FrameType
from typing import Any
from weakref import ref

from wavetank.sim.explaining import calling_code, code_here
from wavetank.sim.loop import current_loop
from wavetank.sim.stacks import Stack

_HANDOVER_US = 100
# Each statement and each fetch is a call, so one must be late far less often than a thread is.
_WEIGHT_OF_A_CALL = 0.5


def take_over(caller: FrameType) -> bool:
    """If this is aiosqlite, about to start its thread, gives it a simulated one instead."""
    connection = caller.f_locals.get("self")
    if caller.f_globals.get("__name__") != "aiosqlite.core" or not hasattr(connection, "_tx"):
        return False
    vars(connection)["_tx"] = _Queue(connection)
    return True


class _Queue:
    def __init__(self, connection: Any) -> None:
        self._loop = current_loop()
        self._calls: deque[tuple[Context, asyncio.Future[Any], Callable[[], object]]] = deque()
        self._connection = ref(connection)
        self._loop.world.local.handles.close_on_exit(self._abandon)

    def put_nowait(self, call: tuple[asyncio.Future[Any] | None, Callable[[], object]]) -> None:
        future, function = call
        if self._loop.alive:
            context = copy_context()
            if self._loop.world.explains:
                context.run(calling_code.set, code_here())
            self._calls.append((context, future or self._loop.create_future(), function))
            if len(self._calls) == 1:
                self._start_the_next()

    def _start_the_next(self) -> None:
        context, future, _ = self._calls[0]
        loop = self._loop
        stack = context.run(Stack, self._work, is_thread=True)
        stack.awaited = future
        late_us = context.run(loop.world.draw_work_us, loop.node, "query", _WEIGHT_OF_A_CALL)
        loop.start_thread(stack, _HANDOVER_US + late_us)

    def _work(self) -> None:
        _, future, function = self._calls[0]
        self._loop.work_for(future, function)
        self._calls.popleft()
        if self._calls and self._loop.alive:
            self._start_the_next()

    def _abandon(self) -> None:
        """Marks the connection closed, or aiosqlite would warn that the dead process left it."""
        if connection := self._connection():
            connection._connection = None

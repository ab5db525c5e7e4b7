"""A synchronous call that takes simulated time, such as `httpx.post`."""

import asyncio
import contextlib
from collections.abc import Coroutine
from typing import Any, TypeVar

from wavetank.sim.loop import current_loop
from wavetank.sim.stacks import current_stack

T = TypeVar("T")


def block_on(coroutine: Coroutine[Any, Any, T]) -> T:
    """Holds up the caller until the coroutine ends, while all other processes go on.

    In a thread, only that thread waits. Anywhere else the whole event loop of the process does,
    as a real one would. If the process dies meanwhile, the call raises `Fenced`.
    """
    with contextlib.closing(coroutine):
        loop, stack = current_loop(), current_stack()
        work: asyncio.Task[T] = loop.aside.create_task(coroutine)
        work.add_done_callback(lambda _: loop.world.clock.after(0, loop.resume, stack))
        task = None if stack.is_thread else asyncio.current_task(loop)
        if task:
            asyncio._leave_task(loop, task)  # newer Pythons allow one running task in all
        loop.blocked[stack] = None
        if not stack.is_thread:
            loop.let_threads_pass()
        try:
            stack.wait()
        finally:
            del loop.blocked[stack]
            if task:
                asyncio._enter_task(loop, task)
        return work.result()

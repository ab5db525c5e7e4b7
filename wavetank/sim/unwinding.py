"""Ending the coroutines of a process that has died.

They are closed at once. Left to the garbage collector, their `finally` blocks would run at a moment
that no seed decides.
"""

import asyncio
import contextlib
import ctypes
from typing import Any

from greenlet import GreenletExit  # type: ignore[import-untyped]

_MOST_NESTED_CLEANUPS = 100


class Fenced(BaseException):
    """Raised at code that reaches for storage or the network after its process has died."""


def unwind(coroutine: Any) -> None:
    """Closes a task's coroutine, and any that it awaits and that did not end with it."""
    chain = []
    while hasattr(coroutine, "cr_await"):
        chain.append(coroutine)
        coroutine = coroutine.cr_await
    for each in chain:
        _close(each)


def _close(coroutine: Any) -> None:
    # Each `await` in a `finally` block swallows one close().
    for _ in range(_MOST_NESTED_CLEANUPS):
        if coroutine.cr_frame is None:
            return
        with contextlib.suppress(Exception, Fenced, asyncio.CancelledError, GreenletExit):
            coroutine.close()
    # It is a loop that catches everything. Closed by the garbage collector, outside any run, each
    # of its waits would fail at once and it would spin for ever. So it is never collected.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(coroutine))

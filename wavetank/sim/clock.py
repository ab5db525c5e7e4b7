"""SimPy's clock and event queue, behind plain callbacks.

Time is a whole number of microseconds. It jumps to the next call that is due, so waiting costs
nothing.
"""

import operator
from collections.abc import Callable
from functools import partial
from heapq import heappush
from typing import Any

import simpy
from simpy.events import NORMAL

MS = 1_000
SECOND = 1_000_000


class _Call(partial[object]):
    """What SimPy needs of an event, on an object that is built and fired without running Python."""

    _ok = True
    callbacks = (operator.call,)


class Clock(simpy.Environment):
    __slots__ = ("_now",)

    _now: int
    _queue: list[Any]
    now_us: int  # another name for `_now`; see below

    def after(self, delay_us: int, function: Callable[..., object], *arguments: Any) -> None:
        """Calls that fall due together run in the order in which they were scheduled."""
        call = _Call(function, *arguments)
        heappush(self._queue, (self._now + delay_us, NORMAL, next(self._eid), call))

    def due_within(self, span_us: int) -> list[tuple[int, str]]:
        """How soon each near call is due, and what it is, but for the harness's own polling."""
        near = sorted(entry for entry in self._queue if entry[0] <= self._now + span_us)
        calls = [(due_us - self._now, call.func) for due_us, _, _, call in near]
        return [
            (wait_us, function.__qualname__)
            for wait_us, function in calls
            if getattr(getattr(function, "__self__", None), "node", None) != "harness"
        ]

    def clear(self) -> None:
        self._queue.clear()


# The time is read several times for each event, and a slot is read faster than any property.
Clock.now_us = Clock._now

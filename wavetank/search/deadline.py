"""The moment by which a command must be done, which `--time` sets.

Every wait for a worker heeds it, so code that hangs cannot hold up the command.
"""

import contextlib
import math
import time
from collections.abc import Iterator
from contextvars import ContextVar

# Work stops between two runs when its time is up. A run that is under way gets this much longer.
GRACE_SECONDS = 2.0

_moment: ContextVar[float] = ContextVar("deadline", default=math.inf)


class OutOfTime(Exception):
    """A worker was still at work when the time and its grace were over."""


def within(seconds: float | None) -> contextlib.AbstractContextManager[None]:
    """Sets a deadline for a block, unless an earlier one is set."""
    moment = math.inf if seconds is None else time.monotonic() + seconds
    return _until(min(moment, _moment.get()))


def lifted() -> contextlib.AbstractContextManager[None]:
    """Suspends the deadline for a short block that must be done, however late."""
    return _until(math.inf)


def left() -> float:
    """The seconds left: below zero when the time is up, and infinite if there is no deadline."""
    return _moment.get() - time.monotonic()


def enforce() -> None:
    if left() < -GRACE_SECONDS:
        raise OutOfTime


@contextlib.contextmanager
def _until(moment: float) -> Iterator[None]:
    token = _moment.set(moment)
    try:
        yield
    finally:
        _moment.reset(token)

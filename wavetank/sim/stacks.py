"""Call stacks that can wait while the run goes on, for code that blocks and does not `await`.

Each is a greenlet. Only one runs at a time, and only the simulator says which, so they add no
chance to a run. To step the world from inside a blocked call would be simpler, but then two such
calls could end only in the reverse of the order in which they began.
"""

import asyncio
from collections.abc import Callable
from contextvars import copy_context
from typing import Any

from greenlet import getcurrent, greenlet  # type: ignore[import-untyped]


class Stack(greenlet):  # type: ignore[misc]
    def __init__(self, function: Callable[[], object], is_thread: bool = False) -> None:
        super().__init__(function)
        self.gr_context = copy_context()
        self.is_thread = is_thread  # if not, it runs event loops
        self.awaited: asyncio.Future[Any] | None = None  # gets the result of a thread
        self._waiting: greenlet | None = None  # itself, or one that a library has begun on it

    def go_on(self, error: BaseException | None = None) -> None:
        """Runs it until it ends or waits. With an `error`, its wait raises that."""
        self.parent = getcurrent()
        waiting, self._waiting = self._waiting, None
        target = self if waiting is None else waiting
        if error:
            target.throw(error)
        else:
            target.switch()

    def wait(self) -> None:
        """Returns to the caller of `go_on`."""
        self._waiting = getcurrent()
        self.parent.switch()


def current_stack() -> Stack:
    stack = getcurrent()
    while not isinstance(stack, Stack):  # SQLAlchemy has greenlets of its own
        stack = stack.parent
        assert stack is not None, "only code in a run can block"
    return stack

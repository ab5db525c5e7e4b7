"""Keeping the exceptions of a run that its code could lose.

asyncio loses the exception of a task that nobody awaits, and Python loses an exception when a
`finally` block raises another. A failed assertion must survive both.
"""

from __future__ import annotations

import ast
import asyncio
import linecache
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from wavetank.sim.world import World


class Behind(NamedTuple):
    """What the system knows of a client's last call."""

    topics: tuple[str, ...] = ()  # that a story should tell, with the call's own last
    explanation: str = ""  # of why its work has not ended


class Escape(NamedTuple):
    """An exception that fails the run, with the moment at which it was raised."""

    error: BaseException
    time: float
    events: int  # how long the trace was by then
    raised_in: tuple[str, ...] = ()  # the topics of the last requests whose handlers raised
    behind: Behind = Behind()


class Escapes:
    def __init__(self, world: World) -> None:
        self.home = Path.cwd()  # a run has a working directory of its own
        self.behind_last_call: Callable[[], Behind] = Behind
        self.is_exempt: Callable[[asyncio.Task[Any]], bool] = lambda task: False
        self._world = world
        self._certain: list[Escape] = []
        self._of_tasks: list[Escape] = []
        self._raised_in: deque[str] = deque(maxlen=2)
        self._running: dict[asyncio.Task[Any], None] = {}  # a dict, for its order

    def watch(self, task: asyncio.Task[Any]) -> None:
        if not self.is_exempt(task):
            self._running[task] = None
            task.add_done_callback(self._ended)

    def running_on(self, loop: asyncio.AbstractEventLoop) -> list[asyncio.Task[Any]]:
        """The loop's tasks, oldest first. The order of `asyncio.all_tasks` is not repeatable."""
        return [task for task in self._running if task.get_loop() is loop]

    def add(self, error: BaseException) -> None:
        """Notes an exception that fails the run, whatever becomes of it."""
        self._certain.append(self.now(error))

    def add_hidden_by(self, error: BaseException) -> None:
        """Notes the failed assertion, if any, behind an exception that will be handled."""
        if assertion := assertion_behind(error):
            self.add(assertion)

    def note_handler(self, topic: str, error: BaseException, has_answered: bool) -> None:
        """Notes a handler's exception. It fails the run if its client has had a good answer.

        If not, the client learns of it by a 500, and only an assertion behind it counts.
        """
        self._raised_in.append(topic)
        if has_answered:
            self.add(error)
        else:
            self.add_hidden_by(error)

    def note_thread(self, error: BaseException) -> None:
        """Notes an exception in a thread, which counts as one in a task does."""
        self._of_tasks.append(self.now(error))

    def all(self) -> list[Escape]:
        """The exceptions that fail the run so far, earliest first. A task's may yet be awaited."""
        unheard = [error for loop in self._world.loops for error in loop.unheard()]
        escapes = list(self._certain)
        for escape in self._of_tasks:
            # To be heard of is not enough for an assertion: `gather` hears of some and drops them.
            error = escape.error
            if error in unheard or (assertion_behind(error) and not is_caught_on_purpose(error)):
                escapes.append(escape)
        return sorted(escapes, key=lambda escape: escape.time)

    def now(self, error: BaseException) -> Escape:
        world, raised_in = self._world, tuple(self._raised_in)
        return Escape(error, world.stamp(), len(world.events), raised_in, self.behind_last_call())

    def _ended(self, task: Any) -> None:
        del self._running[task]
        error = task._exception  # `task.exception()` would count as hearing it
        if error is not None:
            self._of_tasks.append(self.now(error))
            # On a task that has ended, all that `cancel` does is to silence its exception.
            task.cancel = lambda msg=None: False


def assertion_behind(error: BaseException) -> AssertionError | None:
    """The failed assertion that this exception is, holds in its group, or has replaced."""
    chain = [error]
    for each in chain:  # it grows, and can lead back to an earlier one
        if isinstance(each, AssertionError):
            return each
        behind = list(each.exceptions) if isinstance(each, BaseExceptionGroup) else []
        if each.__context__ and not is_caught_on_purpose(each.__context__):
            behind.append(each.__context__)
        chain += [other for other in behind if other not in chain]
    return None


def is_caught_on_purpose(error: BaseException) -> bool:
    """Whether it is an assertion that has got to a block that expects an `AssertionError`."""
    if not isinstance(error, AssertionError) or error.__traceback__ is None:
        return False
    file, line = error.__traceback__.tb_frame.f_code.co_filename, error.__traceback__.tb_lineno
    return any(line in lines for lines in _lines_that_may_assert(file))


@lru_cache(maxsize=64)
def _lines_that_may_assert(file: str) -> list[range]:
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:  # the file has changed since it was imported
        return []
    spans = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Try):
            ending = [each for each in node.handlers if not isinstance(each.body[-1], ast.Raise)]
            if any(each.type and _names_assertion_error(each.type) for each in ending):
                spans.append(range(node.lineno, node.handlers[0].lineno))
        elif isinstance(node, ast.With) and any(map(_names_assertion_error, node.items)):
            spans.append(range(node.lineno, (node.end_lineno or node.lineno) + 1))
    return spans


def _names_assertion_error(node: ast.AST) -> bool:
    return any(
        isinstance(part, ast.Name) and part.id == "AssertionError" for part in ast.walk(node)
    )

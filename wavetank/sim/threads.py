"""What threads share and keep apart, for functions that wait in a simulated thread.

All simulated threads are one real thread. So a real lock that one holds while it waits for the disk
would stop the whole run, and a real `threading.local` would be the same for all. Only the code
under test gets these: libraries do not hold their locks across a call that waits.
"""

from __future__ import annotations

import asyncio
import contextlib
import sys
import threading
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from greenlet import getcurrent  # type: ignore[import-untyped]

from wavetank.sim.blame import is_under_test
from wavetank.sim.blocking import block_on
from wavetank.sim.loop import current_loop, settle

if TYPE_CHECKING:
    from wavetank.sim.world import World


def _this_thread() -> Any:
    """Identifies the simulated thread. All stacks of the event loop count as one."""
    stack = getcurrent()
    return stack if getattr(stack, "is_thread", False) else _this_thread


class Lock:
    """A `threading.Lock` for which a thread waits in simulated time."""

    def __init__(self) -> None:
        self._is_held = False
        self._waiters: deque[asyncio.Future[None]] = deque()

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if self._is_held and blocking and timeout >= 0:
            block_on(self._until_free(timeout))
        while self._is_held and blocking and timeout < 0:  # another waiter may come first
            block_on(self._until_free(None))
        was_held, self._is_held = self._is_held, True
        return not was_held

    def release(self) -> None:
        if not self._is_held:
            raise RuntimeError("release unlocked lock")
        self._is_held = False
        while self._waiters:
            settle(self._waiters.popleft(), None)

    def locked(self) -> bool:
        return self._is_held

    def __enter__(self) -> bool:
        return self.acquire()

    def __exit__(self, *_: object) -> None:
        self.release()

    async def _until_free(self, seconds: float | None) -> None:
        if self._is_held:
            freed = current_loop().create_future()
            self._waiters.append(freed)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(freed, seconds)


class RLock(Lock):
    def __init__(self) -> None:
        super().__init__()
        self._owner: object = None
        self._depth = 0

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        if self._is_owned():
            self._depth += 1
        elif super().acquire(blocking, timeout):
            self._owner = _this_thread()
        return self._is_owned()

    def release(self) -> None:
        if self._depth:
            self._depth -= 1
        else:
            self._owner = None
            super().release()

    def _is_owned(self) -> bool:
        """`threading.Condition` asks by this name."""
        return self._owner is _this_thread()


class Local:
    """A `threading.local`. Each function that is sent to a thread gets a thread of its own."""

    def __init__(self) -> None:
        object.__setattr__(self, "_by_thread", WeakKeyDictionary())

    def __getattr__(self, name: str) -> Any:
        try:
            return self._own()[name]
        except KeyError:
            raise AttributeError(name) from None

    def __setattr__(self, name: str, value: object) -> None:
        self._own()[name] = value

    def __delattr__(self, name: str) -> None:
        getattr(self, name)
        del self._own()[name]

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        return self._own()

    def _own(self) -> dict[str, Any]:
        own: dict[str, Any] = self._by_thread.setdefault(_this_thread(), {})
        return own


# By the type of the real thing.
SIMULATED: dict[type, Callable[[], object]] = {
    type(threading.Lock()): Lock,
    type(threading.RLock()): RLock,
    threading.local: Local,
}


def for_code_under_test(world: World, real: Callable[[], object]) -> object:
    made = real()
    caller = sys._getframe(2).f_code.co_filename
    # A dataclass makes its defaults in code that has no file.
    if is_under_test(caller) or caller == "<string>":
        return SIMULATED[type(made)]()
    return made

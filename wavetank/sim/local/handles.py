"""The files that each life of a process has open, so that its death can take them away."""

import contextlib
import io
import os
import weakref
from collections.abc import Callable

from wavetank.sim.loop import Loop, current_loop


class Handles:
    """The open descriptors of a run, each with the life that opened it.

    A dead life's file objects are closed, and what their buffers hold is never written.

    Its bare descriptors lead to /dev/null until the run ends, which releases their locks. To close
    one would let a new file get the same number, and the dead life could then close that.
    """

    def __init__(self) -> None:
        self._open: dict[int, tuple[Loop, os.stat_result]] = {}
        self._files: weakref.WeakValueDictionary[int, io.FileIO] = weakref.WeakValueDictionary()
        self._closers: dict[Loop, list[Callable[[], None]]] = {}
        self.names: dict[int, str] = {}  # by descriptor

    def add(self, descriptor: int, status: os.stat_result, name: str) -> None:
        self._open[descriptor] = current_loop(), status
        self.names[descriptor] = name
        self._files.pop(descriptor, None)

    def hand_to(self, file: io.FileIO) -> None:
        """From now on the file object closes the descriptor."""
        self._files[file.fileno()] = file

    def forget(self, descriptor: int) -> None:
        self._open.pop(descriptor, None)

    def close_on_exit(self, close: Callable[[], None]) -> None:
        """Has the life's exit call this, for what holds descriptors itself, as SQLite does."""
        self._closers.setdefault(current_loop(), []).append(close)

    def release(self, loop: Loop) -> None:
        """Takes away all that this life has open, as its exit does."""
        for close in self._closers.pop(loop, ()):
            close()
        for descriptor in [each for each, (owner, _) in self._open.items() if owner is loop]:
            file = self._files.get(descriptor)
            if file is not None:
                file.close()
            if file is None and self._is_still_open(descriptor):
                self._disconnect(descriptor, loop)
            else:
                self.forget(descriptor)

    def close_all(self) -> None:
        """Closes the descriptors that are left, once every life has been released."""
        for descriptor in filter(self._is_still_open, self._open):
            os.close(descriptor)
        self._open.clear()

    def _disconnect(self, descriptor: int, loop: Loop) -> None:
        with io.FileIO(os.devnull, "r+") as null:
            os.dup2(null.fileno(), descriptor, inheritable=False)
        self._open[descriptor] = loop, os.fstat(descriptor)

    def _is_still_open(self, descriptor: int) -> bool:
        """Whether the number still means the same file. A file object closes it unnoticed."""
        with contextlib.suppress(OSError):
            return os.path.samestat(os.fstat(descriptor), self._open[descriptor][1])
        return False

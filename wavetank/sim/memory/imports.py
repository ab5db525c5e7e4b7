"""Hearing which modules of the project use storage while they are imported.

`db = sqlite3.connect("streams.db")` at the top of a module runs before any run, and in the wrong
directory. The pytest plugin imports this file, so it imports little itself.
"""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

from wavetank.sim import blame
from wavetank.sim.stand_ins import StandIn

_WRITING = os.O_WRONLY | os.O_RDWR
_CHANGES = frozenset({"sqlite3.connect", "os.mkdir"})
_LOOKS = frozenset({"open", "os.listdir", "os.scandir"})


@dataclass
class Use:
    """What one module did with storage."""

    holds_any: bool = False  # it wrote, connected, or asked for the working directory
    looked_at: dict[str, Path] = field(default_factory=dict)  # relative paths, and where they were
    written: set[str] = field(default_factory=set)


uses: dict[str, Use] = {}  # by the module's file
_is_watching = False
_real_getcwd = os.getcwd


@contextlib.contextmanager
def watched() -> Iterator[None]:
    global _is_watching
    _hear_audit_events()
    before = _is_watching, os.stat, os.getcwd
    _is_watching = True
    # Python audits neither of these.
    vars(os).update(stat=_Heard(os.stat), getcwd=_Heard(os.getcwd))
    try:
        yield
    finally:
        _is_watching, os.stat, os.getcwd = before


class _Heard(StandIn):
    def __init__(self, real: Any) -> None:
        self.real = real

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        if _is_watching and arguments:
            _note_look(arguments[0])
        elif _is_watching:
            use = _use_of_the_importing_module()
            if use:
                use.holds_any = True
        return self.real(*arguments, **options)


@functools.cache
def _hear_audit_events() -> None:
    """Once, since Python cannot take such a hook away again."""
    sys.addaudithook(_audit)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if not _is_watching:
        return
    if event in _CHANGES or (event == "open" and arguments[2] & _WRITING):
        if use := _use_of_the_importing_module():
            use.holds_any = True
            use.written.add(_relative(arguments[0]))
    elif event in _LOOKS:
        _note_look("." if arguments[0] is None else arguments[0])


def _note_look(path: object) -> None:
    relative = _relative(path)
    if not relative:
        return
    if use := _use_of_the_importing_module():
        use.looked_at[relative] = Path(_real_getcwd(), relative)


def _relative(path: object) -> str:
    """Returns the path relative to the working directory, or "" if it leads elsewhere."""
    if not isinstance(path, str | bytes | os.PathLike):
        return ""
    plain = os.path.normpath(os.fsdecode(path))
    return "" if plain.startswith(("/", "..")) else plain


def _use_of_the_importing_module() -> Use | None:
    if blame.is_housekeeping():
        return None
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    if frame is None or not blame.is_under_test(frame.f_code.co_filename):
        return None
    return uses.setdefault(frame.f_code.co_filename, Use())

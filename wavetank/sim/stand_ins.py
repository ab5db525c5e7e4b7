"""Functions that take the place of the standard library's, and differ only inside a run."""

from __future__ import annotations

import contextlib
import gc
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from types import CellType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wavetank.sim.world import World

_current: tuple[World, int] | None = None  # and the thread that runs it


@contextlib.contextmanager
def inside(world: World | None) -> Iterator[None]:
    global _current
    before = _current
    _current = (world, threading.get_ident()) if world else None
    try:
        yield
    finally:
        _current = before


@contextlib.contextmanager
def outside_the_run() -> Iterator[None]:
    """Makes the stand-ins real for a block, for the harness's own files and processes."""
    with inside(None):
        yield


def is_inside(world: World) -> bool:
    return _current == (world, threading.get_ident())


def in_a_run(real: Callable[..., Any], simulated: Callable[..., Any]) -> Callable[..., Any]:
    """A function that calls `simulated` inside a run, with the world first, and else `real`.

    Unlike a `StandIn`, it can be a method.
    """

    def dispatch(*arguments: Any, **options: Any) -> Any:
        if _current and _current[1] == threading.get_ident():
            return simulated(_current[0], *arguments, **options)
        return real(*arguments, **options)

    return dispatch


class StandIn:
    """Passes for a built-in function or class. `simulated` gets the world and the real one first.

    Like a built-in it does not become a method in a class, and it is equal to the real one, since
    libraries ask such things as `os.open in os.supports_dir_fd`.
    """

    def __init__(self, real: Any, simulated: Callable[..., Any]) -> None:
        self.real = real
        self._simulated = simulated

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        if _current and _current[1] == threading.get_ident():
            return self._simulated(_current[0], self.real, *arguments, **options)
        return self.real(*arguments, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "real"), name)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.real

    def __hash__(self) -> int:
        return hash(self.real)

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, self.real)

    def __mro_entries__(self, bases: object) -> tuple[type]:
        return (self.real,)

    def __or__(self, other: Any) -> Any:
        return self.real | other

    def __ror__(self, other: Any) -> Any:
        return other | self.real


_modules_when_rebound = 0


def rebind_aliases(stand_ins: Sequence[StandIn]) -> None:
    """Reaches the names that code has bound before any run, as `from os import fsync` does.

    To see a write and miss its fsync would be a false alarm. The names stay bound to the stand-ins.
    """
    global _modules_when_rebound
    if _modules_when_rebound == len(sys.modules):
        return
    _modules_when_rebound = len(sys.modules)
    by_id = {id(each.real): each for each in stand_ins}
    for holder in gc.get_referrers(*(each.real for each in stand_ins)):
        if isinstance(holder, CellType):
            holder.cell_contents = by_id[id(holder.cell_contents)]
        elif isinstance(holder, dict) and _is_a_module_of_others(holder):
            for name, value in holder.items():
                holder[name] = by_id.get(id(value), value)


def _is_a_module_of_others(names: dict[Any, Any]) -> bool:
    package = str(names.get("__name__")).partition(".")[0]
    return "__spec__" in names and package != "wavetank" and package not in sys.stdlib_module_names

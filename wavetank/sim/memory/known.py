"""A cache, across runs, of the state and the modules that a host's code can reach.

An entry is worked out again if any of that state has changed since it was saved.
"""

import sqlite3
from functools import cached_property
from types import ModuleType

from wavetank.sim.memory import imports, reloading
from wavetank.sim.memory.reach import Reach

_MOST_CODE_REMEMBERED = 32


class Known:
    def __init__(self, code: object, is_a_factory: bool) -> None:
        self.code = code
        self.reach = Reach()
        # What a factory holds, its maker has put there, and may mean to outlive a crash.
        self.reach.add([code], is_state=not is_a_factory)
        # What others could reach in the last run, which holds for as long as they are the same.
        self.askers: list[object] = []
        self.others: Reach | None = None
        self._dependents: dict[tuple[ModuleType, ...], list[ModuleType]] = {}

    @cached_property
    def homes(self) -> list[tuple[ModuleType, str]]:
        return reloading.homes_of(self.code)

    @cached_property
    def modules(self) -> list[ModuleType]:
        """All that a start of this code would import, and that can run again."""
        own = [module.__name__ for module, _ in self.homes]
        return reloading.with_imports([*own, *self.reach.modules])

    @cached_property
    def storing(self) -> list[ModuleType]:
        """Those whose import has used storage."""
        if not imports.uses:
            return []
        return [module for module in self.modules if module.__file__ in imports.uses]

    @cached_property
    def holds_a_connection(self) -> bool:
        kinds = map(type, self.reach.objects.values())
        return any(issubclass(kind, sqlite3.Connection) for kind in kinds)

    def with_dependents(self, changed: tuple[ModuleType, ...]) -> list[ModuleType]:
        if changed not in self._dependents:
            self._dependents[changed] = reloading.with_dependents(changed, self.modules)
        return self._dependents[changed]


_known: dict[int, Known] = {}  # by the `id` of the code, the least recently used first


def known_of(code: object, is_a_factory: bool) -> Known:
    known = _known.pop(id(code), None)
    if known is None or any(each.is_changed() for each in known.reach.saved.values()):
        known = Known(code, is_a_factory)
    if len(_known) >= _MOST_CODE_REMEMBERED:
        del _known[next(iter(_known))]
    _known[id(code)] = known
    return known

"""Finding the state that some code can get at, by following the names that it uses."""

import sys
from collections import deque
from collections.abc import Collection, Iterable, MutableMapping
from functools import partial
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from wavetank.sim import blame
from wavetank.sim.memory import saved
from wavetank.sim.memory.names import used_by
from wavetank.sim.memory.saved import ClassNames, Entries, Items, Names, Saved, Slots, Variable

# How far to look inside a library's objects, such as an application, for more of the project's.
_LIBRARY_DEPTH = 12
_PLAIN = frozenset({type(None), bool, int, float, complex, str, bytes, range, CodeType})
# Their objects lead to everything in the process, or are a test's own.
_NOT_ENTERED = (
    *("logging", "loguru", "unittest", "mock", "_pytest", "hypothesis", "wavetank.sim"),
    *("os", "asyncio.base_events", "asyncio.unix_events", "_asyncio", "importlib"),
)
# Their objects only hold what the code puts there.
_MERE_HOLDERS = ("asyncio.locks", "asyncio.queues", "starlette.datastructures", "types", "queue")


class Reach:
    """The project is the code under test; all that is installed is a library."""

    def __init__(self, left_out: Collection[int] = ()) -> None:
        self.saved: dict[int, Saved] = {}  # by the `id` of the holder
        self.names: set[tuple[int, str]] = set()  # the globals and class attributes that it uses
        self.caches: dict[int, Any] = {}  # functions that have `cache_clear`
        self.renewals: list[tuple[Entries, Any]] = []  # and the name; see `saved.renewed`
        self.modules: dict[str, None] = {}
        self.objects: dict[int, object] = {}  # all that it has met
        self._left_out = left_out
        self._assigned: set[str] = set()
        self._met: set[tuple[int, bool, bool]] = set()
        self._pending: deque[tuple[Any, bool, int]] = deque()

    def add(self, values: Iterable[object], is_state: bool = True) -> None:
        """Unless `is_state`, what the values hold is another's; the globals they use are state."""
        self._meet(values, is_state, 0)
        while self._pending:
            self._enter(*self._pending.popleft())

    def add_frame(self, frame: FrameType) -> None:
        self._follow_names(frame.f_code, frame.f_globals)
        self.add(() if frame.f_locals is frame.f_globals else list(frame.f_locals.values()))

    def _meet(self, values: Iterable[object], is_state: bool, depth: int) -> None:
        """`depth` counts the steps since the last object of the project."""
        for value in values:
            if type(value) in _PLAIN or id(value) in self._left_out or depth > _LIBRARY_DEPTH:
                continue
            if (key := (id(value), is_state, depth == 0)) not in self._met:
                self._met.add(key)
                self.objects[id(value)] = value
                self._pending.append((value, is_state, depth))

    def _enter(self, value: Any, is_state: bool, depth: int) -> None:
        kind = type(value)  # and not `isinstance`, which a proxy would answer by running code
        if kind is FunctionType:
            self._enter_function(value, is_state, depth)
        elif issubclass(kind, type):
            self._enter_class(value)
        elif kind is MethodType:
            self._meet((value.__func__, value.__self__), is_state, depth)
        elif issubclass(kind, partial):
            self._meet((value.func, *value.args, *value.keywords.values()), is_state, depth)
        elif kind in (staticmethod, classmethod):
            self._meet((value.__func__,), is_state, depth)
        elif kind is property:
            self._meet((value.fget, value.fset), is_state, depth)
        elif not (issubclass(kind, ModuleType) or _is_from(kind, _NOT_ENTERED)):
            self._enter_object(value, is_state, depth)

    def _enter_function(self, function: FunctionType, is_state: bool, depth: int) -> None:
        if blame.is_under_test(function.__code__.co_filename):
            self._follow_names(function.__code__, function.__globals__)
            depth = 0
        else:
            self._note_cache(function, is_state)
            depth += 1
        for cell in function.__closure__ or ():
            self._hold(Variable(cell), is_state, depth)
        if vars(function):
            self._hold(Entries(vars(function)), is_state, depth)
        defaults = *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()
        self._meet(defaults, is_state, depth)

    def _enter_class(self, kind: type) -> None:
        self._meet(kind.__bases__, True, 0)
        if _is_of_the_project(kind):
            names = self._names_of(kind, ClassNames)
            # A library may keep its own records there, as Enum and pydantic do.
            own = [
                name
                for name, value in names.entries.items()
                if not (name.startswith("_") and name.endswith("_")) or callable(value)
            ]
            self._use(names, own)

    def _enter_object(self, value: Any, is_state: bool, depth: int) -> None:
        kind = type(value)
        if _is_of_the_project(kind) or _is_from(kind, ("starlette.datastructures",)):
            depth = 0
        inner_depth = depth and depth + 1
        self._meet((kind,), True, 0)
        self._note_cache(value, is_state)
        if issubclass(kind, tuple | frozenset):
            self._meet(value, is_state, inner_depth)
        elif issubclass(kind, list | set | deque | bytearray):
            self._meet(value, is_state, inner_depth)
            if is_state and depth == 0:
                self.saved.setdefault(id(value), Items(value))
        elif issubclass(kind, dict) or (depth == 0 and issubclass(kind, MutableMapping)):
            self._hold(Entries(value), is_state, inner_depth)
        if not (_is_of_the_project(kind) or _is_from(kind, _MERE_HOLDERS)):
            inner_depth = depth + 1
        if attributes := _attributes_of(value):
            self._hold(attributes, is_state, inner_depth)
        if saved.slots_of(kind):
            self._hold(Slots(value), is_state, inner_depth)

    def _hold(self, entries: Entries, is_state: bool, depth: int) -> None:
        self._meet(entries.entries.values(), is_state, depth)
        if is_state and depth == 0 and id(entries.holder) not in self.saved:
            self.saved[id(entries.holder)] = entries
            for name, value in entries.entries.items():
                if saved.cannot_be_copied(value):
                    self.renewals.append((entries, name))

    def _follow_names(self, code: CodeType, home: dict[str, Any]) -> None:
        """A name may also be an attribute of a module that it uses, or imports in its body."""
        used = used_by(code, self._left_out)
        self._assigned |= used.assigned
        wanted = sorted(used.names)
        imported = [*wanted, *(f"{home.get('__package__')}.{name}" for name in wanted)]
        namespaces = [home, *_namespaces_among(map(sys.modules.get, imported))]
        for namespace in namespaces:  # it grows
            self.modules[str(namespace.get("__name__"))] = None
            self._use(self._names_of(namespace, Names), wanted)
            for further in _namespaces_among(map(namespace.get, wanted)):
                if not any(further is each for each in namespaces):
                    namespaces.append(further)

    def _names_of(self, holder: Any, kind: type[Names]) -> Names:
        if id(holder) not in self.saved:
            self.saved[id(holder)] = names = kind(holder)
            names.assigned = self._assigned
        found = self.saved[id(holder)]
        assert isinstance(found, Names)
        return found

    def _use(self, names: Names, wanted: Iterable[str]) -> None:
        for name in wanted:
            if (key := (id(names.holder), name)) in self.names:
                continue
            self.names.add(key)
            value = names.entries.get(name)
            self._meet((value,), True, 0)
            if saved.cannot_be_copied(value):
                self._assigned.add(name)
                self.renewals.append((names, name))

    def _note_cache(self, function: Any, is_state: bool) -> None:
        attributes = _attributes_of(function)
        wrapped = attributes and attributes.entries.get("__wrapped__")
        if not (is_state and attributes and isinstance(wrapped, FunctionType)):
            return
        has_a_cache = "cache_clear" in attributes.entries or hasattr(type(function), "cache_clear")
        if has_a_cache and blame.is_under_test(wrapped.__code__.co_filename):
            self.caches[id(function)] = function


def is_a_module_of_the_project(module: object) -> bool:
    if not issubclass(type(module), ModuleType):
        return False
    names = object.__getattribute__(module, "__dict__")  # which does not wake a lazy module
    if file := names.get("__file__"):
        return blame.is_under_test(str(file))
    if names.get("__name__") == "__main__":  # a notebook
        return True
    return any(blame.is_under_test(f"{folder}/") for folder in names.get("__path__", ()))


def _namespaces_among(values: Iterable[object]) -> list[dict[str, Any]]:
    return [vars(value) for value in values if is_a_module_of_the_project(value)]


def _is_of_the_project(kind: type) -> bool:
    return is_a_module_of_the_project(sys.modules.get(str(kind.__module__)))


def _is_from(kind: type, packages: tuple[str, ...]) -> bool:
    return any(f"{kind.__module__}.".startswith(f"{package}.") for package in packages)


def _attributes_of(value: object) -> Entries | None:
    try:
        attributes = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return None
    return Entries(attributes) if type(attributes) is dict else None

"""Shallow copies that can be put back in place, so that every name for the object sees it."""

import ast
import itertools
import operator
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, MutableSet
from functools import cached_property
from types import CellType, MemberDescriptorType
from typing import Any

from wavetank.sim import threads

_ABSENT = object()


class Saved(ABC):
    def __init__(self, holder: Any) -> None:
        self.holder = holder

    @property
    def is_by_name(self) -> bool:
        """Whether others share it name by name, as a module, and not as a whole."""
        return False

    @abstractmethod
    def is_changed(self) -> bool: ...

    def needs_restoring(self) -> bool:
        return self.is_changed()

    @abstractmethod
    def restore(self, kept_names: Collection[tuple[int, str]]) -> None:
        """`kept_names` are left as they are. Each comes with the `id` of its holder."""


class Items(Saved):
    """The saved items of a list, a deque, a bytearray or a set."""

    def __init__(self, holder: Any) -> None:
        super().__init__(holder)
        self.items = list(holder)

    def is_changed(self) -> bool:
        return len(self.holder) != len(self.items) or not _are_the_same(self.holder, self.items)

    def restore(self, kept_names: Collection[tuple[int, str]]) -> None:
        self.holder.clear()
        if isinstance(self.holder, MutableSet):
            self.holder |= set(self.items)
        else:
            self.holder.extend(self.items)


class Entries(Saved):
    """The saved entries of a mapping, which may be the attributes of an object."""

    def __init__(self, holder: Any) -> None:
        super().__init__(holder)
        self.entries = dict(self.read())

    def read(self) -> Mapping[Any, Any]:
        entries: Mapping[Any, Any] = self.holder
        return entries

    def write(self, name: Any, value: object) -> None:
        self.holder[name] = value

    def is_changed(self) -> bool:
        now, before = self.read(), self.entries
        if len(now) != len(before):
            return True
        return not (_are_the_same(now, before) and _are_the_same(now.values(), before.values()))

    def restore(self, kept_names: Collection[tuple[int, str]]) -> None:
        self.holder.clear()
        for name, value in self.entries.items():
            self.write(name, value)


class Names(Entries):
    """The saved globals of a module. Only those that the host's code assigns are put back."""

    assigned: Collection[str] | None = None  # None for all

    @property
    def is_by_name(self) -> bool:
        return self.assigned is not None

    def needs_restoring(self) -> bool:
        """Most names are functions and imports, which the host's code never assigns."""
        now, before = self.read(), self.entries
        if len(now) != len(before):
            return True
        for name in self._own_names:  # noqa: SIM110  # a generator costs more than most of these loops
            if now.get(name, _ABSENT) is not before[name]:
                return True
        return False

    @cached_property
    def _own_names(self) -> list[str]:
        return [name for name in self.entries if self.assigned is None or name in self.assigned]

    def write(self, name: str, value: object) -> None:
        if value is _ABSENT:
            del self.holder[name]
        else:
            self.holder[name] = value

    def restore(self, kept_names: Collection[tuple[int, str]]) -> None:
        now = dict(self.read())
        for name in self.entries | now:
            is_own = self.assigned is None or name in self.assigned
            before = self.entries.get(name, _ABSENT)
            is_changed = now.get(name, _ABSENT) is not before
            if is_changed and is_own and (id(self.holder), name) not in kept_names:
                self.write(name, before)


class ClassNames(Names):
    def read(self) -> Mapping[str, Any]:
        names: Mapping[str, Any] = vars(self.holder)
        return names

    def write(self, name: str, value: object) -> None:
        if value is _ABSENT:
            delattr(self.holder, name)
        else:
            setattr(self.holder, name, value)


class Slots(Names):
    """The saved attributes of an object whose class has `__slots__`."""

    def read(self) -> Mapping[str, Any]:
        values = {}
        for name, slot in slots_of(type(self.holder)).items():
            try:
                values[name] = slot.__get__(self.holder)
            except AttributeError:
                continue
        return values

    def write(self, name: str, value: object) -> None:
        slot = slots_of(type(self.holder))[name]
        if value is _ABSENT:
            slot.__delete__(self.holder)
        else:
            slot.__set__(self.holder, value)


class Variable(Names):
    """The saved value of one variable of a closure."""

    holder: CellType

    def read(self) -> Mapping[str, Any]:
        try:
            return {"value": self.holder.cell_contents}
        except ValueError:
            return {}

    def write(self, name: str, value: object) -> None:
        if value is _ABSENT:
            del self.holder.cell_contents
        else:
            self.holder.cell_contents = value


def slots_of(kind: type) -> dict[str, MemberDescriptorType]:
    return {
        name: slot
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for name, slot in vars(base).items()
        if isinstance(slot, MemberDescriptorType)
    }


def cannot_be_copied(value: object) -> bool:
    """Whether each life gets a `renewed` one instead."""
    return type(value) is itertools.count or type(value) in threads.SIMULATED


def renewed(value: object) -> object:
    if type(value) is itertools.count:  # only its repr tells where it stands
        arguments = repr(value).removeprefix("count(").removesuffix(")")
        return itertools.count(*ast.literal_eval(f"({arguments},)"))
    return threads.SIMULATED[type(value)]()


def _are_the_same(some: Iterable[object], others: Iterable[object]) -> bool:
    return all(map(operator.is_, some, others))

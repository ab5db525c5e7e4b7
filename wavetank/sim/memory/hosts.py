"""The memory of each host of one run."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import TYPE_CHECKING, Any

from greenlet import getcurrent  # type: ignore[import-untyped]

from wavetank.sim import blame
from wavetank.sim.memory import reloading, saved
from wavetank.sim.memory.known import known_of
from wavetank.sim.memory.reach import Reach, is_a_module_of_the_project
from wavetank.sim.stand_ins import outside_the_run

if TYPE_CHECKING:
    from wavetank.sim.world import World


class Memories:
    def __init__(self, world: World) -> None:
        self.world = world
        self.hosts: dict[str, Memory] = {}  # by node
        self.observers: list[object] = []  # code that tests the hosts, beside what is on the stack

    def add(self, node: str, code: object, is_a_factory: bool = True) -> Memory:
        if earlier := self.hosts.get(node):  # a new deployment
            earlier.restore()
        self.hosts[node] = Memory(self, code, is_a_factory)
        return self.hosts[node]

    def note_import(self, node: str, name: str) -> None:
        if node in self.hosts and is_a_module_of_the_project(sys.modules.get(name)):
            self.hosts[node].imported.append(name)

    def close(self) -> None:
        for memory in self.hosts.values():
            memory.restore()


class Memory:
    """What one host keeps in its modules, its classes and the closures of its functions."""

    def __init__(self, memories: Memories, code: object, is_a_factory: bool) -> None:
        self.code = code
        self.known = known_of(code, is_a_factory)
        self.imported: list[str] = []  # the modules that this life was the first to import
        self.must_run_again = False  # for code that is built by its module, and by no function
        self._memories = memories
        self._has_lived = False
        self._reloaded: list[saved.Entries] = []

    def begin_a_life(self) -> Any:
        """Returns the code, which is a new object if its module has run again."""
        if self._has_lived:
            self.restore()
        else:
            self._clear_caches()
        self._has_lived = True
        renewed: dict[int, object] = {}
        for holder, name in self.known.reach.renewals:
            value = holder.entries[name]
            if id(value) not in self._others.objects:
                holder.write(name, renewed.setdefault(id(value), saved.renewed(value)))
        modules = self._modules_to_run_again()
        if not modules:
            self._memories.world.local.has_early_connection |= self.known.holds_a_connection
            return self.code
        self._reloaded = [saved.Entries(vars(module)) for module in modules]
        with outside_the_run():
            reloading.copy_inputs(modules)
            self._memories.world.local.shadow.trust_what_is_there()
        try:
            reloading.run_again(modules)
        except BaseException:
            self._put_modules_back()  # the test may call them while the host is down
            raise
        finally:
            self.imported.clear()  # they were there before, and stay
        code = getattr(*self.known.homes[0]) if self.known.homes else self.code
        if self.must_run_again and code is self.code:
            raise blame.Unsupported(
                "a library has built the application, so it cannot start anew; "
                "give a function that builds one"
            )
        return code

    def restore(self) -> None:
        self._put_modules_back()
        while self.imported:
            _forget_module(self.imported.pop())
        for each in self.known.reach.saved.values():
            if not each.needs_restoring():
                continue
            if each.is_by_name or id(each.holder) not in self._others.saved:
                each.restore(self._others.names)
        self._clear_caches()

    def _clear_caches(self) -> None:
        for key, function in self.known.reach.caches.items():
            if key not in self._others.objects:
                function.cache_clear()

    def _put_modules_back(self) -> None:
        while self._reloaded:
            self._reloaded.pop().restore(())

    @cached_property
    def _others(self) -> Reach:
        """What the test and the other hosts can reach, other than through this host's code."""
        memories, frames = self._memories, list(_frames_of_the_test())
        askers = [*memories.observers, *(frame.f_code for frame in frames)]
        askers += [memory.known for memory in self._other_hosts]
        if self.known.others and list(map(id, askers)) == list(map(id, self.known.askers)):
            return self.known.others
        own = [part for memory in memories.hosts.values() for part in _parts_of(memory.code)]
        others = Reach(left_out=set(map(id, own)))
        others.add(memories.observers)
        for frame in frames:
            others.add_frame(frame)
        for memory in self._other_hosts:
            others.objects |= memory.known.reach.objects
            others.saved |= memory.known.reach.saved
            others.names |= memory.known.reach.names
        self.known.askers, self.known.others = askers, others
        return others

    @property
    def _other_hosts(self) -> list[Memory]:
        return [memory for memory in self._memories.hosts.values() if memory is not self]

    def _modules_to_run_again(self) -> list[ModuleType]:
        known = self.known
        changed = [module for module in known.storing if _depends_on_the_run(module)]
        if self.must_run_again:
            changed += [module for module, _ in known.homes]
        if not changed:
            return []
        modules = known.with_dependents(tuple(changed))
        of_others = [module for other in self._other_hosts for module in other.known.modules]
        shared = [module for module in modules if module in of_others]
        if shared and self.must_run_again:
            raise blame.Unsupported(
                f"two hosts share {shared[0].__file__}, so one cannot start without the other; "
                "give each a function that builds its application"
            )
        return [] if shared else modules


def _depends_on_the_run(module: ModuleType) -> bool:
    use = reloading.use_of(module)
    return use.holds_any or any(Path(path).exists() for path in use.looked_at)


def _parts_of(code: object) -> Iterator[object]:
    """The names by which a test can hand this code over, without using it."""
    yield code
    if isinstance(code, list | tuple):
        yield from code
    elif isinstance(code, partial):
        yield from _parts_of(code.func)
    elif isinstance(code, MethodType):
        yield from _parts_of(code.__func__)
    elif isinstance(code, FunctionType):
        yield code.__code__


def _frames_of_the_test() -> Iterator[Any]:
    """Those that have started the run, which goes on in stacks of its own."""
    stack = getcurrent()
    while stack.parent:
        stack = stack.parent
    frame = stack.gr_frame or sys._getframe()
    while frame:
        if blame.is_under_test(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def _forget_module(name: str) -> None:
    module = sys.modules.pop(name, None)
    package, _, attribute = name.rpartition(".")
    if module and getattr(sys.modules.get(package), attribute, None) is module:
        delattr(sys.modules[package], attribute)

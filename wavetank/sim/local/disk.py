"""What happens around each call that a process makes to ordinary storage."""

from __future__ import annotations

import asyncio
import shutil
from collections.abc import Callable, Mapping
from contextvars import Context
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from greenlet import getcurrent  # type: ignore[import-untyped]

from wavetank.sim.blocking import block_on
from wavetank.sim.choices import Menu
from wavetank.sim.clock import MS
from wavetank.sim.explaining import code_here
from wavetank.sim.faults import ENOSPC, FAILED_FSYNC, POWER_LOSS, SLOW_STORAGE, Fault, FaultKind
from wavetank.sim.happenings import StorageCalled, StorageChanged
from wavetank.sim.local.handles import Handles
from wavetank.sim.local.outside import Outside
from wavetank.sim.local.shadow import Shadow
from wavetank.sim.loop import current_loop, running_node
from wavetank.sim.page_cache import Inode
from wavetank.sim.process import Process
from wavetank.sim.scratch import SQLITE_SUFFIXES
from wavetank.sim.stand_ins import outside_the_run
from wavetank.sim.trace import current_topic, duration

if TYPE_CHECKING:
    from wavetank.sim.world import Disruption, World

T = TypeVar("T")

# Told the verb, the paths (None if any may have changed), and the topic (None for a power loss).
Watcher = Callable[[str, list[str] | None, str | None], object]

_UNUSED = "the code was not seen to write a file or a database"
_USE_LIVE = "`wavetank live` kills the real process"

_LONGEST_NAME = 40


class LocalDisk:
    """The run's working directory, as the processes of the code under test use it."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.shadow = Shadow(world)
        self.handles = Handles()
        self.root: Path | None = None  # once a process is attached
        self.has_faults = False  # not during the very first start, which shows that the code runs
        self.offered: set[FaultKind] = set()  # the faults that any call so far could have met
        self.users: set[str] = set()  # the nodes that have used it
        self.has_written_files = False  # and not only to SQLite
        self.has_written_in_threads = False
        self.has_early_connection = False  # to SQLite, which was opened before the run
        self.databases: set[str] = set()  # the paths that SQLite has opened
        self.logs: set[str] = set()  # the paths that a logger has opened, which get no fault
        self.full: dict[Inode, Fault] = {}  # the files whose next write finds no space
        self.outside = Outside()
        self.on_change: Watcher = lambda verb, paths, writer: None
        self.on_commit: Callable[[str], None] = lambda what: None  # in the caller's own stack
        self._outages: dict[str, Mapping[FaultKind, Disruption]] = {}  # by node
        self._temporary: Path | None = None
        self._is_open = False

    def attach(self, process: Process, outages: Mapping[FaultKind, Disruption]) -> None:
        """Gives faults to the calls of a process. The `outages` can kill it inside any of them."""
        if self.root is None:
            self.root, self._is_open = Path.cwd(), True
            self.shadow.add_root(".", self.root)
        self._outages[process.name] = outages
        process.on_power_loss.append(partial(self._lose_power, process.name))

    @property
    def is_called_by_a_host(self) -> bool:
        return running_node() in self._outages

    def may_have_failed(self, node: str) -> bool:
        """Whether an error of this node can come from a fault, or from what one left on disk."""
        return node in self.users and bool(self.world.fired)

    def temporary_directory(self) -> str:
        """The run's /tmp. It lies beside the working directory, so a listing does not meet it."""
        if self._temporary is None:
            with outside_the_run():
                self._temporary = Path(f"{self.root}.tmp")
                self._temporary.mkdir()
            self.shadow.add_root("tmp", self._temporary)
        return str(self._temporary)

    def call(
        self,
        verb: str,
        name: str,
        action: Callable[[], T],
        menu: Menu,
        fail: Callable[[Fault], T],
        is_write: bool = True,
        data: bytes = b"",
    ) -> T:
        """Makes one call, or `fail` in its place if a fault of the menu is drawn.

        It takes no simulated time unless it is slow. A crash raises `Fenced` from inside it.
        """
        node = running_node()
        if node not in self._outages:
            return action()
        process, topic = self.world.processes[node], current_topic.get()
        is_shown = is_write
        if not topic or (process.serving is not None and topic not in process.serving):
            topic, is_shown = topic or node, False  # background work
        self.users.add(node)
        self.offered.update(menu)
        name = name[:_LONGEST_NAME]
        self._offer_an_outage(node, topic, f"before {verb}", is_window=False)
        fault = self._choose(menu, f"{topic}: calling {verb}")
        if fault and fault.kind == SLOW_STORAGE.name:
            self._wait_out(fault, topic, f"{verb} {name}")
            fault = None
        if fault:
            self.world.inject(fault, "disk", topic, f"{verb} {name} fails")
            self._explain(data)
            return fail(fault)
        result = action()
        process.record(topic, (StorageChanged if is_shown else StorageCalled)(verb, name))
        self._explain(data)
        if is_write:
            self._note_write(verb, topic)
        self._offer_an_outage(node, topic, verb, is_window=is_write)
        return result

    def note_database(self, path: str, writes: bool) -> None:
        self.databases.add(path)
        if self.is_called_by_a_host and not path.startswith(str(self.root)):
            self.outside.note_opened(path, Path(path).stat().st_size, True, writes)

    def lacks(self) -> dict[str, str]:
        """What the use of ordinary storage so far has not shown, of the `needs` of faults."""
        if ENOSPC not in self.offered:
            return dict.fromkeys(("disk", "storage"), next(iter(self.unfaulted()), _UNUSED))
        lacking = {}
        if not self.has_written_files:
            lacking["own-files"] = "the code stores only through SQLite, which is trusted to sync"
        if FAILED_FSYNC not in self.offered:
            lacking["fsync"] = lacking.get("own-files", "the code never calls `fsync`")
        if not self.has_written_in_threads:
            lacking["background-writes"] = "the code writes nothing in a thread"
        return lacking

    def unfaulted(self) -> list[str]:
        """What the code has stored where no fault reaches, with an example of each kind."""
        if self._is_open:
            with outside_the_run():
                self.shadow.catch_up(compares_content=True)
        of_sqlite = {path + suffix for path in self.databases for suffix in ("", *SQLITE_SUFFIXES)}
        native = [
            f"{shown}, which native code writes"
            for path, shown in self.shadow.unseen.items()
            if path not in of_sqlite and path not in self.logs
        ]
        outside = [
            f"{path}, which is outside the run's directory"
            for path in self.outside.written
            if path not in self.databases
        ]
        examples = native[:1] + outside[:1]
        if self.has_early_connection:
            examples.append("a connection to SQLite that was opened before the run")
        return [f"no fault reaches {each}; {_USE_LIVE}" for each in examples]

    def close(self) -> None:
        if not self._is_open:
            return
        self._is_open = False
        with outside_the_run():
            self.shadow.catch_up(compares_content=True)  # for `unfaulted`
            self.handles.close_all()
            if self._temporary:
                shutil.rmtree(self._temporary, ignore_errors=True)

    def _explain(self, data: bytes) -> None:
        if self.world.explains:
            self.world.explain(code_here(), data)

    def _choose(self, menu: Menu, site: str, weight: float = 1.0) -> Fault | None:
        return self.world.chooser.choose(menu, site, weight) if self.has_faults else None

    def _offer_an_outage(self, node: str, topic: str, step: str, is_window: bool) -> None:
        outages = self._outages[node]
        if not (outages and self.has_faults):
            return
        if fault := self.world.choose_inside_a_call(tuple(outages), topic, step, is_window):
            [kind] = (each for each in outages if each.name == fault.kind)
            outages[kind](fault, topic)
            current_loop()  # raises, since the process has died

    def _wait_out(self, fault: Fault, topic: str, call: str) -> None:
        world = self.world
        world.inject(fault, "disk", topic, f"{call} takes {duration(fault.amount)}")
        world.quiet_at_us = max(world.quiet_at_us, world.now_us + fault.amount * MS)
        block_on(asyncio.sleep(fault.amount / 1000))

    def _note_write(self, verb: str, topic: str) -> None:
        if awaited := getattr(getcurrent(), "awaited", None):
            self.has_written_in_threads = True
            if awaited.cancelled():
                self.world.marks.add("abandoned-write-landed")
        with outside_the_run():
            self.on_change(verb, self.shadow.take_touched(), topic)

    def _lose_power(self, node: str, topic: str) -> None:
        with outside_the_run():
            # In no task's context, so that it is not taken for an effect of the one that died.
            Context().run(self.shadow.lose_power, node, topic)
            if node in self.users:
                self.on_change(POWER_LOSS.name, None, None)

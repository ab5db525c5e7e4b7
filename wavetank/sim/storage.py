"""What a disk and an object store share: calls that take time, and that can hang."""

import asyncio
from collections.abc import Callable
from typing import Any

from wavetank.sim.choices import Menu
from wavetank.sim.clock import MS
from wavetank.sim.explaining import code_here
from wavetank.sim.faults import SLOW_STORAGE, Fault, FaultKind
from wavetank.sim.happenings import StorageCalled, StorageChanged
from wavetank.sim.local.disk import Watcher
from wavetank.sim.loop import Loop, current_loop, settle
from wavetank.sim.trace import current_topic, duration
from wavetank.sim.world import World

Perform = Callable[[Fault | None, str], Any]


class Storage:
    node: str
    outlives_caller: bool  # whether a call in flight still lands once its process has crashed

    def __init__(self, world: World) -> None:
        self.world = world
        self.on_change: Watcher = lambda verb, paths, writer: None
        self._touched: list[str] | None = []  # since it was last told
        self.offered: set[FaultKind] = set()  # the faults that any call so far could have met
        self._held: list[Callable[[], None]] | None = None

    def peek(self, path: str) -> bytes | None:
        """Returns what the file holds now, or None. For the checks: no delay and no fault."""
        raise NotImplementedError

    def peek_names(self, directory: str) -> list[str]:
        raise NotImplementedError

    def contents(self) -> dict[str, bytes]:
        """Every file, by its path."""
        raise NotImplementedError

    def save(self) -> Any:
        """All that is stored, for the `restore` of any number of later runs."""
        raise NotImplementedError

    def restore(self, saved: Any) -> None:
        raise NotImplementedError

    def hang(self) -> None:
        self._held = []

    def release(self) -> None:
        held, self._held = self._held or [], None
        for finish in held:
            finish()

    def touch(self, path: str | None) -> None:
        """Notes that a file has changed, or with None, that any may have."""
        if path is None:
            self._touched = None
        elif self._touched is not None:
            self._touched.append(path)

    def _tell(self, verb: str, writer: str | None) -> None:
        touched, self._touched = self._touched, []
        self.on_change(verb, touched, writer)

    def _call(
        self,
        verb: str,
        what: str,
        menu: Menu,
        perform: Perform,
        is_write: bool = True,
        data: bytes = b"",
    ) -> asyncio.Future[Any]:
        """Performs the call a little later, even if the caller is cancelled meanwhile."""
        loop, topic, world = current_loop(), current_topic.get(), self.world
        is_shown = is_write
        serving = world.processes[loop.node].serving
        if not topic or (serving is not None and topic not in serving):
            topic, is_shown = topic or loop.node, False  # background work
        call = StorageChanged(verb, what) if is_shown else StorageCalled(verb, what)
        future = loop.create_future()
        code = code_here() if world.explains else ""
        self.offered.update(menu)
        fault = world.chooser.choose(menu, f"{topic}: calling {verb}")

        def finish() -> None:
            if loop.alive or self.outlives_caller:
                if future.cancelled() and is_write:
                    world.marks.add("abandoned-write-landed")
                settle(future, self._perform(loop, topic, call, perform, fault))
                if world.explains:
                    world.explain(code, data)
                if is_write:
                    self._tell(verb, topic)
                world.moment(topic, verb, is_window=is_write)

        if fault and fault.kind == SLOW_STORAGE.name:
            text = f"{verb} {what} takes {duration(fault.amount)}"
            world.inject(fault, self.node, topic, text)
            world.lasting(MS + fault.amount * MS, self._unless_held, finish)
            fault = None
        else:
            world.clock.after(MS, self._unless_held, finish)
        return future

    def _unless_held(self, finish: Callable[[], None]) -> None:
        if self._held is None:
            finish()
        else:
            self.world.marks.add("storage-hung")
            self._held.append(finish)

    def _perform(
        self,
        loop: Loop,
        topic: str,
        call: StorageCalled,
        perform: Perform,
        fault: Fault | None,
    ) -> object:
        try:
            outcome = perform(fault, topic)
        except OSError as error:
            outcome = error
            call = StorageCalled(call.verb, call.target, str(error.strerror))
        if fault:
            self.world.inject(fault, self.node, topic, call.text)
        else:
            self.world.record(loop.node, topic, call)
        return outcome

"""What a disk and an object store share: calls that take time, and that can hang."""

import asyncio
from collections.abc import Callable
from typing import Any

from wavetank.sim.choices import Menu
from wavetank.sim.clock import MS
from wavetank.sim.faults import SLOW_STORAGE, Fault
from wavetank.sim.loop import Loop, current_loop, settle
from wavetank.sim.trace import EventKind, current_topic, duration
from wavetank.sim.world import World

Perform = Callable[[Fault | None, str], Any]


class Storage:
    node: str
    outlives_caller: bool  # whether a call in flight still lands once its process has crashed

    def __init__(self, world: World) -> None:
        self.world = world
        self.on_change: Callable[[], None] = lambda: None
        self._held: list[Callable[[], None]] | None = None

    def peek(self, path: str) -> bytes | None:
        """For the checks: what is there now, with no delay and no fault."""
        raise NotImplementedError

    def peek_names(self, directory: str) -> list[str]:
        raise NotImplementedError

    def hang(self) -> None:
        self._held = []

    def release(self) -> None:
        held, self._held = self._held or [], None
        for finish in held:
            finish()

    def _call(
        self, verb: str, what: str, menu: Menu, perform: Perform, kind: EventKind = "effect"
    ) -> asyncio.Future[Any]:
        """Performs the call a little later, even if the caller is cancelled meanwhile."""
        loop, topic, world = current_loop(), current_topic.get(), self.world
        is_write = kind == "effect"
        serving = world.processes[loop.node].serving
        if not topic or (serving is not None and topic not in serving):
            topic, kind = topic or loop.node, "detail"  # background work, which a story leaves out
        future = loop.create_future()
        fault = world.chooser.choose(menu, f"{topic}: calling {verb}")

        def finish() -> None:
            if loop.alive or self.outlives_caller:
                if future.cancelled() and is_write:
                    world.marks.add("abandoned-write-landed")
                settle(future, self._perform(loop, topic, f"{verb} {what}", kind, perform, fault))
                world.moment(topic, verb, writing=is_write)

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
        text: str,
        kind: EventKind,
        perform: Perform,
        fault: Fault | None,
    ) -> object:
        try:
            outcome = perform(fault, topic)
        except OSError as error:
            outcome = error
            text, kind = f"{text} fails: {error.strerror}", "detail"
        if fault:
            self.world.inject(fault, self.node, topic, text)
        else:
            self.world.processes[loop.node].record(topic, kind, text)
        if fault or kind == "effect" or topic == loop.node:
            self.on_change()
        return outcome

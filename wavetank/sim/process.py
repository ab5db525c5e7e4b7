"""A simulated process, which can crash, restart and pause.

Each life, from a start to a crash, has an event loop of its own. Systems add hooks to drop what a
crash loses, and to start their code again.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from wavetank.sim.clock import MS, SECOND
from wavetank.sim.faults import Fault
from wavetank.sim.happenings import AnyHappening, Restarted
from wavetank.sim.loop import Loop, set_running
from wavetank.sim.trace import Event, duration

if TYPE_CHECKING:
    from wavetank.sim.network import Socket
    from wavetank.sim.world import World

T = TypeVar("T")

WALL_CLOCK_START = 1_800_000_000


class Process:
    def __init__(self, world: World, name: str) -> None:
        self.world = world
        self.name = name
        self.loop = self._new_loop()
        self.on_crash: list[Callable[[], None]] = []
        self.on_power_loss: list[Callable[[str], None]] = []  # told the topic
        self.on_restart: list[Callable[[], None]] = []
        self.sockets: dict[Socket, None] = {}  # a dict, for its order
        self.serving: list[str] | None = None  # for an HTTP server, the topics of open requests
        self.last_event = -1
        self.heard = -1  # the remote event behind the latest message, until an event records it
        self._events, self._clock = world.events, world.clock
        self._skew_ms = 0
        self._resumes_at_us = 0
        self._retired = False
        world.processes[name] = self

    @property
    def up(self) -> bool:
        return self.loop.alive

    def wall_time(self) -> float:
        return WALL_CLOCK_START + (self.world.clock.now_us + self._skew_ms * MS) / SECOND

    def wall_time_ns(self) -> int:
        return 1000 * (WALL_CLOCK_START * SECOND + self.world.clock.now_us + self._skew_ms * MS)

    def record(self, topic: str, what: AnyHappening) -> None:
        events = self._events
        self.last_event = len(events)
        events.append(Event(self._clock.now_us, self.name, topic, what, self.heard))
        self.heard = -1

    def spawn(self, coroutine: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Starts a task of the harness. An exception that escapes it ends the run."""
        task = self.loop.create_task(coroutine)
        task.add_done_callback(_raise_if_failed)
        return task

    def deliver(self, function: Callable[..., object], *arguments: Any) -> None:
        """Runs a callback as this process: at once, after its pause, or never if it is down."""
        loop = self.loop
        if loop.paused:
            loop.call_soon(function, *arguments)
        elif loop.alive:
            function(*arguments)

    def exit_and_try_again(self) -> None:
        """After a start that failed. The next must not meet the locks that this one took."""
        self.world.local.handles.release(self.loop)

    def stop(self) -> None:
        """Ends the process for good."""
        self._retired = True
        self._die()

    def crash(self, fault: Fault, topic: str, verb: str = "crashes") -> None:
        if not self.up:
            return
        text = f"{verb}, down for {duration(fault.amount)}"
        self.world.inject(fault, self.name, topic, text, stops_node=True)
        self._die()
        self.world.lasting(fault.amount * MS, self._restart)

    def lose_power(self, fault: Fault, topic: str) -> None:
        if self.up:
            self.crash(fault, topic, "loses power")
            for hook in self.on_power_loss:
                hook(topic)

    def pause(self, fault: Fault, topic: str) -> None:
        if not self.up or self.loop.paused:
            return
        self.world.inject(fault, self.name, topic, f"freezes for {duration(fault.amount)}")
        self.loop.paused = True
        self._resumes_at_us = self.world.clock.now_us + fault.amount * MS
        self.world.lasting(fault.amount * MS, _resume, self.loop)

    def resumes_in_us(self) -> int:
        return self._resumes_at_us - self.world.clock.now_us

    def skew_clock(self, fault: Fault, topic: str) -> None:
        self._skew_ms += -fault.amount if fault.amount % 2 else fault.amount
        direction = "back" if fault.amount % 2 else "ahead"
        text = f"clock jumps {duration(fault.amount)} {direction}"
        self.world.inject(fault, self.name, topic, text)

    def _new_loop(self) -> Loop:
        loop = Loop(self.world, self.name)  # type: ignore[abstract]  # it has no sockets or pipes
        self.world.loops.append(loop)
        return loop

    def _die(self) -> None:
        if not self.up:
            return
        for socket in list(self.sockets):
            socket.abort()
        self.loop.die()
        running = set_running(self.loop)  # the hooks drop its objects, whose finalizers are its own
        for hook in self.on_crash:
            hook()
        set_running(running)

    def _restart(self) -> None:
        if self._retired:
            return
        self.loop = self._new_loop()
        self.record("", Restarted())
        for hook in self.on_restart:
            hook()


def _resume(loop: Loop) -> None:
    loop.paused = False
    loop.wake()


def _raise_if_failed(task: asyncio.Task[Any]) -> None:
    if not task.cancelled():
        task.result()

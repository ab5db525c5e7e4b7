"""Messages between processes: single ones, and ordered connections.

A single message can be late or lost, and a request can arrive twice. A connection keeps its frames
in order, as TCP does, so it can only stall or break.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

from wavetank.sim.clock import MS
from wavetank.sim.faults import DELAY, DROP, DUPLICATE, Fault
from wavetank.sim.process import Process
from wavetank.sim.trace import duration
from wavetank.sim.world import World

LATENCY_US = MS

_REQUEST = (DELAY, DROP, DUPLICATE)
_REPLY = (DELAY, DROP)
_FRAME = (DELAY,)


class Network:
    def __init__(self, world: World, latency_us: Callable[[], int] | None = None) -> None:
        """`latency_us` varies how long each frame of a connection takes."""
        self.world = world
        self.latency_us = latency_us
        self.cut_until_us: dict[tuple[str, str], int] = {}

    def request(
        self, source: Process, target: Process, topic: str, arrive: Callable[[bool], None]
    ) -> None:
        """`arrive` runs at the target, up or not, and is told whether this is an extra copy."""
        if self.heals_at_us(source, target):
            return
        fault = self.world.chooser.choose(_REQUEST, f"{topic}: request")
        if fault and fault.kind == DUPLICATE.name:
            text = f"repeats the request {duration(fault.amount)} later"
            self.world.inject(fault, "network", topic, text)
            self.world.lasting(LATENCY_US + fault.amount * MS, arrive, True)
            fault = None
        self._carry(source, target, topic, "request", fault, arrive, False)

    def reply(
        self, source: Process, target: Process, topic: str, arrive: Callable[..., None], *body: Any
    ) -> None:
        if not self.heals_at_us(source, target):
            fault = self.world.chooser.choose(_REPLY, f"{topic}: reply")
            self._carry(source, target, topic, "reply", fault, arrive, *body)

    def connect(self, source: Process, target: Process, topic: str) -> tuple[Socket, Socket]:
        near, far = Socket(self, source, topic), Socket(self, target, topic)
        near.peer, far.peer = far, near
        return near, far

    def partition(self, one: Process, other: Process, fault: Fault, topic: str) -> None:
        """Single messages are lost meanwhile. Connections stall, as TCP does, and then go on."""
        if self.heals_at_us(one, other):
            return
        text = f"parts {one.name} from {other.name} for {duration(fault.amount)}"
        self.world.inject(fault, "network", topic, text)
        for pair in (one.name, other.name), (other.name, one.name):
            self.cut_until_us[pair] = self.world.clock.now_us + fault.amount * MS
            self.world.lasting(fault.amount * MS, self.cut_until_us.pop, pair)

    def heals_at_us(self, one: Process, other: Process) -> int:
        return self.cut_until_us.get((one.name, other.name), 0) if self.cut_until_us else 0

    def _carry(
        self,
        source: Process,
        target: Process,
        topic: str,
        what: str,
        fault: Fault | None,
        arrive: Callable[..., None],
        *body: Any,
    ) -> None:
        world = self.world
        if fault is None:
            world.clock.after(LATENCY_US, _hear, target, source.last_event, arrive, body)
        elif fault.kind == DROP.name:
            world.inject(fault, "network", topic, f"loses the {what}")
        else:
            world.inject(fault, "network", topic, f"delays the {what} by {duration(fault.amount)}")
            delay_us = LATENCY_US + fault.amount * MS
            world.lasting(delay_us, _hear, target, source.last_event, arrive, body)


class Socket:
    """One end of a connection. Frames leave one at a time, so a break can cut between any two."""

    peer: Socket
    on_frame: Callable[[Any], None]
    on_reset: Callable[[], None]

    def __init__(self, network: Network, process: Process, topic: str) -> None:
        self.process = process
        self.open = True
        self._network = network
        self._topic = topic
        self._free_at_us = 0
        self._aborted_at_us: int | None = None
        process.sockets[self] = None

    def send(self, what: str, frame: object) -> None:
        if not self.open:
            return
        network, process = self._network, self.process
        world = network.world
        now_us = world.clock.now_us
        leaves_us = now_us if now_us > self._free_at_us else self._free_at_us
        if network.cut_until_us:
            leaves_us = max(leaves_us, network.heals_at_us(process, self.peer.process))
        if world.chooser.active:
            fault = world.chooser.choose(_FRAME, f"{self._topic}: sending {what}")
            if fault:
                text = f"delays a message ({what}) by {duration(fault.amount)}"
                world.inject(fault, "network", self._topic, text)
                leaves_us += fault.amount * MS
        self._free_at_us = arrives_us = leaves_us + (
            network.latency_us() if network.latency_us else LATENCY_US
        )
        world.clock.after(arrives_us - now_us, self._arrive, frame, leaves_us, process.last_event)

    def receive(self) -> asyncio.Future[Any]:
        """The next frame, for an end that takes turns with its peer."""
        future: asyncio.Future[Any] = asyncio.Future(loop=self.process.loop)
        self.on_frame = future.set_result
        return future

    def stop_listening(self) -> None:
        """What was sent is still on its way, and a crash can still cut it."""
        self.on_frame = self.on_reset = _ignore

    def hang_up(self) -> None:
        """Ends the connection for both sides, once nothing more is to be said."""
        self._close()
        self.peer._close()
        self.peer.peer = self.peer = _NOBODY  # with no cycle, both are freed without a collection

    def _close(self) -> None:
        self.open = False
        self.process.sockets.pop(self, None)
        self.on_frame = self.on_reset = _ignore

    def abort(self, notice_us: int = LATENCY_US) -> None:
        """Drops the frames that have not left yet. The peer learns of it after `notice_us`."""
        if not self.open:
            return
        self._close()
        world = self._network.world
        self._aborted_at_us = world.clock.now_us
        parted_us = self._network.heals_at_us(self.process, self.peer.process) - world.clock.now_us
        world.lasting(max(parted_us, 0) + notice_us, self.peer.process.deliver, self.peer._reset)

    def _arrive(self, frame: object, left_us: int, cause: int) -> None:
        peer = self.peer
        if peer.open and (self._aborted_at_us is None or left_us < self._aborted_at_us):
            process = peer.process
            if process.loop.paused:
                process.deliver(peer._receive, frame, cause)
            else:  # the same, without two calls on the busiest path
                process.heard = cause
                peer.on_frame(frame)

    def _receive(self, frame: object, cause: int) -> None:
        if self.open:
            self.process.heard = cause
            self.on_frame(frame)

    def _reset(self) -> None:
        if self.open:
            on_reset = self.on_reset
            self._close()
            on_reset()


_NOBODY = Socket.__new__(Socket)
_NOBODY.open = False


def _ignore(*_: object) -> None:
    pass


def _hear(target: Process, cause: int, arrive: Callable[..., None], body: tuple[Any, ...]) -> None:
    target.heard = cause
    arrive(*body)

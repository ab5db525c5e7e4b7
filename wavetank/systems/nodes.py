"""Plain objects as processes that call each other's methods over the simulated network."""

import asyncio
import copy
import sqlite3
from collections.abc import Callable
from contextvars import Context
from functools import cached_property, partial
from typing import Any

from wavetank.sim import faults
from wavetank.sim.ambient import refuse
from wavetank.sim.blame import without_addresses
from wavetank.sim.disk import Disk
from wavetank.sim.explaining import code_of
from wavetank.sim.faults import Fault
from wavetank.sim.happenings import Called, Changed, Confirmed, Raised
from wavetank.sim.loop import current_loop, settle
from wavetank.sim.network import Network
from wavetank.sim.process import Process
from wavetank.sim.trace import current_topic
from wavetank.sim.world import World
from wavetank.systems import factories
from wavetank.systems.power import power_loss_of
from wavetank_model.verdict import quote

FAULTS = (
    faults.DELAY,
    faults.DROP,
    faults.DUPLICATE,
    faults.PARTITION,
    faults.SERVER_CRASH,
    faults.SERVER_PAUSE,
    faults.CLOCK_SKEW,
    faults.POWER_LOSS,
    faults.TORN_WRITE,
    *faults.DISK_FAULTS,
)

_RESTART_SECONDS = 1
_ERRORS_OF_THE_WORLD = (OSError, sqlite3.OperationalError)  # any other is a bug, and ends the run


class _Node:
    def __init__(self, world: World, name: str, build: Callable[..., object], call: Any) -> None:
        self.process, self.disk = Process(world, name), Disk(world)
        self.served: object | None = None  # until it has started
        self.last_error = "it is still starting"
        self._memory, self._call = world.memories.add(name, build), call
        self.process.on_crash.append(self._stop)
        self.process.on_restart.append(self._boot)
        self._boot()

    def _stop(self) -> None:
        self.served = None

    def _boot(self) -> None:
        self.process.loop.call_soon(
            lambda: self.process.spawn(self._supervise()), context=Context()
        )

    async def _supervise(self) -> None:
        """Builds the object and awaits its `start`, again and again while storage fails."""
        while self.served is None:
            try:
                built = factories.build(
                    self._memory.begin_a_life(), files=self.disk, call=self._call
                )
                if start := getattr(built, "start", None):
                    await start()
                self.served = built
            except _ERRORS_OF_THE_WORLD as error:
                self.last_error = without_addresses(f"{type(error).__name__}: {error}")
                self.process.record("", Raised(f"does not start: {self.last_error}"))
                self.process.exit_and_try_again()
                await asyncio.sleep(_RESTART_SECONDS)


class Nodes:
    def __init__(self, world: World) -> None:
        self.have_disks = False
        self.world = world
        self._nodes: dict[str, _Node] = {}
        self._last_pair: tuple[Process, Process] | None = None

    @property
    def are_served(self) -> bool:
        return bool(self._nodes)

    def serve(self, name: str, build: Callable[..., object]) -> None:
        self._nodes[name] = node = _Node(self.world, name, build, self.call)
        allow, process = self.world.allow, node.process
        allow(faults.PARTITION, self._partition)
        crash = partial(node.disk.crash, process)
        allow(faults.SERVER_CRASH, crash)
        allow(faults.SERVER_PAUSE, process.pause)
        allow(faults.CLOCK_SKEW, process.skew_clock)
        has_disk = "files" in factories.parameters_of(build)
        self.have_disks |= has_disk
        lose_power = power_loss_of(process, node.disk if has_disk else None)
        allow(faults.POWER_LOSS, lose_power)
        self.world.local.attach(
            process, {faults.SERVER_CRASH: crash, faults.POWER_LOSS: lose_power}
        )

    def why_not_ready(self) -> str:
        for name, node in self._nodes.items():
            if node.served is None:
                return f"{name} does not start: {node.last_error}"
        return ""

    async def call(self, name: str, method: str, *arguments: Any, timeout: float = 1.0) -> Any:
        if name not in self._nodes:
            refuse(self.world, f"calls {name}, which is not in the simulation")
        node, loop = self._nodes[name], current_loop()
        caller = self.world.processes[loop.node]
        topic, answered = current_topic.get() or caller.name, loop.create_future()
        sent = copy.deepcopy(arguments)  # no two processes share memory
        self._last_pair = caller, node.process

        def respond(outcome: object) -> None:
            self._network.reply(node.process, caller, topic, settle, answered, outcome)

        def arrive(is_extra_copy: bool) -> None:
            answer = (lambda outcome: None) if is_extra_copy else respond
            if node.served is None:
                answer(ConnectionRefusedError(f"{name} is down"))
                return
            context = Context()
            context.run(current_topic.set, topic)
            serving = self._serve(node, method, copy.deepcopy(sent), answer)
            context.run(node.process.spawn, serving)

        self._network.request(caller, node.process, topic, arrive)
        async with asyncio.timeout(timeout):
            return await answered

    async def _serve(
        self, node: _Node, method: str, arguments: tuple[Any, ...], answer: Callable[[object], None]
    ) -> None:
        topic = current_topic.get()
        node.process.record(topic, Called(f"{method}({', '.join(map(quote, arguments))})"))
        if self.world.explains:
            self.world.explain(code_of(getattr(node.served, method, None)))
        try:
            outcome = copy.deepcopy(await getattr(node.served, method)(*arguments))
            node.process.record(topic, Confirmed(f"{method} returns"))
        except _ERRORS_OF_THE_WORLD as error:
            current_loop()  # what a dead life raises, nobody hears
            outcome = ConnectionError(f"{node.process.name}: {error or type(error).__name__}")
            node.process.record(topic, Changed(f"{method} raises {type(error).__name__}"))
        answer(outcome)
        self.world.clock.after(0, self.world.moment, topic, method, True)

    def _partition(self, fault: Fault, topic: str) -> None:
        if self._last_pair:
            self._network.partition(*self._last_pair, fault, topic)

    @cached_property
    def _network(self) -> Network:
        return Network(self.world)

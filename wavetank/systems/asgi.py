"""Systems that run ASGI applications as hosts on the simulated network.

Each start builds the application anew, so after a crash it has only what it had stored.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import httpx

from wavetank.errors import BadInput
from wavetank.sim import faults
from wavetank.sim.asgi import AsgiServer
from wavetank.sim.cache import Cache
from wavetank.sim.disk import Disk
from wavetank.sim.faults import Fault, FaultKind
from wavetank.sim.http import Http
from wavetank.sim.memory.reloading import homes_of
from wavetank.sim.network import Network
from wavetank.sim.process import WALL_CLOCK_START
from wavetank.sim.world import Disruption, World
from wavetank.systems import factories
from wavetank.systems.http import HttpSystem
from wavetank.systems.node.hosting import checked_durability, factory_for
from wavetank.systems.node.program import Program, names_a_program, program_named_by_caller
from wavetank.systems.power import power_loss_of


class Asgi(HttpSystem):
    """An ASGI application, from a function or a module that builds it anew at each start.

    The function's attribute `durability` says what the application keeps: with "process" it is
    crashed, and with "power" it also loses power. A parameter `files` gets a simulated disk,
    and a parameter `http` gets an `httpx.AsyncClient` on the simulated network.
    """

    faults: tuple[FaultKind, ...] = (
        *faults.HTTP_FAULTS,
        *(faults.STALE_CACHE, faults.SERVER_CRASH, faults.SERVER_PAUSE, faults.CLOCK_SKEW),
        *(faults.POWER_LOSS, faults.TORN_WRITE, *faults.DISK_FAULTS),
    )
    host = "streams.test"
    url = f"https://{host}"
    epoch = WALL_CLOCK_START

    world: World
    keeps_data = False  # whether a probe has seen it do so

    def __init__(self, factory: Callable[..., Any]) -> None:
        self.factory = factory_for(factory) if isinstance(factory, Program) else factory
        self.offers: Mapping[str, Any] = {}  # more that the function gets, if it names them

    @property
    def code(self) -> Any:
        """The code under test. A crash resets the state of its modules."""
        return self.factory

    @property
    def has_disk(self) -> bool:
        return "files" in factories.parameters_of(self.factory)

    @property
    def durability(self) -> str:
        unless_declared = "process" if self.has_disk or self.keeps_data else "none"
        return str(getattr(self.factory, "durability", unless_declared))

    def start(self) -> None:
        self._connect()
        self.join(self, self.http, self.host, "server")

    def join(self, system: HttpSystem, http: Http, host: str, node: str) -> None:
        """Starts the application as one host of a system."""
        self.world, self.disk = http.world, Disk(http.world)
        self.memory = http.world.memories.add(node, self.code, factories.is_factory(self.code))
        self.memory.must_run_again = factories.is_application(self.code)
        self.server = AsgiServer(http.world, node, self.build)
        http.serve(host, self.server)
        process = self.server.process
        http.world.allow(faults.SERVER_PAUSE, partial(_disrupt, system, process.pause))
        http.world.allow(faults.CLOCK_SKEW, partial(_disrupt, system, process.skew_clock))
        deaths: dict[FaultKind, Disruption] = {}
        if self.durability != "none":
            deaths[faults.SERVER_CRASH] = partial(self.disk.crash, process)
        if self.durability == "power":
            deaths[faults.POWER_LOSS] = power_loss_of(process, self.disk if self.has_disk else None)
        deaths = {kind: partial(_disrupt, system, each) for kind, each in deaths.items()}
        for kind, disruption in deaths.items():
            http.world.allow(kind, disruption)
        http.world.local.attach(process, deaths)

    def build(self) -> Any:
        offers = {**self.offers, "files": self.disk}
        if "http" in factories.parameters_of(self.factory):
            offers["http"] = httpx.AsyncClient()
        return self.build_with(**offers)

    def build_with(self, /, **offers: Any) -> Any:
        code = self.memory.begin_a_life()
        return code if factories.is_application(code) else factories.build(code, **offers)

    def lacks(self) -> dict[str, str]:
        lacking: dict[str, str] = {}
        if not self.has_disk:
            lacking |= self.lacks_of_ordinary_storage()
            if why := getattr(self.factory, "why_no_disk", None):
                lacking = dict.fromkeys(lacking, why)
        if self.durability == "none":
            lacking["restarts"] = 'the server does not declare `durability = "process"`'
        if self.durability != "power":
            lacking["power"] = 'the server does not declare `durability = "power"`'
        return lacking

    def why_not_ready(self) -> str:
        down = [each for each in self.http.servers.values() if each.app is None]
        return f"the server: {down[0].last_error or 'it is still starting'}" if down else ""

    def explain(self, topic: str) -> str:
        errors = (each.last_error for each in self.http.servers.values() if each.last_error)
        return next((f"the server: {error}" for error in errors), "")

    def diagnose(self, topic: str) -> tuple[str, tuple[str, ...]] | None:
        return ("The server does not start again.", ()) if self.fails_to_start else None

    @property
    def fails_to_start(self) -> bool:
        return any(each.app is None and each.last_error for each in self.http.servers.values())

    def _connect(self) -> None:
        self.http = Http(Network(self.world))
        self.http.on_extra_copy = lambda request: self.on_extra_copy(request)
        self.transport = Cache(self.http)
        self.world.allow(faults.PARTITION, self.http.partition)


class Node(Asgi):
    """A TypeScript or JavaScript file, which runs in Node and starts anew after each crash.

    It serves HTTP, or exports functions that `call` can reach. `durability` is as for `Asgi`, and
    replaces the file's own `export const durability`.
    """

    def __init__(self, file: str | os.PathLike[str], durability: str | None = None) -> None:
        if not names_a_program(file):
            raise BadInput(f"wavetank.Node takes a TypeScript or JavaScript file, and not {file!r}")
        self.program = program_named_by_caller(file)
        self._durability = durability and checked_durability(durability)
        self.offers = {}

    @property
    def factory(self) -> Callable[..., Any]:  # type: ignore[override]
        """Late, so that a test that is only collected needs no Node."""
        return factory_for(self.program, self._durability)


class Hosts(Asgi):
    """Several applications, by host name. Relative URLs go to the first."""

    def __init__(self, hosts: Mapping[str, Asgi]) -> None:
        self._hosts = hosts
        self.url = f"https://{next(iter(hosts))}"

    def start(self) -> None:
        self._connect()
        for host, application in self._hosts.items():
            application.join(self, self.http, host, host)

    def lacks(self) -> dict[str, str]:
        return lacked_by_all(each.lacks() for each in self._hosts.values())


def problem_with_application(application: object) -> str | None:
    """Returns why an application that was given with no factory cannot be used, or None."""
    if homes_of(application):
        return None
    return (
        "each run, and each restart, needs a new application: give a function that builds one, "
        "or one that is built at the top of a module other than the test's"
    )


def lacked_by_all(parts: Iterable[dict[str, str]]) -> dict[str, str]:
    first, *others = parts
    return {need: why for need, why in first.items() if all(need in each for each in others)}


def _disrupt(system: HttpSystem, disruption: Disruption, fault: Fault, topic: str) -> None:
    system.on_outage(fault.kind)
    disruption(fault, topic)

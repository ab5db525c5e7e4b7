"""A Restate server, an endpoint that runs some services, and the place where they keep files."""

from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

import httpx

from wavetank.errors import BadInput
from wavetank.sim import faults
from wavetank.sim.ambient import Unsupported
from wavetank.sim.disk import Disk
from wavetank.sim.faults import Fault, FaultKind
from wavetank.sim.http import Http
from wavetank.sim.network import Network
from wavetank.sim.process import WALL_CLOCK_START
from wavetank.sim.world import World
from wavetank.systems import factories
from wavetank.systems.asgi import Asgi, lacked_by_all
from wavetank.systems.http import HttpSystem
from wavetank.systems.node.program import NO_FS, Program, names_a_program, program_named_by_caller
from wavetank.systems.power import power_loss_of
from wavetank.systems.restate import sdk, waits
from wavetank.systems.restate.archive import Archive, Port
from wavetank.systems.restate.endpoint import Endpoint
from wavetank.systems.restate.ingress import Ingress
from wavetank.systems.restate.invocation import Invocation
from wavetank.systems.restate.manifest import EAGER_STATE_BYTES, Handler
from wavetank.systems.restate.routes import ADMIN_PORT, INGRESS_PORT, USUAL_NAMES, Routes
from wavetank.systems.restate.server import Server
from wavetank.systems.restate.typescript import TypeScriptApp

_NO_PORT = "the handlers take no `objects` parameter, which gets an object store"
_NO_STORE = "TypeScript gets a simulated disk, and no object store"


class RestateSystem(HttpSystem):
    """The simulated Restate. Handlers and clients alike find its ingress at localhost:8080."""

    faults: tuple[FaultKind, ...] = (
        *(faults.DELAY, faults.DROP, faults.DUPLICATE, faults.PARTITION, faults.DISCONNECT),
        *(faults.SERVER_CRASH, faults.SERVER_PAUSE, faults.ENDPOINT_CRASH, faults.ENDPOINT_PAUSE),
        *(faults.CLOCK_SKEW, faults.POWER_LOSS, faults.TORN_WRITE),
        *(*faults.DISK_FAULTS, *faults.STORE_FAULTS, faults.CANCEL, faults.KILL),
        *(faults.SUSPEND, faults.RUN_FAILS, faults.RUN_FAILS_LATE),
    )

    url = f"http://localhost:{INGRESS_PORT}"
    epoch = WALL_CLOCK_START
    hosts: Mapping[str, Asgi] = {}  # the outside services that handlers call, by host name

    world: World
    _is_typescript = False

    def __init__(self, port: Port, eager_state_bytes: int) -> None:
        self._port = port
        self._eager_state_bytes = eager_state_bytes

    @property
    def code(self) -> Any:
        """What the user has given: services, an application, or a function that builds them."""
        raise NotImplementedError

    def services(self, code: Any) -> Any:
        """Built again at each start of the endpoint, since memory does not last."""
        raise NotImplementedError

    def typescript(self, program: Program) -> TypeScriptApp:
        self._is_typescript = True
        disk = self.archive.port
        return TypeScriptApp(program, disk if isinstance(disk, Disk) else None)

    def start(self) -> None:
        self.archive = Archive(self.world, self._port)
        self.server = Server(Network(self.world), self._eager_state_bytes)
        self.ingress = Ingress(self.server)
        self._connect()
        self.deploy(self.allow_faults)

    def deploy(self, once_registered: Callable[[], None] = lambda: None) -> None:
        def register(endpoint: Endpoint) -> None:
            self.note_discovery(endpoint.handlers)
            self.server.register(endpoint)
            once_registered()

        memory = self.world.memories.add("endpoint", self.code, factories.is_factory(self.code))
        self.endpoint = Endpoint(self.world, lambda: self.services(memory.begin_a_life()), register)
        self.endpoint.after_run = self.archive.after_run
        process = self.endpoint.process
        deaths = {faults.ENDPOINT_CRASH: process.crash, faults.POWER_LOSS: self._lose_power}
        self.world.local.attach(process, deaths)

    def note_discovery(self, discovered: Sequence[Handler]) -> None:
        """Hears the handlers of each deployment, before the server does."""

    def allow_faults(self) -> None:
        allow, server = self.world.allow, self.server
        # Through lambdas, because a new deployment replaces the endpoint.
        allow(faults.ENDPOINT_CRASH, lambda *at: self.endpoint.process.crash(*at))
        allow(faults.ENDPOINT_PAUSE, lambda *at: self.endpoint.process.pause(*at))
        allow(faults.CLOCK_SKEW, lambda *at: self.endpoint.process.skew_clock(*at))
        allow(faults.SERVER_CRASH, server.process.crash)
        allow(faults.SERVER_PAUSE, server.process.pause)
        allow(faults.PARTITION, self._partition)
        allow(faults.DISCONNECT, server.disconnect_as_fault)
        allow(faults.CANCEL, server.cancel_as_fault)
        allow(faults.KILL, server.kill_as_fault)
        allow(faults.SUSPEND, server.suspend_as_fault)
        allow(faults.POWER_LOSS, self._lose_power)

    def lacks(self) -> dict[str, str]:
        lacking = self._lacks_of_storage()
        if self._is_typescript:
            return {need: _NO_STORE if need == "object-store" else NO_FS for need in lacking}
        return lacking

    def _lacks_of_storage(self) -> dict[str, str]:
        if self._port is None:
            with_disks = [host.lacks() for host in self.hosts.values() if host.has_disk]
            lacking = lacked_by_all(with_disks or [self.lacks_of_ordinary_storage()])
            return lacking | {"object-store": _NO_PORT}
        if self._port == "files":
            return {"object-store": "the archive is on a disk; a parameter `objects` gets a store"}
        return {"disk": "the archive is in an object store; a parameter `files` gets a disk"}

    def why_not_ready(self) -> str:
        for name, host in self.hosts.items():
            if host.server.app is None:
                return f"{name}: {host.server.last_error or 'it is still starting'}"
        if self.endpoint.handlers:
            return ""
        return f"the endpoint: {self.endpoint.last_error or 'it is still starting'}"

    def is_idle(self) -> bool:
        return all(each.status == "paused" for each in self.server.unfinished.values())

    async def calm(self) -> None:
        """An invocation that used up its attempts waits for an operator to resume it."""
        await self.world.wait_until(lambda: True)
        for invocation in list(self.server.unfinished.values()):
            if invocation.status == "paused":
                self.server.resume(invocation)

    def explain(self, topic: str) -> str:
        if invocation := self._invocation_of(topic):
            return waits.explain(invocation, self.server.unfinished.values())
        return "the server does not have it"

    def diagnose(self, topic: str) -> tuple[str, tuple[str, ...]] | None:
        invocation = self._invocation_of(topic)
        if not invocation:
            return None
        cause = waits.cause_of(invocation, self.server.unfinished.values())
        if not cause:
            return None
        return cause.headline, tuple(each.topic for each in cause.culprits)

    def _invocation_of(self, topic: str) -> Invocation | None:
        return self.server.unfinished.get(topic) or self.routes.invocations.get(topic)

    def _connect(self) -> None:
        self.routes = Routes(self.server)
        self.transport = self.http = Http(self.server.network)
        for name, port in product(USUAL_NAMES, (INGRESS_PORT, ADMIN_PORT)):
            self.http.serve(f"{name}:{port}", self.routes)
        for name, host in self.hosts.items():
            host.join(self, self.http, name, name)

    def _lose_power(self, fault: Fault, topic: str) -> None:
        port = self.archive.port
        power_loss_of(self.endpoint.process, port if isinstance(port, Disk) else None)(fault, topic)

    def _partition(self, fault: Fault, topic: str) -> None:
        self.server.network.partition(self.server.process, self.endpoint.process, fault, topic)


class Restate(RestateSystem):
    """A Restate application, with a simulated server in front of it.

    `app` is what `restate.app` returns, a service, a list of services, or a function that returns
    any of these. A function runs again at each start of the endpoint. Or it is the path of a
    TypeScript or JavaScript file.
    """

    def __init__(self, app: Any) -> None:
        if names_a_program(app):
            app = program_named_by_caller(app)
        if not (isinstance(app, Program) or sdk.is_servable(app) or callable(app)):
            raise BadInput(
                "wavetank.Restate takes what `restate.app` returns, a service, a list of services, "
                f"a function that returns one of these or a TypeScript file, and not {app!r}"
            )
        super().__init__(None, EAGER_STATE_BYTES)
        self.app = app
        self.offers: Mapping[str, Any] = {}  # what a function gets, if it names them

    def start(self) -> None:
        if isinstance(self.app, Program) and self.app.uses_files:
            self._port = "files"
        super().start()

    @property
    def code(self) -> Any:
        return self.app

    def services(self, code: Any) -> Any:
        if isinstance(code, Program):
            return self.typescript(code)
        if sdk.is_servable(code) or factories.is_application(code):
            return code
        offers = dict(self.offers)
        if "http" in factories.parameters_of(code):
            offers["http"] = httpx.AsyncClient()
        built = factories.build(code, **offers)
        if not (sdk.is_servable(built) or callable(built)):
            raise Unsupported(f"the function returns {built!r}, which is no Restate application")
        return built

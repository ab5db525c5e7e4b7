"""Any agents on a host in the simulator, with stand-ins for the servers that they call."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgspec

from wavetank.protocols.sessions.apps.settings import Settings
from wavetank.protocols.sessions.apps.watch import Seen, Watched, mixed
from wavetank.protocols.sessions.system import TOKEN, SessionSystem
from wavetank.sim import faults
from wavetank.sim.asgi import AsgiServer
from wavetank.sim.blame import Unsupported
from wavetank_impl.asgi import Application, Request, Response
from wavetank_impl.sessions import Agent, DeclarationError, SessionLimits, SessionServer
from wavetank_impl.sessions.session import Session
from wavetank_impl.streams import Secret, StreamServer

_HOW_TO_SUPPLY = (
    "to give it one answer for every request, add --set 'answers={{\"{host}\" = {{ok = true}}}}'; "
    "to give it a stream, add --set 'streams={{\"https://{host}/PATH\" = [ITEM, …]}}'"
)
# Another process replays a snapshot of the store, which therefore must hold all data.
_LIMITS = SessionLimits(memory_bytes=2**62)


class AgentSystem(SessionSystem):
    faults = tuple(kind for kind in SessionSystem.faults if kind is not faults.PEER_CRASH)

    # The workload sets these. Each is called inside the server.
    on_entry: Callable[[Session], None]
    on_divergence: Callable[[Session], None]

    def __init__(self, settings: Settings, app: Any, runtime: type[SessionServer]) -> None:
        super().__init__(runtime)
        self.agents = agents_in(app)
        self.seen: defaultdict[str, Seen] = defaultdict(Seen)  # by the path of each session
        self._app, self._settings = app, settings

    @property
    def code(self) -> Any:
        return self._app

    def start(self) -> None:
        super().start()
        self.http.how_to_supply = _HOW_TO_SUPPLY
        hosts: dict[str, Callable[[], Any]] = {}
        for url in self._settings.streams:
            if not url.startswith(("http://", "https://")) or url.count("/") < 3:
                raise Unsupported(f'settings.streams: "{url}" is not a URL with a path')
            hosts[url.split("/")[2].lower()] = StreamServer
        for host, answer in self._settings.answers.items():
            hosts[host.lower()] = partial(_Answering, msgspec.json.encode(answer))
        for host, build in hosts.items():
            self.http.serve(host, AsgiServer(self.world, host, build))

    def build(self) -> Any:
        agents = agents_in(self.memory.begin_a_life())
        secrets = secrets_for(agents)
        server = self.factory(agents, self.disk, _LIMITS, secrets=secrets, transport=self.http)
        server.store.execution_type = partial(self._watch, server.store.execution_type)
        self.store = server.store
        return server

    def _watch(self, own: Any, session: Session, *arguments: Any) -> Watched:
        execution: Watched = mixed(Watched, own)(session, *arguments)
        execution.seen = self.seen[session.path]
        execution.seen.execution = execution
        execution.on_entry = partial(self.on_entry, session)
        execution.on_divergence = partial(self.on_divergence, session)
        if session.length > 1 and not session.began.fork:
            self.world.marks.add("agent-recovered")
        return execution


class _Answering(Application):
    max_body_bytes = 2**30
    common_headers = {"content-type": "application/json"}  # noqa: RUF012

    def __init__(self, body: bytes) -> None:
        self._body = body

    async def handle(self, request: Request) -> Response:
        return Response(200, {}, self._body)


def agents_in(app: Any) -> list[Agent]:
    return list(app) if isinstance(app, list | tuple) else [app]


def secrets_for(agents: Sequence[Agent]) -> dict[str, Secret]:
    methods = (method for agent in agents for method in agent.methods)
    return {name: Secret(TOKEN) for method in methods for name in method.secrets}


def problem_of(app: Any) -> str | None:
    agents = agents_in(app)
    if not agents or not all(isinstance(each, Agent) for each in agents):
        return "it is neither a wavetank_impl.sessions.Agent nor a list of them"
    if not any(agent.methods for agent in agents):
        return "it has no method"
    try:
        SessionServer(agents, secrets=secrets_for(agents), transport=object())  # type: ignore[arg-type]
    except DeclarationError as error:
        return str(error)
    return None

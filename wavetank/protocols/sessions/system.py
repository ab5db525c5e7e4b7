"""A host of agents in the simulator, with the servers that its agents call."""

from typing import Any

from wavetank.protocols.sessions.agents import worker
from wavetank.protocols.sessions.settings import Settings
from wavetank.sim import faults
from wavetank.sim.asgi import AsgiServer
from wavetank.sim.disk import Disk
from wavetank.sim.faults import FaultKind
from wavetank.systems.asgi import Asgi
from wavetank_impl.http import Transport
from wavetank_impl.sessions import SessionLimits, SessionServer
from wavetank_impl.sessions.example import pipe
from wavetank_impl.streams import Limits, Secret, StreamServer

TOKEN = "a-token-that-must-not-show"
PEER, UNAVAILABLE = "peer.test", "unavailable.test"
CALLS_NOBODY = {"calling-agent": 'the agent "pipe" calls no other server'}


class SessionSystem(Asgi):
    faults: tuple[FaultKind, ...] = (
        *faults.HTTP_FAULTS,
        *(faults.SERVER_CRASH, faults.SERVER_PAUSE, faults.PEER_CRASH),
        *(faults.POWER_LOSS, faults.TORN_WRITE, *faults.DISK_FAULTS),
    )
    has_disk = True  # every `SessionServer` takes one


class PipeSystem(SessionSystem):
    """The uppercase example."""

    url = f"{Asgi.url}/pipes/demo/uppercase"

    def __init__(self, settings: Settings, runtime: type[SessionServer]) -> None:
        super().__init__(runtime)
        self._limits = SessionLimits(
            body_bytes=settings.body_bytes,
            forks=settings.forks,
            memory_bytes=settings.memory_bytes,
            long_poll_seconds=20,
            sse_seconds=20,
        )

    def build(self) -> Any:
        return self.factory([pipe], self.disk, self._limits, transport=self.http)

    def lacks(self) -> dict[str, str]:
        return super().lacks() | CALLS_NOBODY


class WorkerSystem(SessionSystem):
    """Agents that call a plain stream server, the peer, and one that is always overloaded."""

    agents_transport: Transport  # the workload sets it, so that it can record their requests

    def __init__(self, runtime: type[SessionServer]) -> None:
        super().__init__(runtime)

    def start(self) -> None:
        super().start()
        world, disk = self.world, Disk(self.world)
        peer = AsgiServer(world, "peer", lambda: StreamServer(disk, Limits(long_poll_seconds=20)))
        self.http.serve(PEER, peer)
        self.http.serve(UNAVAILABLE, AsgiServer(world, "overloaded", lambda: _unavailable))
        world.allow(faults.PEER_CRASH, peer.process.crash)

    def build(self) -> Any:
        secrets = {"token": Secret(TOKEN)}
        return self.factory([worker], self.disk, secrets=secrets, transport=self.agents_transport)

    def lacks(self) -> dict[str, str]:
        return super().lacks() | {"pipe-agent": 'only the agent "pipe" has an input to cancel'}


def check_runtime(subject: Any) -> str | None:
    is_server = isinstance(subject, type) and issubclass(subject, SessionServer)
    return None if is_server else "it is not a subclass of wavetank_impl.sessions.SessionServer"


async def _unavailable(scope: dict[str, Any], receive: Any, send: Any) -> None:
    if scope["type"] == "http":
        await send({"type": "http.response.start", "status": 503})
        await send({"type": "http.response.body"})

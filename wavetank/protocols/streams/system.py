"""A stream server in the simulator."""

from collections.abc import Callable
from typing import Any

from wavetank.errors import unknown
from wavetank.protocols.streams.settings import Settings
from wavetank.systems import factories
from wavetank.systems.asgi import Asgi, Node
from wavetank.systems.node.hosting import DURABILITIES
from wavetank.systems.node.program import Program
from wavetank_impl.streams import Limits

_COMPACT_BYTES = 200


class StreamSystem(Asgi):
    """A factory that names `limits` gets the scenario's."""

    def __init__(self, settings: Settings, server: Callable[..., Any]) -> None:
        super().__init__(server.factory if isinstance(server, Node) else server)
        self.is_a_program = isinstance(server, Program | Node)
        self._limits = Limits(
            body_bytes=settings.body_bytes,
            page_bytes=settings.page_bytes,
            readers=settings.live_readers,
            appends_per_second=settings.appends_per_second or None,
            long_poll_seconds=settings.long_poll_ms / 1000,
            sse_seconds=settings.long_poll_ms / 1000,
            compact_bytes=_COMPACT_BYTES,
            memory_bytes=settings.memory_bytes,
        )

    @property
    def takes_limits(self) -> bool:
        return "limits" in factories.parameters_of(self.factory)

    def build(self) -> Any:
        return factories.build(self.factory, files=self.disk, limits=self._limits)

    def lacks(self) -> dict[str, str]:
        if self.takes_limits:
            return super().lacks()
        return super().lacks() | {"limits": "the server's factory takes no `limits` parameter"}


def check_server(subject: Any) -> str | None:
    if isinstance(subject, Program | Node):
        return None
    if not callable(subject) or "receive" in factories.parameters_of(subject):
        return "it is not a function that builds a new ASGI application for each run"
    if (durability := getattr(subject, "durability", "none")) not in DURABILITIES:
        return unknown("durability", str(durability), DURABILITIES)
    return factories.check_arguments(subject, ("files", "limits"))

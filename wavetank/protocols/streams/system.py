"""The stream server under test, as a system in the simulator.

It runs as any ASGI application does (`systems/asgi.py`). This adds the scenario's limits, and the
test of whether what a user gave can be a server at all.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from wavetank.errors import unknown
from wavetank.protocols.streams.settings import Settings
from wavetank.systems import factories
from wavetank.systems.asgi import Asgi, Node, problem_with_application
from wavetank.systems.node.hosting import DURABILITIES
from wavetank.systems.node.program import Program
from wavetank_impl.streams import Limits

_COMPACT_BYTES = 200


class Stored(NamedTuple):
    """What a probe has seen of a server's use of ordinary storage."""

    lacks: dict[str, str]
    is_kept: bool  # an append was still there after a crash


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

    def heed(self, stored: Stored) -> None:
        self.probed_storage, self.keeps_data = stored

    def build(self) -> Any:
        return self.build_with(files=self.disk, limits=self._limits)

    def lacks(self) -> dict[str, str]:
        if self.takes_limits:
            return super().lacks()
        return super().lacks() | {"limits": "the server's factory takes no `limits` parameter"}


def check_server(subject: Any) -> str | None:
    if isinstance(subject, Program | Node):
        return None
    if not callable(subject):
        return "it is not an ASGI application, or a function that builds one"
    if (durability := getattr(subject, "durability", "none")) not in DURABILITIES:
        return unknown("durability", str(durability), DURABILITIES)
    if factories.is_application(subject):
        return problem_with_application(subject)
    return factories.check_arguments(subject, ("files", "limits"))

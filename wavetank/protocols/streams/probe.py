"""Finding out, once, what a simulated server and a client library lack."""

from functools import cache
from typing import Any

from wavetank.protocols.streams.clients import Clients
from wavetank.protocols.streams.features import NoStreams, missing_features
from wavetank.protocols.streams.library import ReferenceClient, library_of
from wavetank.protocols.streams.requests import Requests, Site
from wavetank.protocols.streams.settings import Settings
from wavetank.protocols.streams.system import StreamSystem
from wavetank.protocols.underway import Underway
from wavetank.sim.ambient import Unsupported
from wavetank.sim.faults import FAILED_FSYNC
from wavetank.sim.trace import current_topic
from wavetank_impl.streams import StreamServer


@cache
def missing_in(server: Any = StreamServer, client: Any = ReferenceClient) -> frozenset[str]:
    system = StreamSystem(Settings(), server)

    async def look() -> frozenset[str]:
        current_topic.set("probe")
        seconds = system.timeout_seconds
        requests = Requests(
            Site(system.url, system.transport, system.world.stamp, seconds, seconds)
        )
        try:
            missing = await missing_features(requests)
        except NoStreams as error:
            cause = system.explain("probe")
            problem = f"{error} ({cause})" if cause else str(error)
            raise Unsupported(f"the application is no stream server: {problem}") from None
        if system.has_disk and not system.disk.offered:
            missing |= {"disk", "storage"}
        if system.has_disk and FAILED_FSYNC not in system.disk.offered:
            missing |= {"fsync"}
        clients = Clients(requests, Underway(system.world), library_of(client))
        return missing | clients.missing_features()

    return system.probe(look)

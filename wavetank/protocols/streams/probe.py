"""Finding out, once, what a simulated server declares, and what it and a client library lack."""

import asyncio
from functools import cache
from pathlib import Path
from typing import Any

from wavetank.errors import BadInput
from wavetank.protocols.streams import limits
from wavetank.protocols.streams.clients import Clients
from wavetank.protocols.streams.declaration import KEYS, Declaration, declaration_from
from wavetank.protocols.streams.detection import FIRST, Detector, NoStreams, Questions
from wavetank.protocols.streams.features import kinds_left
from wavetank.protocols.streams.library import ReferenceClient, library_of
from wavetank.protocols.streams.requests import Requests, Site
from wavetank.protocols.streams.settings import Settings
from wavetank.protocols.streams.system import Stored, StreamSystem
from wavetank.protocols.underway import Underway
from wavetank.sim.ambient import Unsupported
from wavetank.sim.faults import FAILED_FSYNC, SERVER_CRASH, Fault
from wavetank.sim.happenings import StorageChanged
from wavetank.sim.trace import current_topic
from wavetank.systems.node.app import NodeApp
from wavetank_impl.streams import StreamServer

_RESTART_SECONDS = 30
_BACKGROUND_SECONDS = 10  # for a server that writes some time after it has answered


@cache
def declared_by(server: Any) -> Declaration:
    """From the attributes of a factory, or the exports of a program."""
    system = StreamSystem(Settings(), server)

    async def exports() -> dict[str, Any]:
        app: NodeApp = system.server.app
        return await app.exported_values(KEYS)

    if system.is_a_program:
        stated = system.probe(exports)
    else:
        stated = {key: getattr(server, key) for key in KEYS if hasattr(server, key)}
        # A class may have a method or a property of such a name, for its own ends.
        stated = {key: value for key, value in stated.items() if not hasattr(value, "__get__")}
    try:
        return declaration_from(**stated)
    except ValueError as error:
        name = getattr(system.factory, "__name__", "the server")
        raise BadInput(f"the declaration of {name}: {error}") from None


@cache
def missing_in(
    server: Any = StreamServer, client: Any = ReferenceClient, declared: Declaration | None = None
) -> frozenset[str]:
    """`declared` takes the place of the server's own declaration."""
    system = StreamSystem(Settings(), server)
    declaration = declared or declared_by(server)

    async def look() -> frozenset[str]:
        requests = _requests_to(system)
        try:
            missing = await Detector(requests).missing(declaration)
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


@cache
def storage_of(server: Any, missing: frozenset[str]) -> Stored:
    """Appends to a server, and restarts it, to see what it does with ordinary storage."""
    system = StreamSystem(Settings(), server)

    async def look() -> Stored:
        questions = Questions(_requests_to(system), kinds_left(missing)[0])
        stream, _ = await questions.create()
        await questions.ask("POST", stream, "", FIRST)
        before = await questions.ask("GET", stream, "offset=-1")
        is_kept = False
        if any(Path.cwd().iterdir()) and not hasattr(server, "durability"):
            process = system.server.process
            process.crash(Fault(SERVER_CRASH.name, "probe", amount=1), "probe")
            await system.world.wait_until(lambda: not system.why_not_ready(), _RESTART_SECONDS)
            after = await questions.ask("GET", stream, "offset=-1")
            is_kept = after.status == 200 and after.reply == before.reply
        await asyncio.sleep(_BACKGROUND_SECONDS)
        return Stored(system.lacks_of_ordinary_storage(), is_kept)

    return Stored({}, False) if system.has_disk else system.probe(look)


@cache
def unheeded_limits(server: Any, missing: frozenset[str]) -> dict[str, str]:
    """The needs that a server does not meet although it takes `limits`, each with the reason."""
    system = StreamSystem(limits.TIGHT, server)

    async def look() -> set[str]:
        questions = limits.LimitQuestions(_requests_to(system), kinds_left(missing)[0])
        unheeded = await questions.unheeded(missing)
        began = len(system.world.events)
        await questions.make_garbage()
        changes = (event.what for event in system.world.events[began:])
        if not any(isinstance(each, StorageChanged) and each.verb == "rename" for each in changes):
            unheeded.add("compaction")
        return unheeded

    if not system.takes_limits:
        return {}
    return {need: limits.REASONS[need] for need in sorted(system.probe(look))}


def _requests_to(system: StreamSystem) -> Requests:
    current_topic.set("probe")
    seconds = system.timeout_seconds
    return Requests(Site(system.url, system.transport, system.world.stamp, seconds, seconds))

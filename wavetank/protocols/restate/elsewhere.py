"""Replaying journals in another process, a day later, as a redeployment would.

It has another hash seed, so the order of a set of strings differs. It has other random numbers, and
nothing that the first process kept in memory.
"""

import asyncio
from typing import Any, NamedTuple

from wavetank.protocols.restate.settings import Settings
from wavetank.protocols.restate.system import AppSystem
from wavetank.systems.restate import replays, wire
from wavetank.systems.restate.invocation import Call, Failure, Invocation, KeyedObject, Setback
from wavetank.systems.restate.invoker import END_OF_INPUT, opening
from wavetank.systems.restate.wire import Frame, Type
from wavetank_model.restate import Mismatch

_LATER_SECONDS = 86_400 + 3_600 + 61.001
_PATIENCE_SECONDS = 3_600


class Journal(NamedTuple):
    topic: str
    call: Call
    frames: list[Frame]
    opening: bytes


def journal_of(invocation: Invocation, seed: int) -> Journal | None:
    """The journal up to its output, or None if it has no step before that to replay."""
    kinds = [frame.type for frame in invocation.journal]
    if Type.OUTPUT in kinds:
        del kinds[kinds.index(Type.OUTPUT) :]
    if not any(map(wire.is_command, kinds)):
        return None
    whole = invocation.journal
    frames = whole[: len(kinds)]
    invocation.journal = frames  # for `opening` to read
    first_bytes = opening(invocation, seed, is_partial=True)
    invocation.journal = whole
    return Journal(invocation.topic, invocation.call, frames, first_bytes)


def replay_all(
    settings: Settings, subjects: dict[str, Any], journals: list[Journal], seed: int, now: float
) -> list[Mismatch]:
    system = AppSystem(settings, subjects["handlers"])

    async def look() -> list[Mismatch]:
        found = [await _replay(system, journal, now) for journal in journals]
        return [each for each in found if each]

    return system.probe(look, seed + 1, at_seconds=now + _LATER_SECONDS)


async def _replay(system: AppSystem, journal: Journal, now: float) -> Mismatch | None:
    """Replays one journal, and returns the mismatch if the handler departs from it.

    The first frame decides, since the SDK sends nothing new before the journal is used up.
    """
    server, call = system.server, journal.call
    handler = server.handlers[call.service, call.handler][1]
    invocation = Invocation(
        "", journal.topic, call, handler, KeyedObject(f"{call.service}/{call.key}")
    )
    invocation.journal = journal.frames
    harness = system.world.processes["harness"]
    near, far = server.network.connect(harness, system.endpoint.process, journal.topic)
    system.endpoint.accept(far, invocation)
    near.stop_listening()
    first: asyncio.Future[Frame] = asyncio.get_running_loop().create_future()
    near.on_frame = lambda frame: None if first.done() else first.set_result(frame)
    near.send("the invocation", journal.opening)
    near.send("the request to suspend", END_OF_INPUT)
    await asyncio.wait([first], timeout=_PATIENCE_SECONDS)
    near.abort()
    if not first.done():
        return None
    frame = first.result()
    if frame.type != Type.ERROR:
        return None
    error = frame.decode()
    if error.code != wire.JOURNAL_MISMATCH:
        return None
    setback = Setback(Failure(error.code, error.message), frame.place)
    return replays.mismatch(invocation, setback, now)._replace(is_elsewhere=True)

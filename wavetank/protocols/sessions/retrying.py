"""Repeating a request until it has a final answer, for the clients of sessions.

Use it only for a request that is safe to repeat. One that is never answered is a stall.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from wavetank.protocols.streams.clients import is_final, pause
from wavetank.protocols.streams.closing import unanswered
from wavetank.protocols.streams.requests import Requests, Site
from wavetank.protocols.workload import Enough, Stalled, Workload
from wavetank.sim.world import World
from wavetank.systems.http import HttpSystem
from wavetank_model.general import Stall
from wavetank_model.streams.history import Exchange

_MOST_TRIES = 80


def requests_to(system: HttpSystem) -> Requests:
    """Returns `Requests` to the system, for a client that makes no live read."""
    timeout = system.timeout_seconds
    return Requests(Site(system.url, system.transport, system.world.stamp, timeout, timeout))


@contextmanager
def stall_ends_the_run(workload: Workload, world: World) -> Iterator[None]:
    """Notes a stall in the block, and ends the run.

    The driver does not await the task of a client's step, so it would not see the exception.
    """
    try:
        yield
    except Stalled as stalled:
        workload.stall = Stall(world.stamp(), stalled.headline, stalled.evidence, stalled.topic)
        world.abort(Enough())


async def until_answered(
    requests: Requests,
    method: str,
    path: str,
    query: str = "",
    headers: dict[str, str] | None = None,
    body: bytes = b"",
) -> list[Exchange]:
    """Every try, of which the last has a final answer."""
    tries: list[Exchange] = []
    for number in range(_MOST_TRIES):
        answer = await requests.send("client", method, path[1:], query, headers, body)
        tries.append(answer)
        if is_final(answer) and answer.complete:
            return tries
        await pause(number)
    raise unanswered(answer, _MOST_TRIES)

"""Starting a run from conversations that are already long, so that its faults meet an offload."""

import asyncio
from collections.abc import Iterator
from functools import lru_cache
from itertools import count
from random import Random
from typing import Any, NamedTuple

from wavetank.protocols.offload.clients import Clients
from wavetank.protocols.offload.handlers import Handlers
from wavetank.protocols.offload.profile import Profile
from wavetank.protocols.offload.settings import Settings, conversation_of
from wavetank.protocols.offload.system import OffloadSystem
from wavetank.protocols.underway import HARNESS, Underway
from wavetank.sim.plan import Step
from wavetank.systems.restate.server import Saved
from wavetank_model.offload.views import Append

ACTION = "prefill"

_EMPTY_SHARE = 0.125  # of runs, since a new conversation has bugs of its own
_MOST_APPENDED_IN_A_RUN = 60

Messages = tuple[tuple[str, str], ...]  # the key of the conversation, and the message


class Snapshot(NamedTuple):
    """What the appends left. Many runs start from one."""

    server: Saved
    archive: Any
    appends: list[Append]


def draw(profile: Profile, settings: Settings, appends: int, random: Random) -> list[Step]:
    """The first or the second offload then falls about a third into the run's own appends."""
    if random.random() < _EMPTY_SHARE:
        return []
    conversations = len(settings.conversations)
    length = profile.first - appends // (3 * conversations)
    if not settings.upgrade_from and random.random() < 0.5:
        length += profile.page
    return [
        Step(HARNESS, 0, ACTION, f"f{index + 1}", {"conversation": index, "messages": length})
        for index in range(conversations if length > 0 else 0)
    ]


def messages_of(plan: list[Step], settings: Settings) -> Messages:
    numbers = count(1)
    return tuple(
        (conversation_of(step, settings), f"p{next(numbers)}")
        for step in plan
        if step.action == ACTION
        for _ in range(step.details.get("messages", 0))
    )


@lru_cache(maxsize=8)
def snapshot_of(handlers: Handlers, settings: Settings, messages: Messages) -> Snapshot | None:
    """None if the run should make these appends itself: they are few, or leave work under way."""
    if len(messages) <= _MOST_APPENDED_IN_A_RUN:
        return None
    system = OffloadSystem(settings, handlers)

    async def fill() -> Snapshot | None:
        world, history = system.world, list[Append]()
        clients = Clients(system, Underway(world), history)
        try:
            for key, message in messages:
                async with asyncio.timeout(world.patience_seconds):
                    await clients.append(HARNESS, key, message)
        except TimeoutError:
            return None
        await world.wait_until(system.is_idle)
        if system.server.unfinished or any(each.outcome != "ok" for each in history):
            return None
        return Snapshot(system.server.save(), system.archive.save(), list(_long_ago(history)))

    return system.probe(fill)


def _long_ago(appends: list[Append]) -> Iterator[Append]:
    """They keep their order, and end before a run's clock starts."""
    shift = appends[-1].end + 1
    for append in appends:
        append.start, append.end = append.start - shift, append.end - shift
        yield append

"""Starting a run from conversations that are already long, so that its faults meet an offload.

Handlers may need a thousand messages before they offload. Those appends, the prefill, are made with
no fault. A long prefill is made once, and later runs start from its snapshot.
"""

import asyncio
from functools import lru_cache
from itertools import count
from random import Random

from wavetank.protocols.offload.clients import Clients
from wavetank.protocols.offload.handlers import Handlers
from wavetank.protocols.offload.profile import Profile, profile_of
from wavetank.protocols.offload.settings import Settings, conversation_of
from wavetank.protocols.offload.snapshot import Snapshot
from wavetank.protocols.offload.system import OffloadSystem
from wavetank.protocols.underway import HARNESS, Underway
from wavetank.sim.plan import Step
from wavetank_model.offload.views import Append

ACTION = "prefill"

_EMPTY_SHARE = 0.125  # of runs, since a new conversation has bugs of its own
_MOST_APPENDED_IN_A_RUN = 60

Messages = tuple[tuple[str, str], ...]  # the key of the conversation, and the message


def draw(profile: Profile, settings: Settings, appends: int, random: Random) -> list[Step]:
    """The first or the second offload then falls about a third into the run's own appends."""
    conversations = len(settings.conversations)
    if settings.first_offload_at:
        length = profile.first - settings.first_offload_at
    elif random.random() < _EMPTY_SHARE:
        return []
    else:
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
    """Returns what these appends leave behind, for many runs to start from.

    Returns None if each run should make them itself: they are few, or leave work under way.
    """
    if len(messages) <= _MOST_APPENDED_IN_A_RUN:
        return None
    system = OffloadSystem(settings, handlers)
    earlier = _longest_on_the_way(profile_of(handlers, settings), messages)

    async def fill() -> Snapshot | None:
        world, history = system.world, list[Append]()
        if earlier:
            earlier.restore(system)
            history += earlier.long_ago().appends
        clients = Clients(system, Underway(world), history)
        try:
            for key, message in messages[len(history) :]:
                async with asyncio.timeout(world.patience_seconds):
                    await clients.append(HARNESS, key, message)
        except TimeoutError:
            return None
        await world.wait_until(system.is_idle)
        snapshot = Snapshot.of(system, history)
        return snapshot and snapshot.long_ago()

    return system.probe(fill)


def _longest_on_the_way(profile: Profile, messages: Messages) -> Snapshot | None:
    """The probe has made most of these appends already, and each may cost a millisecond."""
    for snapshot in profile.snapshots[::-1]:
        made = tuple((each.conversation, each.message) for each in snapshot.appends)
        if messages[: len(made)] == made:
            return snapshot
    return None

"""The `[settings]` of an offload scenario, and the steps that they lead to."""

from random import Random
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from wavetank.sim.plan import Step
from wavetank.systems.restate.manifest import EAGER_STATE_BYTES

Key = Annotated[str, Meta(max_length=1_000)]

# Mean milliseconds between appends: from a queue at the lock to an idle system between any two.
_PACES_MS = (3, 15, 60, 400)
_APPEND_MS = 12


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    segment_size: Annotated[int, Meta(ge=1, le=1_024, description="Messages in a segment")] = 128
    keep_segments: Annotated[int, Meta(ge=1, le=64, description="Segments kept in state")] = 8
    conversations: Annotated[
        tuple[Key, ...], Meta(min_length=1, max_length=32, description="The object keys")
    ] = ("chat",)
    writers: Annotated[
        int,
        Meta(ge=1, le=64, description="Clients that append; 10 or more check the archive's writes"),
    ] = 2
    readers: Annotated[int, Meta(ge=1, le=64, description="Clients that call `history`")] = 2
    appends: Annotated[int, Meta(ge=0, le=20_000, description="Appends in a run")] = 24
    reads: Annotated[int, Meta(ge=0, le=2_000, description="`history` calls in a run")] = 6
    pace_ms: Annotated[
        int,
        Meta(ge=0, le=60_000, description="Time between appends; 0 lets each seed choose"),
    ] = 0
    unkeyed_share: Annotated[
        float, Meta(ge=0, le=1, description="The share of appends with no idempotency key")
    ] = 0.0
    archive: Annotated[Literal["files", "objects"], Meta(description="A disk, or S3")] = "files"
    eager_state_bytes: Annotated[
        int, Meta(ge=0, le=EAGER_STATE_BYTES, description="Restate's eager state limit")
    ] = EAGER_STATE_BYTES
    upgrade_from: Annotated[
        Literal["", "original"], Meta(description="Start on this version, and switch halfway")
    ] = ""
    hang_archive: Annotated[
        bool, Meta(description="Check `append-never-waits-for-archive` after the faults")
    ] = False
    check_backlog: Annotated[bool, Meta(description="Check `backlog-drains`")] = False
    first_offload_at: Annotated[
        int,
        Meta(
            ge=0,
            le=20_000,
            description="For handlers with sizes of their own: the append that sets off their "
            "first offload; 0 lets each seed choose",
        ),
    ] = 0


def conversation_of(step: Step, settings: Settings) -> str:
    index: int = step.details.get("conversation", 0)
    return settings.conversations[index]


def generate(settings: Settings, random: Random, append_ms: int = 0) -> list[Step]:
    """`append_ms` is how long these handlers take over an append, so that reads can race it."""
    append_ms = max(append_ms, _APPEND_MS)
    pace_ms = settings.pace_ms or random.choice(_PACES_MS)
    writers, readers = _names("writer", settings.writers), _names("reader", settings.readers)
    conversations, draw = len(settings.conversations), random.random
    steps: list[Step] = []
    at_ms = 0
    for number in range(1, settings.appends + 1):
        details: dict[str, Any] = {}
        if conversation := int(draw() * conversations):
            details["conversation"] = conversation
        if draw() < settings.unkeyed_share:
            details["keyed"] = False
        steps.append(
            Step(writers[int(draw() * len(writers))], at_ms, "append", f"m{number}", details)
        )
        at_ms += pace_ms if settings.pace_ms else int(2 * pace_ms * draw())
    appends = steps or [Step("", 0, "", "")]
    # Most reads race an append. The others fall later, among its offload and its retries.
    moments = [
        (near.at_ms + int(draw() * random.choice((append_ms, append_ms, 60, 1_000))), near)
        for near in random.choices(appends, k=settings.reads)
    ]
    for number, (read_at_ms, near) in enumerate(sorted(moments, key=lambda pair: pair[0]), 1):
        details = {name: value for name, value in near.details.items() if name == "conversation"}
        steps.append(Step(random.choice(readers), read_at_ms, "history", f"r{number}", details))
    if settings.upgrade_from:
        steps.append(Step("operator", int(at_ms * (0.4 + 0.6 * draw())), "upgrade", "u1"))
    return sorted(steps, key=lambda step: step.at_ms)


def _names(role: str, count: int) -> list[str]:
    return [role] if count == 1 else [f"{role}-{number}" for number in range(1, count + 1)]

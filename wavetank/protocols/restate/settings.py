"""The `[settings]` of a `restate` scenario."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

from wavetank.systems.restate.manifest import EAGER_STATE_BYTES

Key = Annotated[str, Meta(min_length=1, max_length=1_000)]
Values = Annotated[list[Any], Meta(min_length=1, max_length=1_000)]


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    calls: Annotated[int, Meta(ge=1, le=1_000, description="The most calls in a run")] = 10
    keys: Annotated[
        tuple[Key, ...],
        Meta(min_length=1, max_length=100, description="The keys of objects and workflows"),
    ] = ("ann", "bob")
    examples: Annotated[
        dict[str, Values],
        Meta(description="By `Service/handler`: its inputs, in place of made-up ones"),
    ] = {}
    awakeables: Annotated[
        dict[str, Values],
        Meta(description="By `Service/handler`: the values that resolve its awakeables"),
    ] = {}
    answers: Annotated[
        dict[str, Any],
        Meta(description="By outside host: the JSON with which it answers every request"),
    ] = {}
    skip: Annotated[
        tuple[str, ...], Meta(description="Handlers that no client calls, as `Service/handler`")
    ] = ()
    another_process: Annotated[
        bool, Meta(description="Also replay each journal in a process with another hash seed")
    ] = True
    eager_state_bytes: Annotated[
        int, Meta(ge=0, le=EAGER_STATE_BYTES, description="Restate's eager state limit")
    ] = EAGER_STATE_BYTES

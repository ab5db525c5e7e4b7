"""The `[settings]` of an `agents` scenario."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta

Values = Annotated[list[Any], Meta(min_length=1, max_length=1_000)]


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    items: Annotated[
        int, Meta(ge=1, le=1_000, description="The most appends to the inputs of a session")
    ] = 6
    examples: Annotated[
        dict[str, Values],
        Meta(description="By `method/parameter`: its values or items, in place of made-up ones"),
    ] = {}
    answers: Annotated[
        dict[str, Any],
        Meta(description="By outside host: the JSON with which it answers every request"),
    ] = {}
    streams: Annotated[
        dict[str, list[Any]],
        Meta(description="By URL: an outside JSON stream. With items it is closed, else open."),
    ] = {}
    skip: Annotated[tuple[str, ...], Meta(description="Methods that no client calls")] = ()
    most_entries: Annotated[
        int, Meta(ge=10, le=100_000, description="A session is cut off at so long a journal")
    ] = 400

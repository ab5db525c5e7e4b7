"""Finding out, once and with no request, what a client library's adapter offers.

It may have no writer, or decline a kind of stream. Steps are drawn only for what it has.
"""

from functools import cache
from typing import Any, NamedTuple

from wavetank.protocols.stream_clients.system import QuirkySystem
from wavetank.protocols.streams.library import Target, library_of
from wavetank.protocols.streams.payloads import CONTENT_TYPES, KINDS

# By way of using a client: the adapter's method, and its arguments after the target.
_OPENINGS: dict[str, tuple[str, tuple[object, ...]]] = {
    "sse": ("reader", ("-1", "sse")),
    "long-poll": ("reader", ("-1", "long-poll")),
    "catch-up": ("catch_up", ("-1",)),
    "write": ("writer", ("p", 0)),
    "manage": ("handle", ()),
}

# By need of an invariant: the ways that meet it, and what to say if there is none.
_NEEDS = {
    "client-part": (set(_OPENINGS), "the adapter declines every kind of stream"),
    "data": (set(_OPENINGS) - {"manage"}, "the client has no `reader`, `catch_up` or `writer`"),
    "reading": ({"sse", "long-poll", "catch-up"}, "the client has no `reader` or `catch_up`"),
    "reader": ({"sse", "long-poll"}, "the client has no `reader`"),
    "catch-up": ({"catch-up"}, "the client has no `catch_up`"),
    "writer": ({"write"}, "the client has no `writer`"),
    "handle": ({"manage"}, "the client has no `handle`"),
}


class Abilities(NamedTuple):
    ways: tuple[tuple[str, str], ...]  # each with a kind of stream
    keeps_big_numbers: bool
    closes_streams: bool
    follows_golem: bool

    def lacks(self) -> dict[str, str]:
        has = {way for way, _ in self.ways}
        lacking = {need: why for need, (ways, why) in _NEEDS.items() if not ways & has}
        if "reading" in lacking:
            lacking["bodies"] = lacking["reading"]
        if "sse" not in has:
            lacking["sse"] = "the client reads no event streams"
        if "write" not in has or not self.closes_streams:
            lacking["closing"] = lacking.get("writer", "the client's writer cannot close a stream")
        if not self.follows_golem:
            lacking["golem"] = "the adapter does not set `follows_golem`"
        return lacking


@cache
def abilities_of(client: Any) -> Abilities:
    system = QuirkySystem()

    async def look() -> Abilities:
        library, ways = library_of(client), []
        for way, (part, arguments) in _OPENINGS.items():
            if not hasattr(library, part):
                continue
            for kind in KINDS:
                target = Target(f"{system.url}/probe", CONTENT_TYPES[kind], system.transport, 0, 1)
                if getattr(library, part)(target, *arguments) is not None:
                    ways.append((way, kind))
        return Abilities(
            tuple(ways),
            getattr(library, "keeps_big_numbers", True),
            getattr(library, "closes_streams", True),
            getattr(library, "follows_golem", False),
        )

    return system.probe(look)

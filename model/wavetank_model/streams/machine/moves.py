"""Cutting exchanges into moves. A move takes effect at one moment between its start and its end."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from wavetank_model.streams import spec
from wavetank_model.streams.caching import revalidated
from wavetank_model.streams.calls import NOW, Call, Span
from wavetank_model.streams.grammar import flaw_of, is_plain_read, is_sound_fork
from wavetank_model.streams.history import Declared

Kind = Literal[
    "put",
    "created",  # a 201 may give the tail of a moment later, when an append raced it
    "post",
    "delete",
    "miss",  # a 404 or a 410
    "head",
    "found",  # a read says only that the stream exists
    "subscribe",  # a read from `now` settles where it begins
    "read",  # one page, or the data events before one control event
    "unchanged",  # a 304, which repeats its `span`
    "bad-offset",
]


class Move(NamedTuple):
    call: Call
    kind: Kind
    end: float
    span: Span | None = None
    is_blind: bool = False  # nobody saw whether it took effect, so it need not
    is_sequel: bool = False  # it comes after the move before it in the list


def moves_of(calls: list[Call], declared: Declared) -> list[Move]:
    repeats, moves = revalidated(calls), list[Move]()
    for call in calls:
        if call.status is None:
            moves += _of_unanswered(call)
        elif call.status in (404, 410) and call.method != "PUT":
            moves += _of_miss(call, declared)
        elif call.status == 304:
            moves.append(Move(call, "unchanged", call.end, repeats.get(call)))
        elif call.method == "GET":
            moves += _of_read(call)
        else:
            moves += _of_others(call)
    return moves


def _of_unanswered(call: Call) -> Iterator[Move]:
    kinds: dict[str, Kind] = {"PUT": "put", "POST": "post", "DELETE": "delete"}
    if call.method in kinds and not flaw_of(call):
        yield Move(call, kinds[call.method], math.inf, is_blind=True)


def _of_miss(call: Call, declared: Declared) -> Iterator[Move]:
    if call.status == 410 and call.method == "GET" and declared.drops_old_data:
        return
    if call.status == 410 and call.method == "POST":  # a write that raced a delete may have landed
        yield Move(call, "post", math.inf, is_blind=True)
    if call.method in ("GET", "HEAD", "POST", "DELETE") and not call.cached:
        yield Move(call, "miss", call.end)


def _of_read(call: Call) -> Iterator[Move]:
    if call.status == 400 and is_plain_read(call):
        yield Move(call, "bad-offset", call.end)
    if not call.succeeded:
        return
    is_sequel = False
    if call.asked_offset == NOW and call.spans:
        yield Move(call, "subscribe", call.spans[0].end)
        is_sequel = True
    elif call.live == "sse" or not call.spans:
        yield Move(call, "found", call.end)
        is_sequel = True
    for span in call.spans:
        yield Move(call, "read", span.end, span, is_sequel=is_sequel)


def _of_others(call: Call) -> Iterator[Move]:
    if call.method == "HEAD" and call.succeeded:
        yield Move(call, "head", call.end)
    elif call.method == "DELETE" and call.succeeded:
        yield Move(call, "delete", call.end)
    elif call.method == "POST" and spec.answered(call):
        yield Move(call, "post", call.end)
    elif call.method == "PUT" and _speaks_of_streams(call):
        yield Move(call, "put", call.end)
        if call.status == 201:
            yield Move(call, "created", call.end, is_sequel=True)


def _speaks_of_streams(put: Call) -> bool:
    """Whether the answer depends on what exists, and not on the request alone."""
    if put.status in (200, 201):
        return True
    if put.status in (409, 410):
        return not flaw_of(put)
    return put.status in (400, 404) and is_sound_fork(put)

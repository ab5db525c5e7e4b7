"""The `Context`, which holds what all the checks of one history share."""

import math
from dataclasses import dataclass, field
from functools import cached_property

from wavetank_model.streams.calls import Call, Span
from wavetank_model.streams.expiry import Outages
from wavetank_model.streams.history import Declared
from wavetank_model.streams.tally import Tally
from wavetank_model.streams.values import Messages
from wavetank_model.verdict import Violation


class Contradiction(Exception):
    """A violation after which nothing more can be said of a stream."""

    def __init__(self, violation: Violation) -> None:
        self.violation = violation


class Undecided(Exception):
    """The history lacks what the check needs."""


@dataclass
class Context:
    declared: Declared
    calls: list[Call]  # in the order of their starts
    outages: Outages
    violations: list[Violation] = field(default_factory=list)
    tally: Tally = field(default_factory=Tally)
    messages: Messages = field(default_factory=Messages)
    _payloads: dict[bytes, bytes | None] = field(default_factory=dict)

    def payload(self, body: bytes, is_json: bool) -> bytes | None:
        """What a body adds to a stream. None if it is not valid there."""
        if not is_json or not body:
            return body
        if body not in self._payloads:
            self._payloads[body] = self.messages.written(body)
        return self._payloads[body]

    def was_given(self, offset: str, by: float) -> bool:
        """Whether any answer had stated this offset by then."""
        return self._given_at.get(offset, math.inf) < by

    @cached_property
    def _given_at(self) -> dict[str | None, float]:
        times: dict[str | None, float] = {}
        for call in self.calls:
            ends = [(span.until, span.end) for span in call.spans]
            for offset, time in [(call.offset, call.end), *ends]:
                times[offset] = min(time, times.get(offset, math.inf))
        return times


def arrays_of(span: Span) -> list[bytes]:
    """What a read of a JSON stream gave, as far as it can be decoded."""
    if span.call.live == "sse":  # an event may hold one bare message (5.8)
        return [part if part.lstrip()[:1] == b"[" else b"[%b]" % part for part in span.parts]
    return [] if span.is_cut else [part for part in span.parts if part]

"""Naming and explaining what is wrong with the data that a read gave."""

from bisect import bisect_right
from collections.abc import Callable
from typing import Literal

from wavetank_model.streams import rules
from wavetank_model.streams.calls import Call, Span, spans
from wavetank_model.streams.context import Context, Contradiction, arrays_of
from wavetank_model.streams.values import (
    SEPARATOR,
    as_event_text,
    show_bytes,
    without_whitespace,
)
from wavetank_model.verdict import Rule, first_difference

Part = Literal["all", "prefix", "suffix", "inside"]
_FITS: dict[Part, Callable[[bytes, bytes], bool]] = {
    "all": bytes.__eq__,
    "prefix": bytes.startswith,
    "suffix": bytes.endswith,
    "inside": bytes.__contains__,
}


class Diagnosis:
    def __init__(
        self, context: Context, is_json: bool, data: bytearray, inherited: int, birth: Call
    ) -> None:
        self.seen_by: list[tuple[int, Span]] = []  # each read that extended the data, and how far
        self._context = context
        self._is_json = is_json
        self._data = data
        self._inherited = inherited
        self._birth = birth

    def show(self, data: bytes | bytearray) -> str:
        return (self._context.messages.show if self._is_json else show_bytes)(bytes(data))

    def decode(self, span: Span) -> bytes:
        if not self._is_json:
            return b"".join(span.parts)
        return b"".join(
            [self.decode_array(span.call.name, span.end, part) for part in arrays_of(span)]
        )

    def decode_array(self, name: str, time: float, array: bytes) -> bytes:
        changed: list[tuple[bytes, bytes]] = []
        keys = self._context.messages.read(array, changed)
        if keys is None:
            headline, evidence = "A read is not a JSON array.", f"{name} gave {show_bytes(array)}"
            raise Contradiction(rules.ONE_ARRAY.broken(time, headline, evidence, name))
        for written, read in changed[:1]:
            evidence = f"written {written[:90].decode()}, read {read[:90].decode()}"
            writer = next((c.name for c in self._context.calls if written in c.body), name)
            headline = "A value reads back changed."
            self._note(rules.AS_WRITTEN, time, headline, evidence, writer, name)
        return keys

    def compare(
        self,
        name: str,
        time: float,
        expected: bytes,
        seen: bytes,
        part: Part,
        lossy: bool,
    ) -> bool:
        """Whether `seen` is that part of `expected`, whitespace apart."""
        fits = _FITS[part]
        if fits(expected, seen) or (lossy and fits(*as_event_text(expected, seen))):
            return True
        nearly = not self._is_json and fits(without_whitespace(expected), without_whitespace(seen))
        rule = rules.AS_WRITTEN if nearly else rules.READS_IN_ORDER
        headline = (
            "Whitespace is changed on the way." if nearly else "A reader skips or repeats data."
        )
        self._note(rule, time, headline, f"{name}: {self.contrast(expected, seen)}", name)
        return nearly

    def disagreement(self, call: Call, time: float, index: int, seen: bytes) -> Contradiction:
        expected = bytes(self._data[index:])
        at = index + first_difference(expected, seen)
        evidence = f"{call.name}: {self.contrast(expected, seen)}"
        if at < self._inherited:
            headline = f"The fork {call.path} does not start with its source's data."
            return self._broken(rules.FORK_IS_PREFIX, time, headline, evidence, self._birth, call)
        other = self._reader_of(at)
        if other is None:
            headline = f"{call.path} does not start with what it was created with."
            return self._broken(rules.WHOLE_APPEND, time, headline, evidence, self._birth, call)
        is_misplaced = self._message_at(seen, at - index)[:16] in self._data
        rule = rules.READS_IN_ORDER if is_misplaced else rules.SAME_BYTES
        headline = f"Two reads of {call.path} disagree about the same place."
        evidence += f"; the first is what {other.call.name} read"
        return self._broken(rule, max(time, other.end), headline, evidence, other.call, call)

    def stranger(self, index: int, bodies: list[bytes]) -> Contradiction:
        """The data here is no whole append to this stream."""
        span, rest = self._reader_of(index), bytes(self._data[index:])
        assert span
        path, read = span.call.path, f"{span.call.name} read {self.show(rest)}"
        for call in sorted(self._context.calls, key=lambda call: call.path != path):
            data = self._context.payload(call.body, self._is_json)
            if data and rest.startswith(data):
                rule, headline = self._misplaced(call, path)
                return self._broken(rule, span.end, headline, f"{call}; {read}", call, span.call)
        if self._is_part_of_a_batch(rest, bodies):
            headline = "Part of an append is in the stream without the rest."
            return self._broken(rules.WHOLE_APPEND, span.end, headline, read, span.call)
        headline = "The stream holds data that nobody wrote."
        return self._broken(rules.AS_WRITTEN, span.end, headline, read, span.call)

    def lost(self, append: Call, data: bytes, reader: Call) -> Contradiction:
        headline = f"{self.show(data)} was acknowledged, and is not in the stream."
        evidence = (
            f"{append} put it before offset {append.offset}; "
            f"{reader.name} shows the stream up to there without it"
        )
        time = max(append.end, _ended(reader))
        return self._broken(rules.DURABLE, time, headline, evidence, append, reader)

    def two_meanings(
        self, offset: str, one: int, first: Call, other: int, second: Call
    ) -> Contradiction:
        between = self.show(self._data[min(one, other) : max(one, other)])
        earlier, later = (first, second) if one < other else (second, first)
        evidence = f"{earlier.name} puts it before {between}, and {later.name} after"
        time, headline = max(_ended(first), _ended(second)), f"Offset {offset} has two meanings."
        is_fork = self._birth in (first, second) and self._birth.source
        rule = rules.FORK_IS_PREFIX if is_fork else rules.SAME_BYTES
        if earlier.method == "GET" and any(s.closed and s.until == offset for s in spans(earlier)):
            rule = rules.CLOSED_ONLY_AT_END
            headline = f"A reader is told that the stream has ended, and never gets {between}."
        return self._broken(rule, time, headline, evidence, first, second)

    def backwards(self, high: str, early: Call, low: str, late: Call) -> Contradiction:
        evidence = f"{early.name} gave {high}, and {late.name} gave {low} for a later place"
        time = max(_ended(early), _ended(late))
        return self._broken(rules.OFFSETS_GROW, time, "Offsets go back.", evidence, early, late)

    def _misplaced(self, call: Call, path: str) -> tuple[Rule, str]:
        if call.path != path:
            return rules.FORK_IS_PREFIX, f"What was written to {call.path} shows in {path}."
        if call.status == 204 and call.producer:
            return rules.DUPLICATE, "An append that was called a duplicate was written."
        if call.status and not call.succeeded:
            return rules.ONE_ORDER, "An append that was refused is in the stream."
        if call.end < self._birth.start:
            return rules.DELETE_IS_FINAL, f"Data of a deleted stream is back in {path}."
        return rules.ONE_ORDER, f"{path} holds data from a request that cannot have written it."

    def _is_part_of_a_batch(self, rest: bytes, bodies: list[bytes]) -> bool:
        if self._is_json:
            return self._context.messages.is_written(rest)
        shared = max((first_difference(body, rest) for body in bodies), default=0)
        cuts = range(shared, max(0, shared - 64), -1)
        return any(cut == len(rest) or rest.startswith(tuple(bodies), cut) for cut in cuts)

    def _reader_of(self, index: int) -> Span | None:
        place = bisect_right(self.seen_by, index, key=lambda each: each[0])
        is_initial = not self.seen_by or index < self._initial_end()
        return None if is_initial else self.seen_by[min(place, len(self.seen_by) - 1)][1]

    def _initial_end(self) -> int:
        return self._inherited + len(self._context.payload(self._birth.body, self._is_json) or b"")

    def _message_at(self, data: bytes, index: int) -> bytes:
        return data[data.rfind(SEPARATOR, 0, index) + 1 if self._is_json else index :]

    def contrast(self, expected: bytes, seen: bytes) -> str:
        at = first_difference(expected, seen)
        at = at if self._is_json else max(0, at - 12)
        shown = [self.show(self._message_at(data, at)) for data in (expected, seen)]
        return f"expected {shown[0]}, read {shown[1]}"

    def _note(self, rule: Rule, time: float, headline: str, evidence: str, *names: str) -> None:
        self._context.violations.append(rule.broken(time, headline, evidence, *names))

    def _broken(
        self, rule: Rule, time: float, headline: str, evidence: str, *calls: Call
    ) -> Contradiction:
        return Contradiction(rule.broken(time, headline, evidence, *(call.name for call in calls)))


def _ended(call: Call) -> float:
    arrivals = call.exchange.arrivals
    return arrivals[-1][0] if arrivals else call.end if call.status else call.exchange.start

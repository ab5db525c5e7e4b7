"""Naming and explaining what is wrong with the data that a read gave."""

from base64 import b64encode
from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Literal

from wavetank_model.streams import rules
from wavetank_model.streams.calls import Call, Span, spans
from wavetank_model.streams.context import Context, Contradiction, arrays_of
from wavetank_model.streams.values import (
    SEPARATOR,
    as_event_text,
    show_bytes,
    without_whitespace,
)
from wavetank_model.verdict import Contrast, Rule, first_difference

if TYPE_CHECKING:
    from wavetank_model.streams.content import Entry

_BYTES_BEFORE, _MESSAGES_BEFORE = 12, 2  # that are shown in front of a difference
_REPEATS = "A reader gets data twice."
_SURE_BYTES = 12  # so many bytes from another place of the stream are no accident

Part = Literal["all", "prefix", "suffix", "inside"]
_FITS: dict[Part, Callable[[bytes, bytes], bool]] = {
    "all": bytes.__eq__,
    "prefix": bytes.startswith,
    "suffix": bytes.endswith,
    "inside": bytes.__contains__,
}


class Diagnosis:
    def __init__(
        self,
        context: Context,
        is_json: bool,
        data: bytearray,
        inherited: int,
        birth: Call,
        entries: Sequence["Entry"] = (),
    ) -> None:
        self.seen_by: list[tuple[int, Span]] = []  # each read that extended the data, and how far
        self._context = context
        self._is_json = is_json
        self._data = data
        self._inherited = inherited
        self._birth = birth
        self._entries = entries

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
            contrast = Contrast("a JSON array", show_bytes(array))
            headline = "A read is not a JSON array."
            raise Contradiction(rules.ONE_ARRAY.broken(time, headline, contrast, name))
        for written, read in changed[:1]:
            contrast = Contrast(*(each[:90].decode(errors="replace") for each in (written, read)))
            writer = next((c.name for c in self._context.calls if written in c.body), name)
            headline = "A value reads back changed."
            self._note(rules.AS_WRITTEN, time, headline, contrast, writer, name)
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
        rule, headline = rules.READS_IN_ORDER, "A reader skips or repeats data."
        if nearly:
            rule, headline = rules.AS_WRITTEN, "Whitespace is changed on the way."
        elif seen and not self._is_json and b64encode(expected).startswith(seen[:-4] or seen):
            rule, headline = rules.AS_WRITTEN, "A reader gets base64 in the place of its data."
        elif part in ("all", "prefix"):
            headline = self._skips_or_repeats(expected, seen) or headline
        harmed = [call.name for call in self._harmed(expected, seen)]
        self._note(rule, time, headline, self.contrast(expected, seen, time), *harmed, name)
        return nearly

    def disagreement(self, call: Call, time: float, index: int, seen: bytes) -> Contradiction:
        expected = bytes(self._data[index:])
        at = index + first_difference(expected, seen)
        evidence = self.contrast(expected, seen, time)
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
        time = max(time, other.end)
        note = f"the first is what {other.call.name} read, and the second what {call.name} did"
        evidence = self.contrast(expected, seen, time).noting(note)
        calls = *self._harmed(expected, seen), *sorted((other.call, call), key=_ended)
        return self._broken(rule, time, headline, evidence, *calls)

    def stranger(self, index: int, bodies: list[bytes]) -> Contradiction:
        """The data here is no whole append to this stream."""
        span, rest = self._reader_of(index), bytes(self._data[index:])
        assert span
        path, read = span.call.path, self.show(rest)
        for call in sorted(self._context.calls, key=lambda call: call.path != path):
            data = self._context.payload(call.body, self._is_json)
            if data and rest.startswith(data):
                rule, headline = self._misplaced(call, path)
                expected = f"{path} without {self.show(data)}, which {call} sent"
                contrast = Contrast(expected, read)
                return self._broken(rule, span.end, headline, contrast, call, span.call)
        if self._is_json:
            for call in self._context.calls:
                if call.path != path or not call.appended:
                    continue
                if self._context.payload(call.body, True) is None:
                    headline = "A body that is not JSON is appended to a JSON stream."
                    note = f"its body is {show_bytes(call.body)}, and {span.call.name} read {read}"
                    contrast = Contrast("400", call.answer, note)
                    return self._broken(
                        rules.VALID_JSON, span.end, headline, contrast, call, span.call
                    )
        if self._is_part_of_a_batch(rest, bodies):
            headline = "Part of an append is in the stream without the rest."
            whole, senders = self._batch_of(rest, bodies)
            contrast = Contrast(f"all of {self.show(whole)} in a row, or none of it", read)
            return self._broken(
                rules.WHOLE_APPEND, span.end, headline, contrast, *senders, span.call
            )
        headline = "The stream holds data that nobody wrote."
        contrast = Contrast(f"only what was appended to {path}", read)
        return self._broken(rules.AS_WRITTEN, span.end, headline, contrast, span.call)

    def lost(self, append: Call, data: bytes, reader: Call) -> Contradiction:
        headline = f"{self.show(data)} was acknowledged, and is not in the stream."
        evidence = Contrast(
            f"{self.show(data)} just before offset {append.offset}, where {append} put it",
            f"{self.show_from(bytes(self._data), len(self._data))}, from {reader.name}",
        )
        time = max(append.end, _ended(reader))
        return self._broken(rules.DURABLE, time, headline, evidence, append, reader)

    def two_meanings(
        self, offset: str, one: int, first: Call, other: int, second: Call
    ) -> Contradiction:
        between = self.show(self._data[min(one, other) : max(one, other)])
        earlier, later = (first, second) if one < other else (second, first)
        evidence = Contrast(
            f"offset {offset} before {between}, where {earlier.name} has it",
            f"{later.name} has it after {between}",
        )
        time, headline = max(_ended(first), _ended(second)), f"Offset {offset} has two meanings."
        is_fork = self._birth in (first, second) and self._birth.source
        rule = rules.FORK_IS_PREFIX if is_fork else rules.SAME_BYTES
        if is_fork and earlier is self._birth:
            headline = f"The fork {earlier.path} holds data from past its cut."
            evidence = Contrast(f"nothing past offset {offset}, where it was cut", between)
        if earlier.method == "GET" and any(s.closed and s.until == offset for s in spans(earlier)):
            rule = rules.CLOSED_ONLY_AT_END
            headline = f"A reader is told that the stream has ended, and never gets {between}."
            evidence = Contrast(f"{between}, and then the end", f"only the end, in {earlier.name}")
        calls = *self.writers_at(min(one, other)), *sorted((first, second), key=_ended)
        return self._broken(rule, time, headline, evidence, *calls)

    def backwards(self, high: str, early: Call, low: str, late: Call) -> Contradiction:
        evidence = Contrast(
            f"an offset above {high}, which {early.name} gave for an earlier place",
            f"{low}, from {late.name}",
        )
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

    def contrast(self, expected: bytes, seen: bytes, time: float) -> Contrast:
        """Shows `expected` and `seen`, each from just before their first difference.

        `expected` is a piece of the stream.
        """
        at = first_difference(expected, seen)
        expected = self._as_of(expected, at, time)
        return Contrast(self.show_from(expected, at), self.show_from(seen, at))

    def show_from(self, data: bytes, index: int) -> str:
        """Returns data as text for a violation, starting a little before `index`."""
        if not self._is_json:
            start = max(0, index - _BYTES_BEFORE)
            return f"{'…' if start else ''}{self.show(data[start:])}"
        before = data[:index].rsplit(SEPARATOR, _MESSAGES_BEFORE + 1)
        if len(before) <= _MESSAGES_BEFORE + 1:
            return self.show(data)
        return f"[…, {self.show(data[len(before[0]) + 1 :])[1:]}"

    def writers_at(self, index: int) -> list[Call]:
        """The request that wrote the data at an index, if that is known."""
        place = bisect_right(self._entries, index, key=lambda entry: entry.end)
        if index < self._initial_end() or place == len(self._entries):
            return []
        return self._entries[place].write.attempts[:1]

    def _as_of(self, piece: bytes, at: int, time: float) -> bytes:
        """Returns `piece` up to the first append after `at` that nobody had sent by `time`."""
        base = self._data.find(piece)
        if base < 0:
            return piece
        first = bisect_right(self._entries, base + at, key=lambda entry: entry.end)
        for end, write in self._entries[first : first + 2 * _BYTES_BEFORE]:
            if all(call.start > time for call in write.attempts):
                return piece[: max(at, end - len(write.data) - base)]
        return piece

    def _harmed(self, expected: bytes, seen: bytes) -> list[Call]:
        """The append that a read gives again, or else the first that it lacks."""
        base, at = self._data.find(expected), first_difference(expected, seen)
        if self._skips_or_repeats(expected, seen) == _REPEATS:
            at = seen.find(self._message_at(seen, at)[:_SURE_BYTES])
        return self.writers_at(base + at) if base >= 0 and at < len(expected) else []

    def _skips_or_repeats(self, expected: bytes, seen: bytes) -> str | None:
        """A headline, if it is plain which of the two a reader did."""
        at = first_difference(expected, seen)
        rest = self._message_at(seen, at)
        wrong = rest[: rest.find(SEPARATOR) + 1] if self._is_json else rest[:_SURE_BYTES]
        if not wrong or wrong in expected[at:]:
            return "A reader skips data."
        return _REPEATS if wrong in seen[:at] else None

    def _batch_of(self, rest: bytes, bodies: list[bytes]) -> tuple[bytes, list[Call]]:
        """The append that some data is most likely a part of, and a request that carried it."""
        first = rest[: rest.find(SEPARATOR) + 1] if self._is_json else b""
        whole = max(bodies, key=lambda b: (first in b, first_difference(b, rest)), default=rest)
        payload = self._context.payload
        senders = [c for c in self._context.calls if payload(c.body, self._is_json) == whole]
        return whole, senders[:1]

    def _note(
        self, rule: Rule, time: float, headline: str, evidence: Contrast, *names: str
    ) -> None:
        self._context.violations.append(rule.broken(time, headline, evidence, *names))

    def _broken(
        self, rule: Rule, time: float, headline: str, evidence: Contrast, *calls: Call
    ) -> Contradiction:
        return Contradiction(rule.broken(time, headline, evidence, *(call.name for call in calls)))


def _ended(call: Call) -> float:
    arrivals = call.exchange.arrivals
    if arrivals:
        return arrivals[-1][0]
    return call.end if call.status else call.exchange.start

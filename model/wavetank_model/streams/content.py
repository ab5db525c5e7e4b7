"""Recovering what one stream held, and who wrote each part, from its reads and its offsets."""

from bisect import bisect_right
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from wavetank_model.streams import gaps
from wavetank_model.streams import invariants as rules
from wavetank_model.streams.calls import NOW, START, Call, Span
from wavetank_model.streams.context import Context, Undecided
from wavetank_model.streams.diagnosis import Diagnosis, Part
from wavetank_model.streams.lives import Life
from wavetank_model.streams.values import SEPARATOR

_WINDOW = 64
_MOST_ROUNDS = 4


@dataclass(slots=True)
class Write:
    """The requests that carried one body."""

    data: bytes
    acknowledged: list[Call] = field(default_factory=list)
    possible: list[Call] = field(default_factory=list)
    places: list[int] = field(default_factory=list)  # among the entries, from 1

    @property
    def attempts(self) -> list[Call]:
        return self.acknowledged + self.possible


class Entry(NamedTuple):
    end: int
    write: Write


class Anchor(NamedTuple):
    at: int
    call: Call


class Content:
    """`data` is the stream, `entries` are the appends in it, and `anchors` place the offsets.

    Past `exact_end`, the `floating` writes, which nobody saw land, may lie between the entries.
    """

    def __init__(self, life: Life, media: str, initial: bytes, inherited: int, context: Context):
        self.life, self.media, self.context = life, media, context
        self.birth = life.births[0]
        self.is_json = media == "application/json"
        self.data = bytearray(initial)
        self.initial_end = self._parsed = len(initial)
        self.entries: list[Entry] = []
        self.anchors = {START: Anchor(0, self.birth)}
        self.pinned: dict[Call, int] = {}
        self.floating: list[Call] = []
        self.diagnosis = Diagnosis(
            context, self.is_json, self.data, inherited, self.birth, self.entries
        )
        self.compared: list[Span] = []  # the spans whose data was held against the stream
        self._skipped: list[tuple[gaps.Gap, Call]] = []
        self.writes = self._group_writes()
        self.began_at: dict[Call, int] = {}  # the place that `now` meant to each read from there
        trusted = self._trusted_spans()
        self.spans = [span for span in trusted if not span.is_cut]
        self.cut_spans = [span for span in trusted if span.is_cut]

    def recover(self) -> None:
        """Raises `Contradiction` where no single content explains what was read."""
        if offset := self.life.first_offset:
            self.anchor(offset, self.initial_end, self.birth)
        lossless = [span for span in self.spans if self.is_json or not span.as_text]
        # From each offset the latest read goes first, so that it is the one to be believed.
        waiting = sorted(lossless, key=lambda s: (s.after != START, s.after, -s.call.start))
        for _ in range(_MOST_ROUNDS):
            waiting = self._absorb(waiting)
            if not any(span.after in self.anchors for span in waiting):
                break
        self.exact_end = len(self.data)
        self._add_unread_appends()
        if not self.floating:
            waiting = self._absorb(waiting)
            self.exact_end = len(self.data)
        # What follows `now` gets its turn below.
        unplaced = (span for span in waiting if self._has_data(span) and span.after != NOW)
        self._skipped += [(gaps.UNPLACED_READ, span.call) for span in unplaced]
        self._check_offsets_grow()
        for span in self.spans:
            if span.after == NOW or (span.as_text and not self.is_json):
                self._compare_unplaced(span)
        for span in self.cut_spans:
            self._compare_cut(span)

    def count(self) -> None:
        """Tallies what `recover` judged. A fork's source is recovered for its forks' sake too."""
        tally = self.context.tally
        for gap, call in self._skipped:
            tally.skip(gap, call)
        reads = len({span.call for span in self.compared})
        if self.data:
            tally.count(rules.GAPLESS_READ, reads)
        if self.birth.source:
            tally.count(rules.FORK_ISOLATION, reads)
        if self.life.is_recreated:
            tally.count(rules.DELETE_IS_FINAL, reads)
        tally.count(rules.PAYLOAD_INTACT, len({s.call for s in self.compared if self._has_data(s)}))
        tally.count(rules.STABLE_OFFSETS, len(self.offsets[1:]))
        read_until = max((self.index_of(span.until) or 0 for span in self.compared), default=0)
        seen = (write for end, write in self.entries if end <= read_until)
        tally.count(rules.ATOMIC_APPEND, sum(map(self._could_tear, seen)))

    def why_untrusted(self, offset: str, time: float) -> gaps.Gap | None:
        """What a server does with an offset that this stream has not given is unspecified."""
        if self.issued.get(offset, 1e300) <= time:
            return None
        return gaps.DROPPED_START if offset == START else gaps.FOREIGN_OFFSET

    def index_of(self, offset: str | None) -> int | None:
        anchor = self.anchors.get(offset or "")
        return anchor.at if anchor and anchor.at <= self.exact_end else None

    def anchor(self, offset: str, index: int, call: Call) -> None:
        known = self.anchors.setdefault(offset, Anchor(index, call))
        if known.at != index:
            self._check_none_lost()
            raise self.diagnosis.two_meanings(offset, known.at, known.call, index, call)

    def _has_data(self, span: Span) -> bool:
        return any(span.parts) and not (self.is_json and span.parts == [b"[]"])

    def _could_tear(self, write: Write) -> bool:
        items = write.data.count(SEPARATOR) if self.is_json else len(write.data)
        return items > 1 or write.attempts[0].closes

    def _group_writes(self) -> dict[bytes, Write]:
        writes: dict[bytes, Write] = {}
        certain = [call for call in self.life.calls if call.appended]
        possible = [call for call in self.life.maybe if call.status != 204 or call.appended]
        for calls, is_certain in (certain, True), (possible, False):
            for call in calls:
                if data := self.context.payload(call.body, self.is_json):
                    write = writes.get(data) or writes.setdefault(data, Write(data))
                    (write.acknowledged if is_certain else write.possible).append(call)
        self._bodies = sorted(writes)
        if any(longer.startswith(shorter) for shorter, longer in pairwise(self._bodies)):
            raise Undecided(f"one append to {self.birth.path} starts with the whole of another")
        return writes

    def _trusted_spans(self) -> list[Span]:
        """The spans that certainly met this life, and began at an offset that it had given."""
        life, found = self.life, []
        for call in life.calls:
            if call.method != "GET":
                continue
            for span in call.spans:
                if span.end < life.alone_until:
                    found.append(span)
                else:
                    self._skipped.append((life.blurred_by, call))
        self.issued = issued = {NOW: -1e300}
        if not self.context.declared.drops_old_data:
            issued[START] = -1e300
        for call in self.birth, *life.calls:
            if call.offset and call.method != "GET":
                issued[call.offset] = min(call.end, issued.get(call.offset, call.end))
        trusted = []
        for span in sorted(found, key=lambda span: span.end):
            if issued.get(span.after, 1e300) <= span.end and self._was_known(span):
                issued[span.until] = min(span.end, issued.get(span.until, span.end))
                trusted.append(span)
            else:
                gap = self.why_untrusted(span.call.asked_offset, span.call.exchange.start)
                self._skipped.append((gap or gaps.FOREIGN_OFFSET, span.call))
        return trusted

    def _was_known(self, span: Span) -> bool:
        return self.issued.get(span.call.asked_offset, 1e300) < span.call.exchange.start

    def _absorb(self, waiting: list[Span]) -> list[Span]:
        """Returns the spans that start at an offset which has no place yet."""
        data, unplaced = self.data, []
        for span in waiting:
            if span.after not in self.anchors:
                unplaced.append(span)
                continue
            index, seen = self.anchors[span.after].at, self.diagnosis.decode(span)
            self.compared.append(span)
            known = data[index : index + len(seen)]
            if not seen.startswith(known):
                self._parse()
                self._check_none_lost()
                raise self.diagnosis.disagreement(span.call, span.end, index, seen)
            if len(seen) > len(known):
                data += seen[len(known) :]
                self.diagnosis.seen_by.append((len(data), span))
            self.anchor(span.until, index + len(seen), span.call)
            if span.at_tail and index + len(seen) < self.initial_end:
                raise self.diagnosis.disagreement(span.call, span.end, index, seen)
        self._parse()
        self._pin()
        return unplaced

    def _parse(self) -> None:
        data, bodies = self.data, self._bodies
        while (index := self._parsed) < len(data):
            window = bytes(data[index : index + _WINDOW])
            first = last = bisect_right(bodies, window)
            while last < len(bodies) and bodies[last].startswith(window):
                last += 1
            near = bodies[max(0, first - 1) : last]
            body = next((body for body in near if data.startswith(body, index)), None)
            if body is None:
                is_page_end = any(body.startswith(data[index:]) for body in near)
                if is_page_end and not self._is_tail(len(data)):
                    return
                raise self.diagnosis.stranger(index, bodies)
            self._add_entry(self.writes[body])

    def _is_tail(self, index: int) -> bool:
        anchors = (self.anchors.get(span.until) for span in self.spans if span.at_tail)
        return any(anchor and anchor.at == index for anchor in anchors)

    def _add_entry(self, write: Write) -> None:
        self._parsed += len(write.data)
        self.entries.append(Entry(self._parsed, write))
        write.places.append(len(self.entries))

    def _covered(self, write: Write, last_offset: str) -> list[Call]:
        return [call for call in write.acknowledged if call.offset and call.offset <= last_offset]

    def _last_offset(self) -> str:
        return max((offset for offset in self.anchors if offset != START), default="")

    def _pin(self) -> None:
        """An acknowledgement places its offset, unless a copy of it might be what was read."""
        last_offset = self._last_offset()
        self._check_none_lost()
        for write in self.writes.values():
            if len(write.places) == 1:
                attempts = write.attempts
                calls = attempts if len(attempts) == 1 else self._covered(write, last_offset)
                if calls and calls[0].appended and calls[0] not in self.pinned:
                    self._pin_call(calls[0], write.places[0])

    def _pin_call(self, call: Call, place: int) -> None:
        self.pinned[call] = place
        if call.offset:
            self.anchor(call.offset, self.entries[place - 1].end, call)

    def _check_none_lost(self) -> None:
        last_offset = self._last_offset()
        for write in self.writes.values():
            covered = len(write.acknowledged) > len(write.places) and self._covered(
                write, last_offset
            )
            if covered and len(covered) > self.data.count(write.data):
                raise self.diagnosis.lost(covered[-1], write.data, self.anchors[last_offset].call)

    def _add_unread_appends(self) -> None:
        last_offset = self._last_offset()
        unread = [
            (call, write)
            for write in self.writes.values()
            for call in write.acknowledged
            if call not in self.pinned and (call.offset or "") > last_offset
        ]
        if self._parsed < len(self.data):  # the last read stopped inside an append
            del self.data[self._parsed :]
            self.exact_end = self._parsed
            self.anchors = {o: a for o, a in self.anchors.items() if a.at <= self._parsed}
        unread.sort(key=lambda pair: pair[0].offset or "")
        if unread and self._is_last_entry_unclaimed(unread[0][1], last_offset):
            self._pin_call(unread.pop(0)[0], len(self.entries))
        for call, write in unread:
            self.data += write.data
            self._add_entry(write)
            self._pin_call(call, len(self.entries))
        if any(span.closed and self.index_of(span.until) == len(self.data) for span in self.spans):
            return
        for write in self.writes.values():
            spare = len(write.acknowledged) + len(write.possible) > len(write.places)
            if spare and not (write.places and write.attempts[0].producer):
                self.floating += write.possible

    def _is_last_entry_unclaimed(self, write: Write, last_offset: str) -> bool:
        """An acknowledgement may name the end of what was read by a greater offset of its own."""
        if write.possible or write.places[-1:] != [len(self.entries)]:
            return False
        return len(write.places) > len(self._covered(write, last_offset))

    def _check_offsets_grow(self) -> None:
        self.offsets = sorted(offset for offset in self.anchors if offset != START)
        for lower, higher in pairwise(self.offsets):
            one, other = self.anchors[lower], self.anchors[higher]
            if one.at > other.at:
                raise self.diagnosis.backwards(higher, other.call, lower, one.call)

    def _compare_unplaced(self, span: Span) -> None:
        """Text that came as events, and whatever came after `now`, is checked but not believed."""
        first, last = self.index_of(span.after), self.index_of(span.until)
        seen = self.diagnosis.decode(span)
        if last is not None and (first is not None or span.after == NOW):
            expected = bytes(self.data[first or 0 : last])
            lossy = span.as_text and not self.is_json
            part: Part = "suffix" if span.after == NOW else "all"
            self.diagnosis.compare(span.call.name, span.end, expected, seen, part, lossy)
            self.compared.append(span)
            if span.after == NOW and not (lossy and b"\r" in expected):
                self.began_at[span.call] = max(0, last - len(seen))
        elif self._has_data(span):
            self._skipped.append((gaps.UNPLACED_READ, span.call))

    def _compare_cut(self, span: Span) -> None:
        """What arrived of a reply that broke off must begin the data at its offset."""
        first, seen = self.index_of(span.after), self.diagnosis.decode(span)
        if not seen:
            return
        expected = bytes(self.data[first or 0 : self.exact_end])
        if self.floating or (first is None and span.after != NOW):
            self._skipped.append((gaps.UNPLACED_READ, span.call))
            return
        part: Part = "inside" if first is None else "prefix"
        lossy = span.as_text and not self.is_json
        self.diagnosis.compare(span.call.name, span.end, expected, seen, part, lossy)

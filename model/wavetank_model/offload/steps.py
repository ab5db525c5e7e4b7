"""The checks that look inside: every write to hot state, and every change to the archive."""

from collections.abc import Callable, Iterator

import msgspec

from wavetank_model.offload.contract import parse_segment
from wavetank_model.offload.invariants import (
    ARCHIVE_BEFORE_RECLAIM,
    ARCHIVE_IMMUTABLE,
    SEALED_RESERVATION,
)
from wavetank_model.verdict import Invariant, Violation, excerpt

META_KEY = "history/meta"
SEGMENT_PREFIX = "history/segment/"


class Reservation(msgspec.Struct, rename="camel"):
    first_segment: int
    last_segment: int

    def __str__(self) -> str:
        return f"{self.first_segment}..{self.last_segment}"


class Meta(msgspec.Struct, rename="camel"):
    message_sequence: int = 0
    head_segment: int = 0
    tail_segment: int = 0
    offload: Reservation | None = None


class _Segment(msgspec.Struct):
    messages: list[str]


_decode_meta = msgspec.json.Decoder(Meta).decode
_decode_segment = msgspec.json.Decoder(_Segment).decode


class Conversation:
    """Follows one conversation. `read` returns an archive file as it is at that instant."""

    def __init__(self, directory: str, read: Callable[[str], bytes | None]) -> None:
        self.directory = directory
        self.meta = Meta()
        self._read = read
        self._hot: dict[int, bytes] = {}
        self._committed: dict[int, tuple[str, bytes | None, list[str]]] = {}
        self._last_reservation: Reservation | None = None

    def state_changed(self, time: float, key: str, value: bytes | None) -> list[Violation]:
        if key == META_KEY and value is not None:
            before, self.meta = self.meta, _decode_meta(value)
            if (
                self.meta.offload == before.offload
                and self.meta.head_segment == before.head_segment
            ):
                return []
            return list(self._meta_changed(time, before))
        if not key.startswith(SEGMENT_PREFIX):
            return []
        index = int(key.removeprefix(SEGMENT_PREFIX))
        if value is None:
            violations = list(self._commit(time, index))
            self._hot.pop(index, None)
            return violations
        changed, self._hot[index] = self._hot.get(index) != value, value
        reserved = self._last_reservation
        if changed and reserved and index <= reserved.last_segment:
            headline = f"Segment {index} changed after it was reserved."
            return [SEALED_RESERVATION.broken(time, headline, f"the reservation is {reserved}")]
        return []

    def archive_changed(self, time: float) -> Iterator[Violation]:
        for index, (path, content, messages) in self._committed.items():
            now = self._read(path)
            if now == content:
                continue
            self._committed[index] = path, now, messages
            if (found := parse_segment(now)) is None:
                yield _no_file(time, index, now, messages)
            elif found != messages:
                headline = f"The committed file of segment {index} was overwritten."
                evidence = f"it held {excerpt(messages)}, and now holds {excerpt(found)}"
                yield ARCHIVE_IMMUTABLE.broken(time, headline, evidence)

    def check_bound(self, time: float, keep: int, rule: Invariant) -> Iterator[Violation]:
        meta = self.meta
        hot = sorted({*self._hot, meta.tail_segment})
        if len(hot) > keep:
            headline = (
                f"Offloading has stopped with {len(hot)} segments in state; the bound is {keep}."
            )
            evidence = f"hot segments {excerpt(hot)}, reservation {meta.offload or 'none'}"
            yield rule.broken(time, headline, evidence)

    def stored_messages(self) -> list[str]:
        """Everything that is stored, hot or cold, whether or not the metadata counts it."""
        segments = {index: messages for index, (_, _, messages) in self._committed.items()}
        segments |= {index: _decode_segment(value).messages for index, value in self._hot.items()}
        return [message for index in sorted(segments) for message in segments[index]]

    def _meta_changed(self, time: float, before: Meta) -> Iterator[Violation]:
        meta, previous = self.meta, self._last_reservation
        for index in range(before.head_segment, meta.head_segment):
            yield from self._commit(time, index)
        if meta.offload is None or meta.offload == before.offload:
            return
        self._last_reservation = meta.offload
        if meta.offload.last_segment >= meta.tail_segment:
            headline = f"The reservation {meta.offload} covers the open tail."
            yield SEALED_RESERVATION.broken(time, headline, f"the tail is {meta.tail_segment}")
        elif previous and meta.offload.first_segment <= previous.last_segment:
            headline = f"The reservation {meta.offload} overlaps an earlier one."
            yield SEALED_RESERVATION.broken(time, headline, f"the earlier one is {previous}")

    def _commit(self, time: float, index: int) -> Iterator[Violation]:
        if index in self._committed or index not in self._hot:
            return
        path = f"{self.directory}/{index:012}.json"
        content, messages = self._read(path), _decode_segment(self._hot[index]).messages
        self._committed[index] = path, content, messages
        if parse_segment(content) != messages:
            yield _no_file(time, index, content, messages)


def _no_file(time: float, index: int, content: bytes | None, messages: list[str]) -> Violation:
    found = "is missing" if content is None else f"holds {content[:60]!r}"
    headline = f"Segment {index} has left hot state, and the archive does not have it."
    return ARCHIVE_BEFORE_RECLAIM.broken(
        time, headline, f"it held {excerpt(messages)}; its file {found}"
    )

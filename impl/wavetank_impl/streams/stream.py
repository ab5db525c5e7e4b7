"""One stream: its state and recent appends in memory, and the way to its older appends."""

from __future__ import annotations

import asyncio
import time
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from typing import NamedTuple

from wavetank_impl.asgi import Refusal
from wavetank_impl.streams.payloads import is_json
from wavetank_impl.streams.records import Appended, Created, Producer, Record, Stored
from wavetank_impl.streams.waiting import Waiters

APPEND_OVERHEAD_BYTES = 128  # about what an append takes in memory besides its data


class Span(NamedTuple):
    """The data from `start` to `stop`, in one part for each append that it touches."""

    begin: int  # of the first part's append
    start: int
    stop: int
    ends: list[int]  # of each part's append
    parts: list[bytes]


class Filed:
    """How much of a stream is in its data file, and an index with one entry for each span."""

    __slots__ = ("fill", "offsets", "size", "starts", "tail")

    def __init__(self, base: int) -> None:
        self.tail, self.size, self.fill = base, 0, 0
        self.starts, self.offsets = array("Q"), array("Q")

    def extend(self, record: Stored) -> None:
        self.tail, self.size, self.fill = record.tail, record.size, record.fill
        self.starts.extend(record.starts)
        self.offsets.extend(record.offsets)

    def record(self, stream: int) -> Stored:
        starts, offsets = self.starts.tolist(), self.offsets.tolist()
        return Stored(stream, self.tail, self.size, self.fill, starts, offsets)

    def offsets_around(self, position: int) -> tuple[int, int]:
        """Where in the file the span that holds a position starts and stops."""
        after = bisect_right(self.starts, position)
        stop = self.offsets[after] if after < len(self.offsets) else self.size
        return self.offsets[after - 1], stop


class Stream:
    """Each append is a chunk, and a position counts bytes. A fork holds only its own chunks.

    A method that takes a position may read the disk, and raises a `Refusal` if that fails.
    """

    load: Callable[[Stream, int], Span]  # from the data file; the store sets it

    def __init__(self, created: Created, source: Stream | None) -> None:
        self.created = created
        self.id = created.stream
        self.content_type = created.content_type
        self.is_json = is_json(created.content_type)
        self.source = source
        self.base = self.tail = created.origin.position if created.origin else 0
        self.filed = Filed(self.base)
        self.chunks: list[bytes] = []  # those after what is filed
        self.ends: list[int] = []
        self.producers: dict[str, Producer] = {}
        self.stream_seq: str | None = None
        self.closed = False
        self.closed_by: Producer | None = None
        self.deleted = False  # and kept only for its forks
        self.forks = 0
        self.version = 0  # how much of the log an answer about it reveals
        self.weight = 0  # in the log
        self.readers = 0
        self.changes = Waiters()
        self.timer: asyncio.TimerHandle | None = None
        self.admits_at = 0.0
        self.touch()

    @property
    def held_bytes(self) -> int:
        """The memory that its chunks take."""
        size = self.tail - self.filed.tail if self.chunks else 0
        return size + APPEND_OVERHEAD_BYTES * len(self.chunks)

    def append(self, record: Appended) -> None:
        if record.data:
            self.tail += len(record.data)
            self.chunks.append(record.data)
            self.ends.append(self.tail)
        if record.producer:
            self.producers[record.producer.id] = record.producer
        if record.stream_seq is not None:
            self.stream_seq = record.stream_seq
        if record.closes:
            self.closed, self.closed_by = True, record.producer

    def file(self, record: Stored) -> None:
        """Lets go of the chunks that its data file now has."""
        count = bisect_right(self.ends, record.tail)
        del self.chunks[:count], self.ends[:count]
        self.filed.extend(record)
        self.tail = max(self.tail, record.tail)

    def records(self) -> Iterator[Record]:
        """What rebuilds it, but for a deletion, which must follow its forks."""
        yield self.created
        if self.filed.size:
            yield self.filed.record(self.id)
        yield from (Appended(self.id, chunk) for chunk in self.chunks)
        yield from (Appended(self.id, b"", producer=each) for each in self.producers.values())
        yield Appended(self.id, b"", self.closed, self.closed_by, self.stream_seq)

    def is_boundary(self, position: int) -> bool:
        if not 0 < position < self.tail:
            return position in (0, self.tail)
        return self._append_around(position)[0] == position

    def page_end(self, position: int, most_bytes: int) -> int:
        """Where the whole chunks after a boundary end: at least one, if there is any."""
        if position + most_bytes >= self.tail:
            return self.tail
        begin, end = self._append_around(position + most_bytes)
        return begin if begin > position else end

    def chunk_at(self, position: int) -> bytes:
        """The chunk that starts at a boundary. It is empty at the tail."""
        if position >= self.tail:
            return b""
        if position >= self.filed.tail and not self.deleted:  # so it is in memory
            return self.chunks[bisect_right(self.ends, position)]
        return self.read(position, self.page_end(position, 0))

    def read(self, start: int, stop: int, terminator: bytes = b"") -> bytes:
        """The data between any two positions, with `terminator` after each chunk that ends."""
        found = []
        while start < stop:
            span, until = self._span_at(start)
            until = min(until, stop)
            first, last = bisect_right(span.ends, start), bisect_left(span.ends, until)
            parts = span.parts[first : last + 1]
            skipped = start - (span.ends[first - 1] if first else span.start)
            kept = until - (span.ends[last - 1] if last else span.start)
            if first == last:
                parts[0] = parts[0][skipped:kept]
            else:
                parts[0], parts[-1] = parts[0][skipped:], parts[-1][:kept]
            found.append(terminator.join(parts))
            if terminator and until == span.ends[last]:
                found.append(terminator)
            start = until
        return b"".join(found)

    def _append_around(self, position: int) -> tuple[int, int]:
        span, _ = self._span_at(position)
        index = bisect_right(span.ends, position)
        return span.ends[index - 1] if index else span.begin, span.ends[index]

    def _span_at(self, position: int) -> tuple[Span, int]:
        """The span that holds a position, and how far it belongs to this stream."""
        if self.deleted and not self.forks:
            raise Refusal(404, "the stream was deleted")
        owner, stop = self, self.tail
        while owner.source and position < owner.base:
            owner, stop = owner.source, min(stop, owner.base)
        start = owner.filed.tail
        if position < start:
            span = self.load(owner, position)
        else:
            span = Span(start, start, owner.tail, owner.ends, owner.chunks)
        return span, min(stop, span.stop)

    def touch(self) -> None:
        self._touched_at = asyncio.get_running_loop().time()

    def seconds_left(self) -> float | None:
        ttl, deadline = self.created.expiry
        if ttl is not None:
            return ttl + self._touched_at - asyncio.get_running_loop().time()
        return None if deadline is None else deadline - time.time()

    def is_expired(self) -> bool:
        """Whether the stream's time has run out. A live reader keeps a TTL from doing so."""
        left = self.seconds_left()
        return left is not None and left <= 0 and not (self.readers and self.created.expiry.ttl)

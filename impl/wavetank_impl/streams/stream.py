"""One stream in memory."""

from __future__ import annotations

import asyncio
import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from wavetank_impl.streams.payloads import is_json
from wavetank_impl.streams.records import Appended, Created, Producer, Record


class Stream:
    """Each append is a chunk, and a position counts bytes. A fork holds only its own chunks."""

    def __init__(self, created: Created, source: Stream | None) -> None:
        self.created = created
        self.id = created.stream
        self.content_type = created.content_type
        self.is_json = is_json(created.content_type)
        self.source = source
        self.base = self.tail = created.origin.position if created.origin else 0
        self.chunks: list[bytes] = []
        self.ends: list[int] = []
        self.producers: dict[str, Producer] = {}
        self.stream_seq: str | None = None
        self.closed = False
        self.closed_by: Producer | None = None
        self.deleted = False  # and kept only for its forks
        self.forks = 0
        self.version = 0  # how much of the log an answer about it reveals
        self.weight = 0
        self.readers = 0
        self.waiters: dict[asyncio.Future[None], None] = {}
        self.timer: asyncio.TimerHandle | None = None
        self.admits_at = 0.0
        self.touch()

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

    def records(self) -> Iterator[Record]:
        """What rebuilds it, but for a deletion, which must follow its forks."""
        yield self.created
        yield from (Appended(self.id, chunk) for chunk in self.chunks)
        yield from (Appended(self.id, b"", producer=each) for each in self.producers.values())
        yield Appended(self.id, b"", self.closed, self.closed_by, self.stream_seq)

    def is_boundary(self, position: int) -> bool:
        owner = self
        while owner.source and position <= owner.base:
            owner = owner.source
        index = bisect_left(owner.ends, position)
        return position == 0 or owner.ends[index : index + 1] == [position]

    def read(self, position: int, most_bytes: int) -> tuple[list[bytes], int]:
        """Whole chunks from a boundary, at least one if there is any, and where they end."""
        chunks: list[bytes] = []
        full = position + most_bytes
        while position < self.tail:
            owner, stop = self, self.tail
            while owner.source and position < owner.base:
                owner, stop = owner.source, min(stop, owner.base)
            first = bisect_right(owner.ends, position)
            last = max(bisect_right(owner.ends, min(stop, full)), first + (not chunks))
            if last <= first:
                break
            chunks += owner.chunks[first:last]
            position = owner.ends[last - 1]
        return chunks, position

    def touch(self) -> None:
        self._touched_at = asyncio.get_running_loop().time()

    def seconds_left(self) -> float | None:
        ttl, deadline = self.created.expiry
        if ttl is not None:
            return ttl + self._touched_at - asyncio.get_running_loop().time()
        return None if deadline is None else deadline - time.time()

    def is_expired(self) -> bool:
        """A live reader keeps a TTL from running out."""
        left = self.seconds_left()
        return left is not None and left <= 0 and not (self.readers and self.created.expiry.ttl)

    def wake(self) -> None:
        for waiter in self.waiters:
            if not waiter.done():
                waiter.set_result(None)

    async def changed(self, seconds: float | None = None) -> None:
        """Returns at the next change, or after this long."""
        waiter = asyncio.get_running_loop().create_future()
        self.waiters[waiter] = None
        try:
            await asyncio.wait((waiter,), timeout=seconds)
        finally:
            del self.waiters[waiter]

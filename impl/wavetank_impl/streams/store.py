"""All streams, and their lifetimes.

A change is applied in memory at once, so requests need no lock, and is then logged. No answer
leaves before the changes that it reveals are synced.
"""

import asyncio
import contextlib
import random
from collections.abc import Iterator

from wavetank_impl.asgi import Refusal
from wavetank_impl.files import Files
from wavetank_impl.streams.log import Log, weight
from wavetank_impl.streams.records import Appended, Created, Deleted, Expiry, Origin, Record
from wavetank_impl.streams.stream import Stream

_LONGEST_TIMER_SECONDS = 3_600


class Store:
    log_type: type[Log] = Log

    def __init__(self, files: Files | None, compact_bytes: int) -> None:
        self.log = self.log_type(files, self.snapshot, compact_bytes) if files else None
        self.by_path: dict[str, Stream] = {}
        self.by_id: dict[int, Stream] = {}

    async def open(self) -> None:
        if self.log:
            await self.log.open(self.apply)
        for stream in self.by_id.values():
            stream.touch()  # reads are not logged, so a TTL starts again
            self._watch_expiry(stream)

    async def close(self) -> None:
        for stream in self.by_id.values():
            if stream.timer:
                stream.timer.cancel()
        if self.log:
            await self.log.close()

    def find(self, path: str) -> Stream | None:
        """The stream at a path, which may be soft-deleted."""
        stream = self.by_path.get(path)
        if stream and stream.timer and stream.is_expired():
            self.commit(Deleted(stream.id))
            return self.by_path.get(path)
        return stream

    def create(
        self,
        path: str,
        content_type: str,
        expiry: Expiry = Expiry(),  # noqa: B008
        source: Stream | None = None,
        origin: Origin | None = None,
    ) -> Stream:
        # Random, so that an ETag of a deleted stream never matches its successor.
        identity = random.getrandbits(63)
        self.commit(
            Created(identity, path, content_type, expiry, source.id if source else None, origin)
        )
        self._watch_expiry(stream := self.by_id[identity])
        return stream

    def commit(self, record: Record) -> None:
        if self.log:
            self.log.check_writable()
            self.log.add(record)
        self.apply(record)

    async def synced(self, stream: Stream | None = None) -> None:
        """Waits for what has happened to one stream, or to all."""
        if self.log:
            await self.log.synced(stream.version if stream else self.log.added)

    def apply(self, record: Record) -> None:
        if isinstance(record, Created):
            source = None if record.source is None else self.by_id[record.source]
            self.by_id[record.stream] = self.by_path[record.path] = Stream(record, source)
            if source:
                source.forks += 1
        stream = self.by_id[record.stream]
        stream.weight += weight(record)
        stream.version = self.log.added if self.log else 0
        if isinstance(record, Appended):
            stream.append(record)
        elif isinstance(record, Deleted):
            self.delete(stream)
        stream.wake()

    def delete(self, stream: Stream) -> None:
        stream.deleted = True
        if stream.timer:
            stream.timer.cancel()
            stream.timer = None
        unused: Stream | None = stream
        while unused and unused.deleted and not unused.forks:
            del self.by_id[unused.id], self.by_path[unused.created.path]
            if self.log:
                self.log.garbage += unused.weight
            if unused := unused.source:
                unused.forks -= 1

    def snapshot(self) -> Iterator[Record]:
        for stream in self.by_id.values():
            yield from stream.records()
        yield from (Deleted(stream.id) for stream in self.by_id.values() if stream.deleted)

    def _watch_expiry(self, stream: Stream) -> None:
        """An expired stream gives its space back even if nobody asks for it again."""
        left = stream.seconds_left()
        if left is not None and not stream.deleted:
            delay = min(max(left, 1), _LONGEST_TIMER_SECONDS)
            stream.timer = asyncio.get_running_loop().call_later(delay, self._expire, stream)

    def _expire(self, stream: Stream) -> None:
        with contextlib.suppress(Refusal):  # while the disk fails
            self.find(stream.created.path)
        self._watch_expiry(stream)

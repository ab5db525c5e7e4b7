"""All streams, and their lifetimes.

A change is applied in memory at once, so requests need no lock, and is then logged. No answer
leaves before the changes that it reveals are synced.
"""

import asyncio
import contextlib
import random
from collections.abc import Iterator
from typing import cast

from wavetank_impl.files import File, Files, SeekableFiles
from wavetank_impl.streams import frames
from wavetank_impl.streams.data_files import FOLDER
from wavetank_impl.streams.frames import Damaged, LogReader, UnusableLog
from wavetank_impl.streams.limits import Limits
from wavetank_impl.streams.log import NAME, Log
from wavetank_impl.streams.mirror import Mirror
from wavetank_impl.streams.records import (
    Appended,
    Created,
    Deleted,
    Expiry,
    Origin,
    Record,
    Stored,
    weight,
)
from wavetank_impl.streams.stream import Stream
from wavetank_impl.streams.upkeep import Upkeep

_LONGEST_TIMER_SECONDS = 3_600


async def lock(files: Files) -> File:
    try:
        return await files.lock("lock")
    except BlockingIOError:
        raise UnusableLog("another server is using it") from None


class Store:
    log_type: type[Log] = Log
    upkeep_type: type[Upkeep] = Upkeep

    def __init__(self, files: Files | None, limits: Limits) -> None:
        self.limits = limits
        if files is not None and not hasattr(files, "read_at"):
            files = Mirror(files)
        self._empty(cast(SeekableFiles | None, files))

    def _empty(self, files: SeekableFiles | None) -> None:
        limits = self.limits
        self.log = self.log_type(files, self.snapshot, limits.compact_bytes) if files else None
        self.upkeep = self.upkeep_type(self.log, limits, self.take) if self.log else None
        self.by_path: dict[str, Stream] = {}
        self.by_id: dict[int, Stream] = {}

    async def open(self) -> None:
        if self.log:
            self._empty(self.log.files)  # it may have been open before
        if self.log and self.upkeep:
            self._lock = await lock(self.log.files)
            try:
                if isinstance(self.log.files, Mirror):
                    await self.log.files.load()
                await self._recover(self.log, self.upkeep)
            except BaseException:
                await self._lock.aclose()
                raise
        for stream in self.by_id.values():
            stream.touch()  # reads are not logged, so a TTL starts again
            self._watch_expiry(stream)

    async def close(self) -> None:
        for stream in self.by_id.values():
            if stream.timer:
                stream.timer.cancel()
        if self.log and self.upkeep:
            await self.upkeep.stop()
            await self.log.close()
            await self._lock.aclose()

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
        identity = new_id()
        self.commit(
            Created(identity, path, content_type, expiry, source.id if source else None, origin)
        )
        stream = self.by_id[identity]
        self._watch_expiry(stream)
        return stream

    def commit(self, record: Record) -> None:
        """Applies and logs a record. While the disk fails, it refuses all but a deletion."""
        if self.log and not isinstance(record, Deleted):
            self.log.check_writable()
        self.take(record)

    def take(self, record: Record) -> None:
        if self.log and (self.log.is_open or not isinstance(record, Stored)):
            self.log.add(record)  # a migration ends with a snapshot, and logs nothing before
        self.apply(record)
        if self.upkeep:
            self.upkeep.wake()

    async def room(self, size: int = 0) -> None:
        """Returns once there is memory for a write of this size."""
        if self.upkeep:
            await self.upkeep.room(size)

    async def synced(self, stream: Stream | None = None) -> None:
        """Waits until the changes so far are synced: those of one stream, or else all."""
        if self.log:
            await self.log.synced(stream.version if stream else self.log.added)

    async def deletions_synced(self) -> None:
        if self.log:
            await self.log.deletions_synced()

    async def reclaim(self) -> None:
        """Puts the space of deleted streams to use, for a write that is waiting for it."""
        if self.log and self.upkeep:
            await self.upkeep.try_to_reclaim()
            await self.log.retry()

    def replay(self, record: Record) -> None:
        """Applies a record that the log held at the start."""
        self.apply(record)

    def apply(self, record: Record) -> None:
        if isinstance(record, Created):
            self._add(record)
        stream = self.by_id[record.stream]
        stream.weight += weight(record)
        if isinstance(record, Stored):
            self._file(stream, record)
        else:
            stream.version = self.log.added if self.log else 0
            stream.changes.wake()
        if isinstance(record, Appended):
            stream.append(record)
        elif isinstance(record, Deleted):
            self.delete(stream)
        if self.upkeep:
            self.upkeep.count(stream)

    def delete(self, stream: Stream) -> None:
        stream.deleted = True
        if stream.timer:
            stream.timer.cancel()
            stream.timer = None
        unused: Stream | None = stream
        while unused and unused.deleted and not unused.forks:
            self._drop(unused)
            unused = unused.source
            if unused:
                unused.forks -= 1

    def snapshot(self) -> Iterator[Record]:
        for stream in self.by_id.values():
            yield from stream.records()
        yield from (Deleted(stream.id) for stream in self.by_id.values() if stream.deleted)

    def _add(self, record: Created) -> None:
        source = None if record.source is None else self.by_id[record.source]
        self.by_id[record.stream] = self.by_path[record.path] = stream = Stream(record, source)
        if self.upkeep:
            stream.load = self.upkeep.data.span
        if source:
            source.forks += 1

    def _file(self, stream: Stream, record: Stored) -> None:
        """All that the log holds of the stream is now garbage, but for a few recent chunks."""
        had_chunks = bool(stream.chunks)
        stream.file(record)
        if self.log and had_chunks:
            left = min(stream.weight, stream.held_bytes)
            self.log.garbage += stream.weight - left
            stream.weight = left

    def _drop(self, stream: Stream) -> None:
        del self.by_id[stream.id], self.by_path[stream.created.path]
        stream.chunks, stream.ends = [], []  # a reader that has stalled must not keep them
        if self.log and self.upkeep:
            self.log.garbage += stream.weight
            self.log.purge_soon()
            self.upkeep.count(stream)
            self.upkeep.discard(stream.id)

    async def _recover(self, log: Log, upkeep: Upkeep) -> None:
        """No file changes until all that a start looks at is known to be sound."""
        with_files = await upkeep.data.stream_ids()
        upkeep.with_files.update(with_files or ())
        reader = None
        with contextlib.suppress(FileNotFoundError):
            reader = log.reader()
        if reader is None and with_files is not None:
            raise Damaged(f"{NAME} is missing, although {FOLDER} is there")
        if reader and reader.format == frames.FORMAT:
            for record in log.replay(reader):
                self.replay(record)
        elif reader:
            await self._migrate(log, upkeep, reader)
        for stream_id in log.reserve.read():
            if stream_id in self.by_id and not self.by_id[stream_id].deleted:
                self.commit(Deleted(stream_id))
        for stream in self.by_id.values():
            if stream.filed.size:
                upkeep.data.check_size(stream)
        await log.open(reader)
        if with_files is None:
            with contextlib.suppress(OSError):  # a move tries again
                await upkeep.data.make_folder()
        for stream_id in with_files or ():
            if stream_id not in self.by_id:
                upkeep.discard(stream_id)
        upkeep.wake()

    async def _migrate(self, log: Log, upkeep: Upkeep, reader: LogReader) -> None:
        """A log of format 1 holds all data. It stays as it is until a snapshot replaces it."""
        for _ in reader.scan():
            pass  # it raises if the log is damaged
        try:
            for record in log.replay(reader):
                self.replay(record)
                if upkeep.holds_too_much:
                    await upkeep.move()
                    await upkeep.try_to_reclaim()
        except OSError:
            for stream_id in sorted(upkeep.with_files):  # or they would keep a full disk full
                await upkeep.data.remove(stream_id)
            raise

    def _watch_expiry(self, stream: Stream) -> None:
        """An expired stream gives its space back even if nobody asks for it again."""
        left = stream.seconds_left()
        if left is not None and not stream.deleted:
            delay = min(max(left, 1), _LONGEST_TIMER_SECONDS)
            stream.timer = asyncio.get_running_loop().call_later(delay, self._expire, stream)

    def _expire(self, stream: Stream) -> None:
        self.find(stream.created.path)
        self._watch_expiry(stream)


def new_id() -> int:
    """Returns a random stream id, so that a deleted stream's ETag never matches its successor."""
    return random.getrandbits(63)

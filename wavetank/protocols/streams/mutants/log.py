"""The stream server, with a bug in how it stores and recovers. docs/mutants.md keys the sources."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from wavetank.protocols.planting import planting
from wavetank.protocols.streams.mutants.parts import server_with
from wavetank_impl.files import File
from wavetank_impl.streams import frames
from wavetank_impl.streams.frames import Frame, LogReader
from wavetank_impl.streams.log import NAME, Log
from wavetank_impl.streams.records import Appended, Created, Deleted, Record
from wavetank_impl.streams.store import Store
from wavetank_impl.streams.stream import Stream
from wavetank_model.streams import rules

mutant = planting("server", server_with)


class _TwoCommits(Store):
    """Logs part of an append at once, and the rest once that is synced."""

    def split(self, record: Appended) -> tuple[Appended, Appended] | None:
        raise NotImplementedError

    def commit(self, record: Record) -> None:
        parts = self.split(record) if isinstance(record, Appended) else None
        if parts is None or self.log is None:
            return super().commit(record)
        self.log.check_writable()
        self.log.add(parts[0])
        self.apply(record)
        self._later = asyncio.create_task(self._commit_rest(self.log, parts[1], self._later))
        return None

    _later: "asyncio.Task[None] | None" = None

    async def synced(self, stream: Stream | None = None) -> None:
        if self._later:
            await asyncio.shield(self._later)
        await super().synced()

    async def _commit_rest(
        self, log: Log, rest: Appended, before: "asyncio.Task[None] | None"
    ) -> None:
        with contextlib.suppress(Exception):
            await asyncio.gather(log.synced(log.added), *filter(None, [before]))
        if rest.stream in self.by_id:
            log.add(rest)


@mutant(
    "producer-state-apart", rules.DUPLICATE_AFTER_CRASH, "streams/producers", "Node; rakaia; DS 143"
)
class ProducerStateApart(_TwoCommits):
    """The data is synced first and the producer's state after it, so a crash can part them."""

    def split(self, record: Appended) -> tuple[Appended, Appended] | None:
        rest = Appended(record.stream, b"", producer=record.producer)
        return (replace(record, producer=None), rest) if record.producer else None


@mutant("close-apart", rules.WHOLE_APPEND, "streams/close", "DS 84b6ade2")
class CloseApart(_TwoCommits):
    """The last data and its close are two commits."""

    def split(self, record: Appended) -> tuple[Appended, Appended] | None:
        rest = replace(record, data=b"")
        return (replace(record, closes=False), rest) if record.closes and record.data else None


@mutant("batch-apart", rules.WHOLE_APPEND, "streams/producers")
class BatchApart(_TwoCommits):
    """The messages of a batch are committed one after the other."""

    def split(self, record: Appended) -> tuple[Appended, Appended] | None:
        first, comma, rest = record.data.partition(b'","m')
        if not comma or not first.startswith(b'"m'):
            return None
        return Appended(record.stream, first + b'"'), replace(record, data=b'"m' + rest)


@mutant("torn-tail-kept", "no-lost-message", "streams/power-loss", "Node; DS 42ed411a")
class TornTailKept(Log):
    """Recovery stops at a torn frame but appends after it, where the next recovery never looks."""

    def scan(self, reader: LogReader) -> Iterator[Frame]:
        return reader.frames_from(reader.first)

    async def mend_tail(self, replayed: LogReader, last: Frame) -> None:
        self.size = last.position
        await self.append_frame(bytes(last.payload))
        self.size = len(await self.files.read(NAME))


@mutant("torn-log-deleted", "no-lost-message", "streams/power-loss", "EL 4710")
class TornLogDeleted(Log):
    """A torn write makes recovery throw the whole file away."""

    def scan(self, reader: LogReader) -> Iterator[Frame]:
        found = list(super().scan(reader))
        return iter([] if reader.bytes_at(found[-1].end, 1) else found)


@mutant("length-trusted", "no-lost-message", "streams/producers", "DS 07c8b434")
class LengthTrusted(Log):
    """Recovery trusts a recorded length, which is written after the answer, over the log."""

    async def append_frame(self, payload: bytes) -> None:
        await super().append_frame(payload)
        self._noting = asyncio.create_task(self._note(self.size))

    async def _note(self, size: int) -> None:
        await (await self.files.open("length")).write(0, b"%12d" % size)

    def scan(self, reader: LogReader) -> Iterator[Frame]:
        with contextlib.suppress(FileNotFoundError, ValueError):
            length = int(self.files.read_at("length", 0, 12))
            return (each for each in super().scan(reader) if each.end <= length)
        return super().scan(reader)


@mutant("sync-before-write", rules.DURABLE, "streams/power-loss", "DS 4affcf02")
class SyncBeforeWrite(Log):
    """The fsync runs while the bytes are still on their way to the kernel."""

    async def append_frame(self, payload: bytes) -> None:
        frame = frames.frame(self.size, payload)
        await self.file.sync()
        await self.file.write(self.size, frame)
        self.size += len(frame)


@mutant("first-append-unsynced", "no-lost-message", "streams/power-loss", "DS 7ce3e36f")
class FirstAppendUnsynced(Log):
    """The first frame in a newly opened file is not synced."""

    _seen: File | None = None

    async def append_frame(self, payload: bytes) -> None:
        if self._seen is self.file:
            return await super().append_frame(payload)
        frame = frames.frame(self.size, payload)
        await self.file.write(self.size, frame)
        self.size, self._seen = self.size + len(frame), self.file
        return None


class _SomeFramesUnsynced(Log):
    """Leaves out the fsync of a frame that holds only what `is_slight` takes for unimportant."""

    _is_synced = True

    def is_slight(self, group: list[Record]) -> bool:
        raise NotImplementedError

    def encode(self, group: list[Record]) -> bytes:
        self._is_synced = not self.is_slight(group)
        return super().encode(group)

    async def append_frame(self, payload: bytes) -> None:
        is_synced, self._is_synced = self._is_synced, True
        if is_synced:
            return await super().append_frame(payload)
        frame = frames.frame(self.size, payload)
        await self.file.write(self.size, frame)
        self.size += len(frame)
        return None


@mutant("fork-unsynced", "no-lost-message", "streams/power-loss")
class ForkUnsynced(_SomeFramesUnsynced):
    """A fork writes no data, so its creation is not synced."""

    def is_slight(self, group: list[Record]) -> bool:
        return all(isinstance(each, Created) and each.source is not None for each in group)


@mutant("close-unsynced", "closed-is-final", "streams/power-loss")
class CloseUnsynced(_SomeFramesUnsynced):
    """A close with no data is not synced."""

    def is_slight(self, group: list[Record]) -> bool:
        return all(isinstance(each, Appended) and each.closes and not each.data for each in group)


@mutant("last-append-unsynced", "no-lost-message", "streams/power-loss")
class LastAppendUnsynced(_SomeFramesUnsynced):
    """An append that closes its stream takes a path of its own, which does not sync."""

    def is_slight(self, group: list[Record]) -> bool:
        return all(isinstance(each, Appended) and each.closes and each.data for each in group)


@mutant("delete-unsynced", "delete-is-final", "streams/power-loss")
class DeleteUnsynced(_SomeFramesUnsynced):
    """A deletion is written and not synced."""

    def is_slight(self, group: list[Record]) -> bool:
        return all(isinstance(each, Deleted) for each in group)


@mutant("first-data-unsynced", "no-lost-message", "streams/power-loss")
class FirstDataUnsynced(_SomeFramesUnsynced):
    """The first append to a stream or a fork takes a path of its own, which does not sync."""

    _empty: frozenset[int] = frozenset()

    def is_slight(self, group: list[Record]) -> bool:
        is_slight = all(isinstance(each, Appended) and each.stream in self._empty for each in group)
        for each in group:
            if isinstance(each, Created):
                self._empty |= {each.stream}
            else:
                self._empty -= {each.stream}
        return is_slight


@mutant("content-apart", "atomic-append", "streams/pairs")
class ContentApart(Log):
    """A stream and its initial content are two frames, so a crash can leave it without that."""

    _rest = b""

    def encode(self, group: list[Record]) -> bytes:
        first, *rest = group
        self._rest = super().encode(rest) if isinstance(first, Created) and rest else b""
        return super().encode([first] if self._rest else group)

    async def append_frame(self, payload: bytes) -> None:
        rest, self._rest, start = self._rest, b"", self.size
        await super().append_frame(payload)
        if rest:
            try:
                await super().append_frame(rest)
            except OSError:
                self.size = start
                raise


@mutant("fsync-retried", "no-lost-message", "streams/power-loss", "EL 4710")
class FsyncRetried(Log):
    """A failed fsync is called again, and its success is believed."""

    async def append_frame(self, payload: bytes) -> None:
        frame = frames.frame(self.size, payload)
        await self.file.write(self.size, frame)
        try:
            await self.file.sync()
        except OSError:
            await self.file.sync()
        self.size += len(frame)


@mutant("failed-write-forgotten", "idempotent-producer", "streams/power-loss", "EL 4710")
class FailedWriteForgotten(Log):
    """A failed write is neither undone in memory nor repeated, so its retry is swallowed."""

    async def append_frame(self, payload: bytes) -> None:
        try:
            await super().append_frame(payload)
        except OSError:
            self._failed = True
            raise

    _failed = False

    def encode(self, group: list[Record]) -> bytes:
        failed, self._failed = self._failed, False
        return super().encode([r for r in group if not (failed and isinstance(r, Appended))])


@mutant("retried-write-doubled", "idempotent-producer", "streams/power-loss", "UR b59d43a")
class RetriedWriteDoubled(Log):
    """A frame whose fsync failed is written again after itself, and recovery reads both."""

    async def append_frame(self, payload: bytes) -> None:
        frame = frames.frame(self.size, payload)
        await self.file.write(self.size, frame)
        self.size += len(frame)
        await self.file.sync()


@mutant("rename-unsynced", "no-lost-message", "streams/power-loss")
class RenameUnsynced(Log):
    """The directory is not synced after a new log gets its name."""

    async def sync_names(self) -> None:
        pass


@mutant("reopened-truncated", "no-lost-message", "streams/power-loss", "EL 4675")
class ReopenedTruncated(Log):
    """After the log has been replaced once, recovery prepares it anew and drops what followed."""

    def scan(self, reader: LogReader) -> Iterator[Frame]:
        found = list(super().scan(reader))
        starts_with_snapshot = len(found[0].payload) > 1
        return iter(found[:1] if starts_with_snapshot else found)


@mutant("offsets-shift", "stable-offsets", "streams/producers", "DS df5d78ba")
class OffsetsShift(Store):
    """Recovery counts five bytes of framing for each append, which an append does not."""

    async def open(self) -> None:
        await super().open()
        for stream in self.by_id.values():
            stream.ends = [end + 5 * count for count, end in enumerate(stream.ends, 1)]
            stream.tail += 5 * len(stream.ends)


@mutant("unsynced-read", "stable-offsets", "streams/power-loss")
class UnsyncedRead(Store):
    """Reads show data that is not yet synced."""

    async def synced(self, stream: Stream | None = None) -> None:
        if stream is None or not stream.readers:
            await super().synced(stream)


@mutant("delete-unlogged", "delete-is-final", "streams/lifecycle")
class DeleteUnlogged(Store):
    """A deletion reaches the disk only with the next compaction."""

    def commit(self, record: Record) -> None:
        act: Callable[[Record], None] = (
            self.apply if isinstance(record, Deleted) else super().commit
        )
        act(record)


@mutant("compaction-forgets-producers", "idempotent-producer", "streams/power-loss")
class CompactionForgetsProducers(Store):
    """A snapshot keeps the data and leaves out the producers."""

    def snapshot(self) -> Iterator[Record]:
        for record in super().snapshot():
            yield replace(record, producer=None) if isinstance(record, Appended) else record

"""The stream server, with a bug in how it moves data to files, or gets their space back."""

from collections.abc import Iterator

from wavetank.protocols.planting import planting
from wavetank.protocols.streams.mutants.parts import server_with
from wavetank_impl.files import File
from wavetank_impl.streams import frames
from wavetank_impl.streams.data_files import DataFiles
from wavetank_impl.streams.log import Log
from wavetank_impl.streams.records import Record, Stored
from wavetank_impl.streams.reserve import Reserve
from wavetank_impl.streams.store import Store
from wavetank_impl.streams.stream import Span, Stream
from wavetank_impl.streams.upkeep import Upkeep

mutant = planting("server", server_with)

_COMPACTION, _DELETES = "streams/compaction", "streams/deletes"
_NEVER_STARTS = "eventually-delivered"  # the server finds the damage, and refuses it


@mutant("data-file-unsynced", "no-lost-message", _COMPACTION)
class DataFileUnsynced(DataFiles):
    """The log lets go of appends whose data file is not synced."""

    async def sync(self, file: File) -> None:
        pass


@mutant("data-file-name-unsynced", "no-lost-message", _COMPACTION)
class DataFileNameUnsynced(DataFiles):
    """A new data file is synced, and its directory is not."""

    async def sync_names(self) -> None:
        pass


@mutant("cut-append-ends-early", "stable-offsets", _COMPACTION)
class CutAppendEndsEarly(DataFiles):
    """Where a frame ends inside an append, a read takes that for the end of the append."""

    def span(self, stream: Stream, position: int) -> Span:
        span = super().span(stream, position)
        return span._replace(ends=[*span.ends[:-1], span.stop])


@mutant("file-removed-first", _NEVER_STARTS, _DELETES)
class FileRemovedFirst(Upkeep):
    """A data file is removed before the deletion of its stream is synced."""

    async def deletions_synced(self) -> None:
        pass


@mutant("source-file-removed", "no-lost-message", _COMPACTION)
class SourceFileRemoved(Store):
    """The file of a deleted stream is removed although its forks still read it."""

    def delete(self, stream: Stream) -> None:
        super().delete(stream)
        if self.upkeep:
            self.upkeep.discard(stream.id)


@mutant("compaction-forgets-files", "no-lost-message", _COMPACTION)
class CompactionForgetsFiles(Store):
    """A snapshot keeps the appends in memory, and leaves out those in a data file."""

    def snapshot(self) -> Iterator[Record]:
        return (record for record in super().snapshot() if not isinstance(record, Stored))


@mutant("snapshot-unsynced", "no-lost-message", _COMPACTION)
class SnapshotUnsynced(Log):
    """A compacted log gets its name before it is synced."""

    async def write_snapshot(self, file: File, records: list[Record]) -> int:
        if not self.is_open:
            return await super().write_snapshot(file, records)
        frame = frames.frame(frames.FIRST_IN_LOG, self.encode(records))
        size = frames.FIRST_IN_LOG + len(frame)
        await file.write(0, frames.NAME + frames.synced_note(size) + frame)
        return size


@mutant("synced-size-noted-early", _NEVER_STARTS, _COMPACTION)
class SyncedSizeNotedEarly(Log):
    """The header counts a frame as synced before it is, so a torn tail looks like damage."""

    async def append_frame(self, payload: bytes) -> None:
        size = self.size + len(frames.frame(self.size, payload))
        await self.file.write(len(frames.NAME), frames.synced_note(size))
        await super().append_frame(payload)


@mutant("reserve-unread", "delete-is-final", _DELETES)
class ReserveUnread(Reserve):
    """A start passes over the deletions that were taken while the log could not be written."""

    def read(self) -> list[int]:
        super().read()
        return []


@mutant("reserve-unsynced", "delete-is-final", _DELETES)
class ReserveUnsynced(Reserve):
    """A deletion that the log cannot take is written to the reserve, and not synced."""

    async def write(self, content: bytes) -> None:
        await self.file.write(0, content)

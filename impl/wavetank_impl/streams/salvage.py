"""Copying what is whole in a damaged folder to a new one. No stream gets a gap: it ends early.

Each copy has a new id, so an ETag of data that is lost matches nothing.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import msgspec
from msgspec.structs import replace

from wavetank_impl.asgi import Refusal
from wavetank_impl.files import SeekableFiles
from wavetank_impl.streams import data_files, frames, log
from wavetank_impl.streams.limits import Limits
from wavetank_impl.streams.records import Appended, Created, Deleted, Record, Stored
from wavetank_impl.streams.reserve import Reserve
from wavetank_impl.streams.store import Store, lock, new_id
from wavetank_impl.streams.stream import Stream


@dataclass
class Salvaged:
    path: str
    copy: Stream | None  # None if nothing of it can be kept
    tail: int  # the least that it had
    is_known: bool = True  # whether the log tells all that happened to it

    @property
    def problem(self) -> str:
        """What is wrong with the copy, in words. It is empty if the copy is whole."""
        if self.copy is None:
            return "lost"
        if self.copy.tail < self.tail:
            return f"ends early, after {self.copy.tail:,} of {self.tail:,} bytes"
        return "" if self.is_known else f"has {self.copy.tail:,} bytes, and may have had more"


async def salvage(source: SeekableFiles, target: SeekableFiles) -> tuple[list[Salvaged], bool]:
    """Returns each stream that is not deleted, and whether part of the log was lost."""
    async with contextlib.aclosing(await lock(source)):
        store = Store(target, Limits())
        await store.open()
        try:
            copying = _Copying(source, store)
            await copying.run()
            await store.synced()
        except Refusal as refusal:
            raise OSError(str(refusal)) from None
        finally:
            await store.close()
    kept = [each for key, each in copying.found.items() if key not in copying.deleted]
    return kept, copying.has_gap


class _Copying:
    def __init__(self, source: SeekableFiles, store: Store) -> None:
        self.found: dict[int, Salvaged] = {}
        self.deleted: set[int] = set()
        self.has_gap = False
        self._source, self._store = source, store

    async def run(self) -> None:
        for record in self._records():
            known = self.found.get(record.stream)
            if isinstance(record, Created):
                await self._create(record, is_logged=True)
            elif isinstance(record, Deleted):
                self._delete(record.stream)
            elif known and known.is_known and isinstance(record, Stored):
                known.tail = max(known.tail, record.tail)
            elif known and known.is_known and isinstance(record, Appended):
                await self._append(known, record)
        self.deleted.update(Reserve(self._source).read())
        if self.has_gap:
            for stream_id in await data_files.DataFiles(self._source, 0).stream_ids() or ():
                if stream_id not in self.deleted:
                    await self._adopt(stream_id)
        for stream_id in sorted(self.deleted):
            self._delete(stream_id)

    def _records(self) -> Iterator[Record]:
        """Those of each whole frame. A gap may have held a change to any stream before it."""
        read = partial(self._source.read_at, log.NAME)
        try:
            reader = frames.LogReader(read)
        except FileNotFoundError:
            self._note_gap()
            return
        except frames.UnusableLog:
            plain, end, synced = frames.Reader(read), 0, 1
        else:
            plain, end, synced = reader, reader.first, reader.synced
        while found := plain.frame_at(end) or plain.next_frame(end):
            if found.position != end:
                self._note_gap()
            try:
                yield from log.decode(found.payload)
            except msgspec.DecodeError:
                self._note_gap()
            end = found.end
        if end < synced or plain.bytes_at(end, 1):
            self._note_gap()

    def _note_gap(self) -> None:
        self.has_gap = True
        for each in self.found.values():
            each.is_known = False

    async def _create(self, created: Created, is_logged: bool) -> None:
        base = created.origin.position if created.origin else 0
        self.found[created.stream] = entry = Salvaged(created.path, None, base, is_logged)
        source = None
        if created.source is not None:
            source = await self._adopt(created.source)
            if not source or source.id not in self._store.by_id or not source.is_boundary(base):
                return
        older = self._store.by_path.get(created.path)
        if is_logged and older:
            # Its deletion was in a gap.
            self._delete(next(key for key, each in self.found.items() if each.copy is older))
        if created.path in self._store.by_path:
            return
        copied = replace(created, stream=new_id(), source=source.id if source else None)
        self._store.commit(copied)
        entry.copy = self._store.by_id[copied.stream]
        for data in self._filed_appends(created.stream, base):
            await self._commit(Appended(copied.stream, data))

    async def _adopt(self, stream_id: int) -> Stream | None:
        """The copy of a stream. If the log has lost its creation, its data file tells of it."""
        if stream_id not in self.found:
            first = next(self._pieces(stream_id), None)
            if first is None or first.created is None:
                return None
            await self._create(first.created, is_logged=False)
        return self.found[stream_id].copy

    async def _append(self, entry: Salvaged, record: Appended) -> None:
        start, entry.tail = entry.tail, entry.tail + len(record.data)
        if entry.copy and start <= entry.copy.tail:
            data = record.data if start == entry.copy.tail else b""  # or its file had it
            await self._commit(replace(record, stream=entry.copy.id, data=data))

    def _delete(self, stream_id: int) -> None:
        self.deleted.add(stream_id)
        entry = self.found.get(stream_id)
        if entry and entry.copy and not entry.copy.deleted:
            self._store.commit(Deleted(entry.copy.id))

    async def _commit(self, record: Appended) -> None:
        self._store.commit(record)
        await self._store.room(len(record.data))

    def _filed_appends(self, stream_id: int, position: int) -> Iterator[bytes]:
        parts: list[bytes] = []
        for piece in self._pieces(stream_id):
            if piece.start != position:
                return
            for number, part in enumerate(piece.parts, 1):
                parts.append(part)
                position += len(part)
                if number < len(piece.parts) or position == piece.end:
                    yield b"".join(parts)
                    parts = []

    def _pieces(self, stream_id: int) -> Iterator[data_files.Piece]:
        reader = frames.Reader(partial(self._source.read_at, data_files.path_of(stream_id)))
        with contextlib.suppress(FileNotFoundError):
            for found in reader.frames_from(len(frames.NAME)):
                piece = data_files.decode(found.payload)
                if piece.stream == stream_id:
                    yield piece

"""The older appends of each stream, in a file of its own that only grows.

A file is a header and frames. It counts as far as the log's `Stored` records say, and it gets only
appends that the log has synced. So whatever is whole in it is true, even past that point.
"""

import contextlib
import logging
import re
from collections.abc import Iterator
from functools import partial
from itertools import accumulate

import msgspec

from wavetank_impl.asgi import Refusal
from wavetank_impl.files import File, SeekableFiles
from wavetank_impl.streams import frames
from wavetank_impl.streams.frames import Damaged
from wavetank_impl.streams.log import unavailable
from wavetank_impl.streams.records import Created, Stored
from wavetank_impl.streams.stream import APPEND_OVERHEAD_BYTES, Span, Stream

FOLDER = "streams.data"

_CACHED_SPANS = 8
_logger = logging.getLogger(__name__)
_logger.addHandler(logging.NullHandler())


class Piece(msgspec.Struct, array_like=True, frozen=True):
    """What a frame holds. Its first and its last part may be only some of an append."""

    stream: int
    begin: int  # of the first part's append
    start: int
    end: int  # of the last part's append
    parts: list[bytes]
    created: Created | None = None  # in the first frame, for a salvage that has no log


decode = msgspec.msgpack.Decoder(Piece).decode


def path_of(stream_id: int) -> str:
    return f"{FOLDER}/{stream_id:016x}"


class DataFiles:
    def __init__(self, files: SeekableFiles, span_bytes: int) -> None:
        self.files = files
        self._span_bytes = span_bytes
        self._cache: dict[tuple[int, int, int], Span] = {}
        self._reported: set[int] = set()

    async def stream_ids(self) -> list[int] | None:
        """Returns the ids of the streams that have a file, or None if the folder is missing."""
        try:
            names = await self.files.names(FOLDER)
        except FileNotFoundError:
            return None
        return [int(name, 16) for name in names if re.fullmatch("[0-9a-f]{16}", name)]

    async def make_folder(self) -> None:
        await self.files.make_directories(FOLDER)

    def check_size(self, stream: Stream) -> None:
        path, size = path_of(stream.id), stream.filed.size
        with contextlib.suppress(FileNotFoundError):
            if self.files.read_at(path, size - 1, 1):
                return
        raise Damaged(
            f"{path}, which holds {stream.created.path}, is missing or shorter than {size:,} bytes"
        )

    def span(self, stream: Stream, position: int) -> Span:
        """The frames from one entry of the stream's index to the next."""
        key = stream.id, *stream.filed.offsets_around(position)
        self._cache[key] = span = self._cache.pop(key, None) or self._load(stream, *key[1:])
        if len(self._cache) > _CACHED_SPANS:
            del self._cache[next(iter(self._cache))]
        return span

    async def write(self, stream: Stream, chunks: list[bytes]) -> Stored:
        """Adds the oldest chunks that the stream has in memory. The record is yet to be logged."""
        filed = stream.filed
        if not filed.size:
            await self.make_folder()
        file = await self.files.open(path_of(stream.id), truncate=not filed.size)
        async with contextlib.aclosing(file):
            try:
                stored = await self._write_frames(file, stream, chunks)
                await self.sync(file)
            except OSError:
                await file.truncate(filed.size)  # a full disk needs that space
                raise
        return stored

    async def sync(self, file: File) -> None:
        await file.sync()

    async def sync_names(self) -> None:
        await self.files.sync_directory(FOLDER)
        await self.files.sync_directory(".")

    async def remove(self, stream_id: int) -> None:
        await self.files.remove(path_of(stream_id))

    async def _write_frames(self, file: File, stream: Stream, chunks: list[bytes]) -> Stored:
        size, fill, tail = stream.filed.size, stream.filed.fill, stream.filed.tail
        starts, offsets = [], []
        for piece, weight in self._pieces(stream, chunks):
            header = b"" if size else frames.NAME
            if header:
                piece = msgspec.structs.replace(piece, created=stream.created)
            offset = size + len(header)
            if header or fill >= self._span_bytes:
                starts.append(piece.start)
                offsets.append(offset)
                fill = 0
            content = header + frames.frame(offset, msgspec.msgpack.encode(piece))
            await file.write(size, content)
            size, fill, tail = size + len(content), fill + weight, piece.end
        return Stored(stream.id, tail, size, fill, starts, offsets)

    def _pieces(self, stream: Stream, chunks: list[bytes]) -> Iterator[tuple[Piece, int]]:
        """Cuts appends into pieces, and yields each piece with its weight.

        A piece that ends inside an append is full, so it ends its span.
        """
        begin = start = end = stream.filed.tail
        parts: list[bytes] = []
        weight = 0
        for chunk in chunks:
            chunk_begin, end, taken = end, end + len(chunk), 0
            while taken < len(chunk):
                if not parts:
                    begin, start = chunk_begin, chunk_begin + taken
                part = chunk[taken : taken + self._span_bytes - weight]
                parts.append(part)
                taken += len(part)
                weight += len(part) + APPEND_OVERHEAD_BYTES
                if weight >= self._span_bytes:
                    yield Piece(stream.id, begin, start, end, parts), weight
                    parts, weight = [], 0
        if parts:
            yield Piece(stream.id, begin, start, end, parts), weight

    def _load(self, stream: Stream, offset: int, stop: int) -> Span:
        reader = frames.Reader(partial(self.files.read_at, path_of(stream.id)), stop - offset)
        pieces = []
        while offset < stop:
            try:
                found = reader.frame_at(offset)
            except FileNotFoundError:
                found = None
            except OSError as error:
                raise unavailable("the stream's file cannot be read", error) from None
            if not found:
                raise self._refuse(stream, offset)
            piece = decode(found.payload)
            if piece.stream != stream.id:
                raise self._refuse(stream, offset)
            pieces.append(piece)
            offset = found.end
        parts = [part for piece in pieces for part in piece.parts]
        start, *ends = accumulate(map(len, parts), initial=pieces[0].start)
        data_stop, ends[-1] = ends[-1], pieces[-1].end
        return Span(pieces[0].begin, start, data_stop, ends, parts)

    def _refuse(self, stream: Stream, offset: int) -> Refusal:
        damage = Damaged(
            f"{path_of(stream.id)}, which holds {stream.created.path}, "
            f"is damaged at byte {offset:,}"
        )
        if stream.id not in self._reported:
            self._reported.add(stream.id)
            _logger.error("%s", damage)
        return Refusal(500, str(damage))

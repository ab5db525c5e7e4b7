"""The write-ahead log: group commit, recovery and compaction."""

import asyncio
import contextlib
import errno
import logging
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import msgspec

from wavetank_impl.asgi import Refusal
from wavetank_impl.files import File, SeekableFiles
from wavetank_impl.streams import frames
from wavetank_impl.streams.frames import Frame, LogReader
from wavetank_impl.streams.records import Deleted, Record, weight
from wavetank_impl.streams.reserve import Reserve
from wavetank_impl.streams.waiting import Waiters

NAME, NEXT_NAME = "streams.log", "streams.log.new"
RETRY_SECONDS = 0.5

_SNAPSHOT_FRAME_BYTES = 1024 * 1024
_NO_SPACE = errno.ENOSPC, errno.EDQUOT

_encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(list[Record]).decode
_logger = logging.getLogger(__name__)
_logger.addHandler(logging.NullHandler())


def unavailable(what: str, error: OSError) -> Refusal:
    return Refusal(503, f"{what}: {error.strerror}", {"retry-after": "1"})


class Log:
    """Records count from 1. Those added in one turn of the event loop land together or not at all.

    While the disk fails, the log keeps trying the same group, which only deletions may join.
    """

    reserve_type = Reserve
    purge_seconds = 30.0  # how long deleted data may stay in the log

    file: File

    def __init__(
        self, files: SeekableFiles, snapshot: Callable[[], Iterable[Record]], compact_bytes: int
    ) -> None:
        self.files = files
        self.reserve = self.reserve_type(files)
        self.added = 0
        self.garbage = 0
        self.size = 0
        self.is_open = False
        self._snapshot = snapshot
        self._compact_bytes = compact_bytes
        self._synced = 0
        self._group: list[Record] = []
        self._deletions: dict[int, int] = {}  # not yet synced: each stream's id, and its count
        self._waiters: list[tuple[int, asyncio.Future[None]]] = []
        self._failure: OSError | None = None
        self._flusher: asyncio.Task[None] | None = None
        self._pause, self._tried = Waiters(), Waiters()
        self._last: Frame | None = None
        self._purge: asyncio.TimerHandle | None = None
        self._is_purge_due = self._must_rewrite = False

    def reader(self) -> LogReader:
        return LogReader(partial(self.files.read_at, NAME))

    def scan(self, reader: LogReader) -> Iterator[Frame]:
        return reader.scan()

    def replay(self, reader: LogReader) -> Iterator[Record]:
        """Yields the records in the log, oldest first, without changing any file."""
        for found in self.scan(reader):
            self._last = found
            yield from decode(found.payload)

    async def open(self, replayed: LogReader | None) -> None:
        """Makes ready for writing. A missing log, or one of format 1, is written anew."""
        await self.reserve.open()
        try:
            if replayed and self._last and replayed.format == frames.FORMAT:
                await self._resume(replayed, self._last)
            else:
                await self._rewrite(list(self._snapshot()))
                self._group, self.garbage = [], 0
                self._land(self.added)
        except BaseException:
            await self.reserve.file.aclose()
            raise
        with contextlib.suppress(OSError):  # it starts on a full disk too
            await self.reserve.cover(self.size)
        self.is_open, self._last = True, None
        self._wake_flusher()

    async def close(self) -> None:
        if self._purge:
            self._purge.cancel()
            self._purge_now()
        while self._flusher and not self._failure:
            await self._tried.wait()
        self.is_open = False
        if self._flusher:
            self._pause.wake()
            await self._flusher
        if self._purge:
            self._purge.cancel()
        with contextlib.suppress(OSError):
            await self.file.sync()  # the note of the synced size
        await self.file.aclose()
        await self.reserve.file.aclose()

    def check_writable(self) -> None:
        if self._failure:
            raise unavailable("the log cannot be written", self._failure)

    def add(self, record: Record) -> None:
        self._group.append(record)
        self.added += 1
        if isinstance(record, Deleted):
            self._deletions[record.stream] = self.added
        self._wake_flusher()

    async def synced(self, count: int) -> None:
        """Returns once the first `count` records would survive a power loss."""
        while self._synced < count:
            self.check_writable()
            future = asyncio.get_running_loop().create_future()
            self._waiters.append((count, future))
            await future

    async def deletions_synced(self) -> None:
        """Returns once each deletion so far would survive a power loss, even on a full disk."""
        try:
            await self.synced(max(self._deletions.values(), default=0))
        except Refusal:
            try:
                await self.reserve.note(list(self._deletions))
            except OSError as error:
                raise unavailable("a deletion cannot be written", error) from None

    async def retry(self) -> None:
        """Tries a write that found no space again at once, since space may have come free."""
        for _ in range(2):  # the first try to end may have begun too early
            if self._is_full and self.is_open:
                self._pause.wake()
                await self._tried.wait(10 * RETRY_SECONDS)

    def purge_soon(self) -> None:
        """Schedules a purge, unless one is due already. Call it when data in the log is deleted."""
        if self._purge is None:
            self._purge = asyncio.get_running_loop().call_later(self.purge_seconds, self._purge_now)

    def encode(self, group: list[Record]) -> bytes:
        return _encode(group)

    async def append_frame(self, payload: bytes) -> None:
        # After a failed fsync a second one proves nothing, so each try writes the bytes again.
        frame = frames.frame(self.size, payload)
        await self.file.write(self.size, frame)
        await self.file.sync()
        self.size += len(frame)
        # The note outlasts a kill at once, and a power loss after the next fsync.
        note = frames.synced_note(self.size)
        with contextlib.suppress(OSError):
            if write_now := getattr(self.file, "write_now", None):
                write_now(len(frames.NAME), note)  # it is not worth a turn of the event loop
            else:
                await self.file.write(len(frames.NAME), note)

    async def mend_tail(self, replayed: LogReader, last: Frame) -> None:
        """The last whole frame may be in the page cache only, and a torn one may follow it."""
        self.size = last.end
        if replayed.bytes_at(last.end, 1):
            await self.file.truncate(last.end)
            _logger.warning("dropped the torn end of %s, from byte %d", NAME, last.end)
        if last.end > replayed.synced:
            self.size = last.position
            await self.append_frame(bytes(last.payload))

    async def write_snapshot(self, file: File, records: list[Record]) -> int:
        size = frames.FIRST_IN_LOG
        for group in _groups(records):
            frame = frames.frame(size, _encode(group))
            await file.write(size, frame)
            size += len(frame)
        await file.write(0, frames.NAME + frames.synced_note(size))
        await file.sync()
        return size

    async def sync_names(self) -> None:
        await self.files.sync_directory(".")

    async def _resume(self, replayed: LogReader, last: Frame) -> None:
        await self.files.remove(NEXT_NAME)
        self.file = await self.files.open(NAME)
        try:
            await self.mend_tail(replayed, last)
            await self.sync_names()
        except BaseException:
            await self.file.aclose()
            raise

    def _purge_now(self) -> None:
        self._is_purge_due = True
        self._wake_flusher()

    def _wake_flusher(self) -> None:
        if self._flusher is None and self.is_open and (self._group or self._is_purge_due):
            self._flusher = asyncio.create_task(self._flush())

    async def _flush(self) -> None:
        while self.is_open and (self._group or self._is_purge_due or self._failure):
            if not await self._flush_group() and self.is_open:
                await self._pause.wait(RETRY_SECONDS)
        self._flusher = None

    async def _flush_group(self) -> bool:
        group, self._group, count = self._group, [], self.added
        try:
            if not await self._compacted() and group:
                payload = self.encode(group)
                await self.reserve.cover(self.size + len(payload))
                await self.append_frame(payload)
        except OSError as error:
            if not self._failure:
                _logger.error("cannot write %s, and will keep trying: %s", NAME, error)
            self._group[:0], self._failure = group, error.with_traceback(None)
            self._wake(self.added)
        else:
            self._failure = None
            self._land(count)
        self._tried.wake()
        return not self._failure

    def _land(self, count: int) -> None:
        self._synced = count
        self._deletions = {each: at for each, at in self._deletions.items() if at > count}
        self._wake(count)

    def _wake(self, count: int) -> None:
        for wanted, future in self._waiters:
            if wanted <= count and not future.done():
                future.set_result(None)
        self._waiters = [waiter for waiter in self._waiters if waiter[0] > count]

    @property
    def _is_full(self) -> bool:
        return self._failure is not None and self._failure.errno in (*_NO_SPACE, errno.EFBIG)

    def _wants_compaction(self) -> bool:
        if self._must_rewrite or self._is_purge_due:
            return True
        if self._is_full:
            return self.garbage > 0
        return self.garbage >= max(self._compact_bytes, self.size // 2)

    async def _compacted(self) -> bool:
        """Rewrites the log if that is due. The snapshot holds the waiting group too."""
        if not self._wants_compaction():
            return False
        garbage, self.garbage, self._is_purge_due = self.garbage, 0, False
        if purge := self._purge:
            purge.cancel()
            self._purge = None
        try:
            has_used_reserve = await self._rewrite_somehow(list(self._snapshot()))
        except OSError:
            self.garbage += garbage // 2  # a failing disk should not see this again at each append
            if purge:
                self.purge_soon()
            if self._must_rewrite:
                raise
            return False
        with contextlib.suppress(OSError):
            if has_used_reserve:
                await self.reserve.cover(self.size)
            elif purge:
                await self.reserve.shrink(self.size)
        return True

    async def _rewrite_somehow(self, records: list[Record]) -> bool:
        """Returns whether it needed the space of the reserve."""
        try:
            await self._rewrite(records)
        except OSError as error:
            if error.errno not in _NO_SPACE:
                raise
            await self.reserve.release()
            await self._rewrite(records)
            return True
        return False

    async def _rewrite(self, records: list[Record]) -> None:
        file = await self.files.open(NEXT_NAME, truncate=True)
        try:
            size = await self.write_snapshot(file, records)
            # From here until the directory is synced, the name may lead to either file.
            self._must_rewrite = True
            await self.files.rename(NEXT_NAME, NAME)
            await self.sync_names()
        except OSError:
            await file.aclose()
            await self.files.remove(NEXT_NAME)
            raise
        if self.size:
            await self.file.aclose()
        self.file, self.size, self._must_rewrite = file, size, False


def _groups(records: list[Record]) -> Iterator[list[Record]]:
    """There is at least one."""
    group: list[Record] = []
    size = 0
    for record in records:
        if size > _SNAPSHOT_FRAME_BYTES:
            yield group
            group, size = [], 0
        group.append(record)
        size += weight(record)
    yield group

"""The write-ahead log: group commit, recovery and compaction."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterable, Iterator

import msgspec

from wavetank_impl.asgi import Refusal
from wavetank_impl.files import File, Files
from wavetank_impl.streams import frames
from wavetank_impl.streams.frames import UnusableLog
from wavetank_impl.streams.records import Appended, Record

NAME, NEXT_NAME, LOCK_NAME = "streams.log", "streams.log.new", "lock"

_RETRY_SECONDS = 0.5
_SNAPSHOT_FRAME_BYTES = 4 * 1024 * 1024

_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(list[Record]).decode
_logger = logging.getLogger(__name__)
_logger.addHandler(logging.NullHandler())


def weight(record: Record) -> int:
    """About how many bytes a record takes in the log."""
    return 48 + len(record.data) if isinstance(record, Appended) else 96


class Log:
    """Records count from 1. Those added in one turn of the event loop land together or not at all.

    While the disk fails, the log keeps trying the same group and takes no other.
    """

    file: File

    def __init__(
        self, files: Files, snapshot: Callable[[], Iterable[Record]], compact_bytes: int
    ) -> None:
        self.files = files
        self.added = 0
        self.garbage = 0
        self.size = 0
        self._snapshot = snapshot
        self._compact_bytes = compact_bytes
        self._synced = 0
        self._group: list[Record] = []
        self._waiters: list[tuple[int, asyncio.Future[None]]] = []
        self._failure: OSError | None = None
        self._flusher: asyncio.Task[None] | None = None
        self._must_rewrite = False

    async def open(self, apply: Callable[[Record], None]) -> None:
        try:
            self._lock = await self.files.lock(LOCK_NAME)
        except BlockingIOError:
            raise UnusableLog("another server is using it") from None
        try:
            await self._recover(apply)
        except BaseException:
            await self._lock.aclose()
            raise

    async def close(self) -> None:
        with contextlib.suppress(Refusal, OSError):
            await self.synced(self.added)
            # With a frame after it, damage to the last data cannot pass for a torn tail.
            await self.append_frame(_encode([]))
        if self._flusher:
            self._flusher.cancel()
        await self.file.aclose()
        await self._lock.aclose()

    def check_writable(self) -> None:
        if self._failure:
            reason = f"the log cannot be written: {self._failure.strerror}"
            raise Refusal(503, reason, {"retry-after": "1"})

    def add(self, record: Record) -> None:
        self._group.append(record)
        self.added += 1
        if self._flusher is None:
            self._flusher = asyncio.create_task(self._flush())

    async def synced(self, count: int) -> None:
        """Returns once the first `count` records would survive a power loss."""
        while self._synced < count:
            self.check_writable()
            future = asyncio.get_running_loop().create_future()
            self._waiters.append((count, future))
            await future

    async def read(self) -> bytes:
        return await self.files.read(NAME)

    def encode(self, group: list[Record]) -> bytes:
        return _encode(group)

    async def append_frame(self, payload: bytes) -> None:
        # After a failed fsync a second one proves nothing, so each try writes the bytes again.
        frame = frames.frame(self.size, payload)
        await self.file.write(self.size, frame)
        await self.file.sync()
        self.size += len(frame)

    async def mend_tail(self, position: int, payload: bytes) -> None:
        """The last whole frame may be in the page cache only, and a torn one may follow it."""
        self.size = position
        await self.file.truncate(position + len(frames.frame(position, payload)))
        await self.append_frame(payload)

    async def write_snapshot(self, file: File, records: list[Record]) -> int:
        await file.write(0, frames.HEADER)
        size = len(frames.HEADER)
        for group in _groups(records):
            frame = frames.frame(size, _encode(group))
            await file.write(size, frame)
            size += len(frame)
        await file.sync()
        return size

    async def sync_names(self) -> None:
        await self.files.sync_directory(".")

    async def _recover(self, apply: Callable[[Record], None]) -> None:
        try:
            content = await self.read()
        except FileNotFoundError:
            await self._rewrite([])
            return
        for position, payload in frames.scan(content):  # noqa: B007
            for record in _decode(payload):
                apply(record)
        await self.files.remove(NEXT_NAME)
        self.file = await self.files.open(NAME)
        await self.mend_tail(position, bytes(payload))
        await self.sync_names()
        if len(content) > self.size:
            _logger.warning("dropped a torn tail of %d bytes", len(content) - self.size)

    async def _flush(self) -> None:
        while self._group:
            group, self._group, count = self._group, [], self.added
            try:
                if not await self._compacted():
                    await self.append_frame(self.encode(group))
            except OSError as error:
                if not self._failure:
                    _logger.error("cannot write %s, and will keep trying: %s", NAME, error)
                self._group[:0], self._failure = group, error
                self._wake(self.added)
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                self._synced, self._failure = count, None
                self._wake(count)
        self._flusher = None

    def _wake(self, count: int) -> None:
        for wanted, future in self._waiters:
            if wanted <= count and not future.done():
                future.set_result(None)
        self._waiters = [waiter for waiter in self._waiters if waiter[0] > count]

    async def _compacted(self) -> bool:
        """Rewrites the log once half of it is garbage. The snapshot holds the waiting group too."""
        garbage = self.garbage
        if not self._must_rewrite and garbage < max(self._compact_bytes, self.size // 2):
            return False
        try:
            await self._rewrite(list(self._snapshot()))
        except OSError:
            if self._must_rewrite:
                raise
            self.garbage //= 2  # a full disk should not see this again at each append
            return False
        self.garbage -= garbage
        return True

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
    """The last is empty, so that no data stands where a torn tail could."""
    group: list[Record] = []
    size = 0
    for record in records:
        group.append(record)
        size += weight(record)
        if size > _SNAPSHOT_FRAME_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group
    yield []

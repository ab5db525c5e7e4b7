"""Work in the background: moving appends from memory to data files, and removing unused files."""

import asyncio
import contextlib
import logging
from collections.abc import Callable

from wavetank_impl.asgi import Refusal
from wavetank_impl.streams.data_files import DataFiles
from wavetank_impl.streams.limits import Limits
from wavetank_impl.streams.log import RETRY_SECONDS, Log, unavailable
from wavetank_impl.streams.records import Stored
from wavetank_impl.streams.stream import Stream
from wavetank_impl.streams.waiting import Waiters

_FILES_AT_ONCE = 8
_logger = logging.getLogger(__name__)
_logger.addHandler(logging.NullHandler())


class Upkeep:
    """`note` applies and logs a record, once the data that it names is synced."""

    data_type = DataFiles

    def __init__(self, log: Log, limits: Limits, note: Callable[[Stored], None]) -> None:
        self.log = log
        self.data = self.data_type(log.files, limits.span_bytes)
        self.with_files: set[int] = set()  # the ids of all that may have a file
        self._limits = limits
        self._note = note
        self._holders: dict[Stream, int] = {}  # each stream that has chunks, and their memory
        self._held_bytes = 0
        self._unused: dict[int, None] = {}
        self._failure: OSError | None = None
        self._task: asyncio.Task[None] | None = None
        self._progress = Waiters()
        self._is_stopped = False

    @property
    def holds_too_much(self) -> bool:
        return self._held_bytes > self._limits.memory_bytes

    def count(self, stream: Stream) -> None:
        """Recounts the bytes that a stream holds in memory. Call it when its chunks change."""
        held = stream.held_bytes
        self._held_bytes += held - self._holders.pop(stream, 0)
        if held:
            self._holders[stream] = held

    def discard(self, stream_id: int) -> None:
        """Marks a stream's data file for removal. Call it once no stream needs the file."""
        if stream_id in self.with_files:
            self._unused[stream_id] = None

    def wake(self) -> None:
        is_idle = self._task is None and self.log.is_open and not self._is_stopped
        if is_idle and (self._unused or self.holds_too_much):
            self._task = asyncio.create_task(self._work())

    async def stop(self) -> None:
        self._is_stopped = True
        if self._task:
            await self._task
        await self.try_to_reclaim()

    async def room(self, size: int) -> None:
        """Holds a write back while the files lag. A large one waits long before a small one."""
        is_large = size > self._limits.span_bytes
        while self._held_bytes > self._limits.memory_bytes * (2 if is_large else 8):
            self.log.check_writable()
            if self._failure:
                raise unavailable("a data file cannot be written", self._failure)
            await self._progress.wait()

    async def try_to_reclaim(self) -> None:
        """Removes the unused files, but only once no crash can bring their streams back."""
        with contextlib.suppress(OSError, Refusal):
            if unused := list(self._unused):
                await self.deletions_synced()
            for stream_id in unused:
                await self.data.remove(stream_id)
                self._unused.pop(stream_id, None)
                self.with_files.discard(stream_id)

    async def deletions_synced(self) -> None:
        await self.log.deletions_synced()

    async def move(self) -> None:
        """Files the streams that hold the most, until half of the allowed memory is free."""
        chosen: list[Stream] = []
        excess = self._held_bytes - self._limits.memory_bytes // 2
        for stream in sorted(self._holders, key=self._holders.__getitem__, reverse=True):
            if excess > 0:
                chosen.append(stream)
                excess -= self._holders[stream]
        errors: list[OSError] = []
        for start in range(0, len(chosen), _FILES_AT_ONCE):
            if not self._is_stopped:
                errors += await self._move_together(chosen[start : start + _FILES_AT_ONCE])
                self._progress.wake()
        if errors:
            raise errors[0]

    async def _move_together(self, streams: list[Stream]) -> list[OSError]:
        """One file that fails does not hold up the others."""
        moving = {stream: stream.chunks[:] for stream in streams if stream.chunks}
        await self.log.synced(max(stream.version for stream in streams))
        written: dict[Stream, Stored] = {}
        errors = []

        async def write(stream: Stream) -> None:
            try:
                written[stream] = await self.data.write(stream, moving[stream])
            except OSError as error:
                errors.append(error.with_traceback(None))
            finally:
                self.with_files.add(stream.id)
                if stream not in self._holders:  # it was deleted meanwhile
                    self.discard(stream.id)

        await asyncio.gather(*map(write, moving))
        if any(not stream.filed.size for stream in written):
            await self.data.sync_names()
        for stream, record in written.items():
            if stream in self._holders:
                self._note(record)
        return errors

    async def _work(self) -> None:
        while (self._unused or self.holds_too_much) and not self._is_stopped:
            await self.try_to_reclaim()
            is_stuck = bool(self._unused)
            if self.holds_too_much:
                is_stuck = not await self._try_to_move()
            self._progress.wake()
            if is_stuck and not self._is_stopped:
                await asyncio.sleep(RETRY_SECONDS)
        self._task = self._failure = None

    async def _try_to_move(self) -> bool:
        try:
            await self.move()
        except Refusal:
            return False  # the log has said why
        except OSError as error:
            if not self._failure:
                _logger.error("cannot write a data file, and will keep trying: %s", error)
            self._failure = error.with_traceback(None)
            return False
        self._failure = None
        return True

"""Disk space that is set aside, so that a full disk can be emptied.

The file starts with room for deletions that the log cannot take. A stream's id is never used again,
so those that the log has taken since do no harm there. The rest of the file is ballast, a little
larger than the log, which is given up when a rewrite of the log finds no space.
"""

import asyncio
import contextlib
import errno
from collections.abc import Sequence
from functools import partial

import msgspec

from wavetank_impl.files import File, SeekableFiles
from wavetank_impl.streams import frames

NAME = "streams.reserve"

_DELETIONS_BYTES = 32 * 1024
_LEAST_STEP_BYTES, _MOST_STEP_BYTES = 64 * 1024, 1024 * 1024
_END = bytes(16)  # after the last frame, so that no older one follows it

_decode = msgspec.msgpack.Decoder(list[int]).decode


class Reserve:
    file: File

    def __init__(self, files: SeekableFiles) -> None:
        self._files = files
        self._size = 0
        self._frames = b""
        self._listed: set[int] = set()
        self._is_synced = False
        self._writing = asyncio.Lock()

    def read(self) -> list[int]:
        """The ids of the streams that it lists as deleted."""
        reader = frames.Reader(partial(self._files.read_at, NAME), _DELETIONS_BYTES)
        deleted: list[int] = []
        with contextlib.suppress(FileNotFoundError):
            content = bytes(reader.bytes_at(0, _DELETIONS_BYTES))
            self._size = len(content)
            for found in reader.frames_from(0):
                deleted += _decode(found.payload)
                self._frames = content[: found.end]
        self._listed = set(deleted)
        return deleted

    async def open(self) -> None:
        self.file = await self._files.open(NAME)

    async def note(self, deleted: Sequence[int]) -> None:
        """Writes deletions to the reserve, for when the log cannot take them.

        `deleted` are all the deletions that the log lacks. They land together or not at all.
        """
        async with self._writing:
            if self._listed.isdisjoint(deleted):
                self._frames, self._listed = b"", set()
            new = [each for each in deleted if each not in self._listed]
            if self._is_synced and not new:
                return
            # The earlier frames are written again, since a failed fsync may have dropped them.
            content = self._frames + frames.frame(len(self._frames), msgspec.msgpack.encode(new))
            if len(content + _END) > min(self._size, _DELETIONS_BYTES):
                raise OSError(errno.ENOSPC, "the reserve has no room for more deletions")
            await self.write(content + _END)
            self._frames, self._is_synced = content, True
            self._listed.update(new)

    async def write(self, content: bytes) -> None:
        await self.file.write(0, content)
        await self.file.sync()
        await self._files.sync_directory(".")

    async def cover(self, log_bytes: int) -> None:
        """Grows until it could make room for a rewrite of a log of this size."""
        while self._size < _needed(log_bytes):
            step = min(max(self._size // 4, _LEAST_STEP_BYTES), _MOST_STEP_BYTES)
            await self.file.write(self._size, bytes(step))
            self._size += step

    async def shrink(self, log_bytes: int) -> None:
        """Gives up the ballast that a log of this size does not need."""
        await self._cut(_needed(log_bytes) + _LEAST_STEP_BYTES // 2)

    async def release(self) -> None:
        await self._cut(_DELETIONS_BYTES)

    async def _cut(self, size: int) -> None:
        self._size = min(self._size, size)
        await self.file.truncate(self._size)


def _needed(log_bytes: int) -> int:
    """A snapshot can be a little larger than the log, and takes whole blocks."""
    return _DELETIONS_BYTES + log_bytes + log_bytes // 4 + 8 * 1024

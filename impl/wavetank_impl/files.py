"""The file port, and its implementation on the real file system.

The port is at the level of system calls, so that a simulator can fail or tear each one.
"""

import asyncio
import contextlib
import errno
import fcntl
import os
import threading
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Protocol


class File(Protocol):
    """A file that is open for writing. It may also have a blocking `write_now(offset, data)`."""

    path: str

    async def write(self, offset: int, data: bytes) -> None: ...
    async def truncate(self, size: int) -> None: ...
    async def sync(self) -> None: ...
    async def aclose(self) -> None: ...


class Files(Protocol):
    """Paths use `/` and are relative to a root. Failures are `OSError`s."""

    async def make_directories(self, path: str) -> None: ...

    async def open(self, path: str, *, truncate: bool = False) -> File:
        """Opens a file for writing, and creates it if it is missing."""

    async def open_unique(self, directory: str, prefix: str) -> File:
        """Creates a file under a name that no other writer uses."""

    async def lock(self, path: str) -> File:
        """Holds a file until it is closed or the process ends. `BlockingIOError` if it is held."""

    async def read(self, path: str) -> bytes: ...
    async def names(self, directory: str) -> list[str]: ...
    async def rename(self, source: str, target: str) -> None: ...

    async def remove(self, path: str) -> None:
        """Removes a file if it is there."""

    async def sync_directory(self, path: str) -> None: ...


class SeekableFiles(Files, Protocol):
    """Files that can be read in part, so that the stream server need not hold its data."""

    def read_at(self, path: str, offset: int, size: int) -> bytes:
        """Reads up to `size` bytes, and blocks meanwhile, so that nothing else comes between."""


class LocalFiles:
    def __init__(self, root: str | os.PathLike[str] = ".") -> None:
        self._root = Path(root)

    async def make_directories(self, path: str) -> None:
        await asyncio.to_thread((self._root / path).mkdir, parents=True, exist_ok=True)

    async def open(self, path: str, *, truncate: bool = False) -> File:
        return await asyncio.to_thread(_LocalFile, self._root, path, os.O_TRUNC if truncate else 0)

    async def open_unique(self, directory: str, prefix: str) -> File:
        return await self.open(f"{directory}/{prefix}{uuid.uuid4().hex}")

    async def lock(self, path: str) -> File:
        file = await asyncio.to_thread(_LocalFile, self._root, path, 0)
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            await file.aclose()
            raise
        return file

    def read_at(self, path: str, offset: int, size: int) -> bytes:
        with (self._root / path).open("rb") as file:
            file.seek(offset)
            return file.read(size)

    async def read(self, path: str) -> bytes:
        return await asyncio.to_thread((self._root / path).read_bytes)

    async def names(self, directory: str) -> list[str]:
        return sorted(await asyncio.to_thread(os.listdir, self._root / directory))

    async def rename(self, source: str, target: str) -> None:
        await asyncio.to_thread(os.replace, self._root / source, self._root / target)

    async def remove(self, path: str) -> None:
        await asyncio.to_thread((self._root / path).unlink, missing_ok=True)

    async def sync_directory(self, path: str) -> None:
        await asyncio.to_thread(_sync_directory, self._root / path)


class _LocalFile:
    def __init__(self, root: Path, path: str, flags: int) -> None:
        self.path = path
        descriptor = os.open(root / path, os.O_WRONLY | os.O_CREAT | flags, 0o666)
        self._file = os.fdopen(descriptor, "wb", buffering=0)
        # A cancelled call runs on in its thread, and must not see its descriptor closed and reused.
        self._lock = threading.Lock()

    def fileno(self) -> int:
        return self._file.fileno()

    def write_now(self, offset: int, data: bytes) -> None:
        with self._while_open():
            written = 0
            while written < len(data):
                written += os.pwrite(self._file.fileno(), data[written:], offset + written)

    async def write(self, offset: int, data: bytes) -> None:
        await asyncio.to_thread(self.write_now, offset, data)

    async def truncate(self, size: int) -> None:
        await self._in_thread(lambda: self._file.truncate(size))

    async def sync(self) -> None:
        await self._in_thread(lambda: os.fsync(self._file))

    async def aclose(self) -> None:
        def close() -> None:
            with self._lock:
                self._file.close()

        await asyncio.to_thread(close)

    async def _in_thread(self, call: Callable[[], object]) -> None:
        def locked() -> None:
            with self._while_open():
                call()

        await asyncio.to_thread(locked)

    @contextlib.contextmanager
    def _while_open(self) -> Iterator[None]:
        with self._lock:
            if self._file.closed:
                raise OSError(errno.EBADF, os.strerror(errno.EBADF), self.path)
            yield


def _sync_directory(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

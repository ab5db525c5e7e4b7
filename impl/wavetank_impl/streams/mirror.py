"""`read_at` for a file port that can only read whole files."""

import contextlib

from wavetank_impl.files import File, Files
from wavetank_impl.streams import data_files, log, reserve


class Mirror:
    """Wraps a file port, and serves reads from a copy of the server's files in memory.

    Memory therefore grows with the files.
    """

    def __init__(self, files: Files) -> None:
        self._files = files
        self._copies: dict[str, bytearray] = {}

    async def load(self) -> None:
        """Copies the files into memory. Call it once the server has the lock, before it reads."""
        paths = [log.NAME, reserve.NAME]
        with contextlib.suppress(FileNotFoundError):
            paths += [f"{data_files.FOLDER}/{name}" for name in await self.names(data_files.FOLDER)]
        self._copies.clear()
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                self._copies[path] = bytearray(await self.read(path))

    def read_at(self, path: str, offset: int, size: int) -> bytes:
        if path not in self._copies:
            raise FileNotFoundError(path)
        return bytes(self._copies[path][offset : offset + size])

    async def open(self, path: str, *, truncate: bool = False) -> File:
        file = await self._files.open(path, truncate=truncate)
        copy = self._copies.setdefault(path, bytearray())
        if truncate:
            copy.clear()
        return _MirroredFile(file, copy)

    async def rename(self, source: str, target: str) -> None:
        await self._files.rename(source, target)
        self._copies[target] = self._copies.pop(source)

    async def remove(self, path: str) -> None:
        await self._files.remove(path)
        self._copies.pop(path, None)

    async def make_directories(self, path: str) -> None:
        await self._files.make_directories(path)

    async def open_unique(self, directory: str, prefix: str) -> File:
        return await self._files.open_unique(directory, prefix)

    async def lock(self, path: str) -> File:
        return await self._files.lock(path)

    async def read(self, path: str) -> bytes:
        return await self._files.read(path)

    async def names(self, directory: str) -> list[str]:
        return await self._files.names(directory)

    async def sync_directory(self, path: str) -> None:
        await self._files.sync_directory(path)


class _MirroredFile:
    def __init__(self, file: File, copy: bytearray) -> None:
        self.path = file.path
        self._file, self._copy = file, copy

    async def write(self, offset: int, data: bytes) -> None:
        await self._file.write(offset, data)
        self._extend_to(offset)
        self._copy[offset : offset + len(data)] = data

    async def truncate(self, size: int) -> None:
        await self._file.truncate(size)
        self._extend_to(size)
        del self._copy[size:]

    async def sync(self) -> None:
        await self._file.sync()

    async def aclose(self) -> None:
        await self._file.aclose()

    def _extend_to(self, size: int) -> None:
        self._copy.extend(bytes(max(0, size - len(self._copy))))

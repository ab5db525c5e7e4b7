"""The file calls of a program, on the simulated disk. See js/child/file-calls.ts.

The program's working directory is `/`, which begins empty but for `/tmp` and `/project`. The second
stands for the folder of its package.json. A file there can be read, so that code finds what lies
beside it, and a write never reaches it.
"""

import errno
import os
import sys
from base64 import b64decode
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from posixpath import dirname
from typing import Any

from wavetank.sim.disk import Disk, File, as_directory, as_file, os_error
from wavetank.sim.explaining import calling_code, code_in
from wavetank.sim.page_cache import Directory, Inode
from wavetank.systems.node.program import Program

WRITES = {"write", "write_file", "copy_file", "truncate", "rename"}

_PROJECT = "/project/"
_FIRST_DESCRIPTOR = 20

Target = str | int  # a path, or the descriptor of an open file


@dataclass
class _Open:
    path: str
    node: Inode | Directory
    flags: int
    position: int = 0


class Files:
    """Each public method is a call that js/child/file-calls.ts makes by its name."""

    def __init__(self, disk: Disk, program: Program) -> None:
        self._disk, self._program = disk, program
        self._open: dict[int, _Open] = {}
        self._descriptors = count(_FIRST_DESCRIPTOR)
        for folder in "/tmp", *map(dirname, program.bundle.files_with_paths):
            disk.begin_with(folder)

    async def serve(self, request_id: int, name: str, arguments: list[Any], stack: str) -> Any:
        if stack:
            calling_code.set(code_in(self._program.places_in(stack)))
        return await getattr(self, name)(*arguments)

    async def open(self, path: str, flags: int) -> int:
        opened = await self._opened(path, flags)
        descriptor = next(self._descriptors)
        self._open[descriptor] = opened
        return descriptor

    async def close(self, descriptor: int, must_be_open: bool) -> None:
        if self._open.pop(descriptor, None) is None and must_be_open:
            raise os_error(errno.EBADF, "")

    async def read(self, descriptor: int, size: int | None, position: int | None) -> bytes:
        opened = self._find(descriptor, unless=os.O_WRONLY)

        def read() -> bytes:
            start = opened.position if position is None else position
            data = bytes(as_file(opened.node, opened.path).content[start:][:size])
            if position is None:
                opened.position += len(data)
            return data

        data: bytes = await self._disk.syscall("read", opened.path, read, is_write=False)
        return data

    async def read_file(self, target: Target) -> bytes:
        if isinstance(target, int):
            return await self.read(target, None, None)
        if real := self._in_the_project(target):
            return real.read_bytes()
        return await self._disk.read(target)

    async def write(self, descriptor: int, data: str, position: int | None) -> None:
        if descriptor in (1, 2):  # as loggers such as pino write
            output = sys.stdout if descriptor == 1 else sys.stderr
            output.write(b64decode(data).decode(errors="replace"))
            return
        await self._write(self._find(descriptor, unless=os.O_RDONLY), b64decode(data), position)

    async def write_file(self, target: Target, data: str, flags: int, flush: bool) -> None:
        opened = await self._for_writing(target, flags)
        await self._write(opened, b64decode(data), None)
        if flush:
            await self._file(opened).sync()

    async def copy_file(self, source: str, target: str, flags: int) -> None:
        content = await self.read_file(source)
        await self._write(await self._opened(target, flags), content, None)

    async def truncate(self, target: Target, size: int) -> None:
        await self._file(await self._for_writing(target, os.O_RDWR)).truncate(size)

    async def sync(self, descriptor: int) -> None:
        opened = self._find(descriptor)
        if isinstance(opened.node, Directory):
            await self._disk.sync_directory(opened.path)
        else:
            await self._file(opened).sync()

    async def status(self, target: Target) -> tuple[bool, int]:
        """Whether it is a directory, and its size. The kernel answers from memory, at once."""
        if isinstance(target, int):
            node = self._find(target).node
        elif real := self._in_the_project(target):
            return False, real.stat().st_size
        else:
            node = self._disk.find(target)
        return (True, 4_096) if isinstance(node, Directory) else (False, len(node.content))

    async def entries(self, path: str, is_recursive: bool) -> list[tuple[str, bool]]:
        """Each name, and whether it is a directory."""

        def below(directory: Directory, prefix: str) -> list[tuple[str, bool]]:
            found = []
            for name, node in sorted(directory.entries.items()):
                found.append((prefix + name, isinstance(node, Directory)))
                if is_recursive and isinstance(node, Directory):
                    found += below(node, f"{prefix}{name}/")
            return found

        disk = self._disk
        entries: list[tuple[str, bool]] = await disk.syscall(
            "list", path, lambda: below(as_directory(disk.find(path), path), ""), is_write=False
        )
        return entries

    async def make_directory(self, path: str, is_recursive: bool) -> None:
        def make() -> None:
            if self._exists(path):
                raise os_error(errno.EEXIST, path)
            self._link(path, Directory())

        if is_recursive:
            await self._disk.make_directories(path)
        else:
            await self._disk.syscall("mkdir", path, make, is_write=False)

    async def rename(self, source: str, target: str) -> None:
        await self._disk.rename(source, target)

    async def unlink(self, path: str) -> None:
        await self.remove(path, is_recursive=False, is_forced=False)

    async def remove(self, path: str, is_recursive: bool, is_forced: bool) -> None:
        def remove() -> None:
            if is_forced and not self._exists(path):
                return
            node = self._disk.find(path)
            if not is_recursive:
                as_file(node, path)
            self._link(path, None)

        await self._disk.syscall("remove", path, remove)

    async def remove_directory(self, path: str) -> None:
        def remove() -> None:
            if as_directory(self._disk.find(path), path).entries:
                raise os_error(errno.ENOTEMPTY, path)
            self._link(path, None)

        await self._disk.syscall("remove", path, remove)

    async def _opened(self, path: str, flags: int) -> _Open:
        disk, is_for_writing = self._disk, flags & os.O_ACCMODE != os.O_RDONLY
        real = None if is_for_writing else self._in_the_project(path)
        if real:
            copy = Inode()
            copy.always_hold(real.read_bytes())
            return _Open(path, copy, flags)

        def open_file() -> _Open:
            if flags & os.O_CREAT and not self._exists(path):
                self._link(path, Inode())
            elif flags & os.O_EXCL:
                raise os_error(errno.EEXIST, path)
            node = disk.find(path)
            if is_for_writing:
                inode = as_file(node, path)
                if flags & os.O_TRUNC and inode.content:
                    inode.change(disk.world.when, 0, None)
                    disk.touch(path)
            return _Open(path, node, flags)

        opened: _Open = await disk.syscall("open", path, open_file, is_write=is_for_writing)
        return opened

    async def _for_writing(self, target: Target, flags: int) -> _Open:
        if isinstance(target, int):
            return self._find(target, unless=os.O_RDONLY)
        return await self._opened(target, flags)

    async def _write(self, opened: _Open, data: bytes, position: int | None) -> None:
        if opened.flags & os.O_APPEND:
            position = None
        elif position is None:
            position = opened.position
            opened.position += len(data)
        await self._file(opened).write(position, data)
        if opened.flags & os.O_DSYNC:
            await self._file(opened).sync()

    def _find(self, descriptor: int, unless: int | None = None) -> _Open:
        """The open file. Raises EBADF if there is none, or if its mode of access is `unless`."""
        opened = self._open.get(descriptor)
        if opened is None or opened.flags & os.O_ACCMODE == unless:
            raise os_error(errno.EBADF, "")
        return opened

    def _file(self, opened: _Open) -> File:
        return File(self._disk, opened.path, as_file(opened.node, opened.path))

    def _exists(self, path: str) -> bool:
        try:
            self._disk.find(path)
        except FileNotFoundError:
            return False
        return True

    def _link(self, path: str, node: Inode | Directory | None) -> None:
        if path == "/":
            raise os_error(errno.EBUSY, path)
        parent, name = self._disk.parent(path)
        self._disk.touch(None if isinstance(parent.entries.get(name), Directory) else path)
        parent.relink(self._disk.world.when, {name: node})

    def _in_the_project(self, path: str) -> Path | None:
        if not path.startswith(_PROJECT) or self._exists(path):
            return None
        real = self._program.root / path.removeprefix(_PROJECT)
        return real if real.is_file() else None

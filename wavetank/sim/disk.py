"""The simulated disk: a POSIX file system in memory, at the level of system calls.

Code gets it through a parameter `files`. A call can be slow or fail, and a power loss drops what
was not synced.
"""

from __future__ import annotations

import copy
import errno
import os
from collections.abc import Awaitable, Callable
from functools import lru_cache
from posixpath import basename
from typing import Any

from wavetank.sim.choices import Menu
from wavetank.sim.clock import MS
from wavetank.sim.faults import EIO, ENOSPC, FAILED_FSYNC, SLOW_STORAGE, TORN_WRITE, Fault
from wavetank.sim.happenings import StorageCalled
from wavetank.sim.loop import Loop, current_loop
from wavetank.sim.page_cache import Directory, Inode
from wavetank.sim.power import drop_unsynced
from wavetank.sim.process import Process
from wavetank.sim.storage import Storage
from wavetank.sim.trace import current_topic
from wavetank.sim.world import World

NAME_MAX = 255
PAGE_BYTES = 4_096
_UNIQUE_BYTES = 32  # what `LocalFiles` adds to a prefix

_NO_ENTRIES = (".", "..")
_ANY = (SLOW_STORAGE, EIO)
_WRITE = (SLOW_STORAGE, EIO, ENOSPC)
_FSYNC = (SLOW_STORAGE, FAILED_FSYNC)


class Disk(Storage):
    node = "disk"
    outlives_caller = False

    def __init__(self, world: World) -> None:
        super().__init__(world)
        self._root = Directory()
        self._temporaries = 0
        self.writing: Callable[[int], None] | None = None
        self._locks: dict[Inode, tuple[File, Loop]] = {}

    async def make_directories(self, path: str) -> None:
        def make() -> None:
            trail: list[Inode | Directory] = [self._root]
            for name in _names(path):
                directory = as_directory(trail[-1], path)
                if name != ".." and _child(directory, name, path) is None:
                    directory.relink(self.world.when, {name: Directory()})
                _step(trail, name, path)
            if isinstance(trail[-1], Inode):
                raise os_error(errno.EEXIST, path)

        await self.syscall("mkdir", path, make, is_write=False)

    def begin_with(self, path: str) -> None:
        """Makes a directory that has always been there, with no delay and no fault."""
        directory = self._root
        for name in _names(path):
            if name not in directory.entries:
                directory.always_hold(name, Directory())
            directory = as_directory(directory.entries[name], path)

    async def open(self, path: str, *, truncate: bool = False) -> File:
        def open_file() -> File:
            inode = self._create(path)
            if truncate and inode.content:
                inode.change(self.world.when, 0, None)
                self.touch(path)
            return File(self, path, inode)

        file: File = await self.syscall("open", path, open_file)
        return file

    async def open_unique(self, directory: str, prefix: str) -> File:
        self._temporaries += 1
        while f"{prefix}{self._temporaries}" in self.peek_names(directory):
            self._temporaries += 1
        if len(os.fsencode(prefix)) + _UNIQUE_BYTES > NAME_MAX:
            _child(self._directory(directory), prefix + "0" * _UNIQUE_BYTES, directory)
        return await self.open(f"{directory}/{prefix}{self._temporaries}")

    async def lock(self, path: str) -> File:
        loop, inode = current_loop(), self._create(path)
        if inode in self._locks:
            holder, life = self._locks[inode]
            if life.alive and not holder.is_closed:
                raise os_error(errno.EAGAIN, path)
        file = File(self, path, inode)
        self._locks[inode] = file, loop
        return file

    def read_at(self, path: str, offset: int, size: int) -> bytes:
        def read() -> bytes:
            content = as_file(self.find(path), path).content
            _check_offset(offset, path)
            return bytes(content[offset : offset + size])

        content: bytes = self.blocking_call("read", path, read, is_write=False)
        return content

    async def read(self, path: str) -> bytes:
        content: bytes = await self.syscall(
            "read", path, lambda: bytes(as_file(self.find(path), path).content), is_write=False
        )
        return content

    async def names(self, directory: str) -> list[str]:
        names: list[str] = await self.syscall(
            "list", directory, lambda: sorted(self._directory(directory).entries), is_write=False
        )
        return names

    async def rename(self, source: str, target: str) -> None:
        def rename() -> None:
            (old_parent, old), (new_parent, new) = self.parent(source), self.parent(target)
            if old in _NO_ENTRIES or new in _NO_ENTRIES:
                raise os_error(errno.EBUSY, source)
            node, when = self.find(source), self.world.when
            replaced = _child(new_parent, new, target)
            if node in self._trail(_names(target)[:-1], target):
                raise os_error(errno.EINVAL, target)
            if replaced in self._trail(_names(source)[:-1], source):
                raise os_error(errno.ENOTEMPTY, target)
            _check_replacement(replaced, node, target)
            if isinstance(node, Inode):
                node.renamed_to = target
            self.touch(source if isinstance(node, Inode) else None)
            self.touch(target)
            if old_parent is new_parent:
                old_parent.relink(when, {old: None, new: node})
            else:
                new_parent.relink(when, {new: node})
                old_parent.relink(when, {old: None})

        _check_path(source + target)
        await self.syscall("rename", f"to {basename(target)}", rename)

    async def remove(self, path: str) -> None:
        def remove() -> None:
            try:
                as_file(self.find(path), path)
            except FileNotFoundError:
                return
            parent, name = self.parent(path)
            parent.relink(self.world.when, {name: None})
            self.touch(path)

        await self.syscall("remove", path, remove)

    async def sync_directory(self, path: str) -> None:
        def sync() -> None:
            self.find(path).sync(self.world.clock.now_us)

        await self.syscall("fsync", path, sync, _FSYNC, is_write=False)

    def peek(self, path: str) -> bytes | None:
        try:
            return bytes(as_file(self.find(path), path).content)
        except OSError:
            return None

    def peek_names(self, directory: str) -> list[str]:
        try:
            return sorted(self._directory(directory).entries)
        except OSError:
            return []

    def contents(self) -> dict[str, bytes]:
        nodes = _walk(self._root, "")
        return {path: bytes(node.content) for path, node in nodes if isinstance(node, Inode)}

    def save(self) -> Directory:
        """Returns a copy of the disk as it will be once the kernel has written everything back."""
        root = copy.deepcopy(self._root)
        root.sync(self.world.clock.now_us)
        for _, node in _walk(root, ""):
            node.sync(self.world.clock.now_us)
        return root

    def restore(self, saved: Directory) -> None:
        self._root = copy.deepcopy(saved)
        self._temporaries = len(self.contents())

    def crash(self, process: Process, fault: Fault, topic: str) -> None:
        """Kills the process. A long write that it was in may stop between two pages."""
        writing, self.writing = self.writing, None
        if process.up:
            process.crash(fault, topic)
            if writing:
                torn = self.world.chooser.choose((TORN_WRITE,), "interrupted write")
                if torn:
                    self.world.inject(torn, self.node, topic, "keeps the first pages of a write")
                    writing(torn.amount)

    def lose_power(self, process: Process, fault: Fault, topic: str) -> None:
        """Crashes the process that owns the disk, and drops or tears what was not synced."""
        if process.up:
            self.writing = None
            process.lose_power(fault, topic)
            drop_unsynced(self.world, self._root, topic)
            self.touch(None)
            self._tell("power loss", None)

    def syscall(
        self,
        verb: str,
        path: str,
        action: Callable[[], Any],
        menu: Menu = _ANY,
        is_write: bool = True,
        on_fault: Callable[[Fault], None] = lambda fault: None,
        data: bytes = b"",
    ) -> Awaitable[Any]:
        def perform(fault: Fault | None, topic: str) -> Any:
            if fault:
                on_fault(fault)
                raise os_error(errno.ENOSPC if fault.kind == ENOSPC.name else errno.EIO, path)
            return action()

        _check_path(path)
        return self._call(verb, _shown(path), menu, perform, is_write, data)

    def blocking_call(self, verb: str, path: str, action: Callable[[], Any], is_write: bool) -> Any:
        """Performs a synchronous call. It takes no simulated time, but can fail with EIO."""

        def perform(fault: Fault | None, topic: str) -> Any:
            if fault:
                raise os_error(errno.EIO, path)
            return action()

        loop = current_loop()
        topic, call = current_topic.get() or loop.node, StorageCalled(verb, _shown(path))
        self.offered.add(EIO)
        fault = self.world.chooser.choose((EIO,), f"{topic}: calling {verb}")
        outcome = self._perform(loop, topic, call, perform, fault)
        if is_write:
            self._tell(verb, topic)
        if isinstance(outcome, OSError):
            raise outcome
        return outcome

    def find(self, path: str) -> Inode | Directory:
        return self._trail(_names(path), path)[-1]

    def _trail(self, names: tuple[str, ...], path: str) -> list[Inode | Directory]:
        """From the root down to what the names lead to."""
        trail: list[Inode | Directory] = [self._root]
        for name in names:
            _step(trail, name, path)
        return trail

    def _create(self, path: str) -> Inode:
        parent, name = self.parent(path)
        if name not in _NO_ENTRIES and _child(parent, name, path) is None:
            parent.relink(self.world.when, {name: Inode()})
            self.touch(path)
        return as_file(self.find(path), path)

    def _directory(self, path: str) -> Directory:
        return as_directory(self.find(path), path)

    def parent(self, path: str) -> tuple[Directory, str]:
        names = _names(path) or (".",)
        return as_directory(self._trail(names[:-1], path)[-1], path), names[-1]


class File:
    """An open file. It stays on its inode through a rename or a remove."""

    def __init__(self, disk: Disk, path: str, inode: Inode) -> None:
        self.path = path
        self.is_closed = False
        self._disk = disk
        self._inode = inode

    @property
    def _name(self) -> str:
        return self._inode.renamed_to or self.path

    async def write(self, offset: int | None, data: bytes) -> None:
        """Writes at `offset`, or with None at the end that the file has by then."""

        def start() -> int:
            return len(self._inode.content) if offset is None else offset

        def write_part(fault: Fault) -> None:
            disk.writing = None
            if fault.kind == ENOSPC.name:
                self._change(start(), data[: len(data) * fault.amount // 100])

        def write_pages(pattern: int) -> None:
            self._change(start(), data[: cuts[pattern % len(cuts)]])

        def write_all() -> None:
            disk.writing = None
            self._change(start(), data)

        disk, first = self._disk, start()
        self._check_write(first, data)
        cuts = range(PAGE_BYTES - first % PAGE_BYTES, len(data), PAGE_BYTES)
        if cuts:
            disk.writing = write_pages
            disk.world.clock.after(MS // 2, disk.world.moment, current_topic.get(), "writing", True)
        await disk.syscall("write", self._name, write_all, _WRITE, on_fault=write_part, data=data)

    def write_now(self, offset: int, data: bytes) -> None:
        self._check_write(offset, data)
        self._disk.blocking_call("patch", self._name, lambda: self._change(offset, data), True)

    async def truncate(self, size: int) -> None:
        self._check_open()
        _check_offset(size, self.path)
        await self._disk.syscall("truncate", self._name, lambda: self._change(size, None))

    async def sync(self) -> None:
        self._check_open()
        await self._disk.syscall(
            "fsync",
            self._name,
            lambda: self._inode.sync(self._disk.world.clock.now_us),
            _FSYNC,
            on_fault=lambda fault: self._inode.fail_to_sync(),
        )

    async def aclose(self) -> None:
        current_loop()
        self.is_closed = True

    def _check_write(self, offset: int, data: bytes) -> None:
        self._check_open()
        if data:
            _check_offset(offset, self.path)

    def _check_open(self) -> None:
        if self.is_closed:
            raise os_error(errno.EBADF, self.path)

    def _change(self, offset: int, data: bytes | None) -> None:
        if data != b"":  # a write of nothing does not extend the file
            self._inode.change(self._disk.world.when, offset, data)
            self._disk.touch(self._name)


def _shown(path: str) -> str:
    return path.rpartition("/")[2][:40]


def _check_path(path: str) -> None:
    if "\0" in path:
        raise ValueError("embedded null byte")


def _check_offset(offset: int, path: str) -> None:
    if offset < 0:
        raise os_error(errno.EINVAL, path)


def _child(directory: Directory, name: str, path: str) -> Inode | Directory | None:
    child = directory.entries.get(name)
    if child is None and len(os.fsencode(name)) > NAME_MAX:
        raise os_error(errno.ENAMETOOLONG, path)
    return child


def _step(trail: list[Inode | Directory], name: str, path: str) -> None:
    directory = as_directory(trail[-1], path)
    if name == "..":
        del trail[max(1, len(trail) - 1) :]
    elif child := _child(directory, name, path):
        trail.append(child)
    else:
        raise os_error(errno.ENOENT, path)


def _check_replacement(old: Inode | Directory | None, new: Inode | Directory, path: str) -> None:
    if old is None or old is new:
        return
    if isinstance(new, Inode):
        as_file(old, path)
    elif as_directory(old, path).entries:
        raise os_error(errno.ENOTEMPTY, path)


def _walk(directory: Directory, prefix: str) -> list[tuple[str, Inode | Directory]]:
    found = []
    for name, node in directory.entries.items():
        found.append((prefix + name, node))
        if isinstance(node, Directory):
            found += _walk(node, f"{prefix}{name}/")
    return found


@lru_cache(maxsize=1024)
def _names(path: str) -> tuple[str, ...]:
    _check_path(path)
    return tuple(name for name in path.split("/") if name not in ("", "."))


def as_directory(node: Inode | Directory, path: str) -> Directory:
    if not isinstance(node, Directory):
        raise os_error(errno.ENOTDIR, path)
    return node


def as_file(node: Inode | Directory, path: str) -> Inode:
    if not isinstance(node, Inode):
        raise os_error(errno.EISDIR, path)
    return node


def os_error(code: int, path: str) -> OSError:
    return OSError(code, os.strerror(code), path)

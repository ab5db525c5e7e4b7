"""A POSIX file system at the level of system calls, as the file port describes it."""

from __future__ import annotations

import copy
import errno
import os
from collections.abc import Callable
from functools import lru_cache
from posixpath import basename, split
from typing import Any

from wavetank.sim.choices import Menu
from wavetank.sim.clock import MS
from wavetank.sim.faults import EIO, ENOSPC, FAILED_FSYNC, SLOW_STORAGE, TORN_WRITE, Fault
from wavetank.sim.loop import Loop, current_loop
from wavetank.sim.page_cache import Directory, Inode
from wavetank.sim.power import drop_unsynced
from wavetank.sim.process import Process
from wavetank.sim.storage import Storage
from wavetank.sim.trace import current_topic
from wavetank.sim.world import World

NAME_MAX = 255
PAGE_BYTES = 4_096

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
        self._locks: dict[str, Loop] = {}

    async def make_directories(self, path: str) -> None:
        def make() -> None:
            directory = self._root
            for name in _names(path):
                if name not in directory.entries:
                    directory.relink(self.world.clock.now_us, {name: Directory()})
                directory = as_directory(directory.entries[name], path)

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
            parent, name = self.parent(path)
            if name not in parent.entries:
                parent.relink(self.world.clock.now_us, {name: Inode()})
            inode = as_file(parent.entries[name], path)
            if truncate and inode.content:
                inode.change(self.world.clock.now_us, 0, None)
            return File(self, path, inode)

        file: File = await self.syscall("open", path, open_file)
        return file

    async def open_unique(self, directory: str, prefix: str) -> File:
        self._temporaries += 1
        return await self.open(f"{directory}/{prefix}{self._temporaries}")

    async def lock(self, path: str) -> File:
        holder, loop = self._locks.get(path), current_loop()
        if holder and holder.alive and holder is not loop:
            raise BlockingIOError(errno.EAGAIN, os.strerror(errno.EAGAIN), path)
        self._locks[path] = loop
        return File(self, path, Inode())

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
            node, now_us = self.find(source), self.world.clock.now_us
            (old_parent, old), (new_parent, new) = self.parent(source), self.parent(target)
            _check_replacement(new_parent.entries.get(new), node, target)
            if isinstance(node, Inode):
                node.renamed_to = target
            if old_parent is new_parent:
                old_parent.relink(now_us, {old: None, new: node})
            else:
                new_parent.relink(now_us, {new: node})
                old_parent.relink(now_us, {old: None})

        await self.syscall("rename", f"to {basename(target)}", rename)

    async def remove(self, path: str) -> None:
        def remove() -> None:
            parent, name = self.parent(path)
            if name in parent.entries:
                parent.relink(self.world.clock.now_us, {name: None})

        await self.syscall("remove", path, remove)

    async def sync_directory(self, path: str) -> None:
        def sync() -> None:
            self._directory(path).sync(self.world.clock.now_us)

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
        """As the disk will be once the kernel has written everything back."""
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
            if writing and (torn := self.world.chooser.choose((TORN_WRITE,), "interrupted write")):
                self.world.inject(torn, self.node, topic, "keeps the first pages of a write")
                writing(torn.amount)

    def lose_power(self, process: Process, fault: Fault, topic: str) -> None:
        """Crashes the process that owns the disk, and drops or tears what was not synced."""
        if process.up:
            self.writing = None
            process.lose_power(fault, topic)
            drop_unsynced(self.world, self._root, topic)
            self.on_change(None)

    async def syscall(
        self,
        verb: str,
        path: str,
        action: Callable[[], Any],
        menu: Menu = _ANY,
        is_write: bool = True,
        on_fault: Callable[[Fault], None] = lambda fault: None,
    ) -> Any:
        def perform(fault: Fault | None, topic: str) -> Any:
            if fault:
                on_fault(fault)
                raise os_error(errno.ENOSPC if fault.kind == ENOSPC.name else errno.EIO, path)
            return action()

        return await self._call(verb, path.rpartition("/")[2][:40], menu, perform, is_write)

    def find(self, path: str) -> Inode | Directory:
        node: Inode | Directory = self._root
        for name in _names(path):
            child = as_directory(node, path).entries.get(name)
            if child is None:
                raise os_error(errno.ENOENT, path)
            node = child
        return node

    def _directory(self, path: str) -> Directory:
        return as_directory(self.find(path), path)

    def parent(self, path: str) -> tuple[Directory, str]:
        directory, name = split(path)
        return self._directory(directory), _names(name)[0]


class File:
    """An open file. It stays on its inode through a rename or a remove."""

    def __init__(self, disk: Disk, path: str, inode: Inode) -> None:
        self.path = path
        self._disk = disk
        self._inode = inode

    @property
    def _name(self) -> str:
        return self._inode.renamed_to or self.path

    async def write(self, offset: int | None, data: bytes) -> None:
        """With no offset, it writes at the end that the file has by then."""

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

        disk, cuts = self._disk, range(PAGE_BYTES - start() % PAGE_BYTES, len(data), PAGE_BYTES)
        if cuts:
            disk.writing = write_pages
            disk.world.clock.after(MS // 2, disk.world.moment, current_topic.get(), "writing", True)
        await disk.syscall("write", self._name, write_all, _WRITE, on_fault=write_part)

    async def truncate(self, size: int) -> None:
        await self._disk.syscall("truncate", self._name, lambda: self._change(size, None))

    async def sync(self) -> None:
        await self._disk.syscall(
            "fsync",
            self._name,
            lambda: self._inode.sync(self._disk.world.clock.now_us),
            _FSYNC,
            # As on Linux: the pages stay readable but count as clean, so a second fsync succeeds.
            on_fault=lambda fault: self._inode.dirty.clear(),
        )

    async def aclose(self) -> None:
        current_loop()

    def _change(self, offset: int, data: bytes | None) -> None:
        self._inode.change(self._disk.world.clock.now_us, offset, data)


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
    names = tuple(name for name in path.split("/") if name not in ("", "."))
    if any(len(name.encode()) > NAME_MAX for name in names):
        raise os_error(errno.ENAMETOOLONG, path)
    return names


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

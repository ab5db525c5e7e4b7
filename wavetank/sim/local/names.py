"""The stand-ins that make, remove, move and list the names in a directory."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from wavetank.sim.local.calls import (
    Real,
    call_by_name,
    entry_at,
    node_at,
    relink,
)
from wavetank.sim.loop import is_dead, running_node
from wavetank.sim.page_cache import Directory

if TYPE_CHECKING:
    from wavetank.sim.world import World


def make_directory(
    world: World, real: Real, path: Any, mode: int = 0o777, *, dir_fd: int | None = None
) -> None:
    entry = entry_at(world, path, dir_fd)
    if entry is None:
        real(path, mode, dir_fd=dir_fd)
        return

    def make() -> None:
        real(path, mode, dir_fd=dir_fd)
        status = os.stat(path, dir_fd=dir_fd)
        directory = Directory()
        world.local.shadow.register(status, directory)
        relink(world, entry, directory)

    if not is_dead():
        call_by_name(world, "mkdir", entry.name, make, is_write=False)


def remove(world: World, real: Real, path: Any, *, dir_fd: int | None = None) -> None:
    """Removes a file, or an empty directory."""
    entry = entry_at(world, path, dir_fd)
    if entry is None:
        real(path, dir_fd=dir_fd)
        return

    def remove_and_note() -> None:
        node = node_at(world, path, dir_fd, follows=False)
        status = os.lstat(path, dir_fd=dir_fd)
        real(path, dir_fd=dir_fd)
        if isinstance(node, Directory):
            world.local.shadow.disown(status)
        if node:
            relink(world, entry, None)

    if not is_dead():
        call_by_name(world, "remove", entry.name, remove_and_note)


def rename(
    world: World,
    real: Real,
    src: Any,
    dst: Any,
    *,
    src_dir_fd: int | None = None,
    dst_dir_fd: int | None = None,
) -> None:
    rename_it = partial(real, src, dst, src_dir_fd=src_dir_fd, dst_dir_fd=dst_dir_fd)
    old, new = entry_at(world, src, src_dir_fd), entry_at(world, dst, dst_dir_fd)
    if old is None or new is None:
        if not (is_dead() and (old or new)):
            rename_it()
        return

    def rename_and_note() -> None:
        node = node_at(world, src, src_dir_fd, follows=False)
        replaced = node_at(world, dst, dst_dir_fd, follows=False)
        rename_it()
        if node is None or node is replaced:  # a symbolic link, or two names of one file
            return
        if old.parent is new.parent:
            entries = {old.name: None, new.name: node}
            world.local.shadow.relink(running_node(), old.parent, entries)
        else:
            relink(world, new, node)
            relink(world, old, None)

    if not is_dead():
        call_by_name(world, "rename", f"to {new.name}", rename_and_note)


def link(world: World, real: Real, src: Any, dst: Any, **options: Any) -> None:
    new = entry_at(world, dst, options.get("dst_dir_fd"))
    node = node_at(world, src, options.get("src_dir_fd"), follows=False)
    if new is None or node is None:
        real(src, dst, **options)
        return

    def link_and_note() -> None:
        real(src, dst, **options)
        relink(world, new, node)

    if not is_dead():
        call_by_name(world, "link", f"as {new.name}", link_and_note)


def list_names(world: World, real: Real, path: Any = ".") -> Any:
    if not _is_listed_by_a_host(world, path):
        return real(path)
    return sorted(_list(world, partial(real, path)), key=_hash_order)


def scan(world: World, real: Real, path: Any = ".") -> Any:
    if not _is_listed_by_a_host(world, path):
        return real(path)
    entries = _list(world, lambda: list(real(path)))
    return _Scan(sorted(entries, key=lambda entry: _hash_order(entry.name)))


def _is_listed_by_a_host(world: World, path: Any) -> bool:
    if not world.local.is_called_by_a_host or is_dead():
        return False
    return isinstance(node_at(world, "." if path is None else path), Directory)


def _list(world: World, action: Real) -> Any:
    return call_by_name(world, "list", "a directory", action, is_write=False)


def _hash_order(name: str | bytes) -> int:
    """A key for listings. As on ext4 it is not alphabetical, but every machine agrees on it."""
    return zlib.crc32(os.fsencode(name))


class _Scan:
    def __init__(self, entries: list[os.DirEntry[Any]]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> Iterator[os.DirEntry[Any]]:
        return self

    def __next__(self) -> os.DirEntry[Any]:
        return next(self._entries)

    def __enter__(self) -> _Scan:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())

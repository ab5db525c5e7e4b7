"""The stand-ins that open, lock and close a file."""

from __future__ import annotations

import asyncio
import fcntl
import io
import os
import stat
import weakref
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from wavetank.sim import blame
from wavetank.sim.blocking import block_on
from wavetank.sim.local import content
from wavetank.sim.local.calls import (
    Real,
    call_by_name,
    change,
    entry_at,
    node_at,
    node_of,
    relink,
)
from wavetank.sim.local.shadow import stamp
from wavetank.sim.loop import is_dead
from wavetank.sim.page_cache import Inode
from wavetank.sim.stand_ins import is_inside

if TYPE_CHECKING:
    from wavetank.sim.world import World

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_LOCK_POLL_SECONDS = 0.01
_RAW_METHODS: dict[str, Real] = {
    **dict.fromkeys(("read", "readall", "readinto"), content.read),
    "write": content.write,
    "truncate": content.truncate,
}


def open_descriptor(
    world: World, real: Real, path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None
) -> Any:
    local, is_write = world.local, bool(flags & _WRITING)
    open_it = partial(real, path, flags, mode, dir_fd=dir_fd)
    if local.root is None or (not is_write and (is_dead() or not local.is_called_by_a_host)):
        return open_it()
    if is_dead():
        return real(os.devnull, os.O_RDWR)
    entry, existing = entry_at(world, path, dir_fd), node_at(world, path, dir_fd)
    if entry is None and existing is None:
        return _open_outside(world, path, flags, open_it)
    if is_write and blame.is_housekeeping():
        local.logs.add(os.path.abspath(path))  # noqa: PTH100
        return open_it()
    name = entry.name if entry and entry.name not in ("", ".", "..") else "its directory"

    def open_and_note() -> int:
        descriptor: int = open_it()
        status = os.fstat(descriptor)
        if stat.S_ISREG(status.st_mode) and not isinstance(existing, Inode):
            inode = Inode()
            local.shadow.register(status, inode)
            stamp(world, descriptor)
            if entry and existing is None:  # or else it is a file with no name, from O_TMPFILE
                relink(world, entry, inode)
        elif isinstance(existing, Inode) and flags & os.O_TRUNC and existing.content:
            change(world, existing, 0, None)
        local.handles.add(descriptor, status, name)
        return descriptor

    changes = bool(flags & os.O_TRUNC or (flags & os.O_CREAT and existing is None))
    target = name
    if flags & os.O_TRUNC and isinstance(existing, Inode) and existing.content:
        target = f"and empty {name}"
    return call_by_name(world, "open", target, open_and_note, changes)


def _open_outside(world: World, path: Any, flags: int, open_it: Real) -> int:
    descriptor: int = open_it()
    status = os.fstat(descriptor)
    world.local.shadow.disown(status)
    is_a_store = stat.S_ISREG(status.st_mode) and not blame.is_housekeeping()
    if is_a_store and world.local.is_called_by_a_host:
        reads, writes = not flags & os.O_WRONLY, bool(flags & _WRITING)
        world.local.outside.note_opened(os.fsdecode(path), status.st_size, reads, writes)
    return descriptor


def open_file(
    world: World,
    real: Real,
    file: Any,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    closefd: bool = True,
    opener: Callable[[Any, int], int] | None = None,
) -> Any:
    """The real file object, with the methods of its lowest layer replaced."""
    opened = real(file, mode, buffering, encoding, errors, newline, closefd, opener or _opener)
    buffered = getattr(opened, "buffer", opened)
    raw: Any = getattr(buffered, "raw", buffered)
    if isinstance(node_of(world, raw), Inode):
        if closefd:
            world.local.handles.hand_to(raw)
        for name, simulated in _RAW_METHODS.items():
            # A weak reference, or a file that nobody closes would stay open in a cycle.
            setattr(raw, name, partial(_on_raw, world, weakref.ref(raw), name, simulated))
    return opened


def _opener(path: Any, flags: int) -> int:
    return os.open(path, flags, 0o666)


def _on_raw(world: World, reference: Any, name: str, simulated: Real, *arguments: Any) -> Any:
    raw = reference()
    method = partial(getattr(io.FileIO, name), raw)
    if raw.closed or not is_inside(world):
        return method(*arguments)
    return simulated(world, lambda _, *given: method(*given), raw.fileno(), *arguments)


def close(world: World, real: Real, fd: int) -> None:
    world.local.handles.forget(fd)
    real(fd)


def lock(world: World, real: Real, fd: Any, operation: int) -> None:
    """Polls `flock` in simulated time, since a real wait would keep the holder from running."""
    if operation & (fcntl.LOCK_NB | fcntl.LOCK_UN) or node_of(world, fd) is None:
        real(fd, operation)
        return
    while True:
        try:
            real(fd, operation | fcntl.LOCK_NB)
            return
        except BlockingIOError:
            block_on(asyncio.sleep(_LOCK_POLL_SECONDS))

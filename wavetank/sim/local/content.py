"""The stand-ins that read, write and sync the content of a file."""

from __future__ import annotations

import errno
import fcntl
import os
from functools import partial
from typing import TYPE_CHECKING, Any

from wavetank.sim.faults import EIO, ENOSPC, FAILED_FSYNC, SLOW_STORAGE, Fault
from wavetank.sim.local.calls import (
    Real,
    change,
    fail,
    name_of,
    node_at,
    node_of,
)
from wavetank.sim.local.shadow import Node, stamp
from wavetank.sim.loop import is_dead
from wavetank.sim.page_cache import Inode

if TYPE_CHECKING:
    from wavetank.sim.world import World

# Reads and writes of the page cache are never slow, and a buffered file holds a real lock in them.
_READ, _WRITE = (EIO,), (EIO, ENOSPC)
_FSYNC = (SLOW_STORAGE, FAILED_FSYNC)


def read(world: World, real: Real, fd: int, *arguments: Any) -> Any:
    if is_dead() or not isinstance(node_of(world, fd), Inode):
        return real(fd, *arguments)
    name, action = name_of(world, fd), partial(real, fd, *arguments)
    return world.local.call("read", name, action, _READ, partial(fail, name), is_write=False)


def write(world: World, real: Real, fd: int, data: Any, *position: int) -> Any:
    """`os.write`, and with a position, `os.pwrite`."""
    local, inode = world.local, node_of(world, fd)
    if not isinstance(inode, Inode):
        return real(fd, data, *position)
    name, whole = name_of(world, fd), bytes(memoryview(data))
    if is_dead():
        return len(whole)
    if fault := local.full.pop(inode, None):
        fail(name, fault)
    flags = fcntl.fcntl(fd, fcntl.F_GETFL)

    def put(part: bytes) -> int:
        count: int = real(fd, part, *position)
        if flags & os.O_APPEND:
            offset = os.fstat(fd).st_size - count
        else:
            offset = position[0] if position else os.lseek(fd, 0, os.SEEK_CUR) - count
        if count:
            change(world, inode, offset, part[:count])
            stamp(world, fd)
        return count

    def put_what_fits(fault: Fault) -> int:
        """As the kernel does, it answers with a short count, and fails the next write."""
        fitting = whole[: len(whole) * fault.amount // 100]
        if fault.kind != ENOSPC.name or not fitting:
            fail(name, fault)
        local.full[inode] = fault
        return put(fitting)

    count = local.call("write", name, partial(put, whole), _WRITE, put_what_fits, data=whole)
    if flags & (os.O_SYNC | os.O_DSYNC):
        os.fsync(fd)
    return count


def write_buffers(world: World, real: Real, fd: int, buffers: Any, *position: int) -> Any:
    """`os.writev` and `os.pwritev`."""
    if node_of(world, fd) is None:
        return real(fd, buffers, *position)
    if position:
        return os.pwrite(fd, b"".join(buffers), position[0])
    return os.write(fd, b"".join(buffers))


def send_file(world: World, real: Real, out_fd: int, *arguments: Any, **options: Any) -> Any:
    """`shutil` tries this first, and copies by reads and writes where a file system lacks it."""
    if node_of(world, out_fd) is None:
        return real(out_fd, *arguments, **options)
    raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))


def truncate(world: World, real: Real, file: Any, *length: int | None) -> Any:
    """Truncates a descriptor or a path. A file object's own method needs no length."""
    is_open = isinstance(file, int)
    inode = node_of(world, file) if is_open else node_at(world, file)
    if not isinstance(inode, Inode):
        return real(file, *length)
    if is_dead():
        return None

    def cut() -> Any:
        result = real(file, *length)
        change(world, inode, os.stat(file).st_size, None)  # noqa: PTH116
        return result

    name = name_of(world, file) if is_open else os.path.basename(os.fsdecode(file))  # noqa: PTH119
    return world.local.call("truncate", name, cut, _READ, partial(fail, name))


def sync(world: World, real: Real, fd: Any) -> None:
    """Syncs in the shadow alone. The real call is slow, and the real disk never loses power."""
    if is_dead() and world.local.is_called_by_a_host:
        return
    node = node_of(world, fd)
    if node is None:
        real(fd)
        return
    name = name_of(world, fd)

    def forget_the_pages(fault: Fault) -> None:
        if isinstance(node, Inode):
            node.fail_to_sync()
        fail(name, fault)

    action = partial(_sync_now, world, node)
    world.local.call("fsync", name, action, _FSYNC, forget_the_pages, isinstance(node, Inode))


def _sync_now(world: World, node: Node) -> None:
    node.sync(world.now_us)


def sync_everything(world: World, real: Real) -> None:
    if not is_dead():
        world.local.shadow.sync_all()

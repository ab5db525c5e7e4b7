"""What the functions of `os`, and `open`, do in a run.

`pathlib`, `shutil`, `tempfile` and aiofiles are built on these. Each function here gets the world
and the real function, and then the caller's arguments.
"""

from __future__ import annotations

import asyncio
import errno
import fcntl
import io
import os
import stat
import sys
import weakref
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from wavetank.sim import blame
from wavetank.sim.blocking import block_on
from wavetank.sim.faults import EIO, ENOSPC, FAILED_FSYNC, SLOW_STORAGE, Fault
from wavetank.sim.local.shadow import Node, stamp
from wavetank.sim.loop import is_dead, running_node
from wavetank.sim.page_cache import Directory, Inode
from wavetank.sim.stand_ins import is_inside, outside_the_run

if TYPE_CHECKING:
    from wavetank.sim.world import World

Real = Callable[..., Any]

_BY_NAME = (SLOW_STORAGE, EIO)
# Reads and writes of the page cache are never slow, and a buffered file holds a real lock in them.
_READ, _WRITE = (EIO,), (EIO, ENOSPC)
_FSYNC = (SLOW_STORAGE, FAILED_FSYNC)

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_LOCK_POLL_SECONDS = 0.01


class _Entry(NamedTuple):
    """A name in a directory of the run."""

    parent: Directory
    name: str


def _entry(world: World, path: Any, dir_fd: int | None = None) -> _Entry | None:
    """None for a path that is outside the run's directory, or that the real call will refuse."""
    if world.local.root is None or not isinstance(path, str | bytes | os.PathLike):
        return None
    folder, name = os.path.split(os.fsdecode(path).rstrip("/"))
    try:
        with outside_the_run():
            parent = world.local.shadow.find(os.stat(folder or ".", dir_fd=dir_fd))
    except (OSError, ValueError):
        return None
    return _Entry(parent, name) if isinstance(parent, Directory) else None


def _node_at(
    world: World, path: Any, dir_fd: int | None = None, follows: bool = True
) -> Node | None:
    if world.local.root is None:
        return None
    try:
        status = os.stat(path, dir_fd=dir_fd, follow_symlinks=follows)
    except (OSError, ValueError, TypeError):
        return None
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
        return None
    with outside_the_run():
        return world.local.shadow.find(status)


def _opened(world: World, descriptor: Any) -> Node | None:
    if not world.local.handles.names:
        return None
    try:
        return world.local.shadow.known(os.fstat(_number_of(descriptor)))
    except (OSError, TypeError):
        return None


def _number_of(file: Any) -> int:
    number: int = file.fileno() if hasattr(file, "fileno") else file
    return number


def _name_of(world: World, descriptor: Any) -> str:
    return world.local.handles.names.get(_number_of(descriptor), "a file")


def _fail(name: str, fault: Fault) -> NoReturn:
    code = errno.ENOSPC if fault.kind == ENOSPC.name else errno.EIO
    raise OSError(code, os.strerror(code), name)


def _by_name(world: World, verb: str, name: str, action: Real, is_write: bool = True) -> Any:
    return world.local.call(verb, name, action, _BY_NAME, partial(_fail, name), is_write)


def _relink(world: World, entry: _Entry, node: Node | None) -> None:
    world.local.shadow.relink(running_node(), entry.parent, {entry.name: node})


def _change(world: World, inode: Inode, offset: int, data: bytes | None) -> None:
    world.local.shadow.change(running_node(), inode, offset, data)
    world.local.has_written_files |= world.local.is_called_by_a_host


# Opening and closing.


def open_descriptor(
    world: World, real: Real, path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None
) -> Any:
    local, is_write = world.local, bool(flags & _WRITING)
    open_it = partial(real, path, flags, mode, dir_fd=dir_fd)
    if local.root is None or (not is_write and (is_dead() or not local.is_called_by_a_host)):
        return open_it()
    if is_dead():
        return real(os.devnull, os.O_RDWR)
    entry, existing = _entry(world, path, dir_fd), _node_at(world, path, dir_fd)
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
            local.shadow.register(status, inode := Inode())
            stamp(world, descriptor)
            if entry and existing is None:  # or else it is a file with no name, from O_TMPFILE
                _relink(world, entry, inode)
        elif isinstance(existing, Inode) and flags & os.O_TRUNC and existing.content:
            _change(world, existing, 0, None)
        local.handles.add(descriptor, status, name)
        return descriptor

    changes = bool(flags & os.O_TRUNC or (flags & os.O_CREAT and existing is None))
    return _by_name(world, "open", name, open_and_note, changes)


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
    if isinstance(_opened(world, raw), Inode):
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
    """`flock`. The real one would wait for a holder that cannot run meanwhile."""
    if operation & (fcntl.LOCK_NB | fcntl.LOCK_UN) or _opened(world, fd) is None:
        real(fd, operation)
        return
    while True:
        try:
            real(fd, operation | fcntl.LOCK_NB)
            return
        except BlockingIOError:
            block_on(asyncio.sleep(_LOCK_POLL_SECONDS))


# Content.


def read(world: World, real: Real, fd: int, *arguments: Any) -> Any:
    if is_dead() or not isinstance(_opened(world, fd), Inode):
        return real(fd, *arguments)
    name, action = _name_of(world, fd), partial(real, fd, *arguments)
    return world.local.call("read", name, action, _READ, partial(_fail, name), is_write=False)


def write(world: World, real: Real, fd: int, data: Any, *position: int) -> Any:
    """`os.write`, and with a position, `os.pwrite`."""
    local, inode = world.local, _opened(world, fd)
    if not isinstance(inode, Inode):
        return real(fd, data, *position)
    name, whole = _name_of(world, fd), bytes(memoryview(data))
    if is_dead():
        return len(whole)
    if fault := local.full.pop(inode, None):
        _fail(name, fault)
    flags = fcntl.fcntl(fd, fcntl.F_GETFL)

    def put(part: bytes) -> int:
        count: int = real(fd, part, *position)
        if flags & os.O_APPEND:
            offset = os.fstat(fd).st_size - count
        else:
            offset = position[0] if position else os.lseek(fd, 0, os.SEEK_CUR) - count
        if count:
            _change(world, inode, offset, part[:count])
            stamp(world, fd)
        return count

    def put_what_fits(fault: Fault) -> int:
        """As the kernel does, it answers with a short count, and fails the next write."""
        fitting = whole[: len(whole) * fault.amount // 100]
        if fault.kind != ENOSPC.name or not fitting:
            _fail(name, fault)
        local.full[inode] = fault
        return put(fitting)

    count = local.call("write", name, partial(put, whole), _WRITE, put_what_fits)
    if flags & (os.O_SYNC | os.O_DSYNC):
        os.fsync(fd)
    return count


def write_buffers(world: World, real: Real, fd: int, buffers: Any, *position: int) -> Any:
    """`os.writev` and `os.pwritev`."""
    if _opened(world, fd) is None:
        return real(fd, buffers, *position)
    if position:
        return os.pwrite(fd, b"".join(buffers), position[0])
    return os.write(fd, b"".join(buffers))


def send_file(world: World, real: Real, out_fd: int, *arguments: Any, **options: Any) -> Any:
    """`shutil` tries this first, and copies by reads and writes where a file system lacks it."""
    if _opened(world, out_fd) is None:
        return real(out_fd, *arguments, **options)
    raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))


def truncate(world: World, real: Real, file: Any, *length: int | None) -> Any:
    """Of a descriptor or a path. A file object's own method needs no length."""
    is_open = isinstance(file, int)
    inode = _opened(world, file) if is_open else _node_at(world, file)
    if not isinstance(inode, Inode):
        return real(file, *length)
    if is_dead():
        return None

    def cut() -> Any:
        result = real(file, *length)
        _change(world, inode, os.stat(file).st_size, None)  # noqa: PTH116
        return result

    name = _name_of(world, file) if is_open else os.path.basename(os.fsdecode(file))  # noqa: PTH119
    return world.local.call("truncate", name, cut, _READ, partial(_fail, name))


def sync(world: World, real: Real, fd: Any) -> None:
    """The real call is left out: it is slow, and the real disk never loses power."""
    if is_dead() and world.local.is_called_by_a_host:
        return
    node = _opened(world, fd)
    if node is None:
        real(fd)
        return
    name = _name_of(world, fd)

    def forget_the_pages(fault: Fault) -> None:
        if isinstance(node, Inode):  # as on Linux: they stay readable, and count as clean
            node.dirty.clear()
        _fail(name, fault)

    action = partial(_sync_now, world, node)
    world.local.call("fsync", name, action, _FSYNC, forget_the_pages, isinstance(node, Inode))


def _sync_now(world: World, node: Node) -> None:
    node.sync(world.now_us)


def sync_everything(world: World, real: Real) -> None:
    if not is_dead():
        world.local.shadow.sync_all()


_RAW_METHODS: dict[str, Real] = {
    **dict.fromkeys(("read", "readall", "readinto"), read),
    "write": write,
    "truncate": truncate,
}


# Names.


def make_directory(
    world: World, real: Real, path: Any, mode: int = 0o777, *, dir_fd: int | None = None
) -> None:
    entry = _entry(world, path, dir_fd)
    if entry is None:
        real(path, mode, dir_fd=dir_fd)
        return

    def make() -> None:
        real(path, mode, dir_fd=dir_fd)
        status = os.stat(path, dir_fd=dir_fd)
        world.local.shadow.register(status, directory := Directory())
        _relink(world, entry, directory)

    if not is_dead():
        _by_name(world, "mkdir", entry.name, make, is_write=False)


def remove(world: World, real: Real, path: Any, *, dir_fd: int | None = None) -> None:
    """Of a file, or of an empty directory."""
    entry = _entry(world, path, dir_fd)
    if entry is None:
        real(path, dir_fd=dir_fd)
        return

    def remove_and_note() -> None:
        node = _node_at(world, path, dir_fd, follows=False)
        status = os.lstat(path, dir_fd=dir_fd)
        real(path, dir_fd=dir_fd)
        if isinstance(node, Directory):
            world.local.shadow.disown(status)
        if node:
            _relink(world, entry, None)

    if not is_dead():
        _by_name(world, "remove", entry.name, remove_and_note)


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
    old, new = _entry(world, src, src_dir_fd), _entry(world, dst, dst_dir_fd)
    if old is None or new is None:
        if not (is_dead() and (old or new)):
            rename_it()
        return

    def rename_and_note() -> None:
        node = _node_at(world, src, src_dir_fd, follows=False)
        replaced = _node_at(world, dst, dst_dir_fd, follows=False)
        rename_it()
        if node is None or node is replaced:  # a symbolic link, or two names of one file
            return
        if old.parent is new.parent:
            entries = {old.name: None, new.name: node}
            world.local.shadow.relink(running_node(), old.parent, entries)
        else:
            _relink(world, new, node)
            _relink(world, old, None)

    if not is_dead():
        _by_name(world, "rename", f"to {new.name}", rename_and_note)


def link(world: World, real: Real, src: Any, dst: Any, **options: Any) -> None:
    new = _entry(world, dst, options.get("dst_dir_fd"))
    node = _node_at(world, src, options.get("src_dir_fd"), follows=False)
    if new is None or node is None:
        real(src, dst, **options)
        return

    def link_and_note() -> None:
        real(src, dst, **options)
        _relink(world, new, node)

    if not is_dead():
        _by_name(world, "link", f"as {new.name}", link_and_note)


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
    return isinstance(_node_at(world, "." if path is None else path), Directory)


def _list(world: World, action: Real) -> Any:
    return _by_name(world, "list", "a directory", action, is_write=False)


def _hash_order(name: str | bytes) -> int:
    """Like ext4's order it is not that of the names, but it is the same on every machine."""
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


def process_id(world: World, real: Real) -> Any:
    """Code puts it in the names of its temporary files, and a run must not depend on it."""
    if not blame.is_under_test(sys._getframe(2).f_code.co_filename):
        return real()
    return 1_000 + len(world.loops)

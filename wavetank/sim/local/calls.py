"""What the stand-ins for file functions share: finding a path in the shadow, and noting a change.

`pathlib`, `shutil`, `tempfile` and aiofiles are built on `open` and the functions of `os`. The
stand-in for each gets the world and the real function, and then the caller's arguments.
"""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from wavetank.sim.faults import EIO, ENOSPC, SLOW_STORAGE, Fault
from wavetank.sim.local.shadow import Node
from wavetank.sim.loop import running_node
from wavetank.sim.page_cache import Directory, Inode
from wavetank.sim.stand_ins import outside_the_run

if TYPE_CHECKING:
    from wavetank.sim.world import World

Real = Callable[..., Any]

_BY_NAME = (SLOW_STORAGE, EIO)


class Entry(NamedTuple):
    """A name in a directory of the run."""

    parent: Directory
    name: str


def entry_at(world: World, path: Any, dir_fd: int | None = None) -> Entry | None:
    """The directory and name of a path. None if it is outside the run's, or is no valid path."""
    if world.local.root is None or not isinstance(path, str | bytes | os.PathLike):
        return None
    folder, name = os.path.split(os.fsdecode(path).rstrip("/"))
    try:
        with outside_the_run():
            parent = world.local.shadow.find(os.stat(folder or ".", dir_fd=dir_fd))
    except (OSError, ValueError):
        return None
    return Entry(parent, name) if isinstance(parent, Directory) else None


def node_at(
    world: World, path: Any, dir_fd: int | None = None, follows: bool = True
) -> Node | None:
    """The shadow's file or directory at a path, if it is in the run's directory."""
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


def node_of(world: World, descriptor: Any) -> Node | None:
    """The shadow's file or directory behind a descriptor or a file object, if it has one."""
    if not world.local.handles.names:
        return None
    try:
        return world.local.shadow.known(os.fstat(_number_of(descriptor)))
    except (OSError, TypeError):
        return None


def _number_of(file: Any) -> int:
    number: int = file.fileno() if hasattr(file, "fileno") else file
    return number


def name_of(world: World, descriptor: Any) -> str:
    return world.local.handles.names.get(_number_of(descriptor), "a file")


def fail(name: str, fault: Fault) -> NoReturn:
    code = errno.ENOSPC if fault.kind == ENOSPC.name else errno.EIO
    raise OSError(code, os.strerror(code), name)


def call_by_name(world: World, verb: str, name: str, action: Real, is_write: bool = True) -> Any:
    return world.local.call(verb, name, action, _BY_NAME, partial(fail, name), is_write)


def relink(world: World, entry: Entry, node: Node | None) -> None:
    world.local.shadow.relink(running_node(), entry.parent, {entry.name: node})


def change(world: World, inode: Inode, offset: int, data: bytes | None) -> None:
    world.local.shadow.change(running_node(), inode, offset, data)
    world.local.has_written_files |= world.local.is_called_by_a_host

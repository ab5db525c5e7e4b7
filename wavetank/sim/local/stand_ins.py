"""Which functions of the standard library are replaced, so that ordinary storage meets faults."""

from __future__ import annotations

import builtins
import fcntl
import io
import os
import random
import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from wavetank.sim import threads
from wavetank.sim.local import files, sqlite
from wavetank.sim.stand_ins import StandIn

if TYPE_CHECKING:
    from wavetank.sim.world import World


def _temporary_directory(world: World, real: Callable[[], str]) -> str:
    return world.local.temporary_directory() if world.local.is_called_by_a_host else real()


def _temporary_names(world: World, real: Callable[[], Iterator[str]]) -> Iterator[str]:
    """From the run's own numbers, since the name of a file is part of a trace."""
    if not world.local.is_called_by_a_host:
        return real()
    return iter(lambda: random.randbytes(4).hex(), None)


_Table = list[tuple[tuple[Any, ...], tuple[str, ...], Callable[..., Any]]]

_OF_STORAGE: _Table = [
    ((builtins, io), ("open",), files.open_file),
    ((os,), ("open",), files.open_descriptor),
    ((os,), ("close",), files.close),
    ((os,), ("read", "pread"), files.read),
    ((os,), ("write", "pwrite"), files.write),
    ((os,), ("writev", "pwritev"), files.write_buffers),
    ((os,), ("sendfile",), files.send_file),
    ((os,), ("truncate", "ftruncate"), files.truncate),
    ((os,), ("fsync", "fdatasync"), files.sync),
    ((os,), ("sync",), files.sync_everything),
    ((os,), ("mkdir",), files.make_directory),
    ((os,), ("remove", "unlink", "rmdir"), files.remove),
    ((os,), ("rename", "replace"), files.rename),
    ((os,), ("link",), files.link),
    ((os,), ("listdir",), files.list_names),
    ((os,), ("scandir",), files.scan),
    ((fcntl,), ("flock",), files.lock),
    ((sqlite3, sqlite3.dbapi2), ("connect",), sqlite.connect),
]
_OF_WHAT_GOES_WITH_IT: _Table = [
    ((os,), ("getpid",), files.process_id),
    ((tempfile,), ("_gettempdir",), _temporary_directory),
    ((tempfile,), ("_get_candidate_names",), _temporary_names),
    ((threading,), ("Lock", "RLock", "local"), threads.for_code_under_test),
]


def _patches_of(table: _Table) -> list[tuple[Any, str, Any]]:
    return [
        (owner, name, StandIn(getattr(owner, name), simulated))
        for owners, names, simulated in table
        for owner in owners
        for name in names
        if hasattr(owner, name)  # macOS has no fdatasync
    ]


PATCHES = _patches_of(_OF_STORAGE) + _patches_of(_OF_WHAT_GOES_WITH_IT)
# Not those of `tempfile`, which only it calls.
ALIASED = [stand_in for owner, _, stand_in in PATCHES if owner is not tempfile]

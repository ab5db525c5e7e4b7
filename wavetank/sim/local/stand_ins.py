"""Which functions of the standard library are replaced, so that ordinary storage meets faults."""

from __future__ import annotations

import builtins
import fcntl
import io
import os
import random
import sqlite3
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from wavetank.sim import blame, threads
from wavetank.sim.local import content, names, opening, sqlite
from wavetank.sim.stand_ins import StandIn

if TYPE_CHECKING:
    from wavetank.sim.world import World


def _temporary_directory(world: World, real: Callable[[], str]) -> str:
    return world.local.temporary_directory() if world.local.is_called_by_a_host else real()


def _temporary_names(world: World, real: Callable[[], Iterator[str]]) -> Iterator[str]:
    """Draws the names from the run's own numbers, since a file's name is part of a trace."""
    if not world.local.is_called_by_a_host:
        return real()
    return iter(lambda: random.randbytes(4).hex(), None)


def _process_id(world: World, real: Callable[[], int]) -> int:
    """A repeatable id for the code under test, which may put it in the name of a file."""
    if not blame.is_under_test(sys._getframe(2).f_code.co_filename):
        return real()
    return 1_000 + len(world.loops)


_Table = list[tuple[tuple[Any, ...], tuple[str, ...], Callable[..., Any]]]

_OF_STORAGE: _Table = [
    ((builtins, io), ("open",), opening.open_file),
    ((os,), ("open",), opening.open_descriptor),
    ((os,), ("close",), opening.close),
    ((os,), ("read", "pread"), content.read),
    ((os,), ("write", "pwrite"), content.write),
    ((os,), ("writev", "pwritev"), content.write_buffers),
    ((os,), ("sendfile",), content.send_file),
    ((os,), ("truncate", "ftruncate"), content.truncate),
    ((os,), ("fsync", "fdatasync"), content.sync),
    ((os,), ("sync",), content.sync_everything),
    ((os,), ("mkdir",), names.make_directory),
    ((os,), ("remove", "unlink", "rmdir"), names.remove),
    ((os,), ("rename", "replace"), names.rename),
    ((os,), ("link",), names.link),
    ((os,), ("listdir",), names.list_names),
    ((os,), ("scandir",), names.scan),
    ((fcntl,), ("flock",), opening.lock),
    ((sqlite3, sqlite3.dbapi2), ("connect",), sqlite.connect),
]
_OF_WHAT_GOES_WITH_IT: _Table = [
    ((os,), ("getpid",), _process_id),
    ((tempfile,), ("_gettempdir",), _temporary_directory),
    ((tempfile,), ("_get_candidate_names",), _temporary_names),
    ((threading,), ("Lock", "RLock", "local"), threads.for_code_under_test),
]


def _patches_of(table: _Table) -> list[tuple[Any, str, Any]]:
    patches = []
    for owners, functions, simulated in table:
        for owner in owners:
            for name in functions:
                if hasattr(owner, name):  # macOS has no fdatasync
                    patches.append((owner, name, StandIn(getattr(owner, name), simulated)))
    return patches


PATCHES = _patches_of(_OF_STORAGE) + _patches_of(_OF_WHAT_GOES_WITH_IT)
# Not those of `tempfile`, which only it calls.
ALIASED = [stand_in for owner, _, stand_in in PATCHES if owner is not tempfile]

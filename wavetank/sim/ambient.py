"""Making the standard library's clocks and randomness part of a run, and keeping the world out.

During a run, these are replaced by stand-ins that follow the simulated clock and the seed. What
cannot be simulated, such as a real socket, is refused.
"""

from __future__ import annotations

import asyncio
import contextlib
import importlib
import logging
import os
import random
import socket
import subprocess
import sys
import threading
import time
import traceback
import zlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import anyio.to_thread

from wavetank.sim import httpx_bridge, watchdog
from wavetank.sim.blame import Unsupported
from wavetank.sim.clock import SECOND
from wavetank.sim.local import aiosqlite_thread
from wavetank.sim.local import stand_ins as local_stand_ins
from wavetank.sim.loop import Loop, is_dead, running_node
from wavetank.sim.stand_ins import in_a_run, inside, outside_the_run, rebind_aliases
from wavetank.sim.watchdog import refuse

if TYPE_CHECKING:
    from wavetank.sim.world import World

__all__ = ["Unsupported", "ambient", "outside_the_run", "patched", "refuse"]


def _refusing(what: str) -> Callable[..., NoReturn]:
    return lambda world, *_, **__: refuse(world, what)


_real_seed = random.Random.seed


def _seed(world: World, self: random.Random, a: Any = None, version: int = 2) -> None:
    _real_seed(self, random.getrandbits(64) if a is None else a, version)


_seeds: list[int] = []  # the run's, and then one for each import that is under way


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """The global generators of `random` and numpy follow the seed, and then go on as before."""
    numpy = _numpy_random()
    state, numpy_state = random.getstate(), numpy and numpy.get_state()
    random.seed(seed)
    _seeds.append(seed)
    _seed_numpy()
    try:
        yield
    finally:
        _seeds.pop()
        random.setstate(state)
        if numpy:
            numpy.set_state(numpy_state)
        elif _seeds:
            _seed_numpy()  # it may be new, and must start where it would have with the run


def _numpy_random() -> Any:
    module = sys.modules.get("numpy.random")
    return module if hasattr(module, "set_state") else None


def _seed_numpy() -> None:
    if numpy := _numpy_random():
        numpy.seed(divmod(_seeds[-1] % 2**64, 2**32))


# Every import of a module that is not yet loaded goes through this function.
_bootstrap: Any = vars(importlib)["_bootstrap"]
_real_import = _bootstrap._find_and_load


def _import(world: World, name: str, *arguments: Any) -> Any:
    """Imports a module, with random numbers that are seeded by its name.

    Only the first run of a process imports it, so the import must not use up the run's numbers.
    """
    with _seeded(zlib.crc32(name.encode())):
        is_new = name not in sys.modules
        module = _real_import(name, *arguments)
    if is_new:
        world.memories.note_import(running_node(), name)
    return module


def _to_thread(world: World, function: Callable[..., Any], *arguments: Any, **_: Any) -> Any:
    """Starlette and FastAPI run each plain `def` handler through anyio's own threads."""
    return asyncio.to_thread(function, *arguments)


_OTHER_HTTP_CLIENTS = ("requests", "aiohttp", "urllib3", "urllib.request", "http.client")


def _refuse_socket(world: World, *_: Any, **__: Any) -> NoReturn:
    modules = [f"{frame.f_globals.get('__name__')}." for frame, _ in traceback.walk_stack(None)]
    for client in _OTHER_HTTP_CLIENTS:
        if any(module.startswith(f"{client}.") for module in modules):
            refuse(world, f"opens a real socket through {client} (only httpx is simulated)")
    refuse(world, "opens a real socket")


_real_log = logging.Logger.handle


def _log(world: World, logger: logging.Logger, record: logging.LogRecord) -> None:
    """A library that is being unwound would tell of errors that no real crash gives it."""
    if not is_dead():
        _real_log(logger, record)


def _start_thread(world: World, thread: threading.Thread) -> None:
    if not aiosqlite_thread.take_over(sys._getframe(2)):
        refuse(world, "starts a real thread")


_SIMULATED: list[tuple[Any, tuple[str, ...], Callable[..., Any]]] = [
    (time, ("monotonic", "perf_counter"), lambda world: world.clock.now_us / SECOND),
    (time, ("monotonic_ns", "perf_counter_ns"), lambda world: world.clock.now_us * 1000),
    (time, ("sleep",), lambda world, seconds: None),
    (os, ("urandom",), lambda world, size: random.randbytes(size)),
    (os, ("getrandom",), lambda world, size, flags=0: random.randbytes(size)),
    (random, ("_urandom",), lambda world, size: random.randbytes(size)),
    (random.Random, ("seed",), _seed),
    (_bootstrap, ("_find_and_load",), _import),
    (logging.Logger, ("handle",), _log),
    (anyio.to_thread, ("run_sync",), _to_thread),
    (socket.socket, ("__init__",), _refuse_socket),
    (socket, ("getaddrinfo",), _refuse_socket),
    (
        Loop,
        ("getaddrinfo", "create_connection", "create_server", "create_unix_connection"),
        _refuse_socket,
    ),
    (threading.Thread, ("start",), _start_thread),
    (subprocess.Popen, ("_execute_child",), _refusing("starts a real process")),
    (Loop, ("subprocess_exec", "subprocess_shell"), _refusing("starts a real process")),
    *httpx_bridge.replacements(),
]
_PATCHES = [
    (owner, name, in_a_run(getattr(owner, name), simulated))
    for owner, names, simulated in _SIMULATED
    for name in names
    if hasattr(owner, name)  # only Linux has os.getrandom
]
_PATCHES += local_stand_ins.PATCHES


@contextlib.contextmanager
def patched() -> Iterator[None]:
    """Outside a run this changes nothing, but what `from time import …` binds now follows runs."""
    before = [getattr(owner, name) for owner, name, _ in _PATCHES]
    for owner, name, dispatch in _PATCHES:
        setattr(owner, name, dispatch)
    try:
        yield
    finally:
        for (owner, name, _), function in zip(_PATCHES, before, strict=True):
            setattr(owner, name, function)


@contextlib.contextmanager
def ambient(world: World, seed: int) -> Iterator[None]:
    import time_machine  # it imports pytest, which a command that only directs runs can spare

    rebind_aliases(local_stand_ins.ALIASED)
    with (
        _seeded(seed),
        patched(),
        watchdog.watching_a_run(world, running_node),
        time_machine.travel(0, tick=False) as traveller,
    ):
        traveller.time_ns = lambda: world.processes[running_node()].wall_time_ns()  # type: ignore[method-assign]
        with inside(world):
            yield

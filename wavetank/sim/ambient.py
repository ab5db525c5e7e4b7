"""Making the standard library's clocks and randomness part of a run, and keeping the world out."""

from __future__ import annotations

import contextlib
import os
import random
import signal
import socket
import subprocess
import sys
import sysconfig
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any, NoReturn

import time_machine

from wavetank.sim.clock import SECOND
from wavetank.sim.loop import Loop, running_node

if TYPE_CHECKING:
    from wavetank.sim.world import World

# In CPU time, so that a busy machine cannot set it off.
BLOCKING_SECONDS = 4.0

_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_HARNESS = str(Path(__file__).parents[1])

_current: tuple[World, int] | None = None  # and the thread that runs it


class Unsupported(BaseException):
    """The code under test used something that the simulator lacks.

    It is no `Exception`, so that the code's own error handling does not hide it.
    """


def refuse(world: World, what: str, frame: FrameType | None = None) -> NoReturn:
    """Ends the run, naming the innermost line that is not a library's, if there is one."""
    stack = traceback.extract_stack(frame or sys._getframe(1))
    entered = max((i for i, each in enumerate(stack) if each.name == "_step_until"), default=0)
    lines = [each for each in stack[entered:] if not each.filename.startswith(_HARNESS + os.sep)]
    installed = [each for each in lines if "site-packages" in each.filename]
    own = [
        e
        for e in lines
        if e not in installed and not e.filename.startswith((_STANDARD_LIBRARY, "<"))
    ]
    line = (own or installed or stack)[-1]
    world.abort(error := Unsupported(f"{line.filename}:{line.lineno} {what}: {line.line}"))
    raise error


def _in_a_run(real: Callable[..., Any], simulated: Callable[..., Any]) -> Callable[..., Any]:
    def dispatch(*arguments: Any, **options: Any) -> Any:
        if _current and _current[1] == threading.get_ident():
            return simulated(_current[0], *arguments, **options)
        return real(*arguments, **options)

    return dispatch


def _refusing(what: str) -> Callable[..., NoReturn]:
    return lambda world, *_, **__: refuse(world, what)


_real_seed = random.Random.seed


def _seed(world: World, self: random.Random, a: Any = None, version: int = 2) -> None:
    _real_seed(self, random.getrandbits(64) if a is None else a, version)


_SOCKET = _refusing("opens a real socket")
_SIMULATED: list[tuple[Any, tuple[str, ...], Callable[..., Any]]] = [
    (time, ("monotonic", "perf_counter"), lambda world: world.clock.now_us / SECOND),
    (time, ("monotonic_ns", "perf_counter_ns"), lambda world: world.clock.now_us * 1000),
    (time, ("sleep",), lambda world, seconds: None),
    (os, ("urandom",), lambda world, size: random.randbytes(size)),
    (random, ("_urandom",), lambda world, size: random.randbytes(size)),
    (random.Random, ("seed",), _seed),
    (socket.socket, ("__init__",), _SOCKET),
    (socket, ("getaddrinfo",), _SOCKET),
    (
        Loop,
        ("getaddrinfo", "create_connection", "create_server", "create_unix_connection"),
        _SOCKET,
    ),
    (threading.Thread, ("start",), _refusing("starts a real thread")),
    (subprocess.Popen, ("_execute_child",), _refusing("starts a real process")),
    (Loop, ("subprocess_exec", "subprocess_shell"), _refusing("starts a real process")),
]
_PATCHES = [
    (owner, name, _in_a_run(getattr(owner, name), simulated))
    for owner, names, simulated in _SIMULATED
    for name in names
]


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
    global _current
    state = random.getstate()
    random.seed(seed)
    with patched(), _watchdog(world), time_machine.travel(0, tick=False) as traveller:
        traveller.time_ns = lambda: world.processes[running_node()].wall_time_ns()  # type: ignore[method-assign]
        _current = world, threading.get_ident()
        try:
            yield
        finally:
            _current = None
            random.setstate(state)


@contextlib.contextmanager
def _watchdog(world: World) -> Iterator[None]:
    steps_left = None

    def look(_: int, frame: FrameType | None) -> None:
        nonlocal steps_left
        # The harness judges a whole history in one step.
        if steps_left == world.steps_left and running_node() != "harness":
            refuse(world, "blocks the event loop", frame)
        steps_left = world.steps_left

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGVTALRM, look)
    signal.setitimer(signal.ITIMER_VIRTUAL, BLOCKING_SECONDS / 2, BLOCKING_SECONDS / 2)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)

"""Ending code under test that would never end, and naming its line.

A timer looks at the process four times a second. Progress is a step of the simulator, or one more
imported module. Code is stuck when, with no progress, it has used or waited away a few seconds.
Time in which the process was ready to run and had no core is neither, so a busy machine cannot
set the watchdog off.

A loop around `asyncio.sleep` does take steps, so it is caught by counting them: see `sample`.
"""

from __future__ import annotations

import asyncio
import contextlib
import resource
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from wavetank.sim.blame import Place, Unsupported, accuse, is_under_test, raised_at

if TYPE_CHECKING:
    from wavetank.sim.world import World

F = TypeVar("F", bound=Callable[..., Any])

BLOCKING_SECONDS = 4.0
LOADING_SECONDS = 8.0  # outside a run, where an import or a factory may do real work
CHILD_SECONDS = 90.0  # for a child process, whose own watchdog knows if it has had a core
SAMPLE_EVERY = 499  # steps; a prime, so that it does not keep in time with a short loop
MOST_SLEEPS = 120_000  # in one run, which is fewer than the smallest step bound has room for

_TICK_SECONDS = 0.25
_IDLE_CPU_SECONDS = 0.0005  # less than any time slice
_DEBUGGERS = {"bdb", "pdb", "pydevd", "_pydevd_bundle", "debugpy"}
_THIS_THREAD = getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)


class _Run:
    def __init__(self, world: World, node: Callable[[], str]) -> None:
        self.world = world
        self.node = node
        self.samples = 0
        self.sleeps: Counter[Place] = Counter()


class _Watch:
    def __init__(self, on_tick: Callable[[float], None] | None) -> None:
        self.run: _Run | None = None
        self.error: Unsupported | None = None
        self.is_tracing = False
        self._on_tick = on_tick
        self._outer = set(_frames(sys._getframe(1)))
        self._progress: object = None
        self._stalled = 0.0
        self._cpu, self._waits = 0.0, 0
        self._instruction: object = None

    def inner_frames(self, frame: FrameType | None) -> list[FrameType]:
        """The stack, without the frames that began the watch, such as a test that calls us."""
        return [each for each in _frames(frame) if each not in self._outer]

    def look(self, _: int, frame: FrameType | None) -> None:
        """Runs at each tick of the timer, and raises if the code has been stuck for too long."""
        run, frames = self.run, self.inner_frames(frame)
        progress = run, run and run.world.steps_left, len(sys.modules)
        spent = self._spent(frame)
        if progress != self._progress or any(map(_is_a_debugger, frames)):
            self._progress, self._stalled = progress, 0.0
        elif any(each.f_code in _waiting for each in frames):
            self._stalled += spent * BLOCKING_SECONDS / CHILD_SECONDS
        else:
            self._stalled += spent
        if self._on_tick:
            self._on_tick(self._stalled)
        own = [each for each in frames if is_under_test(each.f_code.co_filename)]
        if self.error and own:
            self._unwind(own)
        if self._stalled < (BLOCKING_SECONDS if run else LOADING_SECONDS):
            return
        # The harness judges a whole history in one step.
        if own or (run and run.node() != "harness"):
            what = "blocks the event loop" if run else "does not return"
            self.error = Unsupported(accuse(map(_place, frames), what))
            self._stalled = 0.0
            if run:
                run.world.abort(self.error)
            raise self.error

    def _spent(self, frame: FrameType | None) -> float:
        """The seconds since the last look that the process used, or waited of its own accord."""
        cpu, waits = time.thread_time(), resource.getrusage(_THIS_THREAD).ru_nvcsw
        instruction = frame and (frame.f_code, frame.f_lasti)
        used = cpu - self._cpu
        # Some sandboxes do not count waits. There, a wait shows as standing still.
        stood_still = used < _IDLE_CPU_SECONDS and instruction == self._instruction
        waited = waits > self._waits or stood_still
        self._cpu, self._waits, self._instruction = cpu, waits, instruction
        return max(used, _TICK_SECONDS) if waited else used

    def _unwind(self, frames: list[FrameType]) -> NoReturn:
        """Raises the error again, also from the `except` block of code that caught it before."""
        error = self.error
        assert error

        def raise_at_the_next_line(_: FrameType, event: str, __: Any) -> Any:
            if event == "line":
                raise error
            return raise_at_the_next_line

        for frame in frames:
            frame.f_trace = raise_at_the_next_line
        self.is_tracing = True
        sys.settrace(lambda *_: None)
        raise error


_watch: _Watch | None = None
_waiting: set[CodeType] = set()


def waits_for_a_child(function: F) -> F:
    """Marks a function in which a long wait need not be the fault of the code under test."""
    _waiting.add(function.__code__)
    return function


@contextlib.contextmanager
def watching(on_tick: Callable[[float], None] | None = None) -> Iterator[_Watch]:
    """Raises `Unsupported` if code under test gets stuck in this block, or calls `sys.exit`.

    `on_tick` hears for how many seconds there has been no progress.
    """
    global _watch
    if _watch:
        yield _watch
        return
    _watch = watch = _Watch(on_tick)
    tracer = sys.gettrace()
    try:
        with _ticking(watch.look):
            yield watch
    except SystemExit as error:
        raise Unsupported(accuse(raised_at(error), f"exits with status {error.code!r}")) from None
    except Exception:
        if not watch.error:
            raise
    finally:
        _watch = None
        if watch.is_tracing:
            sys.settrace(tracer)
    if watch.error:  # the code swallowed it, or raised something else in its place
        raise watch.error


@contextlib.contextmanager
def watching_a_run(world: World, node: Callable[[], str]) -> Iterator[None]:
    """`node` tells which simulated process is running."""
    with watching() as watch:
        before, watch.run = watch.run, _Run(world, node)
        try:
            yield
        finally:
            watch.run = before


def stack(frame: FrameType) -> list[Place]:
    """The lines from this frame outward, as far as the start of the watch."""
    return list(map(_place, _watch.inner_frames(frame) if _watch else _frames(frame)))


def refuse(world: World, what: str) -> NoReturn:
    """Ends the run, naming the innermost line that is not a library's, if there is one."""
    error = Unsupported(accuse(stack(sys._getframe(1)), what))
    world.abort(error)
    raise error


def sample(callback: Any) -> None:
    """Sees one in `SAMPLE_EVERY` of a run's callbacks, and ends a run that only ever sleeps."""
    run = _watch.run if _watch else None
    if run is None:
        return
    run.samples += 1
    if place := _sleeping_at(getattr(callback, "__self__", None)):
        run.sleeps[place] += 1
        sleeps = run.sleeps.total()
        if sleeps * SAMPLE_EVERY > MOST_SLEEPS and sleeps > run.samples / 4:
            [(busiest, _)] = run.sleeps.most_common(1)
            run.world.abort(Unsupported(busiest.accused_of("sleeps in a loop that does not end")))


def _sleeping_at(task: object) -> Place | None:
    """The line under test from which this task called `asyncio.sleep`, if it did."""
    coroutine: Any = task.get_coro() if isinstance(task, asyncio.Task) else None
    place = None
    while frame := getattr(coroutine, "cr_frame", None):
        if frame.f_code is asyncio.sleep.__code__:
            return place
        if is_under_test(frame.f_code.co_filename):
            place = _place(frame)
        coroutine = coroutine.cr_await
    return None


@contextlib.contextmanager
def _ticking(look: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    timer, number = signal.ITIMER_REAL, signal.SIGALRM
    if signal.getitimer(timer)[0]:
        # Something like pytest-timeout has the real timer, and so it ends what waits for ever.
        timer, number = signal.ITIMER_VIRTUAL, signal.SIGVTALRM
    before = signal.signal(number, look)
    signal.setitimer(timer, _TICK_SECONDS, _TICK_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(timer, 0)
        signal.signal(number, before)


def _frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _place(frame: FrameType) -> Place:
    code = frame.f_code
    if frame.f_lineno:
        return Place(code.co_filename, frame.f_lineno)
    # The jump back to the top of a loop can have no line of its own.
    before = [line for start, _, line in code.co_lines() if line and start <= frame.f_lasti]
    return Place(code.co_filename, before[-1] if before else 0)


def _is_a_debugger(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in _DEBUGGERS

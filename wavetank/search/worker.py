"""The inside of a worker process: it calls the functions that the command sends, and answers.

The command sends a `Job`, or None to cancel the one under way. The worker answers each item with
`("value", …)`, and ends the job with `("end", None)`. Or it gives up, with `("refused", message)`
for bad input and `("raised", traceback)` for a fault in the harness, and is not used again.
"""

import contextlib
import ctypes
import faulthandler
import logging
import os
import pickle
import signal
import sys
import time
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from wavetank.errors import BadInput
from wavetank.sim import blame, watchdog
from wavetank.sim.blame import Unsupported, accuse, is_under_test, raised_at

# In the worker's own folder: all that it prints, and its stack at the moment of its death. The
# second is also touched as a sign of life.
OUTPUT_FILE, STACK_FILE = "output", "stack"

started_at = 0.0  # before it loaded any code under test

_TAIL_BYTES, _TAIL_LINES = 2_000, 20
_MOST_OUTPUT_BYTES = 1024 * 1024
_LONGEST_STALL_SECONDS = 100  # of the harness itself, which the watchdog lets be
_FATAL_SIGNALS = signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2
_PR_SET_PDEATHSIG = 1

_real_exit = os._exit
_connection: Connection
_folder: Path


class Job(NamedTuple):
    """`function(*arguments, item)`, for each item."""

    function: Callable[..., Any]
    arguments: Sequence[Any]
    items: Sequence[Any]


def is_cancelled() -> bool:
    """For a long call that has something to return early."""
    return _connection.poll()


def printed() -> str:
    """The last of what this call has printed."""
    return tail(_folder / OUTPUT_FILE)


def forget_output() -> None:
    os.truncate(_folder / OUTPUT_FILE, 0)


def tail(path: Path) -> str:
    with path.open("rb") as file:
        skipped = file.seek(max(0, path.stat().st_size - _TAIL_BYTES))
        lines = file.read(_TAIL_BYTES).decode(errors="replace").splitlines()
    is_cut = skipped or len(lines) > _TAIL_LINES
    return "\n".join(["…", *lines[-_TAIL_LINES:]] if is_cut else lines)


def main(descriptor: int, folder: str) -> NoReturn:
    global _connection, _folder, started_at
    started_at = time.time()
    blame.set_home(Path.cwd())
    _connection, _folder = Connection(descriptor), Path(folder)
    os.set_inheritable(descriptor, False)
    _capture_output()
    sys.argv = ["wavetank"]
    _prepare_for_death()
    # The SDK logs a traceback for each attempt that a fault breaks.
    logging.getLogger("restate").setLevel(logging.CRITICAL)
    template = os.getppid()  # which ends when the command does

    def on_tick(stalled_seconds: float) -> None:
        if os.getppid() != template:
            _real_exit(1)
        if stalled_seconds < _LONGEST_STALL_SECONDS:
            os.utime(_folder / STACK_FILE)
        if (_folder / OUTPUT_FILE).stat().st_size > _MOST_OUTPUT_BYTES:
            kept = printed()
            forget_output()
            (_folder / OUTPUT_FILE).write_text(f"{kept}\n", encoding="utf-8")

    with contextlib.suppress(EOFError, OSError):  # the command is gone
        while True:
            _serve(_connection.recv_bytes(), on_tick)
    _real_exit(0)  # with no wait for threads and exit handlers that the code under test left


def _serve(message: bytes, on_tick: Callable[[float], None]) -> None:
    try:
        with watchdog.watching(on_tick):
            job: Job | None = pickle.loads(message)  # which imports the function's module
        if job is None:
            return
        for item in job.items:
            forget_output()
            with watchdog.watching(on_tick):
                value = job.function(*job.arguments, item)
            _connection.send(("value", value))
            if is_cancelled():
                break
        _connection.send(("end", None))
    except (BadInput, Unsupported) as error:
        _connection.send(("refused", str(error)))
    except BaseException as error:
        stack = raised_at(error)
        if isinstance(error, Exception) and not any(is_under_test(each.file) for each in stack):
            _connection.send(("raised", traceback.format_exc()))
        else:  # a Ctrl-C at the terminal does not reach a worker, so that too is the code's doing
            _connection.send(("refused", accuse(stack, f"raises {error!r}")))


def _capture_output() -> None:
    with (_folder / OUTPUT_FILE).open("ab") as output:
        os.dup2(output.fileno(), sys.stdout.fileno())
        os.dup2(output.fileno(), sys.stderr.fileno())


def _prepare_for_death() -> None:
    """Where a death can be seen coming, it leaves the stack behind."""
    stack_file = os.open(_folder / STACK_FILE, os.O_WRONLY | os.O_APPEND)
    faulthandler.enable(stack_file, all_threads=False)
    for number in _FATAL_SIGNALS:
        faulthandler.register(number, stack_file, all_threads=False, chain=True)
    signal.signal(signal.SIGINT, signal.default_int_handler)

    def exit_with_a_stack(status: int) -> NoReturn:
        faulthandler.dump_traceback(stack_file, all_threads=False)
        _real_exit(status)

    os._exit = exit_with_a_stack
    if sys.platform == "linux":
        # This ends a worker whose command was killed, even one that is deep in a call to C.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

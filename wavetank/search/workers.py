"""Calling functions in worker processes, so that the code under test cannot harm the command.

A worker is a fresh process (see `forking.py`) with a fixed hash seed, no stdin, its output in a
file, and the watchdog over all that it does. One that is done waits for the next call; one that has
failed is replaced. A function must be at the top of a module, and its arguments and result must
pickle.
"""

import atexit
import contextlib
import functools
import io
import itertools
import os
import pickle
import re
import shutil
import signal
import socket
import sys
import tempfile
import textwrap
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, TypeVar

from wavetank.errors import BadInput
from wavetank.search import deadline, forking
from wavetank.search.worker import OUTPUT_FILE, STACK_FILE, Job, tail
from wavetank.sim import shared_work
from wavetank.sim.blame import Place, accuse

T = TypeVar("T")

MOST_HASH_SEED = 2**32 - 1

_POLL_SECONDS = 0.25
# Without a sign of life. Counted in polls, so that a suspended machine does not look like a hang.
_MOST_SILENT_POLLS = 60
_BATCHES_AHEAD = 25  # for each worker, of the first batch that is not done


class Lost(BadInput):
    """A worker died or hung. The message says how, and on which line if that is known."""


class HarnessError(Exception):
    """The harness itself raised an exception in a worker. The message is its traceback."""


def fixed_hash_seed() -> int | None:
    """This process's PYTHONHASHSEED, if that is a number."""
    text = os.environ.get("PYTHONHASHSEED", "")
    return int(text) if re.fullmatch(r"[0-9]{1,10}", text) else None


def default_hash_seed() -> int:
    return fixed_hash_seed() or 0


def call(function: Callable[..., T], *arguments: Any, hash_seed: int | None = None) -> T:
    """Returns `function(*arguments)`, as a worker computes it.

    If the code under test exits, dies, hangs or is refused, this raises `BadInput`.
    """
    [result] = spread(_apply, [function], [[arguments]], hash_seed=hash_seed)
    if isinstance(result, Lost):
        raise result
    value: T = result
    return value


def call_and_keep(keep: Callable[[T], None], function: Callable[..., T], *arguments: Any) -> None:
    """For a function that heeds `worker.is_cancelled`. The deadline or Ctrl-C cancels it."""
    worker = _take(default_hash_seed())
    batch = worker.begin(Job(_apply, [function], [arguments]))
    try:
        while worker.batch and deadline.left() > 0:
            _listen([worker])
    finally:
        worker.release()
        if batch.results and not isinstance(batch.results[0], Lost):
            keep(batch.results[0])


def spread(
    function: Callable[..., T],
    arguments: Sequence[Any],
    batches: Iterable[Sequence[Any]],
    jobs: int = 1,
    hash_seed: int | None = None,
) -> Generator[T | Lost, None, None]:
    """Yields `function(*arguments, item)` for each item of each batch, in their order.

    One worker does a whole batch. If it is lost, that costs the one item that it was on.
    """
    seed = default_hash_seed() if hash_seed is None else hash_seed
    waiting, begun = iter(batches), deque[_Batch]()
    busy: list[_Worker] = []
    try:
        while True:
            for worker in [each for each in busy if not each.batch]:
                busy.remove(worker)
                worker.release()
            room = min(jobs - len(busy), _BATCHES_AHEAD * jobs - len(begun))
            for items in itertools.islice(waiting, max(0, room)):
                busy.append(worker := _take(seed))
                begun.append(worker.begin(Job(function, arguments, items)))
            if not begun:
                return
            first = begun[0]
            if first.results:
                yield first.results.popleft()
            elif not first.left and not any(each.batch is first for each in busy):
                begun.popleft()
            elif not any(each.batch is first for each in busy):  # its worker was lost
                busy.append(worker := _take(seed))
                worker.begin(Job(function, arguments, list(first.left)), first)
            else:
                deadline.enforce()
                _listen(busy)
    finally:
        for worker in busy:
            worker.cancel()
        for worker in busy:
            worker.release()


@contextlib.contextmanager
def others_paused() -> Iterator[None]:
    """The workers that are busy now wait, so that the work that a user waits for gets a core."""
    with _lock:
        busy = [each for each in _started if each.batch]
    for worker in busy:
        worker.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for worker in busy:
            worker.send_signal(signal.SIGCONT)


def warm_up(count: int) -> None:
    """Starts workers now, so that their start is no part of a short share of time."""
    for worker in [_take(default_hash_seed()) for _ in range(count)]:
        worker.release()


def stop_all() -> None:
    with _lock:
        stopping = list(_started)
    for worker in stopping:
        worker.stop()


def start_afresh() -> None:
    """The next call loads all code anew, and makes its own probes and bundles."""
    stop_all()
    forking.stop_templates()
    _shared_folder.cache_clear()


def _apply(function: Callable[..., T], arguments: Sequence[Any]) -> T:
    return function(*arguments)


@dataclass(eq=False)
class _Batch:
    left: deque[Any]  # the items that have no result yet
    results: deque[Any] = field(default_factory=deque)


class _Worker:
    def __init__(self, hash_seed: int) -> None:
        self.setting = _setting(hash_seed)
        self.batch: _Batch | None = None
        self._folder = Path(tempfile.mkdtemp(prefix="wavetank-"))
        (self._folder / STACK_FILE).touch()
        (self._folder / OUTPUT_FILE).touch()
        ours, theirs = socket.socketpair()
        self.connection = Connection(ours.detach())
        # Its temporary files are in its folder, so that a worker that is killed leaves none.
        variables = {"TMPDIR": str(self._folder), shared_work.FOLDER_VARIABLE: _shared_folder()}
        with theirs:
            try:
                self._process = forking.fork(hash_seed, theirs, self._folder, variables)
            except BaseException:  # such as Ctrl-C, while the template does its imports
                self.connection.close()
                shutil.rmtree(self._folder, ignore_errors=True)
                raise
        self._silent_polls = self._last_sign = 0
        self._cancelled_at: float | None = None

    @property
    def is_alive(self) -> bool:
        return not self.connection.closed and self._process.poll() is None

    def send_signal(self, number: int) -> None:
        self._process.send_signal(number)

    def begin(self, job: Job, batch: _Batch | None = None) -> _Batch:
        self.batch = batch or _Batch(deque(job.items))
        self._silent_polls, self._cancelled_at = 0, None
        self._send(job)
        return self.batch

    def collect(self) -> None:
        """Takes in what the worker has sent."""
        try:
            while self.batch and self.connection.poll():
                self._hear(*_Results(io.BytesIO(self.connection.recv_bytes())).load())
        except (EOFError, OSError):
            self._lose()
        except KeyboardInterrupt:
            self.stop()  # half of a message may have been read
            raise

    def check_on(self) -> None:
        """To be called once a poll."""
        sign = (self._folder / STACK_FILE).stat().st_mtime_ns
        self._silent_polls = self._silent_polls + 1 if sign == self._last_sign else 0
        self._last_sign = sign
        if self.connection.poll():
            return
        if not self.is_alive:  # a process that it forked holds the connection open
            self._lose()
        elif self._silent_polls > _MOST_SILENT_POLLS:
            self._process.send_signal(signal.SIGTERM)  # so that it writes its stack
            self._process.send_signal(signal.SIGCONT)
            self._lose("hangs its worker")

    def cancel(self) -> None:
        if self.batch and self._cancelled_at is None:
            self._cancelled_at = time.monotonic()
            self._send(None)

    def release(self) -> None:
        """Makes it available again, unless it is slow to give up its job."""
        self.cancel()
        with contextlib.suppress(BadInput, HarnessError):  # in work that nobody wants any more
            while self.batch and self._cancelled_at is not None:
                patience = self._cancelled_at + deadline.GRACE_SECONDS - time.monotonic()
                if not self.connection.poll(max(0, min(patience, deadline.left() + 1))):
                    break
                self.collect()
        if self.batch or not self.is_alive:
            self.stop()
        else:
            with _lock:
                _idle.append(self)

    def stop(self) -> None:
        with _lock:
            if self not in _started:
                return
            _started.remove(self)
            if self in _idle:
                _idle.remove(self)
        self.batch = None
        self._process.kill()
        self.connection.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _send(self, message: Job | None) -> None:
        with contextlib.suppress(OSError):  # `collect` reports the death
            self.connection.send(message)

    def _hear(self, kind: str, value: Any) -> None:
        assert self.batch
        self._silent_polls = 0
        if kind == "value":
            self.batch.left.popleft()
            self.batch.results.append(value)
        elif kind == "end":
            self.batch = None
        else:
            message = self._with_output(value)
            self.stop()
            raise BadInput(message) if kind == "refused" else HarnessError(message)

    def _lose(self, what: str = "") -> None:
        assert self.batch
        self._process.wait(deadline.GRACE_SECONDS)
        dump = (self._folder / STACK_FILE).read_text(encoding="unicode_escape")
        stack = [Place(f, int(line)) for f, line in re.findall(r'File "(.*)", line (\d+)', dump)]
        what = what or f"ends its worker ({_ending(self._process.returncode)})"
        if self.batch.left:
            self.batch.left.popleft()
            self.batch.results.append(Lost(self._with_output(accuse(stack, what))))
        self.stop()

    def _with_output(self, message: str) -> str:
        if output := tail(self._folder / OUTPUT_FILE):
            return f"{message}\n     It printed:\n{textwrap.indent(output, ' ' * 9)}"
        return message


class _Results(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        """To unpickle an object of the code under test would import that code here."""
        package = module.partition(".")[0]
        is_the_harness = package in ("wavetank", "wavetank_model")
        if not (is_the_harness or module in sys.modules or package in sys.stdlib_module_names):
            raise BadInput(f"a {module}.{name} cannot leave its worker; use plain data")
        return super().find_class(module, name)


_lock = threading.Lock()  # the threads of a Dask worker share the pool
_started: set[_Worker] = set()
_idle: list[_Worker] = []
atexit.register(stop_all)


@functools.cache
def _shared_folder() -> str:
    folder = tempfile.mkdtemp(prefix="wavetank-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _setting(hash_seed: int) -> tuple[int, Path]:
    """What a worker must share with its caller."""
    return hash_seed, Path.cwd()


def _take(hash_seed: int) -> _Worker:
    with _lock:
        for worker in reversed(_idle):
            if worker.setting == _setting(hash_seed) and worker.is_alive:
                _idle.remove(worker)
                return worker
        unfit = _idle[:1]  # one makes way, so that pins of many hash seeds do not pile up workers
        del _idle[:1]
        _started.add(worker := _Worker(hash_seed))
    for each in unfit:
        each.stop()
    return worker


def _listen(busy: list[_Worker]) -> None:
    """Waits a moment for any of them to answer."""
    is_quiet = not wait([worker.connection for worker in busy], _POLL_SECONDS)
    for worker in busy:
        worker.collect()
        if worker.batch and is_quiet:
            worker.check_on()


def _ending(status: int | None) -> str:
    if status is None:
        return "it closed the connection"
    if status < 0:
        return f"signal {-status}, {signal.strsignal(-status)}"
    return f"exit status {status}"

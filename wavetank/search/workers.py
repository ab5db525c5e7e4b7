"""Running seeds on several cores. Results come back in seed order, whatever the number of jobs."""

import contextlib
import gc
import multiprocessing
import signal
import sys
import time
from collections import deque
from collections.abc import Generator, Iterable
from multiprocessing.connection import wait
from typing import Any

from wavetank.errors import BadInput
from wavetank.search.runner import Runner
from wavetank.search.scenario import Scenario
from wavetank.search.strategies.base import BLOCK, blocks
from wavetank.search.summary import RunSummary, summarize

# A run takes milliseconds, and even one that reaches its step bound takes well under this.
PATIENCE_SECONDS = 120.0
_LOW_WATER = 4


def run_seeds(
    scenario: Scenario, seeds: Iterable[int], jobs: int, patience: float = PATIENCE_SECONDS
) -> Generator[RunSummary, None, None]:
    """A worker that dies or hangs costs the one run that it was on."""
    waiting = blocks(seeds)
    order: deque[int] = deque()
    ready: dict[int, RunSummary] = {}
    workers = [_Worker(scenario) for _ in range(jobs)]
    try:
        while True:
            for worker in workers:
                if len(worker.seeds) < _LOW_WATER and len(ready) < 25 * BLOCK * jobs:
                    batch = next(waiting, [])
                    order += batch
                    worker.assign(batch)
            if not order:
                return
            busy = [worker for worker in workers if worker.seeds]
            wait([worker.connection for worker in busy], timeout=1)
            for worker in busy:
                ready.update((run.seed, run) for run in worker.collect(patience))
            while order and order[0] in ready:
                yield ready.pop(order.popleft())
    finally:
        for worker in workers:
            worker.stop()


class _Worker:
    def __init__(self, scenario: Scenario) -> None:
        self.seeds: deque[int] = deque()
        self.connection: Any = None
        self._scenario = scenario
        self._process: Any = None
        self._heard_at = 0.0

    def assign(self, seeds: list[int]) -> None:
        if not seeds:
            return
        if self._process is None:
            # A fork starts in milliseconds, but is safe only on Linux.
            context: Any = multiprocessing.get_context(
                "fork" if sys.platform == "linux" else "spawn"
            )
            self.connection, theirs = context.Pipe()
            self._process = context.Process(
                target=_work, args=(self._scenario, theirs), daemon=True
            )
            # Python drops a Ctrl-C that lands in one of its fork hooks.
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            try:
                self._process.start()
            finally:
                signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
            theirs.close()
        if not self.seeds:
            self._heard_at = time.monotonic()
        self.seeds += seeds
        with contextlib.suppress(OSError):  # `collect` reports the death
            self.connection.send(seeds)

    def collect(self, patience: float) -> list[RunSummary]:
        runs: list[RunSummary] = []
        try:
            while self.seeds and self.connection.poll():
                run = self.connection.recv()
                if isinstance(run, BadInput):
                    raise run
                runs.append(run)
                self.seeds.popleft()
                self._heard_at = time.monotonic()
        except (EOFError, OSError):
            self._process.join(1)
            return [*runs, self._replace(f"its worker died (exit status {self._process.exitcode})")]
        if self.seeds and time.monotonic() - self._heard_at > patience:
            runs.append(self._replace(f"its worker hung for {patience:g} s"))
        return runs

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.join()
            self.connection.close()
            self._process = None

    def _replace(self, problem: str) -> RunSummary:
        self.stop()
        lost, *others = self.seeds
        self.seeds.clear()
        self.assign(others)
        return RunSummary(lost, problem=problem)


def _work(scenario: Scenario, connection: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    parent: Any = multiprocessing.parent_process()
    try:
        runner = Runner(scenario)
        gc.freeze()  # or each full collection walks every imported module
        while parent.sentinel not in wait([connection, parent.sentinel]):
            for seed in connection.recv():
                connection.send(summarize(runner, seed))
    except BadInput as error:
        connection.send(error)
    except (EOFError, OSError):
        pass  # the parent is gone

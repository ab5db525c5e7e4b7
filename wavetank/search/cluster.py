"""Running seeds on Dask. A run depends on its seed alone, so a lost worker changes nothing."""

import contextlib
import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import distributed

from wavetank.errors import BadInput
from wavetank.search import deadline
from wavetank.search.scenario import Scenario
from wavetank.search.source import Runs, Source, run_seeds
from wavetank.search.strategies.base import blocks
from wavetank.search.summary import RunSummary

_CONNECT_SECONDS = 10


@contextlib.contextmanager
def connect(address: str) -> Iterator[Source]:
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise BadInput(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        yield _Cluster(client)


class _Cluster(Source):
    def __init__(self, client: Any) -> None:
        super().__init__()  # surveys and shrinking stay on this machine
        self._client = client

    def runs(self, scenario: Scenario, seeds: Iterable[int]) -> Runs:
        waiting, running = blocks(seeds), deque[Any]()
        window = 2 * max(1, sum(self._client.nthreads().values()))
        try:
            while True:
                for batch in itertools.islice(waiting, window - len(running)):
                    arguments = scenario, batch, self.hash_seed
                    running.append(self._client.submit(_run_batch, *arguments, pure=False))
                if not running:
                    return
                yield from _result(running[0])
                running.popleft()
        finally:
            self._client.cancel(list(running))


def _result(future: Any) -> list[RunSummary]:
    while True:
        deadline.enforce()
        with contextlib.suppress(TimeoutError):
            runs: list[RunSummary] = future.result(timeout=1)
            return runs


def _run_batch(scenario: Scenario, seeds: list[int], hash_seed: int) -> list[RunSummary]:
    """Runs the seeds in a child process of Dask's worker.

    A run replaces the clock and the sockets of its whole process, which Dask would not survive.
    """
    return list(run_seeds(scenario, seeds, 1, hash_seed))

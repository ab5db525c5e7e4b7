"""Running seeds on Dask. A run depends on its seed alone, so a lost worker changes nothing."""

import contextlib
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import distributed

from wavetank.errors import BadInput
from wavetank.search.campaign import Runs, Source
from wavetank.search.scenario import Scenario
from wavetank.search.strategies.base import blocks
from wavetank.search.summary import RunSummary
from wavetank.search.workers import run_seeds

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
        self._client = client

    def runs(self, scenario: Scenario, seeds: Iterable[int]) -> Runs:
        waiting, running = blocks(seeds), deque[Any]()
        window = 2 * max(1, sum(self._client.nthreads().values()))
        try:
            while True:
                while len(running) < window and (batch := next(waiting, None)):
                    running.append(self._client.submit(_run_batch, scenario, batch, pure=False))
                if not running:
                    return
                yield from running.popleft().result()
        finally:
            self._client.cancel(list(running))


def _run_batch(scenario: Scenario, seeds: list[int]) -> list[RunSummary]:
    """In a child process, since a run replaces the clock and the sockets of its whole process."""
    return list(run_seeds(scenario, seeds, jobs=1))

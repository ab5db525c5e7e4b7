"""Where the runs of a campaign come from."""

import contextlib
from collections.abc import Callable, Generator, Iterable, Sequence
from itertools import chain, tee

from wavetank.errors import BadInput
from wavetank.search import deadline, jobs, workers
from wavetank.search.failure import Failure
from wavetank.search.scenario import Scenario
from wavetank.search.strategies.base import blocks
from wavetank.search.summary import RunSummary
from wavetank.search.survey import Survey
from wavetank.sim.plan import Plan

Runs = Generator[RunSummary, None, None]


class Source:
    """Worker processes on this machine. A subclass gets its runs elsewhere."""

    hash_seed: int | None = None  # of the processes that run the code, if they have a fixed one

    def __init__(self, jobs: int = 1) -> None:
        self.jobs = jobs
        self.hash_seed = workers.default_hash_seed()

    def load(self, scenarios: Sequence[Scenario]) -> str:
        """Refuses now any code that cannot be loaded. Returns a hash that identifies the code."""
        with deadline.lifted():
            return workers.call(jobs.load, scenarios)

    def survey(self, scenario: Scenario) -> Survey:
        """A campaign asks before the first run, and again after the last."""
        return workers.call(jobs.survey, scenario)

    def runs(self, scenario: Scenario, seeds: Iterable[int]) -> Runs:
        return run_seeds(scenario, seeds, self.jobs)

    def explain(
        self, scenario: Scenario, run: RunSummary, invariant: str, keep: Callable[[Failure], None]
    ) -> None:
        """Gives `keep` the smallest failure that it reaches, even if it is interrupted."""
        assert run.plan
        with workers.others_paused():
            self._shrink(scenario, run.plan, invariant, keep)

    def _shrink(
        self, scenario: Scenario, plan: Plan, invariant: str, keep: Callable[[Failure], None]
    ) -> None:
        with deadline.lifted():  # a violation that was seen must be reported
            whole = workers.call(jobs.reproduce, scenario, plan, invariant)
        if whole is None:
            return
        shrunk: list[Failure | None] = []
        try:
            # A smaller plan may lead the code into a hang. The violation stands all the same.
            with contextlib.suppress(BadInput):
                workers.call_and_keep(shrunk.append, jobs.shrink, scenario, plan, invariant)
        finally:
            keep(next(filter(None, shrunk), whole))


def run_seeds(
    scenario: Scenario, seeds: Iterable[int], count: int, hash_seed: int | None = None
) -> Runs:
    """In seed order, on `count` workers. One that dies or hangs costs the run that it was on."""
    batches, copy = tee(blocks(seeds))
    results = workers.spread(jobs.run_seed, [scenario], batches, count, hash_seed)
    with contextlib.closing(results):
        for run, seed in zip(results, chain.from_iterable(copy), strict=True):
            yield RunSummary(seed, problem=str(run)) if isinstance(run, workers.Lost) else run


def until_a_violation(runs: Runs) -> Runs:
    with contextlib.closing(runs):
        for run in runs:
            yield run
            if run.broken and not run.problem:
                return

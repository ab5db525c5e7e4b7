"""Many seeds of many scenarios, folded into one verdict."""

import contextlib
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from wavetank.search import tables
from wavetank.search.failure import Failure
from wavetank.search.outcome import Campaign, Found, ScenarioResult
from wavetank.search.runner import Runner
from wavetank.search.scenario import Scenario
from wavetank.search.shrink import Shrinker
from wavetank.search.summary import RunSummary
from wavetank.search.survey import Survey
from wavetank.search.workers import run_seeds

Runs = Generator[RunSummary, None, None]


@dataclass(frozen=True)
class Budget:
    first_seed: int = 0
    seeds: int | None = None  # for each scenario; with no time either, the scenario's own number
    seconds: float | None = None  # for all scenarios together

    def count(self, scenario: Scenario) -> int:
        document = scenario.document
        wanted = self.seeds or (document.max_seeds if self.seconds else document.seeds)
        return min(wanted, document.max_seeds)

    def seeds_for(self, scenario: Scenario) -> Iterable[int]:
        return range(self.first_seed, self.first_seed + self.count(scenario))

    def may_stop(self, scenario: Scenario, seed: int) -> bool:
        """Whether the time running out may end the search after this seed."""
        return True


class Source:
    """Where runs come from: here, worker processes."""

    stops_at_a_violation = True

    def __init__(self, jobs: int = 1) -> None:
        self.jobs = jobs

    def survey(self, scenario: Scenario) -> Survey:
        return Runner(scenario).survey()

    def runs(self, scenario: Scenario, seeds: Iterable[int]) -> Runs:
        return run_seeds(scenario, seeds, self.jobs)

    def explain(
        self, scenario: Scenario, run: RunSummary, invariant: str, keep: Callable[[Failure], None]
    ) -> None:
        """Gives `keep` the smallest failure that it reaches, even if it is interrupted."""
        assert run.plan
        runner = Runner(scenario)
        if (trial := runner.run_plan(run.plan)).violation(invariant):
            shrinker = Shrinker(runner, trial, invariant)
            try:
                shrinker.shrink()
            finally:
                keep(Failure.of(scenario, shrinker.best, invariant))


class Progress:
    """Hears how a campaign is going."""

    def began(self, scenario: Scenario, runs: int | None) -> None: ...
    def ran(self) -> None: ...
    def shrinking(self, invariant: str) -> None: ...
    def ended(self, result: ScenarioResult) -> None: ...


def run_campaign(
    scenarios: Sequence[Scenario],
    budget: Budget,
    out: Path,
    progress: Progress | None = None,
    source: Source | Callable[[Scenario], Source] | None = None,
    shard: str | None = None,
) -> Campaign:
    """Each scenario stops at its first unexpected violation. Ctrl-C keeps what was found."""
    progress, source = progress or Progress(), source or Source()
    campaign, began = Campaign(shard=shard), time.monotonic()
    with tables.writing(out, campaign.results) as rows:
        try:
            for index, scenario in enumerate(scenarios):
                own = source if isinstance(source, Source) else source(scenario)
                result = ScenarioResult(scenario, Survey(), is_partial=shard is not None)
                campaign.results.append(result)
                deadline = None
                if budget.seconds:
                    now = time.monotonic()
                    deadline = now + (began + budget.seconds - now) / (len(scenarios) - index)
                _Search(own, result, rows, out, progress).run(budget, deadline)
        except KeyboardInterrupt:
            campaign.interrupted = True
    return campaign


@dataclass
class _Search:
    source: Source
    result: ScenarioResult
    rows: tables.Tables
    out: Path
    progress: Progress

    def run(self, budget: Budget, deadline: float | None) -> None:
        try:
            self._search(budget, deadline)
        except KeyboardInterrupt:
            self.result.problems.append("interrupted")
            self.progress.ended(self.result)
            raise
        self.progress.ended(self.result)

    def _search(self, budget: Budget, deadline: float | None) -> None:
        result, scenario = self.result, self.result.scenario
        is_open_ended = deadline and not budget.seeds
        self.progress.began(scenario, None if is_open_ended else budget.count(scenario))
        with contextlib.closing(self.source.runs(scenario, budget.seeds_for(scenario))) as runs:
            for run in runs:
                result.add(run)
                self.rows.add(result, run)
                self.progress.ran()
                is_late = deadline and time.monotonic() > deadline
                if self._has_ended(run) or (is_late and budget.may_stop(scenario, run.seed)):
                    break
        result.survey = self.source.survey(scenario)

    def _has_ended(self, run: RunSummary) -> bool:
        for invariant in () if run.problem else run.broken:
            if all(each.failure.invariant != invariant for each in self.result.found):
                self._explain(run, invariant)
            if self.result.violated and self.source.stops_at_a_violation:
                return True
        return False

    def _explain(self, run: RunSummary, invariant: str) -> None:
        result, before = self.result, len(self.result.found)

        def keep(failure: Failure) -> None:
            expected = invariant in result.scenario.document.expect
            result.found.append(Found(failure, failure.save(self.out), expected))

        self.progress.shrinking(invariant)
        self.source.explain(result.scenario, run, invariant, keep)
        if len(result.found) == before:
            result.problem_runs += 1
            result.problems.append(
                f"seed {run.seed}: {invariant} broke once, and not when run again"
            )

"""A campaign: all the runs of one command, folded into one verdict.

The scenarios run in turn, each with an equal share of the time that is left. When a run breaks an
invariant in a new way, it is shrunk and saved as a failure file.
"""

import contextlib
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from wavetank.errors import BadInput
from wavetank.search import deadline, tables
from wavetank.search.distinct import MOST_KINDS, Kind, Tally
from wavetank.search.failure import Failure
from wavetank.search.found import Found
from wavetank.search.outcome import Campaign
from wavetank.search.scenario import Scenario
from wavetank.search.scenario_result import ScenarioResult
from wavetank.search.situations import Situations
from wavetank.search.source import Runs, Source
from wavetank.search.summary import RunSummary
from wavetank.search.survey import Survey

__all__ = ["Budget", "Progress", "Runs", "Source", "run_campaign"]

# A run that proves nothing has often cost seconds, and the next is likely to do the same.
_MOST_LOST_RUNS = 3
_MOST_PROBLEMS_IN_A_ROW = 5
_SHRINKING_SHARE = 0.25  # of the campaign's time that is left, if the scenario's own is less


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

    def unreached(self, scenario: Scenario, runs: int) -> int:
        """How many fixed seeds were left out, if the time allowed only so many runs."""
        return 0

    def is_enough(self, scenario: Scenario, situations: Situations) -> bool:
        """Whether the scenario may end before its last seed, having reached these."""
        return False


class Progress:
    """Hears how a campaign is going."""

    def began(self, scenario: Scenario, runs: int | None) -> None: ...
    def ran(self) -> None: ...
    def shrinking(self, invariant: str) -> None: ...
    def found(self, found: Found) -> None: ...
    def ended(self, result: ScenarioResult) -> None: ...


def run_campaign(
    scenarios: Sequence[Scenario],
    budget: Budget,
    out: Path,
    progress: Progress | None = None,
    source: Source | Callable[[Scenario], Source] | None = None,
    shard: str | None = None,
) -> Campaign:
    """Each scenario uses its budget, and reports each distinct violation. Ctrl-C keeps those."""
    progress, source = progress or Progress(), source or Source()
    campaign = Campaign(shard=shard)
    with tables.writing(out, campaign.results) as rows, deadline.within(budget.seconds):
        try:
            for index, scenario in enumerate(scenarios):
                own = source if isinstance(source, Source) else source(scenario)
                if own.hash_seed is not None:
                    campaign.hash_seed = own.hash_seed
                result = ScenarioResult(scenario, Survey(), is_partial=shard is not None)
                campaign.results.append(result)
                share_ends = time.monotonic() + deadline.left() / (len(scenarios) - index)
                _Search(campaign, own, budget, share_ends, result, rows, out, progress).run()
        except KeyboardInterrupt:
            campaign.interrupted = True
    return campaign


@dataclass
class _Search:
    campaign: Campaign
    source: Source
    budget: Budget
    share_ends: float  # this scenario's share of the time
    result: ScenarioResult
    rows: tables.Tables
    out: Path
    progress: Progress
    tally: Tally = field(default_factory=Tally)

    def run(self) -> None:
        result, budget = self.result, self.budget
        is_open_ended = budget.seconds and not budget.seeds
        self.progress.began(
            result.scenario, None if is_open_ended else budget.count(result.scenario)
        )
        try:
            self._search()
        except deadline.OutOfTime:
            if not result.runs:
                result.add_problem("the time ran out before its first run", "more-time")
            self._note_unreached_seeds()
        except BadInput as error:
            if not any(each.violated for each in self.campaign.results):
                raise
            # A violation that was found stays the verdict.
            result.add_problem(str(error), "remove-cause")
        except KeyboardInterrupt:
            result.add_problem("interrupted", "run-again")
            self._end()
            raise
        self._end()

    def _end(self) -> None:
        self.result.untold = self.tally.untold()
        self.progress.ended(self.result)

    def _search(self) -> None:
        result, scenario = self.result, self.result.scenario
        if deadline.left() < 0 and result is not self.campaign.results[0]:
            raise deadline.OutOfTime
        result.survey = self.source.survey(scenario)
        if result.survey.skipped:
            return
        lost = in_a_row = 0
        seeds, situations = self.budget.seeds_for(scenario), Situations()
        with contextlib.closing(self.source.runs(scenario, seeds)) as runs:
            for run in runs:
                self._take(run)
                lost += not run.digest  # it left no trace, so its worker died
                in_a_row = in_a_row + 1 if run.problem else 0
                if lost == _MOST_LOST_RUNS or in_a_row == _MOST_PROBLEMS_IN_A_ROW:
                    result.add_problem(f"stopped after {result.runs:,} runs", "as-above")
                    return
                if time.monotonic() > self.share_ends:
                    break
                situations.add(run.marks)
                # A scenario that has yet to reach all that a pass needs gets every seed.
                if self.budget.is_enough(scenario, situations) and not result.doubts:
                    break
        result.survey = self.source.survey(scenario)  # a real server shows what it has as it runs
        self._note_unreached_seeds()

    def _note_unreached_seeds(self) -> None:
        result = self.result
        if count := self.budget.unreached(result.scenario, result.runs):
            result.cut_short = f"{count:,} of its fixed seeds, as the time ran out"

    def _take(self, run: RunSummary) -> None:
        result = self.result
        result.add(run)
        self.rows.add(result, run)
        self.progress.ran()
        kinds = [self.tally.add(*broken, run.seed) for broken in run.broken.items()]
        for kind in kinds:
            is_expected = kind[0] in result.scenario.document.expect
            most = 1 if is_expected else MOST_KINDS
            if not run.problem and self.tally.is_worth_shrinking(kind, most):
                self._explain(run, kind, is_expected)

    def _explain(self, run: RunSummary, kind: Kind, is_expected: bool) -> None:
        result, invariant = self.result, kind[0]
        kept: list[Found] = []

        def keep(failure: Failure) -> None:
            found = self.tally.same_as(failure)
            is_new = found is None
            found = found or Found(failure, failure.save(self.out), is_expected)
            kept.append(found)
            self.tally.assign(kind, found)
            if is_new:
                result.found.append(found)
                self.progress.found(found)

        self.progress.shrinking(invariant)
        seconds = self.share_ends - time.monotonic()
        if not is_expected:  # a short story is worth more than further runs
            seconds = max(seconds, _SHRINKING_SHARE * deadline.left())
        with deadline.within(seconds):
            self.source.explain(result.scenario, run, invariant, keep)
        if not kept:
            self.tally.assign(kind, None)
            result.problem_runs += 1
            problem = f"seed {run.seed}: {invariant} broke once, and not when run again"
            result.add_problem(problem, "determinism")

"""Running many seeds in the test's own process, so that breakpoints and coverage work."""

import shlex
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from wavetank.errors import BadInput
from wavetank.search import folder, provenance
from wavetank.search.campaign import Budget, Runs, Source, run_campaign
from wavetank.search.failure import Failure
from wavetank.search.runner import Runner
from wavetank.search.scenario import Scenario
from wavetank.search.scenario_result import STORAGE
from wavetank.search.shrink import Shrinker
from wavetank.search.summary import RunSummary, summarize
from wavetank.search.survey import Survey
from wavetank.search.workers import fixed_hash_seed
from wavetank.testing import replaying
from wavetank.testing.context import context
from wavetank.testing.naming import InHand, stock_scenarios
from wavetank.testing.reporting import Violated, failure_of, folder_for, told
from wavetank.testing.watched import watched


def check(
    scenario: str,
    *,
    seeds: int | None = None,
    settings: Mapping[str, Any] | None = None,
    **subjects: Any,
) -> None:
    """Runs a scenario, a group or a file on `handlers`, `server`, `client` or `runtime`."""
    __tracebackhide__ = True
    hold(scenario, stock_scenarios(scenario, settings, subjects), seeds, Shrinker)


def hold(name: str, chosen: list[InHand], seeds: int | None, shrinker: type[Shrinker]) -> None:
    """Runs a campaign of these scenarios, and raises `Violated` unless it passes."""
    __tracebackhide__ = True
    if seeds is not None and seeds < 1:
        raise BadInput(f"{name}: seeds is at least 1")
    for scenario in chosen:
        scenario.require_a_replay()
    if context.saved:
        _replay(chosen)
        return
    budget, out = Budget(context.seed, context.seeds or seeds), folder_for(name, chosen)
    folder.clear(out)
    campaign = run_campaign(chosen, budget, out, source=_InProcess(shrinker))
    command = shlex.join(["pytest", context.test.node]) if context.test else ""
    campaign.provenance = provenance.here(chosen, command, budget.first_seed, home=context.home)
    campaign.save(out)
    if campaign.interrupted:
        raise KeyboardInterrupt
    if campaign.verdict == "pass":
        for result in campaign.results:
            why = result.not_checked.get(STORAGE)
            if why and context.test:
                context.test.notes[f"not checked in {name}: {STORAGE} ({why})"] = None
        return
    problems = [told(each.failure, each.file) for each in campaign.found if not each.expected]
    for result in campaign.results:
        title = result.scenario.name
        if result.verdict == "fail":
            problems += [f"FAIL {title}: {rule} was expected to break" for rule in result.absent]
        problems += [f"INCONCLUSIVE {title}: {doubt}" for doubt in result.doubts]
    if not problems:  # then every scenario was skipped
        for result in campaign.results:
            problems.append(f"INCONCLUSIVE {result.scenario.name}: {result.survey.skipped}")
    raise Violated("\n\n".join(problems))


def _replay(chosen: list[InHand]) -> None:
    __tracebackhide__ = True
    for scenario in chosen:
        if saved := replaying.saved_for(scenario.name):
            with watched():
                trial = Runner(scenario).run_plan(saved.plan)
            replaying.judge(saved, scenario, trial)


class _InProcess(Source):
    def __init__(self, shrinker: type[Shrinker]) -> None:
        self.hash_seed = fixed_hash_seed()
        self._shrinker = shrinker

    def survey(self, scenario: Scenario) -> Survey:
        with watched():
            return Runner(scenario).survey()

    def runs(self, scenario: Scenario, seeds: Iterable[int]) -> Runs:
        with watched():
            runner = Runner(scenario)
        for seed in seeds:
            with watched():
                run = summarize(runner, seed)
            yield run

    def explain(
        self, scenario: Scenario, run: RunSummary, invariant: str, keep: Callable[[Failure], None]
    ) -> None:
        assert run.plan
        assert isinstance(scenario, InHand)
        with watched():
            runner = Runner(scenario)
            trial = runner.run_plan(run.plan)
            if trial.violation(invariant):
                shrinker = self._shrinker(runner, trial, invariant)
                try:
                    shrinker.shrink()
                finally:
                    keep(failure_of(scenario, shrinker.best, invariant))

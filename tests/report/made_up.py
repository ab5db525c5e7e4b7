"""Results of made-up runs, which go through a real campaign and so give real files."""

from pathlib import Path
from typing import NamedTuple

from wavetank.search import provenance
from wavetank.search.campaign import Budget, Source, run_campaign
from wavetank.search.catalog import customize, select
from wavetank.search.failure import Failure
from wavetank.search.story import Line
from wavetank.search.summary import Action, RunSummary
from wavetank.search.survey import Survey
from wavetank.sim.plan import Plan

LOST, TWICE, STUCK = "no-lost-message", "no-duplicate-message", "hot-state-bounded"


class Bug(NamedTuple):
    invariant: str
    headline: str
    seeds: range = range(1)
    cause: str = ""
    steps: int = 3


class _MadeUp(Source):
    """Each run has every fault and mark of its scenario, and a case of every invariant."""

    def __init__(self, bugs, lacking, survey):
        self._bugs, self._lacking, self._survey = bugs, set(lacking), survey

    def survey(self, scenario):
        return self._survey

    def runs(self, scenario, seeds):
        document = scenario.document
        faults = dict.fromkeys(document.faults.keys() - self._lacking, 2)
        marks = frozenset({*faults, *document.require} - self._lacking)
        judged = {r.name: 3 for r in scenario.workload.invariants if r.name not in self._lacking}
        actions = [Action("append", 5, 1, 40, 20)]
        for seed in seeds:
            broken = {bug.invariant: bug.headline for bug in self._of(scenario, seed)}
            waived = {name: broken.pop(name) for name in document.allow if name in broken}
            counts = {"faults": faults, "judged": judged, "waived": waived, "actions": actions}
            yield RunSummary(seed, repr(broken).encode(), 5, 5, marks, broken, **counts)

    def explain(self, scenario, run, invariant, keep):
        [bug] = [bug for bug in self._of(scenario, run.seed) if bug.invariant == invariant]
        [rule] = [rule for rule in scenario.workload.invariants if rule.name == invariant]
        story = [Line("writer", f"append m{step}", "ok") for step in range(bug.steps)]
        told = {"headline": bug.headline, "evidence": "", "story": story, "cause": bug.cause}
        stated = {"rule": rule.holds, "source": rule.source, "harm": rule.harm}
        run_of = {"digest": "", "definition": scenario.definition, "plan": Plan(run.seed, [], [])}
        keep(Failure(scenario=scenario.name, invariant=invariant, **told, **stated, **run_of))

    def _of(self, scenario, seed):
        return [bug for bug in self._bugs.get(scenario.name, ()) if seed in bug.seeds]


def campaign_of(
    out, bugs, seeds=range(20), lacking=(), survey=None, change=None, sets=(), allow=()
):
    """`bugs` has a list for each scenario. No run has the faults, marks or cases in `lacking`."""
    chosen = customize(select(list(bugs)), {}, sets, allow)
    chosen = list(map(change, chosen)) if change else chosen
    source = _MadeUp(bugs, lacking, survey or Survey())
    campaign = run_campaign(chosen, Budget(seeds.start, len(seeds)), Path(out), source=source)
    campaign.provenance = provenance.here(chosen, "wavetank run", seeds.start)
    campaign.save(Path(out))
    return campaign

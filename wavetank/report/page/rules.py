"""What became of each invariant, and what each name means, for a result of any release."""

from typing import Literal, NamedTuple

from wavetank.protocols.stock import WORKLOADS
from wavetank.report.result import Result
from wavetank.search import problems
from wavetank.search.coverage import Coverage, State
from wavetank.search.outcome import terms_of
from wavetank.search.outline import outline_of
from wavetank.search.record import ScenarioRecord, Terms, Untold


class Fate(NamedTuple):
    """Where no cases were counted, "not broken" stands for both "held" and "not exercised"."""

    state: State | Literal["not broken"]
    judged: int = 0
    runs: int = 0  # that broke it
    reason: str = ""
    unjudged: tuple[tuple[str, int], ...] = ()

    @classmethod
    def of(cls, coverage: Coverage) -> "Fate":
        unjudged = tuple(coverage.unjudged.items())
        return cls(coverage.state, coverage.judged, coverage.runs, coverage.reason, unjudged)


def fates_of(result: Result, scenario: ScenarioRecord) -> dict[str, Fate]:
    """By invariant. A scenario that was skipped has none."""
    if scenario.checks is None:
        return {name: _uncounted(result, scenario, name) for name in scenario.invariants}
    fates = {name: Fate.of(coverage) for name, coverage in scenario.checks.items()}
    if scenario.counted:
        return fates
    return {n: Fate("not broken") if f.state == "not exercised" else f for n, f in fates.items()}


def terms(result: Result, workload: str) -> Terms:
    """If the result has none, a built-in workload's are those of this release."""
    if workload in result.record.terms:
        return result.record.terms[workload]
    return terms_of(outline_of(workload)) if workload in WORKLOADS else Terms()


def untold(result: Result) -> list[tuple[str, Untold]]:
    """The violations that have no story. For an earlier release, only the table tells of them."""
    record, table = result.record, result.violations
    told = {(each.scenario, each.invariant) for each in record.violations if not each.pin}
    unlisted = [each.scenario for each in record.scenarios if each.untold is None]
    rows = table[table.scenario.isin(unlisted) & ~table.expected.astype(bool)]
    kinds = problems.untold_of(record)
    for (scenario, invariant), own in rows.groupby(["scenario", "invariant"], observed=True):
        if (scenario, invariant) not in told:
            first = own.iloc[0]
            kind = Untold(str(invariant), first.headline, int(first.seed), len(own))
            kinds.append((str(scenario), kind))
    return kinds


def _uncounted(result: Result, scenario: ScenarioRecord, invariant: str) -> Fate:
    table = result.violations
    rows = table[(table.scenario == scenario.scenario) & (table.invariant == invariant)]
    if len(rows):
        return Fate("expected" if rows.expected.all() else "broken", runs=len(rows))
    if invariant in scenario.allowed:
        reasons = [each.reason for each in result.record.waivers if each.invariant == invariant]
        return Fate("waived", reason="; ".join(reasons))
    return Fate("not checked" if invariant in scenario.not_checked else "not broken")

"""How much was tested: an overview, and then a section for each scenario."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from wavetank.report.campaign import rarest_missed_bug
from wavetank.report.markup import Html
from wavetank.report.page import rules, stories
from wavetank.report.page.rendering import render
from wavetank.report.page.rules import Fate
from wavetank.report.result import Result
from wavetank.search import reach
from wavetank.search.record import ScenarioRecord, Terms

_MOST_COLUMNS = 10  # of a grid, so that it fits a phone
_MOST_SPANS = 3


class Grid(NamedTuple):
    """Some scenarios of one workload, side by side."""

    workload: str
    group: str  # with which all their names begin, such as "offload/"
    scenarios: list[ScenarioRecord]


class Count(NamedTuple):
    """A fault or a mark in one scenario."""

    name: str
    meaning: str
    runs: int
    times: int | None  # counted only for a fault
    is_required: bool
    cannot: str | None  # why it cannot apply, if so


@dataclass
class Section:
    scenario: ScenarioRecord
    terms: Terms
    fates: dict[str, Fate]
    seeds: str
    outcomes: dict[str, int]  # runs
    rarest_bug: int | None
    faults: list[Count]
    marks: list[Count]

    @property
    def also_not_checked(self) -> dict[str, str]:
        """What is none of its invariants, faults or marks, each with the reason."""
        scenario = self.scenario
        listed = {*self.fates, *(each.name for each in self.faults + self.marks)}
        others = [name for name in scenario.not_checked if name not in listed]
        return {name: scenario.reasons.get(name, "") for name in others}


def coverage(result: Result) -> Html:
    """Each scenario's verdict, each invariant in each scenario, and the gate's own checks."""
    record = result.record
    fates = {each.scenario: rules.fates_of(result, each) for each in record.scenarios}
    ran = [each for each in record.scenarios if fates[each.scenario]]
    workloads = {each.workload: rules.terms(result, each.workload) for each in ran}
    handlers = reach.of_all(result.summary["scenarios"])
    return render(
        "coverage.html",
        record=record,
        addresses=stories.addresses(result),
        grids=list(_grids(ran)),
        fates=fates,
        states={fate.state for own in fates.values() for fate in own.values()},
        terms=workloads,
        handlers=handlers,
        handlers_advice=reach.ADVICE if reach.needs_examples(handlers) else "",
    )


def scenarios(result: Result) -> Html:
    """For each scenario: its invariants, the faults that struck and the marks that were reached."""
    record = result.record
    runs = dict(list(result.runs.groupby("scenario", observed=True)))
    faults = dict(list(result.faults.groupby("scenario", observed=True)))
    sections = [
        _section(
            result,
            each,
            runs.get(each.scenario, result.runs[:0]),
            faults.get(each.scenario, result.faults[:0]),
        )
        for each in record.scenarios
    ]
    return render(
        "scenarios.html",
        record=record,
        sections=sections,
        addresses=stories.addresses(result),
        untold=rules.untold(result),
        expected=[(each, stories.Told.of(result, each)) for each in record.expected],
    )


def _grids(ran: list[ScenarioRecord]) -> Iterator[Grid]:
    families: dict[tuple[str, str], list[ScenarioRecord]] = {}
    for scenario in ran:
        folder, slash, _ = scenario.scenario.rpartition("/")
        families.setdefault((scenario.workload, folder + slash), []).append(scenario)
    for (workload, group), members in families.items():
        # As few grids as will hold them, and all of about the same width.
        pieces = math.ceil(len(members) / _MOST_COLUMNS)
        size = math.ceil(len(members) / pieces)
        for start in range(0, len(members), size):
            yield Grid(workload, group, members[start : start + size])


def _section(
    result: Result, scenario: ScenarioRecord, runs: pd.DataFrame, faults: pd.DataFrame
) -> Section:
    terms = rules.terms(result, scenario.workload)
    by_kind = faults.groupby("kind", observed=True)["count"]
    times: dict[Any, int] = by_kind.sum().sort_values(ascending=False, kind="stable").to_dict()
    runs_of: dict[Any, int] = scenario.marks | by_kind.size().to_dict()

    def count(name: str, meanings: dict[str, str], times: int | None) -> Count:
        cannot = scenario.reasons.get(name, "") if name in scenario.not_checked else None
        is_required = name in scenario.required_marks
        return Count(name, meanings.get(name, ""), runs_of.get(name, 0), times, is_required, cannot)

    asked = [kind for kind, rate in scenario.definition.faults.items() if rate]
    if exploration := result.record.exploration:
        asked = exploration.bound.kinds if exploration.bound.faults else []
    wanted = [*scenario.required_marks, *scenario.marks]
    kinds = dict.fromkeys([*times, *asked, *(name for name in wanted if name in terms.faults)])
    marks = [n for n in dict.fromkeys(wanted) if n not in kinds and n not in scenario.invariants]
    return Section(
        scenario,
        terms,
        rules.fates_of(result, scenario),
        _spans(runs.seed),
        {str(outcome): n for outcome, n in runs.outcome.value_counts().items() if n},
        rarest_missed_bug(result, scenario, runs),
        [count(kind, terms.faults, times.get(kind, 0)) for kind in kinds],
        [count(mark, terms.marks, None) for mark in marks],
    )


def _spans(seeds: "pd.Series[int]") -> str:
    """The seeds in words, such as "0 to 199, and 5000 to 5199"."""
    ordered = seeds.drop_duplicates().sort_values()
    spans = ordered.groupby((ordered.diff() != 1).cumsum()).agg(["min", "max"])
    if len(spans) > _MOST_SPANS:
        return f"{ordered.min()} to {ordered.max()}, with gaps"
    words = (f"{a}" if a == b else f"{a} to {b}" for a, b in spans.itertuples(index=False))
    return ", and ".join(words)

"""The distinct problems of a result, worst first, for the page, the summary and the terminal.

A campaign shrinks each kind of violation once in each scenario, so one bug leaves many *sightings*.
Those that have the same cause, in the same code, are one problem.
"""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import get_args

from wavetank.search.distinct import kind_of
from wavetank.search.record import Record, Sighting, Untold
from wavetank.search.text import counted
from wavetank_model.verdict import Harm

_WORST_FIRST: tuple[Harm | None, ...] = (*get_args(Harm), None)


@dataclass(frozen=True)
class Problem:
    number: int  # from 1, for the worst
    sightings: tuple[Sighting, ...]

    @property
    def lead(self) -> Sighting:
        """Of the sightings that did the worst harm, the one with the shortest story."""
        return self.sightings[0]

    @property
    def harm(self) -> str:
        return (self.lead.harm or "").replace("-", " ")

    @property
    def extent(self) -> str:
        """Where it was seen, as in `27 runs of 3 scenarios, and 1 pin`."""
        runs, is_exact = _runs(self.sightings)
        scenarios = {each.scenario for each in self.sightings if not each.pin}
        pins = {each.pin for each in self.sightings if each.pin}
        parts = []
        if scenarios:
            where = min(scenarios) if len(scenarios) == 1 else counted(len(scenarios), "scenario")
            amount = f"{counted(runs, 'run')} of {where}"
            parts.append(amount if is_exact else f"at least {amount}")
        if pins:
            parts.append(counted(len(pins), "pin"))
        return ", and ".join(parts)


def problems_of(record: Record) -> list[Problem]:
    groups: list[list[Sighting]] = []
    for sighting in sorted(record.violations, key=lambda each: (_severity(each), each.steps)):
        for group in groups:
            if all(_is_same_problem(sighting, each) for each in group):
                group.append(sighting)
                break
        else:
            groups.append([sighting])
    groups.sort(key=_rank)
    return [Problem(number, tuple(group)) for number, group in enumerate(groups, 1)]


def _rank(group: list[Sighting]) -> tuple[int, int]:
    """Puts the worst harm first, and of equal harms the one that most runs showed."""
    runs, _ = _runs(group)
    return _severity(group[0]), -runs


def _is_same_problem(one: Sighting, other: Sighting) -> bool:
    return _is_same_bug(one, other) and _is_same_code(one, other)


def _is_same_bug(one: Sighting, other: Sighting) -> bool:
    """Compares their causes. If neither has a known one, it compares rule and wording."""
    if one.cause or other.cause:
        return one.cause == other.cause
    return is_worded_alike(one, other)


def is_worded_alike(one: Sighting, other: Sighting) -> bool:
    return kind_of(one.invariant, one.headline) == kind_of(other.invariant, other.headline)


def untold_of(record: Record) -> list[tuple[str, Untold]]:
    """Each kind of violation that was not expected and has no story, with its scenario."""
    return [
        (scenario.scenario, each)
        for scenario in record.scenarios
        for each in scenario.untold or ()
        if each.invariant not in scenario.definition.expect
    ]


def heading(problems: Sequence[Problem]) -> str:
    is_ranked = len(problems) > 1 and problems[0].harm
    return counted(len(problems), "problem") + (", worst first" if is_ranked else "")


def lines(record: Record) -> Iterator[str]:
    """The list of problems for the terminal, which has told each story already."""
    if problems := problems_of(record):
        yield f"{heading(problems)}:"
    for problem in problems:
        harm = f"{problem.harm}: " if problem.harm else ""
        yield f"{problem.number:>3}  {harm}{problem.lead.headline}"
        if problem.lead.cause:
            yield f"     cause: {problem.lead.cause}"
        yield f"     breaks {problem.lead.invariant}; seen in {problem.extent}"
        yield f"     story: {shlex.quote(problem.lead.file)}"
    if untold := untold_of(record):
        kinds = counted(len(untold), "more kind")
        yield f"     With no story, and perhaps other problems: {kinds} of violation, listed above."


def _severity(sighting: Sighting) -> int:
    return _WORST_FIRST.index(sighting.harm)


def _is_same_code(one: Sighting, other: Sighting) -> bool:
    """Whether the same code was under test, in each role that both workloads have."""
    shared = one.subject.keys() & other.subject.keys()
    if not shared:
        return one.subject == other.subject
    return all(one.subject[role] == other.subject[role] for role in shared)


def _runs(sightings: Sequence[Sighting]) -> tuple[int, bool]:
    """How many runs showed them, and whether that is exact or only the least.

    One run can break two invariants, so within a scenario their counts cannot be added.
    """
    by_rule: Counter[tuple[str, str]] = Counter()
    for each in sightings:
        if not each.pin:
            by_rule[each.scenario, each.invariant] += each.runs
    most: dict[str, int] = {}
    for (scenario, _), runs in by_rule.items():
        most[scenario] = max(runs, most.get(scenario, 0))
    return sum(most.values()), len(most) == len(by_rule)

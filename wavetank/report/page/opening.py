"""The top of the page: the verdict, what it is about, and what to do next."""

from collections import Counter
from collections.abc import Iterator

from wavetank.protocols.stock import WORKLOADS
from wavetank.report.markup import Html
from wavetank.report.page import rules
from wavetank.report.page.baseline import Comparison
from wavetank.report.page.rendering import render
from wavetank.report.page.stories import Told
from wavetank.report.result import Result
from wavetank.search import advice, reach
from wavetank.search.outline import outline_of
from wavetank.search.problems import heading, problems_of
from wavetank.search.record import Record
from wavetank.search.scenario_result import STORAGE

_BUILT_IN = "built into wavetank"


def overview(result: Result, baseline: Result | None = None) -> Html:
    """The verdict, the difference from a baseline, the next step and the list of problems."""
    record = result.record
    problems = problems_of(record)
    tested = list(_code(record))
    handlers = reach.of_all(result.summary["scenarios"])
    limits = {
        "waived": list(_waived(result)),
        "omissions": _omissions(record),
        "unjudged": _unjudged(result),
        "unstruck": _unstruck(result),
        "unserved": [name for name, each in handlers.items() if not each.successes],
        "unfaulted": sorted({s.reasons[STORAGE] for s in record.scenarios if STORAGE in s.reasons}),
    }
    return render(
        "opening.html",
        record=record,
        verdicts=Counter(each.verdict for each in record.scenarios),
        tested=tested,
        is_all_built_in=all(note == _BUILT_IN for *_, note in tested),
        first_seed=int(result.runs.seed.min()) if len(result.runs) else None,
        last_seed=int(result.runs.seed.max()) if len(result.runs) else None,
        comparison=Comparison(result, baseline) if baseline else None,
        problems=problems,
        heading=heading(problems),
        worst=Told.of(result, problems[0].lead) if problems else None,
        untold=rules.untold(result),
        changes=advice.changes(record),
        known_bugs=sum(map(record.expects_to_break, record.scenarios)),
        has_limits=any(limits.values()),
        **limits,
    )


def _code(record: Record) -> Iterator[tuple[str, str, str]]:
    """Each role and name, with what the name alone does not tell."""
    for role, names in record.tested.items():
        for name in names:
            scenario = next(each for each in record.scenarios if each.subject.get(role) == name)
            note = ""
            if scenario.is_live and "://" in name:
                note = "a real server"
            elif scenario.workload not in WORKLOADS:
                note = f"with the workload {scenario.workload}"
            elif ":" not in name and name in outline_of(scenario.workload).subjects.get(role, ()):
                note = _BUILT_IN
            yield role, name, note


def _omissions(record: Record) -> dict[str, list[str]]:
    """The scenarios that were skipped, or that skipped a part, by the reason."""
    by_reason: dict[str, list[str]] = {}
    for scenario in record.scenarios:
        for why in scenario.omissions:
            by_reason.setdefault(why, []).append(scenario.scenario)
    return by_reason


def _unjudged(result: Result) -> dict[str, dict[str, str]]:
    """By workload, the invariants that no scenario put to the test, each with one that lists it."""
    idle: dict[tuple[str, str], str] = {}
    judged = set()
    for scenario in result.record.deciding:
        for name, fate in rules.fates_of(result, scenario).items():
            if fate.state in ("not exercised", "not checked"):
                idle.setdefault((scenario.workload, name), scenario.scenario)
            else:
                judged.add((scenario.workload, name))
    unjudged: dict[str, dict[str, str]] = {}
    for (workload, name), first in idle.items():
        if (workload, name) not in judged:
            unjudged.setdefault(workload, {})[name] = first
    return unjudged


def _waived(result: Result) -> Iterator[tuple[str, str, rules.Fate]]:
    for scenario in result.record.scenarios:
        for name, fate in rules.fates_of(result, scenario).items():
            if fate.state == "waived":
                yield scenario.scenario, name, fate


def _unstruck(result: Result) -> dict[str, str]:
    """The faults that some scenario asked for and that struck nowhere, each with that scenario."""
    struck = set(result.faults.kind.unique())
    return {
        kind: scenario.scenario
        for scenario in reversed(result.record.scenarios)
        for kind in scenario.not_checked
        if kind in scenario.definition.faults and kind not in struck
    }

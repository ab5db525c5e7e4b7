"""How much each invariant was really tested, and the words for it.

A *case* is one thing that a check could have objected to, such as one read. An invariant has only
"held" if its check judged at least one case.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import msgspec

from wavetank.search.text import counted

# When scenarios are put together, the first of these that any of them has stands for all.
State = Literal["broken", "waived", "expected", "held", "not exercised", "not checked"]
_STATES: tuple[State, ...] = (
    "broken",
    "waived",
    "expected",
    "held",
    "not exercised",
    "not checked",
)


class Coverage(msgspec.Struct):
    """What became of one invariant. `result.json` holds one for each, in each scenario."""

    state: State
    judged: int  # cases
    unjudged: dict[str, int]  # cases, by the reason
    runs: int  # that broke it
    reason: str  # why it is waived, or not checked

    def describe(self) -> str:
        cases = counted(self.judged, "case")
        if self.state == "held":
            return f"held in {cases}"
        if self.state == "not exercised":
            return "not exercised: no run came to a case of it"
        if self.state == "not checked":
            return f"not checked: {self.reason}"
        broken = f"broken in {counted(self.runs, 'run')}"
        if self.state == "waived":
            return f"waived, and {broken}: {self.reason}"
        return f"{broken}, as expected" if self.state == "expected" else broken


def of_scenario(scenario: Mapping[str, Any]) -> dict[str, Coverage]:
    """The coverage of each invariant, read from one entry of `scenarios` in `result.json`."""
    return msgspec.convert(scenario.get("checks", {}), dict[str, Coverage])


def of_all(scenarios: Iterable[Mapping[str, Any]]) -> dict[str, dict[str, Coverage]]:
    """Adds up the coverage of several scenarios, by workload and then by invariant.

    A feature that the code lacks gets a row too, unless an invariant already gives that reason.
    """
    parts: dict[str, dict[str, list[Coverage]]] = {}
    absent: dict[str, dict[str, str]] = {}
    for scenario in scenarios:
        absent.setdefault(scenario["workload"], {}).update(scenario.get("lacks", {}))
        for name, coverage in of_scenario(scenario).items():
            parts.setdefault(scenario["workload"], {}).setdefault(name, []).append(coverage)
    totals: dict[str, dict[str, Coverage]] = {}
    for workload, invariants in parts.items():
        rows = totals[workload] = {name: _together(each) for name, each in invariants.items()}
        told = {row.reason for row in rows.values()}
        for feature, reason in absent[workload].items():
            if reason not in told:
                rows[feature] = Coverage("not checked", 0, {}, 0, reason)
    return totals


def lines(invariants: Mapping[str, Coverage]) -> Iterator[str]:
    width = max(map(len, invariants), default=0)
    for name, coverage in invariants.items():
        yield f"{name:<{width}}  {coverage.describe()}"
        for why, cases in coverage.unjudged.items():
            yield f"{'':<{width}}  {cases:,} unjudged: {why}"


def by_reason(reasons: Mapping[str, str]) -> Iterator[str]:
    """Groups the names that share a reason, as in `eio, enospc (the code takes no …)`."""
    names: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        names.setdefault(reason, []).append(name)
    return (f"{', '.join(each)} ({reason})" for reason, each in names.items())


def _together(parts: list[Coverage]) -> Coverage:
    first = min(parts, key=lambda part: _STATES.index(part.state))
    unjudged: Counter[str] = Counter()
    for part in parts:
        unjudged.update(part.unjudged)
    judged, runs = sum(part.judged for part in parts), sum(part.runs for part in parts)
    return Coverage(first.state, judged, dict(unjudged), runs, first.reason)

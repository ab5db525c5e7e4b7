"""The difference from an earlier result: what newly fails, what was fixed, what is not tested.

A problem that is gone may only have been missed. So it counts as fixed only if a scenario or a pin
that showed it has put the code to the same test again, and the invariant held.
"""

from collections.abc import Iterator
from typing import NamedTuple

from wavetank.report import markup
from wavetank.report.markup import Html
from wavetank.report.page import rules
from wavetank.report.page.rendering import render
from wavetank.report.result import Result
from wavetank.search.problems import Problem, is_worded_alike, problems_of
from wavetank.search.record import ScenarioRecord, Sighting
from wavetank.search.text import counted

# With other seeds, the runs must be so many that they would miss the bug less often than this.
_MOST_CHANCE_OF_A_MISS = 0.05
_BROKEN = "broken", "waived", "expected"
_NOT_BROKEN = "held", "not broken"


class Entry(NamedTuple):
    title: str
    details: list[str]
    problem: int | None = None  # of the new result, to link to
    scenario: str | None = None  # likewise


class _Side:
    """One of the two results, with what the comparison looks up in it."""

    def __init__(self, result: Result) -> None:
        self.result, self.record = result, result.record
        self.problems = problems_of(self.record)
        self.scenarios = {each.scenario: each for each in self.record.scenarios}
        self.pins = {each.name: each for each in self.record.checks if each.kind == "pin"}
        self.fates = {name: rules.fates_of(result, each) for name, each in self.scenarios.items()}

    def fate(self, sighting: Sighting) -> rules.Fate | None:
        return self.fates.get(sighting.scenario, {}).get(sighting.invariant)

    def seeds(self, scenario: str) -> set[int]:
        """Of the runs that could be judged."""
        runs = self.result.runs
        return set(runs.seed[(runs.scenario == scenario) & (runs.outcome != "inconclusive")])


class Comparison:
    def __init__(self, result: Result, baseline: Result) -> None:
        self.new, self.old = _Side(result), _Side(baseline)
        self.newly_failing = list(self._newly_failing())
        self.still_failing = [each for each in self.new.problems if _is_among(each, self.old)]
        self.fixed: list[Entry] = []
        self.unproved: list[Entry] = []
        for problem in self.old.problems:
            if not _is_among(problem, self.new):
                self._judge_gone(problem)
        self.untested = list(self._untested())

    def _newly_failing(self) -> Iterator[Entry]:
        for problem in self.new.problems:
            sightings = list(problem.sightings)
            title = _title(problem)
            if _is_among(problem, self.old):
                sightings = [each for each in sightings if self._had_passed(each)]
                title += " It is not new, but it has spread."
            if sightings:
                yield Entry(title, list(map(self._before, sightings)), problem.number)
        for name, scenario in self.new.scenarios.items():
            before = self.old.scenarios.get(name)
            if scenario.verdict == "fail" and scenario.absent and not (before and before.absent):
                detail = f"It should break {', '.join(scenario.absent)}, and did not."
                yield Entry(name, [detail], scenario=name)

    def _had_passed(self, sighting: Sighting) -> bool:
        if sighting.pin:
            return sighting.pin in self.old.pins and self.old.pins[sighting.pin].verdict == "pass"
        fate = self.old.fate(sighting)
        return fate is not None and fate.state in _NOT_BROKEN

    def _before(self, sighting: Sighting) -> str:
        """What the baseline says of the same invariant in the same place."""
        place, fate = sighting.place, self.old.fate(sighting)
        if sighting.pin:
            if pin := self.old.pins.get(sighting.pin):
                return f"{place}: its verdict was {pin.verdict}."
            return f"{place}: the baseline did not have this pin."
        if fate is None:
            return f"{place}: the baseline did not test {sighting.invariant} there."
        words = {
            "held": f"held in {counted(fate.judged, 'case')}",
            "broken": "broke in another way",
            "expected": "broke, as it was then expected to",
        }.get(fate.state, f"was {fate.state}")
        verdict = self.old.scenarios[sighting.scenario].verdict
        return f"{place}: its verdict was {verdict}, and {sighting.invariant} {words}."

    def _judge_gone(self, problem: Problem) -> None:
        answers = [self._retest(each) for each in problem.sightings]
        details = list(dict.fromkeys(why for _, why in answers))
        is_proved = any(is_proof for is_proof, _ in answers)
        if is_proved and not any(map(self._may_persist, problem.sightings)):
            self.fixed.append(Entry(_title(problem), details))
        else:
            self.unproved.append(Entry(_title(problem), details))

    def _may_persist(self, sighting: Sighting) -> bool:
        """Only some runs are shrunk, so this bug may be behind others that broke its invariant."""
        if sighting.pin:
            return sighting.pin in self.new.pins and self.new.pins[sighting.pin].verdict == "fail"
        fate = self.new.fate(sighting)
        return fate is not None and fate.state in _BROKEN

    def _retest(self, sighting: Sighting) -> tuple[bool, str]:
        """Whether the new result shows that this sighting is gone, and why or why not."""
        place, rule = sighting.place, sighting.invariant
        if sighting.pin:
            if pin := self.new.pins.get(sighting.pin):
                return pin.verdict == "pass" and rule not in self._waived, f"{place}: {pin.detail}."
            return False, f"{place} was not replayed."
        before, fate = self.old.scenarios.get(place), self.new.fate(sighting)
        if before is None or fate is None:
            return False, f"{place} did not run."
        if fate.state not in _NOT_BROKEN:
            state = "still breaks" if fate.state in ("broken", "expected") else f"is {fate.state}"
            return False, f"{place}: {rule} {state}."
        if changed := _changes(before, self.new.scenarios[place]):
            return False, f"{place}: {rule} did not break, but the test differs in {changed}."
        if lost := self._no_longer_reached(place):
            return False, f"{place}: {rule} did not break, but no run had {', '.join(lost)}."
        earlier, now = self.old.seeds(place), self.new.seeds(place)
        then = f"It had broken in {sighting.runs:,} of {len(earlier):,}"
        if now and self._is_enough(sighting, earlier, now):
            return True, f"{place}: {rule} did not break in {counted(len(now), 'run')}. {then}."
        return False, f"{place}: {counted(len(now), 'run')} may have missed it. {then}."

    def _is_enough(self, sighting: Sighting, earlier: set[int], now: set[int]) -> bool:
        explored, explores = self.old.record.exploration, self.new.record.exploration
        if explores:
            return explores.exhausted and explored is not None and explored.bound == explores.bound
        if explored or not earlier:
            return False
        # A seed does not fix what a real server does.
        if earlier <= now and not self.new.scenarios[sighting.scenario].is_live:
            return True
        return (1 - min(1, sighting.runs / len(earlier))) ** len(now) < _MOST_CHANCE_OF_A_MISS

    @property
    def _waived(self) -> set[str]:
        return {waiver.invariant for waiver in self.new.record.waivers}

    def _no_longer_reached(self, name: str) -> list[str]:
        """The faults and required marks that the baseline's runs had, and the new ones lack."""
        before, now = self.old.scenarios[name], self.new.scenarios[name]
        faults = rules.terms(self.old.result, before.workload).faults
        wanted = [each for each in before.marks if each in faults or each in before.required_marks]
        return [each for each in wanted if each not in now.marks]

    def _untested(self) -> Iterator[Entry]:
        for name, before in self.old.scenarios.items():
            now = self.new.scenarios.get(name)
            if not before.runs:
                continue
            if now is None:
                yield Entry(f"{name} did not run.", [])
            elif not now.runs:
                why = "; ".join(now.omissions + now.doubts)
                yield Entry(name, [f"It had no run: {why}."], scenario=name)
            elif details := list(self._lost_in(name)):
                yield Entry(name, details, scenario=name)
        for name, pin in self.old.pins.items():
            now_pin = self.new.pins.get(name)
            if now_pin is None:
                yield Entry(f"pin {name} was not replayed.", [])
            elif now_pin.verdict == "inconclusive" and pin.verdict != "inconclusive":
                yield Entry(f"pin {name}", [now_pin.detail])

    def _lost_in(self, name: str) -> Iterator[str]:
        for rule, before in self.old.fates[name].items():
            now = self.new.fates[name].get(rule, rules.Fate("not checked"))
            was_judged = before.state in ("held", "broken")
            if now.state == "not checked" and before.state == "not broken":
                was_judged = True
            if was_judged and now.state in ("waived", "not exercised", "not checked"):
                yield f"{rule} is now {now.state}{f': {now.reason}' if now.reason else ''}."
        if lost := self._no_longer_reached(name):
            yield f"No run had {', '.join(lost)}."


def difference(result: Result, baseline: Result | None) -> Html:
    """What newly fails, what was fixed, and what is no longer tested."""
    if baseline is None:
        advice = "To add one: wavetank report DIR --baseline OLD"
        return markup.paragraph(f"There is no baseline. {advice}")
    return render("baseline.html", comparison=Comparison(result, baseline))


def _title(problem: Problem) -> str:
    lead = problem.lead
    return f"{lead.headline} Cause: {lead.cause}." if lead.cause else lead.headline


def _is_among(problem: Problem, side: _Side) -> bool:
    return any(_match(one, other) for one in problem.sightings for other in side.record.violations)


def _match(one: Sighting, other: Sighting) -> bool:
    """Across commits a cause may be worded anew, and an earlier release records none."""
    if one.cause and one.cause == other.cause:
        return True
    if one.cause and other.cause and _without_lines(one.cause) != _without_lines(other.cause):
        return False
    return is_worded_alike(one, other)


def _without_lines(cause: str) -> str:
    return "".join(letter for letter in cause if not letter.isdigit())


def _changes(before: ScenarioRecord, now: ScenarioRecord) -> str:
    """The settings and fault rates that differ, as far as both results record them."""
    if not (before.recipe and now.recipe):
        return ""
    old, new = before.definition, now.definition
    names = [name for name, value in old.settings.items() if new.settings.get(name, value) != value]
    names += [
        f"faults.{kind}" for kind, rate in old.faults.items() if new.faults.get(kind, 0) < rate
    ]
    if old.script != new.script:
        names.append("script")
    return ", ".join(names)

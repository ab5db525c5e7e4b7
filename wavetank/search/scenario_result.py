"""The runs of one scenario, added up, and the verdict that follows from them.

A scenario fails if a run broke an invariant that was not expected to break. It passes only if there
is also no *doubt*: a reason why finding no violation proves too little, such as a fault that never
struck. Each doubt comes with a *remedy*, which `advice.py` puts into words.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from wavetank.protocols.workload import Reach
from wavetank.search import reach
from wavetank.search.coverage import Coverage, State, by_reason
from wavetank.search.found import Found
from wavetank.search.recipe import recipe_of
from wavetank.search.record import (
    Remedy,
    ScenarioVerdict,
    Untold,
)
from wavetank.search.scenario import Scenario
from wavetank.search.summary import UNREPEATABLE, RunSummary
from wavetank.search.survey import Survey
from wavetank.search.text import counted
from wavetank.sim import faults

Doubt = tuple[str, Remedy]

STORAGE = "storage"  # listed as not checked, if the code keeps data where no fault reaches
_MOST_PROBLEMS_LISTED = 3
_OF_STORAGE = {
    kind.name
    for kind in (faults.SERVER_CRASH, faults.ENDPOINT_CRASH, faults.POWER_LOSS, *faults.DISK_FAULTS)
}


@dataclass
class ScenarioResult:
    scenario: Scenario
    survey: Survey
    runs: int = 0
    operations: int = 0
    succeeded: int = 0
    successes: Counter[str] = field(default_factory=Counter)  # by action
    reach: dict[str, Reach] = field(default_factory=dict)  # by handler
    marks: Counter[str] = field(default_factory=Counter)  # in how many runs each was reached
    judged: Counter[str] = field(default_factory=Counter)  # cases, by invariant
    unjudged: Counter[tuple[str, str]] = field(default_factory=Counter)  # by invariant and reason
    is_counted: bool = False  # the runs in a shard of format 1 do not count their cases
    broken: Counter[str] = field(default_factory=Counter)  # runs, by invariant
    waived: Counter[str] = field(default_factory=Counter)
    found: list[Found] = field(default_factory=list)
    untold: list[Untold] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # that kept runs from proving anything
    remedies: dict[str, Remedy] = field(default_factory=dict)  # by problem
    problem_runs: int = 0
    missed_cues: set[str] | None = None  # the scripted faults that fired in no run
    notes: tuple[str, ...] = ()  # of the first run that has any
    unfaulted: tuple[str, ...] = ()  # the storage that no fault could reach, in the first such run
    cut_short: str = ""  # what the time did not allow
    is_partial: bool = False  # one shard cannot tell what the others reach
    sample: RunSummary | None = None
    hasher: Any = field(default_factory=hashlib.sha256)

    def add(self, run: RunSummary) -> None:
        self.runs += 1
        self.operations += run.operations
        self.succeeded += run.succeeded
        self.successes.update(run.successes)
        reach.add_to(self.reach, run.reach)
        self.marks.update(run.marks)
        self.broken.update(run.broken.keys())
        self.waived.update(run.waived.keys())
        self.hasher.update(run.digest)
        self.notes = self.notes or run.notes
        self.unfaulted = self.unfaulted or run.unfaulted
        if run.series and (self.sample is None or _richness(run) > _richness(self.sample)):
            self.sample = run
        if run.problem:
            self.problem_runs += 1
            is_new = not any(each.endswith(run.problem) for each in self.problems)
            if is_new and len(self.problems) < _MOST_PROBLEMS_LISTED:
                remedy: Remedy = "determinism" if run.problem == UNREPEATABLE else "remove-cause"
                self.add_problem(f"seed {run.seed}: {run.problem}", remedy)
            return
        self.is_counted |= run.judged is not None
        self.judged.update(run.judged or {})
        self.unjudged.update({(name, why): cases for name, why, cases in run.unjudged})
        missed = set(run.missed_cues)
        self.missed_cues = missed if self.missed_cues is None else self.missed_cues & missed

    def add_problem(self, problem: str, remedy: Remedy) -> None:
        self.problems.append(problem)
        self.remedies[problem] = remedy

    @property
    def violated(self) -> bool:
        return any(not each.expected for each in self.found)

    @property
    def absent(self) -> list[str]:
        """The expected violations that did not occur."""
        if self.violated or self.is_partial or self.survey.skipped:
            return []  # not all of its seeds have run here, so they may yet occur
        seen = {each.failure.invariant for each in self.found}
        return [name for name in self.scenario.document.expect if name not in seen]

    @property
    def missed_marks(self) -> list[str]:
        required = self.scenario.document.require
        return [name for name in required if not self._has(name) and name not in self.not_checked]

    @property
    def not_checked(self) -> dict[str, str]:
        """What the scenario is about and this code cannot have, each with the reason."""
        document = self.scenario.document
        names = [rule.name for rule in self.scenario.workload.invariants]
        names += [*self._rated_faults, *document.require]
        reasons = self.survey.not_checked
        lacking = {name: reasons[name] for name in names if name in reasons and not self._has(name)}
        if self.unfaulted and not _OF_STORAGE.isdisjoint(self._rated_faults):
            lacking[STORAGE] = self.unfaulted[0]
        return lacking

    @property
    def doubts(self) -> list[str]:
        """Why a lack of violations proves too little."""
        return [doubt for doubt, _ in self._doubts()]

    @property
    def verdict(self) -> ScenarioVerdict:
        if self.violated or (self.absent and self._had_its_own_seeds and not self.problems):
            return "fail"
        if self.doubts:
            return "inconclusive"
        return "skipped" if self.survey.skipped else "pass"

    @property
    def coverage(self) -> dict[str, Coverage]:
        rules = () if self.survey.skipped else self.scenario.workload.invariants
        return {rule.name: self._coverage_of(rule.name) for rule in rules}

    def remarks(self) -> Iterator[str]:
        """Yields a line for each thing that limits what the verdict means.

        It leaves out what is listed once for all scenarios: the invariants that were not judged,
        and the features that are absent.
        """
        listed_once = set(self.survey.absent.values())
        if self._had_its_own_seeds:
            yield from (f"expected a violation of {name}, and found none" for name in self.absent)
        for each in self.untold:
            if each.invariant not in self.scenario.document.expect:
                yield each.describe()
        yield from self.doubts
        yield from (f"skipped: {why}" for why in self._why_skipped if why not in listed_once)
        coverage = self.coverage
        for name, invariant in coverage.items():
            if invariant.state == "waived":
                yield f"{name}: {invariant.describe()}"
        others = {
            name: why
            for name, why in self.not_checked.items()
            if name not in coverage and why not in listed_once
        }
        if self.verdict == "pass":
            yield from (f"not checked: {names}" for names in by_reason(others))

    def to_json(self) -> dict[str, Any]:
        document = self.scenario.document
        return {
            "scenario": self.scenario.name,
            "workload": document.workload,
            "subject": self.scenario.subject_names,
            "verdict": self.verdict,
            "runs": self.runs,
            "operations": self.operations,
            "digest": self.hasher.hexdigest(),
            "recipe": msgspec.to_builtins(recipe_of(self.scenario)),
            "marks": dict(sorted(self.marks.items())),
            "invariants": [rule.name for rule in self.scenario.workload.invariants],
            "checks": msgspec.to_builtins(self.coverage),
            "handlers": reach.to_json(self.reach),
            "required_marks": list(document.require),
            "missed_marks": self.missed_marks,
            "absent": self.absent,
            "doubts": self.doubts,
            "skipped": [f"skipped: {why}" for why in self._why_skipped],
            "lacks": self.survey.absent,
            "allowed": list(document.allow),
            "not_checked": list(self.not_checked),
            "reasons": self.not_checked,
            "sample_seed": self.sample.seed if self.sample else None,
            "counted": self.is_counted or self.problem_runs >= self.runs,
            "remedies": self._remedies,
            "untold": msgspec.to_builtins(self.untold),
        }

    @property
    def _remedies(self) -> list[Remedy]:
        """One for each doubt. If the time cut the seeds short, the remedy is time, not seeds."""
        lack: Remedy = "more-time" if self.cut_short else "more-seeds"
        return [lack if remedy == "more-seeds" else remedy for _, remedy in self._doubts()]

    @property
    def _why_skipped(self) -> list[str]:
        reasons = self.survey.skipped, *self.survey.left_out, self.cut_short
        return [why for why in reasons if why]

    @property
    def _rated_faults(self) -> list[str]:
        return [name for name, rate in self.scenario.document.faults.items() if rate]

    @property
    def _had_its_own_seeds(self) -> bool:
        """Whether it had as many runs as the scenario's file asks for."""
        document = self.scenario.document
        return self.runs >= min(document.seeds, document.max_seeds)

    def _has(self, name: str) -> bool:
        """Whether any run reached this mark, had this fault, or came to a case of this rule."""
        return any(counts[name] for counts in (self.marks, self.judged, self.broken, self.waived))

    def _doubts(self) -> Iterator[Doubt]:
        for problem in self.problems:
            yield problem, self.remedies.get(problem, "remove-cause")
        if (more := self.problem_runs - len(self.problems)) > 0:
            yield f"{more} more runs proved nothing", "as-above"
        if self.violated or self.survey.skipped:
            return
        if self.is_partial or (self.problems and self.problem_runs >= self.runs):
            return
        if self.absent and not self._had_its_own_seeds:
            runs = counted(self.runs, "run")
            yield f"{', '.join(self.absent)} should break, but {runs} may be too few", "more-seeds"
        if self.missed_marks:
            yield f"no run reached {', '.join(self.missed_marks)}; try more seeds", "more-seeds"
        for cue in sorted(self.missed_cues or ()):
            yield f"the scripted {cue} never struck", "move-cue"
        if not self.succeeded:
            yield "no operation succeeded", "serve-calls"
        elif failing := [action for action, count in self.successes.items() if not count]:
            yield f"no {' and no '.join(failing)} succeeded", "serve-calls"
        yield from reach.doubts(self.reach)
        if self.is_counted:
            yield from self._doubts_of_faults()
            yield from self._doubts_of_checks()

    def _doubts_of_faults(self) -> Iterator[Doubt]:
        """The faults that the scenario asks for and that cannot strike, or never did."""
        document, not_checked = self.scenario.document, self.not_checked
        kinds = {kind.name for kind in self.scenario.workload.faults}
        asked = document.insist if document.adapts else [*self._rated_faults, *document.require]
        impossible = {
            name: not_checked[name] for name in asked if name in kinds and name in not_checked
        }
        for names in by_reason(impossible):
            yield f"cannot strike: {names}", "drop-fault"
        excused = {*not_checked, *self.missed_marks, *self.marks, *self.scenario.optional_faults()}
        if missed := [name for name in self._rated_faults if name not in excused]:
            yield (
                f"{', '.join(missed)} never struck; try more seeds, or a higher rate",
                "more-seeds",
            )

    def _doubts_of_checks(self) -> Iterator[Doubt]:
        """The invariants that judged no case, or that cannot see what they need.

        A scenario that has shown its expected violation need exercise nothing else.
        """
        rules, coverage = self.scenario.workload.invariants, self.coverage
        idle = [
            rule.name
            for rule in rules
            if not rule.is_occasional and coverage[rule.name].state == "not exercised"
        ]
        if idle and not self.found:
            yield f"{', '.join(idle)} judged nothing; try more seeds", "more-seeds"
        unseen = {name: self.survey.not_checked[name] for name in self.survey.unseen}
        for checks in by_reason(unseen):
            yield f"cannot be judged: {checks}", "expose"

    def _coverage_of(self, name: str) -> Coverage:
        document, reason = self.scenario.document, ""
        state: State
        if self.broken[name]:
            state = "expected" if name in document.expect else "broken"
        elif self.waived[name]:
            state, reason = "waived", document.reasons.get(name, "no reason is given")
        elif self.judged[name]:
            state = "held"
        elif name in self.survey.not_checked:
            state, reason = "not checked", self.survey.not_checked[name]
        else:
            state = "not exercised"
        unjudged = {why: n for (rule, why), n in sorted(self.unjudged.items()) if rule == name}
        runs = self.broken[name] + self.waived[name]
        return Coverage(state, self.judged[name], unjudged, runs, reason)


def _richness(run: RunSummary) -> tuple[int, int]:
    """Ranks runs for the report's sample: first by the figures with data, then by the marks."""
    return sum(bool(rows) for rows in (run.series or {}).values()), len(run.marks)

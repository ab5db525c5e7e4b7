"""What a campaign found, and the verdict that follows."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from wavetank.protocols.workload import Reach
from wavetank.search import reach
from wavetank.search.coverage import Coverage, State, by_reason
from wavetank.search.failure import Failure
from wavetank.search.outline import Outline
from wavetank.search.provenance import Provenance
from wavetank.search.recipe import recipe_of
from wavetank.search.record import (
    GateCheck,
    Remedy,
    ScenarioVerdict,
    Stated,
    Terms,
    Untold,
    Verdict,
    by_role,
)
from wavetank.search.scenario import Scenario
from wavetank.search.summary import UNREPEATABLE, RunSummary
from wavetank.search.survey import Survey
from wavetank.search.text import counted
from wavetank.sim import faults

Doubt = tuple[str, Remedy]

RESULT_FORMAT = 1
RESULT_FILE = "result.json"
STORAGE = "storage"  # is not checked, if the code keeps data where no fault reaches
_MOST_PROBLEMS_LISTED = 3
_OF_STORAGE = {
    kind.name
    for kind in (faults.SERVER_CRASH, faults.ENDPOINT_CRASH, faults.POWER_LOSS, *faults.DISK_FAULTS)
}


@dataclass
class Found:
    failure: Failure
    file: Path
    expected: bool
    count: int = 1  # of the runs that broke the invariant in this way, and those in `untold`
    untold: int = 0  # runs that broke it in a way that was not shrunk
    pin: str = ""  # its name, if a pin showed this

    @property
    def in_folder(self) -> Path:
        """The file's path from the result folder."""
        depth = len(self.failure.path_in(Path("pins" if self.pin else "")).parts)
        return Path(*self.file.parts[-depth:])

    def to_json(self) -> dict[str, Any]:
        failure = self.failure
        return {
            "invariant": failure.invariant,
            "scenario": failure.scenario,
            "seed": failure.plan.seed,
            "steps": len(failure.story),
            "file": str(self.file),
            "headline": failure.headline,
            "count": self.count,
        }

    def to_sighting(self) -> dict[str, Any]:
        """As `result.json` lists it."""
        failure = self.failure
        return self.to_json() | {
            "path": self.in_folder.as_posix(),
            "untold": self.untold,
            "harm": failure.harm if failure.source else None,  # an earlier release gave neither
            "cause": failure.cause,
            "pin": self.pin,
            "subject": failure.definition.get("subject", {}),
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
    unjudged: Counter[tuple[str, str]] = field(default_factory=Counter)  # and by the reason
    is_counted: bool = False  # the runs in a shard of format 1 do not count their cases
    broken: Counter[str] = field(default_factory=Counter)  # runs, by invariant
    waived: Counter[str] = field(default_factory=Counter)
    found: list[Found] = field(default_factory=list)
    untold: list[Untold] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)  # that kept runs from proving anything
    remedies: dict[str, Remedy] = field(default_factory=dict)  # for those
    problem_runs: int = 0
    missed_cues: set[str] | None = None  # the scripted faults that fired in no run
    notes: tuple[str, ...] = ()  # of the first run that has any
    unfaulted: tuple[str, ...] = ()  # likewise: the storage that no fault could reach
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
        seen = {each.failure.invariant for each in self.found}
        is_open = self.violated or self.is_partial or self.survey.skipped
        return [name for name in self.scenario.document.expect if name not in seen and not is_open]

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
        """All that limits what its verdict means.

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
        yield from (f"{n}: {c.describe()}" for n, c in coverage.items() if c.state == "waived")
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
        """More seeds would not help if the time did not allow those that it had."""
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
        document, not_checked = self.scenario.document, self.not_checked
        kinds = {kind.name for kind in self.scenario.workload.faults}
        asked = document.insist if document.adapts else [*self._rated_faults, *document.require]
        impossible = {n: not_checked[n] for n in asked if n in kinds and n in not_checked}
        yield from ((f"cannot strike: {names}", "drop-fault") for names in by_reason(impossible))
        excused = {*not_checked, *self.missed_marks, *self.marks, *self.scenario.optional_faults()}
        if missed := [name for name in self._rated_faults if name not in excused]:
            yield (
                f"{', '.join(missed)} never struck; try more seeds, or a higher rate",
                "more-seeds",
            )

    def _doubts_of_checks(self) -> Iterator[Doubt]:
        """A scenario that exists to show a violation need exercise nothing else."""
        rules, coverage = self.scenario.workload.invariants, self.coverage
        idle = [
            r.name
            for r in rules
            if not r.is_occasional and coverage[r.name].state == "not exercised"
        ]
        if idle and not self.found:
            yield f"{', '.join(idle)} judged nothing; try more seeds", "more-seeds"
        unseen = {name: self.survey.not_checked[name] for name in self.survey.unseen}
        yield from ((f"cannot be judged: {checks}", "expose") for checks in by_reason(unseen))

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


@dataclass
class Campaign:
    results: list[ScenarioResult] = field(default_factory=list)
    checks: list[GateCheck] = field(default_factory=list)
    broken_pins: list[Found] = field(default_factory=list)
    waivers: list[dict[str, str]] = field(default_factory=list)
    shard: str | None = None  # "1/4"
    exploration: dict[str, Any] | None = None
    interrupted: bool = False
    hash_seed: int | None = None  # the PYTHONHASHSEED of the processes that ran the code
    provenance: Provenance | None = None

    @property
    def verdict(self) -> Verdict:
        verdicts = {each.verdict for each in self.results} | {each.verdict for each in self.checks}
        if "fail" in verdicts:
            return "fail"
        has_run = any(each.verdict == "pass" for each in self.results)
        return (
            "pass"
            if has_run and not (self.interrupted or "inconclusive" in verdicts)
            else "inconclusive"
        )

    @property
    def subjects(self) -> dict[str, list[str]]:
        """The names of all the code that was tested, by role."""
        return by_role(result.scenario.subject_names for result in self.results)

    @property
    def found(self) -> list[Found]:
        return self.broken_pins + [each for result in self.results for each in result.found]

    def to_json(self) -> dict[str, Any]:
        digests = b"".join(result.hasher.digest() for result in self.results)
        workloads = [result.scenario.workload for result in self.results]
        terms = {workload.name: terms_of(workload) for workload in workloads}
        return {
            "kind": "wavetank-result",
            "format": RESULT_FORMAT,
            "verdict": self.verdict,
            "subjects": self.subjects,
            "runs": sum(result.runs for result in self.results),
            "operations": sum(result.operations for result in self.results),
            "digest": hashlib.sha256(digests).hexdigest(),
            "violations": [each.to_sighting() for each in self.found if not each.expected],
            "expected": [each.to_sighting() for each in self.found if each.expected],
            "interrupted": self.interrupted,
            "hash_seed": self.hash_seed,
            "shard": self.shard,
            "exploration": self.exploration,
            "checks": msgspec.to_builtins(self.checks),
            "waivers": self.waivers,
            "scenarios": [result.to_json() for result in self.results],
            "provenance": msgspec.to_builtins(self.provenance),
            "terms": msgspec.to_builtins(terms),
        }

    def save(self, folder: Path) -> dict[str, Any]:
        """This file comes last, so a folder without it is known to be partial."""
        result = self.to_json()
        (folder / RESULT_FILE).write_text(json.dumps(result, indent=2) + "\n", encoding="utf-8")
        return result


def terms_of(workload: Outline) -> Terms:
    """A result carries these, so that its report need not import a user's workload."""
    return Terms(
        {rule.name: Stated(rule.holds, rule.source, rule.harm) for rule in workload.invariants},
        {kind.name: kind.summary for kind in workload.faults},
        {name: mark.summary for name, mark in workload.marks.items()},
    )


def _richness(run: RunSummary) -> tuple[int, int]:
    """The sample of a scenario is the run that has data for most figures, and then most marks."""
    return sum(bool(rows) for rows in (run.series or {}).values()), len(run.marks)

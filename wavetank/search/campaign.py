"""Many seeds of many scenarios, folded into one verdict."""

import contextlib
import hashlib
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from wavetank.scenario import Scenario
from wavetank.search.failure import Failure
from wavetank.search.shrink import Shrinker
from wavetank.search.trial import Runner
from wavetank.search.workers import RunSummary, run_seeds

Verdict = Literal["pass", "fail", "inconclusive"]

RESULT_FORMAT = 1
_MOST_PROBLEMS_LISTED = 3


@dataclass(frozen=True)
class Budget:
    first_seed: int = 0
    seeds: int | None = None  # for each scenario; with no time either, the scenario's own number
    seconds: float | None = None  # for all scenarios together
    jobs: int = 1

    def seeds_for(self, scenario: Scenario) -> range:
        document = scenario.document
        wanted = self.seeds or (document.max_seeds if self.seconds else document.seeds)
        return range(self.first_seed, self.first_seed + min(wanted, document.max_seeds))


@dataclass
class Found:
    failure: Failure
    file: Path
    expected: bool

    def to_json(self) -> dict[str, Any]:
        failure = self.failure
        return {
            "invariant": failure.invariant,
            "scenario": failure.scenario,
            "seed": failure.plan.seed,
            "steps": len(failure.story),
            "file": str(self.file),
            "headline": failure.headline,
        }


@dataclass
class ScenarioResult:
    scenario: Scenario
    not_checked: list[str]
    runs: int = 0
    operations: int = 0
    succeeded: int = 0
    marks: Counter[str] = field(default_factory=Counter)  # in how many runs each was reached
    found: list[Found] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    problem_runs: int = 0
    missed_cues: set[str] | None = None  # the scripted faults that fired in no run
    notes: tuple[str, ...] = ()
    hasher: Any = field(default_factory=hashlib.sha256)

    def add(self, run: RunSummary) -> None:
        self.runs += 1
        self.operations += run.operations
        self.succeeded += run.succeeded
        self.marks.update(run.marks)
        self.hasher.update(run.digest)
        self.notes = self.notes or run.notes
        if run.problem:
            self.problem_runs += 1
            if len(self.problems) < _MOST_PROBLEMS_LISTED:
                self.problems.append(f"seed {run.seed}: {run.problem}")
        elif self.missed_cues is None:
            self.missed_cues = set(run.missed_cues)
        else:
            self.missed_cues &= set(run.missed_cues)

    @property
    def violated(self) -> bool:
        return any(not each.expected for each in self.found)

    @property
    def absent(self) -> list[str]:
        """The expected violations that did not occur."""
        seen = {each.failure.invariant for each in self.found}
        return [] if self.violated else [n for n in self.scenario.document.expect if n not in seen]

    @property
    def missed_marks(self) -> list[str]:
        required = self.scenario.document.require
        return [mark for mark in required if not self.marks[mark] and mark not in self.not_checked]

    @property
    def doubts(self) -> list[str]:
        """Why a lack of violations proves too little."""
        doubts = list(self.problems)
        if self.problem_runs > len(doubts):
            doubts.append(f"{self.problem_runs - len(doubts)} more runs proved nothing")
        if self.violated:
            return doubts
        if self.missed_marks:
            doubts.append(f"no run reached {', '.join(self.missed_marks)}; try more seeds")
        doubts += [f"the scripted {cue} never struck" for cue in sorted(self.missed_cues or ())]
        if not self.succeeded:
            doubts.append("no operation succeeded")
        return doubts

    @property
    def verdict(self) -> Verdict:
        if self.violated or (self.absent and not self.problems):
            return "fail"
        return "inconclusive" if self.doubts else "pass"

    def to_json(self) -> dict[str, Any]:
        document = self.scenario.document
        relevant = {*document.faults, *document.require}
        relevant.update(rule.name for rule in self.scenario.workload.invariants)
        return {
            "scenario": self.scenario.name,
            "subject": self.scenario.subject_names,
            "verdict": self.verdict,
            "runs": self.runs,
            "operations": self.operations,
            "digest": self.hasher.hexdigest(),
            "marks": dict(sorted(self.marks.items())),
            "missed_marks": self.missed_marks,
            "absent": self.absent,
            "doubts": self.doubts,
            "allowed": list(document.allow),
            "not_checked": [name for name in self.not_checked if name in relevant],
        }


class Progress:
    """Hears how a campaign is going."""

    def began(self, scenario: Scenario, runs: int | None) -> None: ...
    def ran(self) -> None: ...
    def shrinking(self, invariant: str) -> None: ...
    def ended(self, result: ScenarioResult) -> None: ...


@dataclass
class Campaign:
    results: list[ScenarioResult] = field(default_factory=list)
    interrupted: bool = False

    @property
    def verdict(self) -> Verdict:
        verdicts = {result.verdict for result in self.results}
        if "fail" in verdicts:
            return "fail"
        return "inconclusive" if self.interrupted or verdicts != {"pass"} else "pass"

    def to_json(self) -> dict[str, Any]:
        found = [each for result in self.results for each in result.found]
        digests = b"".join(result.hasher.digest() for result in self.results)
        return {
            "kind": "wavetank-result",
            "format": RESULT_FORMAT,
            "verdict": self.verdict,
            "runs": sum(result.runs for result in self.results),
            "operations": sum(result.operations for result in self.results),
            "digest": hashlib.sha256(digests).hexdigest(),
            "violations": [each.to_json() for each in found if not each.expected],
            "expected": [each.to_json() for each in found if each.expected],
            "interrupted": self.interrupted,
            "scenarios": [result.to_json() for result in self.results],
        }


def run_campaign(
    scenarios: Sequence[Scenario], budget: Budget, out: Path, progress: Progress | None = None
) -> Campaign:
    """Each scenario stops at its first unexpected violation. Ctrl-C keeps what was found."""
    progress = progress or Progress()
    campaign, began = Campaign(), time.monotonic()
    try:
        for index, scenario in enumerate(scenarios):
            runner = Runner(scenario)
            unchecked = scenario.workload.not_checked(scenario.settings, runner.subjects)
            campaign.results.append(result := ScenarioResult(scenario, unchecked))
            deadline = None
            if budget.seconds:
                now = time.monotonic()
                deadline = now + (began + budget.seconds - now) / (len(scenarios) - index)
            try:
                _search(runner, result, budget, deadline, out, progress)
            except KeyboardInterrupt:
                result.problems.append("interrupted")
                progress.ended(result)
                raise
            progress.ended(result)
    except KeyboardInterrupt:
        campaign.interrupted = True
    return campaign


def _search(
    runner: Runner,
    result: ScenarioResult,
    budget: Budget,
    deadline: float | None,
    out: Path,
    progress: Progress,
) -> None:
    scenario = runner.scenario
    seeds, expected = budget.seeds_for(scenario), scenario.document.expect
    progress.began(scenario, None if deadline and not budget.seeds else len(seeds))
    with contextlib.closing(run_seeds(scenario, seeds, budget.jobs)) as runs:
        for run in runs:
            result.add(run)
            progress.ran()
            seen = {each.failure.invariant for each in result.found}
            for invariant in () if run.problem else run.broken:
                if invariant not in seen:
                    progress.shrinking(invariant)
                    _shrink(runner, result, run.seed, invariant, invariant in expected, out)
                if result.violated:
                    return
            if deadline and time.monotonic() > deadline:
                return


def _shrink(
    runner: Runner, result: ScenarioResult, seed: int, invariant: str, expected: bool, out: Path
) -> None:
    trial = runner.run_seed(seed)
    if trial.violation(invariant) is None:
        result.problem_runs += 1
        result.problems.append(
            f"seed {seed}: {invariant} broke in a worker, but not when run again"
        )
        return
    shrinker = Shrinker(runner, trial, invariant)
    try:
        shrinker.shrink()
    finally:
        failure = Failure.of(runner.scenario, shrinker.best, invariant)
        result.found.append(Found(failure, failure.save(out), expected))

"""What a campaign found, and the verdict that follows."""

import hashlib
import json
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from wavetank.search.failure import Failure
from wavetank.search.scenario import Scenario
from wavetank.search.summary import RunSummary
from wavetank.search.survey import Survey

Verdict = Literal["pass", "fail", "inconclusive"]

RESULT_FORMAT = 1
RESULT_FILE = "result.json"
_MOST_PROBLEMS_LISTED = 3


@dataclass
class Found:
    failure: Failure
    file: Path
    expected: bool
    count: int = 1  # of the runs that broke the invariant in this way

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


@dataclass
class ScenarioResult:
    scenario: Scenario
    survey: Survey
    runs: int = 0
    operations: int = 0
    succeeded: int = 0
    marks: Counter[str] = field(default_factory=Counter)  # in how many runs each was reached
    found: list[Found] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    problem_runs: int = 0
    missed_cues: set[str] | None = None  # the scripted faults that fired in no run
    notes: tuple[str, ...] = ()
    is_partial: bool = False  # one shard cannot tell what the others reach
    sample: RunSummary | None = None
    hasher: Any = field(default_factory=hashlib.sha256)

    def add(self, run: RunSummary) -> None:
        self.runs += 1
        self.operations += run.operations
        self.succeeded += run.succeeded
        self.marks.update(run.marks)
        self.hasher.update(run.digest)
        self.notes = self.notes or run.notes
        if run.series and (self.sample is None or len(run.marks) > len(self.sample.marks)):
            self.sample = run
        if run.problem:
            self.problem_runs += 1
            if len(self.problems) < _MOST_PROBLEMS_LISTED:
                self.problems.append(f"seed {run.seed}: {run.problem}")
        elif self.missed_cues is None:
            self.missed_cues = set(run.missed_cues)
        else:
            self.missed_cues &= set(run.missed_cues)

    @property
    def not_checked(self) -> dict[str, str]:
        return self.survey.not_checked

    @property
    def violated(self) -> bool:
        return any(not each.expected for each in self.found)

    @property
    def absent(self) -> list[str]:
        """The expected violations that did not occur."""
        seen = {each.failure.invariant for each in self.found}
        expected = () if self.violated or self.is_partial else self.scenario.document.expect
        return [name for name in expected if name not in seen]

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
        if self.violated or self.is_partial:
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
        relevant.update(rules := [rule.name for rule in self.scenario.workload.invariants])
        return {
            "scenario": self.scenario.name,
            "workload": document.workload,
            "subject": self.scenario.subject_names,
            "verdict": self.verdict,
            "runs": self.runs,
            "operations": self.operations,
            "digest": self.hasher.hexdigest(),
            "marks": dict(sorted(self.marks.items())),
            "invariants": rules,
            "required_marks": list(document.require),
            "missed_marks": self.missed_marks,
            "absent": self.absent,
            "doubts": self.doubts,
            "skipped": [note for note in self.notes if note.startswith("skipped")],
            "allowed": list(document.allow),
            "not_checked": [
                name
                for name in dict.fromkeys(self.not_checked)
                if name in relevant - self.marks.keys()
            ],
            "sample_seed": self.sample.seed if self.sample else None,
        }


@dataclass
class Check:
    """Something that the gate did besides running scenarios."""

    kind: Literal["pin", "canary"]
    name: str
    verdict: Verdict
    detail: str


@dataclass
class Campaign:
    results: list[ScenarioResult] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    broken_pins: list[Found] = field(default_factory=list)
    waivers: list[dict[str, str]] = field(default_factory=list)
    shard: str | None = None  # "1/4"
    exploration: dict[str, Any] | None = None
    interrupted: bool = False
    hash_seed: int | None = None  # the PYTHONHASHSEED of the processes that ran the code

    @property
    def verdict(self) -> Verdict:
        verdicts = {each.verdict for each in self.results} | {each.verdict for each in self.checks}
        if "fail" in verdicts:
            return "fail"
        return "inconclusive" if self.interrupted or verdicts != {"pass"} else "pass"

    @property
    def found(self) -> list[Found]:
        return self.broken_pins + [each for result in self.results for each in result.found]

    def to_json(self) -> dict[str, Any]:
        digests = b"".join(result.hasher.digest() for result in self.results)
        return {
            "kind": "wavetank-result",
            "format": RESULT_FORMAT,
            "verdict": self.verdict,
            "runs": sum(result.runs for result in self.results),
            "operations": sum(result.operations for result in self.results),
            "digest": hashlib.sha256(digests).hexdigest(),
            "violations": [each.to_json() for each in self.found if not each.expected],
            "expected": [each.to_json() for each in self.found if each.expected],
            "interrupted": self.interrupted,
            "hash_seed": self.hash_seed,
            "shard": self.shard,
            "exploration": self.exploration,
            "checks": list(map(asdict, self.checks)),
            "waivers": self.waivers,
            "scenarios": [result.to_json() for result in self.results],
        }

    def save(self, folder: Path) -> dict[str, Any]:
        """This file comes last, so a folder without it is known to be partial."""
        result = self.to_json()
        (folder / RESULT_FILE).write_text(json.dumps(result, indent=2) + "\n", encoding="utf-8")
        return result

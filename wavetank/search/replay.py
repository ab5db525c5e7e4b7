"""Running a saved failure again, on the same code or on a repair."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from wavetank.search.catalog import customize
from wavetank.search.failure import Failure
from wavetank.search.outcome import Verdict
from wavetank.search.runner import Runner
from wavetank.search.scenario import Scenario
from wavetank.search.trial import Trial


@dataclass
class Replay:
    saved: Failure
    trial: Trial
    failure: Failure | None
    doubts: list[str]

    @property
    def verdict(self) -> Verdict:
        return "fail" if self.failure else "inconclusive" if self.doubts else "pass"


def replay(path: Path, subjects: Mapping[str, str]) -> Replay:
    saved = Failure.load(path)
    return run_again(saved, customize([saved.to_scenario(path)], subjects)[0])


def run_again(saved: Failure, scenario: Scenario) -> Replay:
    trial = Runner(scenario).run_plan(saved.plan)
    violations = trial.findings.violations
    violation = trial.violation(saved.invariant) or (violations[0] if violations else None)
    doubts = [trial.problem] if trial.problem else []
    doubts += [
        f'the fault {fault.kind} at "{fault.at}" no longer strikes'
        for fault in saved.plan.faults
        if fault not in trial.plan.faults
    ]
    failure = Failure.of(scenario, trial, violation.invariant) if violation else None
    return Replay(saved, trial, failure, doubts)

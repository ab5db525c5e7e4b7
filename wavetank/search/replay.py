"""Running a saved failure again, on the same code or on a repair."""

import contextlib
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from wavetank.errors import BadInput
from wavetank.search import jobs, locating, workers
from wavetank.search.catalog import customize
from wavetank.search.failure import Failure
from wavetank.search.record import Verdict
from wavetank.search.scenario import Scenario
from wavetank.search.text import pytest_command
from wavetank.search.trial import Trial
from wavetank.sim.trace import Event

_PYTEST_VERDICTS: dict[int, Verdict] = {0: "pass", 1: "fail"}


@dataclass
class Replay:
    saved: Failure
    failure: Failure | None
    doubts: list[str]
    events: list[Event]
    operations: int
    digest: str
    is_waived: bool  # the saved invariant broke again, and the scenario allows that
    with_fixtures: str = ""  # the command that replays it in pytest, if this replay was outside

    @property
    def verdict(self) -> Verdict:
        if self.failure:
            return "fail"
        return "inconclusive" if self.doubts else "pass"

    @property
    def notes(self) -> list[str]:
        if self.failure:
            return []
        notes = []
        if self.saved.hash_seed is None:
            notes.append(
                "the file records no hash seed, so a failure that depends on the order of a set "
                "may need another PYTHONHASHSEED"
            )
        if self.with_fixtures:
            notes.append(f"no fixture of its test was set up; for that, run: {self.with_fixtures}")
        return notes


def replay(path: Path, subjects: Mapping[str, str], project: Path | None = None) -> Replay:
    """Runs the plan of a failure file, with `subjects` in place of its own code.

    `project` is the folder from which the file names its code. By default it is looked for.
    """
    saved = Failure.load(path)
    command = pytest_command(saved, path) if saved.origin else ""
    if saved.origin and saved.origin.needs_pytest:
        raise BadInput(f"only pytest can set up the test of this failure. Run: {command}")
    project = project or locating.project_of(saved, path, subjects)
    if project != Path.cwd():
        subjects = {role: locating.anchored(name) for role, name in subjects.items()}
    try:
        with contextlib.chdir(project):
            again = run_again(saved, customize([saved.to_scenario(path)], subjects)[0])
    except BadInput as error:
        lines = [str(error)]
        if locating.missing_from(project, saved, subjects):
            lines.append(locating.advice(path, shlex.join(["wavetank", "replay", str(path)])))
        if command:
            lines.append(f"pytest found this failure, and can replay it: {command}")
        raise BadInput("\n".join(lines)) from None
    again.with_fixtures = command
    return again


def replay_in_pytest(path: Path, project: Path) -> Verdict:
    """Runs the test that found the failure, with its fixtures and parameters."""
    saved = Failure.load(path)
    if saved.origin is None:
        raise BadInput(f"{path}: pytest did not find this failure; leave out --pytest")
    if not locating.found_in(project, [saved.origin.node]):
        command = shlex.join(["wavetank", "replay", str(path), "--pytest"])
        raise BadInput(f"{saved.origin.node} is not here.\n{locating.advice(path, command)}")
    environment = dict(os.environ)
    if (hash_seed := hash_seed_of(saved)) is not None:
        environment["PYTHONHASHSEED"] = str(hash_seed)
    words = [sys.executable, "-m", "pytest", f"--wavetank-replay={path.resolve()}", "--"]
    status = subprocess.run([*words, saved.origin.node], cwd=project, env=environment).returncode
    return _PYTEST_VERDICTS.get(status, "inconclusive")


def run_again(saved: Failure, scenario: Scenario) -> Replay:
    return workers.call(_run_again, saved, scenario, hash_seed=hash_seed_of(saved))


def hash_seed_of(saved: Failure) -> int | None:
    if not 0 <= (saved.hash_seed or 0) <= workers.MOST_HASH_SEED:
        raise BadInput(f"a failure's hash_seed is from 0 to {workers.MOST_HASH_SEED}")
    return saved.hash_seed


def _run_again(saved: Failure, scenario: Scenario) -> Replay:
    trial = jobs.run_plan(scenario, saved.plan)
    return compare(saved, trial, partial(jobs.failure_of, scenario, trial))


def compare(saved: Failure, trial: Trial, failure_of: Callable[[str], Failure]) -> Replay:
    """Judges a run of the saved plan. `failure_of` is given the invariant that it broke, if any."""
    violations = trial.findings.violations
    violation = trial.violation(saved.invariant) or (violations[0] if violations else None)
    doubts = [trial.problem] if trial.problem else []
    doubts += [
        f'the fault {fault.kind} at "{fault.at}" no longer strikes'
        for fault in saved.plan.faults
        if fault not in trial.plan.faults
    ]
    failure = failure_of(violation.invariant) if violation else None
    operations = len(trial.findings.history)
    is_waived = any(each.invariant == saved.invariant for each in trial.findings.waived)
    return Replay(saved, failure, doubts, trial.events, operations, trial.digest().hex(), is_waived)

"""Running one seed or one failure again, for a caller that lives long, such as a notebook.

A worker keeps the code that it has loaded. Between two calls the user may have edited that code, so
each call first asks the worker, and replaces it if a file has changed.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from wavetank.errors import BadInput, unknown
from wavetank.search import jobs, replay, worker, workers
from wavetank.search import scenario as scenarios
from wavetank.search.failure import Failure
from wavetank.search.scenario import Scenario
from wavetank.search.trial import Trial
from wavetank.sim.trace import Event

_files: set[Path] = set()  # in a worker: of the code under test that it holds


@dataclass
class Revisited:
    """A whole run, as plain data."""

    scenario: str
    seed: int
    subjects: dict[str, str]
    events: list[Event]
    digest: str
    operations: int
    faults: int
    failures: list[Failure]  # one for each invariant that broke
    waived: list[str]  # the invariants that broke and are allowed to
    doubts: list[str]  # why it proves nothing


def seed_again(
    name: str,
    definition: Mapping[str, Any],
    seed: int,
    subjects: Mapping[str, str],
    hash_seed: int | None,
) -> Revisited:
    return _on_current_code(_run_seed, name, definition, seed, subjects, hash_seed=hash_seed)


def failure_again(saved: Failure, subjects: Mapping[str, str]) -> Revisited:
    return _on_current_code(_run_failure, saved, subjects, hash_seed=replay.hash_seed_of(saved))


def _on_current_code(
    job: Callable[..., Revisited], *arguments: Any, hash_seed: int | None
) -> Revisited:
    if workers.call(_has_old_code, hash_seed=hash_seed):
        workers.start_afresh()
    try:
        return workers.call(job, *arguments, hash_seed=hash_seed)
    except BadInput:
        workers.start_afresh()  # the user will now edit the code, and no worker is left to notice
        raise


def _has_old_code() -> bool:
    _note_the_files()
    return any(not file.exists() or file.stat().st_ctime >= worker.started_at for file in _files)


def _note_the_files() -> None:
    """Adds the files of the code that is loaded now to `_files`.

    A bundle also lists inputs that never were files, which must not pass for deleted ones.
    """
    _files.update(path for path in jobs.loaded_files() if path.is_file())


def _run_seed(
    name: str, definition: Mapping[str, Any], seed: int, subjects: Mapping[str, str]
) -> Revisited:
    scenario = _scenario(name, definition, subjects)
    drawn = jobs.runner_for(scenario).run_seed(seed)
    if drawn.problem:
        return _revisited(scenario, drawn, [drawn.problem])
    # Only a run from a plan notes values and lines of code.
    trial = jobs.run_plan(scenario, drawn.plan)
    if trial.digest() != drawn.digest():
        return _revisited(scenario, drawn, ["two runs gave two traces, so it is not deterministic"])
    return _revisited(scenario, trial, [])


def _run_failure(saved: Failure, subjects: Mapping[str, str]) -> Revisited:
    scenario = _scenario(saved.scenario, saved.definition, subjects)
    trial = jobs.run_plan(scenario, saved.plan)
    compared = replay.compare(saved, trial, partial(jobs.failure_of, scenario, trial))
    revisited = _revisited(scenario, trial, compared.doubts)
    # The saved invariant comes first, if it broke again.
    revisited.failures.sort(key=lambda failure: failure.invariant != saved.invariant)
    return revisited


def _scenario(name: str, definition: Mapping[str, Any], subjects: Mapping[str, str]) -> Scenario:
    scenario = scenarios.check(name, name, definition)
    for role in subjects:
        if role not in scenario.workload.subjects:
            raise BadInput(f"{name}: {unknown('role', role, scenario.workload.subjects)}")
    return scenario.with_subjects(subjects)


def _revisited(scenario: Scenario, trial: Trial, doubts: list[str]) -> Revisited:
    _note_the_files()
    findings = trial.findings
    broken = dict.fromkeys(violation.invariant for violation in findings.violations)
    return Revisited(
        scenario.name,
        trial.plan.seed,
        scenario.subject_names,
        trial.events,
        trial.digest().hex(),
        len(findings.history),
        len(trial.plan.faults),
        [jobs.failure_of(scenario, trial, invariant) for invariant in broken],
        list(dict.fromkeys(violation.invariant for violation in findings.waived)),
        doubts,
    )

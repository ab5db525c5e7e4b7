"""What a worker does with a scenario. These functions load and run the code under test."""

import contextlib
import gc
import hashlib
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

from msgspec.structs import replace

import wavetank_impl
from wavetank.search import worker, workers
from wavetank.search.failure import Failure
from wavetank.search.runner import Runner
from wavetank.search.scenario import Scenario
from wavetank.search.shrink import Shrinker
from wavetank.search.summary import RunSummary, summarize
from wavetank.search.survey import Survey
from wavetank.search.trial import Trial
from wavetank.sim.blame import is_under_test
from wavetank.sim.plan import Plan
from wavetank.sim.world import collection_paused
from wavetank.systems.node.program import named_programs

_REFERENCE_FOLDER = Path(wavetank_impl.__file__).resolve().parent

_runner: Runner | None = None


def runner_for(scenario: Scenario) -> Runner:
    global _runner
    if _runner is None or _runner.scenario != scenario:
        is_first = _runner is None
        _runner = Runner(scenario)
        if is_first:
            gc.freeze()  # or each full collection walks every imported module
    return _runner


def load(scenarios: Sequence[Scenario]) -> str:
    """Loads the code of each. Returns a hash of every file under test that this imported."""
    for scenario in scenarios:
        runner_for(scenario)
    named = {name.partition(":")[0] for s in scenarios for name in s.subject_names.values()}
    # Which of wavetank_impl's files are loaded depends on what the worker's template has imported.
    paths = {path for path in loaded_files() if not path.is_relative_to(_REFERENCE_FOLDER)}
    paths |= {Path(file).resolve() for file in named if is_under_test(file)}
    hashes = sorted(hashlib.sha256(path.read_bytes()).digest() for path in paths if path.is_file())
    return hashlib.sha256(b"".join(hashes)).hexdigest()


def loaded_files() -> set[Path]:
    """Those of the code under test that this worker has imported or bundled."""
    files = {getattr(module, "__file__", None) for module in list(sys.modules.values())}
    files |= {file for each in named_programs for file in each.bundle.inputs}
    return {Path(str(file)).resolve() for file in files if file and is_under_test(str(file))}


def survey(scenario: Scenario) -> Survey:
    return runner_for(scenario).survey()


def run_seed(scenario: Scenario, seed: int) -> RunSummary:
    runner = runner_for(scenario)
    # A collection before the summary is done would find the whole run in use, and age it.
    with collection_paused():
        return summarize(runner, seed)


def reproduce(scenario: Scenario, plan: Plan, invariant: str) -> Failure | None:
    """The failure as the plan gives it, if it does."""
    trial = run_plan(scenario, plan)
    return failure_of(scenario, trial, invariant) if trial.violation(invariant) else None


def shrink(scenario: Scenario, plan: Plan, invariant: str) -> Failure | None:
    """The smallest failure that it reaches before it is done or cancelled."""
    for runner in runner_for(scenario).hurried(), runner_for(scenario):
        trial = runner.run_plan(plan)
        if trial.violation(invariant):
            shrinker = Shrinker(cast(Runner, _Cancellable(runner)), trial, invariant)
            with contextlib.suppress(_Cancelled):
                shrinker.shrink()
            if failure := reproduce(scenario, shrinker.best.plan, invariant):
                return failure
    return None


def run_plan(scenario: Scenario, plan: Plan) -> Trial:
    """Afterwards the worker's output is that of this run alone."""
    runner = runner_for(scenario)
    worker.forget_output()
    return runner.run_plan(plan)


def failure_of(scenario: Scenario, trial: Trial, invariant: str) -> Failure:
    """Returns the failure, with what its run printed. Call it right after `run_plan`."""
    output = worker.printed()  # first, since a story may need further runs
    failure = Failure.of(scenario, trial, invariant)
    return replace(failure, hash_seed=workers.fixed_hash_seed(), output=output)


class _Cancelled(Exception):
    pass


class _Cancellable:
    """A runner that starts no more runs once the command has stopped waiting."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def __getattr__(self, name: str) -> Callable[..., Any]:
        found: Callable[..., Any] = getattr(self._runner, name)
        if callable(found) and worker.is_cancelled():
            raise _Cancelled
        return found

"""Pins: the failure files of bugs that were repaired, which every gate replays.

A pin fails if its plan breaks an invariant again. It is inconclusive if one of its faults no longer
strikes, since the replay then proves nothing.
"""

import glob
import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from wavetank.errors import BadInput
from wavetank.gate.config import Config
from wavetank.search import deadline, jobs, workers
from wavetank.search.catalog import files_in
from wavetank.search.failure import Failure, file_name
from wavetank.search.found import Found
from wavetank.search.record import GateCheck
from wavetank.search.replay import hash_seed_of, run_again
from wavetank.search.scenario import Scenario
from wavetank.sim.faults import Fault
from wavetank.sim.plan import Plan


class Broken:
    """Saves the failures of pins in a result folder."""

    def __init__(self, out: Path) -> None:
        self._folder = out / "pins"
        self._saved: Counter[Path] = Counter()

    def save(self, pin: str, failure: Failure) -> Found:
        path = failure.path_in(self._folder)
        self._saved[path] += 1
        if self._saved[path] > 1:  # two pins can share a scenario, an invariant and a seed
            path = path.with_stem(f"{path.stem}+{self._saved[path]}")
        return Found(failure, failure.write(path), expected=False, pin=pin)


def add(config: Config, file: Path) -> Path:
    failure = Failure.load(file)
    if failure.requests:
        raise BadInput(f"{file}: a failure of a real server cannot be replayed, so not pinned")
    if failure.origin and failure.origin.needs_pytest:
        raise BadInput(
            f"{file}: only pytest can set this test up, so the gate could not replay it. To be "
            "pinned, a test has a name at the top of its module, and no parameter but `sim`."
        )
    name = f"{file_name(failure.scenario)}-{failure.invariant}-{failure.digest[:8]}.json"
    return failure.write(Path(config.pins, name))


def check(config: Config, out: Path) -> Iterator[tuple[GateCheck, Found | None]]:
    broken = Broken(out)
    for path in files_in(Path(config.pins), ".json"):
        try:
            yield _check(config, path, broken)
        except deadline.OutOfTime:
            detail = "the time ran out before its replay"
            yield GateCheck("pin", path.name, "inconclusive", detail), None


def refresh(config: Config, path: Path) -> list[str]:
    """Moves each fault that no longer strikes to the first place in the same call where it can."""
    saved = Failure.load(path)
    scenario = _scenario(config, saved, path)
    plan, moved = workers.call(_refit, scenario, saved.plan, path, hash_seed=hash_seed_of(saved))
    replace(saved, plan=plan).write(path)
    return [f'{fault.kind} now strikes at "{fault.at}"' for fault in moved]


def _refit(scenario: Scenario, plan: Plan, path: Path) -> tuple[Plan, list[Fault]]:
    """Runs in a worker. Returns the new plan, and those of its faults that have moved."""
    runner = jobs.runner_for(scenario)
    fired = runner.run_plan(plan).plan.faults
    stale = [fault for fault in plan.faults if fault not in fired]
    cues = [_anywhere_in_its_call(fault) for fault in stale]
    trial = runner.run_plan(replace(plan, faults=fired), cues)
    if trial.missed_cues:
        fault = trial.missed_cues[0]
        raise BadInput(f'{path}: a {fault.kind} fits nowhere in "{fault.at}"; retire the pin')
    return trial.plan, [fault for fault in trial.plan.faults if fault not in fired]


def _anywhere_in_its_call(fault: Fault) -> Fault:
    """Turns a fault at `append m5: set` into a cue for the first site of `append m5: *`."""
    call = fault.at.rpartition(": ")[0]
    return replace(fault, at=f"{glob.escape(call)}: *", nth=1)


def retire(config: Config, path: Path) -> None:
    Failure.load(path)
    if not path.resolve().is_relative_to(Path(config.pins).resolve()):
        raise BadInput(f"{path} is not in {config.pins}, so it is no pin")
    path.unlink()


def _check(config: Config, path: Path, broken: Broken) -> tuple[GateCheck, Found | None]:
    saved = Failure.load(path)
    again = run_again(saved, _scenario(config, saved, path))
    if again.failure:
        found = broken.save(path.name, again.failure)
        return GateCheck("pin", path.name, "fail", again.failure.headline), found
    detail = f"{saved.invariant} holds, and every fault still strikes"
    if again.is_waived:
        detail = f"{saved.invariant} still breaks, and is waived"
    if again.doubts:
        quoted = shlex.quote(str(path))
        advice = f"`wavetank pin --refresh {quoted}`, or `wavetank pin --retire {quoted}`"
        detail = f"{again.doubts[0]}. Run {advice}."
    return GateCheck("pin", path.name, again.verdict, "; ".join([detail, *again.notes])), None


def _scenario(config: Config, saved: Failure, path: Path) -> Scenario:
    """The pin's scenario, with the gate's code under test in place of the code that failed."""
    scenario = saved.to_scenario(path)
    # A test names its own code, and the gate has none to put in its place.
    test = {role: name for role, name in scenario.document.subject.items() if role == "test"}
    scenario = scenario.with_changes(subject=test, expect=(), allow=())
    return config.waive(scenario.with_subjects(config.subjects))

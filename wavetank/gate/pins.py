"""Failures that were repaired, and that every gate replays."""

import glob
import shlex
from pathlib import Path

from msgspec.structs import replace

from wavetank.errors import BadInput
from wavetank.gate.config import Config
from wavetank.search.failure import Failure, file_name
from wavetank.search.outcome import Check, Found
from wavetank.search.replay import run_again
from wavetank.search.runner import Runner
from wavetank.search.scenario import Scenario


def add(config: Config, file: Path) -> Path:
    failure = Failure.load(file)
    if failure.requests:
        raise BadInput(f"{file}: a failure of a real server cannot be replayed, so not pinned")
    name = f"{file_name(failure.scenario)}-{failure.invariant}-{failure.digest[:8]}.json"
    return failure.write(Path(config.pins, name))


def check(config: Config, out: Path) -> list[tuple[Check, Found | None]]:
    return [_check(config, path, out) for path in sorted(Path(config.pins).glob("*.json"))]


def refresh(config: Config, path: Path) -> list[str]:
    """Moves each fault that no longer strikes to the first place in the same call where it can."""
    saved = Failure.load(path)
    runner = Runner(_scenario(config, saved, path))
    fired = runner.run_plan(saved.plan).plan.faults
    stale = [fault for fault in saved.plan.faults if fault not in fired]
    cues = [replace(f, at=glob.escape(f.at.rpartition(": ")[0]) + ": *", nth=1) for f in stale]
    trial = runner.run_plan(replace(saved.plan, faults=fired), cues)
    if trial.missed_cues:
        fault = trial.missed_cues[0]
        raise BadInput(f'{path}: a {fault.kind} fits nowhere in "{fault.at}"; retire the pin')
    replace(saved, plan=trial.plan).write(path)
    return [f'{f.kind} now strikes at "{f.at}"' for f in trial.plan.faults if f not in fired]


def retire(config: Config, path: Path) -> None:
    Failure.load(path)
    if path.resolve().parent != Path(config.pins).resolve():
        raise BadInput(f"{path} is not in {config.pins}, so it is no pin")
    path.unlink()


def _check(config: Config, path: Path, out: Path) -> tuple[Check, Found | None]:
    saved = Failure.load(path)
    again = run_again(saved, _scenario(config, saved, path))
    if again.failure:
        found = Found(again.failure, again.failure.save(out / "pins"), expected=False)
        return Check("pin", path.name, "fail", again.failure.headline), found
    detail = f"{saved.invariant} holds, and every fault still strikes"
    if again.doubts:
        quoted = shlex.quote(str(path))
        advice = f"`wavetank pin --refresh {quoted}`, or `wavetank pin --retire {quoted}`"
        detail = f"{again.doubts[0]}. Run {advice}."
    return Check("pin", path.name, again.verdict, detail), None


def _scenario(config: Config, saved: Failure, path: Path) -> Scenario:
    """A pin runs on the code under test, and not on the code that first failed."""
    scenario = saved.to_scenario(path).with_changes(subject={}, expect=(), allow=())
    return config.waive(scenario.with_subjects(config.subjects))

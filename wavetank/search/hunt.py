"""Planting each bug, and timing the search for it."""

import gc
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

from wavetank.protocols.mutants import MUTANTS
from wavetank.search.catalog import customize, select
from wavetank.search.failure import Failure
from wavetank.search.runner import Runner
from wavetank.search.shrink import Shrinker
from wavetank.search.trial import Trial


class Catch(NamedTuple):
    name: str
    caught: bool
    invariant: str | None
    seconds: float  # of CPU, until the first violation
    runs: int
    steps: int | None = None
    file: str | None = None


def planted(name: str, strategy: str = "swarm") -> Runner:
    mutant = MUTANTS[name]
    [scenario] = customize(select([mutant.scenario]), {mutant.role: mutant.subject})
    return Runner(scenario.with_changes(strategy=strategy))


def search(runner: Runner, name: str, first_seed: int, seconds: float) -> tuple[Catch, Trial]:
    """Any violation is a catch, as it would be for a user."""
    began = time.process_time()
    for runs in count(1):
        trial = runner.run_seed(first_seed + runs - 1)
        spent, broken = time.process_time() - began, trial.findings.violations
        if broken or spent > seconds:
            break
    invariant = broken[0].invariant if broken else None
    return Catch(name, bool(broken), invariant, round(spent, 3), runs), trial


def hunt(
    names: Sequence[str], first_seed: int, seconds: float, jobs: int, out: Path
) -> Iterator[Catch]:
    with ProcessPoolExecutor(jobs, initializer=gc.freeze) as pool:
        try:
            yield from pool.map(partial(_catch, first_seed, seconds, out), names)
        finally:
            pool.shutdown(cancel_futures=True)


def _catch(first_seed: int, seconds: float, out: Path, name: str) -> Catch:
    catch, trial = search(runner := planted(name), name, first_seed, seconds)
    if catch.invariant is None:
        return catch
    small = Shrinker(runner, trial, catch.invariant).shrink()
    failure = Failure.of(runner.scenario, small, catch.invariant)
    file = failure.write(out / "mutants" / f"{name}.json")
    return catch._replace(steps=len(failure.story), file=str(file))

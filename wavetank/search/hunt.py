"""`wavetank mutants`: planting each known bug, and timing the search for it.

A *mutant* is a reference implementation with one bug. That the search catches it is the evidence
that it would catch the same bug in a user's code.
"""

import itertools
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from wavetank.protocols.mutants import MUTANTS
from wavetank.search import jobs, workers
from wavetank.search.catalog import customize, select
from wavetank.search.runner import Runner
from wavetank.search.scenario import Scenario
from wavetank.search.trial import Trial


class Catch(NamedTuple):
    name: str
    caught: bool
    invariant: str | None
    seconds: float  # of CPU, until the first violation
    runs: int
    steps: int | None = None
    file: str | None = None


def own_scenario(name: str) -> Scenario:
    """The scenario that a mutant's author chose for it, with the mutant in place."""
    mutant = MUTANTS[name]
    return customize(select([mutant.scenario]), {mutant.role: mutant.subject})[0]


def planted(name: str, strategy: str = "swarm") -> Runner:
    return Runner(own_scenario(name).with_changes(strategy=strategy))


def search(runner: Runner, name: str, first_seed: int, seconds: float) -> tuple[Catch, Trial]:
    """Runs seeds until one breaks any invariant, or `seconds` of CPU are spent.

    Returns the result with the last run. Any violation is a catch, as it would be for a user.
    """
    began = time.process_time()
    for runs in itertools.count(1):
        trial = runner.run_seed(first_seed + runs - 1)
        spent, broken = time.process_time() - began, trial.findings.violations
        if broken or spent > seconds:
            break
    invariant = broken[0].invariant if broken else None
    return Catch(name, bool(broken), invariant, round(spent, 3), runs), trial


def hunt(
    names: Sequence[str], first_seed: int, seconds: float, count: int, out: Path
) -> Iterator[Catch]:
    """Searches for each mutant on `count` workers, and saves each catch, shrunk, in `out`."""
    batches = ([name] for name in names)
    for catch in workers.spread(_catch, [first_seed, seconds, out], batches, count):
        if isinstance(catch, workers.Lost):
            raise catch
        yield catch


def _catch(first_seed: int, seconds: float, out: Path, name: str) -> Catch:
    scenario = own_scenario(name)
    catch, trial = search(jobs.runner_for(scenario), name, first_seed, seconds)
    if catch.invariant is None:
        return catch
    failure = jobs.shrink(scenario, trial.plan, catch.invariant)
    assert failure
    file = failure.write(out / "mutants" / f"{name}.json")
    return catch._replace(steps=len(failure.story), file=str(file))

"""Whether the default gate would catch a planted bug, if a user handed it in as their code."""

import contextlib
from typing import NamedTuple

from wavetank.gate import factories
from wavetank.gate.budget import GateBudget
from wavetank.gate.config import Config
from wavetank.protocols.mutants import Mutant
from wavetank.search.situations import Situations
from wavetank.search.source import Source


class GateCatch(NamedTuple):
    caught: bool
    runs: int  # of all scenarios, until the first violation
    scenario: str | None = None
    seed: int | None = None
    invariant: str | None = None


def address(mutant: Mutant) -> str:
    """The name by which a user would hand this mutant in, as after `--handlers`."""
    if mutant.role == "handlers" and not mutant.scenario.startswith("restate/"):
        return f"{factories.__name__}:{mutant.name}"
    return mutant.subject


def try_gate(mutant: Mutant, first_seed: int, source: Source) -> GateCatch:
    """Runs the gate's scenarios and seeds in its own order, as far as the first violation."""
    budget, count = GateBudget(first_seed), 0
    for scenario in Config().overridden({mutant.role: address(mutant)}).simulated([]):
        if source.survey(scenario).skipped:
            continue
        situations = Situations()
        with contextlib.closing(source.runs(scenario, budget.seeds_for(scenario))) as runs:
            for run in runs:
                count += 1
                if run.broken and not run.problem:
                    return GateCatch(True, count, scenario.name, run.seed, next(iter(run.broken)))
                situations.add(run.marks)
                if budget.is_enough(scenario, situations):
                    break
    return GateCatch(False, count)

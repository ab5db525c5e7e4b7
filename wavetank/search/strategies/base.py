"""The interface of a search strategy, which turns a seed into one run.

A strategy has the `Executor` draw the steps, and gives it a chooser that decides the faults. Each
file beside this one has one way to choose them.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from random import Random
from typing import Protocol

from wavetank.search.scenario import Scenario
from wavetank.search.trial import Trial
from wavetank.sim.choices import Chooser
from wavetank.sim.plan import Step

# A strategy may learn from the earlier seeds of a block, so work is handed out in whole blocks.
BLOCK = 32
MOST_FAULTS = 30  # and one more for each step


def blocks(seeds: Iterable[int]) -> Iterator[list[int]]:
    return (list(block) for _, block in groupby(seeds, lambda seed: seed // BLOCK))


class Executor(Protocol):
    scenario: Scenario

    def generate(self, random: Random) -> list[Step]: ...
    def places(self, steps: list[Step]) -> Mapping[str, str]: ...
    def execute(self, seed: int, steps: list[Step], chooser: Chooser) -> Trial: ...


class Strategy:
    def __init__(self, executor: Executor) -> None:
        self.executor = executor
        self.scenario = executor.scenario
        self.script = executor.scenario.script

    def run(self, seed: int) -> Trial:
        raise NotImplementedError

"""Swarm testing (Groce and others, 2012): each run has only some kinds of fault.

With every kind always on, the frequent faults would mask the rare ones. But a pass must have met
every kind, even in a short campaign, so some runs also try to strike once with each. Others
aim the rare kinds at the rare places: see `steering`.
"""

from collections.abc import Mapping
from random import Random
from typing import Any

from wavetank.search.strategies.base import MOST_FAULTS, Executor, Strategy
from wavetank.search.strategies.steering import Steered, Steering
from wavetank.search.trial import Trial
from wavetank.sim.choices import Chooser, Menu, draw_amount
from wavetank.sim.faults import POWER_LOSS, TORN_WRITE, Fault

_KIND_IS_ON = 0.6
_EVERY_KIND_ONE_IN = 4
_CHANCE_OF_A_FIRST_STRIKE = 0.06


class EveryKind(Chooser):
    """Besides its draws, it offers each of `kinds` a high chance until that kind has struck."""

    kinds: dict[str, float]  # the rates that the scenario states

    def attach(self, world: Any) -> None:
        self._fired: list[Fault] = world.fired
        self._waiting = set(self.kinds)  # the kinds that have not struck
        self._counted = 0  # of the fired faults
        self.active = self.active or bool(self.kinds)

    def choose(self, menu: Menu, site: str, weight: float = 1.0) -> Fault | None:
        fault = super().choose(menu, site, weight)
        if fault or not self.active:
            return fault
        if self._counted < len(self._fired):
            self._waiting -= {fault.kind for fault in self._fired[self._counted :]}
            self._counted = len(self._fired)
        waiting = self._waiting
        if not (waiting and self._draws_left):
            return None
        if TORN_WRITE.name in waiting and POWER_LOSS.name in self.kinds and weight > 1:
            waiting = waiting | {POWER_LOSS.name}  # only a power loss in a write can tear it
        for kind in menu:
            if kind.name not in waiting:
                continue
            if self._random.random() < max(_CHANCE_OF_A_FIRST_STRIKE, 3 * self.kinds[kind.name]):
                self._draws_left -= 1
                return Fault(kind.name, site, self._visits[site], draw_amount(kind, self._random))
        return None


class Swarm(Strategy):
    def __init__(self, executor: Executor) -> None:
        super().__init__(executor)
        self._steering = Steering(executor)

    def run(self, seed: int) -> Trial:
        random = Random(seed)
        steps = self.executor.generate(random)
        arguments = (), self.script, self.rates(random), random, MOST_FAULTS + len(steps)
        if targets := self._steering.targets(seed, steps):
            steered = Steered(*arguments)
            steered.aim(targets, self.scenario.document.faults)
            return self.executor.execute(seed, steps, steered)
        if seed % _EVERY_KIND_ONE_IN != 1:
            return self.executor.execute(seed, steps, Chooser(*arguments))
        chooser = EveryKind(*arguments)
        chooser.kinds = {kind: rate for kind, rate in self.scenario.document.faults.items() if rate}
        return self.executor.execute(seed, steps, chooser)

    def rates(self, random: Random) -> dict[str, float]:
        return draw_rates(self.scenario.document.faults, random)


def draw_rates(stated: Mapping[str, float], random: Random) -> dict[str, float]:
    """The rates of one run: some of the kinds, each at half to twice its stated rate."""
    return {
        kind: rate * 4 ** (random.random() - 0.5)
        for kind, rate in sorted(stated.items())
        if rate and random.random() < _KIND_IS_ON
    }

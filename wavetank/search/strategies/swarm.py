"""Swarm testing (Groce and others, 2012): each run has only some kinds of fault.

With every kind always on, the frequent faults would mask the rare ones.
"""

from random import Random

from wavetank.search.strategies.base import MOST_FAULTS, Strategy
from wavetank.search.trial import Trial
from wavetank.sim.choices import Chooser

_KIND_IS_ON = 0.6


class Swarm(Strategy):
    def run(self, seed: int) -> Trial:
        random = Random(seed)
        steps = self.executor.generate(random)
        chooser = Chooser((), self.script, self.rates(random), random, MOST_FAULTS + len(steps))
        return self.executor.execute(seed, steps, chooser)

    def rates(self, random: Random) -> dict[str, float]:
        return {
            kind: rate * 4 ** (random.random() - 0.5)
            for kind, rate in sorted(self.scenario.document.faults.items())
            if rate and random.random() < _KIND_IS_ON
        }

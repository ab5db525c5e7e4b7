"""Probabilistic concurrency testing (Burckhardt and others, 2010), for a simulator with a clock.

The paper runs the thread of highest priority, and lowers a priority at a few random points. Here
nothing waits for a scheduler, so a low priority is a lag on each message of a call, and a change
point is one fault of any kind. The paper's bound does not carry over.
"""

from collections import Counter
from functools import cached_property
from random import Random

from wavetank.search.strategies.base import MOST_FAULTS, Strategy
from wavetank.search.trial import Trial
from wavetank.sim.choices import Chooser, Menu, draw_amount
from wavetank.sim.faults import DELAY, Fault

_MOST_CHANGE_POINTS = 4
_LAGS_MS = (0,) * 9 + (1, 2, 5)


class _Scheduler(Chooser):
    def __init__(
        self, strategy: "Pct", points: set[tuple[str, int]], random: Random, most: int
    ) -> None:
        rates = strategy.scenario.document.faults
        # A kind that only follows another fault, as a torn write does, has no place to aim at.
        following = {k: rate for k, rate in rates.items() if points and k not in strategy.sites}
        super().__init__((), strategy.script, following, random, most)
        self.active = True
        self.offers: Counter[str] = Counter()
        self._points = points
        self._lags: dict[str, int] | None = {} if points and rates.get(DELAY.name) else None

    def choose(self, menu: Menu, site: str, weight: float = 1.0) -> Fault | None:
        fault = super().choose(menu, site, weight)
        if fault or not self.active:
            return fault
        for kind in menu:
            self.offers[kind.name] += 1
            if (kind.name, self.offers[kind.name]) in self._points:
                return Fault(kind.name, site, self._visits[site], draw_amount(kind, self._random))
        if self._lags is not None and DELAY in menu and self._draws_left:
            if (topic := site.rpartition(": ")[0]) not in self._lags:
                self._lags[topic] = self._random.choice(_LAGS_MS)
            if lag := self._lags[topic]:
                self._draws_left -= 1
                return Fault(DELAY.name, site, self._visits[site], lag)
        return None


class Pct(Strategy):
    @cached_property
    def sites(self) -> dict[str, int]:
        """About how often a run offers each kind of fault."""
        scenario, random = self.scenario, Random(0)
        steps = self.executor.generate(random)
        counter = _Scheduler(self, set(), random, 0)
        self.executor.execute(0, steps, counter)
        return {k: n for k, n in sorted(counter.offers.items()) if scenario.document.faults.get(k)}

    def run(self, seed: int) -> Trial:
        random = Random(seed)
        steps = self.executor.generate(random)
        count = random.randint(1, _MOST_CHANGE_POINTS) if self.sites else 0
        kinds = random.choices(list(self.sites), k=count) if count else []
        points = {(kind, random.randint(1, self.sites[kind])) for kind in kinds}
        chooser = _Scheduler(self, points, random, MOST_FAULTS + len(steps))
        return self.executor.execute(seed, steps, chooser)

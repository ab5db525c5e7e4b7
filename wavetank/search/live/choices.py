"""Choosing the faults of one round against a real server."""

from collections.abc import Mapping
from random import Random

from wavetank.search.strategies.base import MOST_FAULTS
from wavetank.search.strategies.swarm import draw_rates
from wavetank.sim.choices import Chooser, Menu, draw_amount
from wavetank.sim.faults import PARTITION, Fault

_FIRST_STRIKE_AT = 8  # late enough that a kill has something to lose


class Untried:
    """The kinds of fault that have a rate, and have struck in no round yet.

    A pass must have met every kind, and a few rounds are too few to leave that to chance. So a kind
    strikes at the eighth site that offers it, unless a draw has chosen it before.
    """

    def __init__(self, rates: Mapping[str, float]) -> None:
        self._sites_left = {kind: _FIRST_STRIKE_AT for kind, rate in rates.items() if rate}

    def is_due(self, kind: str) -> bool:
        """Counts one more site that offers this kind, and returns whether it must strike."""
        if kind not in self._sites_left:
            return False
        self._sites_left[kind] -= 1
        return self._sites_left[kind] <= 0

    def strike_off(self, kind: str) -> None:
        self._sites_left.pop(kind, None)


class RoundChooser(Chooser):
    def __init__(
        self, rates: Mapping[str, float], random: Random, steps: int, untried: Untried
    ) -> None:
        drawn = draw_rates(rates, random)
        # A held stream masks no other fault, and a short run has too few rounds to spare one.
        if rate := rates.get(PARTITION.name):
            drawn.setdefault(PARTITION.name, rate)
        super().__init__((), (), drawn, random, MOST_FAULTS + steps)
        self.active = True  # even if the swarm has left it no rate
        self._untried = untried

    def choose(self, menu: Menu, site: str, weight: float = 1.0) -> Fault | None:
        if not self.active:
            return None
        fault = super().choose(menu, site, weight)
        if fault is None:
            fault = self._overdue(menu, site)
        if fault:
            self._untried.strike_off(fault.kind)
        return fault

    def _overdue(self, menu: Menu, site: str) -> Fault | None:
        due = [kind for kind in menu if self._untried.is_due(kind.name)]
        if not due:
            return None
        return Fault(due[0].name, site, self._visits[site], draw_amount(due[0], self._random))

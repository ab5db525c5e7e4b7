"""The one place where a run decides anything.

Wherever a fault could strike, the simulator asks the `Chooser`. It names the site, such as "append
m5: set", and offers a menu: the kinds of fault that make sense there. So the faults that were
chosen are enough to replay a run.
"""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from random import Random
from typing import Any

from wavetank.sim.faults import Fault, FaultKind

Menu = tuple[FaultKind, ...]


class Chooser:
    """Answers "does something go wrong here?" at each site of a run.

    Three sources are asked in turn: `faults` at exact sites (a replay), a `script` whose sites are
    glob patterns, and random draws at `rates`. With none of them, nothing goes wrong.
    """

    def __init__(
        self,
        faults: Iterable[Fault] = (),
        script: Iterable[Fault] = (),
        rates: Mapping[str, float] | None = None,
        random: Random | None = None,
        most_draws: int = 100,
    ) -> None:
        self._faults = {(fault.at, fault.nth): fault for fault in faults}
        self._script = [_Cue(fault) for fault in script]
        self._rates = rates or {}
        self._random = random or Random(0)
        # A fault makes work, and work offers sites, so without a bound faults can breed forever.
        self._draws_left = most_draws
        self._menu_rates: dict[Menu, float] = {}
        self._visits: dict[str, int] = {}
        self.active = bool(self._faults or self._script or self._rates)

    def attach(self, world: Any) -> None:
        """Hears of the run's world. A chooser that looks at the run overrides this."""

    def choose(self, menu: Menu, site: str, weight: float = 1.0) -> Fault | None:
        if not self.active:
            return None
        nth = self._visits[site] = self._visits.get(site, 0) + 1
        if self._faults:
            fault = self._faults.get((site, nth))
            if fault and any(kind.name == fault.kind for kind in menu):
                return fault
        if self._script:
            cued = self._follow_script(menu, site, nth)
            if cued:
                return cued
        rate = self._menu_rates.get(menu)
        if rate is None:
            rate = self._menu_rates[menu] = sum(self._rates.get(kind.name, 0) for kind in menu)
        if rate and self._random.random() < rate * weight and self._draws_left:
            self._draws_left -= 1
            return self._draw(menu, site, nth)
        return None

    def missed_cues(self, fired: Iterable[Fault]) -> list[Fault]:
        """The scripted faults that never took effect."""
        took_effect = set(fired)
        return [cue.fault for cue in self._script if cue.chosen not in took_effect]

    def _follow_script(self, menu: Menu, site: str, nth: int) -> Fault | None:
        due = [cue for cue in self._script if cue.is_due(menu, site)]
        if not due:
            return None
        cue = due[0]
        cue.chosen = Fault(cue.fault.kind, site, nth, cue.fault.amount)
        return cue.chosen

    def _draw(self, menu: Menu, site: str, nth: int) -> Fault:
        [kind] = self._random.choices(menu, [self._rates.get(kind.name, 0) for kind in menu])
        return Fault(kind.name, site, nth, draw_amount(kind, self._random))


def draw_amount(kind: FaultKind, random: Random) -> int:
    """Log-uniform, since a race needs milliseconds and a timeout needs minutes."""
    return kind.least + int((kind.most - kind.least + 2) ** random.random()) - 1


class _Cue:
    """A scripted fault, waiting for the nth site that matches its pattern."""

    def __init__(self, fault: Fault) -> None:
        self.fault = fault
        self.chosen: Fault | None = None
        self._matches = 0

    def is_due(self, menu: Menu, site: str) -> bool:
        if self.chosen or not any(kind.name == self.fault.kind for kind in menu):
            return False
        self._matches += fnmatchcase(site, self.fault.at)
        return self._matches == self.fault.nth

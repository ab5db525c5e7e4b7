"""Aiming crashes, power losses and disk errors at the places that have had the fewest.

Drawn by rate, these faults land where most of the work is: on ordinary appends. A fork or a close
is a few milliseconds of a few runs. So a workload may name such *places* among its steps, and some
runs aim at those of their own places that the earlier runs of their block have aimed at least.
That count follows from the plans alone, so no seed depends on another having been run.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from random import Random
from typing import NamedTuple, Protocol, runtime_checkable

from wavetank.search.strategies.base import BLOCK, Executor
from wavetank.sim import faults
from wavetank.sim.choices import Chooser, Menu, draw_amount
from wavetank.sim.faults import Fault
from wavetank.sim.plan import Step

# Of the seeds. With no fault of the disk, a scenario is about races, which a crash can hide.
_STEERED_ONE_IN, _WITH_DISK_FAULTS_ONE_IN = 4, 2
_AIMS_IN_A_RUN = 3
_MOST_STRIKES_OF_AN_AIM = 2
_CHANCE_AT_A_DISK_CALL = 0.5  # a step makes several, and each should have its turn
_LONGEST_OUTAGE_MS = 10  # so that the run goes on, and comes to its other places

_OUTAGES = (faults.SERVER_CRASH.name, faults.POWER_LOSS.name)
_DISK_ERRORS = (faults.EIO.name, faults.ENOSPC.name, faults.FAILED_FSYNC.name)

# When in a step a fault can strike, with the kinds that do. An answer comes up twice as often,
# since only there has a promise been made.
_KINDS = {"answered": _OUTAGES, "stored": _OUTAGES, "calling": _DISK_ERRORS}
_SHARES = {"answered": 2, "stored": 1, "calling": 1}


@runtime_checkable
class HasPlaces(Protocol):
    @classmethod
    def rare_places(cls, steps: Sequence[Step]) -> Mapping[str, str]:
        """Names the place of each step that few faults would meet by chance, by its topic."""


class Aim(NamedTuple):
    place: str
    moment: str


class Steering:
    """Says where each seed of one scenario aims."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        rates = executor.scenario.document.faults
        self._moments = [name for name, kinds in _KINDS.items() if any(map(rates.get, kinds))]
        has_disk_faults = any(map(rates.get, (faults.POWER_LOSS.name, *_DISK_ERRORS)))
        self._one_in = _WITH_DISK_FAULTS_ONE_IN if has_disk_faults else _STEERED_ONE_IN
        self._aims: dict[int, list[Aim]] = {}  # by seed, in the latest block

    def targets(self, seed: int, steps: list[Step]) -> dict[tuple[str, str], Aim]:
        """The aim that each topic and moment serves. Nothing, if this seed is not steered."""
        if not self._moments or seed % self._one_in:
            return {}
        places = self._executor.places(steps)
        if not places:
            return {}
        earlier = range(seed - seed % BLOCK, seed, self._one_in)
        self._aims = {each: self._aims[each] for each in earlier if each in self._aims}
        counts = Counter[Aim]()
        for each in earlier:
            if each not in self._aims:
                own = self._executor.places(self._executor.generate(Random(each)))
                self._aims[each] = self._least_aimed_at(own, counts, each)
            counts.update(self._aims[each])
        aims = self._aims[seed] = self._least_aimed_at(places, counts, seed)
        return {
            (topic, aim.moment): aim
            for aim in aims
            for topic, place in places.items()
            if place == aim.place
        }

    def _least_aimed_at(
        self, places: Mapping[str, str], counts: Counter[Aim], seed: int
    ) -> list[Aim]:
        names, random = dict.fromkeys(places.values()), Random(f"aims of {seed}")
        candidates = [Aim(place, moment) for place in names for moment in self._moments]
        candidates.sort(key=lambda aim: (counts[aim] + random.random()) / _SHARES[aim.moment])
        # A strike early in a step would leave nothing of it for another.
        by_place: dict[str, Aim] = {}
        for aim in candidates:
            by_place.setdefault(aim.place, aim)
        return list(by_place.values())[:_AIMS_IN_A_RUN]


class Steered(Chooser):
    """Besides its draws, it strikes at its targets."""

    def aim(self, targets: dict[tuple[str, str], Aim], rates: Mapping[str, float]) -> None:
        """`rates` are those that the scenario states. They choose among the kinds."""
        self._targets, self._stated = targets, rates
        self._strikes = Counter[Aim]()
        # One of these, drawn by rate, would leave the server down when the run comes to its aims.
        held_back = *_OUTAGES, *_DISK_ERRORS, faults.SLOW_STORAGE.name
        self._rates = {kind: rate for kind, rate in self._rates.items() if kind not in held_back}
        self.active = True

    def choose(self, menu: Menu, site: str, weight: float = 1.0) -> Fault | None:
        fault = super().choose(menu, site, weight)
        if fault or not self.active:
            return fault
        topic, _, what = site.partition(": ")
        moment = _moment_of(what, is_window=weight > 1)
        aim = self._targets.get((topic, moment))
        if aim is None or self._strikes[aim] == _MOST_STRIKES_OF_AN_AIM or not self._draws_left:
            return None
        kinds = [k for k in menu if k.name in _KINDS[moment] and self._stated.get(k.name)]
        if not kinds or (moment != "answered" and self._random.random() > _CHANCE_AT_A_DISK_CALL):
            return None
        [kind] = self._random.choices(kinds, [self._stated[kind.name] for kind in kinds])
        if kind.name in _OUTAGES:
            kind = replace(kind, most=_LONGEST_OUTAGE_MS)
        del self._targets[topic, moment]
        if moment == "calling":  # only a restart shows what the error has cost
            self._targets[topic, "answered"] = aim._replace(moment="answered")
        self._strikes[aim] += 1
        self._draws_left -= 1
        return Fault(kind.name, site, self._visits[site], draw_amount(kind, self._random))


def _moment_of(what: str, is_window: bool) -> str:
    """`what` is the end of a site's name. Every window but an answer follows a write to storage."""
    if what == "answered":
        return what
    if what.startswith("calling "):
        return "calling"
    return "stored" if is_window else ""

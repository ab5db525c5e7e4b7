"""One run of an exploration: it takes given deviations, and notes each state that it passes."""

import hashlib
from functools import lru_cache
from typing import NamedTuple

from wavetank.search.runner import Runner
from wavetank.search.scenario import Bound
from wavetank.search.summary import RunSummary, summary_of
from wavetank.sim.choices import Chooser, Menu
from wavetank.sim.clock import MS
from wavetank.sim.faults import DELAY, Fault
from wavetank.sim.happenings import Struck
from wavetank.sim.world import World

_CALLS = ""  # among the histories of the nodes, that of the calls' starts and ends


class Offer(NamedTuple):
    """A place where the run could have deviated."""

    state: int
    site: str
    nth: int
    kinds: tuple[str, ...]


class Visit(NamedTuple):
    summary: RunSummary
    states: list[int]
    offers: list[Offer]  # after its last deviation
    order: int  # a hash of the starts and ends of the calls, in their order


class _Watcher(Chooser):
    """A chooser that takes the given deviations, and notes the state at every choice.

    A state is what each process has done, the order of the calls, and what is in flight. It leaves
    out the time, and how the steps of different processes were interleaved. So runs meet if they
    differ only in the order of independent steps, or by a wait that changed nothing.
    """

    world: World

    def __init__(self, bound: Bound, deviations: tuple[Fault, ...]) -> None:
        super().__init__(deviations)
        self.active = True
        self.states: list[int] = []
        self.offers: list[Offer] = []
        self._bound = bound
        self._kinds = {DELAY.name, *bound.kinds}
        self._left = len(deviations)
        self._histories: dict[str, int] = {}
        self._read = 0

    def attach(self, world: World) -> None:
        self.world = world

    def choose(self, menu: Menu, site: str, weight: float = 1.0) -> Fault | None:
        fault = super().choose(menu, site, weight)
        if self.active and self.world.clock.now_us >= self._bound.from_ms * MS:
            state = hash((self._state(), _number(site), self._visits[site]))
            self.states.append(state)
            kinds = tuple(kind.name for kind in menu if kind.name in self._kinds)
            if kinds and not self._left:
                self.offers.append(Offer(state, site, self._visits[site], kinds))
        if fault is not None:
            self._left -= 1
        return fault

    def _state(self) -> int:
        world, histories = self.world, self._histories
        for event in world.events[self._read :]:
            if not (isinstance(event.what, Struck) and event.what.fault == DELAY.name):
                step = _number(f"{event.node} {event.topic} {event.what!r}")
                histories[event.node] = hash((histories.get(event.node, 0), step))
                if event.kind in ("start", "end"):
                    histories[_CALLS] = hash((histories.get(_CALLS, 0), step))
        self._read = len(world.events)
        soon_us = (2 * self._bound.longest_delay_ms + 5) * MS
        in_flight = [(wait_us, _number(what)) for wait_us, what in world.clock.due_within(soon_us)]
        return hash((frozenset(histories.values()), *in_flight))


def visit(runner: Runner, bound: Bound, deviations: tuple[Fault, ...]) -> Visit:
    steps = runner.with_opening(list(bound.steps))
    watcher = _Watcher(bound, deviations)
    trial = runner.execute(0, steps, watcher)
    seen = (f"{e.topic} {e.what!r}" for e in trial.events if e.kind in ("start", "end"))
    summary = summary_of(trial)
    summary.series = None
    return Visit(summary, watcher.states, watcher.offers, hash(tuple(map(_number, seen))))


@lru_cache(maxsize=65_536)
def _number(text: str) -> int:
    """A hash that is the same in every process, which Python's own for a string is not."""
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=7).digest())

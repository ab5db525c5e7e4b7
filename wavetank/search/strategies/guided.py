"""Coverage-guided search: mutate the plans that reached something new.

A state is a pair of steps that followed each other, with names and numbers left out. The corpus
lasts for one block of seeds, so that a result does not depend on who ran which block.
"""

from itertools import pairwise
from random import Random

from msgspec.structs import replace

from wavetank.search.strategies.base import BLOCK, MOST_FAULTS, Executor
from wavetank.search.strategies.swarm import Swarm
from wavetank.search.trial import Trial
from wavetank.sim.choices import Chooser
from wavetank.sim.happenings import Ended
from wavetank.sim.plan import Plan
from wavetank.sim.trace import Event

_FRESH_SHARE, _FRESH_AT_FIRST = 0.25, 6
_KEPT_SHARE = 0.85  # of a parent's faults
_SHIFTED_SHARE = 0.15  # of its steps


class Guided(Swarm):
    def __init__(self, executor: Executor) -> None:
        super().__init__(executor)
        self._next = 0
        self._seen: set[object] = set()
        self._corpus: list[tuple[Plan, int]] = []

    def run(self, seed: int) -> Trial:
        first = seed - seed % BLOCK
        if not first < self._next <= seed:
            self._next, self._seen, self._corpus = first, set(), []
        while True:
            trial = self._step(self._next)
            self._next += 1
            if self._next > seed:
                return trial

    def _step(self, seed: int) -> Trial:
        random = Random(~seed)
        is_fresh = seed % BLOCK < _FRESH_AT_FIRST or random.random() < _FRESH_SHARE
        trial = super().run(seed) if is_fresh or not self._corpus else self._mutate(seed, random)
        told = (_shape(e) for e in trial.events if e.kind not in ("detail", "start"))
        if new := {*pairwise(told), *trial.marks} - self._seen:
            self._seen |= new
            # Early runs find everything new, so a late find counts for more.
            self._corpus.append((trial.plan, len(new) * (1 + seed % BLOCK)))
        return trial

    def _mutate(self, seed: int, random: Random) -> Trial:
        plans, weights = zip(*self._corpus, strict=True)
        [parent] = random.choices(plans, weights)
        steps = [
            replace(step, at_ms=max(0, step.at_ms + random.randint(-4, 4)))
            if random.random() < _SHIFTED_SHARE
            else step
            for step in parent.steps
        ]
        kept = [fault for fault in parent.faults if random.random() < _KEPT_SHARE]
        most = max(0, MOST_FAULTS + len(steps) - len(kept))
        chooser = Chooser(kept, self.script, self.rates(random), random, most)
        return self.executor.execute(seed, steps, chooser)


def _shape(event: Event) -> object:
    what = event.what
    action = what.action if isinstance(what, Ended) else ""
    return type(what).__name__, action, getattr(what, "verb", ""), getattr(what, "fault", "")

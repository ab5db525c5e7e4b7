"""Which seeds the gate runs: the same ones every time, and then fresh ones.

With no number of seeds, no time and no shards, the gate decides how many fresh ones a scenario
gets. It goes on while they reach new situations, so the runs go where they still find something.
"""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

from wavetank.errors import BadInput
from wavetank.search.campaign import Budget
from wavetank.search.provenance import commit
from wavetank.search.scenario import Scenario
from wavetank.search.situations import Situations
from wavetank.search.strategies.base import BLOCK

# Of a scenario's own number of seeds. Shards cannot see what the others reach, so theirs is fixed.
_MOST_MULTIPLE, _SHARDED_MULTIPLE = 3, 2
_PATIENCE = BLOCK  # fresh runs in a row that reach no new situation
_MOST_SHARDS = 256


@dataclass(frozen=True)
class GateBudget(Budget):
    """`first_seed` is the first fresh one. The fixed ones alone should reach every mark."""

    shard: int = 0
    shards: int = 1
    live: frozenset[str] = frozenset()  # these scenarios have seeds of their own

    def count(self, scenario: Scenario) -> int:
        return self._total(scenario) // self.shards

    def seeds_for(self, scenario: Scenario) -> Iterable[int]:
        fixed, total = self._fixed(scenario), self._total(scenario)
        start = max(self.first_seed, fixed)
        every = chain(range(fixed), range(start, start + total - fixed))
        return (seed for seed in every if seed // BLOCK % self.shards == self.shard)

    def unreached(self, scenario: Scenario, runs: int) -> int:
        if not self.seconds or scenario.name in self.live:
            return 0
        fixed = self._fixed(scenario)
        starts = range(self.shard * BLOCK, fixed, self.shards * BLOCK)
        return max(0, sum(min(BLOCK, fixed - start) for start in starts) - runs)

    def is_enough(self, scenario: Scenario, situations: Situations) -> bool:
        if not self._adapts(scenario):
            return False
        waiting_since = max(self._fixed(scenario), situations.runs_at_last_news)
        return situations.runs >= waiting_since + _PATIENCE

    def has_seeds_for(self, scenario: Scenario) -> bool:
        """Seeds go to shards in blocks, so a small budget leaves some shards none."""
        return next(iter(self.seeds_for(scenario)), None) is not None

    def _adapts(self, scenario: Scenario) -> bool:
        is_stated = self.seeds or self.seconds or self.shards > 1
        return not is_stated and scenario.name not in self.live

    def _total(self, scenario: Scenario) -> int:
        """The most seeds that it gets."""
        document = scenario.document
        if self.seeds or self.seconds:
            return min(self.seeds or document.max_seeds, document.max_seeds)
        multiple = _MOST_MULTIPLE if self._adapts(scenario) else _SHARDED_MULTIPLE
        return min(multiple * document.seeds, document.max_seeds)

    def _fixed(self, scenario: Scenario) -> int:
        return min(scenario.document.seeds, (self._total(scenario) + 1) // 2)


def parse_shard(text: str | None) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,3})/(\d{1,3})", text or "1/1")
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= _MOST_SHARDS:
        raise BadInput(
            f'--shard takes i/n, from 1/n to n/n with n up to {_MOST_SHARDS}, not "{text}"'
        )
    return int(match[1]) - 1, int(match[2])


def seed_of_commit() -> int:
    """Outside any repository there is no commit, and the fresh seeds are always the same."""
    return 1_000_000 + int(hashlib.sha256(commit().encode()).hexdigest()[:7], 16) * 1_000

"""How a seed becomes steps and faults. Each way is a pure function of the scenario and the seed."""

from collections.abc import Callable

from wavetank.search.strategies.base import BLOCK, Executor, Strategy
from wavetank.search.strategies.guided import Guided
from wavetank.search.strategies.pct import Pct
from wavetank.search.strategies.swarm import Swarm
from wavetank.search.trial import Trial

_ROTATION = (Swarm, Swarm, Guided, Swarm, Pct)


class Mix(Strategy):
    """The strategies take turns, a block of seeds at a time."""

    def __init__(self, executor: Executor) -> None:
        made = {kind: kind(executor) for kind in _ROTATION}
        self._turns = [made[kind] for kind in _ROTATION]

    def run(self, seed: int) -> Trial:
        return self._turns[seed // BLOCK % len(self._turns)].run(seed)


STRATEGIES: dict[str, Callable[[Executor], Strategy]] = {
    "mix": Mix,
    "swarm": Swarm,
    "pct": Pct,
    "guided": Guided,
}

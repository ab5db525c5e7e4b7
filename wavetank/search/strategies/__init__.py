"""How a seed becomes steps and faults. Each way is a pure function of the scenario and the seed."""

from collections.abc import Callable

from wavetank.search.strategies.base import Executor, Strategy
from wavetank.search.strategies.guided import Guided
from wavetank.search.strategies.pct import Pct
from wavetank.search.strategies.swarm import Swarm

STRATEGIES: dict[str, Callable[[Executor], Strategy]] = {
    "swarm": Swarm,
    "pct": Pct,
    "guided": Guided,
}

"""CPU seconds to catch each mutant, from 20 starting seeds, for each strategy.

`python -m benchmarks.strategies swarm` measures one strategy alone.
"""

import gc
import statistics
import sys

from wavetank.protocols.mutants import MUTANTS
from wavetank.search.hunt import planted, search
from wavetank.search.strategies import STRATEGIES

STARTS = range(0, 20 * 32_000, 32_000)
MOST_SECONDS = 6


def main(strategies: list[str]) -> None:
    gc.freeze()
    means: dict[str, list[float]] = {strategy: [] for strategy in strategies}
    for name in MUTANTS:
        shown = []
        for strategy in strategies:
            runner = planted(name, strategy)
            catches = [search(runner, name, start, MOST_SECONDS)[0] for start in STARTS]
            means[strategy].append(mean := statistics.mean(each.seconds for each in catches))
            missed = sum(not each.caught for each in catches)
            shown.append(f"{strategy} {mean:6.3f}" + f" ({missed} timed out)" * bool(missed))
        print(f"{name:<32}", *shown, flush=True)
    rows = list(zip(*means.values(), strict=True))
    for column, (strategy, own) in enumerate(means.items()):
        wins = sum(
            1.25 * row[column] < min(row[:column] + row[column + 1 :], default=0) for row in rows
        )
        print(
            f"{strategy}: median {statistics.median(own):.3f} s, slowest {max(own):.2f} s, "
            f"all {sum(own):.1f} s, clearly fastest on {wins}"
        )


if __name__ == "__main__":
    main(sys.argv[1:] or list(STRATEGIES))

"""Seeds to catch each mutant of the stream scenarios, with steering and without.

`python -m benchmarks.steering streams/power-loss` measures the mutants of one scenario alone.
"""

import statistics
import sys
from collections.abc import Mapping

from wavetank.protocols.mutants import MUTANTS
from wavetank.search.hunt import own_scenario
from wavetank.search.runner import Runner
from wavetank.sim.plan import Step

STARTS = range(32_000, 11 * 32_000, 32_000)
MOST_SEEDS = 1_000


class Unsteered(Runner):
    def places(self, steps: list[Step]) -> Mapping[str, str]:
        return {}


def seeds_to_catch(runner: Runner, first: int) -> int:
    """`MOST_SEEDS`, if none of so many catches it."""
    for count in range(1, MOST_SEEDS):
        if runner.run_seed(first + count - 1).findings.violations:
            return count
    return MOST_SEEDS


def main(prefix: str = "streams/") -> None:
    means: dict[str, list[float]] = {"without": [], "with": []}
    for name, mutant in MUTANTS.items():
        if not mutant.scenario.startswith(prefix):
            continue
        shown = []
        for label, kind in ("without", Unsteered), ("with", Runner):
            runner = kind(own_scenario(name))
            counts = [seeds_to_catch(runner, first) for first in STARTS]
            means[label].append(statistics.mean(counts))
            shown.append(f"{label}: mean {means[label][-1]:5.1f}, worst {max(counts):4}")
        print(f"{name:<32}{mutant.scenario:<20}", *shown, sep="  ", flush=True)
    for label, own in means.items():
        print(f"{label}: median {statistics.median(own):.1f}, all {sum(own):.0f} seeds")


if __name__ == "__main__":
    main(*sys.argv[1:])

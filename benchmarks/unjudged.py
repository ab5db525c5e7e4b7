"""The share of the operations of stock scenarios that their checks leave unjudged.

An operation counts if any invariant passed over it, for any reason. Where a workload does not
say which operations those are, each case counts as one, which can only overstate the share.

    python -m benchmarks.unjudged FIRST_SEED LAST_SEED SCENARIO...
"""

import sys
import time
from collections import Counter

from wavetank.protocols.workload import Workload
from wavetank.search.catalog import select
from wavetank.search.runner import Runner
from wavetank.search.scenario import Scenario
from wavetank.systems.system import System
from wavetank_model.streams.tally import Tally


class Watching(Runner):
    """Keeps the workload of its latest run."""

    def _new_pair(self) -> tuple[System, Workload]:
        system, self.workload = super()._new_pair()
        return system, self.workload


def measure(scenario: Scenario, seeds: range) -> None:
    runner, began = Watching(scenario), time.process_time()
    operations = unjudged = 0
    reasons, failures = Counter[str](), Counter[str]()
    for seed in seeds:
        trial = runner.run_seed(seed)
        if trial.problem:
            raise RuntimeError(f"seed {seed}: {trial.problem}")
        operations += len(runner.workload.history)
        if isinstance(tally := getattr(runner.workload, "judgement", None), Tally):
            unjudged += len({each for known in tally.skipped.values() for each in known})
            reasons.update({gap.why: len(known) for gap, known in tally.skipped.items()})
        else:
            for (_, why), cases in trial.findings.unjudged.items():
                unjudged += cases
                reasons[why] += cases
        for violation in trial.findings.violations[:1]:
            failures[violation.rule or violation.invariant] += 1
            if failures[violation.rule or violation.invariant] <= 2:
                print(f"  seed {seed}: {violation.headline} {violation.evidence}")
    cost_ms = 1000 * (time.process_time() - began) / len(seeds)
    print(f"{scenario.name}: {unjudged / operations:.2%} of {operations:,} operations unjudged")
    print(f"  {failures.total()} of {len(seeds):,} runs failed; {cost_ms:.1f} ms of CPU a run")
    for why, count in reasons.most_common():
        print(f"  {count / operations:6.2%} {why}")


if __name__ == "__main__":
    first, last, *names = sys.argv[1:]
    for each in select(names):
        measure(each, range(int(first), int(last) + 1))

"""The time and the size of a report over 100,000 runs with 50 problems.

Simulating so many runs would take most of an hour. So each scenario repeats a few real runs under
new seeds, and its problems are real failures of the published offload under new names.
"""

import itertools
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec.structs import replace

from wavetank.search.campaign import Budget, run_campaign
from wavetank.search.catalog import select
from wavetank.search.failure import Failure
from wavetank.search.problems import problems_of
from wavetank.search.record import Record
from wavetank.search.scenario import Scenario
from wavetank.search.source import Runs, Source
from wavetank.search.summary import RunSummary

SCENARIOS = [
    *(f"offload/{name}" for name in ("crashes", "operator", "power-loss", "object-store")),
    *(f"streams/{name}" for name in ("producers", "readers", "forks", "close", "lifecycle")),
    "sessions/pipe",
]
RUNS, PROBLEMS = 100_000, 50
MOST_SECONDS, MOST_MEGABYTES = 30, 10
_REAL_RUNS = 10  # of each scenario
_FAILS_ONE_IN = 20  # runs, for each problem


class _Repeating(Source):
    def __init__(self, failures: list[Failure]) -> None:
        super().__init__()
        self._failures = itertools.cycle(failures)

    def runs(self, scenario: Scenario, seeds: Iterable[int]) -> Runs:
        real = list(super().runs(scenario, range(_REAL_RUNS)))
        rules = scenario.workload.invariants[: PROBLEMS // len(SCENARIOS)]
        for seed, run in zip(seeds, itertools.cycle(real)):
            broken = {r.name: "It broke." for n, r in enumerate(rules) if seed % _FAILS_ONE_IN == n}
            yield replace(run, seed=seed, broken=broken)

    def explain(
        self, scenario: Scenario, run: RunSummary, invariant: str, keep: Callable[[Failure], None]
    ) -> None:
        real = next(self._failures)
        names = {"scenario": scenario.name, "invariant": invariant}
        cause = f"{invariant} in {scenario.name}"
        keep(replace(real, **names, cause=cause, plan=replace(real.plan, seed=run.seed)))


def make(folder: Path) -> Record:
    findings = run_campaign(select(["findings"]), Budget(), folder / "findings")
    source = _Repeating([each.failure for each in findings.found])
    budget = Budget(seeds=RUNS // len(SCENARIOS))
    return Record.of(run_campaign(select(SCENARIOS), budget, folder, source=source).save(folder))


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        record = make(folder := Path(scratch))
        began, cpu = time.monotonic(), _cpu_seconds_of_children()
        command = [sys.executable, "-m", "wavetank", "report", scratch]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds, cpu = time.monotonic() - began, _cpu_seconds_of_children() - cpu
        megabytes = (folder / "report.html").stat().st_size / 1e6
    print(
        f"{record.runs:,} runs, {len(problems_of(record))} problems: {seconds:.1f} s "
        f"({cpu:.1f} CPU s; the target is {MOST_SECONDS} s), "
        f"{megabytes:.2f} MB (the target is {MOST_MEGABYTES} MB)"
    )


def _cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    main()

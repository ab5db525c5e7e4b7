"""Simulated appends per CPU second with every check on, and memory as seeds grow."""

import statistics
import subprocess
import sys
import tempfile
import time

from wavetank.search.catalog import select
from wavetank.search.runner import Runner
from wavetank_model.offload.views import Append

ROUNDS = 7

# The peak of the largest process: the campaign's or a worker's.
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def appends_per_cpu_second(scenario: str, seeds: int) -> float:
    runner, appends, began = Runner(select([scenario])[0]), 0, time.process_time()
    for seed in range(seeds):
        trial = runner.run_seed(seed)
        trial.digest()
        history = trial.findings.history
        appends += sum(isinstance(each, Append) and each.outcome == "ok" for each in history)
    return appends / (time.process_time() - began)


def peak_megabytes(seeds: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        run = ["-m", "wavetank", "run", "offload/crashes", "--seeds", str(seeds), "--out", out]
        command = [sys.executable, "-c", _PEAK, sys.executable, *run]
        return int(subprocess.check_output(command)) / 1024


def main() -> None:
    for scenario, seeds in ("offload/published-example", 4), ("offload/crashes", 100):
        rates = [appends_per_cpu_second(scenario, seeds) for _ in range(ROUNDS)]
        spread = f"{min(rates):,.0f} to {max(rates):,.0f}"
        print(f"{scenario}: {statistics.median(rates):,.0f} appends per CPU second ({spread})")
    few, many = peak_megabytes(1_000), peak_megabytes(10_000)
    print(f"memory: {few:.0f} MB at 1,000 seeds, {many:.0f} MB at 10,000 ({many / few:.2f}x)")


if __name__ == "__main__":
    main()

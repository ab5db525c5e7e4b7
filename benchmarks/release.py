"""Our speed beside that of the first release, on the same machine and in the same minutes.

`python -m benchmarks.release [SCENARIO ...]` compares runs. With `--gate`, it times the default
gate of both instead.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.installing import python_of_the_release

ROUNDS = 5
SEEDS = 64
SCENARIOS = (
    "offload/crashes",
    "streams/producers",
    "streams/readers",
    "streams/forks",
    "sessions/pipe",
    "sessions/copy",
)

# The first runs warm up, and are not timed.
_MEASURE = """
import sys, time
from {catalog} import select
from wavetank.search.runner import Runner

runner, seeds = Runner(select([sys.argv[1]])[0]), int(sys.argv[2])
for seed in range(seeds, seeds + 5):
    runner.run_seed(seed)
operations, began = 0, time.process_time()
for seed in range(seeds):
    trial = runner.run_seed(seed)
    trial.digest()
    operations += len(trial.findings.history)
print(operations / (time.process_time() - began))
"""


def operations_per_cpu_second(python: Path, catalog: str, scenario: str) -> float:
    """`catalog` is the module in which that version finds its scenarios."""
    script = _MEASURE.format(catalog=catalog)
    # With -I, neither the working directory nor PYTHONPATH hides what is installed.
    return float(subprocess.check_output([python, "-I", "-c", script, scenario, str(SEEDS)]))


def compare_runs(scenario: str, release: Path) -> None:
    ours, theirs = [], []
    for _ in range(ROUNDS):
        python = Path(sys.executable)
        ours.append(operations_per_cpu_second(python, "wavetank.search.catalog", scenario))
        theirs.append(operations_per_cpu_second(release, "wavetank.catalog", scenario))
    ratios = [now / then for now, then in zip(ours, theirs, strict=True)]
    print(
        f"{scenario}: {statistics.median(ours):,.0f} operations per CPU second, "
        f"and {statistics.median(theirs):,.0f} in the release; "
        f"{statistics.median(ratios):.2f} times ({min(ratios):.2f} to {max(ratios):.2f})",
        flush=True,
    )


def seconds_of_the_gate(python: Path) -> float:
    command = [str(python), "-I", "-m", "wavetank", "gate", "--seed", "1000", "--jobs", "2"]
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        output = subprocess.check_output(command, cwd=folder, text=True)
        seconds = time.monotonic() - began
    print(f"{seconds:.0f} s: {output.splitlines()[-1]}", flush=True)
    return seconds


def main() -> None:
    release = python_of_the_release()
    if "--gate" in sys.argv:
        ratio = seconds_of_the_gate(Path(sys.executable)) / seconds_of_the_gate(release)
        print(f"the default gate takes {ratio:.2f} times as long as the release's")
        return
    for scenario in sys.argv[1:] or SCENARIOS:
        compare_runs(scenario, release)


if __name__ == "__main__":
    main()

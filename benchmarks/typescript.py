"""Runs per CPU second of TypeScript handlers, the memory of their child, and their digests.

Usage: python -m benchmarks.typescript [OFFLOAD.ts]. It reads /proc, so it needs Linux.
"""

import contextlib
import io
import os
import statistics
import sys
import time
from pathlib import Path

from wavetank.search.catalog import customize, select
from wavetank.search.runner import Runner
from wavetank.systems.node import child

EXAMPLE = Path(__file__).parents[1] / "examples" / "typescript" / "chat.ts"
RATE_RUNS, MEMORY_RUNS, SAMPLES, REPEATS = 200, 5_000, 10, 20
LONG_RUN = 100  # operations; such a run has filled two pages of 128


def runner_of(handlers: str, *settings: str) -> Runner:
    [scenario] = customize(select(["offload/crashes"]), {"handlers": handlers}, settings)
    runner = Runner(scenario)
    for seed in range(5):  # for the probe, the snapshots and Node's compiler
        runner.run_seed(seed)
    return runner


def of_each_child(name: str) -> list[list[str]]:
    return [Path(f"/proc/{each.pid}/{name}").read_text().split() for each in child._running]


def cpu_seconds() -> float:
    """Of this process and of its Node children, with all their threads."""
    ticks = sum(int(stat[13]) + int(stat[14]) for stat in of_each_child("stat"))
    return time.process_time() + ticks / os.sysconf("SC_CLK_TCK")


def child_megabytes() -> float:
    pages = sum(int(sizes[1]) for sizes in of_each_child("statm"))
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def rates(runner: Runner) -> tuple[float, float]:
    """Runs per CPU second: of all runs, and of the short ones."""
    every, short = [], []
    for seed in range(RATE_RUNS):
        began = cpu_seconds()
        trial = runner.run_seed(seed)
        every.append(cpu_seconds() - began)
        if len(trial.findings.history) < LONG_RUN:
            short.append(every[-1])
    return 1 / statistics.mean(every), 1 / statistics.mean(short)


def memory(runner: Runner) -> list[float]:
    """The mean over each tenth of the runs, since it rises and falls with each collection."""
    sizes = []
    for seed in range(MEMORY_RUNS):
        runner.run_seed(seed)
        sizes.append(child_megabytes())
    step = MEMORY_RUNS // SAMPLES
    return [statistics.mean(sizes[at : at + step]) for at in range(0, MEMORY_RUNS, step)]


def say(line: str) -> None:
    print(line, file=sys.__stdout__, flush=True)


def main() -> None:
    file = sys.argv[1] if len(sys.argv) > 1 else str(EXAMPLE)
    with contextlib.redirect_stdout(io.StringIO()):  # what the handlers print
        runner = runner_of(file)
        every, short = rates(runner)
        python, _ = rates(runner_of("original"))
        say(f"{every:.1f} runs per CPU second, and {short:.1f} in those that fill no large pages")
        say(f"Python's `original`, with segments of 3: {python:.1f} ({every / python:.2f}x)")
        digests = {runner.run_seed(1).digest() for _ in range(REPEATS)}
        say(f"{len(digests)} digest in {REPEATS} runs of one seed")
        sizes = memory(runner_of(file, "appends=3", "reads=1").hurried())
        say(f"child over {MEMORY_RUNS:,} runs, in MB: {', '.join(f'{s:.0f}' for s in sizes)}")


if __name__ == "__main__":
    main()

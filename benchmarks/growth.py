"""What a run costs at ten times its size, for each protocol."""

import statistics
import time
import tracemalloc
from typing import NamedTuple

from wavetank.search.catalog import customize, select
from wavetank.search.runner import Runner

SEEDS = 12

# A scenario, and the settings that give its clients ten times the steps.
TEN_TIMES = [
    ("offload/crashes", "appends=180 reads=60"),
    ("offload/crashes", "appends=180 reads=60 writers=20 readers=20"),
    ("restate/crashes", "calls=100"),
    ("streams/producers", "steps=400"),
    ("streams/clients", "steps=80"),
    ("sessions/pipe", "steps=160 sessions=5"),
    ("sessions/app", "items=140"),
]


class Cost(NamedTuple):
    operations: int
    seconds: float
    peak_bytes: float


def cost_of(scenario: str, settings: list[str]) -> Cost:
    runner = Runner(customize(select([scenario]), {}, settings)[0])
    runner.run_seed(SEEDS)  # it warms up
    operations, began = 0, time.process_time()
    for seed in range(SEEDS):
        trial = runner.run_seed(seed)
        trial.digest()
        if trial.problem or trial.findings.violations:
            raise SystemExit(f"{scenario} with {settings} does not pass at seed {seed}")
        operations += len(trial.findings.history)
    seconds = time.process_time() - began
    peaks = []
    for seed in range(SEEDS):  # again, since tracing memory is slow
        tracemalloc.start()
        runner.run_seed(seed)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    return Cost(operations, seconds, statistics.mean(peaks))


def main() -> None:
    for scenario, settings in TEN_TIMES:
        small, large = cost_of(scenario, []), cost_of(scenario, settings.split())
        operations, cpu, memory = (big / little for big, little in zip(large, small, strict=True))
        print(
            f"{scenario} with {settings}: {operations:.1f} times the operations, "
            f"{cpu:.1f} times the CPU, {memory:.1f} times the memory",
            flush=True,
        )


if __name__ == "__main__":
    main()

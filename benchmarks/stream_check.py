"""The time and the memory of checking one long history, beside the first release."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec

from benchmarks.installing import python_of_the_release
from wavetank.search.catalog import customize, select
from wavetank.search.runner import Runner
from wavetank_model.streams.history import Exchange

ROUNDS = 3
STEPS = 100_000

# Each version takes the fields that it knows. Tracing memory is slow, so it has a pass of its own.
_MEASURE = """
import sys, time, tracemalloc, msgspec
from wavetank_model.streams.check import check
from wavetank_model.streams.history import Exchange

with open(sys.argv[1], "rb") as file:
    history = msgspec.msgpack.decode(file.read(), type=list[Exchange])
began = time.process_time()
check(history)
seconds = time.process_time() - began
tracemalloc.start()
check(history)
print(seconds, tracemalloc.get_traced_memory()[1] / 1e6)
"""


def long_history() -> list[Exchange]:
    mix = "mix={write=8,append=2,produce=2,head=1}"
    settings = [f"steps={STEPS}", "pace_ms=1", "writers=16", "content=json", mix]
    [scenario] = customize(select(["streams/producers"]), {}, settings)
    findings = Runner(scenario).run_seed(1).findings
    assert not findings.violations
    return [each for each in findings.history if isinstance(each, Exchange)]


def cost(python: Path, history: Path) -> list[float]:
    """Seconds and megabytes. With -P, the checkout does not hide what is installed."""
    return list(
        map(float, subprocess.check_output([python, "-P", "-c", _MEASURE, history]).split())
    )


def main() -> None:
    exchanges, pythons = long_history(), (Path(sys.executable), python_of_the_release())
    with tempfile.TemporaryDirectory() as scratch:
        (path := Path(scratch, "history")).write_bytes(msgspec.msgpack.encode(exchanges))
        rounds = [[cost(python, path) for python in pythons] for _ in range(ROUNDS)]
    print(f"{len(exchanges):,} exchanges")
    for index, unit in enumerate(("CPU seconds", "MB")):
        now, then = (statistics.median(each[side][index] for each in rounds) for side in (0, 1))
        print(f"{now:.1f} {unit}, and the release {then:.1f}: {now / then:.2f} times")


if __name__ == "__main__":
    main()

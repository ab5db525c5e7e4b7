"""Runs per CPU second, beside the first release on the same machine and in the same minutes."""

import statistics
import subprocess
import sys
import venv
from pathlib import Path

RELEASE = "f961796"
ROUNDS = 7
SEEDS = 100

_ROOT = Path(__file__).parents[1]
_INSTALLED = _ROOT / ".peers" / RELEASE

# The first runs warm up, and are not timed.
_MEASURE = """
import sys, time
from {catalog} import select
from wavetank.search.runner import Runner

runner, seeds = Runner(select([sys.argv[1]])[0]), int(sys.argv[2])
for seed in range(seeds, seeds + 5):
    runner.run_seed(seed)
began = time.process_time()
for seed in range(seeds):
    runner.run_seed(seed).digest()
print(seeds / (time.process_time() - began))
"""


def python_of_the_release() -> Path:
    python = _INSTALLED / "bin/python"
    if not (_INSTALLED / "bin/wavetank").exists():
        venv.create(_INSTALLED, with_pip=True)
        source = _INSTALLED / "source.tar"
        subprocess.run(["git", "archive", "--output", source, RELEASE], cwd=_ROOT, check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", source], check=True)
    return python


def runs_per_cpu_second(python: Path, catalog: str, scenario: str) -> float:
    """`catalog` is the module in which that version finds its scenarios."""
    script = _MEASURE.format(catalog=catalog)
    # With -P, the checkout in the working directory does not hide what is installed.
    return float(subprocess.check_output([python, "-P", "-c", script, scenario, str(SEEDS)]))


def main() -> None:
    versions = (
        (Path(sys.executable), "wavetank.search.catalog"),
        (python_of_the_release(), "wavetank.catalog"),
    )
    for scenario in sys.argv[1:] or ["offload/crashes"]:
        rounds = [
            [runs_per_cpu_second(*version, scenario) for version in versions] for _ in range(ROUNDS)
        ]
        now, then = map(statistics.median, zip(*rounds, strict=True))
        ratios = [ours / released for ours, released in rounds]
        print(
            f"{scenario}: {now:.1f} runs per CPU second, and {then:.1f} in the release; "
            f"{statistics.median(ratios):.2f} times ({min(ratios):.2f} to {max(ratios):.2f})"
        )


if __name__ == "__main__":
    main()

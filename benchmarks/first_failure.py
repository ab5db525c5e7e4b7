"""How long a new user waits: from the start of a command until it prints its first story.

`python -m benchmarks.first_failure` builds a wheel of this checkout, and installs it in `.peers`
with only its own dependencies. Each command then runs in an empty folder.
"""

import os
import re
import resource
import signal
import statistics
import subprocess
import tempfile
import time
import venv
from pathlib import Path

from benchmarks.installing import ROOT

ROUNDS = 7
COMMANDS = "run findings/01-torn-read", "run offload/crashes --handlers original"

_SECONDS_TO_END = 30
_TITLE_OF_A_STORY = re.compile(r"(FAIL|EXPECTED) \S+  seed \d+")
# So that the checkout does not hide what is installed.
_ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def installed_wheel() -> Path:
    """Returns its `wavetank` command."""
    folder = ROOT / ".peers/wheel"
    if not folder.exists():
        venv.create(folder, with_pip=True)

    def pip(*arguments: str | Path) -> None:
        command = [folder / "bin/python", "-m", "pip", "--quiet", *arguments]
        subprocess.run(command, check=True, env=_ENVIRONMENT)

    with tempfile.TemporaryDirectory() as scratch:
        pip("wheel", "--no-deps", "--wheel-dir", scratch, ROOT)
        [wheel] = Path(scratch).glob("*.whl")
        pip("install", "--no-deps", "--force-reinstall", wheel)  # its version is always the same
        pip("install", wheel)
    return folder / "bin/wavetank"


def seconds_to_a_story(wavetank: Path, command: str) -> tuple[float, float]:
    """By the clock, and in the CPU time of the command and its workers, which Ctrl-C then ends."""
    with tempfile.TemporaryDirectory() as folder:
        cpu_before, began = _cpu_seconds_of_children(), time.monotonic()
        with subprocess.Popen(
            [wavetank, *command.split()],
            cwd=folder,
            env=_ENVIRONMENT,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        ) as process:
            assert process.stdout
            if not any(map(_TITLE_OF_A_STORY.match, process.stdout)):
                raise SystemExit(f"wavetank {command} printed no story")
            waited = time.monotonic() - began
            process.send_signal(signal.SIGINT)
            try:
                process.communicate(timeout=_SECONDS_TO_END)
            except subprocess.TimeoutExpired:
                process.kill()
                raise SystemExit(f"wavetank {command} did not end after Ctrl-C") from None
    return waited, _cpu_seconds_of_children() - cpu_before


def _cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(wavetank: Path, rounds: int = ROUNDS) -> None:
    for command in COMMANDS:
        times = [seconds_to_a_story(wavetank, command) for _ in range(rounds)]
        waits = [waited for waited, _ in times]
        print(
            f"wavetank {command}: {statistics.median(waits):.2f} s to the first story "
            f"({min(waits):.2f} to {max(waits):.2f}), "
            f"{statistics.median(cpu for _, cpu in times):.2f} CPU s, "
            f"load {os.getloadavg()[0]:.1f}",
            flush=True,
        )


if __name__ == "__main__":
    measure(installed_wheel())

"""Where a result came from: the day, the commit, the command and the project.

Nothing here depends on how the work was divided, so `--jobs` and shards still give the same files.
"""

import os
import subprocess
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from wavetank.search import locating
from wavetank.search.scenario import Scenario
from wavetank.search.text import printable


class Provenance(msgspec.Struct, frozen=True):
    date: str = ""  # in UTC
    commit: str = ""  # of the working directory; empty outside a repository
    uncommitted: bool = False  # a tracked file differed from that commit
    command: str = ""
    seed: int | None = None  # the first; in the gate, the first fresh one
    fixed_seeds: bool = False  # the gate's seeds from 0 came before those
    project: str = ""  # the working directory, if the code under test is named from there


def here(
    scenarios: Sequence[Scenario],
    command: str,
    seed: int | None,
    fixed_seeds: bool = False,
    home: Path | None = None,
) -> Provenance:
    """The provenance of a command that runs now.

    `home` is where pytest was started. Its tests are named from there, wherever they move.
    """
    folder = home or Path.cwd()
    names = [name for each in scenarios for name in locating.code_names(each)]
    changes = _git(folder, "--no-optional-locks", "status", "--porcelain", "--untracked-files=no")
    return Provenance(
        date=datetime.now(UTC).date().isoformat(),
        commit=commit(folder),
        uncommitted=bool(changes),
        command=printable(command),
        seed=seed,
        fixed_seeds=fixed_seeds,
        project=printable(str(folder)) if home or locating.found_in(folder, names) else "",
    )


def commit(folder: Path = Path()) -> str:
    in_ci = os.environ.get("GITHUB_SHA") or os.environ.get("CI_COMMIT_SHA")
    return in_ci or _git(folder, "rev-parse", "HEAD")


def _git(folder: Path, *arguments: str) -> str:
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, capture_output=True, errors="replace"
        )
    except OSError:
        return ""
    return done.stdout.strip() if done.returncode == 0 else ""

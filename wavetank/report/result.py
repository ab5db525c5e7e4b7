"""A result folder, as pandas DataFrames."""

import os
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from wavetank.errors import BadInput
from wavetank.report.stored import Stored, read_summary, unreadable
from wavetank.search.failure import Failure
from wavetank.search.tables import COLUMNS, from_cell, table_path

if TYPE_CHECKING:
    from wavetank.report.replaying import Replayer
    from wavetank.report.run import Run

_TEXT = ("scenario", "outcome", "problem", "kind", "action", "invariant", "headline", "mark")


@dataclass(repr=False)
class Result(Stored):
    runs: pd.DataFrame
    faults: pd.DataFrame
    operations: pd.DataFrame
    violations: pd.DataFrame
    marks: pd.DataFrame

    def replay(
        self,
        what: Failure | str,
        seed: int | None = None,
        *,
        project: str | os.PathLike[str] | None = None,
        **subjects: str,
    ) -> "Run":
        """Runs one of `failures` again, or one seed of a scenario, in a worker process.

        `handlers="repair.py:Handlers"`, or any other role, runs it on other code. `project` is the
        folder in which wavetank was run, if the code under test is not found without it.
        """
        if isinstance(what, str):
            return self._replayer.seed(what, seed, subjects, project)
        if not isinstance(what, Failure) or seed is not None:
            raise BadInput("replay takes one of result.failures, or a scenario's name and a seed")
        return self._replayer.failure(what, subjects, project)

    def series(self, name: str) -> tuple[str, pd.DataFrame] | None:
        """The richest sample of a kind, with the scenario, seed and code that it is from."""
        frames = [(each, pd.DataFrame(rows)) for each, rows in self.samples_of(name)]
        if not frames:
            return None
        best, frame = max(frames, key=lambda pair: _variety(pair[1]))
        tested = ", ".join(f"{role} {code}" for role, code in best.subject.items())
        return f"seed {best.sample_seed} of {best.scenario} ({tested})", frame

    @cached_property
    def _replayer(self) -> "Replayer":
        from wavetank.report.replaying import Replayer  # matplotlib is slow to import

        return Replayer(self.folder, self.record, self.summary)

    def __repr__(self) -> str:
        return f"<Result {self.verdict}: {len(self.runs):,} runs in {self.folder}>"

    def _repr_html_(self) -> str:
        from wavetank.report.page.opening import overview  # which imports this module

        return overview(self)._repr_html_()


def load(folder: str | os.PathLike[str]) -> Result:
    folder = Path(folder)
    summary = read_summary(folder)
    return Result(folder, summary, *(_table(folder, name) for name in COLUMNS))


def _variety(sample: pd.DataFrame) -> int:
    """How many values its columns take. Beyond a few, more make no better picture."""
    return int(sample.nunique().clip(upper=6).sum())


def _table(folder: Path, name: str) -> pd.DataFrame:
    columns = ["scenario", "seed", *COLUMNS[name]]
    types: Any = {column: "category" for column in columns if column in _TEXT}
    try:
        table = pd.read_csv(table_path(folder, name), usecols=columns, dtype=types, na_filter=False)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise unreadable(folder, name, error) from None
    for column in types:
        table[column] = table[column].map(from_cell).astype("category")
    return table

"""A result folder, as pandas DataFrames."""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import pandas as pd

from wavetank.errors import BadInput
from wavetank.protocols.workload import Series
from wavetank.search.failure import Failure
from wavetank.search.outcome import RESULT_FILE, RESULT_FORMAT
from wavetank.search.record import Record, Sighting
from wavetank.search.tables import COLUMNS, SERIES_FILE, from_cell, table_path

if TYPE_CHECKING:
    from wavetank.report.replaying import Replayer
    from wavetank.report.run import Run

_TEXT = ("scenario", "outcome", "problem", "kind", "action", "invariant", "headline", "mark")


@dataclass(repr=False)
class Result:
    folder: Path
    summary: dict[str, Any]  # result.json
    runs: pd.DataFrame
    faults: pd.DataFrame
    operations: pd.DataFrame
    violations: pd.DataFrame
    marks: pd.DataFrame

    @property
    def verdict(self) -> str:
        return str(self.summary["verdict"])

    @cached_property
    def failures(self) -> list[Failure]:
        """The shrunk failures that were not expected."""
        return list(map(self.failure_of, self.record.violations))

    @cached_property
    def record(self) -> Record:
        """`summary` as typed data."""
        try:
            record = Record.of(self.summary)
        except (msgspec.ValidationError, RecursionError) as error:
            raise BadInput(f"{self.folder / RESULT_FILE} is damaged: {error}") from None
        broken_pins = (each.name for each in record.checks if each.verdict == "fail")
        for place, each in enumerate(record.violations):
            # An earlier release lists the failures of pins first, and does not say so.
            is_pin = "pins" in Path(each.file).parts[-3:-2] and not each.path
            if is_pin and (name := next(broken_pins, None)):
                path = f"pins/{each.in_folder}"
                record.violations[place] = msgspec.structs.replace(each, pin=name, path=path)
        return record

    def failure_of(self, sighting: Sighting) -> Failure:
        return Failure.load(self.folder / sighting.in_folder)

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
        record, stored = self.record, self._samples
        sampled = [each for each in record.scenarios if stored.get(each.scenario, {}).get(name)]
        if not all(map(record.expects_to_break, record.scenarios)):
            # These show a known bug in other code, and say nothing of the code under test.
            sampled = [each for each in sampled if not record.expects_to_break(each)]
        if not sampled:
            return None
        frames = {each.scenario: pd.DataFrame(stored[each.scenario][name]) for each in sampled}
        best = max(sampled, key=lambda each: frames[each.scenario].nunique().clip(upper=6).sum())
        tested = ", ".join(f"{role} {code}" for role, code in best.subject.items())
        return f"seed {best.sample_seed} of {best.scenario} ({tested})", frames[best.scenario]

    @cached_property
    def _samples(self) -> dict[str, Series]:
        """By scenario."""
        if not (path := self.folder / SERIES_FILE).exists():
            return {}
        try:
            stored = json.loads(path.read_text(encoding="utf-8-sig"))
            return msgspec.convert(stored, dict[str, Series])
        except (OSError, ValueError, RecursionError) as error:
            raise BadInput(f"{path} cannot be read: {error}") from None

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
    summary = _summary(folder)
    return Result(folder, summary, *(_table(folder, name) for name in COLUMNS))


def _summary(folder: Path) -> dict[str, Any]:
    if not folder.is_dir():
        raise BadInput(f"{folder} is not a folder")
    if not (path := folder / RESULT_FILE).exists():
        if table_path(folder, "runs").exists():
            raise BadInput(f"{folder} is partial: its campaign still runs, or was killed")
        raise BadInput(f"{folder} holds no result; `wavetank run --out {folder}` makes one")
    try:
        summary = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise BadInput(f"{path} cannot be read: {error}") from None
    if not isinstance(summary, dict) or summary.get("kind") != "wavetank-result":
        raise BadInput(f"{path} is not a result of wavetank")
    if summary.get("format") != RESULT_FORMAT:
        raise BadInput(
            f"{path}: this release reads format {RESULT_FORMAT}, not {summary.get('format')}"
        )
    return summary


def _table(folder: Path, name: str) -> pd.DataFrame:
    columns = ["scenario", "seed", *COLUMNS[name]]
    types: Any = {column: "category" for column in columns if column in _TEXT}
    try:
        table = pd.read_csv(table_path(folder, name), usecols=columns, dtype=types, na_filter=False)
    except (OSError, EOFError, ValueError) as error:
        raise BadInput(f"{folder} is partial: the table {name} cannot be read: {error}") from None
    for column in types:
        table[column] = table[column].map(from_cell).astype("category")
    return table

"""A result folder as plain data. `result.py` adds its tables, for which pandas must be imported."""

import csv
import gzip
import itertools
import json
import zlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from wavetank.errors import BadInput
from wavetank.protocols.workload import Series
from wavetank.search.failure import Failure
from wavetank.search.outcome import RESULT_FILE, RESULT_FORMAT
from wavetank.search.record import Record, ScenarioRecord, Sighting
from wavetank.search.tables import SERIES_FILE, table_path


@dataclass(repr=False)
class Stored:
    folder: Path
    summary: dict[str, Any]  # result.json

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

    def has_rows(self, table: str) -> bool:
        """It reads only the start of the table."""
        path = table_path(self.folder, table)
        try:
            with gzip.open(path, "rt", encoding="utf-8-sig", newline="") as file:
                header_and_row = list(itertools.islice(csv.reader(file), 2))
        except (OSError, EOFError, ValueError, zlib.error, csv.Error) as error:
            raise unreadable(self.folder, table, error) from None
        return len(header_and_row) == 2

    def samples_of(self, name: str) -> list[tuple[ScenarioRecord, list[dict[str, Any]]]]:
        """Each scenario whose sample run has rows of this kind, with those rows."""
        record, stored = self.record, self._samples
        sampled = [each for each in record.scenarios if stored.get(each.scenario, {}).get(name)]
        if not all(map(record.expects_to_break, record.scenarios)):
            # These show a known bug in other code, and say nothing of the code under test.
            sampled = [each for each in sampled if not record.expects_to_break(each)]
        return [(each, stored[each.scenario][name]) for each in sampled]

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


def read_summary(folder: Path) -> dict[str, Any]:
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


def unreadable(folder: Path, table: str, error: Exception) -> BadInput:
    return BadInput(f"{folder} is partial: the table {table} cannot be read: {error}")

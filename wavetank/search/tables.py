"""The CSV tables of a result folder, written as the runs come in. The report reads them."""

import contextlib
import csv
import gzip
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from wavetank.search.folder import clear_verdicts
from wavetank.search.scenario_result import ScenarioResult
from wavetank.search.summary import RunSummary

# Each table starts with the columns `scenario` and `seed`.
COLUMNS = {
    "runs": ("outcome", "operations", "succeeded", "faults", "problem"),
    "faults": ("kind", "count"),
    "operations": ("action", "calls", "retries", "mean_ms", "longest_ms"),
    "violations": ("invariant", "expected", "headline"),
    "marks": ("mark",),
}
# The file of `runs` has one more: how the run's digest begins, by which a replay knows the run.
DIGEST, DIGEST_LETTERS = "digest", 8
SERIES_FILE = "series.json"

# A spreadsheet runs a cell that starts so, and shows it as text if an apostrophe goes before it.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")


def as_cell(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def from_cell(text: str) -> str:
    return text.removeprefix("'") if _FORMULA.match(text) else text


def table_path(folder: Path, name: str) -> Path:
    return folder / f"{name}.csv.gz"


class Tables:
    def __init__(self, writers: dict[str, Any]) -> None:
        self._writers = writers

    def add(self, result: ScenarioResult, run: RunSummary) -> None:
        key, expected = (result.scenario.name, run.seed), result.scenario.document.expect
        faults = sum(run.faults.values())
        digest = run.digest.hex()[:DIGEST_LETTERS]
        rows: dict[str, Any] = {
            "runs": [(_outcome(run), run.operations, run.succeeded, faults, run.problem, digest)],
            "faults": sorted(run.faults.items()),
            "operations": [
                (a.name, a.calls, a.retries, round(a.total_ms / a.calls, 1), round(a.longest_ms, 1))
                for a in run.actions
            ],
            "violations": [(name, name in expected, text) for name, text in run.broken.items()],
            "marks": [(mark,) for mark in sorted(run.marks - run.faults.keys())],
        }
        for name, writer in self._writers.items():
            writer.writerows([map(as_cell, key + row) for row in rows[name]])


def _outcome(run: RunSummary) -> str:
    if run.problem:
        return "inconclusive"
    if run.broken:
        return "violation"
    return "waived" if run.waived else "clean"


@contextlib.contextmanager
def writing(folder: Path, results: list[ScenarioResult]) -> Iterator[Tables]:
    folder.mkdir(parents=True, exist_ok=True)
    clear_verdicts(folder)
    with contextlib.ExitStack() as stack:
        writers = {}
        for name, columns in (COLUMNS | {"runs": (*COLUMNS["runs"], DIGEST)}).items():
            packed = gzip.GzipFile(table_path(folder, name), "wb", compresslevel=3, mtime=0)
            text = io.TextIOWrapper(packed, "utf-8", "backslashreplace", newline="")
            writers[name] = csv.writer(stack.enter_context(text))
            writers[name].writerow(("scenario", "seed", *columns))
        yield Tables(writers)
    series = {each.scenario.name: each.sample.series for each in results if each.sample}
    (folder / SERIES_FILE).write_text(json.dumps(series), encoding="utf-8")

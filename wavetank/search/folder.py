"""Clearing a result folder, so that no verdict of an earlier command is taken for a new one.

The folder may hold the user's own files too, even under these names. So a file is deleted only if
it begins as wavetank's do. This module imports little, since a command calls it before all else.
"""

import contextlib
import gzip
import json
import re
from collections.abc import Iterator
from pathlib import Path

_HEAD_BYTES = 4096
_VERDICTS = {
    "result.json": rb'"kind":\s*"wavetank-result"',
    "shard.msgpack": rb"(?s)^.{1,3}\xa5index.{1,3}\xa5count",
    "junit.xml": rb'<testsuites? [^>]*name="wavetank"',
    "summary.md": rb"^#+ wavetank\b",
    "report.html": rb"<title>wavetank\b",
    "report.ipynb": rb'(?s)"id": "cell-0".*wavetank',
}
_FAILURE = rb'"kind":\s*"wavetank-failure"'


def clear(folder: Path) -> None:
    """Deletes all that an earlier command is known to have written."""
    for path in [*_listed_failures(folder), *folder.glob("mutants/*.json")]:
        if _delete(path, _FAILURE):
            _delete(path.with_suffix(".jsonl"), rb'^{"format":')
            with contextlib.suppress(OSError):  # unless it holds something else
                path.parent.rmdir()
    clear_verdicts(folder)
    if _delete(folder / "runs.csv.gz", rb"^scenario,seed,"):
        (folder / "series.json").unlink(missing_ok=True)
        for name in "faults", "operations", "violations", "marks":
            _delete(folder / f"{name}.csv.gz", rb"^scenario,seed,")


def clear_verdicts(folder: Path) -> None:
    for name, signature in _VERDICTS.items():
        _delete(folder / name, signature)


def _listed_failures(folder: Path) -> Iterator[Path]:
    """The failure files that the folder's `result.json` lists.

    The folder may have moved, so only the end of each recorded path counts.
    """
    # A result that cannot be read lists nothing.
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        result = json.loads((folder / "result.json").read_bytes())
        for each in result["violations"] + result["expected"]:
            *above, scenario, name = Path(each["file"]).parts
            parents = [folder]
            if above and above[-1] == "pins":
                parents.append(folder / "pins")
            for parent in parents:
                if (parent / scenario / name).resolve().is_relative_to(folder.resolve()):
                    yield parent / scenario / name


def _delete(path: Path, signature: bytes) -> bool:
    """Deletes the file if its beginning matches the signature, and returns whether it did."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except (OSError, EOFError):
        return False
    if not re.search(signature, head):
        return False
    path.unlink()
    return True

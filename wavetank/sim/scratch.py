"""Real directories for code that uses ordinary files, and not the simulated disk.

Each run gets an empty working directory, and the checks can read what is in it.
"""

import atexit
import contextlib
import io
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path

from wavetank.sim.stand_ins import outside_the_run

SQLITE_SUFFIXES = ("-journal", "-wal", "-shm")  # of the files beside a database
_SQLITE_HEADER = b"SQLite format 3\0"

# To make and remove a directory can cost a tenth of a run, so one that stayed empty is used again.
_empty: list[str] = []


@contextlib.contextmanager
def private_directory() -> Iterator[None]:
    """An empty working directory for one run."""
    folder = _empty.pop() if _empty else tempfile.mkdtemp(prefix="wavetank-")
    try:
        with contextlib.chdir(folder):
            yield
    finally:
        if any(Path(folder).iterdir()):
            shutil.rmtree(folder)
        else:
            _empty.append(folder)


@atexit.register
def _remove_empty() -> None:
    for folder in _empty:
        shutil.rmtree(folder, ignore_errors=True)


class LocalArchive:
    """Ordinary files under a folder, as the checks see them."""

    def __init__(self, root: str = ".") -> None:
        self._root = Path(root)
        self._rows: dict[str, bytes] = {}  # of each database, when it could last be read

    @outside_the_run()
    def peek(self, path: str) -> bytes | None:
        try:
            return (self._root / path).read_bytes()
        except OSError:
            return None

    @outside_the_run()
    def peek_names(self, directory: str) -> list[str]:
        try:
            return sorted(path.name for path in (self._root / directory).iterdir())
        except OSError:
            return []

    @outside_the_run()
    def contents(self) -> dict[str, bytes]:
        """A database gives what it has committed: in its pages, one value runs into the next."""
        files = {path: content for path, content in self.save().items() if content is not None}
        for path in [path for path in files if files[path].startswith(_SQLITE_HEADER)]:
            with contextlib.suppress(sqlite3.Error):  # it is locked, so it has not changed
                self._rows[path] = _values_in(self._root / path)
            files[path] = _SQLITE_HEADER + self._rows.get(path, b"")
            for suffix in SQLITE_SUFFIXES:
                files.pop(path + suffix, None)
        return files

    @outside_the_run()
    def save(self) -> dict[str, bytes | None]:
        """Every file and directory, by its path. A directory has no content."""
        return dict(_below(str(self._root), ""))

    @outside_the_run()
    def restore(self, saved: dict[str, bytes | None]) -> None:
        for path, content in saved.items():
            if content is None:
                (self._root / path).mkdir(exist_ok=True)
            else:
                (self._root / path).write_bytes(content)


def _values_in(database: Path) -> bytes:
    with contextlib.closing(sqlite3.connect(database, timeout=0)) as db:
        tables = db.execute("SELECT quote(name) FROM sqlite_master WHERE type = 'table'").fetchall()
        rows = [row for (table,) in tables for row in db.execute(f"SELECT * FROM {table}")]
    values = (value for row in rows for value in row)
    return b"\n".join(each if isinstance(each, bytes) else str(each).encode() for each in values)


def _below(folder: str, prefix: str) -> Iterator[tuple[str, bytes | None]]:
    """Without pathlib, which would cost more than the reads: a run looks dozens of times."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.is_dir(follow_symlinks=False):
            yield prefix + entry.name, None
            yield from _below(entry.path, f"{prefix}{entry.name}/")
        elif entry.is_file():
            with io.FileIO(entry.path) as file:
                yield prefix + entry.name, file.readall()

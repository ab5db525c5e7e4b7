"""Ordinary files, for code that knows nothing of the file port."""

import atexit
import contextlib
import io
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from wavetank.sim.stand_ins import outside_the_run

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

    def contents(self) -> dict[str, bytes]:
        return {path: content for path, content in self.save().items() if content is not None}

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


def _below(folder: str, prefix: str) -> Iterator[tuple[str, bytes | None]]:
    """Without pathlib, which would cost more than the reads: a run looks dozens of times."""
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.is_dir(follow_symlinks=False):
            yield prefix + entry.name, None
            yield from _below(entry.path, f"{prefix}{entry.name}/")
        elif entry.is_file():
            with io.FileIO(entry.path) as file:
                yield prefix + entry.name, file.readall()

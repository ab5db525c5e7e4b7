"""Ordinary files, for code that knows nothing of the file port."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def private_directory(is_needed: bool = True) -> Iterator[None]:
    """An empty working directory for one run. Its files outlive a crash, and nothing tears them."""
    if not is_needed:
        yield
        return
    with tempfile.TemporaryDirectory(prefix="wavetank-") as folder, contextlib.chdir(folder):
        yield


class LocalArchive:
    """What a reader sees of files under a folder."""

    def __init__(self, root: str = ".") -> None:
        self._root = Path(root)

    def peek(self, path: str) -> bytes | None:
        try:
            return (self._root / path).read_bytes()
        except OSError:
            return None

    def peek_names(self, directory: str) -> list[str]:
        try:
            return sorted(path.name for path in (self._root / directory).iterdir())
        except OSError:
            return []

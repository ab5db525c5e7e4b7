"""The files that the code under test keeps outside the run's directory."""


class Outside:
    """Notes their use. No fault reaches them, and they carry one run's data into the next."""

    def __init__(self) -> None:
        self.written: dict[str, None] = {}  # paths, in order
        self._read: set[str] = set()
        self._was_empty: dict[str, bool] = {}  # when this run first opened it

    def note_opened(self, path: str, size: int, reads: bool, writes: bool) -> None:
        self._was_empty.setdefault(path, size == 0)
        if reads:
            self._read.add(path)
        if writes:
            self.written[path] = None

    def stale(self) -> str | None:
        """A file that this run has used as storage, and that held data before it began."""
        used = (path for path in self.written if path in self._read)
        return next((path for path in used if not self._was_empty[path]), None)

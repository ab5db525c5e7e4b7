"""Where handlers put files: a simulated disk or object store, or the run's working directory."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from wavetank.sim.ambient import Unsupported
from wavetank.sim.disk import Disk
from wavetank.sim.happenings import StorageChanged
from wavetank.sim.object_store import ObjectStore
from wavetank.sim.scratch import LocalArchive
from wavetank.sim.trace import current_topic
from wavetank.sim.world import World

Port = Literal["files", "objects"] | None

# Told every file, the ones that have just changed, and their writer (None for a power loss).
Watcher = Callable[[dict[str, bytes], dict[str, bytes], str | None], None]


class Archive:
    """One face for all three. A port tells of each change; ordinary files must be looked at."""

    def __init__(self, world: World, port: Port) -> None:
        self.port = None if port is None else {"files": Disk, "objects": ObjectStore}[port](world)
        self.on_change: Watcher = lambda files, changed, writer: None
        self.files: dict[str, bytes] = {}
        self.is_written_in_runs = False
        self._world = world
        self._store: Any = self.port or LocalArchive()
        self._hangs_on: Callable[[bytes], bool] | None = None
        self._held_topics: set[str] = set()
        self._released = asyncio.Event()
        if self.port:
            self.port.on_change = self._compare

    def peek(self, path: str) -> bytes | None:
        content: bytes | None = self._store.peek(path)
        return content

    def peek_names(self, directory: str) -> list[str]:
        if not self.port and not Path(directory).resolve().is_relative_to(Path.cwd()):
            raise Unsupported(f"the archive {directory} is not under the run's working directory")
        names: list[str] = self._store.peek_names(directory)
        return names

    def look(self, writer: str = "") -> dict[str, bytes]:
        """Catches up with the ordinary files, and returns those that have changed."""
        changed = {} if self.port else self._compare(writer)
        for path in changed:
            written = StorageChanged("write", path.rpartition("/")[2])
            self._world.record("endpoint", writer, written)
        return changed

    async def after_run(self) -> None:
        """Ordinary files cannot hang, so the `run` that wrote one does not return."""
        topic = current_topic.get()
        changed = self.look(topic)
        self.is_written_in_runs |= bool(changed)
        if self._hangs_on and any(map(self._hangs_on, changed.values())):
            self._held_topics.add(topic)  # and its retries too, which may change nothing
        if topic in self._held_topics:
            self._world.marks.add("storage-hung")
            await self._released.wait()

    def hang(self, is_archived: Callable[[bytes], bool]) -> None:
        """`is_archived` tells the archive's ordinary files from others, such as a log."""
        self._hangs_on = is_archived
        if self.port:
            self.port.hang()

    def release(self) -> None:
        self._hangs_on = None
        self._held_topics.clear()
        self._released.set()
        if self.port:
            self.port.release()

    def save(self) -> Any:
        return self._store.save()

    def restore(self, saved: Any) -> None:
        self._store.restore(saved)
        self._compare("")

    def _compare(self, writer: str | None) -> dict[str, bytes]:
        before, self.files = self.files, self._store.contents()
        if self.files == before:
            return {}
        changed = {path: data for path, data in self.files.items() if before.get(path) != data}
        self.on_change(self.files, changed, writer)
        return changed

"""Where handlers put files: a simulated disk or object store, or the run's working directory."""

import asyncio
import posixpath
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Literal

from wavetank.sim.ambient import Unsupported, outside_the_run
from wavetank.sim.disk import Disk
from wavetank.sim.happenings import StorageChanged
from wavetank.sim.object_store import ObjectStore
from wavetank.sim.scratch import LocalArchive
from wavetank.sim.trace import current_topic
from wavetank.sim.world import World
from wavetank.systems.restate.endpoint import is_in_run

Port = Literal["files", "objects"] | None

# The content of each file that a call wrote, even if unchanged, or None if the file is gone.
Changes = dict[str, bytes | None]
Watcher = Callable[[Changes, str | None], None]  # told their writer too, or None for a power loss


class Archive:
    """One face for all three. Each tells of its changes, but for those of native code."""

    def __init__(self, world: World, port: Port) -> None:
        self.port: Disk | ObjectStore | None = None
        if port:
            self.port = Disk(world) if port == "files" else ObjectStore(world)
        self.on_change: Watcher = lambda changed, writer: None
        self.files: dict[str, bytes] = {}
        self.is_written_in_runs = False
        self._world = world
        self._store: Any = self.port or LocalArchive()
        self._hangs_on: Callable[[bytes], bool] | None = None
        self._held_topics: set[str] = set()
        self._written: dict[str, list[bytes]] = {}  # by topic, since its last `run` ended
        self._released = asyncio.Event()
        (self.port or world.local).on_change = self._after_call

    def peek(self, path: str) -> bytes | None:
        content: bytes | None = self._store.peek(path)
        return content

    def peek_names(self, directory: str) -> list[str]:
        if not self.port and not Path(directory).resolve().is_relative_to(Path.cwd()):
            raise Unsupported(f"the archive {directory} is not under the run's working directory")
        names: list[str] = self._store.peek_names(directory)
        return names

    def look(self, writer: str = "") -> None:
        """Catches up with what native code, such as SQLite, has written."""
        changed = {} if self.port else self._compare(writer)
        written = {path: data for path, data in changed.items() if data is not None}
        for path in written:
            self._world.record("endpoint", writer, StorageChanged("write", path.rpartition("/")[2]))

    async def after_run(self) -> None:
        """Ordinary files cannot hang, so the `run` that wrote one does not return."""
        topic = current_topic.get()
        self.look(topic)
        written = self._written.pop(topic, [])
        self.is_written_in_runs |= bool(written)
        if self._hangs_on and any(map(self._hangs_on, written)):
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
        with outside_the_run():
            self._world.local.shadow.trust_what_is_there()
        self._compare("")

    def _after_call(self, verb: str, touched: list[str] | None, writer: str | None) -> None:
        """Reads again only the files that the call can have changed."""
        if touched is None or verb == "commit":
            self._compare(writer)
            return
        paths = [posixpath.normpath(path).lstrip("/") for path in touched]
        changed = self._differences((path, self.peek(path)) for path in paths)
        if not changed and paths and verb in ("put", "write", "truncate"):
            # An open file may have got another name since the call began.
            if verb != "put" and self._compare(writer):
                return
            if verb != "truncate":  # it wrote the same bytes again
                changed = {path: self.files[path] for path in paths if path in self.files}
        if changed:
            self._report(changed, writer)

    def _compare(self, writer: str | None) -> Changes:
        """Reads every file."""
        now = dict.fromkeys(self.files) | self._store.contents()
        if changed := self._differences(now.items()):
            self._report(changed, writer)
        return changed

    def _differences(self, now: Iterable[tuple[str, bytes | None]]) -> Changes:
        return {path: data for path, data in now if self.files.get(path) != data}

    def _report(self, changed: Changes, writer: str | None) -> None:
        self.files = self.files.copy()  # whoever holds the old one can compare the two
        for path, data in changed.items():
            if data is None:
                del self.files[path]
            else:
                self.files[path] = data
                if writer and not self.port and is_in_run.get():
                    self._written.setdefault(writer, []).append(data)
        self.on_change(changed, writer)

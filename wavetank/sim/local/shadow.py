"""A copy of a real directory that knows which of its changes have been synced."""

from __future__ import annotations

import io
import os
import posixpath
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from wavetank.sim.page_cache import Directory, Inode
from wavetank.sim.power import drop_unsynced

if TYPE_CHECKING:
    from wavetank.sim.world import World

Node = Inode | Directory


class Shadow:
    """The stand-ins tell it of each change that Python makes. It finds the others by looking.

    What it was not told of, such as the work of SQLite or of a native library, counts as synced.
    """

    def __init__(self, world: World) -> None:
        self.unseen: dict[str, str] = {}  # the files that changed untold: each path, and in short
        self._world = world
        self._roots: dict[str, tuple[Path, Directory]] = {}  # by the name that a story shows
        self._nodes: dict[tuple[int, int], Node] = {}  # by device and inode
        self._writers: dict[Node, set[str]] = {}
        self._paths: dict[Node, str] = {}  # as last known; see `_path_of`
        self._touched: list[str] | None = []

    def add_root(self, name: str, folder: Path) -> None:
        self._roots[name] = folder, Directory()
        self.register(folder.stat(), self._roots[name][1])

    def known(self, status: os.stat_result) -> Node | None:
        return self._nodes.get((status.st_dev, status.st_ino))

    def find(self, status: os.stat_result) -> Node | None:
        """The node of a real file, or None if that is outside the run's directory."""
        if self.known(status) is None:
            self.catch_up()
        return self.known(status)

    def register(self, status: os.stat_result, node: Node) -> None:
        self._nodes[status.st_dev, status.st_ino] = node

    def disown(self, status: os.stat_result) -> None:
        """Forgets a removed file, since the kernel gives its number to the next new one."""
        self._nodes.pop((status.st_dev, status.st_ino), None)

    def change(self, writer: str, inode: Inode, offset: int, data: bytes | None) -> None:
        inode.change(self._world.when, offset, data)
        self._writers.setdefault(inode, set()).add(writer)
        self._touch(self._path_of(inode))

    def relink(self, writer: str, parent: Directory, entries: dict[str, Node | None]) -> None:
        folder = self._path_of(parent)
        for name, node in entries.items():
            moved = node or parent.entries.get(name)
            if isinstance(moved, Directory) and moved.entries:
                self._touched = None
            if folder is not None:
                path = posixpath.join(folder, name)
                self._touch(path)
                if node:
                    self._paths[node] = path
        parent.relink(self._world.when, entries)
        self._writers.setdefault(parent, set()).add(writer)

    def take_touched(self) -> list[str] | None:
        """The paths in the working directory that have changed since it was last asked.

        None if a whole directory has moved.
        """
        touched, self._touched = self._touched, []
        return touched

    def sync_all(self) -> None:
        for node in self._writers:
            node.sync(self._world.now_us)

    def catch_up(self, compares_content: bool = False) -> None:
        """Adopts, as synced, whatever has changed in the real directory without its knowledge."""
        for name, (folder, root) in self._roots.items():
            self._adopt(str(folder), root, name, compares_content)

    def trust_what_is_there(self) -> None:
        """Catches up with the files that the harness has put there, blaming no native code."""
        unseen = dict(self.unseen)
        self.catch_up(compares_content=True)
        self.unseen = unseen

    def lose_power(self, writer: str, topic: str) -> None:
        """Drops what this host has not synced, and rewrites the real directory to match.

        Hosts share the directory, but what another one wrote is on another machine, and survives.
        """
        self.catch_up(compares_content=True)
        for node, writers in self._writers.items():
            if writers != {writer}:
                node.sync(self._world.now_us)
        self._writers.clear()
        for name, (folder, root) in self._roots.items():
            before = {path: (node, _content(node)) for path, node in _walk(root, folder)}
            drop_unsynced(self._world, root, topic, name)
            after = dict(_walk(root, folder))
            self._rewrite(before, after)

    def _touch(self, path: str | None) -> None:
        if path is not None and self._touched is not None:
            self._touched.append(path)

    def _path_of(self, node: Node) -> str | None:
        """The node's path from the working directory, or None if it has no name there."""
        root = self._roots["."][1]
        if node is root:
            return ""
        if _at(root, self._paths.get(node, "")) is not node:
            self._paths = {each: str(path) for path, each in _walk(root, Path())}
        return self._paths.get(node)

    def _rewrite(
        self, before: dict[Path, tuple[Node, bytes | None]], after: dict[Path, Node]
    ) -> None:
        for path, (node, _) in reversed(before.items()):
            if after.get(path) is not node:
                self.disown(path.stat())
                if isinstance(node, Directory):
                    shutil.rmtree(path)
                else:
                    path.unlink()
        placed: dict[Node, Path] = {}
        for path, node in after.items():
            is_there = path.exists()
            if isinstance(node, Directory):
                path.mkdir(exist_ok=True)
            elif node in placed:  # a rename of which only one side survived leaves two names
                path.unlink(missing_ok=True)
                path.hardlink_to(placed[node])
            elif not is_there or before[path][1] != _content(node):
                path.write_bytes(node.content)
                stamp(self._world, path)
            placed[node] = path
            self.register(path.stat(), node)

    def _adopt(self, folder: str, directory: Directory, shown: str, compares_content: bool) -> bool:
        """Returns whether anything here or below was made untold."""
        is_touched = False
        with os.scandir(folder) as listing:
            entries = {entry.name: entry for entry in listing}
        for name in directory.entries.keys() - entries.keys():
            directory.never_hold(name)
        for name, entry in sorted(entries.items()):
            is_directory = entry.is_dir(follow_symlinks=False)
            if not (is_directory or entry.is_file(follow_symlinks=False)):
                directory.never_hold(name)
                continue
            node, status = directory.entries.get(name), entry.stat()
            is_new = node is None or node is not self.known(status)
            if node is None or is_new:
                node = Directory() if is_directory else Inode()
                directory.always_hold(name, node)
                self.register(status, node)
                is_touched = True
            if isinstance(node, Directory):
                is_touched |= self._adopt(entry.path, node, f"{shown}/{name}", compares_content)
            elif is_new or compares_content:
                is_touched |= self._adopt_content(entry.path, node, f"{shown}/{name}")
        if is_touched:  # or a power loss could take away the directory that holds it
            directory.sync(self._world.now_us)
        return is_touched

    def _adopt_content(self, path: str, inode: Inode, shown: str) -> bool:
        with io.FileIO(path) as file:
            content = file.readall()
        if content == inode.content:
            return False
        inode.always_hold(content)
        self.unseen[path] = shown.removeprefix("./")
        return True


def stamp(world: World, file: int | Path) -> None:
    """Gives a file the simulated time, since code may judge its age."""
    now_ns = world.processes["harness"].wall_time_ns()
    os.utime(file, ns=(now_ns, now_ns))


def _at(root: Directory, path: str) -> Node | None:
    node: Node | None = root
    for name in path.split("/"):
        node = node.entries.get(name) if isinstance(node, Directory) else None
    return node


def _content(node: Node) -> bytes | None:
    return bytes(node.content) if isinstance(node, Inode) else None


def _walk(directory: Directory, folder: Path) -> Iterator[tuple[Path, Node]]:
    for name, node in directory.entries.items():
        yield folder / name, node
        if isinstance(node, Directory):
            yield from _walk(node, folder / name)

"""What a power loss does to files and directories that were not synced.

`page_cache.py` keeps both what programs see and what the medium holds. This puts the first back to
the second, and records each loss in the trace.
"""

from __future__ import annotations

from posixpath import basename
from typing import TYPE_CHECKING

from wavetank.sim.faults import TORN_WRITE
from wavetank.sim.happenings import Lost
from wavetank.sim.page_cache import WRITEBACK_US, Directory, Inode

if TYPE_CHECKING:
    from wavetank.sim.world import World

_LONGEST_NAME = 40


def drop_unsynced(
    world: World,
    node: Inode | Directory,
    topic: str,
    path: str = ".",
    above: tuple[Directory, ...] = (),
) -> None:
    """Leaves the node, and all below it, as the medium holds them."""
    is_spared = world.is_spared(path)
    node.sync(world.clock.now_us - (0 if is_spared else WRITEBACK_US))
    if is_spared and isinstance(node, Inode):
        node.always_hold(bytes(node.content))  # also what a failed fsync gave up
    name = "the top directory" if path == "." else basename(path)[:_LONGEST_NAME]
    if node.dirty:
        world.marks.add("unsynced-data-dropped")
        if fault := world.chooser.choose((TORN_WRITE,), f"unsynced {path}"):
            world.inject(fault, "disk", topic, f"keeps part of the unsynced changes to {name}")
            node.tear(fault.amount)
    if isinstance(node, Inode):
        _forget_content(world, node, topic, path)
        return
    _forget_entries(world, node, topic, path)
    above = (*above, node)
    for entry, child in list(node.entries.items()):
        if child in above:  # half of two renames has put a directory inside itself
            node.never_hold(entry)
        else:
            drop_unsynced(world, child, topic, f"{path}/{entry}", above)


def _forget_content(world: World, inode: Inode, topic: str, path: str) -> None:
    content, changes = inode.content, tuple(inode.unsynced)
    inode.forget()
    if inode.content != content:
        text = f"loses what was not synced of {basename(path)[:_LONGEST_NAME]}"
        lost = Lost(text, changes, path, is_directory=False)
        world.trace.add(world.now_us, "disk", topic, lost)


def _forget_entries(world: World, directory: Directory, topic: str, path: str) -> None:
    before, relinks = directory.entries, directory.dirty
    directory.forget()
    for name in before | directory.entries:
        node, shown = before.get(name), name[:_LONGEST_NAME]
        if node is directory.entries.get(name):
            continue
        changes = [each.when.event for each in relinks if name in each.entries]
        if node is None:
            text = f"has {shown} again, since its directory was not synced"
        elif name in directory.entries:
            text = f"has the earlier {shown} again, since its directory was not synced"
        elif isinstance(node, Directory):
            text = f"loses the directory {shown} and all in it, since its parent was not synced"
            changes += _unsynced_below(node, {directory})
        else:
            text = f"loses {shown}, since its directory was not synced"
        lost = Lost(text, tuple(changes), path, is_directory=True)
        world.trace.add(world.now_us, "disk", topic, lost)


def _unsynced_below(directory: Directory, seen: set[Directory]) -> list[int]:
    seen.add(directory)
    changes = [relink.when.event for relink in directory.dirty]
    for node in directory.entries.values():
        if isinstance(node, Inode):
            changes += node.unsynced
        elif node not in seen:
            changes += _unsynced_below(node, seen)
    return changes

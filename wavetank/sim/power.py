"""What a power loss does to files and directories that were not synced."""

from __future__ import annotations

from posixpath import basename
from typing import TYPE_CHECKING

from wavetank.sim.faults import TORN_WRITE
from wavetank.sim.page_cache import WRITEBACK_US, Directory, Inode

if TYPE_CHECKING:
    from wavetank.sim.world import World


def drop_unsynced(
    world: World,
    node: Inode | Directory,
    topic: str,
    path: str = ".",
    above: tuple[Directory, ...] = (),
) -> None:
    """Leaves the node, and all below it, as the medium holds them."""
    node.sync(world.clock.now_us - WRITEBACK_US)
    if node.dirty:
        world.marks.add("unsynced-data-dropped")
        if fault := world.chooser.choose((TORN_WRITE,), f"unsynced {path}"):
            text = f"keeps part of the unsynced changes to {basename(path)[:40]}"
            world.inject(fault, "disk", topic, text)
            node.tear(fault.amount)
    node.forget()
    if isinstance(node, Directory):
        above = (*above, node)
        for name, child in list(node.entries.items()):
            if child in above:  # half of two renames has put a directory inside itself
                node.never_hold(name)
            else:
                drop_unsynced(world, child, topic, f"{path}/{name}", above)

"""What a power loss does to files and directories that were not synced."""

from posixpath import basename

from wavetank.sim.faults import TORN_WRITE
from wavetank.sim.page_cache import WRITEBACK_US, Directory, Inode
from wavetank.sim.world import World


def drop_unsynced(world: World, node: Inode | Directory, topic: str, path: str = ".") -> None:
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
        for name, child in node.entries.items():
            drop_unsynced(world, child, topic, f"{path}/{name}")

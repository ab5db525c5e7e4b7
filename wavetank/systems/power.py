"""The power loss of a host, whichever storage it uses."""

from functools import partial

from wavetank.sim.disk import Disk
from wavetank.sim.faults import Fault
from wavetank.sim.process import Process
from wavetank.sim.world import Disruption


def power_loss_of(process: Process, disk: Disk | None) -> Disruption:
    """What a power loss does to this process. `disk` is its file port, if it takes one."""
    if disk:
        return partial(disk.lose_power, process)

    def once_it_has_stored_anything(fault: Fault, topic: str) -> None:
        # Before that it would be a mere crash, and must not count as a test of the storage.
        if process.name in process.world.local.users:
            process.lose_power(fault, topic)

    return once_it_has_stored_anything

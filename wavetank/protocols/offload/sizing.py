"""Finding out how many messages unknown handlers keep before they archive any."""

import asyncio
import functools

from msgspec.structs import replace

from wavetank.protocols.base import Stamps, wait_until
from wavetank.protocols.offload.clients import Clients
from wavetank.protocols.offload.deployment import SimulatedDeployment
from wavetank.protocols.offload.settings import Settings
from wavetank.protocols.offload.subject import Handlers
from wavetank.sim.network import Network
from wavetank.sim.scratch import private_directory
from wavetank.sim.world import World

MOST_MESSAGES = 2_200
_APPENDS_A_RUN = 60  # that filling may cost, on average


@functools.cache
def first_offload(handlers: Handlers, settings: Settings) -> int | None:
    """About how many appends it takes until a view has an archive."""
    world = World(step_bound=20_000_000)

    async def probe() -> int | None:
        clients = Clients(system, Stamps(system.now))
        count = 0
        while count < MOST_MESSAGES:
            before = count
            for count in range(before + 1, before + 5 + before // 64):
                await clients.append("harness", "probe", f"m{count}")
            await wait_until(world, system.is_idle, 10)
            await clients.read("harness", "probe", "r1")
            clients.history.clear()
            if clients.saw_archive or not clients.saw_view:
                return before + 1 if clients.saw_archive else None
        return None

    with private_directory():
        system = SimulatedDeployment(
            Network(world), replace(settings, conversations=("probe",)), handlers
        )
        try:
            return world.run(asyncio.wait_for(probe(), 24 * 3600))
        except TimeoutError:
            return None  # the runs themselves will show which call never ends


def prefill(handlers: Handlers, settings: Settings, seed: int) -> int:
    """How many messages a run starts with, so that its steps straddle the first offload.

    Where that takes many, only some of the runs pay for it.
    """
    threshold = None if handlers.is_ours else first_offload(handlers, settings)
    count = max(0, (threshold or 0) - settings.appends // (3 * len(settings.conversations)))
    return count if seed % (1 + count // _APPENDS_A_RUN) == 0 else 0

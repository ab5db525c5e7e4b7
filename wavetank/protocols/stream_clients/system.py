"""The system of the client workload: a server with legal quirks, on the simulated network.

The code under test here is the client, so only the network takes faults.
"""

from wavetank.protocols.stream_clients.server import QuirkyServer
from wavetank.sim import faults as kinds
from wavetank.systems.asgi import Asgi


class QuirkySystem(Asgi):
    # Each of these strikes one step alone, so that no other step is excused for it.
    faults = (kinds.DELAY, kinds.DROP, kinds.DISCONNECT, kinds.CUT, kinds.EARLY_END, kinds.RECHUNK)

    def __init__(self) -> None:
        super().__init__(QuirkyServer)

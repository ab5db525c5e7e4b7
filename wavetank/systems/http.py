"""What a workload needs of a system that speaks HTTP, simulated or real."""

from collections.abc import Callable

from wavetank.sim.http import Request
from wavetank.systems.system import System
from wavetank_impl.http import Transport


class HttpSystem(System):
    url: str
    transport: Transport  # once it has started
    epoch: float  # the Unix time at which the run's clock shows 0
    timeout_seconds: float = 3  # how long a client waits for an answer

    # A workload sets these, to put in its history what no client sees.
    on_extra_copy: Callable[[Request], None] = staticmethod(lambda request: None)
    on_outage: Callable[[str], None] = staticmethod(lambda kind: None)

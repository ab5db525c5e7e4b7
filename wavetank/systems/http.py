"""What a workload needs of a system that speaks HTTP, simulated or real."""

from collections.abc import Callable
from typing import Any

from wavetank.sim.http import Request
from wavetank.sim.world import World
from wavetank.systems.node.hosting import call_export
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

    async def call(self, node: str, method: str, *arguments: Any, timeout: float = 1.0) -> Any:
        """A host that is a Node program has its exported functions for methods."""
        http = self.world.http if isinstance(self.world, World) else None
        if http:
            for host, server in http.servers.items():
                if server.process.name == node:
                    return await call_export(http, host, method, arguments, timeout)
        return await super().call(node, method, *arguments, timeout=timeout)

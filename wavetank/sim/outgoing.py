"""Where a request goes when the code under test makes it with an httpx client of its own."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any

from wavetank.sim.explaining import code_here
from wavetank.sim.happenings import Changed, Sent
from wavetank.sim.loop import current_loop
from wavetank.sim.trace import current_topic
from wavetank.sim.watchdog import refuse

if TYPE_CHECKING:
    from wavetank.sim.http import Http
    from wavetank.sim.world import World

HOW_TO_SUPPLY = (
    'to supply it, make the system a dictionary of hosts, with "{host}": a function that builds an '
    "ASGI application"
)


def begin_request(world: World, method: str, url: str, body: bytes) -> Any:
    """Returns the transport that is to carry it. This runs in the stack of the code that asks."""
    node, http = current_loop().node, world.http
    if problem := why_unreachable(world, url):
        refuse(world, problem)
    assert http
    if node in http.transports:
        return http.transports[node]
    http.on_outgoing(method, url, body)
    return _Told(http, node)


def why_unreachable(world: World, url: str) -> str:
    http = world.http
    if http and http.server_at(url):
        return ""
    return lacks_host(url, http.how_to_supply if http else HOW_TO_SUPPLY)


def lacks_host(url: str, how_to_supply: str) -> str:
    host = url.split("/", 3)[2]
    advice = how_to_supply.format(host=host)
    return f"sends a request to {host}, which is not in the simulation ({advice})"


class _Told:
    """A transport that records each call as part of the request or invocation that makes it."""

    def __init__(self, http: Http, node: str) -> None:
        self._http, self._node = http, node
        self._code = code_here() if http.world.explains else ""

    async def send(self, method: str, url: str, headers: dict[str, str], body: bytes) -> Any:
        self._tell(Sent(f"sends {method} {url.partition('//')[2]}"))
        try:
            response = await self._http.send(method, url, headers, body)
        except (ConnectionError, asyncio.CancelledError):
            self._tell(Changed("gets no answer"))
            raise
        self._tell(Changed(f"gets {response.status}"))
        return response

    def _tell(self, what: Sent | Changed) -> None:
        world = self._http.world
        world.record(self._node, current_topic.get() or self._node, what)
        if world.explains:
            world.explain(self._code)

"""The way from one round to the server, and all that can go wrong on it.

The round's chooser decides each fault, at a site that is named for the step:

    append m5: request     drop, delay or duplicate
    append m5: writing     the server has just been sent a write, or has just answered one:
                           it, or its endpoint, may be killed or paused
    append m5: reply       drop
    append m5: body        cut, at each piece of the reply's body
"""

import asyncio
import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import h11

from wavetank.sim import faults
from wavetank.sim.choices import Menu
from wavetank.sim.faults import CUT, DROP, Fault
from wavetank.sim.http import Request
from wavetank.sim.stage import Stage
from wavetank.sim.trace import NETWORK, current_topic, duration
from wavetank.systems.live.proxy import Proxy
from wavetank.systems.live.server import OwnedServer
from wavetank.systems.live.stage import cancel_all
from wavetank.systems.live.wire import Wire
from wavetank_impl.http import Response

# Real time is dear, so these are shorter than in the simulator.
_DELAY = replace(faults.DELAY, most=300)
_DUPLICATE = replace(faults.DUPLICATE, most=300)

_LATE_WRITE_SECONDS = 2


class Link:
    """The transport of one round."""

    def __init__(
        self,
        stage: Stage,
        proxy: Proxy,
        server: OwnedServer | None,
        on_extra_copy: Callable[[Request], None],
        endpoint: OwnedServer | None = None,
    ) -> None:
        self.stage, self.proxy, self.server, self.endpoint = stage, proxy, server, endpoint
        self.on_extra_copy = on_extra_copy
        self.answered_at_us = 0
        self.held = 0  # requests that a fault keeps back
        self.writes: set[asyncio.Task[Any]] = set()  # a write may outlast its client

    async def send(self, method: str, url: str, headers: dict[str, str], body: bytes) -> Response:
        relay = _Relay(self, Request(method, url, headers, body, current_topic.get()))
        try:
            response = await self.proxy.send(relay.request, relay.serve)
        except ConnectionError:
            if relay.was_refused:
                raise ConnectionRefusedError("the server is down") from None
            raise
        if response.status < 500:
            self.answered_at_us = self.stage.now_us
        return response

    async def settle(self) -> None:
        """Ends the writes that are still on their way, so that none lands after the clean-up."""
        if self.writes:
            await asyncio.wait(self.writes, timeout=_LATE_WRITE_SECONDS)
        await cancel_all(self.writes)


class _Relay:
    """One request, inside the proxy."""

    def __init__(self, link: Link, request: Request) -> None:
        self.request = request
        self.was_refused = False  # so it certainly had no effect
        self._link = link
        self._is_write = request.method not in ("GET", "HEAD")

    async def serve(self, client: Wire, head: h11.Request, body: bytes) -> None:
        task = asyncio.current_task()
        assert task
        if self._is_write:
            self._link.writes.add(task)
            task.add_done_callback(self._link.writes.discard)
            await self._pass_on((DROP, _DELAY, _DUPLICATE), client, head, body)
        else:
            # A reader that leaves takes its wait at the server with it.
            leaving = asyncio.create_task(client.until_it_leaves())
            leaving.add_done_callback(lambda _: task.cancel())
            task.add_done_callback(lambda _: leaving.cancel())
            await self._pass_on((DROP, _DELAY), client, head, body)

    async def _pass_on(self, menu: Menu, client: Wire, head: h11.Request, body: bytes) -> None:
        fault = self._choose(menu, "request")
        if fault is None:
            await self._exchange(head, body, client)
        elif fault.kind == DROP.name:
            self._inject(fault, "loses the request")
        elif fault.kind == _DELAY.name:
            # An odd delay of a write stands for one that outlasts the client's patience.
            is_given_up = self._is_write and fault.amount % 2 == 1
            text = f"delays the request by {duration(fault.amount)}"
            if is_given_up:
                text += ", and its client gives up"
                client.close()
            self._inject(fault, text)
            with self._holding():
                await asyncio.sleep(fault.amount / 1000)
                await self._exchange(head, body, None if is_given_up else client)
        else:
            with self._holding():
                with contextlib.suppress(OSError):
                    await self._exchange(head, body, client)
                client.close()
                await asyncio.sleep(fault.amount / 1000)
                self._inject(fault, "repeats the request")
                self._link.on_extra_copy(self.request)
                await self._exchange(head, body, None)

    async def _exchange(self, head: h11.Request, body: bytes, client: Wire | None) -> None:
        """Sends the request to the server, and passes the reply back if there is a client."""
        upstream, owned = self._link.proxy.upstream, self._link.server
        if owned:
            # If it were refused, a restart would use up the steps of every round.
            await owned.until_steady()
        try:
            server = await upstream.connect()
        except OSError:
            self.was_refused = client is not None
            return
        with contextlib.closing(server):
            upstream.send(server, head, body)
            with self._in_flight():
                self._offer_outage()
                response = await server.receive_response()
                self._offer_outage()
            if client:
                await self._pass_back(response, server, client)

    async def _pass_back(self, response: h11.Response, server: Wire, client: Wire) -> None:
        if fault := self._choose((DROP,), "reply"):
            self._inject(fault, f"loses the {response.status_code}")
            return
        # h11 chunks a body of unknown length, so a cut never looks like its end.
        client.send(h11.Response(status_code=response.status_code, headers=response.headers))
        while True:
            piece = await server.receive()
            if not isinstance(piece, h11.Data):
                break
            if fault := self._choose((CUT,), "body"):
                if kept := piece.data[: fault.amount % len(piece.data)]:
                    client.send(h11.Data(kept))
                self._inject(fault, "cuts the reply")
                return
            client.send(piece)
            await client.drain()
        client.send(h11.EndOfMessage())

    def _offer_outage(self) -> None:
        for owned in self._link.server, self._link.endpoint:
            if owned and self._is_write and owned.menu:
                weight = owned.weight(self._link.proxy.posts_in_flight)
                if fault := self._choose(owned.menu, "writing", weight):
                    owned.strike(fault)

    @contextlib.contextmanager
    def _holding(self) -> Iterator[None]:
        self._link.held += 1
        try:
            yield
        finally:
            self._link.held -= 1

    @contextlib.contextmanager
    def _in_flight(self) -> Iterator[None]:
        count = 1 if self.request.method == "POST" else 0
        self._link.proxy.posts_in_flight += count
        try:
            yield
        finally:
            self._link.proxy.posts_in_flight -= count

    def _choose(self, menu: Menu, what: str, weight: float = 1.0) -> Fault | None:
        return self._link.stage.chooser.choose(menu, f"{self.request.topic}: {what}", weight)

    def _inject(self, fault: Fault, text: str) -> None:
        self._link.stage.inject(fault, NETWORK, self.request.topic, text)

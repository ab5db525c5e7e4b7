"""A proxy on loopback, and the only client that it serves. Each request has its own connection."""

import asyncio
import contextlib
import secrets
from collections.abc import Awaitable, Callable

import h11
import httpx

from wavetank.sim.http import Request
from wavetank.systems.live.stage import cancel_all
from wavetank.systems.live.wire import Upstream, Wire
from wavetank_impl.http import HttpxTransport, Response

Handler = Callable[[Wire, h11.Request, bytes], Awaitable[None]]

# The proxy adds credentials, so a request must show a ticket that our own client has just drawn.
_TICKET = "x-wavetank-ticket"

# Any other header of a reply, such as a cookie, stays out of the history.
_KEPT_PREFIXES = ("stream-", "producer-")
_KEPT_NAMES = ("content-type", "retry-after", "age", "etag", "cache-control")


class Proxy:
    def __init__(self, upstream: Upstream) -> None:
        self.upstream = upstream
        self.posts_in_flight = 0
        self._handlers: dict[bytes, Handler] = {}  # by ticket
        self._connections: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> "Proxy":
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0, backlog=1024)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        # It speaks plain HTTP to the proxy alone, so it needs no certificates.
        client = httpx.AsyncClient(limits=limits, trust_env=False, verify=False)
        self._client = HttpxTransport(client)
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        await cancel_all(self._connections)
        await self._client.aclose()

    async def send(self, request: Request, handler: Handler) -> Response:
        """Sends a request to the proxy, where `handler` gets it."""
        ticket = secrets.token_hex(16)
        self._handlers[ticket.encode()] = handler
        path_start = request.url.find("/", len("https://"))
        url = self.url + request.url[path_start:]
        headers = request.headers | {
            _TICKET: ticket,
            "host": self.upstream.authority,
            "connection": "close",
            "accept-encoding": "identity",
        }
        try:
            response = await self._client.send(request.method, url, headers, request.body)
        finally:
            self._handlers.pop(ticket.encode(), None)
        response.headers = {
            name: value
            for name, value in response.headers.items()
            if name in _KEPT_NAMES or name.startswith(_KEPT_PREFIXES)
        }
        return response

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client = Wire(h11.SERVER, reader, writer)
        task = asyncio.create_task(self._serve(client))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)
        task.add_done_callback(lambda _: client.close())

    async def _serve(self, client: Wire) -> None:
        with contextlib.suppress(OSError):
            head = await client.receive()
            assert isinstance(head, h11.Request)
            ticket = dict(head.headers).get(_TICKET.encode(), b"")
            if handler := self._handlers.pop(ticket, None):
                headers = [pair for pair in head.headers if pair[0] != _TICKET.encode()]
                head = h11.Request(method=head.method, target=head.target, headers=headers)
                await handler(client, head, await client.receive_request_body())

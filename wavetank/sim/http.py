"""HTTP between simulated processes. Each exchange has a connection of its own."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable
from contextvars import Context
from functools import lru_cache, partial
from itertools import starmap
from typing import Any, NamedTuple, Protocol
from urllib.parse import unquote

import msgspec

from wavetank.sim.ambient import refuse
from wavetank.sim.blame import raised_at, without_addresses
from wavetank.sim.clock import MS
from wavetank.sim.explaining import code_in
from wavetank.sim.faults import CUT, DELAY, DISCONNECT, DROP, EARLY_END, RECHUNK, Fault
from wavetank.sim.happenings import Arrived, Confirmed, Noted, Raised
from wavetank.sim.loop import current_loop, is_dead
from wavetank.sim.network import LATENCY_US, Network
from wavetank.sim.outgoing import HOW_TO_SUPPLY, lacks_host
from wavetank.sim.process import Process
from wavetank.sim.trace import current_topic, duration

_HEAD = (DELAY, DROP, DISCONNECT)
_SIZED_BODY = (CUT, RECHUNK)
_OPEN_BODY = (CUT, RECHUNK, EARLY_END, DELAY)
_ASGI = {"version": "3.0", "spec_version": "2.3"}


class Request(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    body: bytes
    topic: str


class Host(Protocol):
    """A process that serves an ASGI application."""

    process: Process
    state: dict[str, Any]  # from the application's lifespan
    last_error: str

    @property
    def app(self) -> Any:
        """The ASGI application, or None while the server refuses connections."""


class HangsUp(Exception):
    """Raised by an application that breaks its connection on purpose, which ASGI cannot say."""


class _Head(msgspec.Struct):
    status: int
    headers: dict[str, str]


# In a packet, empty bytes end the body.
_Part = _Head | bytes | ConnectionError


class Http:
    """The transport of every process: it sends on behalf of the one that is running."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.world = network.world
        self.servers: dict[str, Host] = {}  # by host, with or without a port
        # Hears of each request that the code under test begins through httpx: method, URL and body.
        # It is called in that code's own stack and context.
        self.on_outgoing: Callable[[str, str, bytes], None] = lambda method, url, body: None
        self.how_to_supply = HOW_TO_SUPPLY  # a host that it lacks
        self.transports: dict[str, Any] = {}  # by node, for a client that records its own requests
        self.on_extra_copy: Callable[[Request], None] = lambda request: None
        self.connections: dict[Connection, None] = {}
        self._latest: tuple[Connection, ...] = ()
        self._watched: set[Process] = set()
        self.world.http = self

    def serve(self, host: str, server: Host) -> None:
        self.servers[host] = server
        self._watch(server.process)

    def server_at(self, url: str) -> Host | None:
        """A host that is named with no port answers on every port."""
        scheme, _, host = url.split("/", 3)[:3]
        if host in self.servers:
            return self.servers[host]
        name, port = _name_and_port(scheme, host)
        return self.servers.get(f"{name}:{port}") or self.servers.get(name)

    async def send(self, method: str, url: str, headers: dict[str, str], body: bytes) -> Connection:
        client = self.world.processes[current_loop().node]
        server = self.server_at(url)
        if server is None:
            refuse(self.world, lacks_host(url, self.how_to_supply))
        self._watch(client)
        request = Request(method, url, headers, body, current_topic.get() or client.name)
        connection = Connection(self, request, client, server)
        self._latest = (connection,)
        self.network.request(client, connection.server.process, request.topic, connection.arrive)
        try:
            head = await connection.next_part()
        except BaseException:
            connection.leave()
            raise
        assert isinstance(head, _Head)
        connection.status, connection.headers = head.status, head.headers
        return connection

    def partition(self, fault: Fault, topic: str) -> None:
        """Parts the two ends of the oldest open exchange, or else of the latest."""
        for connection in *self.connections, *self._latest:
            if connection.client is not connection.server.process:
                self.network.partition(connection.client, connection.server.process, fault, topic)
                return

    def _watch(self, process: Process) -> None:
        if process not in self._watched:
            self._watched.add(process)
            process.on_crash.append(partial(self._crashed, process))

    def _crashed(self, process: Process) -> None:
        for connection in list(self.connections):
            if connection.server.process is process:
                connection.reset("the server has gone")
            if connection.client is process:
                connection.leave()


class Connection:
    status: int
    headers: dict[str, str]

    def __init__(self, http: Http, request: Request, client: Process, server: Host) -> None:
        self.request, self.client, self.server = request, client, server
        self._http, self._world = http, http.world
        self._inbox: deque[_Part] = deque()
        self._listener: asyncio.Future[None] | None = None
        self._left = False  # the client no longer listens
        self._over = False  # the server's side has nothing more to say
        self._mute = False  # what the server says gets nowhere
        self._gone: asyncio.Event | None = None
        self._sees_disconnect = self._gave_body = self._answered = False
        self._sent_status = 0
        self._answered_well = False  # the application has sent all of an answer that is no 5xx
        self._packet: list[_Part] = []
        self._packet_at_us = self._arrives_at_us = -1

    # The client's side.

    async def next_part(self) -> _Part:
        while not self._inbox:
            self._listener = current_loop().create_future()
            await self._listener
        part = self._inbox[0]
        if isinstance(part, ConnectionError):
            raise type(part)(*part.args)
        if part:
            self._inbox.popleft()
        return part

    read: Any = next_part

    async def aclose(self) -> None:
        self.leave()

    def leave(self) -> None:
        if not self._left:
            self._left = True
            if not self._over:
                self._world.clock.after(LATENCY_US, self._disconnect)

    def _deliver(self, packet: list[_Part], cause: int) -> None:
        if not self._left:
            self.client.heard = cause
            self._inbox += packet
            if self._listener and not self._listener.done():
                self._listener.set_result(None)
        if packet and isinstance(packet[0], _Head):
            self._world.moment(self.request.topic, "answered", self.request.method != "GET")

    # The server's side.

    def arrive(self, is_extra_copy: bool) -> None:
        if is_extra_copy:
            self._http.on_extra_copy(self.request)
            copy = Connection(self._http, self.request, self.client, self.server)
            copy._mute = True
            copy.arrive(False)
        elif self.server.app is None:
            self._emit(ConnectionRefusedError("the server is down"))
            self._over = True
        else:
            self._http.connections[self] = None
            context = Context()
            context.run(current_topic.set, self.request.topic)
            self.server.process.loop.create_task(self._serve(self.server.app), context=context)

    def reset(self, reason: str, delay_us: int = 0) -> None:
        self._emit(ConnectionError(reason), delay_us)
        self._mute = True
        self._finish()

    async def _serve(self, app: Any) -> None:
        method, url, headers, body, topic = self.request
        host, of_the_url = _parse_url(url)
        fields = list(starmap(_encode_field, headers.items()))
        fields.append((b"host", host))
        if body and "content-length" not in headers:
            fields.append((b"content-length", b"%d" % len(body)))
        scope = of_the_url.copy()
        scope["method"], scope["headers"] = method, fields
        scope["client"], scope["state"] = (self.client.name, 0), dict(self.server.state)
        self.server.process.record(topic, Arrived(method))
        if self._world.explains:
            self._world.explain_arrival(self.request[:4])
        serving = self.server.process.serving
        if serving is None:  # its storage calls are not told by request
            serving = []
        serving.append(topic)
        try:
            await app(scope, self._receive, self._send)
        except HangsUp:
            self.reset("the server broke the connection")
        except Exception as error:
            current_loop()  # what a dead life raises, nobody hears
            raised = without_addresses(f"{type(error).__name__}: {error}")
            self.server.last_error = f"it raised {raised}"
            self.server.process.record(topic, Raised(f"raises {raised}"))
            if self._world.explains:
                self._world.explain(code_in(raised_at(error)))
            self._world.marks.add("server-raised")
            if self._world.escapes:
                self._world.escapes.note_handler(topic, error, self._answered_well)
        serving.remove(topic)
        if not self._over and not self._answered:
            await self._send({"type": "http.response.start", "status": 500})
            await self._send({"type": "http.response.body"})
        elif not self._over:
            self.reset("the server gave up on its answer")

    async def _receive(self) -> dict[str, Any]:
        if not self._gave_body:
            self._gave_body = True
            return {"type": "http.request", "body": self.request.body, "more_body": False}
        if not self._sees_disconnect:
            self._gone = self._gone or asyncio.Event()
            await self._gone.wait()
        return {"type": "http.disconnect"}

    async def _send(self, message: dict[str, Any]) -> None:
        if is_dead():
            return
        if message["type"] == "http.response.start":
            headers = dict(starmap(_decode_field, message.get("headers", ())))
            self._answered, self._sent_status = True, message["status"]
            # Any other body has a length or a last chunk, and so cannot end early unnoticed.
            is_open = headers.get("content-type", "").startswith("text/event-stream")
            self._menu = _OPEN_BODY if is_open else _SIZED_BODY
            self._send_head(_Head(message["status"], headers))
            return
        piece = message.get("body")
        if piece and self.request.method != "HEAD":
            self._send_piece(bytes(piece))
        if not message.get("more_body"):
            self._answered_well = self._sent_status < 500
            self._emit(b"")
            self._finish()

    def _send_head(self, head: _Head) -> None:
        answer = Confirmed if head.status < 400 else Noted
        self.server.process.record(self.request.topic, answer(f"answers {head.status}"))
        fault = self._choose(_HEAD, "reply")
        if fault is None:
            self._emit(head)
        elif fault.kind == DELAY.name:
            self._inject(fault, f"delays the {head.status} by {duration(fault.amount)}")
            self._emit(head, fault.amount * MS)
        elif fault.kind == DROP.name:
            self._inject(fault, f"loses the {head.status}")
            self._mute = True
        else:
            self._inject(fault, f"breaks the connection before the {head.status}")
            self.reset("the connection broke", fault.amount * MS)

    def _send_piece(self, piece: bytes) -> None:
        fault = self._choose(self._menu, "body")
        if fault is None:
            self._emit(piece)
            return
        if fault.kind == DELAY.name:
            self._inject(fault, f"delays part of the body by {duration(fault.amount)}")
            self._emit(piece, fault.amount * MS)
            return
        at = fault.amount % len(piece)
        verb = {CUT.name: "cuts", RECHUNK.name: "splits"}.get(fault.kind, "cleanly ends")
        tail = piece[max(0, at - 16) : at].decode(errors="replace")
        self._inject(fault, f"{verb} the body after {tail!r}" if at else f"{verb} the body")
        if at:
            self._emit(piece[:at])
        if fault.kind == RECHUNK.name:
            self._emit(piece[at:], MS)
        elif fault.kind == CUT.name:
            self.reset("the body was cut short")
        else:
            self._emit(b"")
            self._mute = True
            self._finish()

    def _choose(self, menu: Any, what: str) -> Fault | None:
        chooser = self._world.chooser
        if not chooser.active or self._mute or self._left:
            return None
        return chooser.choose(menu, f"{self.request.topic}: {what}")

    def _inject(self, fault: Fault, text: str) -> None:
        self._world.inject(fault, "network", self.request.topic, text)

    def _emit(self, part: _Part, delay_us: int = 0) -> None:
        """What is sent in one instant travels together, and nothing overtakes."""
        if self._mute or self._over:
            return
        now_us = self._world.clock.now_us
        if self._packet_at_us == now_us and not delay_us:
            self._packet.append(part)
            return
        process = self.server.process
        leaves_us = max(now_us, self._http.network.heals_at_us(process, self.client))
        self._arrives_at_us = max(self._arrives_at_us, leaves_us + LATENCY_US) + delay_us
        self._packet, self._packet_at_us = [part], now_us
        wait_us = self._arrives_at_us - now_us
        self._world.clock.after(wait_us, self._deliver, self._packet, process.last_event)

    def _finish(self) -> None:
        self._over = True
        self._http.connections.pop(self, None)
        self._disconnect()

    def _disconnect(self) -> None:
        self._sees_disconnect = True
        if self._gone:
            self._gone.set()


@lru_cache(maxsize=1024)
def _parse_url(url: str) -> tuple[bytes, dict[str, Any]]:
    """The host, and the part of an ASGI scope that follows from the URL."""
    scheme, _, host, target = [*url.split("/", 3), ""][:4]
    path, _, query = f"/{target}".partition("?")
    return host.encode(), {
        "type": "http",
        "asgi": _ASGI,
        "http_version": "1.1",
        "scheme": scheme[:-1],
        "path": unquote(path),
        "raw_path": path.encode(),
        "root_path": "",
        "query_string": query.encode(),
        "server": _name_and_port(scheme, host),
    }


@lru_cache(maxsize=1024)
def _name_and_port(scheme: str, host: str) -> tuple[str, int]:
    name, _, port = host.rpartition(":")
    if port.isdigit():
        return name, int(port)
    return host, 443 if scheme == "https:" else 80


@lru_cache(maxsize=1024)
def _encode_field(name: str, value: str) -> tuple[bytes, bytes]:
    return name.encode(), value.encode("latin-1")


@lru_cache(maxsize=1024)
def _decode_field(name: bytes, value: bytes) -> tuple[str, str]:
    return name.decode().lower(), value.decode("latin-1")

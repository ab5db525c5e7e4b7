"""A proxy on loopback that loses, delays, repeats and cuts. Each request has its own connection."""

import asyncio
import contextlib
import re
import ssl
from collections.abc import Callable
from random import Random
from typing import Any
from urllib.parse import urlsplit

import httpx

from wavetank.sim.trace import current_topic
from wavetank_impl.http import HttpxTransport, Response

# The proxy and its own client talk in this header and this status.
_TAG, _REFUSED = "x-wavetank-request", 599
_LONGEST_DELAY = 0.3
_CONNECT_SECONDS = 10
_RATES = {"drop": 0.02, "delay": 0.03, "duplicate": 0.015, "cut": 0.02}
_KEPT = re.compile(r"stream-|producer-|content-type$|retry-after$|age$|etag$|cache-control$")


class Proxy:
    """Credentials are added here, so nothing that is recorded ever held them."""

    def __init__(self, url: str, headers: dict[str, str], seed: int) -> None:
        parts = urlsplit(url)
        self._tls = ssl.create_default_context() if parts.scheme == "https" else None
        self._upstream = parts.hostname, parts.port or (443 if self._tls else 80)
        self._authority = parts.netloc
        self._headers = "".join(f"{name}: {value}\r\n" for name, value in headers.items()).encode()
        self.random = Random(seed)
        self._lanes: dict[int, tuple[Lane, str, Callable[[], None]]] = {}
        self._count = 0
        self._relays: set[asyncio.Task[None]] = set()
        self.writes_in_flight = 0

    async def __aenter__(self) -> "Proxy":
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0, backlog=1024)
        self._url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        self._client = HttpxTransport(
            httpx.AsyncClient(limits=limits, trust_env=False, verify=False)
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        for relay in list(self._relays):
            relay.cancel()
        await asyncio.gather(*self._relays, self._client.aclose(), return_exceptions=True)

    async def answers(self) -> bool:
        try:
            (await self._connect())[1].close()
        except OSError:
            return False
        return True

    async def send(
        self, lane: "Lane", method: str, url: str, headers: dict[str, str], body: bytes
    ) -> Response:
        topic, self._count = current_topic.get(), self._count + 1
        number = self._count
        self._lanes[number] = (
            lane,
            topic,
            lambda: lane.on_extra_copy(method, url, headers, body, topic),
        )
        own = {
            _TAG: str(number),
            "host": self._authority,
            "connection": "close",
            "accept-encoding": "identity",
        }
        try:
            response = await self._client.send(
                method, self._url + url[url.find("/", 8) :], headers | own, body
            )
        finally:
            del self._lanes[number]
        if response.status == _REFUSED:
            await response.aclose()
            raise ConnectionRefusedError("the server is down")
        response.headers = {
            name: value for name, value in response.headers.items() if _KEPT.match(name)
        }
        return response

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._relays.add(relay := asyncio.create_task(self._serve(reader, writer)))
        relay.add_done_callback(self._relays.discard)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with (
            contextlib.suppress(OSError, EOFError, asyncio.LimitOverrunError),
            contextlib.closing(writer),
        ):
            head = await reader.readuntil(b"\r\n\r\n")
            tag = re.search(rb"%s: (\d+)\r\n" % _TAG.encode(), head)
            if not tag or int(tag[1]) not in self._lanes:
                return None  # only our own client may use the credentials
            lane, topic, note_copy = self._lanes[int(tag[1])]
            length = re.search(rb"(?i)\r\ncontent-length: (\d+)", head)
            request = head.replace(tag[0], self._headers) + await reader.readexactly(
                int(length[1]) if length else 0
            )
            if not request.startswith(b"GET") and (relay := asyncio.current_task()):
                lane.relays.add(relay)
                relay.add_done_callback(lane.relays.discard)
            kind, variant = lane.choose(), self.random.random() < 0.5
            delay = _LONGEST_DELAY * self.random.random() ** 3
            if kind == "drop" and variant:
                return lane.on_fault(kind, topic, "loses the request")
            if kind == "delay":
                lane.on_fault(kind, topic, f"delays the request by {delay * 1000:.0f} ms")
                if variant:  # and the client has given up by then
                    writer.close()
                await asyncio.sleep(delay)
            await self._relay(request, reader, writer, lane, topic, kind)
            if kind == "duplicate" and not request.startswith((b"GET", b"HEAD")):
                writer.close()
                await asyncio.sleep(delay)
                if lane.is_faulty:
                    lane.on_fault(kind, topic, "repeats the request")
                    note_copy()
                    await self._relay(request, reader, writer, lane, topic, None)
        return None

    async def _relay(
        self,
        request: bytes,
        client: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
        lane: "Lane",
        topic: str,
        kind: str | None,
    ) -> None:
        try:
            answers, upstream = await self._connect()
        except OSError:
            writer.write(b"HTTP/1.1 %d Refused\r\ncontent-length: 0\r\n\r\n" % _REFUSED)
            return None
        is_write, left = request.startswith(b"POST"), self.random.randrange(1_200)
        self.writes_in_flight += is_write

        async def follow_the_reader() -> None:
            """One that leaves takes its wait at the server with it."""
            if request.startswith(b"GET"):
                with contextlib.suppress(OSError):
                    await client.read(1)
                upstream.close()

        leaving = asyncio.create_task(follow_the_reader())
        try:
            upstream.write(request)
            while (piece := await answers.read(65_536)) and not writer.is_closing():
                if kind == "drop":
                    return lane.on_fault(kind, topic, "loses the reply")
                if kind == "cut" and left < len(piece):
                    writer.write(piece[:left])
                    return lane.on_fault(kind, topic, "cuts the reply")
                left -= len(piece)
                writer.write(piece)
        finally:
            self.writes_in_flight -= is_write
            leaving.cancel()
            upstream.close()
        return None

    async def _connect(self) -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
        async with asyncio.timeout(_CONNECT_SECONDS):
            return await asyncio.open_connection(*self._upstream, ssl=self._tls)


class Lane:
    """The transport of one round, which can stop its faults while others go on."""

    def __init__(self, proxy: Proxy, on_fault: Callable[[str, str, str], None]) -> None:
        self.is_faulty = False
        self.relays: set[asyncio.Task[Any]] = set()  # a write may outlast its client
        self.on_fault = on_fault
        self.on_extra_copy: Callable[[str, str, dict[str, str], bytes, str], None] = lambda *_: None
        self._proxy = proxy
        self._rates = {kind: rate for kind, rate in _RATES.items() if proxy.random.random() < 0.6}

    def choose(self) -> str | None:
        chance = self._proxy.random.random
        return next(
            (k for k, rate in self._rates.items() if self.is_faulty and chance() < rate), None
        )

    async def send(self, method: str, url: str, headers: dict[str, str], body: bytes) -> Response:
        return await self._proxy.send(self, method, url, headers, body)

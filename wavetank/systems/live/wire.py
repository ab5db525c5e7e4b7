"""One end of an HTTP/1.1 connection. h11 does all the parsing and framing."""

import asyncio
import contextlib
import ssl
from collections.abc import Mapping
from urllib.parse import urlsplit

import h11

_CONNECT_SECONDS = 10
_LONGEST_HEAD = 100 * 1024  # as in httpx
_FRAMING = (b"content-length", b"transfer-encoding", b"expect")


class Wire:
    def __init__(
        self,
        role: type[h11.CLIENT] | type[h11.SERVER],
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self._http = h11.Connection(role, _LONGEST_HEAD)
        self._reader, self._writer = reader, writer

    async def receive(self) -> h11.Event:
        """Raises a `ConnectionError` if the other end leaves, or sends what is not HTTP."""
        try:
            while (event := self._http.next_event()) is h11.NEED_DATA:
                self._http.receive_data(await self._reader.read(65_536))
        except h11.RemoteProtocolError as error:
            raise ConnectionError(str(error)) from None
        if not isinstance(event, h11.Event) or isinstance(event, h11.ConnectionClosed):
            raise ConnectionError("the connection has ended")
        return event

    async def receive_request_body(self) -> bytes:
        if self._http.they_are_waiting_for_100_continue:
            self.send(h11.InformationalResponse(status_code=100, headers=[]))
        return await self.receive_body()

    async def receive_body(self) -> bytes:
        body = bytearray()
        while True:
            event = await self.receive()
            if not isinstance(event, h11.Data):
                return bytes(body)
            body += event.data

    async def receive_response(self) -> h11.Response:
        """The final response. An interim one, such as 103, tells our clients nothing."""
        while True:
            event = await self.receive()
            if isinstance(event, h11.Response):
                return event

    def send(self, *events: h11.Event) -> None:
        """Sends without waiting, since a server may answer before it has read the whole request."""
        data = b"".join(self._http.send(event) or b"" for event in events)
        if not self._writer.is_closing():
            self._writer.write(data)

    async def drain(self) -> None:
        await self._writer.drain()

    async def until_it_leaves(self) -> None:
        """Returns when the other end closes. That end must have nothing more to send."""
        with contextlib.suppress(OSError):
            await self._reader.read(1)

    def close(self) -> None:
        self._writer.close()


class Upstream:
    """The real server. Only this object knows the credentials, so no record can hold them."""

    def __init__(self, url: str, credentials: Mapping[str, str]) -> None:
        parts = urlsplit(url)
        self.authority = parts.netloc
        self._tls = ssl.create_default_context() if parts.scheme == "https" else None
        self._address = parts.hostname, parts.port or (443 if self._tls else 80)
        self._credentials = {n.lower().encode(): v.encode() for n, v in credentials.items()}

    async def connect(self) -> Wire:
        async with asyncio.timeout(_CONNECT_SECONDS):
            return Wire(h11.CLIENT, *await asyncio.open_connection(*self._address, ssl=self._tls))

    async def answers(self) -> bool:
        try:
            (await self.connect()).close()
        except OSError:
            return False
        return True

    async def post(self, path: str, headers: Mapping[str, str], body: bytes) -> tuple[int, bytes]:
        """Posts straight to the server, with no proxy. Returns the status and the body."""
        framing = {"host": self.authority, "content-length": "0", "connection": "close"}
        head = h11.Request(method="POST", target=path, headers=[*{**framing, **headers}.items()])
        with contextlib.closing(await self.connect()) as wire:
            self.send(wire, head, body)
            return (await wire.receive_response()).status_code, await wire.receive_body()

    def send(self, wire: Wire, head: h11.Request, body: bytes) -> None:
        """Sends a request with the credentials, and a Content-Length however it was framed."""
        replaced = (*_FRAMING, *self._credentials)
        headers = [(name, value) for name, value in head.headers if name not in replaced]
        headers += self._credentials.items()
        if any(name in _FRAMING for name, _ in head.headers):
            headers.append((b"content-length", b"%d" % len(body)))
        request = h11.Request(method=head.method, target=head.target, headers=headers)
        wire.send(request, h11.Data(body), h11.EndOfMessage())


def is_a_header(name: str, value: str) -> bool:
    try:
        h11.Response(status_code=200, headers=[(name, value)])
    except (h11.LocalProtocolError, UnicodeError):
        return False
    return value.isprintable()

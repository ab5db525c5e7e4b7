"""A proxy on loopback between Restate and the endpoint, which knows the service protocol.

Each stream is one attempt. Its first two frames tell the object key and the step. If a round has
claimed that key, the stream passes frame by frame through an `Attempt`. Any other passes untouched.
"""

import asyncio
import contextlib
from collections.abc import Coroutine
from typing import Any
from urllib.parse import urlsplit

from google.protobuf.message import DecodeError
from h2.errors import ErrorCodes

from wavetank.systems.live.attempt import STEP_HEADER, Attempt, Claim
from wavetank.systems.live.http2 import Connection, Headers, Stream
from wavetank.systems.live.server import OwnedServer
from wavetank.systems.live.stage import cancel_all
from wavetank.systems.restate import wire

_ANY_VERSION = wire.CONTENT_TYPE.removesuffix(str(wire.VERSION)).encode()
_CONNECT_SECONDS = 10


class FrameProxy:
    def __init__(self, endpoint_url: str, endpoint: OwnedServer | None) -> None:
        self.claims: dict[str, Claim] = {}  # by object key
        self._target, self._endpoint = urlsplit(endpoint_url), endpoint
        self._to_endpoint: list[Connection] = []
        self._connecting = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> "FrameProxy":
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        # The path stays the endpoint's own, since Restate may sign it.
        port = self._server.sockets[0].getsockname()[1]
        self.url = f"http://127.0.0.1:{port}{self._target.path}"
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        await cancel_all(self._tasks)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._run(Connection(reader, writer, lambda stream: self._spawn(self._serve(stream))))

    def _run(self, connection: Connection) -> None:
        self._spawn(connection.run()).add_done_callback(lambda _: connection.close())

    def _spawn(self, coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _serve(self, server: Stream) -> None:
        endpoint: Stream | None = None
        try:
            with contextlib.suppress(OSError):
                attempt, opening = await self._recognize(server)
                endpoint = await self._request(server.headers)
                await _both_ways(server, endpoint, attempt, opening)
        finally:
            server.close(ErrorCodes.INTERNAL_ERROR)
            if endpoint:
                endpoint.close()

    async def _recognize(self, server: Stream) -> tuple[Attempt | None, bytes]:
        """The attempt, if a round has claimed it, and the bytes that were read to find that out."""
        headers, data = dict(server.headers), b""
        if not headers.get(b"content-type", b"").startswith(_ANY_VERSION):
            return None, data
        frames: list[wire.Frame] = []
        while len(frames) < 2:
            more = await server.read()
            if not more:
                return None, data
            data += more
            frames, _ = wire.split(data)
        if (frames[0].type, frames[1].type) != (wire.Type.START, wire.Type.INPUT):
            return None, data
        try:
            key, given = frames[0].decode().key, frames[1].decode().headers
        except DecodeError:
            return None, data
        if key not in self.claims:
            return None, data
        step = next((each.value for each in given if each.key == STEP_HEADER), "")
        handler = headers[b":path"].rpartition(b"/")[2].decode(errors="replace")
        return Attempt(self.claims[key], self._endpoint, step, handler), data

    async def _request(self, headers: Headers) -> Stream:
        authority = self._target.netloc.encode()
        headers = [(name, authority if name == b":authority" else text) for name, text in headers]
        async with self._connecting:
            if self._endpoint:
                # Each refusal would double Restate's wait, and the round would spend its time so.
                await self._endpoint.until_steady()
            self._to_endpoint = [each for each in self._to_endpoint if each.is_open]
            free = next((each for each in self._to_endpoint if each.has_room), None)
            return (free or await self._connect()).request(headers)

    async def _connect(self) -> Connection:
        async with asyncio.timeout(_CONNECT_SECONDS):
            ends = await asyncio.open_connection(self._target.hostname, self._target.port or 80)
            connection = Connection(*ends)
            self._run(connection)
            await connection.greeted.wait()
        if not connection.is_open:
            raise ConnectionError("the endpoint does not speak HTTP/2")
        self._to_endpoint.append(connection)
        return connection


async def _both_ways(
    server: Stream, endpoint: Stream, attempt: Attempt | None, opening: bytes
) -> None:
    """Ends when both directions have, or when one breaks."""

    async def pass_on(source: Stream, sink: Stream, data: bytes, last: int | None) -> None:
        if attempt:
            await attempt.pass_on(source, sink, data, last)
        else:
            await sink.write(data)
            await _copy(source, sink)
        sink.end()

    async def respond() -> None:
        headers = await endpoint.receive_headers()
        server.send_headers(headers)
        if (b":status", b"200") in headers:
            await pass_on(endpoint, server, b"", wire.Type.INPUT)
        else:
            await _copy(endpoint, server)
            server.end()

    try:
        async with asyncio.TaskGroup() as directions:
            directions.create_task(pass_on(server, endpoint, opening, None))
            directions.create_task(respond())
    except* ConnectionError:
        pass  # the caller resets both streams, and Restate tries again


async def _copy(source: Stream, sink: Stream) -> None:
    while data := await source.read():
        await sink.write(data)

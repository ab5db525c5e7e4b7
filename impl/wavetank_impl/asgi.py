"""An ASGI application as one function from a request to a response."""

import asyncio
import functools
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, MutableMapping
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Headers = dict[str, str]  # with names in lower case


class ClientGone(Exception):
    pass


@dataclass(slots=True)
class Request:
    method: str
    path: str  # decoded
    query: str
    headers: Headers
    body: bytes
    scope: Message
    receive: Receive

    async def while_connected(self, work: Coroutine[Any, Any, T]) -> T:
        """Raises `ClientGone`, and cancels the work, if the client hangs up first."""
        working, leaving = asyncio.create_task(work), asyncio.ensure_future(self.receive())
        try:
            await asyncio.wait((working, leaving), return_when=asyncio.FIRST_COMPLETED)
            if working.done():
                return working.result()
            raise ClientGone
        finally:
            working.cancel()
            leaving.cancel()


@dataclass(slots=True)
class Response:
    status: int
    headers: Headers = field(default_factory=dict)
    body: bytes | AsyncGenerator[bytes, None] = b""


class Refusal(Exception):
    """Ends a request with an error status and its reason."""

    def __init__(self, status: int, reason: str, headers: Headers | None = None) -> None:
        super().__init__(reason)
        headers = {"content-type": "text/plain; charset=utf-8", **(headers or {})}
        self.response = Response(status, headers, f"{reason}\n".encode(errors="replace"))


class Application:
    max_body_bytes: int
    common_headers: Headers

    async def start(self) -> None: ...
    async def stop(self) -> None: ...

    async def handle(self, request: Request) -> Response:
        raise NotImplementedError

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._live(receive, send)
        elif scope["type"] == "http":
            try:
                await self._exchange(scope, receive, send)
            except ClientGone:
                return

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        try:
            await self.start()
        except OSError as error:
            await send({"type": "lifespan.startup.failed", "message": str(error)})
            return
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await self.stop()
        await send({"type": "lifespan.shutdown.complete"})

    async def _exchange(self, scope: Message, receive: Receive, send: Send) -> None:
        headers: Headers = {}
        for raw_name, raw_value in scope["headers"]:
            name, value = raw_name.decode("latin-1"), raw_value.decode("latin-1")
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
        query = scope["query_string"].decode("latin-1")
        request = Request(scope["method"], scope["path"], query, headers, b"", scope, receive)
        try:
            request.body = await self._read_body(headers, receive)
            response = await self.handle(request)
        except Refusal as refusal:
            response = refusal.response
        status, body = response.status, response.body
        headers = self.common_headers | response.headers
        if isinstance(body, bytes) and status not in (204, 304) and request.method != "HEAD":
            headers["content-length"] = str(len(body))
        fields = list(map(_encode_field, headers.items()))
        await send({"type": "http.response.start", "status": status, "headers": fields})
        if not isinstance(body, bytes):
            await request.while_connected(_pour(body, send))
            body = b""
        await send(
            {"type": "http.response.body", "body": b"" if request.method == "HEAD" else body}
        )

    async def _read_body(self, headers: Headers, receive: Receive) -> bytes:
        declared = headers.get("content-length", "")
        too_large = declared.isdecimal() and float(declared) > self.max_body_bytes
        body = bytearray()
        while not too_large:
            message = await receive()
            if message["type"] == "http.disconnect":
                raise ClientGone
            body += message.get("body", b"")
            too_large = len(body) > self.max_body_bytes
            if not too_large and not message.get("more_body"):
                return bytes(body)
        raise Refusal(413, f"a body is at most {self.max_body_bytes:,} bytes")


@functools.lru_cache(maxsize=256)
def _encode_field(field: tuple[str, str]) -> tuple[bytes, bytes]:
    return field[0].encode(), field[1].encode("latin-1")


async def _pour(pieces: AsyncGenerator[bytes, None], send: Send) -> None:
    async with aclosing(pieces):
        async for piece in pieces:
            await send({"type": "http.response.body", "body": piece, "more_body": True})

"""An ASGI application as one function from a request to a response."""

import asyncio
import functools
import tempfile
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Iterator, MutableMapping
from contextlib import aclosing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import IO, Any, TypeVar

T = TypeVar("T")

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Headers = dict[str, str]  # with names in lower case

# A larger body waits in a temporary file, until it is its turn to be in memory.
_SMALL_BODY_BYTES = 256 * 1024
_LARGE_BODY_BYTES = 2 * 1024 * 1024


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
    parsed: "bytes | Refusal | None" = None  # what a handler has made of the body beforehand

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


class Turns:
    """A semaphore for the running loop, since tests may call one application from several."""

    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._loop: asyncio.AbstractEventLoop | None = None

    def take(self) -> asyncio.Semaphore:
        loop = asyncio.get_running_loop()
        if self._loop is not loop:
            self._loop, self._semaphore = loop, asyncio.Semaphore(self._at_once)
        return self._semaphore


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
            response = await self._handle_with_body(request)
        except Refusal as refusal:
            response = refusal.response
        status, body = response.status, response.body
        headers = self.common_headers | response.headers
        if isinstance(body, bytes) and status not in (204, 304) and request.method != "HEAD":
            headers["content-length"] = str(len(body))
        fields = [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]
        await send({"type": "http.response.start", "status": status, "headers": fields})
        if not isinstance(body, bytes):
            try:
                await request.while_connected(_pour(body, send))
            except Refusal:
                return  # too late for a status, so the connection breaks
            body = b""
        await send(
            {"type": "http.response.body", "body": b"" if request.method == "HEAD" else body}
        )

    async def _handle_with_body(self, request: Request) -> Response:
        declared = request.headers.get("content-length", "")
        if declared.isdecimal():
            self._check_size(float(declared))
        piece, has_more = await _receive_piece(request)
        takes_a_body = request.method in ("PUT", "POST")
        if not has_more and len(piece) <= _SMALL_BODY_BYTES:
            self._check_size(len(piece))
            request.body = piece if takes_a_body else b""
            return await self.handle(request)
        with _spool() as spool:
            self._add_to(spool, piece)
            while has_more:
                piece, has_more = await _receive_piece(request)
                self._add_to(spool, piece)
            del piece  # a request that waits holds no part of its body in memory
            if not takes_a_body:
                spool.close()
                return await self.handle(request)
            size = spool.tell()
            if size <= _SMALL_BODY_BYTES:
                return await self._handle_from(spool, request)
            middling, large = self._turns
            turns = large if size > _LARGE_BODY_BYTES else middling
            async with turns.take():
                try:
                    return await self._handle_from(spool, request)
                finally:  # the client may be slow to take its answer
                    request.body, request.parsed = b"", None

    @functools.cached_property
    def _turns(self) -> tuple[Turns, Turns]:
        """The turns that limit how many bodies are handled at once: middling ones, then large."""
        return Turns(4), Turns(1)

    async def _handle_from(self, spool: IO[bytes], request: Request) -> Response:
        with _spooling(), spool:
            spool.seek(0)
            request.body = spool.read()
        return await self.handle(request)

    def _add_to(self, spool: IO[bytes], piece: bytes) -> None:
        with _spooling():
            spool.write(piece)
        self._check_size(spool.tell())

    def _check_size(self, body_bytes: float) -> None:
        if body_bytes > self.max_body_bytes:
            raise Refusal(413, f"a body is at most {self.max_body_bytes:,} bytes")


async def _receive_piece(request: Request) -> tuple[bytes, bool]:
    """The next piece of the body, and whether more follows."""
    message = await request.receive()
    if message["type"] == "http.disconnect":
        raise ClientGone
    return bytes(message.get("body", b"")), bool(message.get("more_body"))


@contextmanager
def _spool() -> Iterator[IO[bytes]]:
    spool = tempfile.SpooledTemporaryFile(_SMALL_BODY_BYTES)  # noqa: SIM115
    try:
        yield spool
    finally:
        with suppress(OSError):  # on a full disk, a close fails to flush
            spool.close()


@contextmanager
def _spooling() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = f"a large body cannot wait in a temporary file: {error.strerror}"
        raise Refusal(503, reason, {"retry-after": "1"}) from None


async def _pour(pieces: AsyncGenerator[bytes, None], send: Send) -> None:
    async with aclosing(pieces):
        async for piece in pieces:
            await send({"type": "http.response.body", "body": piece, "more_body": True})

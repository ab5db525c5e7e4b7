"""httpx on the simulated network: clients that we hand out, and those that code makes itself."""

from __future__ import annotations

import asyncio
import functools
import importlib
import importlib.util
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

import httpx

from wavetank.sim.blocking import block_on
from wavetank.sim.outgoing import begin_request

if TYPE_CHECKING:
    from wavetank.sim.world import World

T = TypeVar("T")

Replacement = tuple[Any, tuple[str, ...], Callable[..., Any]]


def httpx_client(transport: Any, **options: Any) -> httpx.AsyncClient:
    return httpx.AsyncClient(transport=_Bridge(transport), trust_env=False, **options)


def replacements() -> Iterator[Replacement]:
    """What to put in place of httpx's own network during a run. Each function takes the world."""
    yield from _HTTPX.replacements()
    if importlib.util.find_spec("httpx2"):  # a fork of httpx, which Restate's client uses
        yield from _Library(importlib.import_module("httpx2")).replacements()


class _Bridge(httpx.AsyncBaseTransport):
    def __init__(self, transport: Any) -> None:
        self._transport = transport

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        await request.aread()
        response: httpx.Response = await _HTTPX.exchange(self._transport, request)
        return response


class _Library:
    """httpx or its fork. Each has its own classes of response and of error."""

    def __init__(self, module: Any) -> None:
        self._module = module
        self._body = type("Body", (_Body, module.AsyncByteStream, module.SyncByteStream), {})

    def replacements(self) -> Iterator[Replacement]:
        module = self._module
        # To load the certificates takes longer than many a run. No simulated request needs them,
        # but a client may outlive the run.
        shared_ssl_context = functools.cache(lambda: module.create_ssl_context(trust_env=False))
        yield module.HTTPTransport, ("handle_request",), self._handle
        yield module.AsyncHTTPTransport, ("handle_async_request",), self._handle_async
        yield module.AsyncHTTPTransport, ("aclose", "__aexit__"), _close_nothing
        yield (
            module._transports.default,
            ("create_ssl_context",),
            lambda world, **_: shared_ssl_context(),
        )
        yield module._client, ("get_environment_proxies",), lambda world: {}

    async def exchange(self, transport: Any, request: Any, retries: int = 0) -> Any:
        """Sends an httpx request over a transport of ours, and returns an httpx response.

        `retries` is httpx's option of that name, which is only for a refused connection.
        """
        headers = {name: value for name, value in request.headers.items() if name != "host"}
        headers.pop("transfer-encoding", None)
        seconds = request.extensions.get("timeout", {}).get("read")
        timed = functools.partial(self._timed, seconds)
        for attempt in range(retries + 1):
            try:
                response = await timed(
                    transport.send(request.method, _url_of(request), headers, request.content)
                )
                break
            except self._module.ConnectError:
                if attempt == retries:
                    raise
                await asyncio.sleep(2**attempt / 4 if attempt else 0)
        fields = [
            (name.encode(), value.encode("latin-1")) for name, value in response.headers.items()
        ]
        body = self._body(response, timed)
        return self._module.Response(response.status, headers=fields, stream=body)

    def _handle(self, world: World, own: Any, request: Any) -> Any:
        request.read()
        return block_on(self._begin(world, own, request))

    async def _handle_async(self, world: World, own: Any, request: Any) -> Any:
        await request.aread()
        return await self._begin(world, own, request)

    def _begin(self, world: World, own: Any, request: Any) -> Any:
        if request.url.scheme not in ("http", "https"):
            raise self._module.UnsupportedProtocol("the URL must begin with http:// or https://")
        transport = begin_request(world, request.method, _url_of(request), request.content)
        return self.exchange(transport, request, own._pool._retries)

    async def _timed(self, seconds: float | None, step: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout(seconds):
                return await step
        except TimeoutError:
            raise self._module.ReadTimeout("no answer in time") from None
        except ConnectionRefusedError as error:
            raise self._module.ConnectError(str(error)) from None
        except ConnectionError as error:
            raise self._module.ReadError(str(error)) from None


class _Body:
    def __init__(self, response: Any, timed: Callable[..., Any]) -> None:
        self._response, self._timed = response, timed

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while piece := await self._read():
            yield piece

    def __iter__(self) -> Iterator[bytes]:
        while piece := block_on(self._read()):
            yield piece

    async def aclose(self) -> None:
        await self._response.aclose()

    def close(self) -> None:
        block_on(self.aclose())

    async def _read(self) -> bytes:
        piece: bytes = await self._timed(self._response.read())
        return piece


def _url_of(request: Any) -> str:
    """The URL as it goes on the wire, with no password and no fragment."""
    url = request.url
    return f"{url.scheme}://{url.netloc.decode()}{url.raw_path.decode()}"


async def _close_nothing(*_: object) -> None:
    pass


_HTTPX = _Library(httpx)

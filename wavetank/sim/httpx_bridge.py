"""Any code that takes an `httpx.AsyncClient` can run on a transport of ours."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from typing import Any, TypeVar

import httpx

T = TypeVar("T")


def httpx_client(transport: Any, **options: Any) -> httpx.AsyncClient:
    return httpx.AsyncClient(transport=_Bridge(transport), trust_env=False, **options)


class _Bridge(httpx.AsyncBaseTransport):
    def __init__(self, transport: Any) -> None:
        self._transport = transport

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        headers = {name: value for name, value in request.headers.items() if name != "host"}
        headers.pop("transfer-encoding", None)
        seconds = request.extensions.get("timeout", {}).get("read")
        sending = self._transport.send(
            request.method, str(request.url), headers, await request.aread()
        )
        response = await _as_httpx(sending, seconds)
        fields = [
            (name.encode(), value.encode("latin-1")) for name, value in response.headers.items()
        ]
        return httpx.Response(response.status, headers=fields, stream=_Body(response, seconds))


class _Body(httpx.AsyncByteStream):
    def __init__(self, response: Any, seconds: float | None) -> None:
        self._response, self._seconds = response, seconds

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while piece := await _as_httpx(self._response.read(), self._seconds):
            yield piece

    async def aclose(self) -> None:
        await self._response.aclose()


async def _as_httpx(step: Awaitable[T], seconds: float | None) -> T:
    try:
        async with asyncio.timeout(seconds):
            return await step
    except TimeoutError:
        raise httpx.ReadTimeout("no answer in time") from None
    except ConnectionRefusedError as error:
        raise httpx.ConnectError(str(error)) from None
    except ConnectionError as error:
        raise httpx.ReadError(str(error)) from None

"""The HTTP port of the clients, and its implementation on httpx."""

import functools
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Protocol

import httpx


class Response(Protocol):
    status: int
    headers: dict[str, str]  # with names in lower case

    async def read(self) -> bytes:
        """The next piece of the body, or nothing at its end."""

    async def aclose(self) -> None: ...


class Transport(Protocol):
    """It follows no redirect, and has no timeout of its own.

    A failure is a `ConnectionError`, and a `ConnectionRefusedError` if nothing was sent.
    """

    async def send(self, method: str, url: str, headers: dict[str, str], body: bytes) -> Response:
        """Returns once the head of the response has arrived."""


class HttpxTransport:
    def __init__(self, client: httpx.AsyncClient | None = None) -> None:
        self._client = client or httpx.AsyncClient(
            verify=_trust(), limits=httpx.Limits(max_connections=None)
        )

    async def send(self, method: str, url: str, headers: dict[str, str], body: bytes) -> Response:
        request = self._client.build_request(
            method, url, headers=headers, content=body or None, timeout=None
        )
        with _as_connection_errors():
            return _HttpxResponse(
                await self._client.send(request, stream=True, follow_redirects=False)
            )

    async def aclose(self) -> None:
        await self._client.aclose()


class _HttpxResponse:
    def __init__(self, response: httpx.Response) -> None:
        self.status = response.status_code
        self.headers = dict(response.headers.items())
        self._response = response
        self._pieces: AsyncIterator[bytes] = response.aiter_bytes()

    async def read(self) -> bytes:
        with _as_connection_errors():
            return await anext(self._pieces, b"")

    async def aclose(self) -> None:
        await self._response.aclose()


@functools.cache
def _trust() -> ssl.SSLContext:
    """Loading the certificates takes longer than most requests."""
    return httpx.create_ssl_context()


@contextmanager
def _as_connection_errors() -> Iterator[None]:
    try:
        yield
    except httpx.ConnectError as error:
        raise ConnectionRefusedError(str(error)) from None
    except httpx.RequestError as error:
        raise ConnectionError(str(error) or type(error).__name__) from None

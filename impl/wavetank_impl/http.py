"""The HTTP port of the clients, and its implementation on httpx."""

import functools
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import httpx


class Unsendable(ValueError):
    """Nothing of the request was sent, and no retry can change that."""


class Response(Protocol):
    status: int
    headers: dict[str, str]  # with names in lower case

    async def read(self) -> bytes:
        """The next piece of the body, or nothing at its end."""

    async def aclose(self) -> None: ...


class Transport(Protocol):
    """Sends one HTTP request for a client. It follows no redirect, and has no timeout.

    A failure is a `ConnectionError`, and a `ConnectionRefusedError` if nothing was sent.
    """

    async def send(self, method: str, url: str, headers: dict[str, str], body: bytes) -> Response:
        """Returns once the head of the response has arrived."""


class HttpxTransport:
    """A `Transport` on httpx, which lets no proxy read a credential.

    Its own clients use the environment's proxy only for HTTPS, which the proxy merely tunnels.
    If a client that it is given would hand a proxy an `Authorization` in clear, it refuses.
    """

    def __init__(self, client: httpx.AsyncClient | None = None) -> None:
        self._given = client
        self._own: dict[bool, httpx.AsyncClient] = {}  # by whether it is for HTTPS
        self._behind_socks: set[bytes] = set()  # hosts, since only a new connection shows it

    async def send(self, method: str, url: str, headers: dict[str, str], body: bytes) -> Response:
        is_https = url.lower().startswith("https:")
        client = self._given or self._own_client(is_https)
        try:
            request = client.build_request(
                method, url, headers=headers, content=body or None, timeout=None
            )
        except (httpx.InvalidURL, UnicodeError) as error:
            raise Unsendable(f"the request is malformed: {error}") from None
        if not is_https:
            request.extensions["trace"] = functools.partial(self._guard_credential, request)
        with _as_connection_errors():
            return _HttpxResponse(await client.send(request, stream=True, follow_redirects=False))

    async def aclose(self) -> None:
        for client in self._given, *self._own.values():
            if client:
                await client.aclose()

    def _own_client(self, is_https: bool) -> httpx.AsyncClient:
        if is_https not in self._own:
            limits = httpx.Limits(max_connections=None)
            try:
                client = httpx.AsyncClient(verify=_trust(), limits=limits, trust_env=is_https)
            except (ImportError, ValueError, httpx.InvalidURL):
                # The error of httpx quotes the proxy's URL, which may hold a password.
                problem = "a proxy variable is malformed, or names SOCKS without httpx[socks]"
                raise Unsendable(problem) from None
            self._own[is_https] = client
        return self._own[is_https]

    async def _guard_credential(
        self, request: httpx.Request, step: str, details: dict[str, Any]
    ) -> None:
        """httpx calls it before each step of a request. Nothing else public tells the route."""
        if step.startswith("socks."):
            self._behind_socks.add(request.url.netloc)
        if not step.endswith(".send_request_headers.started"):
            return
        if "authorization" not in request.headers:
            return
        # A server is asked for a path, and an HTTP proxy for a whole URL.
        is_forwarded = not details["request"].url.target.startswith(b"/")
        if is_forwarded or request.url.netloc in self._behind_socks:
            raise Unsendable(
                "the httpx client would send the credential through a proxy in clear; "
                "use HTTPS, or a client with trust_env=False and no proxy"
            )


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

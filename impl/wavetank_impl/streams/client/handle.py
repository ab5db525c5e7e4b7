"""Creating, looking at and deleting a stream."""

from functools import partial
from typing import Any, Self

import msgspec

from wavetank_impl.http import Transport
from wavetank_impl.streams.client.access import Secret
from wavetank_impl.streams.client.errors import DurableStreamError, is_set
from wavetank_impl.streams.client.link import Link, Retry


class Metadata(msgspec.Struct, frozen=True, tag=True):
    content_type: str
    offset: str  # of the tail
    closed: bool


class StreamHandle:
    link_type = Link

    def __init__(
        self,
        url: str,
        *,
        auth: Secret | None = None,
        retry: Retry | None = None,
        transport: Transport | None = None,
    ) -> None:
        self._link = self.link_type(url, auth, retry, transport)

    async def create(
        self, content_type: str, content: bytes = b"", *, ttl_seconds: int | None = None
    ) -> None:
        """It also succeeds if the stream exists, with this type and this TTL."""
        headers = {"content-type": content_type}
        if ttl_seconds is not None:
            if type(ttl_seconds) is not int or ttl_seconds < 0:
                raise DurableStreamError("invalid-request", "a TTL is a whole number of seconds")
            headers["stream-ttl"] = str(ttl_seconds)
        await self._persist("create", "PUT", headers, content)

    async def head(self) -> Metadata:
        return await self._persist("head", "HEAD")

    async def delete(self) -> None:
        try:
            await self._persist("delete", "DELETE")
        except DurableStreamError as error:
            # An earlier try may have deleted it, and lost its answer.
            if error.kind not in ("not-found", "gone") or self._link.tries == 1:
                raise

    async def aclose(self) -> None:
        await self._link.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def _persist(self, label: str, *request: Any) -> Metadata:
        return await self._link.persist(label, partial(self._ask, *request), Metadata)

    async def _ask(
        self, method: str, headers: dict[str, str] | None = None, body: bytes = b""
    ) -> Metadata:
        response = await self._link.send(method, "", headers, body)
        await self._link.body(response)
        reply = response.headers
        if method == "HEAD" and not reply.get("stream-next-offset"):
            raise DurableStreamError("protocol-error", "the answer has no Stream-Next-Offset")
        offset, closed = reply.get("stream-next-offset", ""), is_set(reply, "stream-closed")
        return Metadata(reply.get("content-type", ""), offset, closed)

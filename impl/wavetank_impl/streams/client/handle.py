"""Creating, forking, looking at, closing and deleting a stream."""

from datetime import datetime
from functools import partial
from typing import Self
from urllib.parse import quote, urlsplit

import msgspec

from wavetank_impl.http import Response, Transport
from wavetank_impl.streams.client import options
from wavetank_impl.streams.client.access import Secret, check_url, origin
from wavetank_impl.streams.client.errors import DurableStreamError, is_set
from wavetank_impl.streams.client.link import Link, Retry


class Metadata(msgspec.Struct, frozen=True, tag=True):
    content_type: str
    offset: str  # of the tail
    closed: bool
    cancelled: bool = False  # only a slot of a session can be
    ttl_seconds: int | None = None
    expires_at: datetime | None = None
    created: bool = False  # by this very request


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
        self,
        content_type: str,
        content: bytes = b"",
        *,
        ttl_seconds: int | None = None,
        expires_at: datetime | None = None,
        closed: bool = False,
    ) -> Metadata:
        """Creates the stream, and returns its metadata.

        It also succeeds if the stream exists, with this type, expiry and closure.
        """
        with self._link.naming_the_stream():
            options.check_header("content_type", content_type)
            headers = {"content-type": content_type, **_lifetime(ttl_seconds, expires_at, closed)}
            body = options.as_bytes("content", content)
        return await self._persist("create", "PUT", headers, body)

    async def fork_from(
        self,
        source: str,
        content: bytes = b"",
        *,
        offset: str | None = None,
        sub_offset: int = 0,
        content_type: str | None = None,
        ttl_seconds: int | None = None,
        expires_at: datetime | None = None,
        closed: bool = False,
    ) -> Metadata:
        """Creates the stream from what the one at the URL `source` holds up to `offset` (4.2).

        It also succeeds if the same fork exists.
        """
        with self._link.naming_the_stream():
            headers = self._cut(source, offset, sub_offset)
            headers |= _lifetime(ttl_seconds, expires_at, closed)
            if content_type is not None:
                options.check_header("content_type", content_type)
                headers["content-type"] = content_type
            body = options.as_bytes("content", content)
        return await self._persist("fork stream", "PUT", headers, body)

    async def head(self) -> Metadata:
        return await self._persist("head", "HEAD", {})

    async def close(self) -> None:
        """Closes the stream, as no producer. It also succeeds if the stream is closed (5.3)."""
        try:
            metadata = await self._persist("close", "POST", {"stream-closed": "true"})
        except DurableStreamError as error:
            if error.kind == "closed":  # section 4.1 lets a server answer so
                return
            raise
        if not metadata.closed:
            raise self._link.error("protocol-error", "the answer to a close has no Stream-Closed")

    async def delete(self) -> None:
        try:
            await self._persist("delete", "DELETE", {})
        except DurableStreamError as error:
            # An earlier try may have deleted it, and lost its answer.
            if error.kind not in ("not-found", "gone") or self._link.tries == 1:
                raise

    async def aclose(self) -> None:
        """Lets go of its connections. The stream is not touched."""
        await self._link.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _cut(self, source: str, offset: str | None, sub_offset: int) -> dict[str, str]:
        check_url(source)
        if origin(source) != origin(self._link.url):
            options.refuse("a fork and its source must be on the same server")
        # The path as it would be in a request for the source.
        headers = {"stream-forked-from": quote(urlsplit(source).path, safe="%/$:@!&'()*+,;=")}
        if offset is not None:
            options.check_header("offset", offset)
            headers["stream-fork-offset"] = offset
        options.check_integer("sub_offset", sub_offset)
        if sub_offset:
            headers["stream-fork-sub-offset"] = str(sub_offset)
        return headers

    async def _persist(
        self, label: str, method: str, headers: dict[str, str], body: bytes = b""
    ) -> Metadata:
        return await self._link.persist(label, partial(self._ask, method, headers, body), Metadata)

    async def _ask(self, method: str, headers: dict[str, str], body: bytes) -> Metadata:
        response = await self._link.send(method, "", headers, body)
        await self._link.body(response)
        if method == "HEAD" and not response.headers.get("stream-next-offset"):
            raise DurableStreamError("protocol-error", "the answer has no Stream-Next-Offset")
        return _metadata(response)


def _lifetime(ttl_seconds: int | None, expires_at: datetime | None, closed: bool) -> dict[str, str]:
    headers = {}
    if ttl_seconds is not None and expires_at is not None:
        options.refuse("ttl_seconds and expires_at exclude each other")
    if ttl_seconds is not None:
        options.check_integer("ttl_seconds", ttl_seconds)
        headers["stream-ttl"] = str(ttl_seconds)
    if expires_at is not None:
        if not isinstance(expires_at, datetime) or expires_at.utcoffset() is None:
            options.refuse(f"expires_at must be a datetime with a time zone, not {expires_at!r}")
        headers["stream-expires-at"] = expires_at.isoformat()
    if closed:
        headers["stream-closed"] = "true"
    return headers


def _metadata(response: Response) -> Metadata:
    reply = response.headers
    ttl, expiry = reply.get("stream-ttl"), reply.get("stream-expires-at")
    try:
        ttl_seconds = int(ttl) if ttl else None
        expires_at = datetime.fromisoformat(expiry.upper()) if expiry else None
    except ValueError as error:
        raise DurableStreamError("protocol-error", f"a malformed expiry: {error}") from None
    return Metadata(
        reply.get("content-type", ""),
        reply.get("stream-next-offset", ""),
        is_set(reply, "stream-closed"),
        is_set(reply, "stream-cancelled"),
        ttl_seconds,
        expires_at,
        created=response.status == 201,
    )

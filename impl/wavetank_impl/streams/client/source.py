"""Fetching one batch of a stream, in any of the three modes."""

import base64
import binascii
from typing import Literal
from urllib.parse import quote

import msgspec

from wavetank_impl.streams.client.errors import DurableStreamError, is_set
from wavetank_impl.streams.client.events import Events
from wavetank_impl.streams.client.link import Link, check_size

Live = Literal["long-poll", "sse"]


class Batch(msgspec.Struct, frozen=True, tag=True):
    parts: list[bytes]  # on a JSON stream, each is an array
    offset: str
    cursor: str | None
    caught_up: bool  # so the next read is a live one
    closed: bool = False
    cancelled: bool = False


class Control(msgspec.Struct, rename="camel"):
    stream_next_offset: str
    stream_cursor: str | None = None
    stream_closed: bool = False


class Source:
    def __init__(self, link: Link, is_json: bool, max_bytes: int) -> None:
        self.link = link
        self._max_bytes = max_bytes
        self._is_json = is_json
        self._media_type = ""  # of the first answer that had one
        self._events: Events | None = None

    async def fetch(self, offset: str, cursor: str | None, live: Live | None) -> Batch:
        query = f"offset={quote(offset, safe='')}"
        if live:
            query = f"live={live}&{query}"
        if live and cursor:
            query = f"cursor={quote(cursor, safe='')}&{query}"
        if live != "sse":
            await self.aclose()
            return await self.get(query)
        try:
            if self._events is None:
                self._events = Events(await self.link.send("GET", query), self._max_bytes)
            return await self.listen(self._events, offset, cursor)
        except BaseException:
            await self.aclose()
            raise

    async def get(self, query: str) -> Batch:
        response = await self.link.send("GET", query)
        body = await self.link.body(response, self._max_bytes)
        media_type = _media_type(response.headers) if response.status == 200 else None
        if media_type:
            self.check_media_type(media_type)
        return self.batch(response.headers, body)

    def batch(self, headers: dict[str, str], body: bytes) -> Batch:
        if not headers.get("stream-next-offset"):
            raise DurableStreamError("protocol-error", "the answer has no Stream-Next-Offset")
        return Batch(
            [body] if body else [],
            headers["stream-next-offset"],
            headers.get("stream-cursor"),
            is_set(headers, "stream-up-to-date"),
            is_set(headers, "stream-closed"),
            is_set(headers, "stream-cancelled"),
        )

    def check_media_type(self, media_type: str) -> None:
        """Raises an error if the stream's content type does not suit this reader, or has changed.

        Bytes of a JSON stream would hold the brackets of its pages, which nobody wrote.
        """
        if self._is_json != (media_type == "application/json"):
            reader = "ByteReader" if self._is_json else "JsonReader"
            problem = f"the stream holds {media_type}; read it with a {reader}"
            raise DurableStreamError("protocol-error", problem)
        self._media_type = self._media_type or media_type
        if media_type != self._media_type:
            problem = f"the content type has changed from {self._media_type} to {media_type}"
            raise DurableStreamError("protocol-error", problem)

    async def listen(self, events: Events, offset: str, cursor: str | None) -> Batch:
        """Returns the next batch of an event stream.

        Data counts only once its control event has said where it ends.
        """
        headers = events.response.headers
        if _media_type(headers) != "text/event-stream":
            raise DurableStreamError("protocol-error", "the answer is not an event stream")
        parts: list[bytes] = []
        try:
            while event := await events.next():
                name, data = event
                if name == b"control":
                    control = msgspec.json.decode(data, type=Control)
                    return self.on_control(control, parts)
                if name == b"data":
                    self.on_data(parts, self.payload(headers, data))
        except (msgspec.DecodeError, UnicodeDecodeError, binascii.Error) as error:
            raise DurableStreamError("protocol-error", f"a malformed event: {error}") from None
        await self.aclose()
        return self.on_end(events, parts, offset, cursor)

    def payload(self, headers: dict[str, str], data: bytes) -> bytes:
        """What a data event holds, in the form of a page."""
        if headers.get("stream-sse-data-encoding") == "base64":
            return base64.b64decode(data.replace(b"\n", b""), validate=True)
        if self._is_json and not data.lstrip().startswith(b"["):
            return b"[" + data + b"]"  # section 5.8 does not demand an array for one message
        return data

    def on_data(self, parts: list[bytes], data: bytes) -> None:
        parts.append(data)
        check_size(sum(map(len, parts)), "a batch", self._max_bytes)

    def on_control(self, control: Control, parts: list[bytes]) -> Batch:
        # No event tells a cancelled stream from a closed one, so a plain read confirms the end.
        stays_live = not control.stream_closed
        return Batch(parts, control.stream_next_offset, control.stream_cursor, stays_live)

    def on_end(self, events: Events, parts: list[bytes], offset: str, cursor: str | None) -> Batch:
        if parts or not events.count:
            raise ConnectionError("the event stream ended before a control event")
        return Batch([], offset, cursor, caught_up=True)

    async def aclose(self) -> None:
        events, self._events = self._events, None
        if events:
            await events.response.aclose()


def _media_type(headers: dict[str, str]) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()

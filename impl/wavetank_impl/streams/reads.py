"""HEAD and GET: sections 5.5 to 5.8 and 10 of the protocol."""

import asyncio
import base64
import contextlib
import re
from collections.abc import AsyncGenerator, Iterator
from typing import NamedTuple

import msgspec

from wavetank_impl.asgi import Headers, Refusal, Request, Response
from wavetank_impl.streams import payloads, wire
from wavetank_impl.streams.limits import Limits
from wavetank_impl.streams.records import Expiry
from wavetank_impl.streams.store import Store
from wavetank_impl.streams.stream import Stream
from wavetank_impl.streams.writes import tail_headers

_LINE_BREAK = re.compile(rb"\r\n|\r|\n")


class Page(NamedTuple):
    body: bytes
    start: int
    end: int
    up_to_date: bool
    closed: bool


class Reads:
    cache_control = "public, max-age=60, stale-while-revalidate=300"

    def __init__(self, store: Store, limits: Limits) -> None:
        self.store = store
        self.limits = limits

    def head(self, stream: Stream) -> Response:
        headers = {"content-type": stream.content_type, **tail_headers(stream)}
        return Response(200, headers | wire.expiry_headers(stream.created.expiry))

    async def get(self, stream: Stream, request: Request) -> Response:
        query = wire.query(request.query)
        position = self.start_of(stream, query.offset)
        if query.live == "sse":
            self.admit(stream)
            headers = {"content-type": "text/event-stream", "cache-control": "no-cache"}
            if not _is_text(stream):
                headers["stream-sse-data-encoding"] = "base64"
            await anext(events := self.events(stream, position, query.cursor))
            return Response(200, headers, events)
        if query.live and self.must_wait(stream, position):
            self.admit(stream)
            with _reading(stream):
                await request.while_connected(self.park(stream, position))
            if status := self.gone(stream):
                raise Refusal(status, "the stream was deleted")
        page = self.page(stream, position)
        response = self.respond(stream, page, query, request.headers.get("if-none-match", ""))
        await self.store.synced(stream)
        return response

    def start_of(self, stream: Stream, offset: str) -> int:
        position = stream.tail if offset == "now" else wire.position(offset)
        if not stream.is_boundary(position):
            raise Refusal(400, "the offset is not one that this stream gave")
        return position

    def admit(self, stream: Stream) -> None:
        if stream.readers >= (most := self.most_readers(stream)):
            raise Refusal(429, f"at most {most:,} live readers on a stream", {"retry-after": "1"})

    def most_readers(self, stream: Stream) -> int:
        return self.limits.readers

    def gone(self, stream: Stream) -> int | None:
        """The status of a stream that has been deleted under its reader."""
        return (410 if stream.forks else 404) if stream.deleted else None

    def must_wait(self, stream: Stream, position: int) -> bool:
        return position == stream.tail and not stream.closed and not self.gone(stream)

    async def park(self, stream: Stream, position: int) -> None:
        if self.must_wait(stream, position):  # a turn of the loop has passed
            await stream.changed(self.limits.long_poll_seconds)

    def page(self, stream: Stream, position: int) -> Page:
        chunks, end = stream.read(position, self.limits.page_bytes)
        body = payloads.as_array(chunks) if stream.is_json else b"".join(chunks)
        return Page(body, position, end, end == stream.tail, end == stream.tail and stream.closed)

    def respond(self, stream: Stream, page: Page, query: wire.Query, etags: str) -> Response:
        headers = self.page_headers(stream, page)
        if query.live and not page.closed:
            headers["stream-cursor"] = wire.next_cursor(query.cursor)
        if query.live and page.start == page.end:
            return Response(204, headers)
        if query.offset != "now":
            headers["etag"] = etag = self.etag(stream, page)
            if page.start < page.end and stream.created.expiry == Expiry():
                headers["cache-control"] = self.cache_control
            if etag in etags:
                return Response(304, headers)
        headers["content-type"] = stream.content_type
        return Response(200, headers, page.body)

    def page_headers(self, stream: Stream, page: Page) -> Headers:
        headers = {"stream-next-offset": wire.offset(page.end)}
        if page.up_to_date:
            headers["stream-up-to-date"] = "true"
        if page.closed:
            headers["stream-closed"] = "true"
        return headers

    def etag(self, stream: Stream, page: Page) -> str:
        state = ":c" if page.closed else "" if page.up_to_date else ":m"
        return f'"{stream.id:x}:{page.start}:{page.end}{state}"'

    async def events(
        self, stream: Stream, position: int, cursor: str
    ) -> AsyncGenerator[bytes, None]:
        """The first piece is empty. By then the reader counts, and the status may be sent."""
        loop = asyncio.get_running_loop()
        ends_at = loop.time() + self.limits.sse_seconds
        with _reading(stream):
            await self.store.synced(stream)
            yield b""
            while not self.gone(stream) and loop.time() < ends_at:
                page = self.page(stream, position)
                try:
                    await self.store.synced(stream)
                except Refusal:
                    return  # the client connects again, and is told why
                cursor = wire.next_cursor(cursor)
                yield self.data_event(stream, page) + self.control_event(page, cursor)
                if page.closed:
                    return
                position = page.end
                if self.must_wait(stream, position):
                    await stream.changed(ends_at - loop.time())

    def data_event(self, stream: Stream, page: Page) -> bytes:
        if page.start == page.end:
            return b""
        lines = _LINE_BREAK.split(page.body) if _is_text(stream) else [base64.b64encode(page.body)]
        return b"event: data\n" + b"".join(map(self.data_line, lines)) + b"\n"

    def data_line(self, line: bytes) -> bytes:
        """Readers strip one space, and the conformance suite wants none where none is needed."""
        return (b"data: " if line.startswith(b" ") else b"data:") + line + b"\n"

    def control_event(self, page: Page, cursor: str) -> bytes:
        control: dict[str, object] = {"streamNextOffset": wire.offset(page.end)}
        control |= {"streamClosed": True} if page.closed else {"streamCursor": cursor}
        if page.up_to_date:
            control["upToDate"] = True
        return b"event: control\ndata:" + msgspec.json.encode(control) + b"\n\n"


@contextlib.contextmanager
def _reading(stream: Stream) -> Iterator[None]:
    stream.readers += 1
    try:
        yield
    finally:
        stream.readers -= 1
        stream.touch()


def _is_text(stream: Stream) -> bool:
    return stream.is_json or payloads.media_type(stream.content_type).startswith("text/")

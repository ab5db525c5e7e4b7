"""HEAD and GET: sections 5.5 to 5.8 and 10 of the protocol."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Iterator
from typing import NamedTuple

import msgspec

from wavetank_impl.asgi import Headers, Refusal, Request, Response, Turns
from wavetank_impl.streams import payloads, sse, wire
from wavetank_impl.streams.limits import Limits
from wavetank_impl.streams.records import Expiry
from wavetank_impl.streams.store import Store
from wavetank_impl.streams.stream import Stream
from wavetank_impl.streams.writes import tail_headers


class Page(NamedTuple):
    body: bytes  # empty in a large page, which is read piece by piece as it is sent
    start: int
    end: int
    up_to_date: bool
    closed: bool


class Reads:
    cache_control = "public, max-age=60, stale-while-revalidate=300"

    def __init__(self, store: Store, limits: Limits) -> None:
        self.store = store
        self.limits = limits
        self.is_ending = False
        self._turns = Turns(1)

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
            events = self.events(stream, position, query.cursor)
            await anext(events)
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
        if response.status == 200 and self.is_large(page):
            response.headers["content-length"] = str(await self._check(stream, page))
            response.body = self._in_turns(self._pieces(stream, page))
        return response

    def start_of(self, stream: Stream, offset: str) -> int:
        position = stream.tail if offset == "now" else wire.position(offset)
        if not stream.is_boundary(position):
            raise Refusal(400, "the offset is not one that this stream gave")
        return position

    def admit(self, stream: Stream) -> None:
        most = self.most_readers(stream)
        if stream.readers >= most:
            raise Refusal(429, f"at most {most:,} live readers on a stream", {"retry-after": "1"})

    def most_readers(self, stream: Stream) -> int:
        return self.limits.readers

    def gone(self, stream: Stream) -> int | None:
        """The status of a stream that has been deleted under its reader."""
        if not stream.deleted:
            return None
        return 410 if stream.forks else 404

    def must_wait(self, stream: Stream, position: int) -> bool:
        return position == stream.tail and not stream.closed and not self.gone(stream)

    async def park(self, stream: Stream, position: int) -> None:
        if self.must_wait(stream, position) and not self.is_ending:  # a turn of the loop has passed
            await stream.changes.wait(self.limits.long_poll_seconds)

    def page(self, stream: Stream, position: int) -> Page:
        end = stream.page_end(position, self.limits.page_bytes)
        page = Page(b"", position, end, end == stream.tail, end == stream.tail and stream.closed)
        if self.is_large(page):
            return page
        body = _piece(stream, page, position, end)
        return Page(body, position, end, page.up_to_date, page.closed)

    def is_large(self, page: Page) -> bool:
        return not page.body and page.end - page.start > self.limits.piece_bytes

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
        if page.closed:
            state = ":c"
        elif page.up_to_date:
            state = ""
        else:
            state = ":m"
        return f'"{stream.id:x}:{page.start}:{page.end}{state}"'

    async def events(
        self, stream: Stream, position: int, cursor: str
    ) -> AsyncGenerator[bytes, None]:
        """The first piece is empty. By then the reader counts, and the status may be sent."""
        loop = asyncio.get_running_loop()
        ends_at = loop.time() + self.limits.sse_seconds
        with _reading(stream):
            page = await self._ready_page(stream, position)
            yield b""
            while True:
                cursor = wire.next_cursor(cursor)
                if self.is_large(page):
                    pieces = sse.data_event(self._pieces(stream, page), _is_text(stream))
                    async for piece in self._in_turns(pieces):
                        yield piece
                    yield self.control_event(page, cursor)
                else:
                    yield self.data_event(stream, page) + self.control_event(page, cursor)
                if page.closed:
                    return
                if self.must_wait(stream, page.end) and not self.is_ending:
                    await stream.changes.wait(ends_at - loop.time())
                if self.gone(stream) or loop.time() >= ends_at or self.is_ending:
                    return
                try:
                    page = await self._ready_page(stream, page.end)
                except Refusal:
                    return  # the client connects again, and is told why

    def data_event(self, stream: Stream, page: Page) -> bytes:
        if page.start == page.end:
            return b""
        return b"".join(sse.data_event([page.body], _is_text(stream)))

    def control_event(self, page: Page, cursor: str) -> bytes:
        control: dict[str, object] = {"streamNextOffset": wire.offset(page.end)}
        control |= {"streamClosed": True} if page.closed else {"streamCursor": cursor}
        if page.up_to_date:
            control["upToDate"] = True
        return b"event: control\ndata:" + msgspec.json.encode(control) + b"\n\n"

    async def _ready_page(self, stream: Stream, position: int) -> Page:
        page = self.page(stream, position)
        await self.store.synced(stream)
        if self.is_large(page):
            await self._check(stream, page)
        return page

    async def _check(self, stream: Stream, page: Page) -> int:
        """Reads a large page through, so that damage is refused before any of it is sent.

        Returns its size.
        """
        return sum([len(piece) async for piece in self._in_turns(self._pieces(stream, page))])

    async def _in_turns(self, pieces: Iterator[bytes]) -> AsyncGenerator[bytes, None]:
        """All readers together get one piece in a turn of the loop, so other requests go on."""
        for piece in pieces:
            yield piece
            async with self._turns.take():
                await asyncio.sleep(0)

    def _pieces(self, stream: Stream, page: Page) -> Iterator[bytes]:
        size = self.limits.piece_bytes
        for start in range(page.start, page.end, size):
            yield _piece(stream, page, start, min(start + size, page.end))


def _piece(stream: Stream, page: Page, start: int, stop: int) -> bytes:
    """The part of a page's body between two positions."""
    if not stream.is_json:
        return stream.read(start, stop)
    opening, data = b"[" if start == page.start else b"", stream.read(start, stop, b",")
    return opening + (data[:-1] + b"]" if stop == page.end else data)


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

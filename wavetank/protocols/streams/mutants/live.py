"""The stream server, with a bug in where a read starts or in how long it waits."""

import asyncio
from collections.abc import AsyncGenerator

from wavetank.protocols.planting import planting
from wavetank.protocols.streams.mutants.parts import server_with
from wavetank_impl.asgi import Response
from wavetank_impl.streams import wire
from wavetank_impl.streams.reads import Page, Reads
from wavetank_impl.streams.stream import Stream
from wavetank_model.streams import rules

mutant = planting("server", server_with)


@mutant("now-is-last-append", rules.NOW_SKIPS_DATA, "streams/readers")
class NowIsLastAppend(Reads):
    """A read from `now` starts before the last append."""

    def start_of(self, stream: Stream, offset: str) -> int:
        if offset == "now" and len(stream.ends) > 1:
            return stream.ends[-2]
        return super().start_of(stream, offset)


@mutant("events-skip-an-append", rules.READS_IN_ORDER, "streams/readers")
class EventsSkipAnAppend(Reads):
    """An event of text leaves out the first append of its page."""

    def data_event(self, stream: Stream, page: Page) -> bytes:
        first = stream.chunk_at(page.start)
        if stream.content_type.startswith("text/") and first != page.body:
            page = page._replace(body=page.body.removeprefix(first))
        return super().data_event(stream, page)


@mutant("poll-returns-empty", rules.POLL_WAITS, "streams/readers")
class PollReturnsEmpty(Reads):
    """A long-poll that times out gets an empty 200."""

    def respond(self, stream: Stream, page: Page, query: wire.Query, etags: str) -> Response:
        response = super().respond(stream, page, query, etags)
        if response.status != 204:
            return response
        headers = response.headers | {"content-type": stream.content_type}
        return Response(200, headers | {"etag": self.etag(stream, page)}, page.body)


@mutant("poll-never-woken", rules.DATA_AT_ONCE, "streams/readers")
class PollNeverWoken(Reads):
    """A long-poll gives new data only when its time is up."""

    async def park(self, stream: Stream, position: int) -> None:
        await asyncio.sleep(self.limits.long_poll_seconds)


@mutant("poll-waits-on-closed", rules.CLOSE_AT_ONCE, "streams/close")
class PollWaitsOnClosed(Reads):
    """A long-poll at the end of a closed stream waits for its whole time."""

    def must_wait(self, stream: Stream, position: int) -> bool:
        return position == stream.tail and not self.gone(stream)


@mutant("events-outlast-close", rules.EVENTS_END, "streams/close")
class EventsOutlastClose(Reads):
    """An event stream stays open after it has said closed."""

    async def events(
        self, stream: Stream, position: int, cursor: str
    ) -> AsyncGenerator[bytes, None]:
        async for piece in super().events(stream, position, cursor):
            yield piece
        if stream.closed:
            await asyncio.sleep(3_600)

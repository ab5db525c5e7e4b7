"""The stream server, with a bug in how it reads."""

import asyncio

from wavetank.protocols.planting import planting
from wavetank.protocols.streams.mutants.parts import server_with
from wavetank_impl.asgi import Refusal, Request, Response
from wavetank_impl.streams import StreamServer, wire
from wavetank_impl.streams.reads import Page, Reads
from wavetank_impl.streams.stream import Stream
from wavetank_model.streams import rules

mutant = planting("server", server_with)

_REPLICA_LAG_SECONDS = 0.008


@mutant("poll-false-eof", rules.CLOSED_ONLY_AT_END, "streams/close", "Node")
class PollFalseEof(Reads):
    """A long-poll that a close wakes says so, without the data that came with the close."""

    async def get(self, stream: Stream, request: Request) -> Response:
        query = wire.query(request.query)
        waits = self.must_wait(stream, self.start_of(stream, query.offset))
        response = await super().get(stream, request)
        is_woken = waits and query.live == "long-poll" and "stream-closed" in response.headers
        return Response(204, response.headers) if is_woken else response


@mutant("sse-false-eof", rules.CLOSED_ONLY_AT_END, "streams/close", "DS f380bcaf")
class SseFalseEof(Reads):
    """An event stream that a close wakes ends without draining."""

    def page(self, stream: Stream, position: int) -> Page:
        page = super().page(stream, position)
        was_waiting = stream.readers and stream.ends[-2:-1] == [position]
        return page._replace(end=position) if page.closed and was_waiting else page


@mutant("closed-on-every-page", rules.CLOSED_ONLY_AT_END, "streams/readers")
class ClosedOnEveryPage(Reads):
    """Each page of a closed stream says closed, not only the last."""

    def page(self, stream: Stream, position: int) -> Page:
        return super().page(stream, position)._replace(closed=stream.closed)


@mutant("etag-hides-close", rules.ETAG_VARIES, "streams/pairs")
class EtagHidesClose(Reads):
    """The ETag does not change with a close, so a 304 hides it."""

    def etag(self, stream: Stream, page: Page) -> str:
        return super().etag(stream, page._replace(closed=False))


@mutant("sse-drops-space", rules.AS_WRITTEN, "streams/readers", "Node; rakaia")
class SseDropsSpace(Reads):
    """A line that starts with a space is sent as it is, and readers strip the space."""

    def data_event(self, stream: Stream, page: Page) -> bytes:
        return super().data_event(stream, page).replace(b"\ndata: ", b"\ndata:")


@mutant("sse-trailing-comma", rules.ONE_ARRAY, "streams/readers", "DS 5752eb43")
class SseTrailingComma(Reads):
    """The stored comma leaks into the array of an event."""

    def data_event(self, stream: Stream, page: Page) -> bytes:
        body = page.body[:-1] + b",]" if stream.is_json else page.body
        return super().data_event(stream, page._replace(body=body))


@mutant("sse-never-up-to-date", rules.UP_TO_DATE, "streams/readers", "DS 0e9c30b5")
class SseNeverUpToDate(Reads):
    """Control events leave out `upToDate`."""

    def control_event(self, page: Page, cursor: str) -> bytes:
        return super().control_event(page._replace(up_to_date=False), cursor)


@mutant("page-skips-ahead", rules.SAME_BYTES, "streams/readers")
class PageSkipsAhead(Reads):
    """A page that stops short gives the tail as its next offset."""

    def page(self, stream: Stream, position: int) -> Page:
        return super().page(stream, position)._replace(end=stream.tail)


@mutant("fork-follows-source", rules.FORK_IS_PREFIX, "streams/forks")
class ForkFollowsSource(Reads):
    """A fork with no data of its own reads on in its source."""

    def page(self, stream: Stream, position: int) -> Page:
        page = super().page(stream, position)
        if stream.source and not stream.chunks:
            return page._replace(body=super().page(stream.source, position).body)
        return page


@mutant("replica-misses-stream", rules.DURABLE, "streams/lifecycle", "UR 7304667")
class ReplicaMissesStream(StreamServer):
    """Reads go to a replica that lags, and that judges a missing stream by itself."""

    _created_at = -1.0

    async def route(self, request: Request) -> Response:
        now = asyncio.get_running_loop().time()
        if request.method == "PUT" and request.path not in self.store.by_path:
            self._created_at, self._newest = now, request.path
        lags = now < self._created_at + _REPLICA_LAG_SECONDS
        if request.method == "GET" and lags and request.path == self._newest:
            raise Refusal(404, "there is no such stream")
        return await super().route(request)


@mutant("replica-refuses-offset", rules.OFFSETS_STAY_VALID, "streams/readers", "UR 6776cc8")
class ReplicaRefusesOffset(StreamServer):
    """Reads go to a replica that lags, and that refuses an offset past its own tail."""

    _appended_at = -1.0

    async def route(self, request: Request) -> Response:
        now = asyncio.get_running_loop().time()
        if request.method == "POST":
            self._appended_at = now
        lags = request.method == "GET" and now < self._appended_at + _REPLICA_LAG_SECONDS
        if lags and request.query.endswith(wire.offset(self.existing(request.path).tail)):
            raise Refusal(400, "the offset is past the tail")
        return await super().route(request)

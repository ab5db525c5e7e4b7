"""The stream server, doing the right thing and saying something wrong of it."""

import base64

from wavetank.protocols.planting import planting
from wavetank.protocols.streams.mutants.grammar import GRAMMAR
from wavetank.protocols.streams.mutants.parts import server_with
from wavetank_impl.asgi import Headers, Refusal, Request, Response
from wavetank_impl.streams import StreamServer, wire
from wavetank_impl.streams.reads import Page, Reads
from wavetank_impl.streams.records import Producer
from wavetank_impl.streams.stream import Stream
from wavetank_impl.streams.writes import Writes
from wavetank_model.streams import rules

mutant = planting("server", server_with)

_READERS = "streams/readers"


class _Careless(StreamServer):
    """Changes the headers of each answer that is no refusal."""

    def change(self, request: Request, headers: Headers) -> None:
        raise NotImplementedError

    async def route(self, request: Request) -> Response:
        response = await super().route(request)
        self.change(request, response.headers)
        return response


@mutant("json-served-as-text", rules.STATES_TYPE, _READERS)
class JsonServedAsText(_Careless):
    """A page of a JSON stream says that it is plain text."""

    def change(self, request: Request, headers: Headers) -> None:
        if request.method == "GET" and headers.get("content-type") == "application/json":
            headers["content-type"] = "text/plain"


@mutant("events-served-as-text", rules.EVENTS_TYPE, _READERS)
class EventsServedAsText(_Careless):
    """An event stream says that it is plain text."""

    def change(self, request: Request, headers: Headers) -> None:
        if headers.get("content-type") == "text/event-stream":
            headers["content-type"] = "text/plain"


@mutant("base64-unannounced", rules.BASE64_HEADER, _READERS)
class Base64Unannounced(_Careless):
    """Binary events are in base64, and no header says so."""

    def change(self, request: Request, headers: Headers) -> None:
        headers.pop("stream-sse-data-encoding", None)


@mutant("ttl-in-milliseconds", rules.STATES_EXPIRY, "streams/lifecycle")
class TtlInMilliseconds(_Careless):
    """A HEAD states the TTL in milliseconds."""

    def change(self, request: Request, headers: Headers) -> None:
        if "stream-ttl" in headers:
            headers["stream-ttl"] += "000"


@mutant("no-etag", rules.HAS_ETAG, _READERS)
class NoEtag(_Careless):
    """The pages that a long-poll gives have no ETag."""

    def change(self, request: Request, headers: Headers) -> None:
        if "live=" in request.query:
            headers.pop("etag", None)


@mutant("no-cursor", rules.HAS_CURSOR, _READERS)
class NoCursor(_Careless):
    """A long-poll gives no cursor."""

    def change(self, request: Request, headers: Headers) -> None:
        headers.pop("stream-cursor", None)


@mutant("cursor-ignored", rules.CURSOR_ADVANCES, GRAMMAR)
class CursorIgnored(_Careless):
    """A cursor only counts time, so a cache can answer the same poll for ever."""

    def change(self, request: Request, headers: Headers) -> None:
        if "stream-cursor" in headers:
            headers["stream-cursor"] = wire.next_cursor("")


@mutant("head-cached", rules.TAIL_NOT_CACHED, GRAMMAR)
class HeadCached(_Careless):
    """A HEAD may be cached for a minute, as a page may."""

    def change(self, request: Request, headers: Headers) -> None:
        if request.method == "HEAD":
            headers["cache-control"] = Reads.cache_control


@mutant("offset-with-slash", rules.OFFSET_FORM, GRAMMAR)
class OffsetWithSlash(_Careless):
    """A HEAD gives the tail with a slash in it."""

    def change(self, request: Request, headers: Headers) -> None:
        if request.method == "HEAD":
            headers["stream-next-offset"] += "/0"


@mutant("head-offset-sorts-first", rules.OFFSETS_GROW, "streams/producers")
class HeadOffsetSortsFirst(_Careless):
    """A HEAD writes its offset with one zero too many, so that it sorts before earlier ones."""

    def change(self, request: Request, headers: Headers) -> None:
        if request.method == "HEAD":
            headers["stream-next-offset"] = "0" + headers["stream-next-offset"]


@mutant("tuple-not-echoed", rules.STATES_TUPLE, "streams/producers")
class TupleNotEchoed(Writes):
    """The answer to a producer lacks `Producer-Seq`."""

    def acknowledge(self, status: int, stream: Stream, producer: Producer | None) -> Response:
        response = super().acknowledge(status, stream, producer)
        response.headers.pop("producer-seq", None)
        return response


@mutant("fence-unexplained", rules.OLD_EPOCH, "streams/producers")
class FenceUnexplained(Writes):
    """The 403 of an old epoch lacks `Producer-Epoch`."""

    def is_duplicate(self, stream: Stream, producer: Producer) -> bool:
        try:
            return super().is_duplicate(stream, producer)
        except Refusal as refusal:
            refusal.response.headers.pop("producer-epoch", None)
            raise


@mutant("etag-unheeded", rules.NOT_MODIFIED, "streams/pairs")
class EtagUnheeded(Reads):
    """`If-None-Match` is ignored."""

    def respond(self, stream: Stream, page: Page, query: wire.Query, etags: str) -> Response:
        return super().respond(stream, page, query, "")


@mutant("every-page-up-to-date", rules.UP_TO_DATE_ONLY_AT_TAIL, _READERS)
class EveryPageUpToDate(Reads):
    """A page that stops short says that it is up to date."""

    def page_headers(self, stream: Stream, page: Page) -> Headers:
        return super().page_headers(stream, page._replace(up_to_date=True))


@mutant("sse-never-closed", rules.SAYS_CLOSED, "streams/close")
class SseNeverClosed(Reads):
    """An event stream ends with its stream, and never says `streamClosed`."""

    def control_event(self, page: Page, cursor: str) -> bytes:
        return super().control_event(page._replace(closed=False), cursor)


@mutant("control-without-offset", rules.CONTROL_OFFSET, _READERS)
class ControlWithoutOffset(Reads):
    """A control event calls its offset by another name."""

    def control_event(self, page: Page, cursor: str) -> bytes:
        return super().control_event(page, cursor).replace(b"streamNextOffset", b"offset")


@mutant("base64-for-urls", rules.BASE64_FORM, _READERS)
class Base64ForUrls(Reads):
    """Binary events use the URL alphabet of base64, with no padding."""

    def data_event(self, stream: Stream, page: Page) -> bytes:
        standard, for_urls = base64.b64encode(page.body), base64.urlsafe_b64encode(page.body)
        return super().data_event(stream, page).replace(standard, for_urls.rstrip(b"="))

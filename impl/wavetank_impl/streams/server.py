"""The Durable Streams server, as an ASGI application."""

from wavetank_impl.asgi import Application, Refusal, Request, Response
from wavetank_impl.files import Files
from wavetank_impl.streams import payloads
from wavetank_impl.streams.limits import Limits, admit
from wavetank_impl.streams.reads import Reads
from wavetank_impl.streams.records import Deleted
from wavetank_impl.streams.store import Store
from wavetank_impl.streams.stream import Stream
from wavetank_impl.streams.writes import Writes

_METHODS = "GET, HEAD, POST, PUT, DELETE, OPTIONS"
_BOTH_WAYS = "Stream-Closed, Stream-TTL, Stream-Expires-At, Producer-Epoch, Producer-Seq"
_PREFLIGHT = {
    "access-control-allow-methods": _METHODS,
    "access-control-allow-headers": f"{_BOTH_WAYS}, Authorization, Content-Type, If-None-Match, "
    "Producer-Id, Stream-Seq, Stream-Forked-From, Stream-Fork-Offset, Stream-Fork-Sub-Offset",
    "access-control-max-age": "600",
}


class StreamServer(Application):
    """Serves a stream at any path: from memory alone, or with a log among `files`."""

    durability = "power"
    has = "all"  # of the protocol's features, so that none can pass for absent when it breaks
    choices = {  # noqa: RUF012
        "stream_seq": "stream",
        "closed_stream": "checked-first",
        "closing_retry": "duplicate",
        "unknown_producer": "refused",
        "repeated_put": "tail",
        "charset": "ignored",
        "ttl_with_deadline": "refused",
        "head_expiry": "stated",
        "waiting_reader": "keeps-alive",
        "closed_source": "forked",
        "expired_source": "held",
        "clean_up": "at-once",
        "access": "open",
    }
    store_type, writes_type, reads_type = Store, Writes, Reads
    common_headers = {  # noqa: RUF012
        "cache-control": "no-store",
        "x-content-type-options": "nosniff",
        "cross-origin-resource-policy": "cross-origin",
        "access-control-allow-origin": "*",
        "access-control-expose-headers": f"{_BOTH_WAYS}, ETag, Location, Retry-After, "
        "Stream-Next-Offset, Stream-Up-To-Date, Stream-Cursor, Stream-Cancelled, "
        "Stream-SSE-Data-Encoding, Producer-Expected-Seq, Producer-Received-Seq",
    }

    def __init__(self, files: Files | None = None, limits: Limits | None = None) -> None:
        self.limits = limits or Limits()
        self.max_body_bytes = self.limits.body_bytes
        self.store = self.store_type(files, self.limits)
        self.writes = self.writes_type(self.store)
        self.reads = self.reads_type(self.store, self.limits)
        self._started = False

    async def start(self) -> None:
        if not self._started:
            await self.store.open()
            self._started, self.reads.is_ending = True, False

    async def stop(self) -> None:
        if self._started:
            self._started = False
            await self.store.close()

    def end_live_reads(self) -> None:
        """Ends each long-poll and event stream as if its time were up, so that a stop is quick."""
        self.reads.is_ending = True
        for stream in self.store.by_id.values():
            stream.changes.wake()

    async def handle(self, request: Request) -> Response:
        if request.method == "OPTIONS":
            return Response(204, _PREFLIGHT)
        if not self._started:
            if self.store.log:
                raise Refusal(
                    503, "the log is not open: run the application's lifespan, or start()"
                )
            await self.start()
        try:
            if request.body:
                await self.store.room(len(request.body))
            return await self.route(request)
        except Refusal as refusal:
            if refusal.response.status == 404:
                await self.store.deletions_synced()
            elif refusal.response.status < 500:
                await self.store.synced()  # a refusal reveals state too
            raise

    async def route(self, request: Request) -> Response:
        method, stream = request.method, None
        if "__ds" in request.path.split("/"):
            raise Refusal(501, "__ds is reserved for subscriptions, which this server lacks")
        if len(request.body) > payloads.WINDOW_BYTES:
            await self.writes.parse_ahead(request)
        if method == "PUT":
            response = self.writes.create(request)
        elif method == "HEAD":
            stream = self.existing(request.path)
            response = self.reads.head(stream)
        elif method == "GET":
            stream = self.existing(request.path)
            self.touch(stream)
            return await self.reads.get(stream, request)
        elif method == "POST":
            stream = self.existing(request.path)
            self.touch(stream)
            if rate := self.limits.appends_per_second:
                stream.admits_at = admit(stream.admits_at, rate, "appends to a stream")
            response = self.writes.append(stream, request)
        elif method == "DELETE":
            self.store.commit(Deleted(self.existing(request.path).id))
            await self.store.deletions_synced()
            await self.store.reclaim()
            return Response(204)
        else:
            raise Refusal(405, f"a stream takes {_METHODS}", {"allow": _METHODS})
        await self.store.synced(stream)
        return response

    def existing(self, path: str) -> Stream:
        stream = self.store.find(path)
        if stream is None:
            raise Refusal(404, "there is no such stream")
        if stream.deleted:
            raise Refusal(410, "the stream is deleted")
        return stream

    def touch(self, stream: Stream) -> None:
        stream.touch()

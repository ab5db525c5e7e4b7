"""PUT and POST: sections 4.2 and 5.1 to 5.3 of the protocol. No change waits halfway."""

from urllib.parse import quote

from wavetank_impl.asgi import Headers, Refusal, Request, Response
from wavetank_impl.streams import payloads, wire
from wavetank_impl.streams.payloads import media_type
from wavetank_impl.streams.records import Appended, Expiry, Origin, Producer
from wavetank_impl.streams.store import Store
from wavetank_impl.streams.stream import Stream


def tail_headers(stream: Stream) -> Headers:
    headers = {"stream-next-offset": wire.offset(stream.tail)}
    if stream.closed:
        headers["stream-closed"] = "true"
    return headers


def location(request: Request, path: str) -> Headers:
    host = request.headers.get("host")
    authority = f"{request.scope.get('scheme', 'http')}://{host}" if host else ""
    return {"location": authority + quote(path, safe="/$:@!&'()*+,;=")}


class Writes:
    def __init__(self, store: Store) -> None:
        self.store = store

    async def parse_ahead(self, request: Request) -> None:
        """A large JSON body takes a while, so it is parsed first, while other requests go on."""
        content_type = request.headers.get("content-type", "")
        if not content_type and request.method == "PUT":
            fork = wire.fork(request.headers)
            source = self.store.by_path.get(fork.path) if fork else None
            if source:
                content_type = source.content_type
        if payloads.is_json(content_type):
            try:
                request.parsed = await payloads.as_chunk_in_turns(request.body)
            except Refusal as refusal:
                request.parsed = refusal.with_traceback(None)  # other refusals come first

    def create(self, request: Request) -> Response:
        headers, store = request.headers, self.store
        expiry, fork, closes = wire.expiry(headers), wire.fork(headers), self.closes(headers)
        if stream := store.find(request.path):
            if stream.deleted:
                raise Refusal(409, "a deleted stream that still has forks holds this path")
            if problem := self.difference(
                stream, headers.get("content-type"), expiry, fork, closes
            ):
                raise Refusal(409, f"the stream exists, with another {problem}")
            return Response(200, {"content-type": stream.content_type, **tail_headers(stream)})
        content_type = headers.get("content-type") or payloads.BYTES
        source, origin, inherited = None, None, b""
        if fork:
            source = self.fork_source(fork.path, headers.get("content-type"))
            origin, inherited = self.cut(source, fork)
            content_type, expiry = source.content_type, _or_inherited(expiry, source)
        data = _parsed(request, content_type)
        if data is None:
            data = self.chunk(content_type, request.body) if request.body else b""
        stream = store.create(request.path, content_type, expiry, source, origin)
        if inherited:
            store.commit(Appended(stream.id, inherited))
        if data or closes:
            self.commit(stream, Appended(stream.id, data, closes))
        headers = {"content-type": content_type, **location(request, request.path)}
        return Response(201, headers | tail_headers(stream))

    def difference(
        self,
        stream: Stream,
        content_type: str | None,
        expiry: Expiry,
        fork: wire.ForkRequest | None,
        closes: bool,
    ) -> str | None:
        """How a repeated PUT differs from the stream that it finds."""
        origin = stream.created.origin
        if fork and origin and stream.source:
            position = origin.position if fork.position is None else fork.position
            if origin != (fork.path, position, fork.sub_offset):
                return "fork source or offset"
            content_type = content_type or stream.content_type
            expiry = _or_inherited(expiry, stream.source)
        elif fork or origin:
            return "fork source"
        if media_type(content_type or payloads.BYTES) != media_type(stream.content_type):
            return "content type"
        if expiry != stream.created.expiry:
            return "expiry"
        return "closure" if closes != stream.closed else None

    def fork_source(self, path: str, content_type: str | None) -> Stream:
        source = self.store.find(path)
        if source is None:
            raise Refusal(404, "the source of the fork does not exist")
        if source.deleted:
            raise Refusal(409, "the source of the fork is deleted")
        if content_type and media_type(content_type) != media_type(source.content_type):
            raise Refusal(409, f"the source of the fork is {source.content_type}")
        return source

    def cut(self, source: Stream, fork: wire.ForkRequest) -> tuple[Origin, bytes]:
        """Where a fork starts, and the part of the next append that it takes along."""
        position = source.tail if fork.position is None else fork.position
        if not source.is_boundary(position):
            raise Refusal(400, "the fork offset is not one that the source gave")
        origin, wanted = Origin(fork.path, position, fork.sub_offset), fork.sub_offset
        chunk = source.chunk_at(position) if wanted else b""
        available, size = len(chunk), wanted
        if source.is_json:
            available, size = payloads.first_messages(chunk, wanted)
        if wanted > available:
            raise Refusal(400, "the sub-offset lies past the end of the next append")
        return origin, chunk[:size]

    def append(self, stream: Stream, request: Request) -> Response:
        headers, body = request.headers, request.body
        producer, closes = wire.producer(headers), self.closes(headers)
        if not body and not closes:
            raise Refusal(400, "an empty body needs Stream-Closed: true")
        if stream.closed:
            return self.answer_when_closed(stream, producer, body)
        if body and not headers.get("content-type"):
            raise Refusal(400, "a body needs a Content-Type")
        if body and media_type(headers["content-type"]) != media_type(stream.content_type):
            raise Refusal(409, f"the stream is {stream.content_type}")
        if producer and self.is_duplicate(stream, producer):
            return self.acknowledge(204, stream, producer)
        stream_seq = headers.get("stream-seq")
        if stream_seq is not None and not self.is_in_order(stream, stream_seq):
            raise Refusal(409, "Stream-Seq must be greater than the last one")
        data = _parsed(request, stream.content_type)
        if data is None:
            data = self.data(stream, body) if body else b""
        if body and not data:
            raise Refusal(400, "an empty array appends nothing")
        self.commit(stream, Appended(stream.id, data, closes, producer, stream_seq))
        return self.acknowledge(200 if producer and body else 204, stream, producer)

    def answer_when_closed(
        self, stream: Stream, producer: Producer | None, body: bytes
    ) -> Response:
        is_repeat = producer == stream.closed_by if producer else not body
        if is_repeat:
            return self.acknowledge(204, stream, producer)
        raise Refusal(409, "the stream is closed", tail_headers(stream))

    def is_duplicate(self, stream: Stream, producer: Producer) -> bool:
        last = stream.producers.get(producer.id) or producer._replace(seq=-1)
        if producer.epoch < last.epoch:
            raise Refusal(403, "a newer epoch has written", {"producer-epoch": str(last.epoch)})
        if producer.epoch > last.epoch:
            if producer.seq:
                raise Refusal(400, "a new epoch starts at sequence 0")
            return False
        if producer.seq > last.seq + 1:
            expected, received = str(last.seq + 1), str(producer.seq)
            headers = {"producer-expected-seq": expected, "producer-received-seq": received}
            raise Refusal(409, "the sequence has a gap", headers)
        return producer.seq <= last.seq

    def is_in_order(self, stream: Stream, stream_seq: str) -> bool:
        return stream.stream_seq is None or stream_seq > stream.stream_seq

    def closes(self, headers: Headers) -> bool:
        return wire.closes(headers)

    def data(self, stream: Stream, body: bytes) -> bytes:
        return self.chunk(stream.content_type, body)

    def chunk(self, content_type: str, body: bytes) -> bytes:
        return payloads.as_chunk(body) if payloads.is_json(content_type) else body

    def commit(self, stream: Stream, record: Appended) -> None:
        self.store.commit(record)

    def acknowledge(self, status: int, stream: Stream, producer: Producer | None) -> Response:
        headers = tail_headers(stream)
        if producer:
            last = stream.producers.get(producer.id, producer)
            headers["producer-epoch"], headers["producer-seq"] = str(last.epoch), str(last.seq)
        return Response(status, headers)


def _parsed(request: Request, content_type: str) -> bytes | None:
    if request.parsed is None or not payloads.is_json(content_type):
        return None
    if isinstance(request.parsed, Refusal):
        raise request.parsed
    return request.parsed


def _or_inherited(expiry: Expiry, source: Stream) -> Expiry:
    return source.created.expiry if expiry == Expiry() else expiry

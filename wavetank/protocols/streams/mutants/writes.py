"""The stream server, with a bug in how it creates, appends, closes, forks or deletes."""

import asyncio
import json
import struct

from msgspec.structs import replace

from wavetank.protocols.planting import planting
from wavetank.protocols.streams.mutants.parts import server_with
from wavetank_impl.asgi import Headers, Refusal, Request, Response
from wavetank_impl.streams import StreamServer, payloads, wire
from wavetank_impl.streams.records import Appended, Created, Expiry, Producer, Record
from wavetank_impl.streams.store import Store
from wavetank_impl.streams.stream import Stream
from wavetank_impl.streams.writes import Writes
from wavetank_model.streams import rules

mutant = planting("server", server_with)

_A_MOMENT = 0.001


@mutant("close-undone", rules.CLOSE_IS_FINAL, "streams/close", "Node")
class CloseUndone(StreamServer):
    """An append reads the stream's metadata, waits, and writes it back over a close."""

    async def route(self, request: Request) -> Response:
        if request.method == "POST" and request.body:
            stream = self.existing(request.path)
            was_closed = stream.closed
            await asyncio.sleep(_A_MOMENT)
            stream.closed = was_closed
        return await super().route(request)


@mutant("shared-offset", rules.SAME_BYTES, "streams/producers", "DS 33cb0907")
class SharedOffset(StreamServer):
    """The tail is read before a wait and used after it, so two appends get one offset."""

    async def route(self, request: Request) -> Response:
        if request.method != "POST":
            return await super().route(request)
        stream = self.existing(request.path)
        read_tail = stream.tail
        await asyncio.sleep(_A_MOMENT)
        overtaken_by = stream.tail - read_tail
        response = await super().route(request)
        offset = wire.position(response.headers["stream-next-offset"]) - overtaken_by
        response.headers["stream-next-offset"] = wire.offset(offset)
        return response


@mutant("close-after-append", rules.CLOSE_IS_FINAL, "streams/close", "SP S1")
class CloseAfterAppend(Writes):
    """The close follows its data a moment later, and another writer can land between them."""

    def commit(self, stream: Stream, record: Appended) -> None:
        super().commit(stream, replace(record, closes=record.closes and not record.data))
        if record.closes and record.data:
            close = replace(record, data=b"")
            asyncio.get_running_loop().call_later(_A_MOMENT, self.store.commit, close)

    def append(self, stream: Stream, request: Request) -> Response:
        response = super().append(stream, request)
        response.headers |= {"stream-closed": "true"} if wire.closes(request.headers) else {}
        return response


@mutant("close-case-sensitive", rules.TRUE_CLOSES, "streams/close", "DS 248")
class CloseCaseSensitive(Writes):
    """`Stream-Closed: TRUE` is ignored."""

    def closes(self, headers: Headers) -> bool:
        return headers.get("stream-closed") == "true"


@mutant("closed-without-tail", rules.STATES_OFFSET, "streams/close", "DS 1733e8be")
class ClosedWithoutTail(Writes):
    """The 409 of a closed stream does not give its final offset."""

    def answer_when_closed(
        self, stream: Stream, producer: Producer | None, body: bytes
    ) -> Response:
        try:
            return super().answer_when_closed(stream, producer, body)
        except Refusal:
            raise Refusal(409, "closed", {"stream-closed": "true"}) from None


@mutant("integers-rounded", rules.AS_WRITTEN, "streams/producers", "Node")
class IntegersRounded(Writes):
    """JSON is parsed into floats and written out again."""

    def chunk(self, content_type: str, body: bytes) -> bytes:
        chunk = super().chunk(content_type, body)
        if not payloads.is_json(content_type):
            return chunk
        values = json.loads(payloads.as_array(chunk), parse_int=lambda text: int(float(text)))
        return json.dumps(values)[1:-1].encode()


@mutant("sequence-before-data", rules.DUPLICATE, "streams/producers", "DS 6c44063c")
class SequenceBeforeData(Writes):
    """The sequence advances at validation, even if the body is then refused."""

    def is_duplicate(self, stream: Stream, producer: Producer) -> bool:
        if not (is_duplicate := super().is_duplicate(stream, producer)):
            stream.producers[producer.id] = producer
        return is_duplicate


@mutant("no-fencing", rules.OLD_EPOCH, "streams/producers")
class NoFencing(Writes):
    """An old epoch is taken for a new one."""

    def is_duplicate(self, stream: Stream, producer: Producer) -> bool:
        last = stream.producers.get(producer.id, producer)
        return producer.epoch >= last.epoch and super().is_duplicate(stream, producer)


@mutant("stream-seq-ignored", rules.STREAM_SEQ_GROWS, "streams/producers", "CJ 5004400")
class StreamSeqIgnored(Writes):
    """`Stream-Seq` may go back."""

    def is_in_order(self, stream: Stream, stream_seq: str) -> bool:
        return True


@mutant("source-leaked", rules.CLEAN_UP, "streams/forks", "DS f380bcaf")
class SourceLeaked(Writes):
    """A fork that is refused keeps its hold on the source."""

    def fork_source(self, path: str, content_type: str | None) -> Stream:
        source = super().fork_source(path, None)
        source.forks += 1
        super().fork_source(path, content_type).forks -= 1
        return source


@mutant("fork-type-defaulted", rules.FORK_IS_CREATED, "streams/forks", "DS bcc757ec")
class ForkTypeDefaulted(Writes):
    """A missing Content-Type gets its default before it can be inherited."""

    def fork_source(self, path: str, content_type: str | None) -> Stream:
        return super().fork_source(path, content_type or payloads.BYTES)


@mutant("any-fork-matches", rules.OTHER_PUT, "streams/forks", "DS 7e6286f7")
class AnyForkMatches(Writes):
    """A repeated PUT is not compared by its fork source and offset."""

    def difference(
        self,
        stream: Stream,
        content_type: str | None,
        expiry: Expiry,
        fork: wire.ForkRequest | None,
        closes: bool,
    ) -> str | None:
        problem = super().difference(stream, content_type, expiry, fork, closes)
        return None if problem and problem.startswith("fork") else problem


@mutant("soft-deleted-answers", rules.DELETE_IS_FINAL, "streams/forks", "DS f3d1a6ce")
class SoftDeletedAnswers(StreamServer):
    """A DELETE does not notice that the stream is soft-deleted already."""

    async def route(self, request: Request) -> Response:
        stream = self.store.find(request.path)
        is_again = request.method == "DELETE" and stream and stream.deleted
        return Response(204) if is_again else await super().route(request)


@mutant("fork-inherits-producers", rules.FORK_HAS_NO_PRODUCERS, "streams/forks")
class ForkInheritsProducers(Store):
    """A fork starts with its source's producer table."""

    def apply(self, record: Record) -> None:
        super().apply(record)
        if isinstance(record, Created) and record.source:
            self.by_id[record.stream].producers = dict(self.by_id[record.source].producers)


@mutant("forks-die-with-source", rules.FORK_OUTLIVES_SOURCE, "streams/forks")
class ForksDieWithSource(Store):
    """Deleting a source deletes its forks."""

    def delete(self, stream: Stream) -> None:
        for fork in [each for each in self.by_id.values() if each.source is stream]:
            if not fork.deleted:
                self.delete(fork)
        super().delete(stream)


@mutant("producers-outlive-stream", rules.DUPLICATE, "streams/lifecycle")
class ProducersOutliveStream(Store):
    """The producer table is kept by path, so a recreated stream inherits it."""

    _tables: dict[str, dict[str, Producer]] | None = None

    def apply(self, record: Record) -> None:
        super().apply(record)
        if isinstance(record, Created):
            self._tables = self._tables or {}
            self.by_id[record.stream].producers = self._tables.setdefault(record.path, {})


@mutant("expired-blocks-create", rules.EXPIRES, "streams/lifecycle", "DS e5c326aa")
class ExpiredBlocksCreate(StreamServer):
    """Streams expire only when they are used, and a PUT does not look."""

    async def route(self, request: Request) -> Response:
        stream = self.store.by_path.get(request.path) if request.method == "PUT" else None
        if stream:
            timer, stream.timer = stream.timer, None
            try:
                return await super().route(request)
            finally:
                stream.timer = timer
        try:
            return await super().route(request)
        finally:
            for stream in self.store.by_id.values():
                if stream.timer:
                    stream.timer.cancel()


@mutant("ttl-ignored", rules.EXPIRES, "streams/lifecycle", "durable-streams-go 6")
class TtlIgnored(Store):
    """Only `Stream-Expires-At` is enforced."""

    def find(self, path: str) -> Stream | None:
        stream = self.by_path.get(path)
        return stream if stream and stream.created.expiry.ttl else super().find(path)


@mutant("ttl-does-not-slide", rules.TTL_SLIDES, "streams/lifecycle", "DS 52de71b7")
class TtlDoesNotSlide(StreamServer):
    """Reads and writes do not restart the TTL."""

    def touch(self, stream: Stream) -> None:
        pass


@mutant("ttl-overflows", rules.SERVES_SOUND_REQUESTS, "streams/lifecycle", "SP S5")
class TtlOverflows(Writes):
    """A huge TTL overflows before it is validated, and the request dies."""

    def create(self, request: Request) -> Response:
        struct.pack("q", int(request.headers.get("stream-ttl", 0)))
        return super().create(request)

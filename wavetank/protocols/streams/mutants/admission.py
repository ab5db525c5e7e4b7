"""The stream server, with a bug in which writes it lets in and in what keeps a stream alive."""

from wavetank.protocols.planting import planting
from wavetank.protocols.streams.mutants.parts import server_with
from wavetank_impl.asgi import Refusal, Request, Response
from wavetank_impl.streams import StreamServer
from wavetank_impl.streams.records import Producer
from wavetank_impl.streams.stream import Stream
from wavetank_impl.streams.writes import Writes
from wavetank_model.streams import rules

mutant = planting("server", server_with)


@mutant("head-renews-ttl", rules.EXPIRES, "streams/grammar")
class HeadRenewsTtl(StreamServer):
    """A HEAD starts the TTL again."""

    def existing(self, path: str) -> Stream:
        stream = super().existing(path)
        self.touch(stream)
        return stream


@mutant("put-ignores-closure", rules.PUT_CLOSURE, "streams/lifecycle")
class PutIgnoresClosure(Writes):
    """A repeated PUT matches whether or not the stream is closed."""

    def create(self, request: Request) -> Response:
        if stream := self.store.find(request.path):
            request.headers["stream-closed"] = str(stream.closed)
        return super().create(request)


@mutant("epoch-starts-anywhere", rules.NEW_EPOCH, "streams/producers")
class EpochStartsAnywhere(Writes):
    """A new epoch may start at any sequence number."""

    def is_duplicate(self, stream: Stream, producer: Producer) -> bool:
        last = stream.producers.get(producer.id, producer)
        return producer.epoch <= last.epoch and super().is_duplicate(stream, producer)


@mutant("gaps-accepted", rules.SEQUENCE_GAP, "streams/producers")
class GapsAccepted(Writes):
    """A producer may skip sequence numbers."""

    def is_duplicate(self, stream: Stream, producer: Producer) -> bool:
        last = stream.producers.get(producer.id, producer)
        is_ahead = producer.epoch == last.epoch and producer.seq > last.seq
        return not is_ahead and super().is_duplicate(stream, producer)


@mutant("refused-append-written", rules.ONE_ORDER, "streams/producers")
class RefusedAppendWritten(Writes):
    """`Stream-Seq` is checked after the write, which is not undone."""

    def append(self, stream: Stream, request: Request) -> Response:
        stream_seq = request.headers.get("stream-seq")
        if stream_seq is None or self.is_in_order(stream, stream_seq):
            return super().append(stream, request)
        del request.headers["stream-seq"]
        super().append(stream, request)
        raise Refusal(409, "Stream-Seq must be greater than the last one")

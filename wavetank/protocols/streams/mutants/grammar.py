"""The stream server, taking what it must refuse or refusing what it must take."""

import contextlib

from wavetank.protocols.planting import planting
from wavetank.protocols.streams.mutants.parts import server_with
from wavetank_impl.asgi import Headers, Refusal, Request, Response
from wavetank_impl.streams import StreamServer, payloads, wire
from wavetank_impl.streams.reads import Reads
from wavetank_impl.streams.records import Origin
from wavetank_impl.streams.stream import Stream
from wavetank_impl.streams.writes import Writes, tail_headers
from wavetank_model.streams import rules

mutant = planting("server", server_with)

GRAMMAR = "streams/grammar"
_TUPLE = ("producer-id", "producer-epoch", "producer-seq")


class _Lax(StreamServer):
    """Repairs a request before it looks at it."""

    def repair(self, headers: Headers) -> None:
        raise NotImplementedError

    async def route(self, request: Request) -> Response:
        self.repair(request.headers)
        return await super().route(request)


def _parse_as_float(headers: Headers, *names: str) -> None:
    for name in names:
        with contextlib.suppress(KeyError, ValueError):
            headers[name] = str(abs(int(float(headers[name]))))


@mutant("any-value-closes", rules.ONLY_TRUE_CLOSES, GRAMMAR)
class AnyValueCloses(Writes):
    """`Stream-Closed` counts whatever its value."""

    def closes(self, headers: Headers) -> bool:
        return "stream-closed" in headers


@mutant("partial-tuple-ignored", rules.TUPLE_IS_WHOLE, GRAMMAR)
class PartialTupleIgnored(_Lax):
    """A request with only some producer headers is a plain append."""

    def repair(self, headers: Headers) -> None:
        if not all(headers.get(name) for name in _TUPLE):
            for name in _TUPLE:
                headers.pop(name, None)


@mutant("tuple-parsed-as-float", rules.TUPLE_NUMBERS, GRAMMAR)
class TupleParsedAsFloat(_Lax):
    """An epoch or a sequence number may have a sign, a point or an exponent."""

    def repair(self, headers: Headers) -> None:
        _parse_as_float(headers, "producer-epoch", "producer-seq")


@mutant("ttl-parsed-as-float", rules.TTL_FORM, GRAMMAR)
class TtlParsedAsFloat(_Lax):
    """A TTL may have a sign, a leading zero, a point or an exponent."""

    def repair(self, headers: Headers) -> None:
        _parse_as_float(headers, "stream-ttl")


@mutant("sub-offset-parsed-as-float", rules.SUB_OFFSET_FORM, GRAMMAR)
class SubOffsetParsedAsFloat(_Lax):
    """A sub-offset may have a sign or a point."""

    def repair(self, headers: Headers) -> None:
        _parse_as_float(headers, "stream-fork-sub-offset")


@mutant("bad-cut-ignored", rules.FORK_OFFSET_FORM, GRAMMAR)
class BadCutIgnored(_Lax):
    """A fork offset that cannot be parsed counts as none."""

    def repair(self, headers: Headers) -> None:
        try:
            wire.position(headers.get("stream-fork-offset", "-1"))
        except Refusal:
            del headers["stream-fork-offset"]


@mutant("stray-sub-offset-ignored", rules.SUB_OFFSET_NEEDS_SOURCE, GRAMMAR)
class StraySubOffsetIgnored(_Lax):
    """A sub-offset is looked at only in a fork."""

    def repair(self, headers: Headers) -> None:
        if "stream-forked-from" not in headers:
            headers.pop("stream-fork-sub-offset", None)


@mutant("missing-is-forbidden", rules.SERVES_SOUND_REQUESTS, "streams/lifecycle")
class MissingIsForbidden(StreamServer):
    """A server that declares open access answers 403 for a stream that is not there."""

    def existing(self, path: str) -> Stream:
        if self.store.find(path) is None:
            raise Refusal(403, "there is no such stream")
        return super().existing(path)


class _Misnames(StreamServer):
    """Gives another status for a conflict."""

    status: int

    async def route(self, request: Request) -> Response:
        try:
            return await super().route(request)
        except Refusal as refusal:
            if refusal.response.status == 409:
                raise Refusal(self.status, "there is a conflict") from None
            raise


@mutant("conflict-is-a-timeout", rules.SERVES_SOUND_REQUESTS, GRAMMAR)
class ConflictIsATimeout(_Misnames):
    """A conflict gets 408, which tells a client to send the same again."""

    status = 408


@mutant("conflict-is-a-redirect", rules.SERVES_SOUND_REQUESTS, GRAMMAR)
class ConflictIsARedirect(_Misnames):
    """A conflict gets 303, with nowhere to go."""

    status = 303


@mutant("delete-taken-for-append", rules.SERVES_SOUND_REQUESTS, "streams/lifecycle")
class DeleteTakenForAppend(StreamServer):
    """A DELETE is routed to the handler of appends, which refuses its empty body."""

    async def route(self, request: Request) -> Response:
        if request.method == "DELETE":
            return self.writes.append(self.existing(request.path), request)
        return await super().route(request)


@mutant("bad-deadline-ignored", rules.DEADLINE_FORM, GRAMMAR)
class BadDeadlineIgnored(_Lax):
    """A deadline that cannot be parsed counts as none."""

    def repair(self, headers: Headers) -> None:
        if "stream-expires-at" in headers and "stream-ttl" not in headers:
            try:
                wire.expiry(headers)
            except Refusal:
                del headers["stream-expires-at"]


@mutant("ttl-beats-deadline", rules.TTL_WITH_DEADLINE, GRAMMAR)
class TtlBeatsDeadline(_Lax):
    """Of a TTL and a deadline it takes the TTL, though it declares that it refuses the pair."""

    def repair(self, headers: Headers) -> None:
        if "stream-ttl" in headers:
            headers.pop("stream-expires-at", None)


@mutant("missing-type-assumed", rules.APPEND_NEEDS_TYPE, GRAMMAR)
class MissingTypeAssumed(Writes):
    """An append with no content type gets the stream's."""

    def append(self, stream: Stream, request: Request) -> Response:
        request.headers.setdefault("content-type", stream.content_type)
        return super().append(stream, request)


@mutant("append-type-unchecked", rules.APPEND_TYPE, "streams/producers")
class AppendTypeUnchecked(Writes):
    """An append may have any content type."""

    def append(self, stream: Stream, request: Request) -> Response:
        if "content-type" in request.headers:
            request.headers["content-type"] = stream.content_type
        return super().append(stream, request)


@mutant("close-needs-type", rules.CLOSE_IGNORES_TYPE, GRAMMAR)
class CloseNeedsType(Writes):
    """A close with no body must have the stream's content type too."""

    def append(self, stream: Stream, request: Request) -> Response:
        is_close = self.closes(request.headers) and not request.body and not stream.closed
        if is_close and request.headers.get("content-type", "").startswith("image/"):
            raise Refusal(409, f"the stream is {stream.content_type}")
        return super().append(stream, request)


@mutant("type-compared-as-text", rules.APPEND_IS_TAKEN, GRAMMAR)
class TypeComparedAsText(Writes):
    """The content type of an append must be spelled as the stream's is."""

    def append(self, stream: Stream, request: Request) -> Response:
        sent = request.headers.get("content-type", stream.content_type)
        if request.body and not stream.closed and sent != stream.content_type:
            raise Refusal(409, f"the stream is {stream.content_type}")
        return super().append(stream, request)


@mutant("empty-append-taken", rules.APPEND_NEEDS_BODY, GRAMMAR)
class EmptyAppendTaken(Writes):
    """A POST with no body and no close succeeds."""

    def append(self, stream: Stream, request: Request) -> Response:
        if not request.body and "stream-closed" not in request.headers:
            return Response(204, tail_headers(stream))
        return super().append(stream, request)


@mutant("empty-array-taken", rules.EMPTY_ARRAY, GRAMMAR)
class EmptyArrayTaken(Writes):
    """A POST of `[]` succeeds."""

    def append(self, stream: Stream, request: Request) -> Response:
        if request.body == b"[]" and not stream.closed and "producer-id" not in request.headers:
            return Response(204, tail_headers(stream))
        return super().append(stream, request)


@mutant("json-in-brackets", rules.VALID_JSON, GRAMMAR)
class JsonInBrackets(Writes):
    """A body is put in brackets before it is validated, so `1,2` is two messages."""

    def chunk(self, content_type: str, body: bytes) -> bytes:
        is_bare = payloads.is_json(content_type) and not body.lstrip().startswith(b"[")
        return super().chunk(content_type, b"[%b]" % body if is_bare else body)


@mutant("stream-seq-as-number", rules.STREAM_SEQ_GROWS, GRAMMAR)
class StreamSeqAsNumber(Writes):
    """`Stream-Seq` is compared as a number where it is one, so that 10 follows 2."""

    def is_in_order(self, stream: Stream, stream_seq: str) -> bool:
        last = stream.stream_seq or ""
        if stream_seq.isdecimal() and last.isdecimal():
            return int(stream_seq) > int(last)
        return super().is_in_order(stream, stream_seq)


@mutant("cut-clamped", rules.FORK_WITHIN_SOURCE, GRAMMAR)
class CutClamped(Writes):
    """A fork offset past the tail is taken for the tail."""

    def cut(self, source: Stream, fork: wire.ForkRequest) -> tuple[Origin, bytes]:
        if fork.position is not None and fork.position > source.tail:
            fork = fork._replace(position=source.tail)
        return super().cut(source, fork)


@mutant("bad-offset-is-start", rules.OFFSET_FORM_ASKED, GRAMMAR)
class BadOffsetIsStart(Reads):
    """An offset that cannot be parsed is taken for the start."""

    def start_of(self, stream: Stream, offset: str) -> int:
        return 0 if "," in offset else super().start_of(stream, offset)


@mutant("live-offset-defaulted", rules.LIVE_NEEDS_OFFSET, GRAMMAR)
class LiveOffsetDefaulted(Reads):
    """A live read with no offset starts at the start."""

    async def get(self, stream: Stream, request: Request) -> Response:
        if "offset=" not in request.query:
            request.query += "&offset=-1"
        return await super().get(stream, request)

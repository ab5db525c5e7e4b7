"""The client, with one bug that shows against a quirky server."""

import asyncio
import base64
import binascii
import contextlib
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from wavetank.protocols.planting import planting
from wavetank.protocols.streams.library import ReferenceClient, ReferenceHandle, Target
from wavetank.protocols.streams.mutants.parts import client_with
from wavetank_impl.http import Response
from wavetank_impl.streams import DurableStreamError
from wavetank_impl.streams.client.errors import Failure
from wavetank_impl.streams.client.events import Events
from wavetank_impl.streams.client.link import Link
from wavetank_impl.streams.client.reader import Reader
from wavetank_impl.streams.client.source import Batch, Control, Live, Source
from wavetank_impl.streams.client.writer import JsonWriter, Pending, Receipt, Writer
from wavetank_model.streams import client_rules as rules

_SCENARIO = "streams/clients"


def _client_with(part: Any) -> Any:
    if not issubclass(part, ReferenceHandle):
        return client_with(part)

    def handle(self: ReferenceClient, target: Target) -> Any:
        return part(target)

    return type(part.__name__, (ReferenceClient,), {"handle": handle})


mutant = planting("client", _client_with)


@mutant("append-untyped", rules.TYPE_MATCHES, _SCENARIO)
class AppendUntyped(Writer):
    """A closing append is sent with the default content type."""

    def headers(self, pending: Pending) -> dict[str, str]:
        default = {"content-type": "application/octet-stream"} if pending.close else {}
        return super().headers(pending) | default


@mutant("close-sends-empty-array", rules.BODY_IS_SOUND, _SCENARIO)
class CloseSendsEmptyArray(JsonWriter[Any]):
    """`close()` encodes its lack of values as `[]`."""

    async def close(self) -> Receipt:
        return await self._append(self.encode([]), close=True)


@mutant("stream-seq-unpadded", rules.STREAM_SEQ_GROWS, _SCENARIO)
class StreamSeqUnpadded(Writer):
    """`Stream-Seq` is a plain number, so that 10 sorts before 9."""

    def headers(self, pending: Pending) -> dict[str, str]:
        return super().headers(pending) | {"stream-seq": str(pending.seq + 8)}


@mutant("dispose-closes", rules.CLOSES_WHEN_ASKED, _SCENARIO)
class DisposeCloses(Writer):
    """To dispose of a writer closes its stream."""

    async def dispose(self) -> None:
        await self.close()


@mutant("zero-epoch-omitted", rules.TUPLE_IS_WHOLE, _SCENARIO)
class ZeroEpochOmitted(Writer):
    """An epoch of 0 is taken for no epoch, and its header is left out."""

    def headers(self, pending: Pending) -> dict[str, str]:
        headers = super().headers(pending)
        if not self._epoch:
            del headers["producer-epoch"]
        return headers


@mutant("epoch-as-float", rules.TUPLE_IN_RANGE, _SCENARIO)
class EpochAsFloat(Writer):
    """The epoch is written as `3.0`."""

    def headers(self, pending: Pending) -> dict[str, str]:
        return super().headers(pending) | {"producer-epoch": str(float(self._epoch))}


@mutant("sequence-from-one", rules.STARTS_AT_ZERO, _SCENARIO)
class SequenceFromOne(Writer):
    """The sequence is raised before the first append, and not after it."""

    async def _append(self, body: bytes, close: bool, stream_seq: str | None = None) -> Receipt:
        self._seq = self._seq or 1
        return await super()._append(body, close, stream_seq)


@mutant("close-stays-local", rules.RETURNS_WHEN_CLOSED, _SCENARIO)
class CloseStaysLocal(Writer):
    """`close()` ends the writer, and tells the server nothing."""

    async def close(self) -> Receipt:
        await self.dispose()
        return Receipt(None)


@mutant("calls-share-a-sequence", rules.RETURNS_WHEN_WRITTEN, _SCENARIO)
class CallsShareASequence(Writer):
    """Calls that overlap get one sequence number, so the second is taken for a duplicate."""

    async def _append(self, body: bytes, close: bool, stream_seq: str | None = None) -> Receipt:
        if self.pending and body and not close:
            return await self.deliver(Pending(self._seq, body, close))
        return await super()._append(body, close, stream_seq)


@mutant("batch-not-cleared", rules.WRITES_EACH_ONCE, _SCENARIO)
class BatchNotCleared(Writer):
    """A call that overlaps another sends that one's bytes again, with its own."""

    async def _append(self, body: bytes, close: bool, stream_seq: str | None = None) -> Receipt:
        if self.pending and "json" not in self._content_type:
            body = self.pending.body + body
        return await super()._append(body, close, stream_seq)


@mutant("falsy-values-dropped", rules.WRITES_AS_GIVEN, _SCENARIO)
class FalsyValuesDropped(JsonWriter[Any]):
    """A `null` among the values of an append is left out."""

    def encode(self, values: list[Any]) -> bytes:
        return super().encode([value for value in values if value is not None])


@mutant("ttl-as-float", rules.TTL_IS_DECIMAL, _SCENARIO)
class TtlAsFloat(ReferenceHandle):
    """A long TTL is written with an exponent."""

    async def create(self, values: list[Any] | bytes, ttl_seconds: int | None) -> None:
        if ttl_seconds:
            await self.target.transport.send(
                "PUT", self.target.url, {"stream-ttl": f"{ttl_seconds:g}"}, b""
            )
        await super().create(values, ttl_seconds)


@mutant("zero-ttl-omitted", rules.CREATES_AS_ASKED, _SCENARIO)
class ZeroTtlOmitted(ReferenceHandle):
    """A TTL of 0 is taken for no TTL."""

    async def create(self, values: list[Any] | bytes, ttl_seconds: int | None) -> None:
        await super().create(values, ttl_seconds or None)


@mutant("delete-not-awaited", rules.DELETES_AS_ASKED, _SCENARIO)
class DeleteNotAwaited(ReferenceHandle):
    """A delete returns before its answer has come."""

    async def delete(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(super().delete(), 1e-5)


@mutant("head-remembered", rules.REPORTS_HEAD, _SCENARIO)
class HeadRemembered(ReferenceHandle):
    """A head gives what the last one found."""

    known: dict[str, Any] | None = None

    async def head(self) -> dict[str, Any] | None:
        self.known = self.known or await super().head()
        return self.known


@mutant("live-read-without-offset", rules.LIVE_HAS_OFFSET, _SCENARIO)
class LiveReadWithoutOffset(Source):
    """A long-poll leaves out its offset."""

    async def get(self, query: str) -> Batch:
        return await super().get(query.partition("&offset=")[0])


@mutant("reconnects-at-the-start", rules.RECONNECTS_AT_LAST, _SCENARIO)
class ReconnectsAtTheStart(Source):
    """A new event stream is asked for at the offset at which the last one began."""

    def on_end(self, events: Events, parts: list[bytes], offset: str, cursor: str | None) -> Batch:
        return replace(super().on_end(events, parts, offset, cursor), offset=self._began)

    async def fetch(self, offset: str, cursor: str | None, live: Live | None) -> Batch:
        if self._events is None:
            self._began = offset
        return await super().fetch(offset, cursor, live)


@mutant("reconnects-when-closed", rules.STOPS_WHEN_CLOSED, _SCENARIO)
class ReconnectsWhenClosed(Source):
    """`streamClosed` is believed only when a second connection says it again."""

    is_second = False

    def on_control(self, control: Control, parts: list[bytes]) -> Batch:
        batch = super().on_control(control, parts)
        if control.stream_closed and not self.is_second:
            self.is_second = True
            return replace(batch, caught_up=True)
        return batch


@mutant("offset-as-number", rules.OFFSETS_ARE_OPAQUE, _SCENARIO)
class OffsetAsNumber(Source):
    """An offset that looks like a number is kept as one."""

    async def fetch(self, offset: str, cursor: str | None, live: Live | None) -> Batch:
        return await super().fetch(str(int(offset)) if offset.isdecimal() else offset, cursor, live)


@mutant("offset-not-encoded", rules.OFFSETS_ARE_ENCODED, _SCENARIO)
class OffsetNotEncoded(Source):
    """The offset goes into the query of a catch-up read as it is."""

    async def fetch(self, offset: str, cursor: str | None, live: Live | None) -> Batch:
        if live:
            return await super().fetch(offset, cursor, live)
        await self.aclose()
        return await self.get(f"offset={offset}")


@mutant("now-asked-again", rules.USES_NEXT_OFFSET, _SCENARIO)
class NowAskedAgain(Source):
    """An answer with no data leaves the offset at `now`, so what comes meanwhile is missed."""

    async def fetch(self, offset: str, cursor: str | None, live: Live | None) -> Batch:
        batch = await super().fetch(offset, cursor, live)
        return replace(batch, offset=offset) if offset == "now" and not live else batch


@mutant("cursor-not-echoed", rules.ECHOES_CURSOR, _SCENARIO)
class CursorNotEchoed(Source):
    """No request carries the cursor."""

    async def fetch(self, offset: str, cursor: str | None, live: Live | None) -> Batch:
        return await super().fetch(offset, None, live)


@mutant("charset-refused", rules.TAKES_LEGAL_ANSWERS, _SCENARIO)
class CharsetRefused(Source):
    """The content type of an event stream is compared whole, with its charset."""

    async def listen(self, events: Events, offset: str, cursor: str | None) -> Batch:
        if events.response.headers.get("content-type") != "text/event-stream":
            raise DurableStreamError("protocol-error", "the answer is not an event stream")
        return await super().listen(events, offset, cursor)


@mutant("cursor-required", rules.NEEDS_NO_LAST_CURSOR, _SCENARIO)
class CursorRequired(Source):
    """A control event with no cursor is an error, even the last one."""

    def on_control(self, control: Control, parts: list[bytes]) -> Batch:
        if control.stream_cursor is None:
            raise DurableStreamError("protocol-error", "a control event has no streamCursor")
        return super().on_control(control, parts)


@mutant("closed-if-present", rules.ONLY_TRUE_CLOSES, _SCENARIO)
class ClosedIfPresent(Source):
    """`Stream-Closed` ends a reader, whatever its value."""

    def batch(self, headers: dict[str, str], body: bytes) -> Batch:
        return replace(super().batch(headers, body), closed="stream-closed" in headers)


@mutant("base64-not-decoded", rules.DECODES_BASE64, _SCENARIO)
class Base64NotDecoded(Source):
    """`stream-sse-data-encoding` is not looked at."""

    def payload(self, headers: dict[str, str], data: bytes) -> bytes:
        return super().payload({}, data)


@mutant("base64-lines-not-joined", rules.JOINS_BASE64, _SCENARIO)
class Base64LinesNotJoined(Source):
    """The breaks between the lines of base64 are left in."""

    def payload(self, headers: dict[str, str], data: bytes) -> bytes:
        if "stream-sse-data-encoding" not in headers:
            return super().payload(headers, data)
        try:
            return base64.b64decode(data, validate=True)
        except binascii.Error as error:
            raise DurableStreamError("decode", str(error)) from None


@mutant("unicode-line-breaks", rules.KEEPS_VALUES, _SCENARIO)
class UnicodeLineBreaks(Source):
    """An event's lines are also split at U+2028, as Python's `splitlines` does."""

    def payload(self, headers: dict[str, str], data: bytes) -> bytes:
        text = data if self._is_json else data.replace("\u2028".encode(), b"\n")
        return super().payload(headers, text)


@mutant("null-read-as-nothing", rules.GIVES_EACH_ONCE, _SCENARIO)
class NullReadAsNothing(Reader[Any]):
    """A message that is `null` is taken for no message."""

    def decode(self, part: bytes) -> Iterable[Any]:
        return [item for item in super().decode(part) if item is not None]


@mutant("closed-stream-retried", rules.CALLS_END, _SCENARIO)
class ClosedStreamRetried(Link):
    """An append to a closed stream is retried for ever."""

    def may_retry(self, failure: Failure, failures: int) -> bool:
        return failure.kind == "closed" or super().may_retry(failure, failures)


@mutant("refusals-all-alike", rules.ERROR_KINDS, _SCENARIO)
class RefusalsAllAlike(Link):
    """Each refusal that is not retried is called a protocol error."""

    async def send(self, *request: Any, **more: Any) -> Response:
        try:
            return await super().send(*request, **more)
        except DurableStreamError as error:
            if error.failure.is_retried:
                raise
            raise DurableStreamError("protocol-error", str(error)) from None


@mutant("one-retry-too-few", rules.RETRIES, _SCENARIO)
class OneRetryTooFew(Link):
    """The first try counts as a retry."""

    def may_retry(self, failure: Failure, failures: int) -> bool:
        return super().may_retry(failure, failures + 1)


@mutant("backoff-flat", rules.BACKOFF, _SCENARIO)
class BackoffFlat(Link):
    """The pause before a retry does not grow."""

    def delay(self, failure: Failure, failures: int) -> float:
        return super().delay(failure, 0)


@mutant("timeout-halved", rules.TIMEOUTS, _SCENARIO)
class TimeoutHalved(Link):
    """A request is given half of its time."""

    async def _attempt(self, action: Any, seconds: float) -> Any:
        return await super()._attempt(action, seconds / 2)


@mutant("no-idle-delay", rules.IDLE_DELAY, _SCENARIO)
class NoIdleDelay(Reader[Any]):
    """A long-poll that brought nothing is repeated at once."""

    async def _fetch(self) -> None:
        self._idle_delay = 0
        await super()._fetch()


@mutant("plain-http-allowed", rules.SAFE_URLS, _SCENARIO)
class PlainHttpAllowed(Link):
    """The URL is not checked."""

    def __init__(self, url: str, *options: Any) -> None:
        super().__init__("https://streams.test", *options)
        self.url = url


@mutant("token-only-at-first", rules.SECRETS, _SCENARIO)
class TokenOnlyAtFirst(Link):
    """A retry goes out without the token."""

    def delay(self, failure: Failure, failures: int) -> float:
        self._auth = None
        return super().delay(failure, failures)


@mutant("append-limit-ignored", rules.SIZE_LIMITS, _SCENARIO)
class AppendLimitIgnored(Writer):
    """An append above the writer's limit is sent."""

    async def _append(self, body: bytes, close: bool, stream_seq: str | None = None) -> Receipt:
        self._max_bytes = len(body)
        return await super()._append(body, close, stream_seq)


@mutant("mode-not-checked", rules.MODE_MATCHES, _SCENARIO)
class ModeNotChecked(Source):
    """A reader takes a stream of any content type."""

    def check_media_type(self, media_type: str) -> None:
        pass


@mutant("any-ack-believed", rules.CHECKS_ANSWERS, _SCENARIO)
class AnyAckBelieved(Writer):
    """The epoch and the sequence of an acknowledgement are not looked at."""

    async def post(self, pending: Pending) -> Receipt:
        await self._link.body(
            await self._link.send("POST", "", self.headers(pending), pending.body)
        )
        return Receipt(None)


@mutant("reader-shared", rules.REFUSES_MISUSE, _SCENARIO)
class ReaderShared(Reader[Any]):
    """A reader may be iterated over twice, and by two tasks."""

    def __aiter__(self) -> Any:
        return self

    async def _refill(self) -> None:
        self._busy = False
        await super()._refill()


@mutant("repeated-close-overtakes", rules.ONE_AT_A_TIME, _SCENARIO)
class RepeatedCloseOvertakes(Writer):
    """A second close does not wait for the first, and sends it again."""

    async def close(self) -> Receipt:
        if self.pending and self.pending.close:
            return await self.deliver(self.pending)
        return await super().close()

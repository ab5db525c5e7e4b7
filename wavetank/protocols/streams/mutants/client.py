"""The writer or the reader, with one bug."""

import asyncio
import contextlib
from typing import Any

from msgspec.structs import replace

from wavetank.protocols.planting import planting
from wavetank.protocols.streams.mutants.parts import client_with
from wavetank_impl.streams import DurableStreamError
from wavetank_impl.streams.client.errors import Failure
from wavetank_impl.streams.client.events import Events
from wavetank_impl.streams.client.link import Link
from wavetank_impl.streams.client.reader import Reader
from wavetank_impl.streams.client.source import Batch, Control, Live, Source
from wavetank_impl.streams.client.writer import JsonWriter, Pending, Receipt, Writer
from wavetank_model.streams import client_rules as rules

mutant = planting("client", client_with)


@mutant("end-of-body-is-eof", rules.ENDS_WHEN_CLOSED, "streams/readers", "Python client")
class EndOfBodyIsEof(Source):
    """An event stream that ends is taken for a stream that has ended."""

    def on_end(self, events: Events, parts: list[bytes], offset: str, cursor: str | None) -> Batch:
        return Batch([], offset, cursor, caught_up=True, closed=True)


@mutant("abort-is-eof", "true-eof", "streams/readers", "DS bb2f2f70")
class AbortIsEof(Source):
    """A live connection that breaks closes the reader for good."""

    async def listen(self, events: Events, offset: str, cursor: str | None) -> Batch:
        try:
            return await super().listen(events, offset, cursor)
        except ConnectionError:
            return Batch([], offset, cursor, caught_up=True, closed=True)


@mutant("checkpoint-before-body", "gapless-read", "streams/readers", "Python client")
class CheckpointBeforeBody(Source):
    """The offset is taken from the head, so a body that is cut is skipped."""

    async def get(self, query: str) -> Batch:
        response = await self.link.send("GET", query)
        with contextlib.suppress(ConnectionError):
            return self.batch(response.headers, await self.link.body(response))
        return replace(self.batch(response.headers, b""), closed=False)


@mutant("data-before-control", "gapless-read", "streams/readers", "SP C3")
class DataBeforeControl(Source):
    """Data whose control event never came is given out under the previous offset."""

    def on_end(self, events: Events, parts: list[bytes], offset: str, cursor: str | None) -> Batch:
        return Batch(parts, offset, cursor, caught_up=True)


@mutant("offset-from-request", "gapless-read", "streams/readers", "DS bd14c9e1")
class OffsetFromRequest(Source):
    """Events do not move the offset, so a new connection repeats them."""

    async def listen(self, events: Events, offset: str, cursor: str | None) -> Batch:
        batch = await super().listen(events, offset, cursor)
        return replace(batch, offset=offset) if batch.caught_up else batch


@mutant("closed-is-not-the-end", "eventually-delivered", "streams/close", "DS 1733e8be")
class ClosedIsNotTheEnd(Source):
    """`streamClosed` is not taken to mean up to date, so the reader connects again for ever."""

    def on_control(self, control: Control, parts: list[bytes]) -> Batch:
        return replace(super().on_control(control, parts), caught_up=True)


@mutant("empty-batch-stalls", "eventually-delivered", "streams/readers", "DS 9129706f")
class EmptyBatchStalls(Source):
    """After an event with no items, nothing pulls again."""

    async def fetch(self, offset: str, cursor: str | None, live: Live | None) -> Batch:
        batch = await super().fetch(offset, cursor, live)
        if live == "sse" and not batch.parts:
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.Event().wait()
            await asyncio.Event().wait()
        return batch


@mutant("cancel-read-as-eof", "true-eof", "sessions/cancel", "The official clients")
class CancelReadAsEof(Reader[Any]):
    """`Stream-Cancelled` is ignored."""

    def is_end(self, batch: Batch) -> bool:
        return batch.closed


@mutant("sse-close-believed", "true-eof", "sessions/cancel")
class SseCloseBelieved(Source):
    """`streamClosed` ends the reader, with no look at whether the stream was cancelled."""

    def on_control(self, control: Control, parts: list[bytes]) -> Batch:
        return replace(super().on_control(control, parts), closed=control.stream_closed)


@mutant("checkpoint-before-drain", rules.DRAINS_FIRST, "streams/readers")
class CheckpointBeforeDrain(Reader[Any]):
    """The checkpoint moves when a batch arrives, not when it has been given out."""

    async def __anext__(self) -> Any:
        item = await super().__anext__()
        self._advance()
        return item


@mutant("first-page-only", rules.READS_EVERY_PAGE, "streams/readers", "The official clients")
class FirstPageOnly(Reader[Any]):
    """A catch-up read ends after its first page, up to date or not."""

    def is_last_page(self, batch: Batch, has_moved: bool) -> bool:
        return True


@mutant("not-found-retried", "eventually-delivered", "streams/lifecycle", "DS 5f501950")
class NotFoundRetried(Link):
    """A 404 is retried for ever."""

    def may_retry(self, failure: Failure, failures: int) -> bool:
        return failure.kind == "not-found" or super().may_retry(failure, failures)


@mutant("poll-outlasts-timeout", "fails-only-for-cause", "streams/overload", "UR f72ecd5")
class PollOutlastsTimeout(Link):
    """The timeout is shorter than the server's long-poll, so an idle stream is an error."""

    async def persist(self, label: str, action: Any, result_type: Any, wait: float = 0) -> Any:
        shortened = -0.5 * self.retry.timeout if wait else 0
        return await super().persist(label, action, result_type, shortened)


@mutant("retry-after-ignored", rules.WAITS_AS_ASKED, "streams/overload")
class RetryAfterIgnored(Link):
    """The backoff does not look at `Retry-After`."""

    def delay(self, failure: Failure, failures: int) -> float:
        return super().delay(replace(failure, retry_after=0), failures)


@mutant("retry-without-tuple", rules.RESENDS_UNCHANGED, "streams/producers", "SP C1")
class RetryWithoutTuple(Writer):
    """Appends carry no producer, and are retried all the same."""

    async def post(self, pending: Pending) -> Receipt:
        headers = {k: v for k, v in self.headers(pending).items() if not k.startswith("producer")}
        await self._link.body(await self._link.send("POST", "", headers, pending.body))
        return Receipt(None)


@mutant("retry-renumbered", "pending-append-unchanged", "streams/producers", "DS 92c08215")
class RetryRenumbered(Writer):
    """A writer that ran out of retries claims a new epoch, and sends the pending append in it."""

    async def retry_pending(self) -> Receipt | None:
        if self.pending:
            self._epoch, self._seq, self.pending = self._epoch + 1, 0, self.pending._replace(seq=0)
        return await super().retry_pending()


@mutant("pending-append-split", "pending-append-unchanged", "streams/producers")
class PendingAppendSplit(Writer):
    """After a failure, the writer sends the first half of the pending append on its own."""

    async def post(self, pending: Pending) -> Receipt:
        if self._link.tries > 1 and len(pending.body) > 8 and not pending.body.startswith(b"["):
            pending = pending._replace(body=pending.body[: len(pending.body) // 2])
        return await super().post(pending)


@mutant("returns-before-answer", rules.RETURNS_WHEN_WRITTEN, "streams/producers", "DS bf34e2e2")
class ReturnsBeforeAnswer(Writer):
    """An append that is still uncertain is reported as done."""

    async def post(self, pending: Pending) -> Receipt:
        with contextlib.suppress(ConnectionError, DurableStreamError):
            return await super().post(pending)
        return Receipt(None)


@mutant("sequence-per-message", rules.NUMBERS_IN_TURN, "streams/producers")
class SequencePerMessage(JsonWriter[Any]):
    """The sequence grows by one with each message, and not with each batch."""

    async def append(self, values: Any, **options: Any) -> Receipt:
        receipt = await super().append(values, **options)
        self._seq += len(values) - 1
        return receipt


@mutant("array-not-wrapped", "payload-intact", "streams/producers")
class ArrayNotWrapped(JsonWriter[Any]):
    """A message that is an array is sent bare, and becomes several messages."""

    def encode(self, values: list[Any]) -> bytes:
        return super().encode(values)[1:-1] if len(values) == 1 else super().encode(values)

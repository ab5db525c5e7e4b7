"""Writers: each append takes effect exactly once, or stays pending."""

import asyncio
import uuid
from collections.abc import Iterable
from typing import Any, Generic, NamedTuple, Self, TypeVar

import msgspec

from wavetank_impl.http import Response, Transport
from wavetank_impl.streams.client import options
from wavetank_impl.streams.client.access import Secret
from wavetank_impl.streams.client.errors import DurableStreamError, is_set
from wavetank_impl.streams.client.link import MAX_BATCH_BYTES, Link, Retry, check_size, number

T = TypeVar("T")

_MOST_CLAIMS = 10  # for one call; each after the first has lost a race with another writer


class Receipt(msgspec.Struct, frozen=True, tag=True):
    next_offset: str | None
    duplicate: bool = False  # the server had taken this epoch and sequence before


class Pending(NamedTuple):
    seq: int
    body: bytes
    close: bool
    stream_seq: str | None = None


class Writer:
    """Appends to one stream as a producer, so that a retry never writes twice.

    With `auto_claim`, its first append takes the producer id over from any earlier writer.
    """

    link_type = Link

    def __init__(
        self,
        url: str,
        *,
        content_type: str = "application/octet-stream",
        producer_id: str | None = None,
        epoch: int = 0,
        auto_claim: bool = False,
        max_bytes: int = MAX_BATCH_BYTES,
        auth: Secret | None = None,
        retry: Retry | None = None,
        transport: Transport | None = None,
    ) -> None:
        self._link = self.link_type(url, auth, retry, transport)
        with self._link.naming_the_stream():
            options.check_header("content_type", content_type)
            if producer_id is not None:
                options.check_header("producer_id", producer_id)
            options.check_integer("epoch", epoch)
            options.check_positive("max_bytes", max_bytes)
        self.pending: Pending | None = None
        self._content_type = content_type
        self._producer_id = producer_id
        self._epoch = epoch
        self._auto_claim = auto_claim and producer_id is not None  # nobody holds a random id
        self._has_claimed = False
        self._max_bytes = max_bytes
        self._seq = 0
        self._in_doubt = False  # whether an earlier try of the pending append may have landed
        self._retry_after = 0.0
        self._ended: str | None = None
        self._closed_by: tuple[Pending, Receipt] | None = None
        self._turn = asyncio.Lock()

    @property
    def epoch(self) -> int:
        """The producer epoch of this writer. Only `auto_claim` changes it."""
        return self._epoch

    async def close(self) -> Receipt:
        """Closes the stream, which uses a sequence number. To repeat it sends nothing."""
        return await self._append(b"", close=True)

    async def retry_pending(self) -> Receipt | None:
        """Sends the uncertain append again, unchanged, if there is one."""
        async with self._turn:
            return await self._resolve(self.pending) if self.pending else None

    async def dispose(self) -> None:
        """Resolves the pending append and lets go. The stream stays open."""
        try:
            await self.retry_pending()
        finally:
            self._ended = self._ended or "the writer is disposed"
            await self._link.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # After an error the caller should see that error, and not wait for another.
        await (self._link.aclose() if kind else self.dispose())

    async def _append(self, body: bytes, close: bool, stream_seq: str | None = None) -> Receipt:
        with self._link.naming_the_stream():
            if not body and not close:
                options.refuse("there is nothing to append")
            check_size(len(body), "an append", self._max_bytes)
            if stream_seq is not None:
                options.check_header("stream_seq", stream_seq)
        async with self._turn:
            if close and self._closed_by:
                last, receipt = self._closed_by
                if not body or (body, stream_seq) == (last.body, last.stream_seq):
                    return receipt  # all that it asks for is done
            if self._ended:
                raise self._link.error("invalid-request", self._ended)
            if self.pending:
                problem = "an earlier append is uncertain; call retry_pending() first"
                raise self._link.error("invalid-request", problem)
            self.pending, self._in_doubt = Pending(self._seq, body, close, stream_seq), False
            return await self._resolve(self.pending)

    async def _resolve(self, pending: Pending) -> Receipt:
        link = self._link
        if self._producer_id is None:
            self._producer_id = await link.effects.run("producer id", _new_id, str)
        if self._retry_after:
            await link.pause(self._retry_after)
            self._retry_after = 0
        in_doubt, self._in_doubt = self._in_doubt, True
        try:
            if self._auto_claim and pending.seq == 0:
                receipt = await self._deliver_claiming(pending)
            else:
                receipt = await self.deliver(pending)
        except DurableStreamError as error:
            self._retry_after = error.retry_after
            if _is_unfit(pending, error) and not in_doubt and link.tries == 1:
                self.pending = None
            raise
        self.pending, self._seq = None, self._seq + 1
        if pending.close:
            self._ended = "the writer has closed the stream"
            self._closed_by = pending, receipt
        return receipt

    async def _deliver_claiming(self, pending: Pending) -> Receipt:
        """Sends a first append, in the first epoch that no other writer has used (5.2.1).

        It leaves an epoch only if the append has certainly not landed in it, since the next
        epoch would put it in the stream twice.
        """
        for _ in range(_MOST_CLAIMS):
            try:
                receipt = await self.deliver(pending)
            except DurableStreamError as error:
                if (taken := self._epoch_of_another(error)) is None:
                    raise
            else:
                if not receipt.duplicate or self._is_own_duplicate():
                    return receipt
                taken = self._epoch
            if taken >= options.MAX_INTEGER:
                break
            self._epoch, self._has_claimed = taken + 1, True
            self._link.unknown_outcomes = 0  # no try in an epoch of another writer can land
        raise self._link.error("fenced", f"no epoch could be claimed, up to {self._epoch}")

    def _epoch_of_another(self, error: DurableStreamError) -> int | None:
        """The epoch that an earlier writer holds, if the error proves that there is one."""
        if error.kind == "producer-diverged":  # it acknowledges more than this writer has sent
            return self._epoch
        # After an unknown outcome, the other may be a later writer, and the append in the stream.
        if error.kind == "fenced" and error.failure.epoch and not self._link.unknown_outcomes:
            return max(error.failure.epoch, self._epoch)
        return None

    def _is_own_duplicate(self) -> bool:
        """Whether the first append that the server holds in this epoch is this writer's."""
        if not self._link.unknown_outcomes:
            return False
        if self._has_claimed:  # the server has said that no earlier writer came this far
            return True
        raise self._link.error(
            "producer-diverged",
            f"an answer was lost, so the first append in epoch {self._epoch} may be this one or "
            "an earlier writer's; read the stream to see which",
        )

    async def deliver(self, pending: Pending) -> Receipt:
        return await self._link.persist(
            f"append {pending.seq}", lambda: self.post(pending), Receipt
        )

    def headers(self, pending: Pending) -> dict[str, str]:
        headers = {
            "content-type": self._content_type,
            "producer-id": self._producer_id or "",
            "producer-epoch": str(self._epoch),
            "producer-seq": str(pending.seq),
        }
        if pending.close:
            headers["stream-closed"] = "true"
        if pending.stream_seq is not None:
            headers["stream-seq"] = pending.stream_seq
        return headers

    async def post(self, pending: Pending) -> Receipt:
        response = await self._link.send("POST", "", self.headers(pending), pending.body)
        await self._link.body(response)
        headers = response.headers
        epoch, seq = headers.get("producer-epoch"), number(headers, "producer-seq")
        # A server that ignores the producer headers would take a retry for new data.
        if epoch != str(self._epoch) or seq is None:
            problem = "the answer does not acknowledge the producer's epoch and sequence"
            raise DurableStreamError("protocol-error", problem)
        if seq != pending.seq:
            raise DurableStreamError(
                "producer-diverged" if seq > pending.seq else "protocol-error",
                f"sent sequence {pending.seq}, and the server acknowledged {seq}",
            )
        return Receipt(headers.get("stream-next-offset"), _is_duplicate(pending, response))


class ByteWriter(Writer):
    async def append(
        self, data: bytes, *, close: bool = False, stream_seq: str | None = None
    ) -> Receipt:
        with self._link.naming_the_stream():
            body = options.as_bytes("data", data)
        return await self._append(body, close, stream_seq)


class JsonWriter(Writer, Generic[T]):
    def __init__(self, item_type: type[T], url: str, **settings: Any) -> None:
        super().__init__(url, **{"content_type": "application/json", **settings})
        self._check = msgspec.json.Decoder(list[item_type]).decode  # type: ignore[valid-type]

    async def append(
        self, values: Iterable[T], *, close: bool = False, stream_seq: str | None = None
    ) -> Receipt:
        """Appends values to the stream. Each is one message, even if it is a list."""
        if isinstance(values, str | bytes | dict) or not isinstance(values, Iterable):
            raise self._link.error("invalid-request", "append takes a list of values")
        values = list(values)
        return await self._append(self.encode(values) if values else b"", close, stream_seq)

    def encode(self, values: list[T]) -> bytes:
        try:
            body = msgspec.json.encode(values)
            self._check(body)
        except (msgspec.MsgspecError, TypeError, ValueError, RecursionError) as error:
            raise self._link.error("invalid-request", f"a value does not fit: {error}") from None
        return body


def _is_unfit(pending: Pending, error: DurableStreamError) -> bool:
    """Whether the append itself is at fault, so that to send it again cannot help."""
    if error.kind == "sequence-conflict":
        return pending.stream_seq is not None
    return error.status in (400, 413) or error.kind == "invalid-request"


def _is_duplicate(pending: Pending, response: Response) -> bool:
    if not pending.body:  # a fresh close with no data may get a 204 too
        return response.status == 204 and not is_set(response.headers, "stream-closed")
    return response.status == 204


async def _new_id() -> str:
    return str(uuid.uuid4())

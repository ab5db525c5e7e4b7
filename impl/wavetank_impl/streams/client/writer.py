"""Writers: each append takes effect exactly once, or stays pending."""

import asyncio
import re
import uuid
from collections.abc import Iterable
from typing import Any, Generic, NamedTuple, Self, TypeVar

import msgspec

from wavetank_impl.http import Transport
from wavetank_impl.streams.client.access import Secret
from wavetank_impl.streams.client.errors import DurableStreamError
from wavetank_impl.streams.client.link import MAX_BATCH_BYTES, Link, Retry, check_size

T = TypeVar("T")

_MAX_INTEGER = 2**53 - 1


class Receipt(msgspec.Struct, frozen=True, tag=True):
    next_offset: str | None


class Pending(NamedTuple):
    seq: int
    body: bytes
    close: bool


class Writer:
    link_type = Link

    def __init__(
        self,
        url: str,
        *,
        content_type: str = "application/octet-stream",
        producer_id: str | None = None,
        epoch: int = 0,
        max_bytes: int = MAX_BATCH_BYTES,
        auth: Secret | None = None,
        retry: Retry | None = None,
        transport: Transport | None = None,
    ) -> None:
        if producer_id is not None and not re.fullmatch(r"[!-~]([ -~]*[!-~])?", producer_id):
            raise DurableStreamError("invalid-request", "a producer id is ASCII, and not blank")
        if not 0 <= epoch <= _MAX_INTEGER:
            raise DurableStreamError("invalid-request", f"an epoch is from 0 to {_MAX_INTEGER}")
        self.pending: Pending | None = None
        self._link = self.link_type(url, auth, retry, transport)
        self._content_type = content_type
        self._producer_id = producer_id
        self._epoch = epoch
        self._max_bytes = max_bytes
        self._seq = 0
        self._in_doubt = False  # whether an earlier try of the pending append may have landed
        self._retry_after = 0.0
        self._ended: str | None = None
        self._turn = asyncio.Lock()

    async def close(self) -> Receipt:
        """Closes the stream, which uses a sequence number."""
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

    async def _append(self, body: bytes, close: bool) -> Receipt:
        if not body and not close:
            raise DurableStreamError("invalid-request", "there is nothing to append")
        check_size(len(body), "an append", self._max_bytes)
        async with self._turn:
            if self._ended:
                raise DurableStreamError("invalid-request", self._ended)
            if self.pending:
                problem = "an earlier append is uncertain; call retry_pending() first"
                raise DurableStreamError("invalid-request", problem)
            self.pending, self._in_doubt = Pending(self._seq, body, close), False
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
            receipt = await self.deliver(pending)
        except DurableStreamError as error:
            self._retry_after = error.retry_after
            # A body that the server cannot take never landed, unless the server has changed.
            if error.status in (400, 413) and not in_doubt and link.tries == 1:
                self.pending = None
            raise
        self.pending, self._seq = None, self._seq + 1
        if pending.close:
            self._ended = "the writer has closed the stream"
        return receipt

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
        return headers

    async def post(self, pending: Pending) -> Receipt:
        response = await self._link.send("POST", "", self.headers(pending), pending.body)
        await self._link.body(response)
        headers = response.headers
        epoch, seq = headers.get("producer-epoch"), headers.get("producer-seq", "")
        # A server that ignores the producer headers would take a retry for new data.
        if epoch != str(self._epoch) or not re.fullmatch(r"[0-9]{1,16}", seq):
            problem = "the answer does not acknowledge the producer's epoch and sequence"
            raise DurableStreamError("protocol-error", problem)
        if int(seq) != pending.seq:
            raise DurableStreamError(
                "producer-diverged" if int(seq) > pending.seq else "protocol-error",
                f"sent sequence {pending.seq}, and the server acknowledged {seq}",
            )
        return Receipt(headers.get("stream-next-offset"))


class ByteWriter(Writer):
    async def append(self, data: bytes, *, close: bool = False) -> Receipt:
        return await self._append(memoryview(data).tobytes(), close)


class JsonWriter(Writer, Generic[T]):
    def __init__(self, item_type: type[T], url: str, **options: Any) -> None:
        super().__init__(url, **{"content_type": "application/json", **options})
        self._check = msgspec.json.Decoder(list[item_type]).decode  # type: ignore[valid-type]

    async def append(self, values: Iterable[T], *, close: bool = False) -> Receipt:
        """Each value is one message, even if it is a list."""
        if isinstance(values, str | bytes | dict):
            raise DurableStreamError("invalid-request", "append takes a list of values")
        values = list(values)
        return await self._append(self.encode(values) if values else b"", close)

    def encode(self, values: list[T]) -> bytes:
        try:
            self._check(body := msgspec.json.encode(values))
        except (msgspec.MsgspecError, TypeError, ValueError, RecursionError) as error:
            raise DurableStreamError("invalid-request", f"a value does not fit: {error}") from None
        return body


async def _new_id() -> str:
    return str(uuid.uuid4())

"""Readers: each item once and in order, and a clean end only when there truly is one."""

from collections import deque
from collections.abc import Iterable
from functools import partial
from itertools import chain
from typing import Any, Generic, Self, TypeVar

import msgspec

from wavetank_impl.http import Transport
from wavetank_impl.streams.client import options
from wavetank_impl.streams.client.access import Secret
from wavetank_impl.streams.client.errors import DurableStreamError
from wavetank_impl.streams.client.link import MAX_BATCH_BYTES, Link, Retry
from wavetank_impl.streams.client.source import Batch, Live, Source

T = TypeVar("T")

# A healthy server may hold a long-poll, or keep an event stream silent, for this long.
_LIVE_SECONDS = 60


class Reader(Generic[T]):
    """`offset` and `cursor` are the checkpoint. They move when a batch has been drained.
    `up_to_date` and `closed` say whether the checkpoint was then at the tail, and at a clean end.

    With `catch_up`, it takes what the stream holds now, and ends without waiting for more.
    """

    link_type, source_type = Link, Source
    is_json = False

    def __init__(
        self,
        url: str,
        *,
        offset: str = "-1",
        cursor: str | None = None,
        live: Live = "long-poll",
        catch_up: bool = False,
        deadline: float | None = None,
        idle_delay: float = 0.1,
        max_bytes: int = MAX_BATCH_BYTES,
        auth: Secret | None = None,
        retry: Retry | None = None,
        transport: Transport | None = None,
    ) -> None:
        self._link = self.link_type(url, auth, retry, transport)
        with self._link.naming_the_stream():
            if live not in ("long-poll", "sse"):
                options.refuse(f'live must be "long-poll" or "sse", not {live!r}')
            options.check_text("offset", offset)
            if cursor:
                options.check_text("cursor", cursor)
            if deadline is not None:
                options.check_not_negative("deadline", deadline)
            options.check_not_negative("idle_delay", idle_delay)
            options.check_positive("max_bytes", max_bytes)
        self.offset = offset
        self.cursor = cursor
        self.up_to_date = self.closed = False
        self._source = self.source_type(self._link, self.is_json, max_bytes)
        self._live = live
        self._catch_up = catch_up
        self._has_last_page = False
        self._seconds = deadline
        self._idle_delay = idle_delay
        self._batch: Batch | None = None
        self._items: deque[T] = deque()
        self._claimed = self._busy = self._ended_cleanly = False
        self._error: DurableStreamError | None = None

    def __aiter__(self) -> Self:
        if self._claimed:
            raise self._link.error("invalid-request", "a reader is consumed once")
        self._claimed = True
        return self

    async def __anext__(self) -> T:
        if not self._items:
            await self._refill()
        item = self._items.popleft()
        if not self._items:
            self._advance()
        return item

    async def aclose(self) -> None:
        """Abandons the reader. The stream is not touched."""
        self._items.clear()
        self._error = self._error or self._link.error("cancelled", "the reader was abandoned")
        if self._live == "sse":
            await self._link.effects.run("hang up", self._source.aclose, None)
        await self._link.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def decode(self, part: bytes) -> Iterable[T]:
        raise NotImplementedError

    def is_end(self, batch: Batch) -> bool:
        if batch.cancelled and batch.closed:
            raise self._link.error("cancelled", "the stream was cancelled")
        return batch.closed

    def is_last_page(self, batch: Batch, has_moved: bool) -> bool:
        """Whether a catch-up read ends here. An empty page that stays put is the tail too (5.6)."""
        return batch.caught_up or not has_moved

    async def _refill(self) -> None:
        if self._busy:
            raise self._link.error("invalid-request", "another task is waiting on this reader")
        self._busy = True
        try:
            while not (self._items or self._ended_cleanly or self._error):
                await self._fetch()
        except DurableStreamError as error:
            self._error = error
        finally:
            self._busy = False
        if self._ended_cleanly or self._error:
            await self.aclose()
            raise StopAsyncIteration if self._ended_cleanly else self._error  # type: ignore[misc]

    async def _fetch(self) -> None:
        link, last = self._link, self._batch
        if last and (self.is_end(last) or self._has_last_page):
            self._ended_cleanly = True
            return
        if self._seconds is not None and link.deadline is None:
            link.deadline = await link.effects.now() + self._seconds
        live = self._live if last and last.caught_up else None
        fetch = partial(self._request, live)
        wait = _LIVE_SECONDS if live else 0
        batch = await link.persist(f"read {self.offset}", fetch, Batch, wait)
        if self._error:  # it was abandoned meanwhile, so its checkpoint stays
            return
        self._items = deque(chain.from_iterable(map(self.decode, batch.parts)))
        self._batch = batch
        if self._catch_up:
            has_moved = bool(self._items) or batch.offset != self.offset
            self._has_last_page = self.is_last_page(batch, has_moved)
        if not self._items:
            stood_still = last and batch.offset == self.offset and not batch.closed
            self._advance()
            if stood_still and not self._has_last_page:
                await link.pause(self._idle_delay)

    async def _request(self, live: Live | None) -> Batch:
        if self._error:  # it was abandoned between two tries
            raise self._error
        return await self._source.fetch(self.offset, self.cursor, live)

    def _advance(self) -> None:
        batch = self._batch
        assert batch
        self.offset, self.cursor = batch.offset, batch.cursor or self.cursor
        self.up_to_date = batch.caught_up or batch.closed or self._has_last_page
        self.closed = batch.closed and not batch.cancelled


class ByteReader(Reader[int]):
    """Yields each byte as a number, since a stream does not keep the boundaries of appends."""

    def decode(self, part: bytes) -> Iterable[int]:
        return part


class JsonReader(Reader[T]):
    is_json = True

    def __init__(self, item_type: type[T], url: str, **settings: Any) -> None:
        super().__init__(url, **settings)
        self._decode = msgspec.json.Decoder(list[item_type]).decode  # type: ignore[valid-type]

    def decode(self, part: bytes) -> Iterable[T]:
        try:
            return self._decode(part)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise self._link.error("decode", f"after offset {self.offset}: {error}") from None

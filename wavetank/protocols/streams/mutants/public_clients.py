"""The stream client, with a bug that a public client had."""

import asyncio
import base64
from typing import Any

from msgspec.structs import replace

from wavetank.protocols.planting import planting
from wavetank.protocols.streams.mutants.parts import client_with
from wavetank_impl.http import Response
from wavetank_impl.streams import DurableStreamError
from wavetank_impl.streams.client.events import Events
from wavetank_impl.streams.client.reader import Reader
from wavetank_impl.streams.client.source import Batch, Control, Live, Source
from wavetank_model.streams import client_rules as rules

mutant = planting("client", client_with)

_SCENARIO = "streams/clients"


@mutant("sse-close-ignored", rules.STOPS_WHEN_CLOSED, _SCENARIO, "DS 25b113d5")
class SseCloseIgnored(Source):
    """After `streamClosed` the reader connects again, for ever."""

    def on_control(self, control: Control, parts: list[bytes]) -> Batch:
        return replace(super().on_control(control, parts), caught_up=True)


@mutant("poll-close-ignored", rules.CALLS_END, _SCENARIO, "DS da314177")
class PollCloseIgnored(Reader[Any]):
    """A reader that long-polls goes on after `Stream-Closed`, for ever."""

    def is_end(self, batch: Batch) -> bool:
        return super().is_end(batch) and (self._catch_up or self._live == "sse")


@mutant("ends-before-first-use", rules.READS_EVERY_PAGE, _SCENARIO, "CJ 03ebdb1")
class EndsBeforeFirstUse(Reader[Any]):
    """A reader starts in the background, and ends cleanly if nobody is iterating over it yet."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        asyncio.get_running_loop().call_soon(self._start)

    def _start(self) -> None:
        if not (self._claimed or self._busy or self._batch):
            self._ended_cleanly = True


@mutant("short-connections-end-read", rules.ENDS_WHEN_CLOSED, _SCENARIO, "DS ffeff00f")
class ShortConnectionsEndRead(Source):
    """After three event streams in a row of under a second each, the reader ends cleanly."""

    _short_ones = 0

    async def fetch(self, offset: str, cursor: str | None, live: Live | None) -> Batch:
        if self._events is None:
            self._began = asyncio.get_running_loop().time()
        return await super().fetch(offset, cursor, live)

    def on_end(self, events: Events, parts: list[bytes], offset: str, cursor: str | None) -> Batch:
        is_short = asyncio.get_running_loop().time() - self._began < 1
        self._short_ones = self._short_ones + 1 if is_short else 0
        if self._short_ones == 3:
            return Batch([], offset, cursor, caught_up=True, closed=True)
        return super().on_end(events, parts, offset, cursor)


@mutant("catch-up-needs-cursor", rules.TAKES_LEGAL_ANSWERS, _SCENARIO, "DS e0dcbb08")
class CatchUpNeedsCursor(Reader[Any]):
    """A live reader demands a cursor of the plain reads with which it catches up."""

    async def _request(self, live: Live | None) -> Batch:
        batch = await super()._request(live)
        if not (self._catch_up or live or batch.closed or batch.cursor):
            raise DurableStreamError("protocol-error", "the answer has no Stream-Cursor")
        return batch


@mutant("base64-events-joined", rules.TAKES_LEGAL_ANSWERS, _SCENARIO, "DS df3bc371")
class Base64EventsJoined(Source):
    """The data events before a control event are decoded as one, with padding in the middle."""

    _is_base64 = False

    def payload(self, headers: dict[str, str], data: bytes) -> bytes:
        self._is_base64 = headers.get("stream-sse-data-encoding") == "base64"
        return data.replace(b"\n", b"") if self._is_base64 else super().payload(headers, data)

    def on_control(self, control: Control, parts: list[bytes]) -> Batch:
        if parts and self._is_base64:
            parts = [base64.b64decode(b"".join(parts), validate=True)]
        return super().on_control(control, parts)


@mutant("last-data-event-kept", rules.KEEPS_VALUES, _SCENARIO, "DS 5c9dca4f")
class LastDataEventKept(Source):
    """Of several data events before one control event, only the last is given."""

    def on_control(self, control: Control, parts: list[bytes]) -> Batch:
        return super().on_control(control, parts[-1:])


class _ReadAhead(Events):
    """A task takes the events as they come, and queues them for the reader."""

    def __init__(self, response: Response) -> None:
        super().__init__(response)
        self.has_ended = False
        self.queue: asyncio.Queue[tuple[bytes, bytes] | Exception | None] = asyncio.Queue()
        self.task = asyncio.create_task(self._fill())

    async def next(self) -> tuple[bytes, bytes] | None:
        event = await self.queue.get()
        if isinstance(event, Exception):
            raise event
        return event

    async def _fill(self) -> None:
        try:
            while event := await super().next():
                self.queue.put_nowait(event)
        except Exception as error:
            self.queue.put_nowait(error)
        else:
            self.has_ended = True
            self.queue.put_nowait(None)


@mutant("queued-events-dropped", rules.ENDS_WHEN_CLOSED, _SCENARIO, "DS ae189aec")
class QueuedEventsDropped(Source):
    """The reader ends when its connection has, though events still wait in its queue."""

    async def listen(self, events: Events, offset: str, cursor: str | None) -> Batch:
        if not isinstance(events, _ReadAhead):
            events = self._events = _ReadAhead(events.response)
        if events.has_ended and events.queue.qsize() > 1:
            return Batch([], offset, cursor, caught_up=True, closed=True)
        return await super().listen(events, offset, cursor)

    async def aclose(self) -> None:
        if isinstance(self._events, _ReadAhead):
            self._events.task.cancel()
        await super().aclose()


@mutant("encoding-of-first-answer", rules.DECODES_BASE64, _SCENARIO, "DS 1cd52b88")
class EncodingOfFirstAnswer(Source):
    """The encoding of events is looked for in the first answer, which is that of the catch-up."""

    _first_headers: dict[str, str] | None = None

    def batch(self, headers: dict[str, str], body: bytes) -> Batch:
        self._first_headers = self._first_headers or headers
        return super().batch(headers, body)

    def payload(self, headers: dict[str, str], data: bytes) -> bytes:
        return super().payload(self._first_headers or headers, data)

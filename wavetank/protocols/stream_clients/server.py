"""The stream server against which a client library is tested.

It answers with each step's quirks: ways to differ from our own server and still keep the protocol.
It shares no logic with that server.
"""

import asyncio
from collections.abc import AsyncGenerator
from urllib.parse import parse_qsl

from wavetank.protocols.stream_clients.framing import Framing
from wavetank.protocols.stream_clients.stream import Stream
from wavetank.protocols.stream_clients.troubles import answer_in_trouble
from wavetank_impl.asgi import Application, Headers, Refusal, Request, Response

_SLOW_SECONDS = 0.012  # longer than a round trip
_TUPLE = ("producer-id", "producer-epoch", "producer-seq")


class QuirkyServer(Application):
    max_body_bytes = 2**24

    def __init__(self) -> None:
        self.common_headers = {"cache-control": "no-store"}
        self.streams: dict[str, Stream] = {}  # by path

    async def handle(self, request: Request) -> Response:
        if (stream := self.streams.get(request.path)) is None:
            return Response(404)
        stream.requests += 1
        is_slow = "uneven" in stream.script.quirks and stream.requests % 2
        stream.catch_up()
        if answer := await answer_in_trouble(stream, request):
            return answer
        if is_slow:
            await asyncio.sleep(_SLOW_SECONDS)
        exchange = _Exchange(stream, request)
        if request.method == "PUT":
            return exchange.create()
        if not stream.exists:
            return Response(404)
        if request.method == "DELETE":
            stream.exists = False
            return Response(204)
        if request.method == "HEAD":
            return Response(200, exchange.metadata())
        return exchange.append() if request.method == "POST" else await exchange.read()


class _Exchange:
    def __init__(self, stream: Stream, request: Request) -> None:
        self._stream, self._request = stream, request
        self._quirks = quirks = stream.script.quirks
        self._framing = Framing(stream.script.kind, quirks)
        self._query = dict(parse_qsl(request.query, keep_blank_values=True))
        self._media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        self._closes = request.headers.get("stream-closed", "").lower() == "true"

    def create(self) -> Response:
        stream, ttl = self._stream, self._request.headers.get("stream-ttl")
        asked = self._media_type or "application/octet-stream", ttl, self._closes
        if stream.exists:
            is_same = asked == (stream.content_type, stream.ttl, stream.closed)
            return Response(200, self.metadata()) if is_same else Response(409)
        stream.items = self._items()
        stream.exists, (stream.content_type, stream.ttl, stream.closed) = True, asked
        return Response(201, self.metadata())

    def metadata(self) -> Headers:
        headers = self._typed(self._stream.content_type) | self._place(len(self._stream.items))
        return headers | ({"stream-ttl": self._stream.ttl} if self._stream.ttl else {})

    def append(self) -> Response:
        stream, request = self._stream, self._request
        producer, items = self._producer(), self._items()
        if not items and (request.body or not self._closes):
            raise Refusal(400, "there is nothing to append")
        if stream.closed:
            if producer and producer == stream.closer:
                return self._acknowledged(204, producer)
            is_repeat = not items and not producer
            return Response(204 if is_repeat else 409, self._place(len(stream.items)))
        if items and self._media_type != stream.content_type:
            return Response(409)
        if producer:
            answer = self._out_of_turn(producer)
            if answer:
                return answer
        if (stream_seq := request.headers.get("stream-seq")) is not None:
            if stream_seq <= stream.stream_seq:
                return Response(409)
            stream.stream_seq = stream_seq
        stream.items += items
        stream.closed, stream.closer = self._closes, producer
        if producer is None:
            return Response(204, self._place(len(stream.items)))
        stream.producers[producer[0]] = producer[1:]
        return self._acknowledged(200 if items or "close-is-200" in self._quirks else 204, producer)

    async def read(self) -> Response:
        stream, live = self._stream, self._query.get("live")
        offset = self._query.get("offset", None if live else "-1")
        start = ({"-1": 0, "now": len(stream.items)} | stream.positions).get(offset or "")
        if start is None or live not in (None, "sse", "long-poll"):
            raise Refusal(400, "no such offset or mode")
        if offset == "now":
            stream.nows.append(start)
        until = stream.now() + stream.script.patience_ms / 1000
        if live == "sse":
            headers = self._typed("text/event-stream") | {"cache-control": "no-cache"}
            if stream.script.kind == "bytes":
                headers["stream-sse-data-encoding"] = "base64"
            return Response(200, headers, self._events(start, until))
        if live:
            await self._wait(start, until)
        return self._page(start, bool(live))

    def _page(self, start: int, is_live: bool) -> Response:
        stream, end = self._stream, self._stream.page_end(start)
        headers, is_last = self._place(end), self._is_last(end)
        if end == len(stream.items):
            headers["stream-up-to-date"] = "true"
        if (is_live and not is_last) or "more-cursors" in self._quirks:
            headers["stream-cursor"] = self._cursor()
        if is_live and start == end:
            return Response(204, headers)
        if self._query.get("offset") != "now":
            headers["etag"] = f'"{start}:{end}:{len(stream.items)}:{is_last}"'
            if headers["etag"] == self._request.headers.get("if-none-match"):
                return Response(304, headers)
        body = self._framing.page(stream.items[start:end])
        return Response(200, headers | self._typed(stream.content_type), body)

    async def _events(self, start: int, until: float) -> AsyncGenerator[bytes, None]:
        stream, framing, opening = self._stream, self._framing, self._framing.opening()
        while stream.exists:
            end = stream.page_end(start)
            is_last = self._is_last(end)
            events = opening + framing.data_events(stream.items[start:end])
            if is_last and "close-apart" in self._quirks:
                events += framing.control_event(self._control(end, False))
            yield events + framing.control_event(self._control(end, is_last))
            if is_last or (end > start and "short-connections" in self._quirks):
                return
            opening, start = b"", end
            if not await self._wait(start, until):
                return

    def _control(self, position: int, is_last: bool) -> dict[str, object]:
        control: dict[str, object] = {"streamNextOffset": self._stream.offset(position)}
        if not is_last or "more-cursors" in self._quirks:
            control["streamCursor"] = self._cursor()
        if position == len(self._stream.items) and not (is_last and "close-apart" in self._quirks):
            control["upToDate"] = True
        if is_last or "false-flags" in self._quirks:
            control["streamClosed"] = is_last
        return control

    async def _wait(self, position: int, until: float) -> bool:
        """Whether there is anything to tell."""
        stream = self._stream
        if position == len(stream.items) and not stream.closed:
            await asyncio.sleep(min(until, stream.next_change) - stream.now())
            stream.catch_up()
        return position < len(stream.items) or stream.closed

    def _out_of_turn(self, producer: tuple[str, int, int]) -> Response | None:
        name, epoch, seq = producer
        last_epoch, last_seq = self._stream.producers.get(name, (epoch, -1))
        if epoch < last_epoch:
            return Response(403, {"producer-epoch": str(last_epoch)})
        if epoch > last_epoch:
            return Response(400) if seq else None
        if seq <= last_seq:
            answer = self._acknowledged(204, (name, epoch, last_seq))
            if "terse-duplicates" in self._quirks:
                del answer.headers["stream-next-offset"]
            return answer
        if seq > last_seq + 1:
            gap = {"producer-expected-seq": str(last_seq + 1), "producer-received-seq": str(seq)}
            return Response(409, gap)
        return None

    def _acknowledged(self, status: int, producer: tuple[str, int, int]) -> Response:
        headers = {"producer-epoch": str(producer[1]), "producer-seq": str(producer[2])}
        return Response(status, headers | self._place(len(self._stream.items)))

    def _producer(self) -> tuple[str, int, int] | None:
        if not any(header in self._request.headers for header in _TUPLE):
            return None
        name, epoch, seq = (self._request.headers.get(header, "") for header in _TUPLE)
        if not (name and epoch.isdecimal() and seq.isdecimal()):
            raise Refusal(400, "the producer's headers are malformed")
        return name, int(epoch), int(seq)

    def _items(self) -> list[bytes]:
        try:
            return self._stream.items_in(self._request.body)
        except ValueError:
            raise Refusal(400, "the body is not JSON") from None

    def _place(self, position: int) -> Headers:
        headers = {"stream-next-offset": self._stream.offset(position)}
        if self._is_last(position):
            headers["stream-closed"] = "TRUE" if "capitals" in self._quirks else "true"
        elif "false-flags" in self._quirks and not self._stream.closed:
            headers["stream-closed"] = "false"
        if "extras" in self._quirks:
            headers |= {"stream-x-closed": "true", "vary": "accept"}
        return headers

    def _typed(self, media_type: str) -> Headers:
        has_charset = "charset" in self._quirks and media_type != "application/octet-stream"
        return {"content-type": f"{media_type}; charset=utf-8" if has_charset else media_type}

    def _is_last(self, position: int) -> bool:
        return self._stream.closed and position == len(self._stream.items)

    def _cursor(self) -> str:
        sent = self._query.get("cursor", "")
        return str(max(1_000 + self._stream.requests, int(sent) + 1 if sent.isdecimal() else 0))

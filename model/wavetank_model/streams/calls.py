"""An HTTP exchange, read in the terms of Durable Streams.

The checks ask a `Call` whether it appended or says closed, instead of each parsing the headers.
"""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from wavetank_model.streams.events import Event, parse_events
from wavetank_model.streams.history import Exchange

START, NOW = "-1", "now"
JSON = "application/json"

_PARAMETERS = {name: re.compile(rf"(?:^|&){name}=([^&]*)") for name in ("offset", "live", "cursor")}
_LIFETIME = re.compile(r"(?:max-age|s-maxage|stale-while-revalidate)=0*[1-9]")


class Producer(NamedTuple):
    id: str
    epoch: int
    seq: int

    def __str__(self) -> str:
        return f"({self.id}, epoch {self.epoch}, seq {self.seq})"


class Call:
    """`status` is None if the outcome is unknown, which a 5xx leaves it too."""

    __slots__ = (
        *("body", "cached", "closes", "end", "exchange", "headers", "media", "method", "name"),
        *("_events", "_spans", "appended", "asked_offset", "live", "source", "succeeded"),
        *("offset", "path", "producer", "reply_headers", "says_closed", "start", "status"),
    )

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.name, self.method, self.path = exchange.name, exchange.method, exchange.path
        self.headers = headers = exchange.headers
        self.reply_headers = reply = exchange.reply_headers
        self.body = exchange.body
        is_known = exchange.status and exchange.status < 500 and exchange.status != 408
        self.status = exchange.status if is_known else None
        age = _age(reply) if "age" in reply and self.method == "GET" else 0
        self.cached = age > 0
        self.start = exchange.start - age
        self.live = self.parameter("live") if "live=" in exchange.query else None
        self.end = exchange.end if self.status else math.inf
        self.media = media_type(headers.get("content-type", ""))
        self.closes = is_true(headers, "stream-closed")
        self.producer = _producer(headers) if "producer-id" in headers else None
        self.offset = reply.get("stream-next-offset")
        self.says_closed = is_true(reply, "stream-closed")
        is_done = self.status == 201 or (self.method == "POST" and self.status in (200, 204))
        if self.closes and is_done and not self.says_closed:
            self.closes = False  # `form` reports it, and it should break no other rule
        self.source = headers.get("stream-forked-from")
        asked = self.parameter("offset") if exchange.query else None
        self.asked_offset = START if asked is None else asked
        status = self.status
        self.succeeded = status is not None and (200 <= status < 300 or status == 304)
        # Whether the answer says that this very request wrote its body.
        is_fresh = status == 200 or (status == 204 and not self.producer)
        self.appended = is_fresh and self.method == "POST" and bool(self.body)
        self._events: list[Event] | None = None
        self._spans: list[Span] | None = None

    @property
    def shows_state(self) -> bool:
        """Whether the answer says more of a stream than that it exists."""
        if self.method in ("DELETE", "OPTIONS"):
            return False
        return self.succeeded or self.status == 409 or self.is_fenced

    @property
    def is_fenced(self) -> bool:
        return self.status == 403 and "producer-epoch" in self.reply_headers

    @property
    def events(self) -> list[Event]:
        if self._events is None:
            is_stream = self.live == "sse" and self.status == 200
            self._events = list(parse_events(self.exchange.reply)) if is_stream else []
        return self._events

    @property
    def spans(self) -> list["Span"]:
        """What a read gave. The last may be cut."""
        if self._spans is None:
            self._spans = []
            if self.live == "sse":
                self._spans += _event_spans(self)
            elif self.method == "GET" and self.status in (200, 204) and self.offset:
                self._spans.append(_page_span(self))
        return self._spans

    @property
    def answer(self) -> str:
        """The answer as the text of a violation names it, such as `404 to read r1`."""
        return f"{self.exchange.status or 'no answer'} to {self.name}"

    def parameter(self, name: str) -> str | None:
        return _parameter(self.exchange.query, name)

    def __str__(self) -> str:
        return f"{self.name} ({self.status or 'no answer'})"


class Span(NamedTuple):
    """What a read gave between two offsets."""

    call: Call
    after: str
    until: str
    parts: list[bytes]  # on a JSON stream, each is an array
    end: float
    at_tail: bool = False
    closed: bool = False
    says_up_to_date: bool = False
    as_text: bool = False  # an event stream of text turns CR and CRLF into LF
    is_cut: bool = False  # `parts` stop short of `until`, which is empty if it never came


def spans(call: Call) -> Iterator[Span]:
    """The whole pages and events of a read."""
    return (span for span in call.spans if not span.is_cut)


def is_cacheable(headers: dict[str, str]) -> bool:
    """Whether a cache is told that it may give this answer again without asking."""
    control = headers.get("cache-control", "").lower()
    is_barred = "no-store" in control or "no-cache" in control
    return not is_barred and _LIFETIME.search(control) is not None


@lru_cache(maxsize=64)
def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def is_true(headers: dict[str, str], name: str) -> bool:
    return name in headers and headers[name].lower() == "true"


def number(headers: dict[str, str], name: str) -> int | None:
    text = headers.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 30 else None


@lru_cache(maxsize=1024)
def _parameter(query: str, name: str) -> str | None:
    match = _PARAMETERS[name].search(query)
    return unquote(match[1]) if match else None


def _producer(headers: dict[str, str]) -> Producer | None:
    epoch, seq = number(headers, "producer-epoch"), number(headers, "producer-seq")
    return None if epoch is None or seq is None else Producer(headers["producer-id"], epoch, seq)


def _arrival(exchange: Exchange, position: int) -> float:
    """When an event stream had so many bytes."""
    count = bisect_left(exchange.arrivals, position, key=lambda each: each[1])
    return exchange.arrivals[count][0] if count < len(exchange.arrivals) else math.inf


def _event_spans(call: Call) -> Iterator[Span]:
    """`upToDate` is not held against a server: the protocol says only when it must be there."""
    in_base64 = call.reply_headers.get("stream-sse-data-encoding") == "base64"
    after, parts = call.asked_offset, list[bytes]()
    for event in call.events:
        if event.kind == b"data":
            decoded = event.from_base64() if in_base64 else None
            parts.append(event.data if decoded is None else decoded)
            continue
        control = event.control
        if "streamNextOffset" not in control:
            continue  # `form` reports it, and its data goes with the next one
        until, closed = str(control["streamNextOffset"]), control.get("streamClosed") is True
        fresh = closed or control.get("upToDate") is True
        end = _arrival(call.exchange, event.end)
        yield Span(call, after, until, parts, end, closed, closed, fresh, not in_base64)
        after, parts = until, []
    if parts:
        end = _arrival(call.exchange, call.events[-1].end)
        yield Span(call, after, "", parts, end, as_text=not in_base64, is_cut=True)


def _page_span(call: Call) -> Span:
    exchange = call.exchange
    assert call.offset
    fresh = call.says_closed or is_true(call.reply_headers, "stream-up-to-date")
    parts = [exchange.reply] if call.status == 200 else []
    is_cut = call.status == 200 and not exchange.complete
    return Span(
        call,
        call.asked_offset,
        call.offset,
        parts,
        call.end,
        fresh,
        call.says_closed,
        fresh,
        is_cut=is_cut,
    )


def _age(reply: dict[str, str]) -> float:
    """How much older than its request an answer may be. `Age` counts whole seconds."""
    age = number(reply, "age")
    if age is None or "no-store" in reply.get("cache-control", ""):
        return 0
    # Many proxies put `Age: 0` on what they have just fetched.
    return age + 1 if age or is_cacheable(reply) else 0

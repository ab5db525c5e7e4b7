"""An HTTP exchange in the protocol's terms."""

import base64
import binascii
import json
import math
import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

from wavetank_model.streams.history import Exchange

START, NOW = "-1", "now"

_EVENT_END = re.compile(rb"(?:\r\n|\r(?!\n)|\n){2}")
_LINE_BREAK = re.compile(rb"\r\n|\r|\n")
_QUERY_OFFSET = re.compile(r"(?:^|&)offset=([^&]*)")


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
        # A cached answer shows some earlier state, however old.
        self.cached = "age" in reply and self.method == "GET"
        self.start = -math.inf if self.cached else exchange.start
        self.end = exchange.end if self.status else math.inf
        self.media = media_type(headers.get("content-type", ""))
        self.closes = is_true(headers, "stream-closed")
        self.producer = _producer(headers) if "producer-id" in headers else None
        self.offset = reply.get("stream-next-offset")
        self.says_closed = is_true(reply, "stream-closed")
        if self.closes and self.status in (200, 201, 204) and not self.says_closed:
            self.closes = False  # `form` reports it, and it should break no other rule

    @property
    def succeeded(self) -> bool:
        return self.status is not None and (200 <= self.status < 300 or self.status == 304)

    @property
    def appended(self) -> bool:
        """Whether the answer says that this very request wrote its body."""
        fresh = self.status == 200 or (self.status == 204 and not self.producer)
        return fresh and self.method == "POST" and bool(self.body)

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
    def source(self) -> str | None:
        return self.headers.get("stream-forked-from")

    @property
    def asked_offset(self) -> str:
        match = _QUERY_OFFSET.search(self.exchange.query)
        return unquote(match[1]) if match else START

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
    closed: bool | None = None
    says_up_to_date: bool = False
    as_text: bool = False  # an event stream of text turns CR and CRLF into LF


def spans(call: Call) -> Iterator[Span]:
    exchange, reply = call.exchange, call.reply_headers
    if call.status == 200 and "live=sse" in exchange.query:
        yield from _event_spans(call)
    elif call.status in (200, 204) and exchange.complete and call.offset:
        at_tail = call.says_closed or is_true(reply, "stream-up-to-date")
        parts = [exchange.reply] if exchange.reply else []
        closed = call.says_closed if at_tail else None
        yield Span(call, call.asked_offset, call.offset, parts, call.end, at_tail, closed, at_tail)


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def is_true(headers: dict[str, str], name: str) -> bool:
    return name in headers and headers[name].lower() == "true"


def number(headers: dict[str, str], name: str) -> int | None:
    text = headers.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 30 else None


def _producer(headers: dict[str, str]) -> Producer | None:
    epoch, seq = number(headers, "producer-epoch"), number(headers, "producer-seq")
    return None if epoch is None or seq is None else Producer(headers["producer-id"], epoch, seq)


def _event_spans(call: Call) -> Iterator[Span]:
    """`upToDate` is not held against a server: the protocol says only when it must be there."""
    exchange = call.exchange
    in_base64 = call.reply_headers.get("stream-sse-data-encoding") == "base64"
    after, parts, position = call.asked_offset, list[bytes](), 0
    for match in _EVENT_END.finditer(exchange.reply):
        lines = _LINE_BREAK.split(exchange.reply[position : match.start()])
        fields, position = [line.partition(b":") for line in lines], match.end()
        kinds = [value.strip() for name, _, value in fields if name == b"event"]
        data = b"\n".join(value.removeprefix(b" ") for name, _, value in fields if name == b"data")
        if kinds == [b"data"]:
            parts.append(_from_base64(data) if in_base64 else data)
        elif kinds == [b"control"]:
            try:
                control = json.loads(data)
                until, closed = str(control["streamNextOffset"]), bool(control.get("streamClosed"))
            except (ValueError, KeyError, TypeError, RecursionError):
                return
            arrival = bisect_left(exchange.arrivals, position, key=lambda each: each[1])
            end = exchange.arrivals[arrival][0] if arrival < len(exchange.arrivals) else math.inf
            fresh = bool(closed or control.get("upToDate"))
            yield Span(call, after, until, parts, end, closed, closed or None, fresh, not in_base64)
            after, parts = until, []


def _from_base64(data: bytes) -> bytes:
    try:
        return base64.b64decode(data)
    except binascii.Error:
        return data

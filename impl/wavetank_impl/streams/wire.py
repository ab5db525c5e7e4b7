"""Reading and writing the values in the headers and the query of Durable Streams."""

import random
import re
import time
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import unquote, unquote_plus

from wavetank_impl.asgi import Headers, Refusal
from wavetank_impl.streams.records import Expiry, Producer

MAX_INTEGER = 2**53 - 1

_INTEGER = re.compile(r"0|[1-9][0-9]{0,15}")
_OFFSET = re.compile(r"0{16}_([0-9]{16})")
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII)
_CURSOR_EPOCH = datetime(2024, 10, 9, tzinfo=UTC).timestamp()
_CURSOR_SECONDS = 20


class Query(NamedTuple):
    offset: str
    live: str | None
    cursor: str


class ForkRequest(NamedTuple):
    path: str
    position: int | None  # None is the source's tail
    sub_offset: int


def offset(position: int) -> str:
    """The conformance suite forks at the zero offset in this very spelling."""
    return f"0000000000000000_{position:016d}"


def position(text: str) -> int:
    if text == "-1":
        return 0
    if match := _OFFSET.fullmatch(text):
        return int(match[1])
    raise Refusal(400, "the offset is not one that this server gave")


def query(text: str) -> Query:
    values: dict[str, str] = {}
    for parameter in text.split("&"):
        name, _, value = parameter.partition("=")
        if "%" in parameter or "+" in parameter:
            name, value = unquote_plus(name), unquote_plus(value)
        if name == "offset" and name in values:
            raise Refusal(400, "there is more than one offset")
        values[name] = value
    live = values.get("live")
    if live not in (None, "long-poll", "sse"):
        raise Refusal(400, "live is long-poll or sse")
    if live and "offset" not in values:
        raise Refusal(400, "a live read needs an offset")
    return Query(values.get("offset", "-1"), live, values.get("cursor", ""))


def next_cursor(echoed: str) -> str:
    """Returns the cursor for the answer to a live read.

    It is always past the client's, or a cache could answer the same poll for ever.
    """
    current = int(time.time() - _CURSOR_EPOCH) // _CURSOR_SECONDS
    if _INTEGER.fullmatch(echoed) and int(echoed) >= current:
        return str(int(echoed) + random.randint(1, 3_600 // _CURSOR_SECONDS))
    return str(current)


def closes(headers: Headers) -> bool:
    return headers.get("stream-closed", "").lower() == "true"


def producer(headers: Headers) -> Producer | None:
    if not ("producer-id" in headers or "producer-epoch" in headers or "producer-seq" in headers):
        return None
    if not (
        headers.get("producer-id") and "producer-epoch" in headers and "producer-seq" in headers
    ):
        raise Refusal(400, "Producer-Id, Producer-Epoch and Producer-Seq go together")
    epoch, seq = _integer(headers, "producer-epoch"), _integer(headers, "producer-seq")
    return Producer(headers["producer-id"], epoch, seq)


def expiry(headers: Headers) -> Expiry:
    if "stream-expires-at" not in headers:
        return Expiry(_integer(headers, "stream-ttl") if "stream-ttl" in headers else None)
    if "stream-ttl" in headers:
        raise Refusal(400, "Stream-TTL and Stream-Expires-At exclude each other")
    text = headers["stream-expires-at"].upper()
    try:
        if _TIMESTAMP.fullmatch(text):
            return Expiry(deadline=datetime.fromisoformat(text).astimezone(UTC).timestamp())
    except (ValueError, OverflowError):
        pass
    raise Refusal(400, "Stream-Expires-At is an RFC 3339 time, such as 2030-01-31T12:00:00Z")


def expiry_headers(expiry: Expiry) -> Headers:
    if expiry.deadline is not None:
        # The last microseconds of the year 9999 round up, as a float, into a year that has no name.
        moment = datetime.fromtimestamp(min(expiry.deadline, 253_402_300_799.999), UTC)
        return {"stream-expires-at": moment.isoformat(timespec="milliseconds")[:-6] + "Z"}
    return {} if expiry.ttl is None else {"stream-ttl": str(expiry.ttl)}


def fork(headers: Headers) -> ForkRequest | None:
    at, has_sub_offset = headers.get("stream-fork-offset"), "stream-fork-sub-offset" in headers
    if "stream-forked-from" not in headers:
        if at is not None or has_sub_offset:
            raise Refusal(400, "a fork offset needs Stream-Forked-From")
        return None
    return ForkRequest(
        unquote(headers["stream-forked-from"].encode("latin-1")),
        None if at is None else position(at),
        _integer(headers, "stream-fork-sub-offset") if has_sub_offset else 0,
    )


def _integer(headers: Headers, name: str) -> int:
    text = headers[name]
    if _INTEGER.fullmatch(text) and int(text) <= MAX_INTEGER:
        return int(text)
    raise Refusal(400, f"{name.title()} is a plain decimal integer from 0 to {MAX_INTEGER}")

"""What is wrong with a request in itself, whatever stream it meets."""

import re
from datetime import datetime
from typing import NamedTuple

from wavetank_model.streams import rules
from wavetank_model.streams.calls import Call
from wavetank_model.verdict import Rule, quote

MOST_INTEGER = 2**53 - 1
FORBIDDEN_IN_OFFSET = re.compile(r"[,&=?/]")

_TUPLE = ("producer-id", "producer-epoch", "producer-seq")
_PLAIN_INTEGER = re.compile(r"0|[1-9][0-9]*")
# Only a TTL is spelled out so strictly. Elsewhere a server may take a plus or a leading zero.
_INTEGER = re.compile(r"\+?[0-9]+")
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)", re.ASCII | re.I)
_NO_LIMIT_BELOW_BYTES, _NO_LIMIT_BELOW_BRACKETS = 1_024, 32


class Flaw(NamedTuple):
    rule: Rule
    what: str  # completes "The request has …"


def flaw_of(call: Call) -> Flaw | None:
    """Why a request must be refused with 400, if it must."""
    if call.method == "POST":
        return _flaw_of_post(call)
    if call.method == "PUT":
        return _flaw_of_put(call)
    if call.method != "GET":
        return None
    offset = call.parameter("offset")
    if offset is None and call.live in ("long-poll", "sse"):
        return Flaw(rules.LIVE_NEEDS_OFFSET, f"live={call.live} and no offset")
    if offset and FORBIDDEN_IN_OFFSET.search(offset):
        return Flaw(rules.OFFSET_FORM_ASKED, f"the offset {quote(offset)}")
    return None


def is_ordinary(call: Call) -> bool:
    """Whether a write is within any server's limits, and in no spelling that one may refuse."""
    headers, body = call.headers, call.body
    if len(body) > _NO_LIMIT_BELOW_BYTES or body.startswith(b"\xef\xbb\xbf"):
        return False
    if body.count(b"[") + body.count(b"{") >= _NO_LIMIT_BELOW_BRACKETS:
        return False
    if headers.get("stream-closed", "true").lower() != "true":  # 4.1: an error only SHOULD NOT come
        return False
    if "content-type" in headers and "/" not in call.media and body:
        return False
    if headers.get("stream-seq") == "":
        return False
    numbers = ("producer-epoch", "producer-seq", "stream-fork-sub-offset")
    return all(_PLAIN_INTEGER.fullmatch(headers[name]) for name in numbers if name in headers)


def is_plain_read(call: Call) -> bool:
    """Whether a GET can be refused for nothing but where its offset lies."""
    names = [each.partition("=")[0] for each in call.exchange.query.split("&")]
    is_plain = sorted(names) in (["offset"], ["live", "offset"])
    return is_plain and call.live in (None, "long-poll", "sse") and not flaw_of(call)


def is_sound_fork(put: Call) -> bool:
    """Whether a PUT can be refused with 400 or 404 for nothing but its source and its cut."""
    if not put.source or flaw_of(put) or not is_ordinary(put):
        return False
    return "stream-expires-at" not in put.headers and len(put.headers.get("stream-ttl", "")) < 8


def _flaw_of_post(call: Call) -> Flaw | None:
    headers = call.headers
    if not call.body and headers.get("stream-closed", "").lower() != "true":
        if "stream-closed" in headers:
            return Flaw(rules.ONLY_TRUE_CLOSES, f"no body and {_shown(call, 'stream-closed')}")
        return Flaw(rules.APPEND_NEEDS_BODY, "no body and no close")
    if call.body and "content-type" not in headers:
        return Flaw(rules.APPEND_NEEDS_TYPE, "a body and no Content-Type")
    if headers.keys().isdisjoint(_TUPLE):
        return None
    absent = [name for name in _TUPLE if name not in headers]
    if absent:
        return Flaw(rules.TUPLE_IS_WHOLE, f"a tuple with no {absent[0].title()}")
    if not headers["producer-id"]:
        return Flaw(rules.TUPLE_IS_WHOLE, "an empty Producer-Id")
    for name in "producer-epoch", "producer-seq":
        if not _is_whole_number(headers[name]) or float(headers[name]) > MOST_INTEGER:
            return Flaw(rules.TUPLE_NUMBERS, _shown(call, name))
    return None


def _flaw_of_put(call: Call) -> Flaw | None:
    headers = call.headers
    if "stream-ttl" in headers and not _PLAIN_INTEGER.fullmatch(headers["stream-ttl"]):
        return Flaw(rules.TTL_FORM, _shown(call, "stream-ttl"))
    if "stream-expires-at" in headers and not _is_time(headers["stream-expires-at"]):
        return Flaw(rules.DEADLINE_FORM, _shown(call, "stream-expires-at"))
    if call.source and FORBIDDEN_IN_OFFSET.search(headers.get("stream-fork-offset", "")):
        return Flaw(rules.FORK_OFFSET_FORM, _shown(call, "stream-fork-offset"))
    if not call.source and "stream-fork-sub-offset" in headers:
        return Flaw(rules.SUB_OFFSET_NEEDS_SOURCE, "a sub-offset and no Stream-Forked-From")
    if call.source and not _is_whole_number(headers.get("stream-fork-sub-offset", "0")):
        return Flaw(rules.SUB_OFFSET_FORM, _shown(call, "stream-fork-sub-offset"))
    return None


def _is_whole_number(text: str) -> bool:
    return _INTEGER.fullmatch(text) is not None


def _is_time(text: str) -> bool:
    if not _TIME.fullmatch(text):
        return False
    try:
        datetime.fromisoformat(f"{text[:10]}T{text[11:16]}")  # a second may be a leap second
    except ValueError:
        return False
    return True


def _shown(call: Call, name: str) -> str:
    return f"{name.title().replace('Ttl', 'TTL')}: {quote(call.headers[name])}"

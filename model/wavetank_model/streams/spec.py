"""What a live stream may answer to a write: sections 5.1 to 5.3, with every reading they allow."""

from collections.abc import Collection
from datetime import datetime
from typing import Literal, NamedTuple

from wavetank_model.streams.calls import Call, Producer, number

# `repeat` is a 204 that changes nothing.
Verdict = Literal["appended", "repeat", "closed", "fenced", "gap", "conflict", "invalid"]

# With each verdict, the number that its answer states, if the protocol fixes one.
Permitted = dict[Verdict, int | None]


class State(NamedTuple):
    """As much of a stream as bears on one POST."""

    media: str
    closed: bool
    closers: Collection[Producer | None]  # the tuples that may have closed it
    last: Producer | None  # the last tuple that the same producer wrote
    stream_seq: str | None  # the highest of any writer
    own_stream_seq: str | None


def permitted(state: State, call: Call, is_valid: bool) -> Permitted:
    """The protocol only recommends an order among refusals, so any that applies is permitted."""
    answers = _by_producer(state.last, call.producer) if call.producer else {}
    if state.closed:
        answers["closed"] = None
        if not call.body or (call.producer and call.producer in state.closers):
            answers["repeat"] = None
    if call.body and call.media != state.media:
        answers["conflict"] = answers["invalid"] = None
    if not is_valid:
        answers["invalid"] = None
    stream_seq = call.headers.get("stream-seq")
    if _is_stale(stream_seq, state.own_stream_seq):
        answers["conflict"] = None
    if not answers and call.body:
        answers["appended"] = None
    if _is_stale(stream_seq, state.stream_seq):  # its scope may be the writer, or the stream
        answers["conflict"] = None
    if call.producer and call.producer.seq and state.last is None:  # which is unspecified
        answers["gap"] = answers["conflict"] = answers["invalid"] = None
    return answers


def answered(call: Call) -> tuple[Verdict, int | None] | None:
    """None for an answer that says nothing of the stream, such as 429, or 400 for a limit."""
    reply = call.reply_headers
    if call.appended:
        return "appended", None
    if call.succeeded:
        return "repeat", None if call.says_closed else number(reply, "producer-seq")
    if call.is_fenced:
        return "fenced", number(reply, "producer-epoch")
    if call.status == 400 and is_ordinary(call) and (call.body or call.closes):
        return "invalid", None
    if call.status != 409:
        return None
    if call.says_closed:
        return "closed", None
    if "producer-expected-seq" in reply:
        return "gap", number(reply, "producer-expected-seq")
    return "conflict", None


def is_ordinary(call: Call) -> bool:
    """Whether no limit of a server, and no malformed header, can be why it was refused."""
    has_tuple = any(name.startswith("producer-") for name in call.headers)
    is_plain = call.producer and call.producer.id and max(call.producer[1:]) < 2**31
    is_small = len(call.body) <= 1_024 and call.body.count(b"[") + call.body.count(b"{") < 32
    return is_small and bool(call.media) and bool(is_plain or not has_tuple)


def is_same_stream(created: Call, put: Call) -> bool:
    """Whether a PUT may be answered 200, closure apart. What it leaves out may be inherited."""
    if put.source != created.source:
        return False
    if put.media and created.media and put.media != created.media:
        return False
    if _sub_offset(put) != _sub_offset(created):
        return False
    cuts = {call.headers.get("stream-fork-offset") for call in (created, put)}
    if len(cuts - {None, "-1"}) > 1:
        return False
    expiries = {expiry(created), expiry(put)}
    return len(expiries - {(None, None)} if put.source else expiries) <= 1


def expiry(put: Call) -> tuple[int | None, float | None]:
    """The TTL, and the deadline in Unix time."""
    try:
        deadline = datetime.fromisoformat(put.headers["stream-expires-at"].upper()).timestamp()
    except (KeyError, ValueError, OverflowError):
        deadline = None
    return number(put.headers, "stream-ttl"), deadline


def _by_producer(last: Producer | None, sent: Producer) -> Permitted:
    if last is None:
        return {}
    if sent.epoch < last.epoch:
        return {"fenced": last.epoch}
    if sent.epoch > last.epoch:
        return {"invalid": None} if sent.seq else {}
    if sent.seq <= last.seq:
        return {"repeat": last.seq}
    return {"gap": last.seq + 1} if sent.seq > last.seq + 1 else {}


def _is_stale(stream_seq: str | None, last: str | None) -> bool:
    return stream_seq is not None and last is not None and stream_seq <= last


def _sub_offset(put: Call) -> int:
    return number(put.headers, "stream-fork-sub-offset") or 0

"""What happened inside a run, step by step."""

import hashlib
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Literal

import msgspec

# `start` and `end` bracket a topic, an `effect` changes something, and a `read` observes it.
EventKind = Literal["start", "end", "effect", "read", "fault", "detail"]

# Lets a port tell on whose behalf it is called, without the code under test passing that along.
current_topic: ContextVar[str] = ContextVar("current_topic", default="")


class Event(msgspec.Struct, array_like=True, gc=False):
    time_us: int
    node: str
    topic: str  # the operation or invocation that this is a step of: "append m5"
    kind: EventKind
    text: str
    cause: int  # the index of the event on another node that led here, or -1


def digest(events: Sequence[Event]) -> bytes:
    return hashlib.sha256(msgspec.msgpack.encode(events)).digest()


def duration(milliseconds: int) -> str:
    return f"{milliseconds} ms" if milliseconds < 1000 else f"{milliseconds / 1000:.1f} s"

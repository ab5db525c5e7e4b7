"""What happened inside a run, event by event, and what led to each.

The story of a failure is cut from this trace. Its digest shows whether two runs did the same.
"""

import hashlib
from collections.abc import Sequence
from contextvars import ContextVar

import msgspec

from wavetank.sim.happenings import AnyHappening, EventKind

# The node of a fault that strikes a message. It is no process, and has no order of its own.
NETWORK = "network"

# Lets a port tell on whose behalf it is called, without the code under test passing that along.
current_topic: ContextVar[str] = ContextVar("current_topic", default="")


class Event(msgspec.Struct, array_like=True, gc=False):
    time_us: int
    node: str
    topic: str  # the operation or invocation that this is a step of: "append m5"
    what: AnyHappening
    cause: int  # the place in the trace of the event on another node that led here, or -1
    causes: tuple[int, ...] = ()  # all the events that it directly follows, once `link` has run
    # Only a run whose story is told has the rest; see `explaining`.
    code: str = ""  # the line of the code under test that did it
    value: str = ""  # what it wrote, in a few words
    holds: tuple[str, ...] = ()  # the names of steps in what it wrote
    seen_at: float = -1.0  # the latest stamp that was taken before the next event
    request: int = 0  # for an arrival: a checksum, which the copies of one request share

    @property
    def kind(self) -> EventKind:
        return self.what.kind

    @property
    def text(self) -> str:
        return self.what.text


class Trace:
    def __init__(self) -> None:
        self.events: list[Event] = []

    def add(self, time_us: int, node: str, topic: str, what: AnyHappening, cause: int = -1) -> int:
        """Returns the place of the new event. `cause` is the event whose message it just heard."""
        self.events.append(Event(time_us, node, topic, what, cause))
        return len(self.events) - 1


def link(events: Sequence[Event]) -> None:
    """Gives each event its `causes`. Most runs are never told, so they do not pay for this."""
    last_on_node: dict[str, int] = {}
    last_of_topic: dict[str, int] = {}
    for place, event in enumerate(events):
        causes = [event.cause] if event.cause >= 0 else []
        if event.node != NETWORK and event.node in last_on_node:
            causes.append(last_on_node[event.node])
        before = last_of_topic.get(event.topic)
        # A fault of the network stands between two events of the call that it strikes.
        if before is not None and NETWORK in (event.node, events[before].node):
            causes.append(before)
        event.causes = tuple(causes)
        last_on_node[event.node] = last_of_topic[event.topic] = place


def digest(events: Sequence[Event]) -> bytes:
    """Returns a hash of the fields that every run records. For speed, it makes no text."""
    rows = [(each.time_us, each.node, each.topic, each.what, each.cause) for each in events]
    return hashlib.sha256(msgspec.msgpack.encode(rows)).digest()


def duration(milliseconds: int) -> str:
    return f"{milliseconds} ms" if milliseconds < 1000 else f"{milliseconds / 1000:.1f} s"

"""What happened inside a run, event by event, and what led to each."""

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
    causes: tuple[int, ...]  # the places of all the events that it directly follows
    # Only a run whose story is told has the rest; see `explaining`.
    code: str = ""  # the line of the code under test that did it
    value: str = ""  # what it wrote, in a few words
    holds: tuple[str, ...] = ()  # the names of steps in what it wrote
    seen_at: float = -1.0  # the latest stamp that was taken before the next event

    @property
    def kind(self) -> EventKind:
        return self.what.kind

    @property
    def text(self) -> str:
        return self.what.text


class Trace:
    def __init__(self) -> None:
        self.events: list[Event] = []
        self._last_on_node: dict[str, int] = {}
        self._last_of_topic: dict[str, int] = {}

    def add(self, time_us: int, node: str, topic: str, what: AnyHappening, cause: int = -1) -> int:
        """Returns the place of the new event. `cause` is the event whose message it just heard."""
        events = self.events
        place = len(events)
        causes: tuple[int, ...] = () if cause < 0 else (cause,)
        if node != NETWORK and node in self._last_on_node:
            causes += (self._last_on_node[node],)
        before = self._last_of_topic.get(topic)
        # A fault of the network stands between two events of the call that it strikes.
        if before is not None and (node == NETWORK or events[before].node == NETWORK):
            causes += (before,)
        events.append(Event(time_us, node, topic, what, cause, causes))
        self._last_on_node[node] = self._last_of_topic[topic] = place
        return place


def digest(events: Sequence[Event]) -> bytes:
    rows = [(e.time_us, e.node, e.topic, e.what.kind, e.what.text, e.cause) for e in events]
    return hashlib.sha256(msgspec.msgpack.encode(rows)).digest()


def duration(milliseconds: int) -> str:
    return f"{milliseconds} ms" if milliseconds < 1000 else f"{milliseconds / 1000:.1f} s"

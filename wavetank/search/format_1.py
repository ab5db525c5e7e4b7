"""Bringing a failure file of format 1 up to the present format."""

import re
from typing import Any

import msgspec

from wavetank.sim import happenings
from wavetank.sim.happenings import AnyHappening, EventKind
from wavetank.sim.trace import Trace, link

# Time, node, topic, kind, text and cause. Format 1 stored an event as its text alone.
_Row = tuple[int, str, str, EventKind, str, int]


def migrated(table: dict[str, Any]) -> dict[str, Any]:
    trace = Trace()
    rows = msgspec.convert(table.get("events", []), list[_Row])
    for time_us, node, topic, kind, text, cause in rows:
        trace.add(time_us, node, topic, _happening(topic, kind, text), cause)
    link(trace.events)
    # The appends that a run began with were no part of its plan.
    topics = {event.topic for event in trace.events if event.node == "harness"}
    if count := sum(bool(re.fullmatch(r"append p\d+", topic)) for topic in topics):
        from wavetank.protocols.offload import prefill  # Restate's SDK is slow to import

        step = {"client": "harness", "at_ms": 0, "action": prefill.ACTION, "name": "f1"}
        table["plan"]["steps"].insert(0, step | {"details": {"messages": count}})
    return table | {"format": 2, "events": msgspec.to_builtins(trace.events)}


def _happening(topic: str, kind: EventKind, text: str) -> AnyHappening:
    """The nearest typed event to one that was stored as text."""
    if kind == "start":
        return happenings.Started()
    if kind == "end":
        action, _, name = topic.partition(" ")
        return happenings.Ended(action, name, text)
    if kind == "fault":
        return happenings.Struck(text, "", text.startswith(("crashes", "loses power")))
    if kind == "effect":
        return happenings.Changed(text)
    if kind == "read":
        return happenings.Answered(text)
    return happenings.Restarted() if text == "restarts" else happenings.Noted(text)

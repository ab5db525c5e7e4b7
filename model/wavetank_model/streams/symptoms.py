"""Explaining a call that never ends, where the real harm is data that can no longer be read."""

from collections.abc import Iterable

from wavetank_model.general import Stall
from wavetank_model.streams import rules
from wavetank_model.streams.calls import Call
from wavetank_model.streams.expiry import NEVER, expiry_in
from wavetank_model.streams.history import Exchange
from wavetank_model.streams.values import show_bytes
from wavetank_model.verdict import Contrast, Violation


def loss_behind(stall: Stall, history: Iterable[object], is_damaged: bool) -> Violation | None:
    """Returns the loss of acknowledged data that lies behind a stall, or None if none does.

    `is_damaged` says that the server does not start on what a power loss has left.
    """
    calls = [Call(each) for each in history if isinstance(each, Exchange)]
    writes = _lasting_writes(calls)
    headline = "After a power loss the server does not start, so acknowledged data cannot be read."
    if not is_damaged:
        last = next((call for call in reversed(calls) if call.name == stall.topic), None)
        if last is None or last.method != "GET" or last.exchange.status != 500:
            return None
        writes = [call for call in writes if call.path == last.path]
        headline = f"{last.path} was acknowledged, and can no longer be read."
    if not writes:
        return None
    write = writes[-1]
    what = f"{show_bytes(write.body)} in {write.path}" if write.appended else write.path
    _, got, note = stall.evidence
    contrast = Contrast(f"{what} to be readable, after {write.answer}", got, note)
    return rules.DURABLE.broken(stall.time, headline, contrast, write.name, stall.topic)


def _lasting_writes(calls: list[Call]) -> list[Call]:
    """The acknowledged creations and appends of the streams that cannot have been removed."""
    removable: set[str | None] = set()
    expiring: set[str | None] = set()
    for call in calls:
        if call.method == "DELETE":
            removable.add(call.path)
        elif expiry_in(call.headers) != NEVER or call.source in expiring:
            expiring.add(call.path)
    removable |= expiring
    acknowledged = (call for call in calls if call.status == 201 or call.appended)
    return [call for call in acknowledged if call.path not in removable]

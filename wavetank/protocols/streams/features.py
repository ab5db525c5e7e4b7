"""Fitting the steps to what a server and a client have, so that no absence is held against them.

A server may lack a feature, such as forks. The steps that use it are then left out, and what needs
it is reported as not checked, with a reason from here.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import replace

from wavetank.protocols.streams.declaration import CONTENT_FEATURES, FEATURES
from wavetank.protocols.streams.payloads import is_json, kind_of
from wavetank.protocols.streams.requests import stream_of
from wavetank.protocols.workload import Mark
from wavetank.sim.plan import Step

# Where one of these is missing, `without` leaves out the steps that use it.
WITH_STEPS = {*FEATURES, "big-numbers"}

# Why a feature counts as missing. Faults, marks and invariants name features in their `needs`.
_REASONS = {
    "big-numbers": "the client's language rounds whole numbers above 2^53, so no payload has one",
    "binary": "the server has no binary streams",
    "disk": "the server was not seen to use its disk",
    "storage": "the server was not seen to use its disk",
    "cacheable": "the server lets no shared cache keep a read",
    "catch-up": "the client has no `catch_up`",
    "close-repeat": "the server does not answer 204 to the tuple that closed a stream",
    "deadline": "the server has no Stream-Expires-At",
    "etag": "the server has no ETag",
    "fsync": "the server never calls `sync`",
    "head": "the server has no HEAD",
    "initial-content": "the server takes no initial content in a PUT",
    "json": "the server has no JSON mode",
    "now": "the server has no `offset=now`",
    "resending": "the client's writer has no `retry_pending`",
    "resuming": "the client's reader has no `offset`",
    "stream-seq": "the server has no Stream-Seq",
    "text": "the server has no text streams",
    "ttl": "the server has no Stream-TTL",
}

# By feature: the steps that are nothing without it, and the details that other steps do without.
_ACTIONS = {
    "catch-up": ("catch-up",),  # or the cases of ours would be credited to their client
    "close": ("close",),
    "delete": ("delete",),
    "fork": ("fork",),
    "head": ("head",),
    "producer": ("write", "produce"),
}
_DETAILS = {
    "binary": "wrong_type",  # which is the type of an image
    "close": "close",
    "etag": "revalidate",
    "expiry": "expiry",
    "initial-content": "content",
    "now": "now",
    "producer": "as_producer",
    "sse": "sse",
    "stream-seq": "stream_seq",
    "sub-offset": "sub_offset",
}
_LIVE_ACTIONS = ("poll", "follow")
_PAYLOAD_DETAILS = ("stream", "flavour", "count", "padding", "close")

# What a mark needs besides what it states. See limits.py.
_MORE_NEEDS = {
    "catch-up-paged": ("paging",),
    "log-compacted": ("delete", "compaction"),
    "poll-timed-out": ("poll-timeout",),
    "rate-limited": ("rate-limit",),
    "read-paged": ("paging",),
    "readers-limited": ("reader-limit",),
    "too-large": ("body-limit",),
}


def reasons(missing: Iterable[str]) -> dict[str, str]:
    return {name: _REASONS.get(name, f"the server has no {name}") for name in sorted(missing)}


def with_all_needs(marks: Mapping[str, Mark]) -> dict[str, Mark]:
    amended = {}
    for name, mark in marks.items():
        more = ("ttl",) if name.endswith("-races-expiry") else _MORE_NEEDS.get(name, ())
        amended[name] = mark._replace(needs=mark.needs + more)
    return amended


def kinds_left(missing: frozenset[str]) -> list[str]:
    return [kind for kind, feature in CONTENT_FEATURES.items() if feature not in missing]


def with_stand_ins(missing: frozenset[str], steps: list[Step]) -> list[Step]:
    """Puts a plainer step where one would be left out, so that as much is written and seen."""
    return [_stand_in(missing, step) for step in steps] if missing else steps


def without(missing: frozenset[str], steps: list[Step]) -> list[Step]:
    if not missing:
        return steps
    dropped = {action for feature in missing for action in _ACTIONS.get(feature, ())}
    if missing >= {"long-poll", "sse"}:
        dropped.update(_LIVE_ACTIONS)
    forks = {stream_of(step) for step in steps if step.action == "fork" and "fork" in missing}
    return [
        _fitted(missing, step)
        for step in steps
        if step.action not in dropped and stream_of(step) not in forks
        if missing.isdisjoint(step.details.get("uses", ()))
    ]


def _stand_in(missing: frozenset[str], step: Step) -> Step:
    if step.action in ("write", "produce") and "producer" in missing:
        details = {name: step.details[name] for name in _PAYLOAD_DETAILS if name in step.details}
        return replace(step, action="append", details=details)
    if step.action == "head" and "head" in missing:
        return replace(step, action="read")
    return step


def _fitted(missing: frozenset[str], step: Step) -> Step:
    hidden = {_DETAILS[feature] for feature in missing if feature in _DETAILS}
    details: dict[str, Any] = {k: v for k, v in step.details.items() if k not in hidden}
    if step.action in _LIVE_ACTIONS and "long-poll" in missing:
        details["sse"] = True
    if details.get("expiry") in missing:
        details["expiry"] = "ttl" if "deadline" in missing else "deadline"
    if (stream := _of_a_kind_left(missing, stream_of(step))) != stream_of(step):
        details["stream"] = stream
    if "source" in details:
        details["source"] = _of_a_kind_left(missing, details["source"])
    if "big-numbers" in missing and details.get("flavour") == "big" and is_json(stream):
        details["flavour"] = "plain"
    return replace(step, details=details)


def _of_a_kind_left(missing: frozenset[str], stream: str) -> str:
    kind = kind_of(stream)
    if CONTENT_FEATURES.get(kind) not in missing:
        return stream
    return kinds_left(missing)[0] + stream.removeprefix(kind)

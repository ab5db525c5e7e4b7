"""Restating the calls to a session as calls to plain streams, for the model of those to judge.

What the agent or a cancel may have done to a slot becomes a request whose outcome is unknown.
"""

import json
from collections.abc import Iterator

from msgspec.structs import replace

from wavetank_model.sessions.refusals import messages
from wavetank_model.sessions.route import Branch, Route, may_have_acted
from wavetank_model.streams.calls import Call
from wavetank_model.streams.history import Exchange

_JSON = {"content-type": "application/json"}


def as_streams(route: Route, branch: Branch) -> Iterator[Exchange]:
    born_at = branch.every_call[0].start - 1e-9
    own_fork = [] if is_cut_at_output(route, branch) else fork_requests(branch, route.inbox)
    inputs = [
        (kin, call)
        for kin in branch.kin
        for call in kin.to(route.inbox)
        if call.method in ("POST", "PUT") and may_have_acted(call)
    ]
    for slot in route.inbox, route.outbox:
        path = branch.slot_path(slot)
        if slot == route.inbox and own_fork:
            yield from (call.exchange for call in own_fork)
        else:
            yield Exchange(
                name="the session", start=born_at, method="PUT", path=path, headers=_JSON
            )
        yield from _plain(branch.to(slot))
        for call in branch.deletions("", route.inbox, route.outbox):
            yield _possibly(call.name, max(call.start, born_at), path, None)
        for kin, call in inputs:
            is_inherited = kin is not branch and not own_fork
            if slot == route.outbox or is_inherited:
                yield from _consequences(route, call, max(call.start, born_at), path, slot)


def fork_requests(branch: Branch, slot: str) -> list[Call]:
    return [call for call in branch.to(slot) if call.source and call.status in (201, None)]


def is_cut_at_output(route: Route, branch: Branch) -> bool:
    return bool(fork_requests(branch, route.outbox))


def _plain(calls: list[Call]) -> Iterator[Exchange]:
    for call in calls:
        if call.method == "POST" and call.status == 410:
            yield replace(call.exchange, status=None)
        elif call.status == 400 and not all(isinstance(m, str) for m in messages(call.body) or [0]):
            continue  # a slot refuses more than a stream does
        elif call.method in ("GET", "HEAD", "POST") and call.status not in (404, 410):
            yield call.exchange


def _consequences(
    route: Route, call: Call, start: float, path: str, slot: str
) -> Iterator[Exchange]:
    for item in messages(call.body) or ():
        if isinstance(item, str):
            is_output = slot == route.outbox
            name = "the agent" if is_output else call.name
            yield _possibly(name, start, path, route.transform(item) if is_output else item)
    if call.closes:
        yield _possibly(call.name, start, path, None)


def _possibly(name: str, start: float, path: str, item: str | None) -> Exchange:
    """An append of the item, or a close."""
    headers = {"stream-closed": "true"} if item is None else _JSON
    body = b"" if item is None else json.dumps(item).encode()
    return Exchange(name=name, start=start, method="POST", path=path, headers=headers, body=body)

"""Restating the calls to a session as calls to plain streams, for the model of those to judge.

What the agent or a cancel may have done to a slot becomes a request whose outcome is unknown.
"""

import json
from collections.abc import Iterator

from msgspec.structs import replace

from wavetank_model.sessions.manifest import manifest_in
from wavetank_model.sessions.refusals import is_refused_for_seq
from wavetank_model.sessions.route import EXPIRY_HEADERS, Branch, Route, may_have_acted, messages
from wavetank_model.streams.calls import Call
from wavetank_model.streams.history import Exchange

AGENT = "the agent"  # the name of the requests that stand for what it writes

_JSON = {"content-type": "application/json"}


def as_streams(route: Route, branch: Branch, inherited: list[object] | None) -> Iterator[Exchange]:
    """Yields the calls to a branch's input and output, as exchanges with two plain streams.

    With `inherited`, a fork of the input is restated as a plain stream that starts with it.
    """
    born_at = branch.every_call[0].start - 1e-9
    own_fork = input_forks(route, branch)
    inputs = [
        (kin, call)
        for kin in branch.kin
        for call in kin.to(route.inbox)
        if call.method in ("POST", "PUT") and may_have_acted(call)
    ]
    for slot in route.inbox, route.outbox:
        path = branch.slot_path(slot)
        if slot == route.inbox and own_fork:
            yield from (_creation(call, inherited) for call in own_fork)
        else:
            yield Exchange(
                name="the session", start=born_at, method="PUT", path=path, headers=_JSON
            )
        yield from _plain([call for call in branch.to(slot) if call not in own_fork])
        for call in branch.to(""):
            for entry in manifest_in(call) or ():
                if entry.name == slot and entry.offset and not entry.deleted:
                    yield _as_head(call, path, entry.offset, entry.closed)
        for call in branch.deletions("", route.inbox, route.outbox):
            yield _possibly(call.name, max(call.start, born_at), path, None)
        for kin, call in inputs:
            is_inherited = kin is not branch and not own_fork
            if slot == route.outbox or is_inherited:
                yield from _consequences(route, call, max(call.start, born_at), path, slot)


def fork_requests(branch: Branch, slot: str) -> list[Call]:
    return [call for call in branch.to(slot) if call.source and call.status in (201, None)]


def input_forks(route: Route, branch: Branch) -> list[Call]:
    """The requests that may have made this branch by a cut in the input, if none cut the output."""
    return [] if fork_requests(branch, route.outbox) else fork_requests(branch, route.inbox)


def _creation(put: Call, inherited: list[object] | None) -> Exchange:
    if inherited is None:
        return _without(put, *EXPIRY_HEADERS)
    headers = _JSON | ({"stream-closed": "true"} if put.closes else {})
    body = json.dumps([*inherited, *(messages(put.body) or ())], ensure_ascii=False).encode()
    return replace(_without(put), headers=headers, body=body)


def _plain(calls: list[Call]) -> Iterator[Exchange]:
    for call in calls:
        exchange = _without(call, "stream-seq")  # which a slot never reads
        if call.method == "POST" and call.status == 410:
            yield replace(exchange, status=None)
        elif call.status == 400 and not all(isinstance(m, str) for m in messages(call.body) or [0]):
            continue  # a slot refuses more than a stream does
        elif call.status in (404, 405, 410) or is_refused_for_seq(call):
            continue
        elif call.method in ("GET", "HEAD", "POST"):
            yield exchange
        elif call.method == "PUT" and call.succeeded and call.offset:
            yield _as_head(call, call.path, call.offset, call.says_closed)


def _as_head(call: Call, path: str, offset: str, is_closed: bool) -> Exchange:
    """Restates an answer that gives the tail of a slot as the answer to a HEAD of that slot."""
    reply = _JSON | {"stream-next-offset": offset, "cache-control": "no-store"}
    if is_closed:
        reply["stream-closed"] = "true"
    asked = replace(call.exchange, method="HEAD", path=path, query="", headers={}, body=b"")
    return replace(asked, status=200, reply_headers=reply, reply=b"")


def _without(call: Call, *names: str) -> Exchange:
    """Returns the call's exchange without the named request headers.

    Its answer loses the expiry too, which is the session's and not the slot's.
    """
    headers, reply = call.headers, call.reply_headers
    if headers.keys().isdisjoint(names) and reply.keys().isdisjoint(EXPIRY_HEADERS):
        return call.exchange  # a tally knows an operation by its identity
    headers = {name: text for name, text in headers.items() if name not in names}
    reply = {name: text for name, text in reply.items() if name not in EXPIRY_HEADERS}
    return replace(call.exchange, headers=headers, reply_headers=reply)


def _consequences(
    route: Route, call: Call, start: float, path: str, slot: str
) -> Iterator[Exchange]:
    for item in messages(call.body) or ():
        if isinstance(item, str):
            is_output = slot == route.outbox
            name = AGENT if is_output else call.name
            yield _possibly(name, start, path, route.transform(item) if is_output else item)
    if call.closes:
        yield _possibly(call.name, start, path, None)


def _possibly(name: str, start: float, path: str, item: str | None) -> Exchange:
    """An append of the item, or a close."""
    headers = {"stream-closed": "true"} if item is None else _JSON
    body = b"" if item is None else json.dumps(item).encode()
    return Exchange(name=name, start=start, method="POST", path=path, headers=headers, body=body)

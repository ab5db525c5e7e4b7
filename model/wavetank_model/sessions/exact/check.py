"""Comparing each answer of a session server with the one that `steps` says was due."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from wavetank_model.sessions.exact.requests import Target, object_in, target_of
from wavetank_model.sessions.exact.state import JSON, Session
from wavetank_model.sessions.exact.steps import Routes
from wavetank_model.sessions.route import messages
from wavetank_model.sessions.rules import REPLY_AS_LISTED, STATUS_AS_LISTED
from wavetank_model.streams.calls import Call, is_true
from wavetank_model.verdict import Contrast, Violation, quote

Fact = tuple[str, Any, Any]  # what it is, as due, and as answered


def judge(routes: Routes, call: Call, is_repeat: bool) -> Violation | None:
    """Returns a violation if the answer is not the one that was due, and moves the state on.

    If the call is a repeat, an earlier try of it may have taken effect.
    """
    refusals, success = routes.expect(call)
    if success and is_repeat and call.status not in (success.status, 413):
        success.effect()
        refusals, success = routes.expect(call)
    if success and success.may_be_too_large and call.status == 413:
        return None
    if call.status not in ([success.status] if success else refusals):
        due = [f"{status}, as {why}" for status, why in refusals.items()]
        headline = f"A {call.method} gets another status than its session calls for."
        wanted = str(success.status) if success else "; or ".join(due)
        evidence = Contrast(wanted, f"{call.status} to {call.method} {call.path}")
        return STATUS_AS_LISTED.broken(call.end, headline, evidence, call.name)
    if success:
        success.effect()
    for what, due, answered in _facts(routes, call):
        if due != answered:
            headline = f"The answer to a {call.method} is not what its session holds."
            evidence = Contrast(quote(due), quote(answered), f"that is {what}, at {call.path}")
            return REPLY_AS_LISTED.broken(call.end, headline, evidence, call.name)
    return None


def _facts(routes: Routes, call: Call) -> Iterator[Fact]:
    target, reply = target_of(call.path, routes.endpoints), call.reply_headers
    if target and call.status == 405:
        yield "Allow", sorted(target.methods), sorted(reply.get("allow", "").split(", "))
    if not (target and call.succeeded) or call.method == "DELETE":
        return
    if call.method == "PUT":
        start = reply.get("location", "").partition("://")[2].partition("/")[2]
        path = call.path if target.id else f"{call.path}/invocations/{start.rpartition('/')[2]}"
        yield "Location", path, f"/{start}"
    if not (session := routes.sessions.get(target.session_path)):
        return
    if call.method == "HEAD":
        ttl, deadline = session.policy
        yield "Stream-TTL", ttl, reply.get("stream-ttl")
        yield "Stream-Expires-At", _instant(deadline), _instant(reply.get("stream-expires-at"))
    if target.slot:
        yield from _facts_of_slot(call, target, session)
    elif call.method != "PUT":
        yield from _facts_of_session(call, target, session)


def _facts_of_slot(call: Call, target: Target, session: Session) -> Iterator[Fact]:
    name, reply = target.slot or "", call.reply_headers
    slot = session.slots[name]
    if call.method != "POST":
        yield "Content-Type", target.content_type, reply.get("content-type")
    if call.method in ("GET", "HEAD"):  # a write is answered before the agent has run
        yield "Stream-Closed", bool(slot.ending), call.says_closed
        yield "Stream-Cancelled", slot.ending == "cancelled", is_true(reply, "stream-cancelled")
    if call.method == "GET" and target.content_type == JSON:
        yield "the body", slot.items, messages(call.exchange.reply)
    elif call.method == "GET":
        yield "the body", b"".join(slot.items), call.exchange.reply
    if call.method != "PUT":
        yield from _facts_of_tail(session, name, call.offset)


def _facts_of_tail(session: Session, name: str, offset: object) -> Iterator[Fact]:
    """An offset is opaque, but stands for one place, and a place has one offset."""
    known, length = session.offsets[name], len(session.slots[name].items)
    before = [each for each, count in known.items() if count == length and each != "-1"]
    yield f"the offset of {name}", before[0] if before else str(offset), offset
    yield f"the count of items before {offset}", length, known.setdefault(str(offset), length)


def _facts_of_session(call: Call, target: Target, session: Session) -> Iterator[Fact]:
    has_ended = not any(slot.is_open for slot in session.slots.values())
    yield "Stream-Closed", has_ended, call.says_closed
    if call.method == "HEAD":
        return
    manifest = object_in(call.exchange.reply) or {}
    yield "`session`", target.id, manifest.get("session")
    yield "`closed`", has_ended, manifest.get("closed")
    entries = {each.get("name"): each for each in manifest.get("streams", ())}
    yield "the list of slots", list(session.slots), list(entries)
    for name, slot in session.slots.items():
        due = {
            "contentType": session.endpoint.slots[name].content_type,
            "closed": bool(slot.ending),
            "cancelled": slot.ending == "cancelled",
            "deleted": slot.is_deleted,
        }
        yield from ((f"`{key}` of {name}", due[key], entries[name].get(key)) for key in due)
        yield from _facts_of_tail(session, name, entries[name].get("nextOffset"))
    fork, origin = manifest.get("fork"), session.origin
    yield "whether it is a fork", origin is not None, fork is not None
    if origin and fork:
        yield "`sourcePath`", origin.source, fork.get("sourcePath")
        yield "`subOffset`", origin.sub_offset, fork.get("subOffset")
        position = session.source_offsets.get(fork.get("forkOffset"), origin.position)
        yield "the count of items before `forkOffset`", origin.position, position


def _instant(text: str | None) -> float | None:
    return None if text is None else datetime.fromisoformat(text).timestamp()

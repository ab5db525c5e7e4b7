"""The answer that each request must get, and what it then changes.

Where several refusals apply, any of them will do, since Golem states no order among them.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from wavetank_model.sessions.exact import requests
from wavetank_model.sessions.exact.requests import Refusals, Target, target_of
from wavetank_model.sessions.exact.state import (
    JSON,
    NO_EXPIRY,
    Endpoint,
    Limits,
    Origin,
    Session,
    Slot,
    copied,
)
from wavetank_model.streams.calls import Call, number


class Success(NamedTuple):
    status: int
    effect: Callable[[], None] = lambda: None
    may_be_too_large: bool = False


class Routes:
    def __init__(self, endpoints: Sequence[Endpoint], limits: Limits, epoch: float) -> None:
        self.endpoints, self._limits, self._epoch = endpoints, limits, epoch
        self.sessions: dict[str, Session] = {}
        self._expired: set[str] = set()

    def let_ttls_run_out(self) -> None:
        self._expired |= {path for path, each in self.sessions.items() if each.policy[0]}
        self.sessions = {path: each for path, each in self.sessions.items() if not each.policy[0]}

    def expect(self, call: Call) -> tuple[Refusals, Success | None]:
        """Returns the refusals that apply to a request, and its success if there are none."""
        refusals: Refusals = {}
        if len(call.body) > self._limits.body_bytes:
            refusals[413] = "its body is above the limit"
        success = self._route(call, refusals)
        return refusals, None if refusals else success

    def _route(self, call: Call, refusals: Refusals) -> Success | None:
        target = target_of(call.path, self.endpoints)
        if target is None:
            refusals[404] = "no method has this URL"
            return None
        if call.method not in target.methods:
            refusals[405] = f"the URL takes only {', '.join(sorted(target.methods))}"
            return None
        session = self.sessions.get(target.session_path)
        if call.method == "PUT":
            put = self._put_slot if target.slot else self._put_session
            return put(call, target, session, refusals)
        if call.method == "POST":
            return self._append(call, target, session, refusals)
        if session is None:
            refusals[404] = "there is no such session"
            return None
        slot = session.slots.get(target.slot or "")
        if slot and slot.is_deleted:
            refusals[410] = "the slot is deleted"
        if call.method != "DELETE":
            return Success(200)

        def delete() -> None:
            if slot:
                slot.is_deleted = True
            else:
                session.cancel()
            session.let_agent_run()

        return Success(204, delete)

    def _put_session(
        self, call: Call, target: Target, session: Session | None, refusals: Refusals
    ) -> Success:
        asked = self._new(call, target, requests.object_in(call.body), refusals)
        if session is None:
            made_id = call.reply_headers.get("location", "").rpartition("/")[2]
            path = target._replace(id=target.id or made_id).session_path
            return Success(201, lambda: self._admit(path, asked))
        if (session.arguments, session.policy) != (asked.arguments, asked.policy):
            refusals[409] = "the session has other arguments or another expiry"
        return Success(200)

    def _put_slot(
        self, call: Call, target: Target, session: Session | None, refusals: Refusals
    ) -> Success | None:
        if call.media and call.media != target.content_type:
            refusals[409] = "it has another content type than the slot"
        if session and session.slots[target.slot or ""].is_deleted:
            refusals[409] = "the slot is deleted"
        if call.source:
            return self._fork(call, target, session, refusals)
        if call.body or "stream-closed" in call.headers:
            refusals[400] = "only a fork takes content or closure in a PUT"
        if session is None and (target.fork or not target.endpoint.is_bound_by_url):
            refusals[400] = "the PUT of a slot cannot create this session"
        asked = self._new(call, target, session.arguments if session else {}, refusals)
        if session is None:
            return Success(201, lambda: self._admit(target.session_path, asked))
        if (session.arguments, session.policy) != (asked.arguments, asked.policy):
            refusals[409] = "the session has other arguments or another expiry"
        return Success(200)

    def _append(
        self, call: Call, target: Target, found: Session | None, refusals: Refusals
    ) -> Success | None:
        name, path, closes = target.slot or "", target.session_path, "stream-closed" in call.headers
        items = requests.items_of(call, target, self._limits, refusals)
        if not (call.body or closes) or (call.body and not call.media):
            refusals[400] = "it has neither a typed body nor Stream-Closed"
        if found is None and (
            target.fork or path in self._expired or not target.endpoint.is_bound_by_url
        ):
            refusals[404] = "there is no such session, and a POST cannot create it"
            return None
        session = found or self._new(call, target, {}, refusals)
        slot, producer = session.slots[name], (name, call.headers.get("producer-id", ""))
        if slot.is_deleted:
            refusals[410] = "the slot is deleted"
        is_duplicate = producer in session.producers
        if is_duplicate and slot.ending != "cancelled":
            return Success(204)
        if slot.ending and call.body:
            refusals[409] = "the slot has ended"
        if slot.ending:
            return Success(204)

        def append() -> None:
            session.append(name, items, closes)
            if call.producer:
                session.producers.add(producer)
            self._admit(path, session)

        return Success(200 if call.producer and call.body else 204, append)

    def _fork(
        self, call: Call, target: Target, found: Session | None, refusals: Refusals
    ) -> Success | None:
        name, closes = target.slot or "", "stream-closed" in call.headers
        if (call.body or closes) and not target.is_writable:
            refusals[403] = "the slot takes no content or closure from outside"
        policy = requests.policy_of(call, self._epoch, refusals)
        start = target_of(call.source or "", self.endpoints)
        if (
            not (start and target.fork)
            or start == target
            or start._replace(fork=target.fork) != target
        ):
            refusals[400] = "its source is not the same slot of the same session, on another branch"
            return None
        offset = call.headers.get("stream-fork-offset")
        sub_offset = number(call.headers, "stream-fork-sub-offset") or 0
        asked = Origin(call.source or "", None, sub_offset, call.body, closes, policy)
        if found and found.origin:
            made = found.origin
            position = made.position if offset is None else found.source_offsets.get(offset)
            if made != asked._replace(position=position):
                refusals[409] = "the fork exists, and was asked for differently"
            return Success(200)
        items = requests.items_of(call, target, self._limits, refusals)
        source = self.sessions.get(start.session_path)
        if source is None or target.session_path in self._expired:
            refusals[404] = "the source is missing, or the fork has expired"
            return None
        if source.slots[name].is_deleted:
            refusals[409] = "the source is deleted"
        if self._count_forks(target) >= self._limits.forks:
            refusals[409] = "the session has all the forks that it may have"
        held = source.slots[name].items
        position = len(held) if offset is None else source.offsets[name].get(offset)
        kept = None if position is None else _cut(held, position, sub_offset, target.content_type)
        if kept is None:
            refusals[400] = "the cut is not inside the source"
            return None
        fork = _branch(source, name, kept, asked._replace(position=position))
        if _size(fork) > self._limits.fork_bytes:
            refusals[413] = "the fork would copy more than the limit"

        def create() -> None:
            if items or closes:
                fork.note_moment()
                fork.append(name, items, closes)
            self._admit(target.session_path, fork)

        # The copy includes the journal, whose size no client knows.
        return Success(201, create, may_be_too_large=2 * _size(source) > self._limits.fork_bytes)

    def _count_forks(self, target: Target) -> int:
        others = (target_of(path, [target.endpoint]) for path in self.sessions)
        return sum(bool(each and each.fork and each.id == target.id) for each in others)

    def _new(
        self, call: Call, target: Target, given: dict[str, Any] | None, refusals: Refusals
    ) -> Session:
        arguments = requests.arguments_of(target.endpoint, call.exchange.query, given, refusals)
        return Session(target.endpoint, arguments, requests.policy_of(call, self._epoch, refusals))

    def _admit(self, path: str, session: Session) -> None:
        self.sessions[path] = session
        session.let_agent_run()


def _cut(items: list[Any], position: int, sub_offset: int, content_type: str) -> list[Any] | None:
    """Messages may be counted across appends, and bytes only within the next."""
    if content_type == JSON or not sub_offset:
        return items[: position + sub_offset] if position + sub_offset <= len(items) else None
    if position == len(items) or sub_offset > len(items[position]):
        return None
    return [*items[:position], items[position][:sub_offset]]


def _branch(source: Session, name: str, kept: list[Any], origin: Origin) -> Session:
    """The slot reopens at the cut, and the others are as they were then."""
    policy = source.policy if origin.policy == NO_EXPIRY else origin.policy
    fork = Session(source.endpoint, source.arguments, policy, origin, source.offsets[name])
    if past := source.past_until(name, len(kept)):
        fork.past, fork.slots = past[:-1], copied(past[-1].slots)
        fork.slots[name] = Slot(kept)
    return fork


def _size(session: Session) -> int:
    items = (item for slot in session.slots.values() for item in slot.items)
    return sum(len(item if isinstance(item, bytes) else json.dumps(item)) for item in items)

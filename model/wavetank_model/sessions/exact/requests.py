"""Reading a request: where it goes, and what is wrong with it whatever the state."""

import json
import re
from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from wavetank_model.sessions.exact.state import JSON, Endpoint, Limits, Policy
from wavetank_model.sessions.route import messages
from wavetank_model.streams.calls import Call

Refusals = dict[int, str]  # each status that may refuse a request, with the reason

_ID = "[A-Za-z0-9._-]{1,128}"
_FAMILY = re.compile(rf"(?:(?:/forks/({_ID}))?/invocations/({_ID})(?:/streams/([^/]+))?)?")


class Target(NamedTuple):
    endpoint: Endpoint
    fork: str | None
    id: str | None
    slot: str | None

    @property
    def session_path(self) -> str:
        fork = f"/forks/{self.fork}" if self.fork else ""
        return f"{self.endpoint.base}{fork}/invocations/{self.id}"

    @property
    def is_writable(self) -> bool:
        return self.endpoint.slots[self.slot or ""].is_input and self.endpoint.takes_writes

    @property
    def content_type(self) -> str:
        return self.endpoint.slots[self.slot or ""].content_type

    @property
    def methods(self) -> set[str]:
        if self.id is None:
            return {"PUT"}
        if self.slot is None:
            has = {"PUT": not self.fork, "DELETE": self.endpoint.takes_cancels}
        else:
            has = {
                "PUT": True,
                "POST": self.is_writable,
                "DELETE": self.endpoint.takes_slot_deletes,
            }
        return {"GET", "HEAD", *(method for method in has if has[method])}


def target_of(path: str, endpoints: Iterable[Endpoint]) -> Target | None:
    for endpoint in endpoints:
        match = _FAMILY.fullmatch(path.removeprefix(endpoint.base))
        if match and path.startswith(endpoint.base) and match[3] in (None, *endpoint.slots):
            return Target(endpoint, *match.groups())
    return None


def policy_of(call: Call, epoch: float, refusals: Refusals) -> Policy:
    ttl, deadline = call.headers.get("stream-ttl"), call.headers.get("stream-expires-at")
    if ttl and deadline:
        refusals[400] = "it has two kinds of expiry"
    if deadline and datetime.fromisoformat(deadline).timestamp() < epoch + call.start:
        refusals[400] = "its deadline is in the past"
    return ttl, deadline


def arguments_of(
    endpoint: Endpoint, query: str, given: dict[str, Any] | None, refusals: Refusals
) -> dict[str, Any]:
    """Returns a request's arguments, and adds to `refusals` if they do not fit the method.

    `given` are those from outside the URL, or None if they are not a JSON object.
    """
    arguments = {**endpoint.defaults, **(given or {}), **endpoint.in_path}
    for key, text in parse_qsl(query, keep_blank_values=True):
        if name := endpoint.in_query.get(key):
            arguments[name] = (
                int(text) if endpoint.types[name] is int and text.isdecimal() else text
            )
    kinds = {name: type(value) for name, value in arguments.items() if name not in endpoint.in_path}
    if given is None or kinds != endpoint.types:
        refusals[400] = "its arguments do not fit the method"
    return arguments


def object_in(body: bytes) -> dict[str, Any] | None:
    try:
        value = json.loads(body or b"{}")
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def items_of(call: Call, target: Target, limits: Limits, refusals: Refusals) -> list[Any]:
    if not call.body:
        return []
    if call.media and call.media != target.content_type:
        refusals[409] = "it has another content type than the slot"
    if target.content_type != JSON:
        return [call.body]
    items = messages(call.body)
    if items == [] and call.method == "PUT":  # section 9.1.3 refuses `[]` only to an append
        return []
    if not items or not all(map(target.endpoint.slots[target.slot or ""].fits, items)):
        refusals[400] = "its body is not items of the slot's type"
    if len(items or ()) > limits.messages:
        refusals[413] = "it holds too many messages"
    return list(items or [])

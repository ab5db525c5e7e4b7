"""A route with one input and one output of strings, and the calls to it by session."""

import json
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

from wavetank_model.streams.calls import Call
from wavetank_model.streams.history import Exchange

EXPIRY_HEADERS = ("stream-ttl", "stream-expires-at")

_SHORT_BYTES = 400


class Route(NamedTuple):
    """The defaults are those of the uppercase example."""

    base: str
    inbox: str = "inbox"
    outbox: str = "outbox"
    transform: Callable[[str], str] = str.upper
    appends_per_second: int = 25
    body_bytes: int = 1024 * 1024
    messages: int = 4_096  # in one append
    readers: int = 8
    forks_per_second: int = 4


@dataclass(eq=False)
class Branch:
    """A session, or a fork of one. It does not change once `branches` has returned it."""

    path: str
    is_fork: bool
    slots: tuple[str, ...]
    family: list["Branch"]  # all branches of the session, this one too
    calls: dict[str, list[Call]] = field(default_factory=dict)  # by slot; "" is the session's URL

    def slot_path(self, slot: str) -> str:
        return f"{self.path}/streams/{slot}"

    def to(self, slot: str) -> list[Call]:
        return self.calls.get(slot, [])

    @cached_property
    def every_call(self) -> list[Call]:
        return sorted((c for calls in self.calls.values() for c in calls), key=lambda c: c.start)

    @property
    def kin(self) -> list["Branch"]:
        """The branches whose past this one may share."""
        return self.family if self.is_fork else [self]

    @cached_property
    def states_expiry(self) -> bool:
        return any(not call.headers.keys().isdisjoint(EXPIRY_HEADERS) for call in self.every_call)

    @cached_property
    def known_calls(self) -> list[Call]:
        """The calls to the branch's own URL and to the slots that it has, in order of start."""
        calls = (call for slot in ("", *self.slots) for call in self.to(slot))
        return sorted(calls, key=lambda call: call.start)

    @property
    def possible_births(self) -> list[Call]:
        """The calls that may have created this branch.

        A POST may create the first life, even if its append is then refused.
        """
        calls = self.known_calls
        found_at = min((call.end for call in calls if call.succeeded), default=math.inf)
        puts = [call for call in calls if call.method == "PUT" and call.status in (201, None)]
        posts = [call for call in calls if call.method == "POST" and call.start < found_at]
        return puts if self.is_fork else puts + [call for call in posts if call.status != 404]

    @property
    def fork_requests_from(self) -> list[Call]:
        calls = (call for branch in self.family for call in branch.fork_requests)
        return [call for call in calls if (call.source or "").startswith(f"{self.path}/")]

    @cached_property
    def fork_requests(self) -> list[Call]:
        return [call for call in self.known_calls if call.source]

    def named(self, name: str) -> list[Call]:
        """The requests of one step."""
        return self._by_name.get(name, [])

    @cached_property
    def _by_name(self) -> dict[str, list[Call]]:
        by_name: dict[str, list[Call]] = {}
        for call in self.every_call:
            by_name.setdefault(call.name, []).append(call)
        return by_name

    def deletions(self, *slots: str) -> list[Call]:
        calls = (call for branch in self.kin for slot in slots for call in branch.to(slot))
        return [call for call in calls if call.method == "DELETE" and may_have_acted(call)]


def messages(body: bytes) -> Sequence[object] | None:
    """Returns the messages in a body, or None if the body is not JSON."""
    return _messages_of_short(body) if len(body) <= _SHORT_BYTES else _messages_of_any(body)


@lru_cache(maxsize=1024)
def _messages_of_short(body: bytes) -> Sequence[object] | None:
    """Each fork of a session asks for the same bodies, and so do the runs of a scenario."""
    return _messages_of_any(body)


def _messages_of_any(body: bytes) -> Sequence[object] | None:
    try:
        value = json.loads(body or b"[]")
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, list) else [value]


def may_have_acted(call: Call) -> bool:
    return call.succeeded or call.status is None or (call.status == 410 and call.method == "POST")


def branches(route: Route, history: Iterable[object]) -> list[Branch]:
    pattern = re.compile(
        rf"({re.escape(route.base)}(/forks/[^/]+)?/invocations/([^/]+))(?:/streams/([^/]+))?"
    )
    families: dict[str, list[Branch]] = {}
    by_path: dict[str, Branch] = {}
    sent = (each for each in history if isinstance(each, Exchange) and each.outcome != "fail")
    for exchange in sorted(sent, key=lambda each: each.start):
        if match := pattern.fullmatch(exchange.path):
            path, fork, session, slot = match.groups()
            if path not in by_path:
                family = families.setdefault(session.partition("(")[0], [])  # see `renaming`
                by_path[path] = Branch(path, bool(fork), (route.inbox, route.outbox), family)
                family.append(by_path[path])
            by_path[path].calls.setdefault(slot or "", []).append(Call(exchange))
    return list(by_path.values())

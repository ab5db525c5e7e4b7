"""When a session may expire, and when it must have."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from wavetank_model.sessions.route import Branch
from wavetank_model.streams.calls import Call, number

LEAST_REFRESH = 0.1  # of a TTL: Golem skips a refresh that would gain less
_EARLY_SECONDS = 0.01  # a server may round its times
_SLACK_SECONDS = 2  # for a late timer, or a clock that is not the client's


class Policy(NamedTuple):
    ttl: int | None = None
    deadline: float | None = None  # in Unix time


NEVER = Policy()


def stated_policy(call: Call) -> Policy:
    try:
        deadline = datetime.fromisoformat(call.headers["stream-expires-at"].upper()).timestamp()
    except (KeyError, ValueError, OverflowError):
        deadline = None
    return Policy(number(call.headers, "stream-ttl"), deadline)


def policies(birth: Call, family: Sequence[Branch], depth: int = 0) -> list[Policy]:
    """Returns the expiry policies that a request may give to the session that it creates.

    A fork that states none inherits one.
    """
    own = stated_policy(birth)
    if own != NEVER or not birth.source or depth > len(family):
        return [own]
    sources = [each for each in family if each.path == birth.source.partition("/streams/")[0]]
    births = (call for source in sources for call in source.possible_births)
    inherited = (policy for call in births for policy in policies(call, family, depth + 1))
    return list(dict.fromkeys(inherited)) or [NEVER]


def refreshes(call: Call) -> bool:
    """Whether a request certainly asked for the TTL to start again."""
    if not call.succeeded or call.cached:
        return False
    return call.method == "GET" or (call.method == "POST" and bool(call.body))


class Clock(NamedTuple):
    """`calls` are those of one session. An outage may move the server's clock."""

    calls: Sequence[Call]
    outages: Sequence[float]
    epoch: float | None

    def earliest_end(self, policy: Policy, birth: Call, refresh: Call | None, by: float) -> float:
        """Returns the earliest time at which a session may expire, if it is seen gone at `by`."""
        if policy.ttl is not None:
            end = birth.start + policy.ttl
            if refresh and not self._has_outage(refresh.start, by):
                end = max(end, refresh.start + (1 - LEAST_REFRESH) * policy.ttl)
            return end - _EARLY_SECONDS
        if policy.deadline is None:
            return math.inf
        if self.epoch is None:
            return birth.start
        return policy.deadline - self.epoch - _SLACK_SECONDS

    def latest_end(self, policy: Policy, born_by: float, call: Call) -> float:
        """Returns the time by which the session that this call asks for must have expired."""
        if policy.ttl is not None:
            others = [each for each in self.calls if each is not call and each.start < call.end]
            uses = [each for each in others if each.method in ("GET", "POST") and not each.cached]
            starts = [born_by, *(each.end for each in uses if each.status)]
            # A restart starts a TTL again, no later than the next answer.
            for outage in (each for each in self.outages if each < call.end):
                starts.append(min(c.end for c in (*others, call) if c.start > outage or c is call))
            # Each request with no answer may have arrived just before the TTL ran out.
            terms = 1 + sum(not each.status for each in uses)
            return max(starts) + terms * policy.ttl + _SLACK_SECONDS
        if policy.deadline is None or self.epoch is None:
            return math.inf
        return policy.deadline - self.epoch + _SLACK_SECONDS

    def _has_outage(self, start: float, end: float) -> bool:
        return any(start < outage < end for outage in self.outages)

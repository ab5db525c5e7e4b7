"""When a stream may expire, and when it must have: section 5.1 of the protocol."""

import math
from bisect import bisect_left
from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from wavetank_model.streams.calls import Call, number
from wavetank_model.streams.history import Declared, Outage

# The protocol sets no bound on either. These are far above what any server needs.
EXPIRY_SLACK_SECONDS = 2
CLEAN_UP_SECONDS = 300

_EARLY_SECONDS = 0.01  # a server may round its times


class Expiry(NamedTuple):
    ttl: int | None = None
    deadline: float | None = None  # in Unix time


NEVER = Expiry()


def expiry_in(headers: dict[str, str]) -> Expiry:
    if "stream-expires-at" not in headers:
        return Expiry(number(headers, "stream-ttl"))
    try:
        deadline = datetime.fromisoformat(headers["stream-expires-at"].upper()).timestamp()
    except (ValueError, OverflowError):
        deadline = None
    return Expiry(number(headers, "stream-ttl"), deadline)


def earliest_end(
    expiry: Expiry, touched: float, epoch: float | None, clock_moves_at: float
) -> float:
    """Returns the earliest time at which a stream may expire.

    A deadline may pass whenever a clock moves, or at any time with no epoch.
    """
    times = [math.inf]
    if expiry.ttl is not None:
        times.append(touched + expiry.ttl - _EARLY_SECONDS)
    if expiry.deadline is not None:
        at = -math.inf if epoch is None else expiry.deadline - epoch - EXPIRY_SLACK_SECONDS
        times.append(min(at, clock_moves_at))
    return min(times)


def latest_end(expiry: Expiry, released: float, epoch: float | None) -> float:
    """Returns the time by which a stream must have expired.

    `released` is the last moment at which a request may have started the TTL again.
    """
    times = []
    if expiry.ttl is not None:
        times.append(released + expiry.ttl)
    if expiry.deadline is not None:
        times.append(math.inf if epoch is None else expiry.deadline - epoch)
    return max(times, default=math.inf) + EXPIRY_SLACK_SECONDS


def renews_ttl(call: Call) -> bool:
    """Whether a request certainly started the TTL again."""
    is_read = call.method == "GET" and call.succeeded and not call.cached
    return is_read or call.appended or call.status == 201


class Outages:
    def __init__(self, outages: Iterable[Outage]) -> None:
        ordered = sorted(outages, key=lambda each: each.start)
        self.starts = [each.start for each in ordered]
        self.first_at = min(self.starts, default=math.inf)
        self.clock_moves_at = next((each.start for each in ordered if each.moves_clock), math.inf)


class Touches:
    """The requests that may have started the TTL of a path again, in the order of their starts."""

    def __init__(self, calls: list[Call], declared: Declared, outages: Outages) -> None:
        self._every, self._declared, self._outages = calls, declared, outages
        self._calls = [call for call in calls if call.method != "HEAD"]

    def released_before(self, call: Call) -> float:
        """The last moment at which another request may have done so, before this one was served."""
        count = bisect_left(self._calls, call.end, key=lambda each: each.exchange.start)
        if count and self._calls[count - 1] is call:
            count -= 1
        return max(self._releases[count - 1], self._recovery_before(call)) if count else math.inf

    def _recovery_before(self, call: Call) -> float:
        """A server that starts again may start each TTL again. It has by its first answer."""
        count = bisect_left(self._outages.starts, call.end)
        if not count:
            return -math.inf
        outage_at = self._outages.starts[count - 1]
        first = bisect_left(self._every, outage_at, key=lambda each: each.exchange.start)
        later = (self._every[index] for index in range(first, len(self._every)))
        return next((each.end for each in later if each.status and not each.cached), math.inf)

    @cached_property
    def _releases(self) -> list[float]:
        return list(accumulate((_released_at(call, self._declared) for call in self._calls), max))


def _released_at(call: Call, declared: Declared) -> float:
    """A waiting reader may keep a stream alive, and a server may not notice that it has left."""
    exchange = call.exchange
    lets_expire = declared.choices.get("waiting_reader") == "lets-expire"
    if lets_expire and call.live and exchange.undisturbed and declared.prompt_seconds:
        return exchange.start + declared.prompt_seconds
    if not exchange.complete or not call.status:
        return math.inf
    return exchange.last_heard

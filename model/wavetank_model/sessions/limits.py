"""Whether a client may have reached a route's limit. If not, a refusal for it has no cause."""

import math

from wavetank_model.sessions.route import Branch, Route, messages
from wavetank_model.streams.calls import Call


def may_be_too_large(route: Route, call: Call) -> bool:
    """Whether a request's body is over the route's limit on bytes or on messages.

    No fork of a history that can be checked comes near the limit on its copy.
    """
    return len(call.body) > route.body_bytes or len(messages(call.body) or ()) > route.messages


def may_be_too_many(route: Route, branch: Branch, call: Call) -> bool:
    """Whether enough requests came near this one to justify a 429.

    Any limiter that lets a second's worth come at once passes.
    """
    if call.method == "PUT":
        forks = [each for kin in branch.family for each in kin.every_call if each.source]
        return _count_in_a_second(forks, call) >= route.forks_per_second
    others = [each for each in branch.every_call if each.path == call.path]
    if call.method == "POST":
        posts = [each for each in others if each.method == "POST"]
        return _count_in_a_second(posts, call) >= route.appends_per_second
    readers = [each for each in others if _is_live(each) and each.status != 429]
    waiting = [each for each in readers if each.start < call.end and _left_at(each) > call.start]
    return _is_live(call) and len(waiting) >= route.readers


def _count_in_a_second(calls: list[Call], refused: Call) -> float:
    """The most requests that may have come within a second, or on average in each of several."""
    earlier = [each for each in calls if each.status != 429 and each.start < refused.end]
    ends = sorted((each.end for each in earlier), reverse=True)
    rates = (count / max(1, refused.start - end) for count, end in enumerate(ends, 1))
    return max(rates, default=0)


def _is_live(call: Call) -> bool:
    return call.method == "GET" and "live=" in call.exchange.query


def _left_at(reader: Call) -> float:
    """A server may not notice that a reader has gone."""
    exchange = reader.exchange
    if not (reader.status and exchange.complete):
        return math.inf
    # The end of an event stream is not recorded, only its last event.
    is_open = exchange.arrivals and b'"streamClosed"' not in exchange.reply
    return math.inf if is_open else exchange.last_heard

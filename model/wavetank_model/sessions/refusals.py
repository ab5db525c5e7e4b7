"""What a route must not accept."""

import json
import math
from collections.abc import Iterator

from wavetank_model.sessions import gaps
from wavetank_model.sessions.invariants import ROUTE_RULES
from wavetank_model.sessions.route import Branch, Route
from wavetank_model.streams.calls import Call
from wavetank_model.streams.causes import hidden_cause
from wavetank_model.streams.invariants import FAILS_ONLY_FOR_CAUSE
from wavetank_model.streams.tally import Tally
from wavetank_model.verdict import Violation

_REFUSALS = (400, 404, 405, 409, 413)


def check_refusals(
    route: Route, branch: Branch, restarted: bool, tally: Tally
) -> Iterator[Violation]:
    for slot, calls in branch.calls.items():
        accepted = [call for call in calls if call.succeeded]
        problems = [(call, _forbidden(route, branch, slot, call)) for call in accepted if slot]
        refused = [call for call in calls if slot and call.status in _REFUSALS]
        tally.count(ROUTE_RULES, sum(bool(_forbidden(route, branch, slot, c)) for c in refused))
        posts = [call for call in accepted if call.method == "POST"]
        # Generous, to fit any limiter: two seconds' worth may come at once, as at a window's edge.
        burst = 2 * route.appends_per_second
        if branch.may_expire or restarted:
            tally.skip(gaps.RENEWED_BUDGET, *posts[burst:])
        else:
            tally.count(ROUTE_RULES, len(posts[burst:]))
            problems += _over_rate(posts, burst)
        for call, problem in problems:
            if problem:
                yield ROUTE_RULES.broken(
                    call.end, f"The route accepts {problem}.", str(call), call.name
                )


def check_causes(branch: Branch, faultless: bool, tally: Tally) -> Iterator[Violation]:
    """A PUT that says just what the one before it said is no conflict."""
    every = branch.every_call
    puts = [call for call in every if call.method == "PUT"]
    is_one_request = len({(put.path, put.body, *sorted(put.headers.items())) for put in puts}) == 1
    is_stable = not branch.may_expire and not any(call.method == "DELETE" for call in every)
    created_at = min((put.end for put in puts if put.status == 201), default=math.inf)
    for call in puts:
        status = call.exchange.status
        is_repeat = is_one_request and is_stable and call.start > created_at
        is_too_large = status == 413 and not call.body and faultless
        is_plain = call.path == branch.path and not branch.is_fork and not branch.may_expire
        if is_too_large or (status in (400, 405, 409) and (is_repeat or is_plain)):
            headline = f"A sound PUT is answered {status}."
            yield FAILS_ONLY_FOR_CAUSE.broken(call.end, headline, str(call), call.name)
        elif gap := hidden_cause(call):
            tally.skip(gap, call)
        elif call.succeeded and (is_repeat or is_plain):
            tally.count(FAILS_ONLY_FOR_CAUSE)
    for call in every:
        if call.method != "PUT" and (gap := hidden_cause(call)):
            tally.skip(gap, call)


def messages(body: bytes) -> list[object] | None:
    try:
        value = json.loads(body or b"[]")
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, list) else [value]


def _forbidden(route: Route, branch: Branch, slot: str, call: Call) -> str | None:
    if slot not in (route.inbox, route.outbox):
        return "a slot that it does not have"
    if slot == route.outbox and (call.body or call.closes):
        return "a write to its output"
    if len(call.body) > route.body_bytes:
        return "a body above its limit"
    if call.appended or call.status in (201, 400):
        items = messages(call.body)
        if items is None or not all(isinstance(item, str) for item in items):
            return "an item of the wrong type"
    if call.source and call.source not in (each.slot_path(slot) for each in branch.family):
        return "a fork of another slot or session"
    return None


def _over_rate(posts: list[Call], most: int) -> Iterator[tuple[Call, str]]:
    for first, last in zip(posts, posts[most:], strict=False):
        between = [call for call in posts if first.start <= call.start and call.end <= last.end]
        if last.end - first.start < 0.5 and len(between) > most:
            yield last, f"{len(between)} appends in half a second"
            return

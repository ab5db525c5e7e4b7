"""What a route must not accept, and what it must not refuse."""

import math
from collections.abc import Iterator

from wavetank_model.sessions import gaps, limits, rules
from wavetank_model.sessions.invariants import ROUTE_RULES
from wavetank_model.sessions.route import Branch, Route, messages
from wavetank_model.streams.calls import Call
from wavetank_model.streams.causes import hidden_cause
from wavetank_model.streams.history import Declared
from wavetank_model.streams.invariants import FAILS_ONLY_FOR_CAUSE
from wavetank_model.streams.tally import Tally
from wavetank_model.verdict import Contrast, Violation

_REFUSALS = (400, 403, 404, 405, 409, 413)


def check_accepted(
    route: Route, branch: Branch, restarted: bool, tally: Tally
) -> Iterator[Violation]:
    for slot, calls in branch.calls.items():
        accepted = [call for call in calls if call.succeeded]
        problems = [(call, _forbidden(route, branch, slot, call)) for call in accepted if slot]
        posts = [call for call in accepted if call.method == "POST"]
        # Generous, to fit any limiter: two seconds' worth may come at once, as at a window's edge.
        burst = 2 * route.appends_per_second
        if restarted:
            tally.skip(gaps.RENEWED_BUDGET, *posts[burst:])
        else:
            tally.count(ROUTE_RULES, len(posts[burst:]))
            problems += _over_rate(posts, burst)
        for call, problem in problems:
            if problem:
                headline, evidence = (
                    f"The route accepts {problem}.",
                    Contrast("a refusal", call.answer),
                )
                yield ROUTE_RULES.broken(call.end, headline, evidence, call.name)


def check_refused(
    route: Route, branch: Branch, declared: Declared, tally: Tally
) -> Iterator[Violation]:
    yield from _check_puts(branch, declared.faultless, tally)
    for slot, calls in branch.calls.items():
        for call in calls:
            if slot and call.status in _REFUSALS and _forbidden(route, branch, slot, call):
                tally.count(ROUTE_RULES)
            elif is_refused_for_seq(call):
                headline = "A slot refuses an append for its Stream-Seq."
                note = f"it has Stream-Seq {call.headers['stream-seq']}, and no flaw"
                evidence = _served(call).noting(note)
                yield rules.STREAM_SEQ_IS_IGNORED.broken(call.end, headline, evidence, call.name)
            elif declared.limits and call.status in (413, 429):  # or else it may have others
                tally.count(FAILS_ONLY_FOR_CAUSE)
                if not _may_be_over_a_limit(route, branch, call):
                    headline = f"A request within the route's limits is answered {call.status}."
                    yield rules.LIMITS_AS_DECLARED.broken(
                        call.end, headline, _served(call), call.name
                    )
            elif (gap := hidden_cause(call)) and not _follows_a_fault(call, declared):
                tally.skip(gap, call)


def _served(call: Call) -> Contrast:
    return Contrast(f"{call.method} {call.path} to be served", call.answer)


def is_refused_for_seq(call: Call) -> bool:
    """Whether nothing else explains a 409."""
    is_sound = call.media == "application/json" and "producer-id" not in call.headers
    is_conflict = call.method == "POST" and call.status == 409 and not call.says_closed
    return is_conflict and is_sound and "stream-seq" in call.headers


def _follows_a_fault(call: Call, declared: Declared) -> bool:
    """Such an error is judged as a lost answer is: the request may have acted, or not."""
    knows_the_faults = declared.prompt_seconds is not None
    return call.status is None and knows_the_faults and not call.exchange.undisturbed


def _may_be_over_a_limit(route: Route, branch: Branch, call: Call) -> bool:
    if call.status == 413:
        return limits.may_be_too_large(route, call)
    return limits.may_be_too_many(route, branch, call)


def _check_puts(branch: Branch, faultless: bool, tally: Tally) -> Iterator[Violation]:
    """A PUT that says just what the one before it said is no conflict."""
    every = branch.every_call
    puts = [call for call in every if call.method == "PUT"]
    is_one_request = len({(put.path, put.body, *sorted(put.headers.items())) for put in puts}) == 1
    is_stable = not any(call.method == "DELETE" for call in every)
    created_at = min((put.end for put in puts if put.status == 201), default=math.inf)
    for call in puts:
        status = call.exchange.status
        is_repeat = is_one_request and is_stable and call.start > created_at
        is_too_large = status == 413 and not call.body and faultless
        is_plain = call.path == branch.path and not branch.is_fork and not branch.states_expiry
        if is_too_large or (status in (400, 405, 409) and (is_repeat or is_plain)):
            headline = f"A valid PUT is answered {status}."
            yield FAILS_ONLY_FOR_CAUSE.broken(call.end, headline, _served(call), call.name)
        elif call.succeeded and (is_repeat or is_plain):
            tally.count(FAILS_ONLY_FOR_CAUSE)


def _forbidden(route: Route, branch: Branch, slot: str, call: Call) -> str | None:
    if slot not in branch.slots:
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

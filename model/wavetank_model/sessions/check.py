"""From the history of a route's sessions to its violations."""

import json
from collections.abc import Iterator, Sequence

from wavetank_model.sessions import gaps, lifecycle, slots
from wavetank_model.sessions.invariants import OUTPUT_FOLLOWS_INPUT
from wavetank_model.sessions.refusals import check_causes, check_refusals, messages
from wavetank_model.sessions.route import Branch, Route, branches
from wavetank_model.streams.calls import Call
from wavetank_model.streams.causes import check_errors
from wavetank_model.streams.check import Checker
from wavetank_model.streams.history import (
    Consumed,
    Declared,
    Exchange,
    Outage,
    StreamOperation,
    Written,
)
from wavetank_model.streams.invariants import FORK_ISOLATION
from wavetank_model.streams.tally import Tally
from wavetank_model.streams.values import SEPARATOR
from wavetank_model.verdict import Violation, excerpt, first_difference


def check(route: Route, history: Sequence[StreamOperation], declared: Declared) -> Tally:
    outages = [each for each in history if isinstance(each, Outage)]
    reads = [each for each in history if isinstance(each, Consumed)]
    library = [each for each in history if isinstance(each, Written | Consumed)]
    every = branches(route, history)
    lasting = [branch for branch in every if not branch.may_expire]
    restated: list[StreamOperation] = [*reads, *(w for w in history if isinstance(w, Written))]
    for branch in lasting:
        restated += slots.as_streams(route, branch)
    # `restated` lacks some refusals, so it cannot tell why a client failed.
    checker = Checker(restated, declared._replace(faultless=False, limits=None))
    tally = checker.judge()
    violations: list[Violation] = []
    for branch in every:
        violations += lifecycle.check_existence(branch, outages, declared, tally)
        violations += check_refusals(route, branch, bool(outages), tally)
        violations += check_causes(branch, declared.faultless, tally)
        if branch.may_expire:
            _skip_slots(route, branch, library, tally)
            continue
        for slot in route.inbox, route.outbox:
            violations += lifecycle.check_tombstone(branch, slot, tally)
            violations += lifecycle.check_outcome(route, branch, slot, reads, tally)
    if declared.faultless and not violations and not tally.violations:
        calls = [Call(each) for each in history if isinstance(each, Exchange)]
        violations += check_errors(library, calls, tally)
    for branch in lasting:
        violations += _check_output(route, branch, checker)
        violations += _check_inheritance(route, branch, checker)
    _skip_off_route(every, history, tally)
    tally.conclude(violations + tally.violations)
    return tally


def items(checker: Checker, path: str) -> list[object] | None:
    """What a JSON stream with one life certainly began with."""
    lives = checker.lives[path].all if path in checker.lives else []
    content = checker.content_of(lives[0]) if len(lives) == 1 else None
    if content is None:
        return None
    return list(map(json.loads, bytes(content.data[: content.exact_end]).split(SEPARATOR)[:-1]))


def check_copy(
    expected: Sequence[object], seen: Sequence[object], is_whole: bool, name: str, time: float
) -> Iterator[Violation]:
    at = first_difference(expected, seen)
    if at < min(len(expected), len(seen)) or (is_whole and len(seen) < len(expected)):
        evidence = f"expected {excerpt(expected, at)}, read {excerpt(seen, at)}"
        yield OUTPUT_FOLLOWS_INPUT.broken(time, "The output is not the input.", evidence, name)


def _check_output(route: Route, branch: Branch, checker: Checker) -> Iterator[Violation]:
    inbox = items(checker, branch.slot_path(route.inbox))
    outbox = items(checker, branch.slot_path(route.outbox))
    reads = [call for call in branch.to(route.outbox) if call.method == "GET" and call.succeeded]
    if not reads:
        return
    if inbox is None or outbox is None:
        checker.context.tally.skip(gaps.UNKNOWN_SLOT, *reads)
        return
    last = max(reads, key=lambda call: call.end)
    is_whole = last.says_closed and "stream-cancelled" not in last.reply_headers
    is_whole &= last.asked_offset == "-1" and last.exchange.complete
    expected = [route.transform(item) if isinstance(item, str) else item for item in inbox]
    # Each item of the output and the item of the input at its place are one case.
    pairs = len(expected) if is_whole else min(len(expected), len(outbox))
    checker.context.tally.count(OUTPUT_FOLLOWS_INPUT, pairs)
    yield from check_copy(expected, outbox, is_whole, last.name, last.end)


def _check_inheritance(route: Route, branch: Branch, checker: Checker) -> Iterator[Violation]:
    """A cut in the output takes along a prefix of the input."""
    puts, path = slots.fork_requests(branch, route.outbox), branch.slot_path(route.inbox)
    if not puts:
        return
    tally = checker.context.tally
    reads = [call for call in branch.to(route.inbox) if call.method == "GET" and call.succeeded]
    source = None
    if len({put.source for put in puts}) == 1 and not slots.fork_requests(branch, route.inbox):
        source = items(checker, f"{(puts[0].source or '').rpartition('/')[0]}/{route.inbox}")
    if source is None:
        tally.skip(gaps.UNKNOWN_ORIGIN, *reads)
        return
    own = [item for call in branch.to(route.inbox) for item in messages(call.body) or ()]
    inherited = [item for item in items(checker, path) or () if item not in own]
    if source and inherited:
        tally.count(FORK_ISOLATION, len(reads))
    if (at := first_difference(source, inherited)) < min(len(source), len(inherited)):
        evidence = f"expected {excerpt(source, at)}, read {excerpt(inherited, at)}"
        last = max(branch.to(route.inbox), key=lambda call: call.end if call.status else 0)
        headline = f"{path} does not start with its source's data."
        yield FORK_ISOLATION.broken(last.end, headline, evidence, last.name)


def _skip_slots(
    route: Route, branch: Branch, library: list[Written | Consumed], tally: Tally
) -> None:
    for slot in route.inbox, route.outbox:
        path = branch.slot_path(slot)
        tally.skip(gaps.EXPIRING, *(call for call in branch.to(slot) if call.shows_state))
        tally.skip(gaps.EXPIRING, *(e for e in library if e.path == path and e.outcome == "ok"))


def _skip_off_route(every: list[Branch], history: Sequence[StreamOperation], tally: Tally) -> None:
    paths = {calls[0].path for branch in every for calls in branch.calls.values()}
    for each in history:
        if isinstance(each, Exchange) and each.status and each.path not in paths:
            call = Call(each)
            tally.skip(gaps.STREAM_OFF_ROUTE if call.offset else gaps.OFF_ROUTE, call)

"""From the history of a route's sessions to its violations."""

import json
from collections.abc import Iterator, Sequence

from wavetank_model.check import Judgement
from wavetank_model.sessions import lifecycle, slots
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
from wavetank_model.streams.values import SEPARATOR
from wavetank_model.verdict import Violation, excerpt, first_difference


def check(route: Route, history: Sequence[StreamOperation], declared: Declared) -> Judgement:
    outages = [each for each in history if isinstance(each, Outage)]
    reads = [each for each in history if isinstance(each, Consumed)]
    restated: list[StreamOperation] = [*reads, *(w for w in history if isinstance(w, Written))]
    violations: list[Violation] = []
    lasting = []
    for branch in branches(route, history):
        violations += lifecycle.check_existence(branch, outages, declared)
        violations += check_refusals(route, branch, restarted=bool(outages))
        violations += check_causes(branch, declared.faultless)
        if not branch.may_expire:  # or else its slots may have had several lives
            lasting.append(branch)
            restated += slots.as_streams(route, branch)
            for slot in route.inbox, route.outbox:
                violations += lifecycle.check_tombstone(branch, slot)
                violations += lifecycle.check_outcome(route, branch, slot, reads)
    # `restated` lacks some refusals, so it cannot tell why a client failed.
    checker = Checker(restated, declared._replace(faultless=False))
    judgement = checker.judge()
    of_streams, undecided = judgement.violations, judgement.undecided
    if declared.faultless and not violations and not of_streams:
        calls = [Call(each) for each in history if isinstance(each, Exchange)]
        violations += check_errors([e for e in history if isinstance(e, Written | Consumed)], calls)
    for branch in lasting:
        violations += _check_output(route, branch, checker)
        violations += _check_inheritance(route, branch, checker)
    return Judgement(
        sorted(violations + of_streams, key=lambda each: each.time), undecided=undecided
    )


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
    if inbox is None or outbox is None or not reads:
        return
    last = max(reads, key=lambda call: call.end)
    is_whole = last.says_closed and "stream-cancelled" not in last.reply_headers
    is_whole &= last.asked_offset == "-1" and last.exchange.complete
    expected = [route.transform(item) if isinstance(item, str) else item for item in inbox]
    yield from check_copy(expected, outbox, is_whole, last.name, last.end)


def _check_inheritance(route: Route, branch: Branch, checker: Checker) -> Iterator[Violation]:
    """A cut in the output takes along a prefix of the input."""
    puts, path = slots.fork_requests(branch, route.outbox), branch.slot_path(route.inbox)
    if len({put.source for put in puts}) != 1 or slots.fork_requests(branch, route.inbox):
        return
    source = items(checker, f"{(puts[0].source or '').rpartition('/')[0]}/{route.inbox}")
    own = [item for call in branch.to(route.inbox) for item in messages(call.body) or ()]
    inherited = [item for item in items(checker, path) or () if item not in own]
    if source and (at := first_difference(source, inherited)) < min(len(source), len(inherited)):
        evidence = f"expected {excerpt(source, at)}, read {excerpt(inherited, at)}"
        last = max(branch.to(route.inbox), key=lambda call: call.end if call.status else 0)
        headline = f"{path} does not start with its source's data."
        yield FORK_ISOLATION.broken(last.end, headline, evidence, last.name)

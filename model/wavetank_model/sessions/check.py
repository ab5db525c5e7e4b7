"""The entry point of the session checks: it takes what clients saw, and finds the broken rules.

A *branch* is a session or one of its forks, and a *family* is a session with all its forks. Where a
history leaves open when a session expired and was created again, each possibility is a *reading*.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product

from wavetank_model.sessions import cuts, gaps, lifecycle, slots
from wavetank_model.sessions.expiry import Clock
from wavetank_model.sessions.invariants import OUTPUT_FOLLOWS_INPUT
from wavetank_model.sessions.lives import MOST_READINGS, Lives, count_cases
from wavetank_model.sessions.pages import Pages, check_reader
from wavetank_model.sessions.refusals import check_accepted, check_refused
from wavetank_model.sessions.renaming import Renaming
from wavetank_model.sessions.route import Branch, Route, branches, messages
from wavetank_model.streams import rules as streams_rules
from wavetank_model.streams.calls import Call
from wavetank_model.streams.causes import check_errors, hidden_cause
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
from wavetank_model.verdict import Violation, differing, first_difference, quote

LibraryCall = Written | Consumed


def check(route: Route, history: Sequence[StreamOperation], declared: Declared) -> Tally:
    outages = [each.start for each in history if isinstance(each, Outage)]
    library = [each for each in history if isinstance(each, Written | Consumed)]
    every, tally = branches(route, history), Tally()
    for family in (branch.family for branch in every if branch is branch.family[0]):
        _add(tally, _check_family(route, family, library, outages, declared))
    violations: list[Violation] = []
    for branch in every:
        violations += check_refused(route, branch, declared, tally)
    if declared.faultless and not violations and not tally.violations:
        calls = [Call(each) for each in history if isinstance(each, Exchange)]
        violations += check_errors(library, calls, tally)
    _skip_off_route(every, history, tally)
    tally.conclude(violations + tally.violations)
    return tally


def _check_family(
    route: Route,
    family: list[Branch],
    library: list[LibraryCall],
    outages: list[float],
    declared: Declared,
) -> Tally:
    """A session and its forks hold if they do under any one reading of their lives."""
    clocks = {each: Clock(each.known_calls, outages, declared.epoch) for each in family}
    found = [Lives(branch, clocks[branch]) for branch in family]
    own = [(b, each) for b in family for each in library if each.path.startswith(f"{b.path}/")]
    is_complete = all(lives.is_complete for lives in found)
    tallies: list[Tally] = []
    violations = [lives.violation for lives in found if lives.violation]
    choices = product(*(lives.readings for lives in found))
    most_readings = 0 if violations else MOST_READINGS
    for readings in islice(choices, most_readings):
        renaming = Renaming(dict(zip(family, readings, strict=True)))
        exchanges = [each for b in family for each in renaming.exchanges(b, clocks[b])]
        moved = [renaming.library_call(branch, each) for branch, each in own]
        placed = [each for each in moved if each]
        tally = _check_slots(route, branches(route, exchanges), placed, bool(outages), declared)
        tally.skip(
            gaps.READ_ACROSS_LIVES,
            *(each for (_, each), m in zip(own, moved, strict=True) if not m),
        )
        for branch, reading in zip(family, readings, strict=True):
            count_cases(branch, reading, clocks[branch], tally)
        if not tally.violations:
            return tally
        if not any(branch.is_fork for branch in family):
            tally.violations = list(map(_between_lives, tally.violations))
        tallies.append(tally)
    if tallies and is_complete and next(choices, None) is None:
        return tallies[0]
    tally = Tally(violations if is_complete else [])
    gap = gaps.AFTER_VIOLATION if tally.violations else gaps.MANY_READINGS
    tally.skip(gap, *(call for each in family for call in each.every_call if call.shows_state))
    tally.skip(gap, *(each for _, each in own if each.outcome == "ok"))
    return tally


def _check_slots(
    route: Route,
    family: list[Branch],
    library: list[LibraryCall],
    restarted: bool,
    declared: Declared,
) -> Tally:
    """Judges the slots of a family, in which each branch has only one life."""
    reads = [each for each in library if isinstance(each, Consumed)]
    checker, tally = _as_streams(route, family, library, declared, {})
    inherited: dict[Branch, list[object]] = {}
    for branch in family:
        if items(checker, branch.slot_path(route.inbox)) is None and not tally.violations:
            found = cuts.inherited_by(route, branch, slots.input_forks(route, branch))
            if found is not None:
                inherited[branch] = found
    if inherited:
        checker, tally = _as_streams(route, family, library, declared, inherited)
    violations: list[Violation] = []
    for branch in family:
        violations += check_accepted(route, branch, restarted, tally)
        for slot in branch.slots:
            violations += lifecycle.check_tombstone(branch, slot, tally)
            violations += lifecycle.check_outcome(route, branch, slot, reads, tally)
        violations += _check_output(route, branch, checker, tally)
        violations += _check_inheritance(route, branch, checker, tally)
    if not (violations or tally.violations):
        violations += _check_unplaced(route, family, reads, inherited, checker, tally)
    tally.conclude(violations + list(map(_of_the_agent, tally.violations)))
    return tally


def _of_the_agent(violation: Violation) -> Violation:
    """An item that an output has too often was written by the agent, and not by a request."""
    if slots.AGENT not in violation.witnesses:
        return violation
    witnesses = tuple(name for name in violation.witnesses if name != slots.AGENT)
    violation = violation._replace(witnesses=witnesses)
    if violation.harm != "repeated-effect" or violation.contrast is None:
        return violation
    rule = OUTPUT_FOLLOWS_INPUT.doing(violation.harm)
    return rule.broken(violation.time, violation.headline, violation.contrast, *witnesses)


def _as_streams(
    route: Route,
    family: list[Branch],
    library: list[LibraryCall],
    declared: Declared,
    inherited: dict[Branch, list[object]],
) -> tuple[Checker, Tally]:
    restated = [each for b in family for each in slots.as_streams(route, b, inherited.get(b))]
    # `restated` lacks some refusals, so it cannot tell why a client failed or met a limit.
    checker = Checker([*library, *restated], declared._replace(faultless=False, limits=None))
    return checker, checker.judge()


def _check_unplaced(
    route: Route,
    family: list[Branch],
    reads: list[Consumed],
    inherited: dict[Branch, list[object]],
    checker: Checker,
    tally: Tally,
) -> Iterator[Violation]:
    """The pages, readers and cuts that the model of streams has left."""
    inputs: dict[str | None, tuple[list[object], dict[str, int]]] = {}  # items and places, by path
    for branch in family:
        inbox = items(checker, branch.slot_path(route.inbox)) or []
        for slot, known in (route.inbox, inbox), (route.outbox, _transformed(route, inbox)):
            path, pages = branch.slot_path(slot), Pages(known, branch.to(slot), tally)
            inputs[path] = known, pages.places
            yield from pages.violations
            for read in (each for each in reads if each.path == path):
                yield from check_reader(read, branch.to(slot), tally)
    for branch, found in inherited.items():
        put = slots.input_forks(route, branch)[0]
        yield from cuts.check_cut(put, branch, found, *inputs.get(put.source, ([], {})), tally)


def _transformed(route: Route, inbox: list[object]) -> list[object]:
    return [route.transform(item) if isinstance(item, str) else item for item in inbox]


def _between_lives(violation: Violation) -> Violation:
    """Restates a breach of fork isolation for a family that has no fork.

    There, data that leaks from one path to another has outlived its session.
    """
    if violation.invariant != FORK_ISOLATION.name:
        return violation
    assert violation.contrast
    headline = "Data of an expired session is back in the one that was created after it."
    rule = streams_rules.DELETE_IS_FINAL
    return rule.broken(violation.time, headline, violation.contrast, *violation.witnesses)


def _add(total: Tally, part: Tally) -> None:
    """`check_refused` has the last word on whether a refusal had a cause."""
    total.violations += part.violations
    total.judged += part.judged
    total.undecided += part.undecided
    for gap, operations in part.skipped.items():
        for each in operations.values():
            if isinstance(each, Written | Consumed):
                total.skip(gap, each)
            elif isinstance(each, Exchange):
                call = Call(each)
                if not hidden_cause(call):
                    total.skip(gap, call)


def items(checker: Checker, path: str) -> list[object] | None:
    """What a JSON stream with one life certainly began with."""
    lives = checker.lives[path].all if path in checker.lives else []
    content = checker.content_of(lives[0]) if len(lives) == 1 else None
    if content is None:
        return None
    keys = content.data[: content.exact_end].split(SEPARATOR)[:-1]
    values: list[object] = json.loads(b"[%b]" % b",".join(keys))
    return values


def check_copy(
    expected: Sequence[object],
    seen: Sequence[object],
    is_whole: bool,
    name: str,
    time: float,
    sender_of: Callable[[int], list[str]] = lambda place: [],
) -> Iterator[Violation]:
    """Yields a violation if an agent's output, `seen`, departs from the `expected` items.

    `sender_of` names the append of the input's item at a place.
    """
    at = first_difference(expected, seen)
    if at == len(expected) or (at == len(seen) and not is_whole):
        return
    rule, headline, harmed = OUTPUT_FOLLOWS_INPUT, "The output is not the input.", at
    if at < len(seen) and seen[at] in seen[:at]:
        rule, harmed = rule.doing("repeated-effect"), seen.index(seen[at])
        headline = f"The output repeats {quote(seen[at])}."
    elif expected[at] not in seen and all(item in expected for item in seen):
        rule, headline = rule.doing("lost-data"), f"The output lacks {quote(expected[at])}."
    yield rule.broken(time, headline, differing(expected, seen), *sender_of(harmed), name)


def _check_output(
    route: Route, branch: Branch, checker: Checker, tally: Tally
) -> Iterator[Violation]:
    inbox = items(checker, branch.slot_path(route.inbox))
    outbox = items(checker, branch.slot_path(route.outbox))
    reads = [call for call in branch.to(route.outbox) if call.method == "GET" and call.succeeded]
    if not reads:
        return
    if inbox is None or outbox is None:
        tally.skip(gaps.UNKNOWN_SLOT, *reads)
        return
    last = max(reads, key=lambda call: call.end)
    is_whole = last.says_closed and "stream-cancelled" not in last.reply_headers
    is_whole &= last.asked_offset == "-1" and last.exchange.complete
    expected = _transformed(route, inbox)
    # Each item of the output and the item of the input at its place are one case.
    pairs = len(expected) if is_whole else min(len(expected), len(outbox))
    tally.count(OUTPUT_FOLLOWS_INPUT, pairs)

    def sender_of(place: int) -> list[str]:
        calls = (call for kin in branch.kin for call in kin.to(route.inbox))
        return [call.name for call in calls if inbox[place] in (messages(call.body) or ())][:1]

    yield from check_copy(expected, outbox, is_whole, last.name, last.end, sender_of)


def _check_inheritance(
    route: Route, branch: Branch, checker: Checker, tally: Tally
) -> Iterator[Violation]:
    """A cut in the output takes along a prefix of the input."""
    puts, path = slots.fork_requests(branch, route.outbox), branch.slot_path(route.inbox)
    if not puts:
        return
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
    if first_difference(source, inherited) < min(len(source), len(inherited)):
        evidence = differing(source[: len(inherited)], inherited)
        last = max(branch.to(route.inbox), key=lambda call: call.end if call.status else 0)
        headline = f"{path} does not start with its source's data."
        yield FORK_ISOLATION.broken(last.end, headline, evidence, puts[0].name, last.name)


def _skip_off_route(every: list[Branch], history: Sequence[StreamOperation], tally: Tally) -> None:
    paths = {calls[0].path for branch in every for calls in branch.calls.values()}
    for each in history:
        if isinstance(each, Exchange) and each.status and each.path not in paths:
            call = Call(each)
            tally.skip(gaps.STREAM_OFF_ROUTE if call.offset else gaps.OFF_ROUTE, call)

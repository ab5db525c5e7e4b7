"""Handing to the search what the fast check cannot decide, and taking its answer.

The fast check works out one order of the appends from their values and offsets. Where that leaves a
question open, the search in `machine` tries the possible orders of a short history.
"""

from collections.abc import Iterator

from wavetank_model.streams import gaps, invariants, rules
from wavetank_model.streams.calls import JSON, NOW, Call
from wavetank_model.streams.context import Context
from wavetank_model.streams.history import Consumed, Written
from wavetank_model.streams.machine.moves import Move
from wavetank_model.streams.machine.reads import WrongData
from wavetank_model.streams.machine.search import Found, OutOfSteps, Stuck, search
from wavetank_model.streams.machine.state import Misfit
from wavetank_model.streams.settling_clients import check_library, diagnosis_of
from wavetank_model.verdict import Contrast, Violation, first_difference

# The cost of a search can grow exponentially. Past these, the gaps of the fast check stand.
MOST_CALLS = 1_000
MOST_STEPS = 30_000


def families(by_path: dict[str, list[Call]]) -> Iterator[list[str]]:
    """The sets of paths that forks tie together. What one holds bears on no other."""
    family_of = {path: [path] for path in by_path}
    for path, calls in by_path.items():
        for source in {call.source for call in calls if call.source in by_path}:
            smaller, larger = sorted((family_of[path], family_of[source or ""]), key=len)
            if smaller is not larger:
                larger += smaller
                family_of.update(dict.fromkeys(smaller, larger))
    return (family for path, family in family_of.items() if family[0] == path)


def starts_empty(calls: list[Call], by_path: dict[str, list[Call]]) -> bool:
    """Whether no answer suggests a stream from before the history, which could hold anything."""
    began: dict[str | None, float] = {}
    for call in calls:
        if call.method == "PUT" and call.status in (201, None):
            began.setdefault(call.path, call.start)
    for call in calls:
        if call.source and call.source not in by_path and call.status != 404:
            return False
        is_found = call.succeeded and call.status != 201 and call.method != "OPTIONS"
        is_blocked = call.status == 410 or (call.status == 409 and not call.source)
        if (is_found or is_blocked) and call.end < began.get(call.path, call.end + 1):
            return False
        if call.source and call.status in (201, 409) and call.source not in began:
            return False
    return bool(began)


def settle(calls: list[Call], library: list[Written | Consumed], context: Context) -> bool:
    """Searches the calls of one family. Returns whether it found an order."""
    try:
        result = search(calls, context, MOST_STEPS)
    except OutOfSteps:
        return False
    if isinstance(result, Stuck):
        context.violations.append(violation_of(result, context))
        return False
    _count(result, context)
    context.violations += check_library(library, result, context)
    return True


def violation_of(stuck: Stuck, context: Context) -> Violation:
    move, misfit = stuck
    if isinstance(misfit, WrongData):
        misfit = _explain(misfit, move, context)
    elif misfit.rule is rules.UP_TO_DATE_ONLY_AT_TAIL and not _is_only_short(move, context):
        misfit.rule = rules.DURABLE
    contrast = Contrast(misfit.expected, misfit.got or move.call.answer, misfit.note)
    harmed = [misfit.harmed.name] if misfit.harmed else []
    return misfit.rule.broken(move.end, misfit.headline, contrast, *harmed, move.call.name)


def _is_only_short(read: Move, context: Context) -> bool:
    """Whether a page had data, and what it lacked was still there for a later read."""
    call, span = read.call, read.span
    if span is None or not any(part.strip(b"[]") for part in span.parts):
        return False
    later = (each for each in context.calls if each.path == call.path and each.start > call.end)
    return any(other.until > span.until for each in later for other in each.spans)


def _explain(wrong: WrongData, move: Move, context: Context) -> Misfit:
    stream, path = wrong.stream, move.call.path
    data, is_json = stream.data or b"", stream.media == JSON
    expected = data[wrong.place :]
    due, got, _ = diagnosis_of(stream, context).contrast(expected, wrong.seen, move.end)
    at = first_difference(expected, wrong.seen)
    if wrong.place + at < stream.inherited:
        headline = f"The fork {path} does not start with its source's data."
        return Misfit(rules.FORK_IS_PREFIX, headline, due, got, harmed=stream.birth)
    if wrong.seen in data:
        rule = rules.NOW_SKIPS_DATA if move.call.asked_offset == NOW else rules.READS_IN_ORDER
        return Misfit(rule, "A reader skips or repeats data.", due, got)
    last_end = max((end for end in stream.ends if end <= wrong.place + at), default=0)
    rest = wrong.seen[max(0, last_end - wrong.place) :]
    for call in context.calls:
        written = context.payload(call.body, is_json)
        if written and rest.startswith(written):
            rule, headline = (
                rules.ONE_ORDER,
                f"No order of the requests explains what {path} holds.",
            )
            if call.path != path:
                rule = rules.FORK_IS_PREFIX
                headline = f"What was written to {call.path} shows in {path}."
            elif call.end < stream.birth.start:
                rule = rules.DELETE_IS_FINAL
                headline = f"Data of a deleted stream is back in {path}."
            return Misfit(rule, headline, due, got, harmed=call)
    return Misfit(rules.AS_WRITTEN, "The stream holds data that nobody wrote.", due, got)


def _count(found: Found, context: Context) -> None:
    """Counts as judged what the fast check had skipped, as far as this order has tested it."""
    tally = context.tally
    skipped = {move.call for move, _ in found.steps if tally.withdraw(gaps.SEARCHABLE, move.call)}
    tally.count(invariants.LINEARIZABLE, len(skipped))
    looked_at: set[Call] = set()  # the births of the streams whose tails a later step looks at
    for move, state in reversed(found.steps):
        call, stream, span = move.call, state.get(move.call.path), move.span
        if stream is None or move.is_blind:
            continue
        is_placed = span is not None and found.machine.reads.start_of(stream, span) is not None
        if move.kind == "head" or (is_placed and span and span.at_tail):
            looked_at.add(stream.birth)
        if call not in skipped:
            continue
        if stream.data is None and call.succeeded and (span or call.appended):
            tally.skip(gaps.UNDEFINED_CONTENT, call)
        elif move.kind == "post" and call.appended:
            if stream.birth in looked_at:
                tally.count(invariants.NO_LOST_MESSAGE)
            else:
                tally.skip(gaps.UNREAD_APPEND, call)
        elif move.kind == "read" and span and not is_placed:
            tally.skip(gaps.FOREIGN_OFFSET, call)
        elif move.kind == "read" and span and span.parts and stream.data:
            diagnosis_of(stream, context).decode(
                span
            )  # which notes a value that reads back changed
            tally.count(invariants.GAPLESS_READ)
            tally.count(invariants.PAYLOAD_INTACT)
            tally.count(invariants.FORK_ISOLATION, bool(stream.birth.source))

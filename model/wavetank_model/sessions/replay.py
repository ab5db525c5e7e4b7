"""What the requests of durable agents show of their recovery."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

from wavetank_model.sessions.invariants import PRODUCER_DIVERGED, REPLAY_REPEATS_NOTHING
from wavetank_model.streams.calls import NOW, START, Call, number
from wavetank_model.verdict import Contrast, Violation


def check_agent(calls: list[Call], crashes: list[float], retries: int) -> Iterator[Violation]:
    """`calls` are those of one agent to one stream, in order.

    An agent goes on only from a result that is journaled, so a request that goes back is a repeat.
    """
    for method in "GET", "POST":
        sent = [call for call in calls if call.method == method]
        furthest = None
        for call in sent:
            if furthest and _place(call) < _place(furthest) and _id(call) == _id(furthest):
                evidence = Contrast(
                    f"no earlier request than {_describe(furthest)}", _describe(call)
                )
                headline = "An agent repeats a request whose result it had journaled."
                yield REPLAY_REPEATS_NOTHING.broken(call.start, headline, evidence, call.name)
            else:
                furthest = call
    yield from _check_budget((call for call in calls if call.method == "POST"), crashes, retries)
    for call in calls:
        stated = number(call.reply_headers, "producer-seq")
        if call.succeeded and call.producer and stated and stated > call.producer.seq:
            evidence = Contrast(
                f"Producer-Seq: {call.producer.seq}, as {call.name} sent {call.producer}",
                f"Producer-Seq: {stated}, so another writer has used that id",
            )
            headline = "Two branches write as one producer, so an append of one is dropped."
            yield PRODUCER_DIVERGED.broken(call.end, headline, evidence, call.name)


def count_agent(calls: list[Call], crashes: list[float], retries: int) -> Counter[str]:
    """How many of the calls that `check_agent` judges could have broken each of its rules.

    Only recovery can repeat a request, so that rule's cases are the requests that follow a crash
    and an earlier request of their kind, and the appends whose tries used up their budget.
    """
    cases = Counter[str]()
    for method in "GET", "POST":
        starts = [call.start for call in calls if call.method == method]
        if starts:
            crashed_at = min((crash for crash in crashes if crash > starts[0]), default=math.inf)
            cases[REPLAY_REPEATS_NOTHING.name] += sum(start > crashed_at for start in starts)
    for tries in _tries(call for call in calls if call.method == "POST"):
        if len(tries) > retries:
            cases[REPLAY_REPEATS_NOTHING.name] += 1
    for call in calls:
        if call.succeeded and call.producer and "producer-seq" in call.reply_headers:
            cases[PRODUCER_DIVERGED.name] += 1
    return cases | Counter(each.invariant for each in check_agent(calls, crashes, retries))


def _tries(posts: Iterable[Call]) -> Iterator[list[Call]]:
    """The requests of each append in turn."""
    return (list(group) for _, group in groupby(posts, lambda call: call.producer))


def _check_budget(posts: Iterable[Call], crashes: list[float], retries: int) -> Iterator[Violation]:
    """Each crash may take back the result of one try."""
    for tries in _tries(posts):
        first, last = tries[0], tries[-1]
        lost = sum(first.start < crash < last.start for crash in crashes)
        if len(tries) > 1 + retries + lost:
            expected = (
                f"at most {1 + retries + lost} tries: {retries} retries, and {lost} for crashes"
            )
            evidence = Contrast(expected, f"{len(tries)} tries")
            headline = "A crash gives an agent a new retry budget."
            yield REPLAY_REPEATS_NOTHING.broken(last.start, headline, evidence, last.name)


def _id(call: Call) -> str | None:
    return call.producer.id if call.producer else None


def _place(call: Call) -> tuple[int, str]:
    if call.producer:
        return call.producer.seq, ""
    offset = call.asked_offset
    if offset in (START, NOW):
        return 0, ""
    return 0, offset


def _describe(call: Call) -> str:
    return f"a POST of {call.producer}" if call.producer else f"a GET at {call.asked_offset}"

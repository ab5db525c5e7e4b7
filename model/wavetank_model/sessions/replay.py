"""What the requests of durable agents show of their recovery."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from wavetank_model.sessions.invariants import PRODUCER_DIVERGED, REPLAY_REPEATS_NOTHING
from wavetank_model.streams.calls import NOW, START, Call, number
from wavetank_model.verdict import Violation


def check_agent(calls: list[Call], crashes: list[float], retries: int) -> Iterator[Violation]:
    """`calls` are those of one agent to one stream, in order.

    An agent goes on only from a result that is journaled, so a request that goes back is a repeat.
    """
    for method in "GET", "POST":
        sent = [call for call in calls if call.method == method]
        furthest = None
        for call in sent:
            if furthest and _place(call) < _place(furthest) and _id(call) == _id(furthest):
                evidence = f"{_describe(call)} was sent after {_describe(furthest)}"
                headline = "An agent repeats a request whose result it had journaled."
                yield REPLAY_REPEATS_NOTHING.broken(call.start, headline, evidence, call.name)
            else:
                furthest = call
    yield from _check_budget((call for call in calls if call.method == "POST"), crashes, retries)
    for call in calls:
        stated = number(call.reply_headers, "producer-seq")
        if call.succeeded and call.producer and stated and stated > call.producer.seq:
            evidence = f"{call} sent {call.producer}, and the server had {stated} already"
            headline = "Two branches write as one producer."
            yield PRODUCER_DIVERGED.broken(call.end, headline, evidence, call.name)


def _check_budget(posts: Iterable[Call], crashes: list[float], retries: int) -> Iterator[Violation]:
    """Each crash may take back the result of one try."""
    for _, group in groupby(posts, lambda call: call.producer):
        first, *_, last = (tries := list(group)) * 2
        lost = sum(first.start < crash < last.start for crash in crashes)
        if len(tries) > 1 + retries + lost:
            evidence = f"{len(tries)} tries, with {retries} retries allowed and {lost} crashes"
            headline = "A crash gives an agent a new retry budget."
            yield REPLAY_REPEATS_NOTHING.broken(last.start, headline, evidence, last.name)


def _id(call: Call) -> str | None:
    return call.producer.id if call.producer else None


def _place(call: Call) -> tuple[int, str]:
    offset = call.asked_offset
    return (
        (call.producer.seq, "") if call.producer else (0, "" if offset in (START, NOW) else offset)
    )


def _describe(call: Call) -> str:
    return f"a POST of {call.producer}" if call.producer else f"a GET at {call.asked_offset}"

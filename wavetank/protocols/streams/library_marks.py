"""The marks that say what the client library under test met in a run.

One is a retry that was answered as a duplicate. `marks.py` has those of the server.
"""

from collections.abc import Iterator, Sequence

from wavetank.protocols.workload import Mark
from wavetank_model.streams.history import Consumed, Exchange, StreamOperation

MARKS = {
    "retry-met-append": Mark(
        "A writer's retry was answered as a duplicate", ("producer", "resending")
    ),
    "reader-resumed": Mark(
        "A new reader went on from another's checkpoint", ("close", "long-poll", "resuming")
    ),
    "reader-ended": Mark("A reader reached a clean end", ("close", "long-poll")),
    "catch-up-paged": Mark(
        "A catch-up read met a page that stopped short of the tail, and ended cleanly",
        ("catch-up", "limits"),
    ),
}


def reached(history: Sequence[StreamOperation]) -> Iterator[str]:
    followed: set[str] = set()
    caught_up: set[str] = set()  # a read is in the history before its requests
    for each in history:
        if isinstance(each, Exchange) and each.by_library:
            if _is_a_duplicate(each):
                yield "retry-met-append"
            if each.name in caught_up and _is_a_short_page(each):
                yield "catch-up-paged"
        elif isinstance(each, Consumed):
            if each.name in followed:
                yield "reader-resumed"
            if each.ending == "end":
                yield "reader-ended"
            if each.ending == "caught-up":
                caught_up.add(each.name)
            followed.add(each.name)


def _is_a_duplicate(answer: Exchange) -> bool:
    if answer.status != 204 or "stream-closed" in answer.reply_headers:
        return False
    return "producer-id" in answer.headers and bool(answer.body)


def _is_a_short_page(answer: Exchange) -> bool:
    if answer.status != 200 or "live=sse" in answer.query:
        return False
    return "stream-up-to-date" not in answer.reply_headers

"""Whichever of a path's streams a read met, all that it gives must have been written there."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import pairwise

from wavetank_model.streams import invariants as rules
from wavetank_model.streams.calls import START, Call, spans
from wavetank_model.streams.values import Messages, show_bytes
from wavetank_model.verdict import Violation


def check_inventions(unplaced: Iterable[Call], calls: list[Call]) -> Iterator[Violation]:
    """Looks at reads from the start, among the `calls` of one path, that met no known life."""
    reads = [call for call in unplaced if call.method == "GET" and call.asked_offset == START]
    if not reads or any(call.source for call in calls):  # a fork also holds its source's data
        return
    # Before the first creation, a read may have met a stream that is older than the history.
    births = [call.end for call in calls if call.method == "PUT" and call.status == 201]
    reads = [call for call in reads if births and call.start > births[0]]
    bodies = sorted({call.body for call in calls if call.body})
    messages = Messages()
    batches = sorted({batch for body in bodies if (batch := messages.written(body))})
    if _are_ambiguous(bodies) or _are_ambiguous(batches):
        return
    for call in reads:
        if "live=sse" in call.exchange.query or not any(spans(call)):
            continue
        # The content type may differ from life to life, so either reading excuses the data.
        reply = call.exchange.reply
        if _is_made_of(reply, bodies):
            continue
        keys = messages.read(reply, [])
        if keys is None or not _is_made_of(keys, batches):
            headline = "The stream holds data that no sequence of its appends explains."
            evidence = f"{call.name} read {show_bytes(reply)}"
            yield rules.PAYLOAD_INTACT.broken(call.end, headline, evidence, call.name)


def _are_ambiguous(pieces: list[bytes]) -> bool:
    return any(longer.startswith(shorter) for shorter, longer in pairwise(pieces))


def _is_made_of(data: bytes, pieces: list[bytes]) -> bool:
    """`pieces` are sorted, and none starts with another. A page may end inside the last one."""
    index, longest = 0, max(map(len, pieces), default=1)
    while rest := data[index : index + longest]:
        rank = bisect_right(pieces, rest)
        if not rank or not rest.startswith(pieces[rank - 1]):
            return rank < len(pieces) and pieces[rank].startswith(rest)
        index += len(pieces[rank - 1])
    return True

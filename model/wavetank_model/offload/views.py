"""The checks that need only the history, and so judge any deployment.

Messages are unique, so the last view gives the order. It is checked against real time, and every
other view against it. There is no search: the cost is the total length of the views.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from wavetank_model.check import Judgement
from wavetank_model.history import Operation
from wavetank_model.offload.invariants import (
    HISTORY_IS_PREFIX,
    NO_DUPLICATE_MESSAGE,
    NO_LOST_MESSAGE,
)
from wavetank_model.verdict import Violation, excerpt, first_difference, quote


class _Call(Operation, kw_only=True):
    conversation: str
    error: str = ""  # the status and the text, if it was answered with one
    failed_at: float = math.inf


class Append(_Call, kw_only=True, tag="append"):
    message: str
    keyed: bool = True  # sent with an idempotency key that all its retries share


class Read(_Call, kw_only=True, tag="history"):
    messages: list[str] = []  # noqa: RUF012 (msgspec copies it)
    problem: str = ""  # why the answer could not be rebuilt


class _Message:
    """All the requests that carried one message."""

    def __init__(self, first: Append) -> None:
        self.name = first.name
        self.sent = math.inf
        self.acknowledged = math.inf
        self.keyed = False
        self.unkeyed_copies = 0


def check_views(history: Iterable[Append | Read]) -> Judgement:
    sent: defaultdict[str, dict[str, _Message]] = defaultdict(dict)
    reads: defaultdict[str, list[Read]] = defaultdict(list)
    for operation in history:
        if isinstance(operation, Read):
            if operation.outcome == "ok":
                reads[operation.conversation].append(operation)
        elif operation.outcome != "fail":
            _note(sent[operation.conversation], operation)
    judgement = Judgement()
    for conversation in dict.fromkeys([*reads, *sent]):
        views = sorted(reads[conversation], key=lambda view: view.start)
        judgement.violations += _check_conversation(sent[conversation], views)
        _count(judgement, sent[conversation], views)
    return judgement


def _count(judgement: Judgement, sent: dict[str, _Message], views: list[Read]) -> None:
    judgement.judged[HISTORY_IS_PREFIX.name] += len(views)
    rebuilt = [view for view in views if not view.problem]
    last_read = rebuilt[-1].start if rebuilt else -math.inf
    for message in sent.values():
        if message.acknowledged < last_read:
            judgement.judged[NO_LOST_MESSAGE.name] += 1
        elif message.acknowledged < math.inf:
            judgement.unjudged[NO_LOST_MESSAGE.name, "no history was read after the append"] += 1
        if message.keyed and message.sent < last_read:
            judgement.judged[NO_DUPLICATE_MESSAGE.name] += 1


def _note(sent: dict[str, _Message], append: Append) -> None:
    message = sent.get(append.message) or sent.setdefault(append.message, _Message(append))
    message.sent = min(message.sent, append.start)
    if append.outcome == "ok":
        message.acknowledged = min(message.acknowledged, append.end)
    if append.keyed:
        message.keyed = True
    else:
        message.unkeyed_copies += 1


def _check_conversation(sent: dict[str, _Message], views: list[Read]) -> Iterator[Violation]:
    for view in views:
        if view.problem:
            headline = "A reader that follows the read contract cannot rebuild the conversation."
            yield HISTORY_IS_PREFIX.broken(view.end, headline, view.problem, view.name)
    views = [view for view in views if not view.problem]
    if not views:
        return
    last = views[-1]
    # A view that overlaps the last one may be the newer of the two.
    order = max((view for view in views if view.end >= last.start), key=lambda v: len(v.messages))
    if broken := next(_check_order(sent, order), None):
        # The first view that shows the same damage makes the shorter story.
        for view in views:
            earlier = next(_check_order(sent, view), None)
            if earlier and earlier.invariant == broken.invariant:
                yield earlier
                return
    yield from _check_against_order(sent, views, order)


def _check_order(sent: dict[str, _Message], view: Read) -> Iterator[Violation]:
    """One view on its own: nothing invented, repeated, missing, or out of real-time order."""
    copies: Counter[str] = Counter()
    latest: _Message | None = None
    for position, value in enumerate(view.messages):
        message = sent.get(value)
        copies[value] += 1
        if message is None or message.sent > view.end:
            headline = f"A reader gets {quote(value)}, which nobody had appended."
            yield HISTORY_IS_PREFIX.broken(view.end, headline, _rebuilt(view, position), view.name)
        elif copies[value] > message.keyed + message.unkeyed_copies:
            headline = f"{quote(value)} is in the conversation {copies[value]} times."
            evidence = _rebuilt(view, position)
            yield NO_DUPLICATE_MESSAGE.broken(view.end, headline, evidence, view.name)
        elif copies[value] == 1 and latest and message.acknowledged < latest.sent:
            headline = f"{message.name} ended before {latest.name} began, yet comes after it."
            yield HISTORY_IS_PREFIX.broken(view.end, headline, _rebuilt(view, position), view.name)
        elif latest is None or message.sent > latest.sent:
            latest = message
    for value, message in sent.items():
        if value not in copies and message.acknowledged < view.start:
            yield _lost(value, view)
        elif value not in copies and latest and message.acknowledged < latest.sent:
            headline = f"A reader that follows the read contract skips {quote(value)}."
            yield HISTORY_IS_PREFIX.broken(view.end, headline, _rebuilt(view), view.name)


def _check_against_order(
    sent: dict[str, _Message], views: list[Read], order: Read
) -> Iterator[Violation]:
    positions = {value: index for index, value in reversed(list(enumerate(order.messages)))}
    # Once an append or a view has ended, every later view must reach at least that far.
    floors: list[tuple[float, int, str]] = [(v.end, len(v.messages), v.name) for v in views]
    floors += [(sent[value].acknowledged, index + 1, "") for value, index in positions.items()]
    floors.sort(reverse=True)
    acknowledged, seen, seen_by = 0, 0, ""
    for view in views:
        while floors and floors[-1][0] < view.start:
            _, length, reader = floors.pop()
            if not reader:
                acknowledged = max(acknowledged, length)
            elif length > seen:
                seen, seen_by = length, reader
        length = len(view.messages)
        if view.messages != order.messages[:length]:
            yield _diverged(view, order)
        elif length < acknowledged:
            yield _lost(order.messages[acknowledged - 1], view)
        elif length < seen:
            headline = f"The conversation shrank: {seen_by} had already shown {seen} messages."
            yield HISTORY_IS_PREFIX.broken(view.end, headline, _rebuilt(view), view.name)
        elif length and sent[view.messages[-1]].sent > view.end:
            yield from _check_order(sent, view)


def _diverged(view: Read, order: Read) -> Violation:
    at = first_difference(view.messages, order.messages)
    evidence = f"expected a prefix of {excerpt(order.messages, at)}, {_rebuilt(view, at)}"
    value = view.messages[at]
    if value not in order.messages:
        headline = f"{view.name} shows {quote(value)}, which {order.name} does not have."
        return HISTORY_IS_PREFIX.broken(max(view.end, order.end), headline, evidence, view.name)
    if value in view.messages[:at]:
        headline = f"A reader that follows the read contract gets {quote(value)} twice."
    else:
        headline = f"A reader that follows the read contract skips {quote(order.messages[at])}."
    return HISTORY_IS_PREFIX.broken(view.end, headline, evidence, view.name)


def _lost(value: str, view: Read) -> Violation:
    headline = f"{quote(value)} was acknowledged, but a later history does not have it."
    return NO_LOST_MESSAGE.broken(view.end, headline, _rebuilt(view), view.name)


def _rebuilt(view: Read, around: int | None = None) -> str:
    return f"rebuilt {excerpt(view.messages, len(view.messages) - 4 if around is None else around)}"

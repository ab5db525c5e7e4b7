"""The checks that need only the history, and so judge any deployment.

Messages are unique, so the last view gives the order. It is checked against real time, and every
other view against it. There is no search: the cost is the total length of the views.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from operator import itemgetter

from wavetank_model.check import Judgement
from wavetank_model.history import Operation
from wavetank_model.offload.invariants import (
    HISTORY_IS_PREFIX,
    NO_DUPLICATE_MESSAGE,
    NO_LOST_MESSAGE,
)
from wavetank_model.verdict import (
    Contrast,
    Invariant,
    Violation,
    differing,
    excerpt,
    first_difference,
    quote,
)

NOT_IN_ARCHIVE = "{} was acknowledged, and the archive does not have it."
_SKIPS = "A reader that follows the read contract skips {}."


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
    is_partial: bool = False  # the archive lacked some, and `messages` are the others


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
    conversations = dict.fromkeys([*reads, *sent])
    for conversation in conversations:
        views = sorted(reads[conversation], key=lambda view: view.start)
        for violation in _check_conversation(sent[conversation], views):
            if len(conversations) > 1:
                violation = violation.noting(f"the conversation is {quote(conversation)}")
            judgement.violations.append(violation)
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
            yield _unreadable(sent, view)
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
    for value in view.messages:
        message = sent.get(value)
        copies[value] += 1
        if message is None or message.sent > view.end:
            headline = f"A reader gets {quote(value)}, which nobody had appended."
            yield _wrong(HISTORY_IS_PREFIX, headline, sent, view)
        elif copies[value] > message.keyed + message.unkeyed_copies:
            headline = f"{quote(value)} is in the conversation {view.messages.count(value)} times."
            yield _wrong(NO_DUPLICATE_MESSAGE, headline, sent, view, message.name)
        elif copies[value] == 1 and latest and message.acknowledged < latest.sent:
            headline = f"{message.name} ended before {latest.name} began, yet comes after it."
            due = sorted(_due(sent, view), key=lambda each: sent[each].sent)
            names = message.name, latest.name, view.name
            yield HISTORY_IS_PREFIX.broken(
                view.end, headline, differing(due, view.messages), *names
            )
        elif latest is None or message.sent > latest.sent:
            latest = message
    for value, message in sent.items():
        if value not in copies and message.acknowledged < view.start:
            yield _lost(value, sent, view)
        elif value not in copies and latest and message.acknowledged < latest.sent:
            yield _wrong(HISTORY_IS_PREFIX, _SKIPS.format(quote(value)), sent, view, message.name)


def _check_against_order(
    sent: dict[str, _Message], views: list[Read], order: Read
) -> Iterator[Violation]:
    positions = {value: index for index, value in reversed(list(enumerate(order.messages)))}
    # Once an append or a view has ended, every later view must reach at least that far.
    floors: list[tuple[float, int, Read | None]] = [(v.end, len(v.messages), v) for v in views]
    floors += [(sent[value].acknowledged, index + 1, None) for value, index in positions.items()]
    floors.sort(key=itemgetter(0, 1), reverse=True)
    acknowledged, seen, seen_by = 0, 0, order
    for view in views:
        while floors and floors[-1][0] < view.start:
            _, length, reader = floors.pop()
            if reader is None:
                acknowledged = max(acknowledged, length)
            elif length > seen:
                seen, seen_by = length, reader
        length = len(view.messages)
        if view.messages != order.messages[:length]:
            yield _diverged(sent, view, order)
        elif length < acknowledged:
            yield _lost(order.messages[acknowledged - 1], sent, view)
        elif length < seen:
            headline = f"The conversation shrank: {seen_by.name} had already shown {seen} messages."
            contrast = differing(seen_by.messages, view.messages)
            gone = [sent[value].name for value in seen_by.messages[length:] if value in sent]
            names = *gone[:1], seen_by.name, view.name
            yield HISTORY_IS_PREFIX.broken(view.end, headline, contrast, *names)
        elif length and sent[view.messages[-1]].sent > view.end:
            yield from _check_order(sent, view)


def _diverged(sent: dict[str, _Message], view: Read, order: Read) -> Violation:
    at = first_difference(view.messages, order.messages)
    value = view.messages[at]
    is_gone = value not in order.messages
    is_displaced = at < len(order.messages) and sent[order.messages[at]].sent > view.end
    if is_gone or (is_displaced and value not in view.messages[:at]):
        headline = f"{view.name} shows {quote(value)}, which {order.name} has in another place."
        if is_gone:
            headline = f"{view.name} shows {quote(value)}, which {order.name} does not have."
        contrast = differing(view.messages, order.messages)
        names = [sent[value].name] if value in sent else []
        time = max(view.end, order.end)
        return HISTORY_IS_PREFIX.broken(time, headline, contrast, *names, view.name, order.name)
    if value in view.messages[:at]:
        headline = f"A reader that follows the read contract gets {quote(value)} twice."
    else:
        value = order.messages[at]
        headline = _SKIPS.format(quote(value))
    # The order is that of a later read, so it goes on to messages that nobody had sent yet.
    end = max(index for index, each in enumerate(order.messages) if each in view.messages)
    reached = order.messages[: max(end, at) + 1]
    due = [each for each in reached if sent[each].sent <= view.end]
    contrast = differing(due, view.messages)
    return HISTORY_IS_PREFIX.broken(view.end, headline, contrast, sent[value].name, view.name)


def _unreadable(sent: dict[str, _Message], view: Read) -> Violation:
    present = set(view.messages)
    acknowledged = (value for value, each in sent.items() if each.acknowledged < view.start)
    lost = [value for value in acknowledged if value not in present] if view.is_partial else []
    if lost:
        headline = NOT_IN_ARCHIVE.format(quote(lost[0]))
        contrast = differing(_due(sent, view), view.messages, view.problem)
        # Released failure files and scenarios know this breach under this invariant.
        rule = HISTORY_IS_PREFIX.doing("lost-data")
        return rule.broken(view.end, headline, contrast, sent[lost[0]].name, view.name)
    headline = "A reader that follows the read contract cannot rebuild the conversation."
    contrast = Contrast(excerpt(_due(sent, view)), f"no conversation: {view.problem}")
    return HISTORY_IS_PREFIX.broken(view.end, headline, contrast, view.name)


def _lost(value: str, sent: dict[str, _Message], view: Read) -> Violation:
    headline = f"{quote(value)} was acknowledged, but a later history does not have it."
    return _wrong(NO_LOST_MESSAGE, headline, sent, view, sent[value].name)


def _wrong(
    rule: Invariant, headline: str, sent: dict[str, _Message], view: Read, *harmed: str
) -> Violation:
    contrast = differing(_due(sent, view), view.messages)
    return rule.broken(view.end, headline, contrast, *harmed, view.name)


def _due(sent: dict[str, _Message], view: Read) -> list[str]:
    """The view, mended: without what it invents or repeats, and with what it must not lack."""
    due = [v for v in dict.fromkeys(view.messages) if v in sent and sent[v].sent <= view.end]
    present = set(due)
    owed_until = max([view.start, *(sent[value].sent for value in due)])
    for value, message in sent.items():
        if value not in present and message.acknowledged < owed_until:
            later = (index for index, each in enumerate(due) if sent[each].sent > message.sent)
            due.insert(next(later, len(due)), value)
    return due

"""The checks of the offload protocol. `views` and `published` judge several in one pass."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from wavetank_model.check import Answer, Check, Judgement, Part, Stated
from wavetank_model.general import Ends, Stall
from wavetank_model.history import Operation
from wavetank_model.offload import invariants as rules
from wavetank_model.offload.ledger import Ledger, append_of, in_order
from wavetank_model.offload.published import OVERWRITTEN
from wavetank_model.offload.symptoms import telling_losses
from wavetank_model.offload.views import Append, Read
from wavetank_model.offload.writes import WritesBounded
from wavetank_model.verdict import Contrast, Invariant, Violation, excerpt, quote

Acknowledged = Mapping[str, str]  # the conversation of each message whose append succeeded


class Bound(NamedTuple):
    """How much hot state sets off an offload when nothing goes wrong.

    Some handlers count messages and some count bytes, so state must reach both to be too much.
    """

    messages: int
    characters: int


class Rest(NamedTuple):
    """Hot state, at a time when the handlers had nothing left to do."""

    time: float
    hot: frozenset[str]
    bound: Bound
    unfinished: Mapping[str, tuple[str, str]]  # by conversation: an invocation, and why it goes on


class Hang(NamedTuple):
    """Appends were made while the archive did not answer."""

    appends: int
    held_a_call: bool
    stall: Stall | None


class Faulty(NamedTuple):
    """From the first fault until the last had worn off."""

    start: float
    end: float


class Archived(Stated):
    """A case is an acknowledged message that left hot state."""

    def judge(
        self, ledger: Ledger | None, acknowledged: Acknowledged, judgement: Judgement
    ) -> Iterator[Answer]:
        yield from judgement.about(self.name)
        if ledger is None:
            return
        yield self.held(len(ledger.reclaimed & acknowledged.keys()))
        for loss in ledger.losses:
            # What a killed append left behind may be dropped.
            lost = in_order(loss.messages & acknowledged.keys())
            if lost and loss.rule is self.invariant:
                headline = "Messages have left Restate's state, and the archive does not have them."
                if loss.rule is rules.ARCHIVE_IMMUTABLE:
                    headline = OVERWRITTEN
                contrast = Contrast(f"{excerpt(lost)} in a whole file of the archive", loss.how)
                names = append_of(lost[0]), *filter(None, loss.invocations)
                yield loss.rule.broken(loss.time, headline, contrast, *names)


class _Bounded(Stated):
    """A case is a conversation."""

    def _judge(self, rest: Rest, acknowledged: Acknowledged) -> Iterator[Answer]:
        by_conversation: dict[str, list[str]] = {key: [] for key in acknowledged.values()}
        for message in rest.hot & acknowledged.keys():
            by_conversation[acknowledged[message]].append(message)
        yield self.held(len(by_conversation))
        for key, hot in by_conversation.items():
            if len(hot) >= rest.bound.messages and sum(map(len, hot)) >= rest.bound.characters:
                yield self._overfull(rest, key, in_order(hot))

    def _overfull(self, rest: Rest, key: str, hot: list[str]) -> Violation:
        headline = f"Offloading has stopped with {len(hot)} messages in state."
        names, reason = [append_of(hot[0]), append_of(hot[-1])], "no invocation is at work on it"
        if key in rest.unfinished:
            headline = f"An offload never ends, so {len(hot)} messages stay in state."
            names[1], reason = rest.unfinished[key]
        contrast = Contrast(
            f"fewer than {rest.bound.messages} messages in the state of {quote(key)}",
            f"{len(hot)} messages: {excerpt(hot)}",
            reason,
        )
        return self.invariant.broken(rest.time, headline, contrast, *names)


class BacklogDrains(_Bounded):
    def judge(self, after_faults: Rest | None, acknowledged: Acknowledged) -> Iterator[Answer]:
        if after_faults:
            yield from self._judge(after_faults, acknowledged)


class HotStateBounded(_Bounded):
    def judge(self, after_two_pages: Rest | None, acknowledged: Acknowledged) -> Iterator[Answer]:
        if after_two_pages:
            yield from self._judge(after_two_pages, acknowledged)


class AppendNeverWaits(Stated):
    """A case is an append that was made while the archive hung."""

    def judge(self, hang: Hang | None) -> Iterator[Answer]:
        if hang is None:
            return
        if hang.stall:
            yield hang.stall.breaks(self.invariant)
        if hang.held_a_call:
            yield self.held(hang.appends)
        else:
            yield self.unjudged("the handlers did not call the archive while it hung", hang.appends)


class EventuallyDelivered(Ends):
    def judge(  # type: ignore[override]
        self,
        stall: Stall | None,
        history: Sequence[Operation],
        faulty: Faulty,
        ledger: Ledger | None,
        acknowledged: Acknowledged,
    ) -> Iterator[Answer]:
        answers = list(super().judge(stall, history))
        for read in history:
            if isinstance(read, Read) and read.error and faulty.end < read.start:
                headline = "With no fault left, a read of the history still fails."
                answers.append(_failed(self.invariant, headline, read))
        return telling_losses(answers, history, ledger, acknowledged)


class FailsOnlyForCause(Stated):
    """A case is a call that met no fault: it ended before the first, or began after the last."""

    def judge(
        self,
        history: Sequence[Append | Read],
        faulty: Faulty,
        ledger: Ledger | None,
        acknowledged: Acknowledged,
    ) -> Iterator[Answer]:
        for call in (call for call in history if call.error or call.outcome == "ok"):
            if min(call.end, call.failed_at) < faulty.start or call.start > faulty.end:
                yield self.held(1)
                if call.error:
                    what = "An append" if isinstance(call, Append) else "A read of the history"
                    headline = f"{what} fails, though no fault touched it."
                    failed = _failed(self.invariant, headline, call)
                    yield from telling_losses([failed], history, ledger, acknowledged)
            elif call.error:
                yield self.unjudged("a fault may have made the call fail")


def _failed(rule: Invariant, headline: str, call: Append | Read) -> Violation:
    contrast = Contrast(f"{call.name} to succeed", call.error)
    return rule.broken(call.failed_at, headline, contrast, call.name)


CHECKS: tuple[Check, ...] = (
    Part(rules.NO_LOST_MESSAGE),
    Part(rules.NO_DUPLICATE_MESSAGE),
    Part(rules.HISTORY_IS_PREFIX),
    Archived(rules.ARCHIVE_BEFORE_RECLAIM),
    Archived(rules.ARCHIVE_IMMUTABLE),
    Part(rules.SEALED_RESERVATION),
    HotStateBounded(rules.HOT_STATE_BOUNDED),
    BacklogDrains(rules.BACKLOG_DRAINS),
    WritesBounded(rules.ARCHIVE_WRITES_BOUNDED),
    AppendNeverWaits(rules.APPEND_NEVER_WAITS),
    EventuallyDelivered(rules.EVENTUALLY_DELIVERED),
    FailsOnlyForCause(rules.FAILS_ONLY_FOR_CAUSE),
)

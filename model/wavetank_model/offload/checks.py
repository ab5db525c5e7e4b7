"""The checks of the offload protocol. `views` and `published` judge several in one pass."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from wavetank_model.check import Answer, Check, Judgement, Part, Stated
from wavetank_model.general import Ends, Stall
from wavetank_model.history import Operation
from wavetank_model.offload import invariants as rules
from wavetank_model.offload.ledger import Ledger, in_order
from wavetank_model.offload.views import Append, Read
from wavetank_model.offload.writes import WritesBounded
from wavetank_model.verdict import excerpt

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
    unfinished: Mapping[str, str]  # by conversation: why an invocation has not ended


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
                headline = "Messages have left hot state, and the archive does not have them."
                if loss.rule is rules.ARCHIVE_IMMUTABLE:
                    headline = "A committed file is overwritten."
                yield loss.rule.broken(loss.time, headline, f"{excerpt(lost)}: {loss.how}")


class _Bounded(Stated):
    """A case is a conversation."""

    def _judge(self, rest: Rest, acknowledged: Acknowledged) -> Iterator[Answer]:
        by_conversation: dict[str, list[str]] = {key: [] for key in acknowledged.values()}
        for message in rest.hot & acknowledged.keys():
            by_conversation[acknowledged[message]].append(message)
        yield self.held(len(by_conversation))
        for key, hot in by_conversation.items():
            if len(hot) >= rest.bound.messages and sum(map(len, hot)) >= rest.bound.characters:
                headline = f"Offloading has stopped with {len(hot)} messages in state."
                reason = rest.unfinished.get(key, "no invocation is at work on it")
                evidence = (
                    f"state holds {excerpt(in_order(hot))}, and should be offloaded at "
                    f"{rest.bound.messages} messages; {reason}"
                )
                yield self.invariant.broken(rest.time, headline, evidence)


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
        self, stall: Stall | None, history: Sequence[Operation], faulty: Faulty
    ) -> Iterator[Answer]:
        yield from super().judge(stall, history)
        for read in history:
            if isinstance(read, Read) and read.error and faulty.end < read.start:
                headline = "With no fault left, a read of the history still fails."
                yield self.invariant.broken(read.failed_at, headline, read.error, read.name)


class FailsOnlyForCause(Stated):
    """A case is a call that met no fault: it ended before the first, or began after the last."""

    def judge(self, history: Sequence[Append | Read], faulty: Faulty) -> Iterator[Answer]:
        for call in (call for call in history if call.error or call.outcome == "ok"):
            if min(call.end, call.failed_at) < faulty.start or call.start > faulty.end:
                yield self.held(1)
                if call.error:
                    what = "An append" if isinstance(call, Append) else "A read of the history"
                    headline = f"{what} fails, though no fault touched it."
                    yield self.invariant.broken(call.failed_at, headline, call.error, call.name)
            elif call.error:
                yield self.unjudged("a fault may have made the call fail")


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

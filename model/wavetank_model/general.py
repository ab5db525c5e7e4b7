"""The checks that apply to any protocol."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from wavetank_model.check import Answer, Stated
from wavetank_model.history import Operation
from wavetank_model.verdict import Contrast, Invariant, Violation

OWN_RULE = "A rule of wavetank's own, in docs/invariants.md"

CALLS_END = Invariant(
    "eventually-delivered", "Once the faults stop, every call ends", OWN_RULE, harm="stall"
)
ASSERTION = Invariant(
    "assertion",
    "No assertion fails and no exception goes unhandled, in the test or in any task",
    "The test's own code",
)


class Stall(NamedTuple):
    """Something that had to happen, and had not when the harness stopped waiting."""

    time: float
    headline: str
    evidence: Contrast
    topic: str
    others: tuple[str, ...] = ()  # the topics of those that have a part in it

    def breaks(self, rule: Invariant) -> Violation:
        return rule.broken(self.time, self.headline, self.evidence, *self.others, self.topic)


class Ends(Stated):
    """Checks that every call ends once the faults have stopped. A case is a call."""

    def judge(self, stall: Stall | None, history: Sequence[Operation]) -> Iterator[Answer]:
        yield self.held(len({each.name for each in history}))
        if stall:
            yield stall.breaks(self.invariant)


class Assertions(Stated):
    """Checks that no assertion has failed. A case is a run."""

    def judge(self, failed_assertions: list[Violation]) -> Iterator[Answer]:
        yield self.held(1)
        yield from failed_assertions

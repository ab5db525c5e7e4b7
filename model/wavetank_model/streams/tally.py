"""The result of checking a history: its violations, and what was and was not judged.

An operation that no check could judge is kept with the reason, one of the `gaps`.
"""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from wavetank_model.check import Judgement
from wavetank_model.history import Operation
from wavetank_model.streams import invariants as rules
from wavetank_model.streams.calls import Call
from wavetank_model.streams.gaps import Gap
from wavetank_model.streams.history import Consumed, Written
from wavetank_model.verdict import Invariant, Violation

Skipped = Call | Written | Consumed

_OF_WRITES = (rules.NO_LOST_MESSAGE,)
_OF_READS = (rules.GAPLESS_READ, rules.PAYLOAD_INTACT)


@dataclass
class Tally(Judgement):
    """A judgement that can also name the operations that it left alone."""

    # By the `id` of each operation, since they cannot be hashed and their names repeat.
    skipped: dict[Gap, dict[int, Operation]] = field(default_factory=dict)
    # Those of them that could conceal lost or invented data.
    suspects: dict[Gap, list[Operation]] = field(default_factory=dict)

    def count(self, rule: Invariant, cases: int = 1) -> None:
        if cases:
            self.judged[rule.name] += cases

    def skip(self, gap: Gap, *operations: Skipped) -> None:
        """Records that these operations were not judged, with `gap` as the reason.

        An operation counts once for each gap, however many checks pass over it.
        """
        for each in operations:
            operation = each.exchange if isinstance(each, Call) else each
            known = self.skipped.setdefault(gap, {})
            if id(operation) in known:
                continue
            known[id(operation)] = operation
            for rule in _charged(gap, each):
                self.unjudged[rule.name, gap.why] += 1
            if gap.hides_data and (_rules_of_data(each) or rules.NO_LOST_MESSAGE in gap.rules):
                self.suspects.setdefault(gap, []).append(operation)

    def has_skipped(self, among: Collection[Gap], each: Skipped) -> bool:
        operation = each.exchange if isinstance(each, Call) else each
        return bool(self._gaps_of(operation, among))

    def withdraw(self, settled: Collection[Gap], each: Skipped) -> bool:
        """Takes an operation out of these gaps. Returns whether it was in any."""
        operation = each.exchange if isinstance(each, Call) else each
        gaps = self._gaps_of(operation, settled)
        for gap in gaps:
            del self.skipped[gap][id(operation)]
            self.unjudged.subtract((rule.name, gap.why) for rule in _charged(gap, each))
        return bool(gaps)

    def _gaps_of(self, operation: Operation, among: Collection[Gap]) -> list[Gap]:
        """Few gaps hold any operation, and a gap is slow to hash, so it goes through those."""
        key = id(operation)
        return [gap for gap, known in self.skipped.items() if key in known and gap in among]

    def conclude(self, violations: Iterable[Violation]) -> None:
        """Stores the violations in the order of time, and drops the entries that are now empty.

        A violation is a judged case, even if it stopped the check before that could count.
        """
        self.violations = sorted(violations, key=lambda each: each.time)
        self.judged |= Counter(each.invariant for each in self.violations)
        self.unjudged = +self.unjudged
        self.skipped = {gap: known for gap, known in self.skipped.items() if known}
        for gap, operations in list(self.suspects.items()):
            operations[:] = [each for each in operations if id(each) in self.skipped.get(gap, ())]
            if not operations:
                del self.suspects[gap]


def _charged(gap: Gap, each: Skipped) -> list[Invariant]:
    charged = list(_rules_of_data(each)) if gap.hides_data else []
    charged += gap.rules
    if isinstance(each, Consumed) and each.ending == "caught-up":
        charged.append(rules.COMPLETE_CATCH_UP)
    return list(dict.fromkeys(charged))


def _rules_of_data(each: Skipped) -> tuple[Invariant, ...]:
    if not isinstance(each, Call):
        return _OF_WRITES if isinstance(each, Written) else _OF_READS
    if not each.succeeded:
        return ()
    if each.method == "GET":
        return _OF_READS
    return _OF_WRITES if each.body or each.method == "HEAD" else ()

"""Shrinking the failure of a `@wavetank.simulation` test, whose steps are code and not a plan.

Faults are dropped in real runs of the whole test. Then rehearsals find the requests that make no
difference, and the story leaves those out. What is reported and replayed is again a real run of
the whole test, so shrinking cannot invent a failure, and a repair makes its replay pass.
"""

import contextlib
import dataclasses
from collections.abc import Collection, Sequence

from msgspec.structs import replace

from wavetank.protocols.custom.rehearsal import Rehearsal, Sent
from wavetank.search.runner import Runner
from wavetank.search.shrink import Shrinker, Spent, minimize
from wavetank.search.story import Line, tell
from wavetank.search.trial import Trial
from wavetank.sim.faults import Fault
from wavetank.testing.naming import InHand
from wavetank_model.general import ASSERTION
from wavetank_model.history import Call
from wavetank_model.verdict import Violation

_FEW_REQUESTS = 6
_MOST_REQUESTS = 20_000  # in all rehearsals together
_RELATED_WRITES = 3  # how many of the writes before the failing request are always kept


class RequestShrinker(Shrinker):
    def __init__(self, runner: Runner, failing: Trial, invariant: str) -> None:
        super().__init__(runner, failing, invariant)
        self._place = _place_of(self._violation())
        self._requests_left = _MOST_REQUESTS

    def shrink(self) -> Trial:
        self._descend()
        if len(self.best.findings.history) > _FEW_REQUESTS:
            self._leave_out_requests()
        return self.best

    def _fails(self, trial: Trial) -> bool:
        """Whether it fails at the same line, since all assertions break the same invariant."""
        violation = trial.violation(self._invariant)
        return violation is not None and _place_of(violation) == self._place

    def _drop_faults(self) -> None:
        def attempt(kept: list[Fault]) -> bool:
            plan = self.best.plan
            if self._try(replace(plan, faults=kept)):
                return True
            if not kept:
                return False
            moved = _renumbered(kept, plan.faults, self._rehearse(plan.faults)[1])
            return moved != kept and self._try(replace(plan, faults=moved))

        minimize(lambda: self.best.plan.faults, attempt)

    def _leave_out_requests(self) -> None:
        whole, violation = self.best, self._violation()
        faults = whole.plan.faults
        trial, requests = self._rehearse(faults)
        if not _is_same(trial.violation(self._invariant), violation):
            return
        # A write that the system lost changes no reply when it is left out. It shows itself in a
        # run with no faults, which passes only with it.
        passes_without_faults = bool(faults) and _passes(self._rehearse([])[0])
        needed = {*violation.witnesses, *(e.topic for e in whole.events if e.kind == "fault")}
        if not passes_without_faults:
            needed.update(each.topic for each in _related_writes(requests, violation))
        optional = [each for each in requests if each.has_succeeded and each.topic not in needed]
        kept, replies = optional, [(each.key, each.reply) for each in requests]

        def attempt(candidate: list[Sent]) -> bool:
            nonlocal kept
            if self._requests_left <= 0:
                raise Spent
            left_out = set(optional) - set(candidate)
            trial, sent = self._rehearse(faults, left_out)
            if not _is_same(trial.violation(self._invariant), violation):
                return False
            if trial.plan.faults != faults or [(each.key, each.reply) for each in sent] != replies:
                return False
            if passes_without_faults and not _passes(self._rehearse([], left_out)[0]):
                return False
            kept = candidate
            return True

        with contextlib.suppress(Spent):
            minimize(lambda: kept, attempt)
        left_out = set(optional) - set(kept)
        steps = [each.step for each in requests if each not in left_out]
        real = self._runner.run_plan(replace(whole.plan, steps=steps))
        if _is_same(real.violation(self._invariant), violation):
            self.best = min(whole, real, key=lambda each: _letters(tell(each.events, violation)))

    def _rehearse(
        self, faults: list[Fault], left_out: Collection[Sent] = ()
    ) -> tuple[Trial, list[Sent]]:
        scenario, rehearsal = self._runner.scenario, Rehearsal(left_out)
        assert isinstance(scenario, InHand)
        test = dataclasses.replace(scenario.given["test"], rehearsal=rehearsal)
        runner = Runner(dataclasses.replace(scenario, given={"test": test}))
        trial = runner.run_plan(replace(self.best.plan, faults=faults))
        self._requests_left -= 1 + len(rehearsal.sent)
        return trial, rehearsal.sent


def _place_of(violation: Violation) -> str:
    """What identifies a failure, without what changes with the faults, such as a value."""
    if violation.invariant == ASSERTION.name:
        return violation.evidence.partition("\n")[0]
    return violation.headline


def _letters(story: list[Line]) -> int:
    """The size of a story in characters, since one line can name any number of requests."""
    return sum(len(line.node + line.what + line.result) for line in story)


def _passes(trial: Trial) -> bool:
    return not (trial.findings.violations or trial.problem)


def _is_same(one: Violation | None, other: Violation) -> bool:
    return one is not None and one._replace(time=0) == other._replace(time=0)


def _renumbered(kept: list[Fault], faults: list[Fault], requests: list[Sent]) -> list[Fault]:
    """Moves the kept faults to where their requests will be, once the others cause no retries.

    If the drop at `PUT /a #1` goes, so does a retry, and `POST /a #3` becomes `POST /a #2`.
    """
    moved, retries, is_cause_gone = {}, 0, False
    for request in requests:
        own = [fault for fault in faults if fault.at.startswith(f"{request.topic}: ")]
        topic = dataclasses.replace(request, number=request.number - retries).topic
        for fault in own:
            moved[fault] = replace(fault, at=topic + fault.at.removeprefix(request.topic))
        if own:
            is_cause_gone = not any(fault in kept for fault in own)
        if is_cause_gone and not request.has_succeeded:
            retries += 1
    return [moved.get(fault, fault) for fault in kept]


def _related_writes(requests: Sequence[Sent], violation: Violation) -> list[Sent]:
    """A guess at the last requests that should have changed what the failing one saw."""
    for place, witness in enumerate(requests):
        if witness.topic in violation.witnesses[-1:]:
            related = [each for each in requests[:place] if _may_change(each, witness)]
            return related[-_RELATED_WRITES:]
    return []


def _may_change(earlier: Sent, witness: Sent) -> bool:
    """Whether the earlier request may have changed what the witness saw.

    Over HTTP, that is a write to the same path, or above or below it. For a node, it is a call of
    another method with the same first argument.
    """
    if isinstance(earlier.operation, Call) and isinstance(witness.operation, Call):
        one = earlier.operation.details["arguments"][:1]
        other = witness.operation.details["arguments"][:1]
        return earlier.action != witness.action and bool(one == other)
    paths = [f"{each.target.rstrip('/')}/" for each in (earlier, witness)]
    shorter, longer = sorted(paths, key=len)
    return earlier.action not in ("GET", "HEAD") and longer.startswith(shorter)

"""Cutting a failing plan down to the operations, faults and delays that the failure needs.

The shrinker runs a simpler plan, and keeps it if the same invariant still breaks. It drops faults,
steps and their details, and shortens faults, until nothing more can go or its budget is spent. If
the story is still long, it draws other faults for the same steps and shrinks those too.
"""

import contextlib
import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import TypeVar

from msgspec.structs import replace

from wavetank.search.runner import Runner
from wavetank.search.story import tell
from wavetank.search.trial import Trial
from wavetank.sim.choices import Chooser
from wavetank.sim.clock import MS
from wavetank.sim.faults import ENDPOINT_CRASH, POWER_LOSS, SERVER_CRASH, Fault
from wavetank.sim.plan import Plan
from wavetank_model.verdict import Violation

T = TypeVar("T")

# In trace events and not in seconds, so that the result is the same on any machine.
_BUDGET = 600_000
_COST_OF_A_RUN = 100
_SHORT_STORY = 14
_MOST_MISSES = 150  # runs in a row with other faults, of which none fails

_NAME = re.compile(r"\b[a-z]\d+\b")
_COUNTER = re.compile(r"\b\d+\b")


class Spent(Exception):
    """The budget for shrinking is used up."""


class Shrinker:
    """`best` is always a failing trial, so it can be taken at any time."""

    def __init__(self, runner: Runner, failing: Trial, invariant: str) -> None:
        self.best = failing
        self._runner = runner
        self._invariant = invariant
        self._budget = _BUDGET
        self._passed: dict[bytes, int] = {}  # what each attempt cost, since many come up again
        self._least = {kind.name: kind.least for kind in runner.scenario.workload.faults}

    def shrink(self) -> Trial:
        self._descend()
        if self._length() > _SHORT_STORY:
            self._start_elsewhere()
        self._budget = _BUDGET
        self._renumber()
        return self.best

    def _violation(self) -> Violation:
        violation = self.best.violation(self._invariant)
        assert violation
        return violation

    def _length(self) -> int:
        return len(tell(self.best.events, self._violation()))

    def _fails(self, trial: Trial) -> bool:
        return trial.violation(self._invariant) is not None

    def _start_elsewhere(self) -> None:
        """A fault that is there for its timing cannot be dropped, but other runs may lack it."""
        runner, plan, budget = self._runner, self.best.plan, _BUDGET
        random, stated = Random(plan.seed), runner.scenario.document.faults
        kinds = sorted({fault.kind for fault in plan.faults})
        misses, length = 0, self._length()
        while kinds and budget > 0 and misses < _MOST_MISSES and length > _SHORT_STORY:
            rates = {kind: 3 * stated.get(kind, 0.01) for kind in kinds if random.random() < 0.8}
            chooser = Chooser((), (), rates, random, len(self.best.plan.faults))
            trial = runner.execute(plan.seed, self.best.plan.steps, chooser)
            budget -= _COST_OF_A_RUN + len(trial.events)
            misses += 1
            if trial.violation(self._invariant):
                misses = 0
                rival = Shrinker(runner, trial, self._invariant)
                rival._budget = allowance = _BUDGET // 4
                rival._descend()
                budget -= allowance - rival._budget
                if rival._length() < length:
                    self.best, length = rival.best, rival._length()

    def _descend(self) -> None:
        with contextlib.suppress(Spent):
            size = None
            while size != self._size():
                size = self._size()
                self._drop_faults()
                self._soften_faults()
                self._pin_start_times()
                self._drop_steps()
                self._drop_details()
                self._shorten_faults()

    def _size(self) -> tuple[int, int]:
        return len(self.best.plan.steps), len(self.best.plan.faults)

    def _try(self, plan: Plan, script: Sequence[Fault] = ()) -> bool:
        if self._budget <= 0:
            raise Spent
        attempt = hashlib.sha256(repr((plan, script)).encode()).digest()
        if attempt in self._passed:
            self._budget -= self._passed[attempt]
            return False
        trial = self._runner.run_plan(plan, script)
        cost = _COST_OF_A_RUN + len(trial.events)
        self._budget -= cost
        if self._fails(trial):
            self.best = trial
            return True
        self._passed[attempt] = cost
        return False

    def _drop_faults(self) -> None:
        def attempt(faults: list[Fault]) -> bool:
            return self._try(replace(self.best.plan, faults=faults))

        minimize(lambda: self.best.plan.faults, attempt)

    def _soften_faults(self) -> None:
        """If a crash is enough, the story must not send its reader looking for a missing fsync."""
        for fault in [each for each in self.best.plan.faults if each.kind == POWER_LOSS.name]:
            for crash in SERVER_CRASH, ENDPOINT_CRASH:
                plan, softer = self.best.plan, replace(fault, kind=crash.name)
                faults = [softer if each == fault else each for each in plan.faults]
                if crash.name in self._least and faults != plan.faults:
                    self._try(replace(plan, faults=faults))

    def _pin_start_times(self) -> None:
        """A step that waited for its client would otherwise move when an earlier one goes."""
        started = {
            e.topic: e.time_us // MS for e in reversed(self.best.events) if e.kind == "start"
        }
        plan = self.best.plan
        steps = [replace(step, at_ms=started.get(step.topic, step.at_ms)) for step in plan.steps]
        if steps != plan.steps:
            self._try(replace(plan, steps=sorted(steps, key=lambda step: step.at_ms)))

    def _drop_steps(self) -> None:
        def attempt(steps: list[object]) -> bool:
            plan = replace(self.best.plan, steps=steps)
            if self._try(plan):
                return True
            # With fewer steps, "offloadPrefix 3..3" may have become "offloadPrefix 1..1".
            numbered = [fault for fault in plan.faults if _COUNTER.search(fault.at)]
            loose = [replace(fault, at=_COUNTER.sub("*", fault.at)) for fault in numbered]
            exact = [fault for fault in plan.faults if fault not in numbered]
            return bool(loose) and self._try(replace(plan, faults=exact), loose)

        for action in dict.fromkeys(step.action for step in self.best.plan.steps):
            others = [step for step in self.best.plan.steps if step.action != action]
            self._try(replace(self.best.plan, steps=others))
        minimize(lambda: list[object](self.best.plan.steps), attempt)

    def _drop_details(self) -> None:
        """Every detail of a step has a plain default."""
        for index, step in enumerate(self.best.plan.steps):
            for name in step.details:
                steps = list(self.best.plan.steps)
                details = {key: value for key, value in steps[index].details.items() if key != name}
                steps[index] = replace(steps[index], details=details)
                self._try(replace(self.best.plan, steps=steps))

    def _shorten_faults(self) -> None:
        for fault in list(self.best.plan.faults):
            for amount in _round_amounts(self._least[fault.kind], fault.amount):
                plan = self.best.plan
                faults = [replace(f, amount=amount) if f == fault else f for f in plan.faults]
                if faults == plan.faults or self._try(replace(plan, faults=faults)):
                    break

    def _renumber(self) -> None:
        """m7, m9, m12 become m1, m2, m3."""
        plan, counts, names = self.best.plan, Counter[str](), dict[str, str]()
        for step in plan.steps:
            counts[step.name[0]] += 1
            names[step.name] = f"{step.name[0]}{counts[step.name[0]]}"

        def rename(text: str) -> str:
            return _NAME.sub(lambda match: names.get(match[0], match[0]), text)

        steps = [replace(step, name=names[step.name]) for step in plan.steps]
        self._try(Plan(plan.seed, steps, [replace(f, at=rename(f.at)) for f in plan.faults]))


def minimize(current: Callable[[], list[T]], attempt: Callable[[list[T]], bool]) -> None:
    """Delta debugging, from the end, since what follows a failure never matters to it."""
    size = len(current())
    while size:
        end = len(current())
        while end > 0:
            items = current()
            dropped = attempt(items[: max(0, end - size)] + items[end:])
            # Small windows slide, because operations often matter in pairs or whole segments.
            end = min(end - (size if dropped or size > 3 else 1), len(current()))
        size = size // 2 if size > 5 else min(size - 1, 3)


def _round_amounts(least: int, amount: int) -> Iterator[int]:
    candidates = (least, *(step * 10**power for power in range(6) for step in (1, 3)))
    return (each for each in dict.fromkeys(candidates) if least <= each < amount)

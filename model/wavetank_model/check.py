"""A check is one invariant, and the code that judges a run by it.

It counts its *cases*: the things that it looked at and could have objected to, such as reads. So a
run in which it had nothing to judge is never taken for a pass.
"""

import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, get_args

from wavetank_model.history import Operation
from wavetank_model.verdict import Contrast, Harm, Invariant, Violation


class Held(NamedTuple):
    """How many cases were judged. Each of them could have broken the rule."""

    cases: int


class Unjudged(NamedTuple):
    """How many cases were left alone. `why` is the same in every run, so that they add up."""

    why: str
    cases: int


Answer = Held | Violation | Unjudged

_UNSAID = object()  # since None is a value that a check may expect, or get


def _shown(value: object) -> str:
    return value if isinstance(value, str) and value else repr(value)


class Check:
    """A subclass has a `name`, states its rule in its docstring, and defines `judge`.

    The parameters of `judge` name what it needs to see: `history`, or anything that the system or
    the workload exposes. It returns or yields answers, made by `held`, `broken` and `unjudged`.
    `harm` says what a breach does, by which a report puts the worst problem first.
    """

    name: str
    harm: Harm = "wrong-result"
    judge: Callable[..., Answer | Iterable[Answer]]

    def __init_subclass__(cls) -> None:
        # A check that was written before there were harms may have a method of this name.
        if isinstance(cls.harm, str) and cls.harm not in get_args(Harm):
            known = ", ".join(get_args(Harm))
            raise ValueError(f"{cls.__name__}.harm is {cls.harm!r}, and must be one of: {known}")

    @property
    def invariant(self) -> Invariant:
        kind = type(self)
        rule = " ".join((kind.__doc__ or "").split())
        harm = self.harm if self.harm in get_args(Harm) else Check.harm
        return Invariant(self.name, rule, f"The docstring of {kind.__name__}", harm=harm)

    @cached_property
    def sees(self) -> tuple[str, ...]:
        return tuple(inspect.signature(self.judge).parameters)

    def held(self, cases: int) -> Held:
        return Held(cases)

    def broken(
        self,
        headline: str,
        evidence: str = "",
        *witnesses: Operation,
        expected: object = _UNSAID,
        got: object = _UNSAID,
    ) -> Violation:
        """A violation. Its story ends with `expected` and `got`, or else the rule and evidence.

        As witnesses, give the calls that were harmed, and last the one that saw it. With no
        witness, the story runs to the end of the run.
        """
        invariant, names = self.invariant, [each.name for each in witnesses]
        time = max((each.end for each in witnesses), default=float("inf"))
        rule = invariant.holds or f"{self.name} to hold"
        due = rule if expected is _UNSAID else _shown(expected)
        if got is _UNSAID:
            contrast = Contrast(due, evidence or headline)
        else:
            contrast = Contrast(due, _shown(got), evidence)
        violation = invariant.broken(time, headline, contrast, *names)
        if expected is _UNSAID and got is _UNSAID:
            return violation._replace(evidence=evidence)
        return violation

    def unjudged(self, why: str, cases: int = 1) -> Unjudged:
        return Unjudged(why, cases)


class Stated(Check):
    """A check of an invariant that is stated elsewhere, with its source and its needs."""

    def __init__(self, invariant: Invariant) -> None:
        self.name = invariant.name
        self._invariant = invariant

    @property
    def invariant(self) -> Invariant:
        return self._invariant


@dataclass
class Judgement:
    """The answers for several invariants, from one pass over a history."""

    violations: list[Violation] = field(default_factory=list)
    judged: Counter[str] = field(default_factory=Counter)  # cases, by invariant
    unjudged: Counter[tuple[str, str]] = field(default_factory=Counter)  # by invariant and reason
    undecided: list[str] = field(default_factory=list)  # why the whole run proves nothing

    def add(self, invariant: str, answer: Answer) -> None:
        if isinstance(answer, Violation):
            self.violations.append(answer)
        elif isinstance(answer, Held):
            self.judged[invariant] += answer.cases
        elif isinstance(answer, Unjudged):
            self.unjudged[invariant, answer.why] += answer.cases
        else:
            raise TypeError(f"the check {invariant} answers {answer!r}: use held, broken, unjudged")

    def about(self, invariant: str) -> Iterator[Answer]:
        yield from (each for each in self.violations if each.invariant == invariant)
        yield Held(self.judged[invariant])
        for (name, why), cases in self.unjudged.items():
            if name == invariant:
                yield Unjudged(why, cases)


class Part(Stated):
    """One of the invariants that a single pass judges together, since they share an order."""

    def judge(self, judgement: Judgement) -> Iterator[Answer]:
        return judgement.about(self.name)

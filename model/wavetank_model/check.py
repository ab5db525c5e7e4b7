"""A check is one invariant, and the code that judges a run by it."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from wavetank_model.history import Operation
from wavetank_model.verdict import Invariant, Violation


class Held(NamedTuple):
    """So many cases were judged, and each of them could have broken the rule."""

    cases: int


class Unjudged(NamedTuple):
    """So many cases were left alone. `why` is the same text in every run, so that they add up."""

    why: str
    cases: int


Answer = Held | Violation | Unjudged


class Check:
    """A subclass has a `name`, states its rule in its docstring, and defines `judge`.

    The parameters of `judge` name what it needs to see: `history`, or anything that the system or
    the workload exposes. It returns or yields answers, made by `held`, `broken` and `unjudged`.
    """

    name: str
    judge: Callable[..., Answer | Iterable[Answer]]

    @property
    def invariant(self) -> Invariant:
        rule = " ".join((type(self).__doc__ or "").split())
        return Invariant(self.name, rule, type(self).__name__)

    @cached_property
    def sees(self) -> tuple[str, ...]:
        return tuple(inspect.signature(self.judge).parameters)

    def held(self, cases: int) -> Held:
        return Held(cases)

    def broken(self, headline: str, evidence: str = "", *witnesses: Operation) -> Violation:
        """With no witness, the story runs to the end of the run."""
        time = max((each.end for each in witnesses), default=float("inf"))
        return Violation(self.name, time, headline, evidence, tuple(w.name for w in witnesses))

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

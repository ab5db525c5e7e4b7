"""Rules, and how one is broken."""

import json
from collections.abc import Sequence
from typing import Literal, NamedTuple

# What a breach does to those who depend on the system, from the worst down.
Harm = Literal["lost-data", "repeated-effect", "wrong-result", "stall", "waste", "nonconformance"]


class Contrast(NamedTuple):
    """What the rule demanded, beside what happened: `[m1, m2, m3]` and `[m1, m3]`."""

    expected: str
    got: str
    note: str = ""  # whatever else helps to explain the difference

    @property
    def text(self) -> str:
        return f"expected {self.expected}, got {self.got}\n{self.note}".rstrip()


class Invariant(NamedTuple):
    name: str
    holds: str
    source: str
    needs: tuple[str, ...] = ()  # what the system must have for the rule to apply, such as "fork"
    is_occasional: bool = False  # only some workloads come to a case of it
    harm: Harm = "wrong-result"

    def broken(
        self, time: float, headline: str, evidence: str | Contrast, *witnesses: str
    ) -> "Violation":
        if isinstance(evidence, Contrast):
            return Violation(self.name, time, headline, evidence.text, witnesses, contrast=evidence)
        return Violation(self.name, time, headline, evidence, witnesses)


class Violation(NamedTuple):
    invariant: str
    time: float  # when it became certain
    headline: str
    evidence: str
    witnesses: tuple[str, ...]  # the operations that show it, by name
    rule: str = ""  # the name of the `Rule` that broke, where a specification has them
    contrast: Contrast | None = None  # the evidence in parts, if the check gave it so
    demand: str = ""  # what that `Rule` demands
    source: str = ""  # and where it does: "Section 5.2 (MUST)"


class Rule(NamedTuple):
    """One demand of a specification. It is reported under the invariant that names its harm."""

    name: str
    section: str
    level: Literal["MUST", "SHOULD"]
    text: str
    invariant: Invariant

    def broken(
        self, time: float, headline: str, evidence: str | Contrast, *witnesses: str
    ) -> Violation:
        plain = self.invariant.broken(time, headline, evidence, *witnesses)
        source = f"Section {self.section} ({self.level})"
        cited = f"{plain.evidence}\n{source}: {self.text}."
        return plain._replace(evidence=cited, rule=self.name, demand=self.text, source=source)

    def under(self, invariant: Invariant) -> "Rule":
        """The same rule, for a breach that does another harm."""
        return self._replace(invariant=invariant)


class Unobservable(NamedTuple):
    """A MUST of a specification that nobody can judge from outside, and why."""

    section: str
    text: str
    reason: str


def quote(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, default=repr)
    return text if len(text) <= 60 else f"{text[:50]}…{text[-8:]}"


def excerpt(values: Sequence[object], around: int = 0, reach: int = 4) -> str:
    """`[m1, m2, m3]`, cut down to the neighbours of one position."""
    first = max(0, min(around, len(values)) - reach)
    last = first + 2 * reach
    shown = [v if isinstance(v, str) and v.isalnum() else quote(v) for v in values[first:last]]
    return f"[{', '.join(['…'] * (first > 0) + shown + ['…'] * (last < len(values)))}]"


def first_difference(one: Sequence[object], other: Sequence[object]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))

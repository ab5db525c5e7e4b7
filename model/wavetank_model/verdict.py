"""Rules, and how one is broken."""

import json
from collections.abc import Sequence
from typing import Literal, NamedTuple


class Invariant(NamedTuple):
    name: str
    holds: str
    source: str
    needs: tuple[str, ...] = ()  # what the system must have for the rule to apply, such as "fork"
    is_occasional: bool = False  # only some workloads come to a case of it

    def broken(self, time: float, headline: str, evidence: str, *witnesses: str) -> "Violation":
        return Violation(self.name, time, headline, evidence, witnesses)


class Violation(NamedTuple):
    invariant: str
    time: float  # when it became certain
    headline: str
    evidence: str
    witnesses: tuple[str, ...]  # the operations that show it, by name
    rule: str = ""  # the name of the `Rule` that broke, where a specification has them


class Rule(NamedTuple):
    """One demand of a specification. It is reported under the invariant that names its harm."""

    name: str
    section: str
    level: Literal["MUST", "SHOULD"]
    text: str
    invariant: Invariant

    def broken(self, time: float, headline: str, evidence: str, *witnesses: str) -> Violation:
        cited = f"{evidence}\nSection {self.section} ({self.level}): {self.text}."
        return Violation(self.invariant.name, time, headline, cited, witnesses, self.name)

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

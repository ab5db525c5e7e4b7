"""Invariants and rules, and the violation that says how one was broken.

An *invariant* is a promise that results are reported under, such as `no-lost-message`. A *rule* is
one demand of a specification, and belongs to an invariant.
"""

import json
from collections.abc import Sequence
from typing import Literal, NamedTuple

# What a breach does to those who depend on the system, from the worst down.
Harm = Literal["lost-data", "repeated-effect", "wrong-result", "stall", "waste", "nonconformance"]

# The documents that state the rules.
PROTOCOL = "the Durable Streams protocol (PROTOCOL.md)"
GOLEM_SERVER = 'Golem\'s manual "Exposing Durable Streams over HTTP"'
GOLEM_CLIENT = 'Golem\'s manual "Durable Streams in TypeScript"'
OFFLOAD = "the comment that opens the published offload.ts"

# Two values that differ only in these would look alike, and some of them break a line.
_INVISIBLE = {code: f"\\u{code:04x}" for code in (0x85, 0xA0, 0x200B, 0x2028, 0x2029, 0xFEFF)}


class Contrast(NamedTuple):
    """What the rule demanded, beside what happened: `[m1, m2, m3]` and `[m1, m3]`."""

    expected: str
    got: str
    note: str = ""  # whatever else helps to explain the difference

    @property
    def text(self) -> str:
        return f"expected {self.expected}, got {self.got}\n{self.note}".rstrip()

    def noting(self, note: str) -> "Contrast":
        return self._replace(note=f"{self.note}\n{note}".strip())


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
        """A violation. `witnesses` name the operations harmed, and last the one that saw it."""
        # Of a name that is given twice, the later one stays, so that the last is still the last.
        last_first = dict.fromkeys(reversed(witnesses))
        once_each = tuple(reversed(last_first))
        contrast = None
        if isinstance(evidence, Contrast):
            contrast = Contrast(*(part.translate(_INVISIBLE) for part in evidence))
            evidence = contrast.text
        return Violation(
            self.name, time, headline, evidence, once_each, contrast=contrast, harm=self.harm
        )

    def doing(self, harm: Harm) -> "Invariant":
        """The same invariant, for a breach that does another harm than its usual one."""
        return self._replace(harm=harm)


class Violation(NamedTuple):
    invariant: str
    time: float  # when it became certain
    headline: str
    evidence: str
    witnesses: tuple[str, ...]  # by name: the operations harmed, and last the one that saw it
    rule: str = ""  # the name of the `Rule` that broke, where a specification has them
    contrast: Contrast | None = None  # the evidence in parts, if the check gave it so
    demand: str = ""  # what that `Rule` demands
    source: str = ""  # and where a reader can look that up
    harm: Harm = "wrong-result"

    def noting(self, note: str) -> "Violation":
        contrast = self.contrast and self.contrast.noting(note)
        return self._replace(evidence=f"{self.evidence}\n{note}", contrast=contrast)


class Rule(NamedTuple):
    """One demand of a specification. It is reported under the invariant that names its harm."""

    name: str
    section: str
    level: Literal["MUST", "SHOULD"]
    text: str
    invariant: Invariant
    document: str = PROTOCOL

    def broken(
        self, time: float, headline: str, evidence: str | Contrast, *witnesses: str
    ) -> Violation:
        plain = self.invariant.broken(time, headline, evidence, *witnesses)
        source = cite(self.section, self.level, self.document)
        cited = f"{plain.evidence}\n{source}: {self.text}."
        return plain._replace(evidence=cited, rule=self.name, demand=self.text, source=source)

    def under(self, invariant: Invariant) -> "Rule":
        """The same rule, for a breach that belongs to another invariant."""
        return self._replace(invariant=invariant)

    def doing(self, harm: Harm) -> "Rule":
        return self.under(self.invariant.doing(harm))


class Unobservable(NamedTuple):
    """A MUST of a specification that nobody can judge from outside, and why."""

    section: str
    text: str
    reason: str


def cite(section: str, level: str = "MUST", document: str = PROTOCOL) -> str:
    """A reference, as in `Section 5.2 (MUST) of the Durable Streams protocol`.

    The section is a number, or else a heading.
    """
    if not section[0].isdigit():
        return f'Section "{section}" ({level}) of {document}'
    label = "Sections" if " " in section else "Section"
    return f"{label} {section} ({level}) of {document}"


def quote(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, default=repr)
    return text if len(text) <= 60 else f"{text[:50]}…{text[-8:]}"


def excerpt(values: Sequence[object], around: int = 0, reach: int = 4) -> str:
    """A list such as `[…, m4, m5, m6]`, cut down to the neighbours of one position."""
    first = max(0, min(around, len(values)) - reach)
    last = first + 2 * reach
    shown = [v if isinstance(v, str) and v.isalnum() else quote(v) for v in values[first:last]]
    if first > 0:
        shown.insert(0, "…")
    if last < len(values):
        shown.append("…")
    return f"[{', '.join(shown)}]"


def differing(expected: Sequence[object], got: Sequence[object], note: str = "") -> Contrast:
    """Two lists, each cut down to the place at which they part."""
    at = first_difference(expected, got)
    return Contrast(excerpt(expected, at), excerpt(got, at), note)


def first_difference(one: Sequence[object], other: Sequence[object]) -> int:
    """The first index at which they differ, or the length of the shorter if it is a prefix."""
    for index, (left, right) in enumerate(zip(one, other, strict=False)):
        if left != right:
            return index
    return min(len(one), len(other))

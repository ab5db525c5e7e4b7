"""Telling one violation from another, and counting the runs behind each.

One bug breaks an invariant in many runs, and shrinking is slow. So violations are sorted into
*kinds* by their wording, and only the first run of a kind is shrunk.
"""

import re

from wavetank.search.failure import Failure
from wavetank.search.found import Found
from wavetank.search.record import Untold

Kind = tuple[str, str]  # an invariant, and the words of a headline

MOST_KINDS = 3  # how many are shrunk, for each invariant of a scenario

_QUOTED = r""""(?:\\.|[^"\\])*"|(?<!\w)b?'.*?'(?!\w)|\[.*\]|\{.*\}"""
_NAME_OR_NUMBER = r"[^\s,]*[\d/][^\s,]*"
_PARTICULARS = re.compile(f"{_QUOTED}|{_NAME_OR_NUMBER}")


def kind_of(invariant: str, headline: str) -> Kind:
    """What is left of a violation without its names, numbers and quoted values.

    `"m3" is in the conversation 2 times.` and `"m7" is in the conversation 3 times.` are one kind.
    """
    return invariant, " ".join(re.findall(r"\w+", _PARTICULARS.sub(" ", headline)))


class Tally:
    """The violations of one scenario.

    A run counts toward the failure that was shrunk from the first run of its kind. A kind that was
    not shrunk counts toward the first failure of its invariant. So the counts of an invariant's
    failures add up to the number of runs that broke it.
    """

    def __init__(self) -> None:
        self._seen: dict[Kind, Untold] = {}
        self._shrunk: dict[Kind, Found | None] = {}

    def add(self, invariant: str, headline: str, seed: int) -> Kind:
        kind = kind_of(invariant, headline)
        self._seen.setdefault(kind, Untold(invariant, headline, seed)).runs += 1
        self._count(kind, 1)
        return kind

    def is_worth_shrinking(self, kind: Kind, most: int) -> bool:
        tried = sum(invariant == kind[0] for invariant, _ in self._shrunk)
        return kind not in self._shrunk and tried < most

    def same_as(self, failure: Failure) -> Found | None:
        """An earlier failure of the same kind and cause, since two kinds can shrink to one."""
        for found in filter(None, self._shrunk.values()):
            if _signature(found.failure) == _signature(failure):
                return found
        return None

    def assign(self, kind: Kind, found: Found | None) -> None:
        """Notes what a kind shrank to, and counts all runs anew. None: it did not recur."""
        self._shrunk[kind] = found
        for each in filter(None, self._shrunk.values()):
            each.count = each.untold = 0
        for other, seen in self._seen.items():
            self._count(other, seen.runs)

    def untold(self) -> list[Untold]:
        """The kinds that have no failure of their own."""
        return [seen for kind, seen in self._seen.items() if not self._shrunk.get(kind)]

    def _count(self, kind: Kind, runs: int) -> None:
        if own := self._shrunk.get(kind):
            own.count += runs
        elif first := self._first(kind[0]):
            first.count += runs
            first.untold += runs

    def _first(self, invariant: str) -> Found | None:
        shrunk = (found for kind, found in self._shrunk.items() if kind[0] == invariant)
        return next(filter(None, shrunk), None)


def _signature(failure: Failure) -> tuple[Kind, str]:
    return kind_of(failure.invariant, failure.headline), failure.cause

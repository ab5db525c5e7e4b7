"""Whether more runs of a scenario still reach anything new.

A *situation* is two things that one run had together, each a mark or a kind of fault: a crash and
a retry, say. Single marks are all reached within a few dozen runs, and bugs often need a pair.
"""

from collections.abc import Iterable
from itertools import combinations_with_replacement


class Situations:
    def __init__(self) -> None:
        self.runs = 0
        self.runs_at_last_news = 0
        self._seen: set[tuple[str, ...]] = set()

    def add(self, marks: Iterable[str]) -> None:
        """Takes the marks of the next run."""
        known = len(self._seen)
        self._seen.update(combinations_with_replacement(sorted(marks), 2))
        self.runs += 1
        if len(self._seen) > known:
            self.runs_at_last_news = self.runs

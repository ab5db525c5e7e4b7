"""Shortening a list of numbered names, such as `m1, m2, m3`, for a line of a story."""

import re
from typing import NamedTuple

_NUMBERED = re.compile(r"([a-z]?)(\d+)(?:\.\.(\d+))?( of .*)?")


class _Range(NamedTuple):
    letter: str
    first: int
    last: int
    owner: str  # ` of "chat"`

    def is_continued_by(self, other: "_Range") -> bool:
        return (other.letter, other.first, other.owner) == (self.letter, self.last + 1, self.owner)

    def __str__(self) -> str:
        if self.letter and self.first == self.last:
            return f"{self.letter}{self.first}{self.owner}"
        return f"{self.letter}{self.first}..{self.letter}{self.last}{self.owner}"


def span(names: list[str]) -> str:
    """`m1, m2, m3` as `m1..m3`, and `0..0, 1..2` as `0..2`."""
    parts: list[_Range | str] = []
    for name in dict.fromkeys(names):
        match = _NUMBERED.fullmatch(name)
        if match is None:
            parts.append(name)
            continue
        new = _Range(match[1], int(match[2]), int(match[3] or match[2]), match[4] or "")
        if parts and isinstance(parts[-1], _Range) and parts[-1].is_continued_by(new):
            parts[-1] = parts[-1]._replace(last=new.last)
        else:
            parts.append(new)
    return ", ".join(map(str, parts))

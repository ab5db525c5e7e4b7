"""Reading as much of SQL as it takes to know where a transaction commits."""

import re
import sqlite3
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

_COMMENT_OR_TEXT = re.compile(r"--[^\n]*|/\*.*?\*/|'[^']*'", re.DOTALL)
_WORD = re.compile(r"\w+")

SCHEMA = "the schema"  # in the place of a table
CHANGES_ROWS = frozenset({"INSERT", "UPDATE", "DELETE", "REPLACE"})
_CHANGES_SCHEMA = frozenset({"CREATE", "DROP", "ALTER"})


class Statement(NamedTuple):
    words: tuple[str, ...]  # in capitals, without comments and quoted text
    is_write: bool
    table: str  # whose rows it changes, if it says

    @property
    def verb(self) -> str:
        return self.words[0] if self.words else ""


@lru_cache(maxsize=1024)
def parse(sql: str) -> Statement:
    written = _WORD.findall(_COMMENT_OR_TEXT.sub(" ", sql))
    words = tuple(word.upper() for word in written)
    if not words:
        return Statement(words, False, "")
    if words[0] in _CHANGES_SCHEMA:
        return Statement(words, True, SCHEMA)
    if words[0] == "WITH":  # REPLACE is also a function, but never has INTO as one
        is_write = not {"INTO", "UPDATE", "DELETE"}.isdisjoint(words)
    else:
        is_write = words[0] in CHANGES_ROWS
    return Statement(words, is_write, _table_in(written, words) if is_write else "")


def _table_in(written: list[str], words: tuple[str, ...]) -> str:
    for place, word in enumerate(words[:-1]):
        if word in ("INTO", "UPDATE") or words[place - 1 : place + 1] == ("DELETE", "FROM"):
            if words[place + 1] == "OR":  # UPDATE OR IGNORE t
                return written[min(place + 3, len(words) - 1)]
            return written[place + 1]
    return ""


def statements_in(script: str) -> Iterator[str]:
    pending = ""
    for piece in script.split(";"):
        pending += f"{piece};"
        if sqlite3.complete_statement(pending):
            yield pending
            pending = ""
    if pending:
        yield pending[:-1]

"""What is done with the command line before it is parsed, and before the slow imports."""

import os
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from wavetank.errors import BadInput
from wavetank.search import folder

DEFAULT_OUT = Path("reports/latest")

_WRITE_A_RESULT = "run", "gate", "merge", "live", "explore", "mutants"


def clear_result_folder(arguments: Sequence[str]) -> None:
    """So that the old verdict is gone even if the command gets no further than this."""
    if not arguments or arguments[0] not in _WRITE_A_RESULT or "--help" in arguments:
        return
    out, others = str(DEFAULT_OUT), []
    for before, word in pairwise(_split(arguments)):
        if before == "--out":
            out = word
        else:
            others.append(word)
    if not out.strip():
        return
    try:
        # A merge into one of its own shards is refused, and must leave that shard whole.
        if arguments[0] == "merge" and Path(out).resolve() in [Path(w).resolve() for w in others]:
            return
        folder.clear(Path(out))
    except OSError as error:
        raise BadInput(f"cannot clear the earlier result in {out}: {error.strerror}") from None


def refuse_blanks(arguments: Sequence[str]) -> None:
    """A variable that is not set gives one, which would otherwise stand for the default."""
    for before, word in pairwise(_split(arguments)):
        if not word.strip():
            what = before if before.startswith("--") else f'the argument after "{before}"'
            raise BadInput(f"{what} is empty; is a variable not set?")


def prepare_folder(folder: Path) -> None:
    """Fails now rather than after the campaign."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(f"cannot write to {folder}: {error.strerror}") from None
    if not os.access(folder, os.W_OK):
        raise BadInput(f"cannot write to {folder}: Permission denied")


def _split(arguments: Sequence[str]) -> list[str]:
    """`--out=here` as `--out here`."""
    words = []
    for argument in arguments:
        words += argument.split("=", 1) if argument.startswith("--") else [argument]
    return words

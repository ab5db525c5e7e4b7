"""Errors that are the user's to fix."""

import difflib
from collections.abc import Iterable


class BadInput(Exception):
    """Shown as one message, with no traceback. The command line exits 2."""


def unknown(what: str, name: str, valid: Iterable[str]) -> str:
    """`unknown key "x"`, and the nearest valid name."""
    choices = sorted(valid)
    by_lower_case = {choice.lower(): choice for choice in choices}
    near = difflib.get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0)
    hint = f'did you mean "{by_lower_case[near[0]]}"?' if near else "there is none to choose from"
    others = f" Valid: {', '.join(choices)}" if 1 < len(choices) <= 16 else ""
    return f'unknown {what} "{name}"; {hint}{others}'

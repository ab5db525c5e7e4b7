"""Text that came from the code under test stays text."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Spells out what could steer a terminal, or break XML."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def replay_command(found: Any) -> str:
    """For anything with a `failure` and its `file`."""
    verb = "see again" if found.failure.requests else "replay"
    return f"{verb}: wavetank replay {shlex.quote(str(found.file))}"


def subjects_in_words(subjects: Mapping[str, Sequence[str]]) -> str:
    """`handlers chat.py:chat, runtime reference`"""
    return ", ".join(f"{role} {' and '.join(names)}" for role, names in subjects.items())

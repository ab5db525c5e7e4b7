"""Text that came from the code under test stays text."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Spells out what could steer a terminal, or break XML."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def replay_command(found: Any) -> str:
    """For anything with a `failure` and its `file`."""
    if found.failure.origin:
        return f"replay: {pytest_command(found.failure, found.file)}"
    verb = "see again" if found.failure.requests else "replay"
    return f"{verb}: wavetank replay {shlex.quote(str(found.file))}"


def command_in_folder(failure: Any, path: str) -> str:
    """Replays a failure from its result folder, wherever that is by now."""
    return f"wavetank replay {shlex.quote(path)}{' --pytest' if failure.origin else ''}"


def pytest_command(failure: Any, file: Path) -> str:
    """Replays a failure that has an `origin`, with the test's fixtures and parameters."""
    command = shlex.join(["pytest", failure.origin.node, f"--wavetank-replay={file}"])
    return command if failure.hash_seed is None else f"PYTHONHASHSEED={failure.hash_seed} {command}"


def subjects_in_words(subjects: Mapping[str, Sequence[str]]) -> str:
    """`handlers chat.py:chat, runtime reference`"""
    return ", ".join(f"{role} {' and '.join(names)}" for role, names in subjects.items())

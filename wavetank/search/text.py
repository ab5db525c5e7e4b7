"""Small pieces of wording that the terminal, pytest and the reports share."""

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
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def replay_command(found: Any) -> str:
    """The line that says how to replay a `Found`, or anything with `failure` and `file`."""
    if found.failure.origin:
        return f"replay: {pytest_command(found.failure, found.file)}"
    verb = "see again" if found.failure.requests else "replay"
    return f"{verb}: wavetank replay {shlex.quote(str(found.file))}"


def command_in_folder(failure: Any, path: str) -> str:
    """The command that replays a failure from its result folder, wherever that is now."""
    return f"wavetank replay {shlex.quote(path)}{' --pytest' if failure.origin else ''}"


def pytest_command(failure: Any, file: Path) -> str:
    """The command that replays a failure in the test that found it, with its fixtures."""
    command = shlex.join(["pytest", failure.origin.node, f"--wavetank-replay={file}"])
    return command if failure.hash_seed is None else f"PYTHONHASHSEED={failure.hash_seed} {command}"


def subjects_in_words(subjects: Mapping[str, Sequence[str]]) -> str:
    """Names the code under test, as in `handlers chat.py:chat, runtime reference`."""
    return ", ".join(f"{role} {' and '.join(names)}" for role, names in subjects.items())

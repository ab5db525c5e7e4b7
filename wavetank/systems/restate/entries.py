"""Putting journal entries into words, for the story of a failure.

When a replay differs from its journal, this also works out from the SDK's error what each side did.
"""

import re
from collections.abc import Sequence

from wavetank.systems.restate import wire
from wavetank.systems.restate.commands import WORDS
from wavetank.systems.restate.wire import Frame, Type
from wavetank_model.verdict import first_difference, quote

_ON_STATE = {Type.GET_LAZY, Type.GET_EAGER, Type.SET, Type.CLEAR}
_ON_PROMISES = {Type.GET_PROMISE, Type.PEEK_PROMISE, Type.COMPLETE_PROMISE}
_ON_HANDLERS = {Type.CALL, Type.SEND}

# The protocol carries a mismatch only as a message. All SDKs have it from one core library.
_INDEX = re.compile(r"\(index '(\d+)'\)")
_OTHER_KIND = re.compile(r"attempts to perform the following: '(.*?)'")
_DIFFERENCE = re.compile(r"^ +(\w+): (.*) != (.*)$", re.MULTILINE)
_AWAITED = "Notifications awaited on this await point:"
_MOST_CHARACTERS = 70


def title(command: Frame) -> str:
    """`set "count"`, or `call Cart/add`."""
    word, fields = WORDS[command.type], command.decode()
    if command.type in _ON_STATE:
        return f"{word} {quote(fields.key.decode(errors='replace'))}"
    if command.type in _ON_PROMISES:
        return f"{word} {quote(fields.key)}"
    if command.type in _ON_HANDLERS:
        return f"{word} {fields.service}/{fields.handler}"
    return f"{word} {quote(fields.entry_name)}" if fields.entry_name else word


def both_sides(message: str, journal: Sequence[Frame]) -> tuple[str, str]:
    """What the journal holds, and what the replay did instead, from the SDK's error message."""
    if _AWAITED in message:
        awaited = message.partition(_AWAITED)[2].split("\n - ")[1:]
        return "a further step, with no wait before it", f"a wait for {', '.join(awaited)}"
    commands = [frame for frame in journal if wire.is_command(frame.type)]
    index = _INDEX.search(message)
    if not (index and 0 < int(index[1]) <= len(commands)):
        return "another step", " ".join(message.split())
    recorded = commands[int(index[1]) - 1]  # the input is at 0
    if other_kind := _OTHER_KIND.search(message):
        return title(recorded), other_kind[1]
    differences = _DIFFERENCE.findall(message)
    in_title = (
        {"service_name", "handler_name"} if recorded.type in _ON_HANDLERS else {"key", "name"}
    )
    is_renamed = any(name in in_title for name, _, _ in differences)
    journaled = [WORDS[recorded.type] if is_renamed else title(recorded)]
    replayed = journaled.copy()
    for name, old, new in differences:
        at = first_difference(old, new)
        journaled.append(f"{name} {_around(old, at)}")
        replayed.append(f"{name} {_around(new, at)}")
    return ", ".join(journaled), ", ".join(replayed)


def _around(value: str, at: int) -> str:
    value = value.removeprefix("'").removesuffix("'")
    start = max(0, at - _MOST_CHARACTERS // 2)
    end = start + _MOST_CHARACTERS
    before, after = "…" if start else "", "…" if end < len(value) else ""
    return f"{before}{value[start:end]}{after}"

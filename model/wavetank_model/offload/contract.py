"""The read contract: how any reader turns a view into the whole conversation."""

import json
from collections.abc import Callable, Iterable
from typing import NamedTuple

import msgspec


class Archived(msgspec.Struct, rename="camel"):
    directory: str
    message_count: int


class View(msgspec.Struct):
    archive: Archived | None
    recent: list[str]


class Rebuilt(NamedTuple):
    messages: list[str]
    problem: str = ""  # why a reader could not finish


def parse_segment(content: bytes | None) -> list[str] | None:
    try:
        messages = json.loads(content or b"")
    except ValueError:
        return None
    return messages if isinstance(messages, list) else None


def rebuild(
    view: View, names: Callable[[str], Iterable[str]], read: Callable[[str], bytes | None]
) -> Rebuilt:
    """List the directory, take files in name order up to `messageCount`, then add `recent`."""
    if view.archive is None:
        return Rebuilt(view.recent)
    directory, count = view.archive.directory, view.archive.message_count
    messages: list[str] = []
    for name in sorted(names(directory)):
        if len(messages) >= count:
            break
        segment = parse_segment(read(f"{directory}/{name}"))
        if segment is None:
            return Rebuilt(messages, f"{name} is not a whole segment")
        messages += segment
    if len(messages) < count:
        return Rebuilt(messages, f"the archive holds {len(messages)} of {count} messages")
    return Rebuilt(messages[:count] + view.recent)

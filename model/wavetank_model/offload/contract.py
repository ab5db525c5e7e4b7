"""The read contract: how any reader turns a view into the whole conversation."""

import json
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from wavetank_model.offload.ledger import messages_in


class Archived(msgspec.Struct, rename="camel"):
    directory: str
    message_count: int


class View(msgspec.Struct):
    archive: Archived | None
    recent: list[Any]


class Rebuilt(NamedTuple):
    messages: list[str]
    problem: str = ""  # why a reader could not finish
    is_partial: bool = False  # the archive lacks some, and `messages` are the others


def message_of(item: object) -> str:
    """Returns the message that an item of a history stands for.

    The item may be a record around its message, such as `{"text": "m1"}`.
    """
    if isinstance(item, str):
        return item
    text = json.dumps(item, default=repr)
    inside = messages_in(text.encode())
    return inside.pop() if len(inside) == 1 else text


@lru_cache(maxsize=256)  # each read of a conversation meets all of its files again
def parse_segment(content: bytes | None) -> tuple[str, ...] | None:
    try:
        messages = json.loads(content or b"")
    except ValueError:
        return None
    return tuple(map(message_of, messages)) if isinstance(messages, list) else None


def rebuild(
    view: View, names: Callable[[str], Iterable[str]], read: Callable[[str], bytes | None]
) -> Rebuilt:
    """Rebuilds a conversation from a view, as the read contract says.

    It lists the directory, takes files in name order up to `messageCount`, then adds `recent`.
    """
    recent = list(map(message_of, view.recent))
    if view.archive is None:
        return Rebuilt(recent)
    directory, count = view.archive.directory, view.archive.message_count
    messages: list[str] = []
    problem = ""
    for name in sorted(names(directory)):
        if len(messages) >= count:
            break
        segment = parse_segment(read(f"{directory}/{name}"))
        if segment is None:
            problem = problem or f"{name} is not a whole segment"
        messages += segment or ()
    if not problem and len(messages) < count:
        problem = f"the archive holds {len(messages)} of {count} messages"
    if problem:
        return Rebuilt(messages + recent, problem, is_partial=True)
    return Rebuilt(messages[:count] + recent)

"""What a GET of a session says of its slots."""

import msgspec

from wavetank_model.streams.calls import Call


class Entry(msgspec.Struct):
    name: str
    closed: bool
    cancelled: bool
    deleted: bool
    offset: str = msgspec.field(default="", name="nextOffset")


class _Manifest(msgspec.Struct):
    streams: list[Entry]


def manifest_in(call: Call) -> list[Entry] | None:
    """Returns the slots that the answer to a GET of a session lists.

    The list is empty if the answer need not hold a manifest. None means that it cannot be read.
    """
    if not (call.method == "GET" and call.status == 200 and call.exchange.complete):
        return []
    try:
        return msgspec.json.decode(call.exchange.reply, type=_Manifest).streams
    except (ValueError, RecursionError):
        return None

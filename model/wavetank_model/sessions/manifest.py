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
    """It is empty if the answer was not to hold one, and None if it cannot be read."""
    if not (call.method == "GET" and call.status == 200 and call.exchange.complete):
        return []
    try:
        return msgspec.json.decode(call.exchange.reply, type=_Manifest).streams
    except (ValueError, RecursionError):
        return None

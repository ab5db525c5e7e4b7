"""Payloads in a form that can be compared.

A byte stream is its bytes. A JSON stream is the key of each message, and a zero byte after it.
A key is the same however a server spells the value, and even if it rounds the numbers, so such a
server can still be checked for everything else.
"""

import json
import re
from decimal import Decimal, InvalidOperation
from functools import lru_cache

import msgspec

from wavetank_model.verdict import quote

SEPARATOR = b"\0"

_SHORT_BYTES = 400
_split = msgspec.json.Decoder(list[msgspec.Raw]).decode
_loosely = json.JSONDecoder(parse_int=float).decode
_spell = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode
_WHITESPACE = re.compile(rb"\s")
_RETURN = re.compile(rb"\r\n?")
_BREAKS = re.compile(rb"[\r\n]+")


class Messages:
    def __init__(self) -> None:
        self._keys: dict[bytes, bytes] = {}
        self._written: dict[bytes, list[bytes]] = {}  # by key

    def written(self, body: bytes) -> bytes | None:
        """Returns the keys of the messages in a body, joined, or None if the body is not JSON."""
        body = body.removeprefix(b"\xef\xbb\xbf").strip()
        is_batch = body.startswith(b"[")
        messages = _messages(body if is_batch else b"[" + body + b"]")
        if messages is None or (not is_batch and len(messages) != 1):
            return None
        for message in messages:
            if message not in self._keys:
                if (key := _key(message)) is None:
                    return None
                self._keys[message] = key
                self._written.setdefault(key, []).append(message)
        return b"".join([self._keys[message] for message in messages])

    def read(self, array: bytes, changed: list[tuple[bytes, bytes]]) -> bytes | None:
        """Returns the keys of the messages in an array, joined, or None if it cannot be read.

        Adds to `changed` each message whose value differs, as written and as read.
        """
        messages = _messages(array)
        if messages is None:
            return None
        keys = []
        for message in messages:
            key = self._keys.get(message)
            if key is None:
                if (key := _key(message)) is None:
                    return None
                written = self._written.get(key, ())
                if written and _exactly(message) not in map(_exactly, written):
                    changed.append((written[0], message))
            keys.append(key)
        return b"".join(keys)

    def is_written(self, data: bytes) -> bool:
        """Whether anybody wrote the first message."""
        return data[: data.find(SEPARATOR) + 1] in self._written

    def show(self, data: bytes) -> str:
        keys = data.split(SEPARATOR, 4)
        spelled = [self._written.get(key + SEPARATOR, [key])[0] for key in keys[:-1]]
        shown = [_short(each.decode(errors="replace")) for each in spelled]
        if keys[-1]:
            shown.append("…")
        return f"[{', '.join(shown)}]"


def show_bytes(data: bytes) -> str:
    return quote(data[:200].decode(errors="backslashreplace"))


def as_event_text(expected: bytes, seen: bytes) -> tuple[bytes, bytes]:
    """Returns both texts, with line breaks reduced to what an event stream can carry.

    A CRLF may be split over two events.
    """
    if b"\r" not in expected:
        return expected, seen
    if _RETURN.sub(b"\n", expected) == seen:
        return seen, seen
    return _BREAKS.sub(b"\n", expected), _BREAKS.sub(b"\n", seen)


def without_whitespace(data: bytes) -> bytes:
    return _WHITESPACE.sub(b"", data)


def _messages(array: bytes) -> list[bytes] | None:
    try:
        return [bytes(raw) for raw in _split(array)] if array.decode() else None
    except (ValueError, RecursionError):
        pass
    try:  # msgspec refuses half a surrogate pair, which is legal
        values = json.loads(array.decode(), parse_constant=_refuse)
        return [_spell(value).encode() for value in values] if isinstance(values, list) else None
    except (ValueError, RecursionError):
        return None


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


def _key(message: bytes) -> bytes | None:
    return _key_of_short(message) if len(message) <= _SHORT_BYTES else _key_of_any(message)


@lru_cache(maxsize=4096)
def _key_of_short(message: bytes) -> bytes | None:
    """The runs of a scenario mostly send the same messages."""
    return _key_of_any(message)


def _key_of_any(message: bytes) -> bytes | None:
    try:
        return _spell(_loosely(message.decode())).encode() + SEPARATOR
    except RecursionError:
        return None


def _exactly(message: bytes) -> object:
    try:
        return json.loads(message, parse_int=Decimal, parse_float=Decimal)
    except InvalidOperation:  # an exponent too large even for Decimal
        return _key(message)


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= 44 else f"{text[:40]}…"

"""Reading the body of an event stream, in any framing that the SSE standard allows."""

import base64
import binascii
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_LINE = re.compile(rb"([^\r\n]*)(?:\r\n|\r|\n)")


class Event(NamedTuple):
    kind: bytes
    data: bytes
    end: int  # how many bytes of the body it took to complete it

    def as_control(self) -> dict[str, Any] | None:
        """None if it is no JSON object."""
        try:
            fields = json.loads(self.data)
        except (ValueError, RecursionError):
            return None
        return fields if isinstance(fields, dict) else None

    def from_base64(self) -> bytes | None:
        """None if it is not base64."""
        try:
            return base64.b64decode(self.data.replace(b"\n", b""), validate=True)
        except binascii.Error:
            return None


def parse_events(body: bytes) -> Iterator[Event]:
    """The whole `data` and `control` events. What follows the last blank line is left out."""
    kind, lines = b"", list[bytes]()
    first = len(_BYTE_ORDER_MARK) if body.startswith(_BYTE_ORDER_MARK) else 0
    last = max(body.rfind(b"\n"), body.rfind(b"\r")) + 1
    for match in _LINE.finditer(body, first, last):
        if not match[1]:
            if lines and kind in (b"data", b"control"):
                yield Event(kind, b"\n".join(lines), match.end())
            kind, lines = b"", []
            continue
        name, _, value = match[1].partition(b":")
        if name == b"event":
            kind = value.strip()
        elif name == b"data":
            lines.append(value.removeprefix(b" "))

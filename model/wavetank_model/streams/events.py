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
    control: dict[str, Any]  # the fields of a control event, if it is a JSON object

    def from_base64(self) -> bytes | None:
        """Returns the event's data decoded from base64, or None if it is not base64."""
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
                data = b"\n".join(lines)
                yield Event(kind, data, match.end(), _fields(data) if kind == b"control" else {})
            kind, lines = b"", []
            continue
        name, _, value = match[1].partition(b":")
        if name == b"event":
            kind = value.strip()
        elif name == b"data":
            lines.append(value.removeprefix(b" "))


def _fields(data: bytes) -> dict[str, Any]:
    try:
        fields = json.loads(data)
    except (ValueError, RecursionError):
        return {}
    return fields if isinstance(fields, dict) else {}

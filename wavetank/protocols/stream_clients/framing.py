"""Writing pages and server-sent events in each of the ways that are allowed."""

import base64
import json
from codecs import BOM_UTF8
from collections.abc import Container

_BASE64_LINE = 7  # no multiple of 4, so that a line cannot be decoded alone


class Framing:
    def __init__(self, kind: str, quirks: Container[str]) -> None:
        self._kind, self._quirks = kind, quirks
        if "crlf" in quirks:
            self._line_end = b"\r\n"
        elif "cr" in quirks:
            self._line_end = b"\r"
        else:
            self._line_end = b"\n"

    def page(self, items: list[bytes]) -> bytes:
        if self._kind != "json":
            return b"".join(items)
        if "spaced-json" in self._quirks:
            return b" \n[ " + b" ,\n\t".join(items) + b" ]\n"
        return b"[" + b",".join(items) + b"]"

    def opening(self) -> bytes:
        mark = BOM_UTF8 if "bom" in self._quirks else b""
        return mark + (self._lines(b": hello", b"") if "comments" in self._quirks else b"")

    def data_events(self, items: list[bytes]) -> bytes:
        """All that goes before one control event."""
        if "several-events" not in self._quirks or not items:
            return self._data_event(items)
        cut = 1
        while self._kind == "text" and cut < len(items) and 0x80 <= items[cut][0] < 0xC0:
            cut += 1  # an event holds whole characters
        return self._data_event(items[:cut]) + self._data_event(items[cut:])

    def _data_event(self, items: list[bytes]) -> bytes:
        if not items and "empty-events" not in self._quirks:
            return b""
        text = self.page(items)
        if self._kind == "bytes":
            text = base64.b64encode(text)
            if "many-lines" in self._quirks:
                cuts = range(0, len(text), _BASE64_LINE)
                text = b"\n".join(text[at : at + _BASE64_LINE] for at in cuts)
        elif self._kind == "json":
            if "bare-values" in self._quirks and len(items) == 1 and items[0][:1] != b"[":
                text = items[0]
            elif "many-lines" in self._quirks:
                text = b"[\n" + b",\n".join(items) + b"\n]"
        return self._event(b"data", text)

    def control_event(self, control: dict[str, object]) -> bytes:
        if "extras" in self._quirks:
            control = {"x-region": {"closed": True}} | control
        indent = 1 if "many-lines" in self._quirks else None
        event = self._event(b"control", json.dumps(control, indent=indent).encode())
        if "other-events" in self._quirks:
            event += self._event(b"ping", b'["ping"]')
        if "comments" in self._quirks:
            event += self._lines(b":", b"", b"")
        return event

    def _event(self, name: bytes, text: bytes) -> bytes:
        parts = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n")
        lines = [self._field(b"data", part) for part in parts]
        if "comments" in self._quirks:
            lines.insert(1, b":data: no")
        if "other-fields" in self._quirks:
            lines = [b"id: 7", *lines, b"retry: 100"]
        lines.insert(len(lines) if "name-last" in self._quirks else 0, self._field(b"event", name))
        return self._lines(*lines, b"")

    def _field(self, label: bytes, value: bytes) -> bytes:
        """A reader strips one space, so a value that starts with one needs another."""
        is_tight = "no-space" in self._quirks and not value.startswith(b" ")
        return label + (b":" if is_tight else b": ") + value

    def _lines(self, *lines: bytes) -> bytes:
        return b"".join(line + self._line_end for line in lines)

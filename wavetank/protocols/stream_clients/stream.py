"""The stream of one step: what it holds, and what others will append to it."""

import json
import math
from collections import deque
from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec

from wavetank.protocols.stream_clients.script import Script
from wavetank.protocols.streams import payloads
from wavetank_model.streams.dialogue import State


class Stream:
    def __init__(self, script: Script, now: Callable[[], float]) -> None:
        self.script, self.now = script, now
        self.content_type = payloads.CONTENT_TYPES[script.kind]
        self.exists, self.closed = True, False
        self.ttl: str | None = None
        self.items: list[bytes] = []  # messages, or single bytes
        self.positions: dict[str, int] = {}  # of the offsets that were given out
        self.nows: list[int] = []  # what `now` stood for, each time that it was asked for
        self.producers: dict[str, tuple[int, int]] = {}  # the last epoch and sequence of each
        self.closer: tuple[str, int, int] | None = None
        self.stream_seq = ""
        self.requests = 0

        self.edges = [0]  # between the appends that it starts with
        for number, flavour in enumerate(script.held, 1):
            self.items += self._append_of(f"h{number}", flavour)
            self.edges.append(len(self.items))
        if script.page_bytes:
            self.items.append(_message_that_fills(script.page_bytes))
        self._coming: deque[tuple[float, list[bytes], bool]] = deque()

    def expect_appends(self) -> None:
        """From now on, others make the script's appends, and then close the stream."""
        script, began = self.script, self.now()
        batches = [self._append_of(f"m{n}", each) for n, each in enumerate(script.coming, 1)]
        if script.closes_apart:
            batches.append([])
        for number, items in enumerate(batches, 1):
            time = began + number * script.gap_ms / 1000
            self._coming.append((time, items, number == len(batches)))
        self.closed = not batches

    def catch_up(self) -> None:
        """Makes the appends that are due."""
        while self._coming and self._coming[0][0] <= self.now() + 1e-6:
            _, items, self.closed = self._coming.popleft()
            self.items += items

    @property
    def next_change(self) -> float:
        return self._coming[0][0] if self._coming else math.inf

    def offset(self, position: int) -> str:
        if "odd-offsets" in self.script.quirks:
            offset = f"aB+%41-{position:05}#z"
        elif "number-offsets" in self.script.quirks:
            offset = f"09007199254740993{position:05}" if position else "0"
        else:
            offset = f"0_{position:05}"
        self.positions[offset] = position
        return offset

    def page_end(self, start: int) -> int:
        script, tail = self.script, len(self.items)
        if "small-pages" not in script.quirks:
            return tail
        end = min(tail, start + script.size * (1 if script.kind == "json" else 13))
        if script.kind == "text" and script.live == "sse":  # an event holds whole characters
            while end < tail and 0x80 <= self.items[end][0] < 0xC0:
                end += 1
        return end

    def items_in(self, body: bytes) -> list[bytes]:
        """Raises `ValueError` for a body that is not JSON, on a stream that is."""
        if self.script.kind != "json" or not body:
            return [body[at : at + 1] for at in range(len(body))]
        if not isinstance(json.loads(body), list):
            return [body]
        return list(map(bytes, msgspec.json.decode(body, type=list[msgspec.Raw])))

    def state(self) -> State:
        self.catch_up()
        length = len(self.items)
        tail = self.offset(length)
        return State(self.exists, length, self.closed, tail, self.content_type, self.ttl)

    def content(self) -> list[Any]:
        if self.script.kind == "json":
            return list(map(_value_of, self.items))
        return list(b"".join(self.items))

    def _append_of(self, name: str, flavour: str) -> list[bytes]:
        script = self.script
        parts = payloads.items(script.kind, name, {"flavour": flavour})
        if script.kind == "text" and script.live == "sse":  # events cannot carry a CR
            parts = [part.replace(b"\r", b"\n") for part in parts]
        return parts if script.kind == "json" else self.items_in(b"".join(parts))


@cache
def _message_that_fills(page_bytes: int) -> bytes:
    return b'"%s"' % (b"x" * (page_bytes - len('[""]')))


def _value_of(message: bytes) -> Any:
    """msgspec reads a page of 8 MB several times faster, but refuses half a surrogate pair."""
    try:
        return msgspec.json.decode(message)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return json.loads(message)

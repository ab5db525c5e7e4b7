"""What a client library sent and was told, how its calls ended, and what its stream held."""

import json
import math
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote_plus

from msgspec import Struct, field

from wavetank_model.verdict import Rule

_EVENT_END = re.compile(rb"(?:\r\n|\r(?!\n)|\n){2}")
_LINE_BREAK = re.compile(rb"\r\n|\r|\n")


class Event(NamedTuple):
    name: bytes
    lines: list[bytes]  # of its data


class Checkpoint(NamedTuple):
    """Where an answer, or one control event, told a reader that it was."""

    offset: str
    cursor: str | None
    closed: bool


class Heard(Struct, kw_only=True):
    """One request of a library, and as much of the answer as it took."""

    name: str
    start: float
    method: str
    url: str
    headers: dict[str, str]
    body: bytes
    status: int | None = None
    reply_headers: dict[str, str] = {}
    reply: bytearray = field(default_factory=bytearray)
    complete: bool = False  # the reply was read to its end
    broke: bool = False  # the connection failed
    last_heard: float = math.inf
    left: float = math.inf  # when the library stopped listening

    def parameter(self, name: str) -> str | None:
        """Returns a query parameter, decoded as a server would, or None if it is absent."""
        raw = self.raw_parameter(name)
        return None if raw is None else unquote_plus(raw)

    def raw_parameter(self, name: str) -> str | None:
        match = re.search(rf"[?&]{name}=([^&#]*)", self.url)
        return match[1] if match else None

    def says(self, header: str) -> bool:
        return self.reply_headers.get(header, "").lower() == "true"

    @property
    def succeeded(self) -> bool:
        return self.status is not None and 200 <= self.status < 300

    @property
    def is_event_stream(self) -> bool:
        return self.reply_headers.get("content-type", "").lower().startswith("text/event-stream")

    @property
    def is_base64(self) -> bool:
        return self.reply_headers.get("stream-sse-data-encoding") == "base64"

    def events(self, with_unended: bool = False) -> list[Event]:
        """Returns the server-sent events in the reply. `with_unended` includes an unfinished one.

        A last event may lack its empty line, or the LF of that. A reader need not take it.
        """
        text = bytes(self.reply).removeprefix(BOM_UTF8)
        *blocks, rest = _EVENT_END.split(text[:-1] if text.endswith(b"\n\r") else text)
        if with_unended:
            blocks.append(rest)
        return list(map(_event_of, blocks)) if self.is_event_stream else []

    def checkpoints(self, with_unended: bool = False) -> list[Checkpoint]:
        if not self.succeeded:
            return []
        if self.is_event_stream:
            return list(_checkpoints(self.events(with_unended)))
        offset, cursor = map(self.reply_headers.get, ("stream-next-offset", "stream-cursor"))
        return [Checkpoint(offset, cursor, self.says("stream-closed"))] if offset else []


class Terms(Struct, frozen=True):
    """What a library that follows Golem was asked to keep to. Times are in seconds."""

    url: str
    retries: int
    timeout: float
    deadline: float | None
    token: str | None
    cursor: str | None


class Due(NamedTuple):
    """How a call must end, where its answers' statuses do not say."""

    rule: Rule
    kinds: tuple[str, ...]  # of its error; with none, it must return
    requests: int | None = None  # the most that it may send


class State(NamedTuple):
    """What a stream is like at one moment."""

    exists: bool
    length: int  # in items: messages or bytes
    closed: bool
    tail: str
    content_type: str
    ttl: str | None


class Use(Struct, kw_only=True):
    """One call of a method, or a reader from its first item to its last."""

    name: str
    method: str
    start: float
    before: State
    after: State
    end: float = math.inf
    items: list[Any] = []  # that it was given to write, or that it read: values, or byte numbers
    closes: bool = False
    ttl: int | None = None
    result: Any = None  # of a head; of a reader, its checkpoint
    has_ended: bool = False  # by itself: it was not cancelled or abandoned
    is_stuck: bool = False  # the workload gave up waiting for it
    kind: str | None = None  # of its error, which is "" if that has no kind
    error: str = ""  # all that its error shows
    is_alone: bool = True  # no other call of the same writer was under way
    may_fail: bool = False  # it is no sound call, such as a second close
    due: Due | None = None

    @property
    def has_returned(self) -> bool:
        return self.has_ended and self.kind is None


class Dialogue(Struct, kw_only=True):
    """All of one reader, writer or handle, which has a stream to itself."""

    content_type: str
    offset: str | None = None  # where a reader was told to start
    terms: Terms | None = None
    quirks: dict[str, str] = {}  # the legal oddities of the server, each in a few words
    has_trouble: bool = False  # the server refused or misbehaved on purpose
    met_fault: bool = False  # of the network
    requests: list[Heard] = []
    uses: list[Use] = []
    content: list[Any] = []  # of the stream, in the end
    positions: dict[str, int] = {}  # in `content`, of each offset that the server gave
    starts: list[int] = []  # a reader's first position; from `now`, one for each try

    @property
    def is_json(self) -> bool:
        return self.content_type == "application/json"

    def during(self, use: Use) -> list[Heard]:
        return [each for each in self.requests if use.start <= each.start <= use.end]


def _event_of(block: bytes) -> Event:
    """`block` is the lines of one event, without the empty line that ends it."""
    name, lines = b"", []
    for line in _LINE_BREAK.split(block):
        label, _, value = line.partition(b":")
        if label == b"event":
            name = value.removeprefix(b" ")
        elif label == b"data":
            lines.append(value.removeprefix(b" "))
    return Event(name, lines)


def _control_of(event: Event) -> dict[str, object] | None:
    """Returns the fields of a control event, or None if the event is malformed or another kind."""
    if event.name != b"control":
        return None
    try:
        control = json.loads(b"\n".join(event.lines))
    except (ValueError, RecursionError):
        return None
    is_sound = isinstance(control, dict) and isinstance(control.get("streamNextOffset"), str)
    return control if is_sound else None


def _checkpoints(events: list[Event]) -> Iterator[Checkpoint]:
    for control in filter(None, map(_control_of, events)):
        cursor = control.get("streamCursor")
        yield Checkpoint(
            str(control["streamNextOffset"]),
            None if cursor is None else str(cursor),
            control.get("streamClosed") is True,
        )

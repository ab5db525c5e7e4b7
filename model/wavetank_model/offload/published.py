"""What can be said only of handlers that keep their state under the published keys."""

import base64
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from wavetank_model.check import Judgement
from wavetank_model.offload.contract import message_of, parse_segment
from wavetank_model.offload.invariants import ARCHIVE_IMMUTABLE, SEALED_RESERVATION
from wavetank_model.offload.ledger import append_of
from wavetank_model.verdict import Contrast, differing, excerpt

META_KEY = "history/meta"
SEGMENT_PREFIX = "history/segment/"
NAMESPACE = ".history-archive/conversation-history"

OVERWRITTEN = "The file of messages that have left state is overwritten with other content."

_SEGMENT_FILE = re.compile(r"(.*)/([0-9]{12})\.json")


class Reservation(msgspec.Struct, rename="camel"):
    first_segment: int
    last_segment: int

    def __str__(self) -> str:
        return f"{self.first_segment}..{self.last_segment}"


class Meta(msgspec.Struct, rename="camel"):
    message_sequence: int
    head_segment: int
    tail_segment: int
    offload: Reservation | None = None


class _Segment(msgspec.Struct):
    messages: list[Any]


_decode_meta = msgspec.json.Decoder(Meta).decode
_decode_segment = msgspec.json.Decoder(_Segment).decode


def is_published_layout(state: Mapping[str, bytes]) -> bool:
    segments = [name for name in state if name.startswith(SEGMENT_PREFIX)]
    try:
        _decode_meta(state.get(META_KEY, b""))
        for name in segments:
            _decode_segment(state[name])
    except msgspec.DecodeError:
        return False
    return bool(segments) and all(n.removeprefix(SEGMENT_PREFIX).isdecimal() for n in segments)


class Conversation:
    """Follows one conversation's state, and adds what it finds to a judgement."""

    def __init__(self, key: str, judgement: Judgement) -> None:
        self.meta = Meta(0, 0, 0)
        name = base64.urlsafe_b64encode(key.encode()).rstrip(b"=").decode()
        self._directory = f"{NAMESPACE}/{name}".rstrip("/")
        self._judgement = judgement
        self._hot: dict[int, bytes] = {}
        self._cold: dict[int, list[str]] = {}
        self._last_reservation: Reservation | None = None
        self._by = ""  # the invocation that last changed state

    def state_changed(self, time: float, name: str, value: bytes | None, by: str = "") -> None:
        self._by = by
        if name == META_KEY and value is not None:
            before, self.meta = self.meta, _decode_meta(value)
            if self.meta.offload and self.meta.offload != before.offload:
                self._reserved(time, self.meta.offload)
        elif name.startswith(SEGMENT_PREFIX):
            self._segment_changed(time, int(name.removeprefix(SEGMENT_PREFIX)), value)

    def files_changed(self, time: float, changed: Mapping[str, bytes | None], by: str = "") -> None:
        """Records a violation for each file of a cold segment that now holds other messages.

        A file's name says which segment it must hold, even if it never did.
        """
        for path, content in changed.items():
            match = _SEGMENT_FILE.fullmatch(path)
            if not match or match[1] != self._directory or int(match[2]) not in self._cold:
                continue
            index = int(match[2])
            messages, found = self._cold[index], parse_segment(content)
            if found is not None and list(found) != messages:
                contrast = differing(messages, found, f"the file is that of segment {index}")
                harmed = map(append_of, [m for m in messages if m not in found][:1])
                self._judgement.violations.append(
                    ARCHIVE_IMMUTABLE.broken(time, OVERWRITTEN, contrast, *harmed, by)
                )

    def stored_messages(self) -> list[str]:
        """Everything that is stored, hot or cold, whether or not the metadata counts it."""
        segments = self._cold | {index: _messages(value) for index, value in self._hot.items()}
        return [message for index in sorted(segments) for message in segments[index]]

    def _segment_changed(self, time: float, index: int, value: bytes | None) -> None:
        before, reserved = self._hot.pop(index, None), self._last_reservation
        if value is None:
            if before is not None:
                self._cold.setdefault(index, _messages(before))
            return
        self._hot[index] = value
        if value != before and reserved and index <= reserved.last_segment:
            headline = f"Segment {index} changed after it was reserved."
            expected = f"no change to the segments {reserved}, which are reserved for an offload"
            got = f"segment {index} becomes {excerpt(_messages(value))}"
            self._unsealed(time, headline, Contrast(expected, got))

    def _reserved(self, time: float, reserved: Reservation) -> None:
        previous, self._last_reservation = self._last_reservation, reserved
        self._judgement.judged[SEALED_RESERVATION.name] += 1
        if reserved.last_segment >= self.meta.tail_segment:
            headline = f"The reservation {reserved} covers the open tail."
            expected = f"only segments before {self.meta.tail_segment}, which still takes appends"
            self._unsealed(time, headline, Contrast(expected, f"the segments {reserved}"))
        elif previous and reserved.first_segment <= previous.last_segment:
            headline = f"The reservation {reserved} overlaps an earlier one."
            expected = f"only segments after {previous}, which were reserved before"
            self._unsealed(time, headline, Contrast(expected, f"the segments {reserved}"))

    def _unsealed(self, time: float, headline: str, contrast: Contrast) -> None:
        violation = SEALED_RESERVATION.broken(time, headline, contrast, self._by)
        self._judgement.violations.append(violation)


def _messages(segment: bytes) -> list[str]:
    return [message_of(each) for each in _decode_segment(segment).messages]

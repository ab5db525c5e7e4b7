"""Guessing where each append belongs, from what the reads show in front of it.

An append with no answer can come almost anywhere, and a wrong place may not show until the last
read. The guess only speeds up the first tries of a search: it is never a reason to fail a history.
"""

from wavetank_model.streams.calls import JSON, START, Call
from wavetank_model.streams.context import Context, arrays_of
from wavetank_model.streams.machine.state import Stream

_ENOUGH_BYTES = 64


class Hints:
    def __init__(self, calls: list[Call], context: Context) -> None:
        self._spans = [span for call in calls for span in call.spans if span.parts]
        self._messages = context.messages
        self._reads: dict[bool, set[tuple[bytes, bool]]] = {}
        self._in_front: dict[bytes, set[bytes]] = {}

    def allow(self, before: Stream, after: Stream, must_be_seen: bool) -> bool:
        """Whether the data that a move has added follows what some read shows it to follow."""
        if before.data is None or after.data is None or len(after.data) == len(before.data):
            return True
        added = after.data[len(before.data) :]
        if added not in self._in_front:
            self._in_front[added] = self._find(added, after.media == JSON)
        seen = self._in_front[added]
        if not seen:
            return not must_be_seen
        return any(before.data.endswith(each) if each else not before.data for each in seen)

    def _find(self, added: bytes, is_json: bool) -> set[bytes]:
        """What stands in front of it. That is empty at the start of a stream."""
        found = set()
        for data, is_from_start in self._decoded(is_json):
            at = data.find(added)
            while at >= 0:
                if at or is_from_start:
                    found.add(data[max(0, at - _ENOUGH_BYTES) : at])
                at = data.find(added, at + 1)
        return found

    def _decoded(self, is_json: bool) -> set[tuple[bytes, bool]]:
        if is_json not in self._reads:
            self._reads[is_json] = reads = set()
            for span in self._spans:
                if is_json:
                    pieces = [self._messages.read(array, []) or b"" for array in arrays_of(span)]
                else:
                    pieces = [] if span.as_text else span.parts
                reads.add((b"".join(pieces), span.after == START))
        return self._reads[is_json]

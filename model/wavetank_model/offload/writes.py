"""How often each segment is written to the archive, whatever the files are called.

A segment is the set of messages that a file holds, so a write that adds a message repeats nothing.
One write may take many calls: a file that is filled in pieces, synced and renamed is written once.
"""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from wavetank_model.check import Answer, Stated
from wavetank_model.offload.ledger import append_of, in_order, messages_in
from wavetank_model.offload.views import Append, Read
from wavetank_model.verdict import Contrast, Violation, excerpt

WRITES_WITH_NO_FAULT = 3

_SQLITE_HEADER = b"SQLite format 3\0"


class _Segment(NamedTuple):
    messages: frozenset[str]
    # A file with one message may be an index that quotes it. Only the same bytes repeat that.
    content: bytes | None


class _Write(NamedTuple):
    time: float
    writer: str
    path: str
    content: bytes


class Writes:
    """`is_object_store` means that each report of a file is a whole write, and never a part."""

    def __init__(self, is_object_store: bool) -> None:
        self.by_segment: defaultdict[_Segment, list[_Write]] = defaultdict(list)
        self.databases: set[str] = set()  # a commit rewrites pages, and not segments
        self._is_object_store = is_object_store
        self._last: dict[str, _Write] = {}  # by path

    def files_changed(
        self, time: float, changed: Mapping[str, bytes | None], writer: str | None
    ) -> None:
        """Counts the writes among these changes to files. A rename is not one.

        The content of a file that is gone is None. `writer` is an invocation, or None for a power
        loss.
        """
        gone = [self._last.pop(path, None) for path, content in changed.items() if content is None]
        renamed = {write.content for write in gone if write}
        for path, content in changed.items():
            if content is None:
                continue
            before = self._last.get(path)
            self._last[path] = write = _Write(time, writer or "", path, content)
            if content.startswith(_SQLITE_HEADER):
                self.databases.add(path)
            elif writer is not None and content not in renamed:
                self._count(write, before)

    def _count(self, write: _Write, before: _Write | None) -> None:
        segment = _segment_in(write.content)
        if not segment.messages:
            return
        if before and write.content.startswith(before.content) and not self._is_object_store:
            earlier = _segment_in(before.content)
            writes = self.by_segment.get(earlier, [])
            if before.writer == write.writer and before in writes:
                writes.remove(before)  # this call goes on with that write
            elif earlier.messages == segment.messages and (
                before.writer == write.writer or before.content != write.content
            ):
                return  # a sync after a rename, or a line in a log
        self.by_segment[segment].append(write)


class WritesBounded(Stated):
    """A case is a segment that was written."""

    def judge(
        self, writes: Writes | None, history: Sequence[Append | Read], fault_times: Sequence[float]
    ) -> Iterator[Answer]:
        if writes is None:
            return
        if writes.databases:
            yield self.unjudged("the writes of a database cannot be told apart")
        appended = {a.message: a.start for a in reversed(history) if isinstance(a, Append)}
        segments = {segment: each for segment, each in writes.by_segment.items() if each}
        yield self.held(len(segments))
        for segment, its_writes in segments.items():
            # Only a fault between its last message and its last write can have touched it.
            start, end = max(appended.get(m, 0) for m in segment.messages), its_writes[-1].time
            faults = fault_times[bisect_left(fault_times, start) : bisect_right(fault_times, end)]
            # Handlers that retry by a timer write again for as long as a fault holds them up.
            seconds = int(end - faults[0]) if faults else 0
            allowed = WRITES_WITH_NO_FAULT + len(faults) + seconds
            if _times_written(its_writes) > allowed:
                yield self._broken(segment, its_writes, len(faults), allowed)
                return  # the others would tell the same story

    def _broken(
        self, segment: _Segment, writes: list[_Write], faults: int, allowed: int
    ) -> Violation:
        writers = list(dict.fromkeys(write.writer for write in writes if write.writer))
        headline = f"One segment is written to the archive {_times_written(writes)} times."
        cause = {0: "no fault", 1: "one fault"}.get(faults, f"{faults} faults")
        messages = in_order(segment.messages)
        contrast = Contrast(
            f"at most {allowed} writes of {excerpt(messages)}, with {cause}",
            f"{_times_written(writes)} writes",
            f"the writers are {excerpt(writers, reach=2)}",
        )
        shown = writers[:2] + writers[-1:]
        return self.invariant.broken(
            writes[-1].time, headline, contrast, append_of(messages[-1]), *shown
        )


def _segment_in(content: bytes) -> _Segment:
    messages = frozenset(messages_in(content))
    return _Segment(messages, content if len(messages) == 1 else None)


def _times_written(writes: list[_Write]) -> int:
    """The copies that one invocation makes under several names, such as replicas, count as one."""
    writers = {write.writer for write in writes}
    return max(len(writers), *Counter(write.path for write in writes).values())

"""Where each message is: in Restate's state, in a file, or nowhere.

It needs no knowledge of how the handlers lay out either. Each message of a run is a word such as
`m12` that no other message contains, so it can be found in any state value and any file.
"""

import contextlib
import gzip
import json
import re
import zlib
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field

from wavetank_model.offload.invariants import ARCHIVE_BEFORE_RECLAIM, ARCHIVE_IMMUTABLE
from wavetank_model.verdict import Invariant

_MESSAGE = re.compile(r"\b[mMp]\d+\b", re.ASCII)
_GZIP = b"\x1f\x8b"


def messages_in(data: bytes | None) -> set[str]:
    if data and data.startswith(_GZIP):
        with contextlib.suppress(OSError, EOFError, zlib.error):
            data = gzip.decompress(data)
    # In JSON, the n of a line break would join the message after it.
    return set(_MESSAGE.findall((data or b"").replace(b"\\n", b" ").decode("latin-1")))


def append_of(message: str) -> str:
    """The name of the call that appends a message."""
    return f"append {message}"


def in_order(messages: Iterable[str]) -> list[str]:
    """Sorts messages by number. Those that a run starts with, `p1` and so on, come first."""
    return sorted(messages, key=lambda message: (message[0] != "p", len(message), message))


@dataclass
class Loss:
    """Messages that were, at some time, neither in state nor in a file that a reader could use."""

    time: float
    rule: Invariant
    messages: set[str]
    how: str
    invocations: tuple[str | None, ...]  # that wrote their file, cleared them, or overwrote it


@dataclass
class _File:
    content: bytes
    messages: set[str]
    writer: str | None
    # The messages that left state while this was their only file, and when the first did.
    relied_on: set[str] = field(default_factory=set)
    relied_on_since: float = 0
    relied_on_by: str = ""  # the invocation that cleared the first of them


class Ledger:
    def __init__(self) -> None:
        self.hot: Counter[str] = Counter()  # in how many state values each message is
        self.archived: Counter[str] = Counter()  # and in how many files
        self.reclaimed: set[str] = set()  # the messages that have left state
        self.losses: list[Loss] = []
        self._values: dict[Hashable, set[str]] = {}
        self._files: dict[str, _File] = {}

    def state_changed(self, slot: Hashable, value: bytes | None) -> set[str]:
        """Returns the messages that have now left state. Tell `reclaim` of them."""
        before = self._values.get(slot, set())
        self._values[slot] = after = messages_in(value)
        if after == before:
            return set()
        arrived = after - before
        self.hot.update(arrived)
        if returned := arrived & self.reclaimed:  # they were only on their way to another key
            self.reclaimed -= returned
            for loss in self.losses:
                loss.messages -= returned
        return _take_out(self.hot, before - after)

    def reclaim(self, time: float, messages: set[str], by: str = "") -> None:
        """Notes that messages have left state, and records a loss for any that no file holds.

        `by` is the invocation that cleared them.
        """
        self.reclaimed |= messages
        if missing := {message for message in messages if message not in self.archived}:
            how = "no file holds them"
            self.losses.append(Loss(time, ARCHIVE_BEFORE_RECLAIM, missing, how, (by,)))
        in_one_file = {message for message in messages if self.archived[message] == 1}
        for file in reversed(self._files.values()):  # the newest is the likeliest
            if not in_one_file:
                break
            if own := in_one_file & file.messages:
                in_one_file -= own
                if not file.relied_on:
                    file.relied_on_since, file.relied_on_by = time, by
                file.relied_on |= own

    def files_changed(
        self, time: float, changed: Mapping[str, bytes | None], writer: str | None
    ) -> None:
        """Notes the new content of files, and records a loss if they drop reclaimed messages.

        The content of a file that is gone is None. `writer` is an invocation, or None for a power
        loss.
        """
        old = self._files
        written = {
            path: self._read(path, content, writer)
            for path, content in changed.items()
            if content is not None and (path not in old or old[path].content != content)
        }
        for file in written.values():
            self.archived.update(file.messages)
        for path, content in changed.items():
            if path not in old or old[path].content == content:
                continue
            before = old.pop(path)
            if lost := _take_out(self.archived, before.messages) & self.reclaimed:
                rule, how = _fate(path, written.get(path), writer)
                invocations = before.writer, before.relied_on_by, writer
                self.losses.append(Loss(time, rule, lost, how, invocations))
            is_renamed = any(file.content == before.content for file in written.values())
            if before.relied_on and is_renamed and before.writer == writer:
                how = f"they were only in the temporary file {path}"
                since, by = before.relied_on_since, (writer, before.relied_on_by)
                self.losses.append(Loss(since, ARCHIVE_BEFORE_RECLAIM, before.relied_on, how, by))
        old.update(written)

    def files_holding(self, messages: set[str]) -> list[str]:
        return [path for path, file in self._files.items() if file.messages & messages]

    def _read(self, path: str, content: bytes, writer: str | None) -> _File:
        if writer is None:
            # A reader can use neither a name that an undone rename brings back, nor torn JSON.
            before = self._files.get(path)
            if before is None or (_is_json(before.content) and not _is_json(content)):
                return _File(content, set(), writer)
        return _File(content, messages_in(content), writer)


def _fate(path: str, now: _File | None, writer: str | None) -> tuple[Invariant, str]:
    """What became of a file whose messages are lost, and the rule that this breaks."""
    name = path.rpartition("/")[2]
    if now is None:
        return ARCHIVE_BEFORE_RECLAIM, f"their file {name} is gone"
    is_overwritten = writer is not None and (now.messages or _is_json(now.content))
    rule = ARCHIVE_IMMUTABLE if is_overwritten else ARCHIVE_BEFORE_RECLAIM
    if not now.content:
        return rule, f"their file {name} is empty"
    return rule, f"their file {name} now holds {repr(now.content[:60])[1:]}"


def _take_out(counts: Counter[str], messages: set[str]) -> set[str]:
    """Returns the messages of which none is left."""
    gone = set()
    for message in messages:
        counts[message] -= 1
        if not counts[message]:
            del counts[message]
            gone.add(message)
    return gone


def _is_json(content: bytes) -> bool:
    try:
        json.loads(content)
    except ValueError:
        return False
    return True

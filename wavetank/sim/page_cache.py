"""Files and directories twice over: as programs see them, and as the medium holds them.

A write changes only the first, until an fsync or the kernel's own writeback. What differs between
the two is what a power loss can take (`power.py`).
"""

from __future__ import annotations

import msgspec

from wavetank.sim.clock import SECOND

# Linux writes dirty pages back unasked: they expire after 30 s, and it looks every 5 s.
WRITEBACK_US = 35 * SECOND


class When(msgspec.Struct, frozen=True):
    time_us: int
    event: int  # the place in the trace of the call that made the change


class _Change(msgspec.Struct, frozen=True):
    when: When
    offset: int
    data: bytes | None  # None cuts or extends the file to `offset`

    def apply(self, content: bytearray) -> None:
        if self.offset > len(content):
            content += bytes(self.offset - len(content))
        if self.data is None:
            del content[self.offset :]
        elif self.offset == len(content):
            content += self.data  # unlike an assignment to a slice, this copies the data only once
        else:
            content[self.offset : self.offset + len(self.data)] = self.data


class Inode:
    def __init__(self) -> None:
        self.content = bytearray()
        self.renamed_to = ""
        self.dirty: list[_Change] = []
        self._durable = bytearray()
        self._given_up: list[_Change] = []

    @property
    def unsynced(self) -> list[int]:
        """The events whose changes the medium does not hold."""
        return [change.when.event for change in self._given_up + self.dirty]

    def change(self, when: When, offset: int, data: bytes | None) -> None:
        change = _Change(when, offset, data)
        self.dirty.append(change)
        change.apply(self.content)

    def always_hold(self, content: bytes) -> None:
        self._durable = bytearray(content)
        self.forget()

    def sync(self, until_us: int) -> None:
        later = []
        for change in self.dirty:
            if change.when.time_us <= until_us:
                change.apply(self._durable)
            else:
                later.append(change)
        self.dirty = later

    def fail_to_sync(self) -> None:
        """Gives up the dirty pages as Linux does: they stay readable, and the next fsync passes."""
        self._given_up += self.dirty
        self.dirty = []

    def tear(self, pattern: int) -> None:
        """Part of the dirty bytes reach the medium.

        By `pattern`: a prefix of them; a prefix, with the file's new length; or a suffix.
        """
        position, shape = divmod(pattern, 3)
        before_cut = position % (sum(len(change.data or b"") for change in self.dirty) + 1)
        for change in self.dirty:
            data = change.data or b""
            cut = min(before_cut, len(data))
            if shape == 2:
                suffix = change.data and data[cut:]
                _Change(change.when, change.offset + cut, suffix).apply(self._durable)
            elif before_cut:
                prefix = change.data and data[:cut]
                _Change(change.when, change.offset, prefix).apply(self._durable)
            before_cut -= cut
        if shape == 1:
            self._durable.extend(bytes(max(0, len(self.content) - len(self._durable))))

    def forget(self) -> None:
        self.dirty, self._given_up = [], []
        self.content = bytearray(self._durable)


class _Relink(msgspec.Struct, frozen=True):
    when: When
    entries: dict[str, Inode | Directory | None]  # all of it survives, or none

    def apply(self, entries: dict[str, Inode | Directory]) -> None:
        for name, node in self.entries.items():
            if node is None:
                entries.pop(name, None)
            else:
                entries[name] = node


class Directory:
    def __init__(self) -> None:
        self.entries: dict[str, Inode | Directory] = {}
        self.dirty: list[_Relink] = []
        self._durable: dict[str, Inode | Directory] = {}

    def relink(self, when: When, entries: dict[str, Inode | Directory | None]) -> None:
        self.dirty.append(_Relink(when, entries))
        self.dirty[-1].apply(self.entries)

    def always_hold(self, name: str, node: Inode | Directory) -> None:
        self.never_hold(name)
        self.entries[name] = self._durable[name] = node

    def never_hold(self, name: str) -> None:
        self.entries.pop(name, None)
        self._durable.pop(name, None)
        for relink in self.dirty:
            relink.entries.pop(name, None)

    def sync(self, until_us: int) -> None:
        while self.dirty and self.dirty[0].when.time_us <= until_us:
            self.dirty.pop(0).apply(self._durable)

    def tear(self, pattern: int) -> None:
        """The first few dirty entries reach the medium."""
        for relink in self.dirty[: 1 + pattern % len(self.dirty)]:
            relink.apply(self._durable)

    def forget(self) -> None:
        self.dirty = []
        self.entries = dict(self._durable)

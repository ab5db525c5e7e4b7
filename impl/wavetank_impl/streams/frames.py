"""How the server's files are laid out: a header, then checksummed frames.

In the log, a frame is written only after the one before it is synced, so a crash can tear the last
frame alone. The header notes how far the log is synced. All that is wrong before that point is
damage, and so is a bad frame with a good one after it. Format 1 had no such note.
"""

import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple
from zlib import crc32

FORMAT = 2

_MAGIC = b"wavetank-streams"
_MARKER = b"\xf7WT\x01"
_NAME = struct.Struct("<16sI")  # magic and format
_NOTE = struct.Struct("<QI")  # the synced size, and its checksum
_FRAME_HEADER = struct.Struct("<4sIII")  # marker, length, checksum of the payload, and of these
_WINDOW_BYTES = 1024 * 1024

NAME = _NAME.pack(_MAGIC, FORMAT)  # each file of streams starts with it
FIRST_IN_LOG = len(NAME) + _NOTE.size

Read = Callable[[int, int], bytes]  # takes an offset and a size


class UnusableLog(OSError):
    """The server does not start, and changes nothing."""


class Damaged(UnusableLog):
    """No crash can have left the files like this."""

    def __init__(self, problem: str) -> None:
        super().__init__(
            f"{problem}. Nothing was changed. "
            "`wavetank salvage DIR NEW_DIR` copies what is whole to a new folder"
        )


class Frame(NamedTuple):
    position: int
    payload: memoryview
    end: int


def frame(position: int, payload: bytes) -> bytes:
    length, checksum = len(payload), crc32(payload)
    return (
        _FRAME_HEADER.pack(_MARKER, length, checksum, _seal(position, length, checksum)) + payload
    )


def synced_note(size: int) -> bytes:
    """Returns the note that the log is synced up to `size`. It follows `NAME` in the log."""
    return _NOTE.pack(size, _seal(size, 0, 0))


class Reader:
    """Reads the frames of a file, and holds little more than one in memory."""

    def __init__(self, read: Read, window_bytes: int = _WINDOW_BYTES) -> None:
        self._read, self._window_bytes = read, window_bytes
        self._start, self._window, self._is_last = 0, b"", False

    def bytes_at(self, position: int, size: int) -> memoryview:
        at = position - self._start
        if at < 0 or (at + size > len(self._window) and not self._is_last):
            wanted = max(size, self._window_bytes)
            self._start, self._window, at = position, self._read(position, wanted), 0
            self._is_last = len(self._window) < wanted
        return memoryview(self._window)[at : at + size]

    def frame_at(self, position: int) -> Frame | None:
        header = self.bytes_at(position, _FRAME_HEADER.size)
        if len(header) < _FRAME_HEADER.size:
            return None
        marker, length, checksum, seal = _FRAME_HEADER.unpack(header)
        if marker != _MARKER or seal != _seal(position, length, checksum):
            return None
        start = position + _FRAME_HEADER.size
        payload = self.bytes_at(start, length)
        is_whole = len(payload) == length and crc32(payload) == checksum
        return Frame(position, payload, start + length) if is_whole else None

    def frames_from(self, position: int) -> Iterator[Frame]:
        """Yields the frames from a position on, and stops at the first that is not whole."""
        while found := self.frame_at(position):
            yield found
            position = found.end

    def next_frame(self, position: int) -> Frame | None:
        """The first whole frame at or after a position, past any damage."""
        while True:
            window = bytes(self.bytes_at(position, _WINDOW_BYTES))
            if len(window) < _FRAME_HEADER.size:
                return None
            at = -1
            while (at := window.find(_MARKER, at + 1)) >= 0:
                if found := self.frame_at(position + at):
                    return found
            position += len(window) - len(_MARKER)


class LogReader(Reader):
    def __init__(self, read: Read) -> None:
        super().__init__(read)
        header = bytes(self.bytes_at(0, FIRST_IN_LOG))
        if len(header) < FIRST_IN_LOG or not header.startswith(_MAGIC):
            raise Damaged("it is not a wavetank stream log, or its start is damaged")
        self.format: int = _NAME.unpack_from(header)[1]
        if self.format not in (1, FORMAT):
            raise UnusableLog(
                f"it has format {self.format}, and this release reads formats 1 and {FORMAT}"
            )
        self.first = len(NAME) if self.format == 1 else FIRST_IN_LOG
        self.synced = _NOTE.unpack_from(header, len(NAME))[0]
        if self.format == 1 or header[len(NAME) :] != synced_note(self.synced):
            self.synced = 0  # a power loss may tear the note

    def scan(self) -> Iterator[Frame]:
        """Each frame up to a torn tail. If the rest is no torn tail, it then raises `Damaged`."""
        end = self.first
        for found in self.frames_from(end):
            yield found
            end = found.end
        damage = f"it is damaged at byte {end:,}"
        if end < self.synced:
            raise Damaged(f"{damage}, and was synced up to byte {self.synced:,}")
        if self.next_frame(end + 1):
            raise Damaged(f"{damage}, with good data after that")
        # A log gets its name only once its first frame is synced.
        if end == self.first or (self.format == 1 and self._outlasts_its_frame(end)):
            raise Damaged(damage)

    def _outlasts_its_frame(self, position: int) -> bool:
        """Whether the file goes on past the end that a bad frame states. A torn one does not."""
        header = bytes(self.bytes_at(position, _FRAME_HEADER.size)).ljust(_FRAME_HEADER.size, b"\0")
        marker, length, checksum, _ = _FRAME_HEADER.unpack(header)
        has_length = marker == _MARKER and checksum != 0
        return has_length and bool(self.bytes_at(position + _FRAME_HEADER.size + length, 1))


def _seal(position: int, length: int, checksum: int) -> int:
    """Returns the checksum of a frame's header.

    It covers the position, so a log that someone stored in a stream does not pass as frames.
    """
    return crc32(struct.pack("<QII", position, length, checksum))

"""The format of the log file: a header, then checksummed frames.

A frame is written only after the one before it is synced. So a crash can tear the last frame alone,
and a bad frame with a good one after it is damage.
"""

import struct
from collections.abc import Iterator
from zlib import crc32

FORMAT = 1

_MAGIC = b"wavetank-streams"
_MARKER = b"\xf7WT\x01"
_FILE_HEADER = struct.Struct("<16sI")
_FRAME_HEADER = struct.Struct("<4sIII")  # marker, length, checksum of the payload, and of these

HEADER = _FILE_HEADER.pack(_MAGIC, FORMAT)


class UnusableLog(OSError):
    """The server does not start, and changes nothing."""


def frame(position: int, payload: bytes) -> bytes:
    length, checksum = len(payload), crc32(payload)
    return (
        _FRAME_HEADER.pack(_MARKER, length, checksum, _seal(position, length, checksum)) + payload
    )


def scan(content: bytes) -> Iterator[tuple[int, memoryview]]:
    """The position and payload of each frame, up to a torn tail."""
    if len(content) < len(HEADER) or not content.startswith(_MAGIC):
        raise UnusableLog("it is not a wavetank stream log")
    if (version := _FILE_HEADER.unpack_from(content)[1]) != FORMAT:
        raise UnusableLog(f"it has format {version}, and this release reads format {FORMAT}")
    position = len(HEADER)
    while (payload := _payload_at(content, position)) is not None:
        yield position, payload
        position += _FRAME_HEADER.size + len(payload)
    later = position
    while (later := content.find(_MARKER, later + 1)) >= 0:
        if _payload_at(content, later) is not None:
            raise UnusableLog(f"it is damaged at byte {position:,}, with good data after that")
    if position == len(HEADER):  # a log gets its name only once its first frames are synced
        raise UnusableLog(f"it is damaged at byte {position:,}")


def _payload_at(content: bytes, position: int) -> memoryview | None:
    start = position + _FRAME_HEADER.size
    if start > len(content):
        return None
    marker, length, checksum, seal = _FRAME_HEADER.unpack_from(content, position)
    if marker != _MARKER or seal != _seal(position, length, checksum):
        return None
    payload = memoryview(content)[start : start + length]
    return payload if len(payload) == length and crc32(payload) == checksum else None


def _seal(position: int, length: int, checksum: int) -> int:
    """It covers the position, so a log that someone stored in a stream does not pass as frames."""
    return crc32(struct.pack("<QII", position, length, checksum))

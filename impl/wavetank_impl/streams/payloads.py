"""JSON mode. Messages are cut out of a body and never re-encoded, so they keep their spelling.

A chunk of a JSON stream is its messages with commas between them. A body may hold millions, so it
is looked at in windows, and no message becomes an object.
"""

import asyncio
import codecs
import io
import re
from collections.abc import Iterator
from itertools import accumulate, compress, count
from operator import not_, or_
from typing import NamedTuple

import msgspec

from wavetank_impl.asgi import Refusal

JSON, BYTES = "application/json", "application/octet-stream"
MAX_NESTING = 256
WINDOW_BYTES = 16 * 1024

_WINDOWS_BETWEEN_RESTS, _REST_SECONDS = 16, 0.001
_SPACES = b" \t\r\n"
_SPACE = re.compile(b"[%b]" % _SPACES)
_validate = msgspec.json.Decoder(msgspec.Raw).decode
_Utf8Decoder = codecs.getincrementaldecoder("utf-8")

# Tables for `bytes.translate`. A step is what a byte adds to the depth, as a signed byte.
_STEP_OF = {"[": 1, "{": 1, "]": 255, "}": 255}
_STEPS = bytes(_STEP_OF.get(chr(byte), 0) for byte in range(256))
_NO_SPACE = bytes(byte not in _SPACES for byte in range(256))
_NO_COMMA = bytes(byte not in b"," for byte in range(256))
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


class _Window(NamedTuple):
    start: int
    text: bytes
    outline: bytes  # the text, with zeros for all that is in a string
    depth: int  # at its start
    steps: memoryview  # of its brackets alone

    def or_nested(self, table: bytes) -> Iterator[int]:
        """Yields a number for each byte: nonzero if `table` marks it, or it is inside brackets."""
        flags = self.outline.translate(table)
        if not self.steps and not self.depth:
            return iter(flags)
        steps = memoryview(self.outline.translate(_STEPS)).cast("b")
        return map(or_, accumulate(steps, initial=self.depth), flags)


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def is_json(content_type: str) -> bool:
    return media_type(content_type) == JSON


def as_chunk(body: bytes) -> bytes:
    """Returns the messages of a JSON body, with commas between them.

    An array is a batch, and any other value is one message.
    """
    if _is_plain(body):
        return body[1:-1] if body.startswith(b"[") else body
    return b"".join(_chunk_pieces(body))


async def as_chunk_in_turns(body: bytes) -> bytes:
    """The same, while other requests go on."""
    chunk = io.BytesIO()
    for number, piece in enumerate(_chunk_pieces(body), 1):
        chunk.write(piece)
        # A loop that only yields takes the GIL back at once, and starves the threads of the disk.
        is_time_to_rest = number % _WINDOWS_BETWEEN_RESTS == 0
        await asyncio.sleep(_REST_SECONDS if is_time_to_rest else 0)
    return chunk.getvalue()


def first_messages(chunk: bytes, wanted: int) -> tuple[int, int]:
    """How many of the first `wanted` messages a chunk has, and how many bytes they take."""
    if not chunk or not wanted:
        return 0, 0
    found = 0
    for window in _windows(chunk, 0, len(chunk)):
        here = window.outline.count(b",")
        if not window.steps and (window.depth or found + here < wanted):
            found += 0 if window.depth else here
            continue
        commas = list(compress(count(window.start), map(not_, window.or_nested(_NO_COMMA))))
        if found + len(commas) >= wanted:
            return wanted, commas[wanted - found - 1]
        found += len(commas)
    return found + 1, len(chunk)


def as_array(chunk: bytes) -> bytes:
    return b"[%b]" % chunk


def _is_plain(body: bytes) -> bool:
    """Whether a body is valid, too short to nest deeply, and without spaces to take out."""
    if len(body) > 2 * MAX_NESTING or _SPACE.search(body):
        return False
    try:
        _validate(body.decode())
    except (UnicodeDecodeError, msgspec.DecodeError):
        return False
    return True


def _chunk_pieces(body: bytes) -> Iterator[bytes]:
    """The pieces count only if no refusal follows them."""
    body = body.removeprefix(b"\xef\xbb\xbf").strip(_SPACES)
    outer = int(body.startswith(b"["))
    text = _Utf8Decoder()
    try:
        for window in _windows(body, outer, len(body) - outer):
            text.decode(window.text)
            if outer + max(accumulate(window.steps, initial=window.depth)) > MAX_NESTING:
                raise Refusal(400, f"JSON nests at most {MAX_NESTING} levels deep")
            if outer and any(space in window.outline for space in _SPACES):
                yield bytes(compress(window.text, window.or_nested(_NO_SPACE)))
            else:
                yield window.text
        # Half a surrogate pair is legal JSON, and common where text is cut into tokens.
        _validate(body.replace(rb"\ud", rb"\u0").replace(rb"\uD", rb"\u0"))
    except (UnicodeDecodeError, msgspec.DecodeError) as error:
        raise Refusal(400, f"the body is not one JSON value in UTF-8: {error}") from None


def _windows(text: bytes, start: int, stop: int) -> Iterator[_Window]:
    depth, is_in_string = 0, False
    while start < stop:
        window = text[start : min(start + WINDOW_BYTES, stop)]
        plain = window.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        if plain.endswith(b"\\") and len(window) > 1:  # an escape stays in one window
            window, plain = window[:-1], plain[:-1]
        parts = plain.split(b'"')
        strings = slice(int(not is_in_string), None, 2)
        parts[strings] = map(bytes, map(len, parts[strings]))
        outline = b'"'.join(parts)
        steps = memoryview(outline.translate(_STEPS, _NOT_BRACKETS)).cast("b")
        yield _Window(start, window, outline, depth, steps)
        start, depth = start + len(window), depth + sum(steps)
        is_in_string ^= len(parts) % 2 == 0

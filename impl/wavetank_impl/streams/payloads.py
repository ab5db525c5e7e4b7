"""JSON mode. Messages are cut out of a body and never re-encoded, so they keep their spelling."""

import re
from itertools import accumulate

import msgspec

from wavetank_impl.asgi import Refusal

JSON, BYTES = "application/json", "application/octet-stream"
MAX_NESTING = 256

_decode_array = msgspec.json.Decoder(list[msgspec.Raw]).decode
_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_SURROGATE = re.compile(rb"\\u[dD]")


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def is_json(content_type: str) -> bool:
    return media_type(content_type) == JSON


def messages(body: bytes) -> list[bytes]:
    """An array is a batch, and any other value is one message."""
    body = body.removeprefix(b"\xef\xbb\xbf").strip(b" \t\r\n")
    _check_nesting(body)
    array = body if body.startswith(b"[") else b"[" + body + b"]"
    try:
        array.decode()
        found = split(array)
    except (UnicodeDecodeError, msgspec.DecodeError) as error:
        raise Refusal(400, f"the body is not JSON in UTF-8: {error}") from None
    if array is not body and len(found) != 1:
        raise Refusal(400, "the body is not one JSON value")
    return found


def split(array: bytes) -> list[bytes]:
    # Half a surrogate pair is legal JSON, and common where text is cut into tokens.
    masked = _SURROGATE.sub(rb"\\u0", array)
    found = [bytes(raw) for raw in _decode_array(masked)]
    if masked != array:
        end = 1
        for index, message in enumerate(found):
            start = masked.index(message, end)
            found[index] = array[start : (end := start + len(message))]
    return found


def as_array(chunks: list[bytes]) -> bytes:
    """A chunk of a JSON stream is its messages with commas between them."""
    return b"[" + b",".join(chunks) + b"]"


def _check_nesting(body: bytes) -> None:
    if body.count(b"[") + body.count(b"{") > MAX_NESTING:
        brackets = _STRING.sub(b"", body).translate(None, _NOT_BRACKETS)
        depths = accumulate(1 if bracket in b"[{" else -1 for bracket in brackets)
        if any(depth > MAX_NESTING for depth in depths):
            raise Refusal(400, f"JSON nests at most {MAX_NESTING} levels deep")

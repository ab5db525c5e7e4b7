"""The data event of an event stream, from a body that comes in pieces: section 5.8."""

import base64
from collections.abc import Iterable, Iterator


def data_event(pieces: Iterable[bytes], is_text: bool) -> Iterator[bytes]:
    yield b"event: data"
    yield from _as_lines(pieces) if is_text else _as_base64(pieces)
    yield b"\n\n"


def _as_lines(pieces: Iterable[bytes]) -> Iterator[bytes]:
    held = b"\n"  # a line break is held back until what follows it is known
    for piece in pieces:
        text = held + piece
        held = next((end for end in (b"\r\n", b"\r", b"\n") if text.endswith(end)), b"")
        yield _with_fields(text.removesuffix(held))
    yield _with_fields(held)


def _with_fields(text: bytes) -> bytes:
    """Readers strip one space, and the conformance suite wants none where none is needed."""
    text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text.replace(b"\n ", b"\n  ").replace(b"\n", b"\ndata:")


def _as_base64(pieces: Iterable[bytes]) -> Iterator[bytes]:
    yield b"\ndata:"
    held = b""  # only whole groups of three bytes can be encoded apart
    for piece in pieces:
        data = held + piece
        whole = len(data) - len(data) % 3
        held = data[whole:]
        yield base64.b64encode(data[:whole])
    yield base64.b64encode(held)

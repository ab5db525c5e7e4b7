"""Server-sent events, parsed as bytes so that a character split over two events survives."""

import re
from codecs import BOM_UTF8

from wavetank_impl.http import Response
from wavetank_impl.streams.client.link import MAX_BATCH_BYTES, check_size

_LINE_BREAK = re.compile(rb"\r\n|\r|\n")
_CONTROL_BYTES = 64 * 1024  # a control event must fit, however small a batch may be


class Events:
    def __init__(self, response: Response, max_bytes: int = MAX_BATCH_BYTES) -> None:
        self.response = response
        self._max_bytes = max_bytes
        self.count = 0
        self._lines: list[bytes] = []  # last first
        self._partial = bytearray()
        self._after_return = False
        self._mark = BOM_UTF8  # which only the first line may start with

    async def next(self) -> tuple[bytes, bytes] | None:
        """The name and data of the next event. One that the body cuts short is dropped."""
        name, data, size = b"", list[bytes](), 0
        while (line := await self._line()) is not None:
            if not line and data:
                self.count += 1
                return name, b"\n".join(data)
            field, _, value = line.partition(b":")
            if field == b"data":
                data.append(value.removeprefix(b" "))
                size += len(data[-1]) + 1
                self._check_size(size)
            elif field == b"event" or not line:
                name = value.removeprefix(b" ")
        return None

    async def _line(self) -> bytes | None:
        while not self._lines:
            piece = await self.response.read()
            if not piece:
                return None
            text = piece.removeprefix(b"\n") if self._after_return else piece
            self._after_return = piece.endswith(b"\r")
            *whole, rest = _LINE_BREAK.split(text)
            if whole:
                whole[0] = bytes(self._partial) + whole[0]
                self._partial.clear()
            self._partial += rest
            self._check_size(len(self._partial))
            self._lines = whole[::-1]
        line, self._mark = self._lines.pop().removeprefix(self._mark), b""
        return line

    def _check_size(self, encoded_bytes: int) -> None:
        """Bounds the buffer, with room for base64. A batch is measured exactly once decoded."""
        check_size((encoded_bytes - _CONTROL_BYTES) // 2, "an event", self._max_bytes)

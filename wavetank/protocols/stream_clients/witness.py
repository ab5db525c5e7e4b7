"""The transport of the client under test, which writes down its dialogue.

The dialogue is each request of one step with its answer, and is what the checks judge. The
transport can also cut a body into small pieces, as a network may.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from urllib.parse import urlsplit

from wavetank_impl.http import Response, Transport
from wavetank_model.streams.dialogue import Heard

MOST_REQUESTS = 200  # of one step, whose stream takes at most half as many


class Witness:
    def __init__(
        self,
        transport: Transport,
        origin: str,
        topic: str,
        now: Callable[[], float],
        piece_bytes: int,
        on_answer: Callable[[Heard], None],
    ) -> None:
        """Every request goes to `origin`, whatever host it names. 0 leaves the pieces whole."""
        self.requests: list[Heard] = []
        self.on_excess: Callable[[], None] = lambda: None
        self._transport, self._origin, self._topic, self._now = transport, origin, topic, now
        self._piece_bytes, self._on_answer = piece_bytes, on_answer

    async def send(self, method: str, url: str, headers: dict[str, str], body: bytes) -> Response:
        if len(self.requests) >= MOST_REQUESTS:
            self.on_excess()
            await asyncio.Event().wait()
        heard = Heard(
            name=self._topic,
            start=self._now(),
            method=method,
            url=url,
            headers={name.lower(): value for name, value in headers.items()},
            body=body,
        )
        self.requests.append(heard)
        parts = urlsplit(url)
        try:
            response = await self._transport.send(
                method, f"{self._origin}{parts.path}?{parts.query}", heard.headers, body
            )
        except BaseException as error:
            heard.left = self._now()
            if isinstance(error, ConnectionError):
                heard.broke, heard.last_heard = True, heard.left
            raise
        heard.status, heard.reply_headers = response.status, response.headers
        heard.last_heard = self._now()
        self._on_answer(heard)
        return _Hearing(response, heard, self._now, self._piece_bytes)


class _Hearing:
    def __init__(
        self, response: Response, heard: Heard, now: Callable[[], float], piece_bytes: int
    ) -> None:
        self.status, self.headers = response.status, response.headers
        self._response, self._heard, self._now = response, heard, now
        self._piece_bytes = piece_bytes
        self._pieces: deque[bytes] = deque()

    async def read(self) -> bytes:
        heard = self._heard
        if not self._pieces:
            try:
                self._split(await self._response.read())
            except ConnectionError:
                heard.broke, heard.last_heard = True, self._now()
                raise
            heard.last_heard = self._now()
        piece = self._pieces.popleft()
        heard.reply += piece
        heard.complete = not piece
        return piece

    async def aclose(self) -> None:
        self._heard.left = min(self._heard.left, self._now())
        await self._response.aclose()

    def _split(self, whole: bytes) -> None:
        size = self._piece_bytes
        if whole and size:
            self._pieces += (whole[at : at + size] for at in range(0, len(whole), size))
        else:
            self._pieces.append(whole)

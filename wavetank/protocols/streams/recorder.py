"""Writing each HTTP request and its answer into the history, as an `Exchange`.

A `Recorder` wraps a client's transport, simulated or real, so it also sees the requests that a
library makes by itself.
"""

import math
from collections.abc import Callable

from wavetank.sim.trace import current_topic
from wavetank_impl.http import Response, Transport
from wavetank_model.streams.history import Exchange, StreamOperation


def exchange(
    name: str, start: float, method: str, url: str, headers: dict[str, str], body: bytes
) -> Exchange:
    path, _, query = url[url.find("/", 8) :].partition("?")
    if "authorization" in headers:
        headers = {name: value for name, value in headers.items() if name != "authorization"}
    return Exchange(
        name=name, start=start, method=method, path=path, query=query, headers=headers, body=body
    )


class Recorder:
    """The transport of one client."""

    def __init__(
        self,
        transport: Transport,
        history: list[StreamOperation],
        now: Callable[[], float],
        client: str,
        on_answer: Callable[[Exchange], None] | None = None,
    ) -> None:
        """Pass `on_answer` only for the library under test: it marks the exchanges as its own."""
        self.last: Exchange | None = None
        self._transport, self._history, self._now = transport, history, now
        self._client, self._on_answer = client, on_answer

    async def send(self, method: str, url: str, headers: dict[str, str], body: bytes) -> Response:
        self.last = record = exchange(current_topic.get(), self._now(), method, url, headers, body)
        record.client, record.by_library = self._client, self._on_answer is not None
        record.complete = False
        self._history.append(record)
        try:
            response = await self._transport.send(method, url, headers, body)
        except ConnectionRefusedError:
            record.end, record.outcome = self._now(), "fail"
            raise
        record.end, record.status = self._now(), response.status
        record.reply_headers = response.headers
        record.outcome = "ok" if response.status < 500 else "unknown"
        return _Recording(response, record, self._now, self._on_answer)


class _Recording:
    def __init__(
        self,
        response: Response,
        record: Exchange,
        now: Callable[[], float],
        on_answer: Callable[[Exchange], None] | None,
    ) -> None:
        self.status, self.headers = response.status, response.headers
        self._response, self._record, self._now, self._on_answer = response, record, now, on_answer
        self._is_live = "live=sse" in record.query

    async def read(self) -> bytes:
        record, piece = self._record, await self._response.read()
        record.reply += piece
        record.complete = not piece
        if self._is_live:
            record.arrivals.append((self._now(), len(record.reply)))
        return piece

    async def aclose(self) -> None:
        if self._on_answer and self._record.end < math.inf:
            self._on_answer(self._record)
            self._on_answer = None
        await self._response.aclose()


def describe(record: Exchange) -> str:
    """An answer in a few words, for a story."""
    if record.status is None:
        return "refused" if record.outcome == "fail" else "no answer"
    words = [str(record.status)]
    if record.method == "GET" and record.status == 200:
        text = record.reply[:4_000].decode(errors="replace")
        if "live=sse" in record.query:
            lines = [line[5:] for line in text.split("\n") if line.startswith("data:")]
            text = "".join(line for line in lines if "streamNextOffset" not in line)
        shown = repr(text[:48])[1:-1]
        if len(text) > 48:
            shown += "…"
        words.append(shown or "nothing")
    says_closed = record.reply_headers.get("stream-closed", "").lower() == "true"
    if says_closed or (record.arrivals and b'"streamClosed":true' in record.reply):
        words.append("cancelled" if "stream-cancelled" in record.reply_headers else "closed")
    return " ".join(words)

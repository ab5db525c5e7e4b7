"""Performing the steps that are one HTTP request each, with no client library between.

Later steps build on earlier answers, so `Requests` keeps the offsets and the cursor that it has
been given.
"""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import quote, urlencode

from wavetank.protocols.streams import payloads
from wavetank.protocols.streams.generate import DEFAULT_STREAM, TTL_SECONDS
from wavetank.protocols.streams.payloads import CONTENT_TYPES, kind_of
from wavetank.protocols.streams.recorder import Recorder
from wavetank.protocols.streams.unusual import Draft, make_odd
from wavetank.sim.plan import Step
from wavetank_impl.http import Transport
from wavetank_model.streams.history import Exchange, StreamOperation

_MOST_OFFSETS_KEPT = 8


@dataclass
class Site:
    """Where the streams are, in the simulator or for real."""

    base_url: str
    transport: Transport
    now: Callable[[], float]
    timeout: float
    live_seconds: float  # how long a bare live read waits
    locate: Callable[[str], str] = str  # from the name of a stream to its place below the base
    history: list[StreamOperation] = field(default_factory=list)

    def url(self, stream: str) -> str:
        return f"{self.base_url}/{self.locate(stream)}"

    def path(self, stream: str) -> str:
        url = self.url(stream)
        return url[url.find("/", 8) :]


def stream_of(step: Step) -> str:
    stream: str = step.details.get("stream", DEFAULT_STREAM)
    return stream


class Requests:
    def __init__(self, site: Site) -> None:
        self.site = site
        self._offsets: defaultdict[str, list[str]] = defaultdict(list)  # the latest, by path
        self._kept: dict[str, Exchange] = {}  # the latest read that a cache could revalidate
        self._forked_at: dict[str, str] = {}  # the offset that each fork asked for, by path
        self._waiting: set[Recorder] = set()
        self._cursor = ""  # the latest

    async def perform(self, step: Step) -> Exchange:
        stream, details = stream_of(step), step.details
        if step.action == "read" and "revalidate" in details:
            kept = self._kept.get(self.site.path(stream))
            if kept:
                headers = {"if-none-match": kept.reply_headers["etag"]}
                return await self.send(step.client, "GET", stream, kept.query, headers)
        if step.action in ("read", "poll"):
            live = {"live": "sse" if "sse" in details else "long-poll"}
            query = (live if step.action == "poll" else {}) | {"offset": self.offset(step)}
            return await self._send_draft(step, "GET", Draft({}, query))
        if step.action in ("head", "delete"):
            return await self.send(step.client, step.action.upper(), stream)
        is_put = step.action in ("create", "fork")
        headers = self._put_headers(step) if is_put else _post_headers(step)
        has_body = "content" in details if is_put else step.action != "close"
        body = payloads.body(stream, step.name, details) if has_body else b""
        if "broken" in details and payloads.is_json(stream) and body:
            body = b"{" + body
        if step.action != "fork" or "typed" in details or "wrong_type" in details or body:
            kind = kind_of(stream)
            headers["content-type"] = (
                "image/png" if "wrong_type" in details else CONTENT_TYPES[kind]
            )
        if step.action == "close" or "close" in details:
            headers["stream-closed"] = (
                "TRUE" if "shout" in details else details.get("close", "true")
            )
        return await self._send_draft(step, "PUT" if is_put else "POST", Draft(headers, {}, body))

    async def _send_draft(self, step: Step, method: str, draft: Draft) -> Exchange:
        stream = stream_of(step)
        if "odd" in step.details:
            offsets = self._offsets[self.site.path(step.details.get("source", stream))]
            content_type, tail = CONTENT_TYPES[kind_of(stream)], max(offsets, default="")
            make_odd(draft, step.details["odd"], content_type, tail, self._cursor)
        query = urlencode(draft.query, quote_via=quote) if draft.query else ""
        return await self.send(step.client, method, stream, query, draft.headers, draft.body)

    async def send(
        self,
        client: str,
        method: str,
        stream: str,
        query: str = "",
        headers: dict[str, str] | None = None,
        body: bytes = b"",
        patience: float | None = None,
    ) -> Exchange:
        site = self.site
        recorder = Recorder(site.transport, site.history, site.now, client)
        url = f"{site.url(stream)}?{query}" if query else site.url(stream)
        if patience is None:
            patience = site.live_seconds if "live=" in query else site.timeout
        deadline = asyncio.timeout(patience)
        self._waiting.add(recorder)
        with contextlib.suppress(ConnectionError, TimeoutError):
            async with deadline:
                response = await recorder.send(method, url, headers or {}, body)
                try:
                    while await response.read():
                        pass
                finally:
                    await response.aclose()
        self._waiting.remove(recorder)
        assert recorder.last
        recorder.last.left = site.now() if deadline.expired() else None
        self.learn(recorder.last)
        return recorder.last

    def leave(self) -> None:
        """Notes how long the live reads that may outlast a run have waited so far."""
        for recorder in self._waiting:
            if recorder.last:
                recorder.last.left = self.site.now()

    def learn(self, answer: Exchange) -> None:
        offsets, offset = self._offsets[answer.path], answer.reply_headers.get("stream-next-offset")
        if answer.status == 200 and "etag" in answer.reply_headers and "live=" not in answer.query:
            self._kept[answer.path] = answer
        self._cursor = answer.reply_headers.get("stream-cursor", self._cursor)
        if answer.status in (201, 404, 410) and "stream-forked-from" not in answer.headers:
            offsets.clear()
        if answer.status == 201:
            self._forked_at[answer.path] = answer.headers.get("stream-fork-offset", "")
        if offset and offset not in offsets:
            offsets.append(offset)
            del offsets[:-_MOST_OFFSETS_KEPT]

    def offset(self, step: Step) -> str:
        return "now" if "now" in step.details else self._known(stream_of(step), step) or "-1"

    def _known(self, stream: str, step: Step) -> str | None:
        offsets, back = self._offsets[self.site.path(stream)], step.details.get("back")
        return offsets[-min(back, len(offsets))] if back and offsets else None

    def _fork_offset(self, source: str, step: Step) -> str | None:
        if "offset_of" in step.details:
            return self._forked_at.get(self.site.path(step.details["offset_of"]))
        return self._known(source, step)

    def _put_headers(self, step: Step) -> dict[str, str]:
        details, headers = step.details, {}
        if details.get("expiry") == "ttl":
            headers["stream-ttl"] = str(TTL_SECONDS)
        elif "expiry" in details:
            deadline = datetime.fromtimestamp(time.time() + TTL_SECONDS, UTC)
            headers["stream-expires-at"] = deadline.isoformat(timespec="milliseconds")
        if step.action == "fork":
            source = details.get("source", f"{kind_of(stream_of(step))}-1")
            headers["stream-forked-from"] = self.site.path(source)
            if offset := self._fork_offset(source, step):
                headers["stream-fork-offset"] = offset
                if "sub_offset" in details:
                    headers["stream-fork-sub-offset"] = str(details["sub_offset"])
        return headers


def _post_headers(step: Step) -> dict[str, str]:
    details, headers = step.details, {}
    if step.action == "produce" or "as_producer" in details:
        headers["producer-id"] = "q"
        headers["producer-epoch"] = str(details.get("epoch", 0))
        headers["producer-seq"] = str(details.get("seq", 0))
    if "stream_seq" in details:
        headers["stream-seq"] = details["stream_seq"]
    return headers

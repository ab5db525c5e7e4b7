"""The clients of the stream workload, which perform its steps against any server.

A step is either one plain HTTP request (`requests.py`), or a call of the client library under test
(`library.py`).
"""

import asyncio
import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from wavetank.protocols.streams import payloads
from wavetank.protocols.streams.library import ReferenceClient, Target
from wavetank.protocols.streams.payloads import CONTENT_TYPES, kind_of
from wavetank.protocols.streams.recorder import Recorder, describe
from wavetank.protocols.streams.requests import Requests, stream_of
from wavetank.protocols.streams.storms import Storms
from wavetank.protocols.underway import HARNESS, Underway
from wavetank.sim.happenings import Answered
from wavetank.sim.plan import Step
from wavetank.sim.trace import current_topic
from wavetank_model.streams.history import Consumed, Exchange, Written

# In the simulator these outlast any fault. Against a real server, a deadline comes first.
_MOST_TRIES = 80
_LONGEST_PAUSE = 60
_FIRST_STREAMS = {f"{kind}-1" for kind in (*payloads.KINDS, "session")}
_LOOKS = ("read", "head", "manifest")


@dataclass
class Follower:
    step: Step
    task: asyncio.Task[Any] | None
    reader: Any = None


class Clients:
    def __init__(self, requests: Requests, underway: Underway, library: Any) -> None:
        self.site = requests.site
        self.requests = requests
        self._underway = underway
        self.followers: dict[str, Follower] = {}  # by topic, while they read
        self.on_storm: Callable[[Exchange], None] = lambda answer: None
        self._storms = Storms()
        self._library = library
        self._writers: dict[tuple[str, str], tuple[Any, Recorder]] = {}

    async def perform(self, step: Step) -> None:
        self.begin(step)
        if step.action == "write":
            result = await self._write(step)
        elif step.action in ("follow", "catch-up"):
            result = await self._follow(step)
        else:
            answer = await self.requests.perform(step)
            for tries in range(_MOST_TRIES if step.client == "setup" else 0):
                if is_final(answer):
                    break
                await pause(tries)
                answer = await self.requests.perform(step)
            result = describe(answer)
        self.end(step, result)

    def begin(self, step: Step) -> None:
        current_topic.set(step.topic)
        self._underway.begin(step)

    def end(self, step: Step, result: str) -> None:
        is_look = step.client == HARNESS and step.action in _LOOKS
        self._underway.end(step, _qualified(step, result), is_look)

    def missing_features(self) -> set[str]:
        """What the library cannot do. It sends no request to find that out."""
        target, _ = self._target(Step(HARNESS, 0, "probe", "p1"), HARNESS)
        writer = self._open("writer", target, "probe", 0)
        readers = [self._open("reader", target, "-1", live) for live in ("sse", "long-poll")]
        has = {
            "resending": hasattr(writer, "retry_pending"),
            "resuming": any(hasattr(reader, "offset") for reader in readers),
            "big-numbers": getattr(self._library, "keeps_big_numbers", True),
            "catch-up": any(map(self._catches_up, payloads.KINDS)),
        }
        return {name for name, is_there in has.items() if not is_there}

    def _catches_up(self, kind: str) -> bool:
        """Whether the adapter has a catch-up read of its own for this kind of stream."""
        target, _ = self._target(Step(HARNESS, 0, "probe", "p1", {"stream": f"{kind}-1"}), HARNESS)
        return self._open_theirs("catch_up", target, "-1") is not None

    def _target(self, step: Step, label: str) -> tuple[Target, Recorder]:
        site, stream = self.site, stream_of(step)
        on_answer = partial(self._on_answer, step.client)
        recorder = Recorder(site.transport, site.history, site.now, label, on_answer)
        retries = 0 if "impatient" in step.details else 2
        content_type = CONTENT_TYPES[kind_of(stream)]
        return Target(site.url(stream), content_type, recorder, retries, site.timeout), recorder

    def _on_answer(self, client: str, answer: Exchange) -> None:
        self.requests.learn(answer)
        if self._storms.is_one(answer):
            self.on_storm(answer)
        if answer.method == "GET" or answer.status != 200:
            self._underway.world.record(client, answer.name, Answered(describe(answer)))

    def _open(self, part: str, *arguments: Any) -> Any:
        """Ours stands in where the adapter lacks the part, or declines with None."""
        theirs = self._open_theirs(part, *arguments)
        return getattr(ReferenceClient(), part)(*arguments) if theirs is None else theirs

    def _open_theirs(self, part: str, *arguments: Any) -> Any:
        return getattr(self._library, part, lambda *_: None)(*arguments)

    async def _write(self, step: Step) -> str:
        stream, site = stream_of(step), self.site
        if (step.client, stream) not in self._writers:
            producer, _, epoch = step.client.partition(".")
            target, recorder = self._target(step, step.client)
            writer = self._open("writer", target, producer, int(epoch or 0))
            self._writers[step.client, stream] = writer, recorder
        writer, recorder = self._writers[step.client, stream]
        if writer is None or (recorder.last and "stream-closed" in recorder.last.headers):
            return "skipped, since its writer has failed or closed the stream"
        values = payloads.values(stream, step.name, step.details)
        data = values if isinstance(values, bytes) else msgspec.json.encode(values)
        written = Written(name=step.topic, start=site.now(), path=site.path(stream), data=data)
        site.history.append(written)
        closes = "close" in step.details and getattr(self._library, "closes_streams", True)
        call, recorder.last = partial(writer.append, values, close=closes), None
        for tries in range(_MOST_TRIES):
            try:
                await call()
            except Exception as error:
                if not written.error:
                    written.error, written.end = _error(error), site.now()
                call = getattr(writer, "retry_pending", None)  # type: ignore[assignment]
                if call is None or recorder.last is None or is_final(recorder.last):
                    self._writers[step.client, stream] = None, recorder
                    return _error(error)
                await pause(tries)
            else:
                written.end, written.outcome, written.error = site.now(), "ok", ""
                return "ok"
        return "gave up"

    async def _follow(self, step: Step) -> str:
        """Reads to the end. After an error, or after `stop_after` items, a new reader resumes."""
        self.followers[step.topic] = follower = Follower(step, asyncio.current_task())
        offset: str | None = self.requests.offset(step)
        result = "gave up"
        try:
            for tries in range(_MOST_TRIES):
                assert offset
                target, recorder = self._target(step, f"{step.client}#{tries}")
                limit = 0 if tries else step.details.get("stop_after", 0)
                consumed, result = await self._consume(follower, target, offset, limit)
                offset, last = consumed.checkpoint, recorder.last
                has_ended = consumed.ending in ("end", "caught-up")
                if has_ended or offset is None or _is_hopeless(last, consumed):
                    break
                self._underway.world.record(step.client, step.topic, Answered(f"{result}; resumes"))
                await pause(tries)
        finally:
            del self.followers[step.topic]
        return result

    async def _consume(
        self, follower: Follower, target: Target, offset: str, limit: int
    ) -> tuple[Consumed, str]:
        site, step = self.site, follower.step
        path, by_sse = site.path(stream_of(step)), "sse" in step.details
        consumed = Consumed(name=step.topic, start=site.now(), path=path, offset=offset)
        consumed.by_sse = by_sse
        site.history.append(consumed)
        items: list[Any] = []
        result = "stops"
        is_catch_up = step.action == "catch-up"
        if is_catch_up:
            reader = self._open("catch_up", target, offset)
        else:
            reader = self._open("reader", target, offset, "sse" if by_sse else "long-poll")
        follower.reader = reader
        try:
            async for item in reader:
                items.append(item)
                if len(items) == limit:
                    break
            else:
                consumed.ending = "caught-up" if is_catch_up else "end"
                result = "ends cleanly"
        except Exception as error:
            consumed.ending = "error"
            consumed.error = result = _error(error)
        finally:
            consumed.data = msgspec.json.encode(items) if target.is_json else _as_bytes(items)
            consumed.checkpoint = getattr(reader, "offset", None)
            consumed.end, consumed.outcome = site.now(), "ok"
            with contextlib.suppress(Exception):
                await reader.aclose()
        return consumed, result


def is_final(answer: Exchange) -> bool:
    """Whether asking again would change nothing."""
    return answer.status is not None and answer.status < 500 and answer.status != 429


def _is_hopeless(last: Exchange | None, consumed: Consumed) -> bool:
    if last is None or (consumed.ending == "error" and "stream-cancelled" in last.reply_headers):
        return last is None or last.complete
    return is_final(last) and (last.status or 0) >= 300


async def pause(tries: int) -> None:
    await asyncio.sleep(min(0.05 * 2**tries, _LONGEST_PAUSE))


def _as_bytes(items: list[Any]) -> bytes:
    return b"".join(items) if items and isinstance(items[0], bytes) else bytes(items)


def _error(error: Exception) -> str:
    return str(getattr(error, "kind", "") or f"{type(error).__name__}: {error}"[:80])


def _qualified(step: Step, result: str) -> str:
    """A story shows the step's name alone, so its result says what else was special about it."""
    details, stream, notes = step.details, stream_of(step), []
    if stream not in _FIRST_STREAMS:
        notes.append(stream)
    if step.action == "produce" or "as_producer" in details:
        notes.append(f"epoch {details.get('epoch', 0)}, seq {details.get('seq', 0)}")
    notes += [text for name, text in _NOTES.items() if name in details]
    if "shout" in details or details.get("close") == "TRUE":
        notes.append("Stream-Closed: TRUE")
    return f"{result} ({', '.join(notes)})" if notes else result


_NOTES = {
    "close": "with a close",
    "sse": "by SSE",
    "now": "from now",
    "broken": "not JSON",
    "wrong_type": "wrong type",
    "expiry": "expires in 1 s",
}

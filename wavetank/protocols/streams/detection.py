"""Finding out with plain requests which features a stream server has.

A feature is absent only if the server refuses it, or shows no sign of knowing it. Any other answer
counts as a sign, so a feature that is there and wrong is tested, and breaks a rule. Each question
has streams of its own, and its answer rests on PUT, POST and GET alone.
"""

import asyncio
import time
from datetime import UTC, datetime
from urllib.parse import quote

from wavetank.protocols.streams.clients import is_final, pause
from wavetank.protocols.streams.declaration import CONTENT_FEATURES, EXPIRY, FEATURES, Declaration
from wavetank.protocols.streams.payloads import CONTENT_TYPES, kind_of
from wavetank.protocols.streams.requests import Requests
from wavetank.protocols.underway import HARNESS
from wavetank.sim.cache import is_cacheable
from wavetank_model.streams.history import Exchange

_REFUSALS = (400, 401, 403, 404, 405, 415, 422, 429, 501)
_MOST_TRIES = 6
_WAIT_SECONDS = 1  # for an answer that may never come
_EXPIRED_AFTER_SECONDS = 3  # a stream that was given one second

# These suit a stream of any kind.
FIRST, SECOND = b'["a","b"]', b'["c"]'
_TUPLE = {"producer_id": "probe", "producer_epoch": "0", "producer_seq": "0"}
_CLOSED = {"stream_closed": "true"}


class NoStreams(Exception):
    pass


class Questions:
    """Requests about streams of one kind, which it names."""

    def __init__(self, requests: Requests, kind: str = "json") -> None:
        self.requests, self.kind = requests, kind
        self.streams: list[str] = []  # each fork comes after its source

    def new_name(self) -> str:
        self.streams.append(f"{self.kind}-probe-{len(self.streams) + 1}")
        return self.streams[-1]

    async def ask_once(
        self,
        method: str,
        stream: str,
        query: str = "",
        body: bytes = b"",
        patience: float | None = None,
        **more: str,
    ) -> Exchange:
        headers = {name.replace("_", "-"): value for name, value in more.items()}
        if method in ("PUT", "POST"):
            headers["content-type"] = CONTENT_TYPES[kind_of(stream)]
        patience = patience or self.requests.site.timeout
        return await self.requests.send(HARNESS, method, stream, query, headers, body, patience)

    async def ask(
        self, method: str, stream: str, query: str = "", body: bytes = b"", **more: str
    ) -> Exchange:
        """Sends a request and returns the exchange, trying again while it gets 429 or 503."""
        for tries in range(_MOST_TRIES):
            answer = await self.ask_once(method, stream, query, body, None, **more)
            if answer.status not in (429, 503):
                break
            await pause(tries)
        return answer

    async def create(self, **headers: str) -> tuple[str, Exchange]:
        stream = self.new_name()
        return stream, await self.ask("PUT", stream, "", b"", **headers)

    async def append(self, stream: str, body: bytes, **headers: str) -> Exchange:
        return await self.ask("POST", stream, "", body, **headers)

    async def read(self, stream: str, offset: str = "-1") -> Exchange:
        return await self.ask("GET", stream, f"offset={quote(offset, safe='')}")

    async def filled(self) -> tuple[str, str, str]:
        """A new stream that holds `FIRST`, with the offsets of its start and its tail."""
        stream, created = await self.create()
        return stream, offset_of(created), offset_of(await self.append(stream, FIRST))


class Detector(Questions):
    async def missing(self, declared: Declaration) -> frozenset[str]:
        """What is declared is not asked. Raises `NoStreams` if no stream can be made at all."""
        lacks = set(declared.lacks) | await self._missing_kinds(declared)
        settled = {*declared.has, *CONTENT_FEATURES.values()}
        for feature in FEATURES:
            if feature in settled or feature in lacks:
                continue
            if not await getattr(self, f"_has_{feature.replace('-', '_')}")():
                lacks.add(feature)
            if "fork" in lacks:
                lacks.add("sub-offset")
        if lacks >= EXPIRY:
            lacks.add("expiry")
        if not await self._is_cacheable():
            lacks.add("cacheable")
        if not lacks & {"close", "producer"} and not await self._repeats_a_close():
            lacks.add("close-repeat")
        return frozenset(lacks)

    async def _missing_kinds(self, declared: Declaration) -> set[str]:
        """Returns the content features that the server lacks.

        It also settles the kind of stream that the other questions use.
        """
        kinds = [kind for kind, name in CONTENT_FEATURES.items() if name not in declared.lacks]
        created: list[str] = []
        working: list[str] = []
        problem = "is of no use, as it is declared to lack json, text and binary"
        for self.kind in kinds:
            stream, answer = await self.create()
            if await self._is_a_stream(stream, answer):
                created.append(self.kind)
                if CONTENT_FEATURES[self.kind] in declared.has or await self._holds_its_kind(
                    stream
                ):
                    working.append(self.kind)
            elif answer.status not in _REFUSALS or CONTENT_FEATURES[self.kind] in declared.has:
                working.append(self.kind)
            problem = f"answers {answer.status}" if answer.status else "gets no answer"
            if not created and answer.status is None:
                break
        if not created:
            raise NoStreams(f"a PUT of a new stream {problem}, with no Stream-Next-Offset")
        usable = [kind for kind in created if kind in working]
        if not usable:  # it takes no append at all, which the runs will tell
            working = usable = created
        self.kind = usable[0]
        return {CONTENT_FEATURES[kind] for kind in kinds if kind not in working}

    async def _is_a_stream(self, stream: str, created: Exchange) -> bool:
        if created.status not in (200, 201):
            return False
        return _says(created, "stream-next-offset") or _says(
            await self.read(stream), "stream-next-offset"
        )

    async def _holds_its_kind(self, stream: str) -> bool:
        if self.kind != "json":
            return not _is_refused(await self.append(stream, b"no JSON;"))
        if _is_refused(await self.append(stream, FIRST)):
            return False
        await self.append(stream, SECOND)
        if (await self.read(stream)).reply != FIRST + SECOND:
            return True
        return _is_refused(await self.append(stream, b"no JSON;"))

    async def _has_initial_content(self) -> bool:
        _, empty = await self.create()
        stream = self.new_name()
        created = await self.ask("PUT", stream, "", FIRST)
        if not _is_accepted(created):
            return not _is_refused(created)
        read = await self.read(stream)
        if _holds_data(read) or offset_of(read) != offset_of(created):
            return True
        # An offset may hold the time or the stream's id, and then differs with no content.
        _, other = await self.create()
        return offset_of(empty) == offset_of(other) != offset_of(created)

    async def _has_head(self) -> bool:
        stream, _ = await self.create()
        answer = await self.ask("HEAD", stream)
        if not _is_accepted(answer):
            return not _is_refused(answer)
        if _says(answer, "stream-next-offset"):
            return True
        return not _is_accepted(await self.ask("HEAD", self.new_name()))

    async def _has_delete(self) -> bool:
        stream, _ = await self.create()
        if not _is_refused(await self.ask("DELETE", stream)):
            return True
        return not _is_accepted(await self.read(stream))

    async def _has_close(self) -> bool:
        """A stream can be closed in three ways, and any of them is a sign."""
        if _is_refused(await self.append((await self.create())[0], FIRST)):
            return False  # it takes no POST at all
        for method, body in ("POST", b""), ("POST", FIRST), ("PUT", b""):
            stream = (await self.create())[0] if method == "POST" else self.new_name()
            answer = await self.ask(method, stream, "", body, **_CLOSED)
            if _says(answer, "stream-closed") or not _is_plain(answer):
                return True
            if _says(await self.read(stream), "stream-closed"):
                return True
            if (await self.append(stream, SECOND)).status == 409:
                return True
        return False

    async def _has_ttl(self) -> bool:
        return await self._expires_by("stream-ttl", "3600", "7200", "1")

    async def _has_deadline(self) -> bool:
        return await self._expires_by("stream-expires-at", *map(_deadline_in, (3600, 7200, 1)))

    async def _expires_by(self, header: str, late: str, later: str, soon: str) -> bool:
        stream, created = await self.create(**{header: late})
        if not _is_accepted(created):
            return not _is_refused(created)
        same = await self.ask("PUT", stream, "", b"", **{header: late})
        if (await self.ask("PUT", stream, "", b"", **{header: later})).status != same.status:
            return True
        if _says(created, header) or _says(await self.ask_once("HEAD", stream), header):
            return True
        if not _is_accepted((await self.create(**{header: "never"}))[1]):
            return True
        stream, _ = await self.create(**{header: soon})
        await asyncio.sleep(_EXPIRED_AFTER_SECONDS)
        return not _is_accepted(await self.read(stream))

    async def _has_fork(self) -> bool:
        source, _, tail = await self.filled()
        path = self.requests.site.path(source)
        is_taken = False
        for cut in {}, {"stream_fork_offset": tail}:
            fork, created = await self.create(stream_forked_from=path, **cut)
            if not _is_plain(created) or _holds_data(await self.read(fork)):
                return True
            is_taken |= _is_accepted(created)
        if not is_taken:
            return False
        _, orphan = await self.create(stream_forked_from=f"{path}-none")
        return not _is_accepted(orphan)

    async def _has_sub_offset(self) -> bool:
        source, start, _ = await self.filled()
        cut = {"stream_forked_from": self.requests.site.path(source), "stream_fork_offset": start}
        fork, created = await self.create(stream_fork_sub_offset="1", **cut)
        if not _is_accepted(created):
            return not _is_refused(created)
        if _holds_data(await self.read(fork)):
            return True
        _, malformed = await self.create(stream_fork_sub_offset="some", **cut)
        return not _is_accepted(malformed)

    async def _has_producer(self) -> bool:
        stream, _ = await self.create()
        first = await self.append(stream, FIRST, **_TUPLE)
        if not _is_accepted(first):
            return not _is_refused(first)
        if _says(first, "producer-seq") or _says(first, "producer-epoch"):
            return True
        await self.append(stream, SECOND, **_TUPLE)
        if not _holds_data(await self.read(stream, offset_of(first))):
            return True
        gap = await self.append(stream, b'["d"]', **_TUPLE | {"producer_seq": "9"})
        partial = await self.append(stream, b'["e"]', producer_id="probe")
        return not (_is_accepted(gap) and _is_accepted(partial))

    async def _has_stream_seq(self) -> bool:
        stream, _ = await self.create()
        first = await self.append(stream, FIRST, stream_seq="5")
        if not _is_accepted(first):
            return not _is_refused(first)
        for seq in "5", "4", "9":
            if not _is_accepted(await self.append(stream, SECOND, stream_seq=seq)):
                return True
        return False

    async def _has_long_poll(self) -> bool:
        stream, _, tail = await self.filled()
        behind = await self.ask("GET", stream, "live=long-poll&offset=-1")
        if not _is_accepted(behind):
            return not _is_refused(behind)
        if _says(behind, "stream-cursor") and not _says(await self.read(stream), "stream-cursor"):
            return True
        query = f"live=long-poll&offset={quote(tail, safe='')}"
        return (await self.ask("GET", stream, query)).status != (
            await self.read(stream, tail)
        ).status

    async def _has_sse(self) -> bool:
        stream, _, _ = await self.filled()
        query = "live=sse&offset=-1"
        answer = await self.ask_once("GET", stream, query, patience=_WAIT_SECONDS)
        if not is_final(answer):  # the server may only be slow
            answer = await self.ask("GET", stream, query)
        if not _is_accepted(answer):
            return not _is_refused(answer)
        is_events = "event-stream" in answer.reply_headers.get("content-type", "")
        return is_events or answer.reply != (await self.read(stream)).reply

    async def _has_now(self) -> bool:
        """A server that does not know `now` takes it as it takes any other word."""
        stream, _, _ = await self.filled()
        now = await self.read(stream, "now")
        if not _is_accepted(now):
            return not _is_refused(now)
        other = await self.read(stream, "nov")
        return not _holds_data(now) or (now.status, now.reply) != (other.status, other.reply)

    async def _has_etag(self) -> bool:
        stream, start, tail = await self.filled()
        for offset in "-1", start, tail:
            if _says(await self.read(stream, offset), "etag"):
                return True
        return False

    async def _is_cacheable(self) -> bool:
        stream, _, _ = await self.filled()
        return is_cacheable((await self.read(stream)).reply_headers)

    async def _repeats_a_close(self) -> bool:
        stream, _ = await self.create()
        await self.append(stream, FIRST, **_CLOSED, **_TUPLE)
        return (await self.append(stream, FIRST, **_CLOSED, **_TUPLE)).status == 204


def offset_of(answer: Exchange) -> str:
    return answer.reply_headers.get("stream-next-offset", "-1")


def _deadline_in(seconds: float) -> str:
    return datetime.fromtimestamp(time.time() + seconds, UTC).isoformat(timespec="milliseconds")


def _says(answer: Exchange, header: str) -> bool:
    return header in answer.reply_headers


def _is_accepted(answer: Exchange) -> bool:
    return answer.status in (200, 201, 204)


def _is_refused(answer: Exchange) -> bool:
    return answer.status in _REFUSALS


def _is_plain(answer: Exchange) -> bool:
    """Whether a server that lacks the feature could have answered so."""
    return _is_accepted(answer) or _is_refused(answer)


def _holds_data(read: Exchange) -> bool:
    return read.status == 200 and b"".join(read.reply.split()) not in (b"", b"[]")

"""The stream server, with a bug that a public server had."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from wavetank.protocols.planting import planting
from wavetank.protocols.streams.mutants.parts import server_with
from wavetank_impl.asgi import Refusal, Request, Response
from wavetank_impl.files import File, Files
from wavetank_impl.streams import Limits, StreamServer, wire
from wavetank_impl.streams.log import Log
from wavetank_impl.streams.reads import Page, Reads
from wavetank_impl.streams.records import Appended, Created, Origin, Record
from wavetank_impl.streams.store import Store
from wavetank_impl.streams.stream import Stream
from wavetank_impl.streams.writes import Writes
from wavetank_model.streams import rules

mutant = planting("server", server_with)

_FORKS = "streams/forks"


def _has_prefix(created: Created) -> bool:
    """Whether it is a fork whose first chunk is part of an append to its source."""
    return bool(created.origin and created.origin.sub_offset)


class _LogWithPrefixFiles(Log):
    """Keeps each prefix in a file of its own, which it writes before it logs the fork."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.to_write: dict[int, bytes] = {}  # by fork
        self.to_sync: list[int] = []

    async def append_frame(self, payload: bytes) -> None:
        await self._save_prefixes()
        await super().append_frame(payload)

    async def write_snapshot(self, file: File, records: list[Record]) -> int:
        await self._save_prefixes()
        return await super().write_snapshot(file, records)

    async def _save_prefixes(self) -> None:
        while self.to_write or self.to_sync:
            fork = next(iter(self.to_write or self.to_sync))
            async with contextlib.aclosing(await self.files.open(f"prefix-{fork}")) as file:
                if fork in self.to_write:
                    await file.write(0, self.to_write[fork])
                    del self.to_write[fork]
                else:
                    await file.sync()
                    await self.sync_names()
                    self.to_sync.remove(fork)


@mutant("fork-prefix-unsynced", rules.FORK_IS_PREFIX, "streams/power-loss", "DS cf43ddd3")
class ForkPrefixUnsynced(Store):
    """What a sub-offset takes goes to a file that only the fork's first append syncs."""

    log_type = _LogWithPrefixFiles
    log: _LogWithPrefixFiles | None

    def replay(self, record: Record) -> None:
        super().replay(record)
        if self.log and isinstance(record, Created) and _has_prefix(record):
            with contextlib.suppress(FileNotFoundError):
                prefix = self.log.files.read_at(f"prefix-{record.stream}", 0, 2**24)
                self.apply(Appended(record.stream, prefix))

    def commit(self, record: Record) -> None:
        if self.log and isinstance(record, Appended):
            stream = self.by_id[record.stream]
            if _has_prefix(stream.created) and not stream.chunks:
                self.log.to_write[stream.id] = record.data
                return self.apply(record)
            if _has_prefix(stream.created) and len(stream.chunks) == 1:
                self.log.to_sync.append(stream.id)
        return super().commit(record)

    def snapshot(self) -> Iterator[Record]:
        is_prefix = False
        for record in super().snapshot():
            if not is_prefix:
                yield record
            is_prefix = isinstance(record, Created) and _has_prefix(record)


@mutant("fork-prefix-not-forked", rules.FORK_IS_CREATED, _FORKS, "DS 1213d7b0")
class ForkPrefixNotForked(Writes):
    """What one sub-offset took cannot be cut by another, until the first fork has an append."""

    def cut(self, source: Stream, fork: wire.ForkRequest) -> tuple[Origin, bytes]:
        holds_only_prefix = _has_prefix(source.created) and len(source.chunks) == 1
        if holds_only_prefix and fork.sub_offset and fork.position == source.base:
            raise Refusal(400, "there is no data after the fork offset")
        return super().cut(source, fork)


@mutant("sub-offset-kept-in-bytes", rules.SAME_PUT, _FORKS, "DS 109e1e45")
class SubOffsetKeptInBytes(Writes):
    """A JSON fork keeps its sub-offset in bytes, so the same PUT again, in messages, gets 409."""

    def cut(self, source: Stream, fork: wire.ForkRequest) -> tuple[Origin, bytes]:
        origin, taken = super().cut(source, fork)
        return origin._replace(sub_offset=len(taken)), taken


@mutant("head-omits-expiry", rules.STATES_EXPIRY, "streams/lifecycle", "DS 52de71b7")
class HeadOmitsExpiry(Reads):
    """A HEAD states neither the TTL nor the deadline."""

    def head(self, stream: Stream) -> Response:
        headers = super().head(stream).headers
        omitted = wire.expiry_headers(stream.created.expiry)
        return Response(200, {name: headers[name] for name in headers if name not in omitted})


@mutant("events-framed-twice", "eventually-delivered", "streams/readers", "CJ 80179a2")
class EventsFramedTwice(Reads):
    """The web framework takes each finished event for text, and sends it as an unnamed event."""

    def data_event(self, stream: Stream, page: Page) -> bytes:
        return self._framed(super().data_event(stream, page))

    def control_event(self, page: Page, cursor: str) -> bytes:
        return self._framed(super().control_event(page, cursor))

    def _framed(self, event: bytes) -> bytes:
        return event and b"".join(b"data:%b\n" % line for line in event.splitlines()) + b"\n"


class _NotesExpiry(Store):
    def __init__(self, files: Files | None, limits: Limits) -> None:
        super().__init__(files, limits)
        self.expired: set[str] = set()

    def find(self, path: str) -> Stream | None:
        before, after = self.by_path.get(path), super().find(path)
        if before and not after:
            self.expired.add(path)
        return after


@mutant("expired-read-is-410", rules.EXPIRES, "streams/lifecycle", "CJ 5004400")
class ExpiredReadIs410(StreamServer):
    """If the first request to an expired stream is a read, it gets 410 and not 404."""

    store_type = _NotesExpiry
    store: _NotesExpiry

    async def route(self, request: Request) -> Response:
        self.store.find(request.path)
        if request.path in self.store.expired:
            self.store.expired.remove(request.path)
            if request.method == "GET":
                raise Refusal(410, "the stream has expired")
        return await super().route(request)


@mutant("append-lock-kept", "eventually-delivered", "streams/producers", "CJ a552eaf")
class AppendLockKept(StreamServer):
    """An append that is written never gives back its stream's lock, so the next one hangs."""

    async def start(self) -> None:
        self._locks: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)
        await super().start()

    async def route(self, request: Request) -> Response:
        if request.method != "POST" or not request.body:
            return await super().route(request)
        lock = self._locks[self.existing(request.path).id]
        await lock.acquire()
        try:
            return await super().route(request)
        except Refusal:
            lock.release()
            raise

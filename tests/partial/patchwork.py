"""A stream server that shares no code and little design with ours, and can lack any feature.

All its streams are one immutable value. Requests take turns, and each saves the whole value before
it answers. A fork is a copy, and an offset counts messages or bytes.
"""

import asyncio
import base64
import contextlib
import json
import os
import pickle
import re
import time
import uuid
import zlib
from collections import Counter, defaultdict
from datetime import datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs

from wavetank.protocols.streams.declaration import FEATURES

IGNORES = 0  # in place of the status with which a feature is refused
JSON = "application/json"
LIMITS = ("page_bytes", "body_bytes", "readers", "appends_per_second", "long_poll_seconds")

_HEADERS = {
    "close": ["stream-closed"],
    "ttl": ["stream-ttl"],
    "deadline": ["stream-expires-at"],
    "fork": ["stream-forked-from", "stream-fork-offset"],
    "sub-offset": ["stream-fork-sub-offset"],
    "producer": ["producer-id", "producer-epoch", "producer-seq"],
    "stream-seq": ["stream-seq"],
}
_TIMESTAMP = r"\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d:\d\d)"


class Answer(Exception):
    def __init__(self, status, headers=None, body=b""):
        self.status, self.headers, self.body = status, headers or {}, body


class Stream(NamedTuple):
    id: str
    type: str
    is_json: bool
    ttl: int | None
    deadline: str | None
    origin: tuple | None = None  # the source's path, the offset, and the sub-offset
    appends: tuple = ()  # each is bytes, or a tuple of messages
    closed: bool = False
    closer: tuple | None = None
    hidden: bool = False
    producers: tuple = ()
    seq: bytes | None = None

    @property
    def tail(self):
        return sum(map(len, self.appends))

    def after(self, position):
        for each in self.appends:
            if position < len(each):
                yield each[position:]
            position = max(0, position - len(each))

    def before(self, position):
        for each in self.appends:
            if position > 0:
                yield each[:position]
            position -= len(each)

    def body_of(self, appends):
        if self.is_json:
            return b"[" + b",".join(message for each in appends for message in each) + b"]"
        return b"".join(appends)

    def state(self):
        return {"stream-next-offset": token(self.tail)} | flag("stream-closed", self.closed)


def token(position):
    return f"at.{position:09x}"


def flag(name, is_set):
    return {name: "true"} if is_set else {}


def media(content_type):
    return content_type.partition(";")[0].strip().lower()


def position_of(offset):
    if not re.fullmatch(r"at\.[0-9a-f]{9}", offset):
        raise Answer(400)
    return int(offset[3:], 16)


def number(text, pattern=r"[0-9]{1,30}"):
    if not re.fullmatch(pattern, text):
        raise Answer(400)
    return int(text)


def moment(timestamp):
    try:
        if re.fullmatch(_TIMESTAMP, timestamp):
            return datetime.fromisoformat(timestamp.upper()).timestamp()
    except ValueError:
        pass
    raise Answer(400)


def messages_in(body):
    """Each keeps its spelling."""

    def refuse(constant):
        raise ValueError(constant)

    decoder = json.JSONDecoder(parse_constant=refuse, parse_int=str, parse_float=str)
    try:
        text = body.decode().strip(" \t\r\n")
        value = decoder.decode(text)
    except (ValueError, RecursionError):
        raise Answer(400) from None
    if not isinstance(value, list):
        return (text.encode(),)
    messages, rest = [], text[1:]
    for _ in value:
        rest = rest.lstrip(", \t\r\n")
        end = decoder.raw_decode(rest)[1]
        messages.append(rest[:end].encode())
        rest = rest[end:]
    return tuple(messages)


class Memory:
    async def load(self):
        return {}

    async def save(self, streams):
        pass


def sync(path):
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class PlainFile:
    """An ordinary file, which each save replaces."""

    async def load(self):
        sync(".")  # a crash may have come before the last save did
        return pickle.loads(Path("state").read_bytes()) if Path("state").exists() else {}

    async def save(self, streams):
        Path("next").write_bytes(pickle.dumps(streams))
        sync("next")
        Path("next").replace("state")
        sync(".")


class TwoSlots:
    """Two files take turns, so one of them is always whole. It never renames anything."""

    def __init__(self, files):
        self.files, self.version = files, 0

    async def load(self):
        self.slots = [await self.files.open(name) for name in "01"]
        await self.files.sync_directory(".")
        found = []
        for name in "01":
            content = await self.files.read(name)
            payload = content[8 : 8 + int.from_bytes(content[4:8])]
            if payload and zlib.crc32(payload) == int.from_bytes(content[:4]):
                found.append((*pickle.loads(payload), content))
        if not found:
            return {}
        self.version, streams, content = max(found)
        await self.write(self.version, content)  # it may be in the page cache alone
        return streams

    async def save(self, streams):
        payload = pickle.dumps((self.version + 1, streams))
        head = zlib.crc32(payload).to_bytes(4) + len(payload).to_bytes(4)
        await self.write(self.version + 1, head + payload)
        self.version += 1

    async def write(self, version, content):
        await self.slots[version % 2].write(0, content)
        await self.slots[version % 2].sync()


class Patchwork:
    def __init__(self, absent, storage, limits):
        """`absent` gives the status that refuses each feature, or `IGNORES`."""
        self.absent, self.storage, self.limits = absent, storage, limits
        self.streams, self.used_at = {}, {}
        self.turn, self.changed = asyncio.Lock(), asyncio.Event()
        self.readers, self.recent = Counter(), defaultdict(list)

    async def __call__(self, scope, receive, send):
        if scope["type"] == "lifespan":
            await receive()
            try:
                self.streams = await self.storage.load()
            except OSError as error:
                return await send({"type": "lifespan.startup.failed", "message": str(error)})
            self.used_at = {stream.id: time.time() for stream in self.streams.values()}
            return await send({"type": "lifespan.startup.complete"})
        body, event = b"", {"more_body": True}
        while event.get("more_body"):
            body += (event := await receive()).get("body", b"")
        headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        query = parse_qs(scope["query_string"].decode(), keep_blank_values=True)
        try:
            await self.serve(scope["method"], scope["path"], query, headers, body, receive, send)
        except Answer as answer:
            await self.begin(send, answer.status, answer.headers)
            await send({"type": "http.response.body", "body": answer.body})

    async def begin(self, send, status, headers):
        fields = ({"cache-control": "no-store"} | headers).items()
        encoded = [(name.encode(), str(value).encode("latin-1")) for name, value in fields]
        await send({"type": "http.response.start", "status": status, "headers": encoded})

    def ignores(self, feature):
        """For a request that uses the feature. It raises the refusal, if the server refuses it."""
        if status := self.absent.get(feature):
            raise Answer(status)
        return feature in self.absent

    async def serve(self, method, path, query, headers, body, receive, send):
        for feature, names in _HEADERS.items():
            if headers.keys() & names and self.ignores(feature):
                headers = {name: value for name, value in headers.items() if name not in names}
        if len(body) > self.limits.get("body_bytes", 2**24):
            raise Answer(413)
        if method == "GET":
            return await self.get(path, query, headers, receive, send)
        if method not in ("PUT", "POST", "HEAD", "DELETE") or self.ignores(method.lower()):
            raise Answer(405)
        raise await self.in_turn(getattr(self, method.lower()), path, headers, body)

    async def in_turn(self, change, *arguments):
        async with self.turn:
            draft = dict(self.streams)
            for path, stream in self.streams.items():
                if path in draft and not stream.hidden and self.is_expired(stream):
                    self.remove(draft, path)
            try:
                result = change(draft, *arguments)
            except Answer as answer:
                result = answer
            if draft != self.streams:
                try:
                    await self.storage.save(draft)
                except OSError:
                    raise Answer(503) from None
                self.streams = draft
                self.changed.set()
                self.changed = asyncio.Event()
        if isinstance(result, Answer):
            raise result
        return result

    def is_expired(self, stream):
        if stream.ttl is not None:
            return (
                not self.readers[stream.id] and time.time() - self.used_at[stream.id] >= stream.ttl
            )
        return stream.deadline is not None and time.time() >= moment(stream.deadline)

    def remove(self, draft, path):
        draft[path] = draft[path]._replace(hidden=True)
        while path and draft[path].hidden:
            if any(each.origin and each.origin[0] == path for each in draft.values()):
                return
            path = (draft.pop(path).origin or [None])[0]

    def find(self, draft, path, is_a_use=True):
        if path not in draft or draft[path].hidden:
            raise Answer(410 if path in draft else 404)
        if is_a_use:
            self.used_at[draft[path].id] = time.time()
        return draft[path]

    def head(self, draft, path, headers, body):
        stream = self.find(draft, path, is_a_use=False)
        about = {"stream-ttl": stream.ttl, "stream-expires-at": stream.deadline}
        about = {name: value for name, value in about.items() if value is not None}
        return Answer(200, stream.state() | about | {"content-type": stream.type})

    def delete(self, draft, path, headers, body):
        self.find(draft, path)
        self.remove(draft, path)
        return Answer(204)

    def put(self, draft, path, headers, body):
        new = self.described(draft, headers)
        if body and not self.ignores("initial-content"):
            content = messages_in(body) if new.is_json else body
            new = new._replace(appends=new.appends + (content,) * bool(content))
        if old := draft.get(path):
            if "stream-fork-offset" not in headers and new.origin and old.origin:
                new = new._replace(origin=(new.origin[0], old.origin[1], new.origin[2]))
            if old.hidden or self.configuration(old) != self.configuration(new):
                raise Answer(409)
            return Answer(200, old.state() | {"content-type": old.type})
        draft[path], self.used_at[new.id] = new, time.time()
        return Answer(201, new.state() | {"content-type": new.type, "location": path})

    def configuration(self, stream):
        deadline = stream.deadline and moment(stream.deadline)
        return media(stream.type), stream.ttl, deadline, stream.closed, stream.origin

    def described(self, draft, headers):
        ttl, deadline = headers.get("stream-ttl"), headers.get("stream-expires-at")
        if ttl is not None:
            ttl = number(ttl, r"0|[1-9][0-9]{0,30}")
        if deadline is not None and moment(deadline) and ttl is not None:
            raise Answer(400)
        content_type, origin, appends = headers.get("content-type"), None, ()
        if "stream-forked-from" in headers:
            source, origin, appends = self.cut(draft, headers)
            if content_type and media(content_type) != media(source.type):
                raise Answer(409)
            content_type = source.type
            if ttl is None and deadline is None:
                ttl, deadline = source.ttl, source.deadline
        elif headers.keys() & {"stream-fork-offset", "stream-fork-sub-offset"}:
            raise Answer(400)
        content_type = content_type or "application/octet-stream"
        is_json = media(content_type) == JSON and not self.ignores("json")
        if media(content_type) != JSON:
            self.ignores("text" if media(content_type).startswith("text/") else "binary")
        closed = headers.get("stream-closed", "").lower() == "true"
        return Stream(
            uuid.uuid4().hex, content_type, is_json, ttl, deadline, origin, appends, closed
        )

    def cut(self, draft, headers):
        path = headers["stream-forked-from"]
        if path not in draft or draft[path].hidden:
            raise Answer(409 if path in draft else 404)
        source = draft[path]
        offset = headers.get("stream-fork-offset", token(source.tail))
        position = 0 if offset == "-1" else position_of(offset)
        more = number(headers.get("stream-fork-sub-offset", "0"))
        if position > source.tail or more > len(next(source.after(position), ())):
            raise Answer(400)
        return source, (path, position, more), tuple(source.before(position + more))

    def post(self, draft, path, headers, body):
        stream = self.find(draft, path)
        self.admit(stream)
        closes = headers.get("stream-closed", "").lower() == "true"
        producer = self.producer_in(headers)
        echo = {"producer-epoch": producer[1], "producer-seq": producer[2]} if producer else {}
        if not (body or closes):
            raise Answer(400)
        if stream.closed:
            is_repeated = producer == stream.closer if producer else not body
            return (
                Answer(204, stream.state() | echo) if is_repeated else Answer(409, stream.state())
            )
        content = self.content_in(stream, headers, body)
        if producer:
            self.hold_to_its_turn(stream, *producer)
            producers = dict(stream.producers) | {producer[0]: producer[1:]}
            stream = stream._replace(producers=tuple(producers.items()))
        if "stream-seq" in headers:
            seq = headers["stream-seq"].encode("latin-1")
            if self.is_out_of_order(stream, seq):
                raise Answer(409)
            stream = stream._replace(seq=seq)
        appends = (*stream.appends, content) if content else stream.appends
        draft[path] = stream = stream._replace(appends=appends, closed=closes, closer=producer)
        return Answer(200 if producer and body else 204, stream.state() | echo)

    def is_out_of_order(self, stream, seq):
        return stream.seq is not None and seq <= stream.seq

    def admit(self, stream):
        if rate := self.limits.get("appends_per_second"):
            recent = self.recent[stream.id]
            recent[:] = [at for at in recent if at > time.monotonic() - 1]
            if len(recent) >= rate:
                raise Answer(429, {"retry-after": 1})
            recent.append(time.monotonic())

    def producer_in(self, headers):
        name, *numbers = given = [headers.get(name) for name in _HEADERS["producer"]]
        if given == [None] * 3:
            return None
        if not all(given) or max(map(number, numbers)) >= 2**53:
            raise Answer(400)
        return name, *map(number, numbers)

    def content_in(self, stream, headers, body):
        if not body:
            return b""
        if "/" not in headers.get("content-type", ""):
            raise Answer(400)
        if media(headers["content-type"]) != media(stream.type):
            raise Answer(409)
        if not (content := messages_in(body) if stream.is_json else body):
            raise Answer(400)
        return content

    def hold_to_its_turn(self, stream, name, epoch, seq):
        known_epoch, last = dict(stream.producers).get(name, (epoch, -1))
        if epoch < known_epoch:
            raise Answer(403, {"producer-epoch": known_epoch})
        if epoch > known_epoch:
            if seq:
                raise Answer(400)
        elif seq <= last:
            raise Answer(204, {"producer-epoch": epoch, "producer-seq": last})
        elif seq > last + 1:
            raise Answer(409, {"producer-expected-seq": last + 1, "producer-received-seq": seq})

    async def get(self, path, query, headers, receive, send):
        live = query.get("live", [None])[0]
        if live not in (None, "long-poll", "sse"):
            raise Answer(400)
        if live and self.ignores(live):
            live = None
        offset, *others = query.get("offset", ["" if live else "-1"])
        if offset == "now" and self.ignores("now"):
            raise Answer(400)
        stream = await self.in_turn(self.find, path)
        position = {"-1": 0, "now": stream.tail}.get(offset)
        if position is None:
            position = position_of(offset)
        if others or position > stream.tail:
            raise Answer(400)
        cursor = query.get("cursor", [""])[0]
        if live:
            with self.reading(stream, receive) as gone:
                if live == "sse":
                    return await self.send_events(path, stream, position, cursor, gone, send)
                stream = await self.news(path, stream, position, gone)
            if stream is None:
                raise Answer(404)
        appends, end = self.page(stream, position)
        reply = {"content-type": stream.type, "stream-next-offset": token(end)}
        reply |= flag("stream-up-to-date", end == stream.tail)
        reply |= flag("stream-closed", end == stream.tail and stream.closed)
        if live:
            reply["stream-cursor"] = self.cursor_after(cursor)
            if not appends:
                raise Answer(204, reply)
        if offset != "now" and "etag" not in self.absent:
            ending = f"{'stream-up-to-date' in reply}-{'stream-closed' in reply}"
            reply["etag"] = f'"{stream.id}-{position}-{end}-{ending}"'
            if reply["etag"] in re.findall(r'"[^"]*"', headers.get("if-none-match", "")):
                raise Answer(304, reply)
        raise Answer(200, reply, stream.body_of(appends))

    def page(self, stream, position):
        appends = []
        for each in stream.after(position):
            size = len(stream.body_of([*appends, each]))
            if appends and size > self.limits.get("page_bytes", 2**20):
                break
            appends.append(each)
        return appends, position + sum(map(len, appends))

    def cursor_after(self, cursor):
        interval = int(time.time() - 1_728_432_000) // 20
        return str(
            max(interval, int(cursor) + 1) if re.fullmatch(r"\d{1,30}", cursor) else interval
        )

    @contextlib.contextmanager
    def reading(self, stream, receive):
        """It yields a task that ends when the reader leaves, or has had its time."""
        if self.readers[stream.id] >= self.limits.get("readers", 1_000):
            raise Answer(429, {"retry-after": 1})
        leaves = asyncio.ensure_future(receive())
        seconds = self.limits.get("long_poll_seconds", 15)
        gone = asyncio.create_task(asyncio.wait([leaves], timeout=seconds))
        self.readers[stream.id] += 1
        try:
            yield gone
        finally:
            self.readers[stream.id] -= 1
            self.used_at[stream.id] = time.time()
            leaves.cancel()
            gone.cancel()

    async def news(self, path, stream, position, gone):
        """The stream once it has more to say, or the reader has gone. None if it was deleted."""
        while True:
            now = self.streams.get(path)
            if now is None or now.hidden or now.id != stream.id:
                return None
            if self.is_news(now, position) or gone.done():
                return now
            change = asyncio.create_task(self.changed.wait())
            await asyncio.wait([change, gone], return_when=asyncio.FIRST_COMPLETED)
            change.cancel()
            if gone.done():  # it may have expired meanwhile
                await self.in_turn(lambda draft: None)

    def is_news(self, stream, position):
        return stream.closed or position < stream.tail

    async def send_events(self, path, stream, position, cursor, gone, send):
        is_text = media(stream.type) == JSON or media(stream.type).startswith("text/")
        encoding = {} if is_text else {"stream-sse-data-encoding": "base64"}
        await self.begin(send, 200, {"content-type": "text/event-stream"} | encoding)
        while stream:
            appends, position = self.page(stream, position)
            events, data = b"", stream.body_of(appends)
            if appends:
                lines = re.split(rb"\r\n|\r|\n", data if is_text else base64.b64encode(data))
                events = b"event: data\n%s\n" % b"".join(b"data: %s\n" % line for line in lines)
            control = {"streamNextOffset": token(position)}
            if position == stream.tail:
                control["upToDate"] = True
            if is_over := position == stream.tail and stream.closed:
                control["streamClosed"] = True
            else:
                control["streamCursor"] = self.cursor_after(cursor)
            events += b"event: control\ndata: %s\n\n" % json.dumps(control).encode()
            await send({"type": "http.response.body", "body": events, "more_body": True})
            if is_over or gone.done():
                break
            try:
                stream = await self.news(path, stream, position, gone)
            except Answer:
                break
        await send({"type": "http.response.body"})


def factory(absent, durability="none", takes_files=False, heeds=None, kind=Patchwork):
    """`heeds` names the limits that it obeys. With None, it takes no `limits` at all."""

    def build(files=None, limits=None):
        storage = TwoSlots(files) if files else Memory() if durability == "none" else PlainFile()
        return kind(absent, storage, {name: getattr(limits, name) for name in heeds or ()})

    if heeds is None:
        made = (lambda files: build(files)) if takes_files else (lambda: build())
    else:
        made = build if takes_files else (lambda limits: build(None, limits))
    made.durability = durability
    return made


def with_only(*features, **build):
    """A server of JSON streams that refuses every other feature."""
    return factory({name: 405 for name in FEATURES if name not in ("json", *features)}, **build)

"""Small legal histories, from a server that shares no code with the model."""

import json
from dataclasses import dataclass, field

from wavetank_model.streams.history import Exchange

TTL = 12
JSON, TEXT = "application/json", "text/plain"


@dataclass
class Stream:
    config: tuple
    media: str
    ttl: int | None
    used_at: float
    source: str | None = None
    items: list = field(default_factory=list)
    closed: bool = False
    closer: tuple | None = None
    producers: dict = field(default_factory=dict)
    stream_seq: str = ""
    deleted: bool = False

    def headers(self):
        closed = {"stream-closed": "true"} if self.closed else {}
        return {"stream-next-offset": offset(len(self.items)), **closed}

    def add(self, body):
        if body and self.media == JSON:
            value = json.loads(body)
            self.items += value if isinstance(value, list) else [value]
        elif body:
            self.items.append(body.decode())


def offset(count):
    return f"{count:03}"


class Toy:
    """Each request is served at one moment. A page holds `page` items at most."""

    def __init__(self, page):
        self.streams, self.page, self.now = {}, page, 0.0

    def serve(self, now, method, path, query, headers, body):
        self.now = now
        self.sweep()
        stream = self.streams.get(path)
        if method == "PUT":
            return self.put(path, stream, headers, body)
        if stream is None or stream.deleted:
            return 410 if stream else 404, {}, b""
        if method == "DELETE":
            stream.deleted = True
            return 204, {}, b""
        if method == "HEAD":
            return 200, stream.headers(), b""
        stream.used_at = now
        if method == "GET":
            return self.get(stream, dict(each.split("=") for each in query.split("&")))
        return self.post(stream, headers, body)

    def sweep(self):
        for stream in self.streams.values():
            if stream.ttl and self.now > stream.used_at + stream.ttl:
                stream.deleted = True
        for path, stream in reversed(list(self.streams.items())):
            if stream.deleted and all(each.source != path for each in self.streams.values()):
                del self.streams[path]

    def put(self, path, stream, headers, body):
        names = "content-type", "stream-ttl", "stream-forked-from", "stream-fork-offset"
        media, ttl, source, cut = config = tuple(map(headers.get, names))
        closes = "stream-closed" in headers
        if stream:
            is_same = not stream.deleted and (config, closes) == (stream.config, stream.closed)
            return (200, stream.headers(), b"") if is_same else (409, {}, b"")
        new = Stream(config, media, ttl and int(ttl), self.now, source, closed=closes)
        if source:
            if source not in self.streams:
                return 404, {}, b""
            old = self.streams[source]
            if old.deleted or old.media != media:
                return 409, {}, b""
            if int(cut or 0) > len(old.items):
                return 400, {}, b""
            new.items, new.ttl = old.items[: cut and int(cut)], new.ttl or old.ttl
        new.add(body)
        self.streams[path] = new
        return 201, new.headers(), b""

    def post(self, stream, headers, body):
        sent = None
        if "producer-id" in headers:
            sent = int(headers["producer-epoch"]), int(headers["producer-seq"])
        echo = {name: headers[name] for name in ("producer-epoch", "producer-seq") if sent}
        if stream.closed:
            is_repeat = sent == stream.closer if sent else not body
            return 204 if is_repeat else 409, stream.headers() | echo, b""
        if sent:
            epoch, seq = stream.producers.get(headers["producer-id"], (sent[0], -1))
            if sent[0] < epoch:
                return 403, {"producer-epoch": str(epoch)}, b""
            if sent[0] > epoch and sent[1]:
                return 400, {}, b""
            if sent[0] == epoch and sent[1] <= seq:
                return 204, echo | {"producer-seq": str(seq)}, b""
            if sent[0] == epoch and sent[1] > seq + 1:
                numbers = {"producer-expected-seq": seq + 1, "producer-received-seq": sent[1]}
                return 409, {name: str(number) for name, number in numbers.items()}, b""
        if headers.get("stream-seq", "~") <= stream.stream_seq:
            return 409, {}, b""
        stream.stream_seq = headers.get("stream-seq", stream.stream_seq)
        if sent:
            stream.producers[headers["producer-id"]] = sent
        stream.add(body)
        stream.closed, stream.closer = "stream-closed" in headers, sent
        return 200 if sent and body else 204, stream.headers() | echo, b""

    def get(self, stream, query):
        first = {"-1": 0, "now": len(stream.items)}.get(query["offset"])
        first = int(query["offset"]) if first is None else first
        if first > len(stream.items):
            return 400, {}, b""
        items = stream.items[first : first + self.page]
        end, is_tail = offset(first + len(items)), first + len(items) == len(stream.items)
        text = json.dumps(items) if stream.media == JSON else "".join(items)
        if query.get("live") == "sse":
            control = {"streamNextOffset": end, "streamCursor": "1", "upToDate": is_tail}
            control["streamClosed"] = is_tail and stream.closed
            data = f"event: data\ndata:{text}\n\n" if items else ""
            return 200, {}, f"{data}event: control\ndata:{json.dumps(control)}\n\n".encode()
        headers = {"stream-next-offset": end, "stream-cursor": "1"}
        if is_tail:
            headers |= stream.headers() | {"stream-up-to-date": "true"}
        if "live" in query and not items:
            return 204, headers, b""
        return 200, headers, text.encode()


def legal_history(random):
    toy, history, now = Toy(random.choice((1, 2, 99, 99))), [], 0.0
    requests = Requests(random)
    spread, lost_share = random.choice((0.3, 1.5, 4)), random.choice((0, 0.1, 0.25))
    for number in range(random.randint(5, 18)):
        now += 1 + (random.choice((8, 16)) if requests.expires and random.random() < 0.15 else 0)
        start, end = now - spread * random.random(), now + spread * random.random()
        known = [e for e in history if e.end < start and "stream-next-offset" in e.reply_headers]
        request = requests.draw(number, known)
        is_lost = random.random() < lost_share
        exchange = Exchange(name=f"c{number}", start=start, complete=False, **request)
        if not is_lost or random.random() < 0.6:
            answer = toy.serve(
                now, *map(request.get, ("method", "path", "query", "headers", "body"))
            )
        if not is_lost:
            exchange.status, exchange.reply_headers, exchange.reply = answer
            exchange.end, exchange.outcome, exchange.complete = end, "ok", True
            if "live=sse" in exchange.query:
                exchange.arrivals = [(end, len(exchange.reply))]
        history.append(exchange)
    return history


class Requests:
    def __init__(self, random):
        self.random, self.media = random, random.choice((JSON, TEXT))
        self.expires, self.paths, self.sent = random.random() < 0.3, ["/a"], []
        self.kinds = [self.append, self.append, self.produce, self.read, self.read, self.head]
        for rare in self.close, self.again, self.fork, self.create, self.delete:
            if random.random() < 0.5:
                self.kinds.append(rare)

    def draw(self, number, known):
        path = self.random.choice(self.paths)
        offsets = [e.reply_headers["stream-next-offset"] for e in known if e.path == path]
        kind = self.random.choice(self.kinds) if number else self.create
        request = {"path": path, "query": "", "headers": {}, "body": b""}
        self.sent.append(request | kind(number, path, offsets))
        return self.sent[-1]

    def chance(self, share):
        return self.random.random() < share

    def body(self, number):
        if self.media == TEXT:
            return f"m{number};".encode()
        return json.dumps(
            [f"m{number}", f"n{number}"] if self.chance(0.3) else f"m{number}"
        ).encode()

    def create(self, number, path, offsets):
        headers = {"content-type": self.media}
        if self.expires and self.chance(0.7):
            headers["stream-ttl"] = str(TTL)
        if self.chance(0.07):
            headers["stream-closed"] = "true"
        body = self.body(number) if self.chance(0.25) else b""
        return {"method": "PUT", "headers": headers, "body": body}

    def fork(self, number, path, offsets):
        request = self.create(number, path, offsets)
        request["headers"]["stream-forked-from"] = path
        if offsets and self.chance(0.6):
            request["headers"]["stream-fork-offset"] = self.random.choice(offsets)
        self.paths.append(f"/f{number}")
        return request | {"path": self.paths[-1]}

    def append(self, number, path, offsets):
        headers = {"content-type": self.media}
        if self.chance(0.2):
            headers["stream-seq"] = str(self.random.randrange(5))
        if self.chance(0.07):
            headers["stream-closed"] = "true"
        return {"method": "POST", "headers": headers, "body": self.body(number)}

    def produce(self, number, path, offsets):
        request = self.append(number, path, offsets)
        epoch, seq = self.random.choice("001"), self.random.choice("00112")
        request["headers"] |= {"producer-id": "p", "producer-epoch": epoch, "producer-seq": seq}
        return request

    def close(self, number, path, offsets):
        return {"method": "POST", "headers": {"stream-closed": "true"}}

    def again(self, number, path, offsets):
        return self.random.choice([each for each in self.sent if each["method"] != "GET"])

    def read(self, number, path, offsets):
        live = self.random.choice(("", "", "", "&live=long-poll", "&live=sse"))
        start = self.random.choice(["-1", "-1", "now", *offsets[-3:]])
        return {"method": "GET", "query": f"offset={start}{live}"}

    def head(self, number, path, offsets):
        return {"method": "HEAD"}

    def delete(self, number, path, offsets):
        return {"method": "DELETE"}

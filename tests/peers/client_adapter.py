"""Our client, behind the adapter protocol of the official client conformance suite.

Each line of the input is a command in JSON, and gets one line of JSON as its result. The adapter
only translates: each request, retry and refusal is the client's own.
"""

import asyncio
import base64
import contextlib
import itertools
import json
import sys
from datetime import datetime
from importlib.metadata import version

import httpx
import msgspec

from wavetank_impl.http import HttpxTransport
from wavetank_impl.streams import (
    ByteReader,
    ByteWriter,
    DurableStreamError,
    JsonReader,
    JsonWriter,
    Retry,
    StreamHandle,
)

BYTES, JSON = "application/octet-stream", "application/json"

# It claims them all, so that the suite skips no case on our account.
FEATURES = (
    *("batching", "sse", "longPoll", "auto", "streaming", "dynamicHeaders"),
    *("retryOptions", "batchItems", "strictZeroValidation"),
)
CODES = {
    "not-found": "NOT_FOUND",
    "closed": "STREAM_CLOSED",
    "sequence-conflict": "SEQUENCE_CONFLICT",
    "decode": "PARSE_ERROR",
    "timeout": "TIMEOUT",
    "transport": "NETWORK_ERROR",
    "invalid-request": "INVALID_ARGUMENT",
}
OUR_NAMES = {
    "producerId": "producer_id",
    "epoch": "epoch",
    "maxBatchBytes": "max_bytes",
    "maxRetries": "retries",
    "initialDelayMs": "first_delay",
    "maxDelayMs": "longest_delay",
}


class Adapter:
    """It has a method for each command. A success has the status 200, unless it gives one."""

    def __init__(self):
        self.server = ""
        self.types, self.producers = {}, {}
        self.static_headers, self.header_sources, self.param_sources = {}, {}, {}
        self.sent, self.status = {}, None
        # An application gives the client headers of its own in this way too.
        hooks = {"request": [self.add_to_request], "response": [self.note_status]}
        self.transport = HttpxTransport(httpx.AsyncClient(trust_env=False, event_hooks=hooks))

    async def answer(self, command):
        name = command["type"]
        self.static_headers, self.sent = command.get("headers", {}), {}
        try:
            result = await getattr(self, name.replace("-", "_"))(command)
        except DurableStreamError as error:
            return failure(name, error)
        return {"type": name, "success": True, "status": 200} | self.sent | (result or {})

    async def add_to_request(self, request):
        request.headers.update(self.static_headers)
        request.headers.update({name: next(each) for name, each in self.header_sources.items()})
        for name, each in self.param_sources.items():
            request.url = request.url.copy_add_param(name, next(each))
        self.sent = {
            "headersSent": {name: request.headers[name] for name in self.header_sources},
            "paramsSent": dict(request.url.params),
        }

    async def note_status(self, response):
        self.status = response.status_code

    async def init(self, command):
        self.server = command["serverUrl"]
        features = dict.fromkeys(FEATURES, True)
        return {
            "clientName": "wavetank",
            "clientVersion": version("wavetank"),
            "features": features,
        }

    async def shutdown(self, _):
        await self.transport.aclose()

    async def create(self, command):
        content_type, expiry = command.get("contentType", BYTES), command.get("expiresAt")
        stream = await self.handle(command).create(
            content_type,
            data_of(command),
            ttl_seconds=command.get("ttlSeconds"),
            expires_at=expiry and datetime.fromisoformat(expiry),
            closed=command.get("closed", False),
        )
        self.types[command["path"]] = content_type
        return {"status": 201 if stream.created else 200, "offset": stream.offset}

    async def head(self, command):
        stream = await self.handle(command).head()
        self.types[command["path"]] = stream.content_type
        return {
            "offset": stream.offset,
            "contentType": stream.content_type,
            "streamClosed": stream.closed,
        }

    connect = head

    async def delete(self, command):
        await self.handle(command).delete()

    async def append(self, command):
        stream_seq = str(command["seq"]) if "seq" in command else None
        receipt = await self.writer(command).append(data_of(command), stream_seq=stream_seq)
        return {"offset": receipt.next_offset}

    async def close(self, command):
        if data := data_of(command):
            await self.writer(command).append(data, close=True)
        else:
            await self.handle(command).close()
        return {"finalOffset": (await self.handle(command).head()).offset}

    async def idempotent_append(self, command):
        receipt = await self.producer(command).append(self.batch(command, [command["data"]]))
        return {"offset": receipt.next_offset, "duplicate": receipt.duplicate}

    async def idempotent_append_batch(self, command):
        items = command["items"]
        batches = [[item] for item in items] if command.get("maxInFlight", 1) > 1 else [items]
        async with self.new_producer(command) as writer:
            await asyncio.gather(*(writer.append(self.batch(command, each)) for each in batches))

    async def idempotent_close(self, command):
        batch = self.batch(command, [command["data"]] if "data" in command else [])
        receipt = await self.producer(command).append(batch, close=True)
        return {"finalOffset": receipt.next_offset}

    async def idempotent_detach(self, command):
        await self.producer(command).dispose()
        del self.producers[producer_key(command)]

    async def read(self, command):
        live, is_json = command.get("live"), self.is_json(command)
        options = {
            "offset": command.get("offset", "-1"),
            "catch_up": not live,
            "live": "sse" if live == "sse" else "long-poll",
            "transport": self.transport,
        }
        url = self.server + command["path"]
        reader = JsonReader(object, url, **options) if is_json else ByteReader(url, **options)
        async with reader:
            batches = await batches_of(reader, command)
        texts = [
            msgspec.json.encode(each).decode() if is_json else bytes(each).decode(errors="replace")
            for each in batches
        ]
        return {
            "status": 200 if batches else self.status,
            "chunks": [{"data": text} for text in texts],
            "offset": reader.offset,
            "upToDate": reader.up_to_date,
            "streamClosed": reader.closed,
        }

    async def set_dynamic_header(self, command):
        self.header_sources[command["name"]] = values_of(command)

    async def set_dynamic_param(self, command):
        self.param_sources[command["name"]] = values_of(command)

    async def clear_dynamic(self, _):
        self.header_sources, self.param_sources = {}, {}

    async def validate(self, command):
        """An option that the client lacks is left out, so a case about that option fails."""
        given = command["target"]
        options = {
            OUR_NAMES[name]: value / 1000 if name.endswith("Ms") else value
            for name, value in given.items()
            if name in OUR_NAMES
        }
        if given["target"] == "retry-options":
            Retry(**options)
        else:
            ByteWriter(f"{self.server}/unused", **options)

    def handle(self, command):
        return StreamHandle(self.server + command["path"], transport=self.transport)

    def type_of(self, command):
        return command.get("contentType") or self.types.get(command["path"], BYTES)

    def is_json(self, command):
        return self.type_of(command).startswith(JSON)

    def writer(self, command, **options):
        url, content_type = self.server + command["path"], self.type_of(command)
        return ByteWriter(url, content_type=content_type, transport=self.transport, **options)

    def producer(self, command):
        if (key := producer_key(command)) not in self.producers:
            self.producers[key] = self.new_producer(command)
        return self.producers[key]

    def new_producer(self, command):
        options = {
            "producer_id": command["producerId"],
            "epoch": command["epoch"],
            "auto_claim": command.get("autoClaim", False),
        }
        if self.is_json(command):
            url = self.server + command["path"]
            return JsonWriter(object, url, transport=self.transport, **options)
        return self.writer(command, **options)

    def batch(self, command, items):
        return list(map(json.loads, items)) if self.is_json(command) else "".join(items).encode()


async def batches_of(reader, command):
    """What the reader gives until it ends, or until a live read has all that the case wants."""
    batches, loop, is_new_batch = [], asyncio.get_running_loop(), True

    def end_batch():
        nonlocal is_new_batch
        is_new_batch = True

    async def take():
        nonlocal is_new_batch
        async for item in reader:
            if is_new_batch:
                batches.append([])
                is_new_batch = False
                loop.call_soon(end_batch)  # which runs when the reader next has to wait
            batches[-1].append(item)

    def has_enough():
        is_wanted = command.get("waitForUpToDate") or len(batches) >= command.get("maxChunks", 100)
        return is_wanted and reader.up_to_date

    taking = asyncio.create_task(take())
    if command.get("live"):
        deadline = loop.time() + command.get("timeoutMs", 5000) / 1000
        while not (taking.done() or has_enough() or loop.time() > deadline):
            await asyncio.sleep(0.005)
        taking.cancel()
    with contextlib.suppress(asyncio.CancelledError):
        await taking
    return batches


def failure(name, error):
    code, message = CODES.get(error.kind, "UNEXPECTED_STATUS"), str(error)
    if error.kind == "protocol-error":
        if error.status == 409:
            code = "CONFLICT"
        elif error.status == 400 and name == "read":
            code = "INVALID_OFFSET"
        elif "malformed" in message:
            code = "PARSE_ERROR"
    if name == "validate":
        for theirs, ours in OUR_NAMES.items():
            message = message.replace(f"{ours} must", f"{theirs} must")
    result = {"type": "error", "success": False, "commandType": name}
    # The suite does not check a status that is absent, so there is always one.
    return result | {"status": error.status, "errorCode": code, "message": message}


def data_of(command):
    data = command.get("data", "")
    return base64.b64decode(data) if command.get("binary") else data.encode()


def producer_key(command):
    return command["path"], command["producerId"], command["epoch"]


def values_of(command):
    if command["valueType"] == "counter":
        return map(str, itertools.count(1))
    return itertools.repeat(command["initialValue"])


def main():
    adapter = Adapter()
    with asyncio.Runner() as runner:
        for line in sys.stdin:
            print(json.dumps(runner.run(adapter.answer(json.loads(line)))), flush=True)


if __name__ == "__main__":
    main()

"""The official Python client (PyPI: durable-streams), unmodified.

wavetank run streams/readers streams/clients --client examples/python_client.py:Official
"""

import json

from durable_streams import AsyncDurableStream, StreamNotFoundError, astream


class Official:
    closes_streams = False

    def reader(self, target, offset, live):
        # It knows nothing of closure, so on long-poll it never ends. None lets our reader stand in.
        is_text = target.content_type == "text/plain"
        return _follow(target, offset) if live == "sse" and (target.is_json or is_text) else None

    async def catch_up(self, target, offset):
        async with astream(target.url, offset=offset, live=False, client=target.httpx()) as read:
            if target.variant % 2:
                async for item in read.iter_json() if target.is_json else read:
                    yield item
            else:
                # These two stop after the first page. Iterating over `read` goes on to the tail.
                for item in await (read.read_json() if target.is_json else read.read_bytes()):
                    yield item

    def writer(self, target, producer_id, epoch):
        # It appends one JSON value at a time, so it cannot land several together.
        return None if target.is_json else Handle(target)

    def handle(self, target):
        return Handle(target)


class Handle:
    def __init__(self, target):
        options = {"content_type": target.content_type, "client": target.httpx()}
        self.stream = AsyncDurableStream(target.url, **options)
        self.delete = self.stream.delete

    async def append(self, data, close):
        await self.stream.append(data)

    async def create(self, values, ttl_seconds):
        body = values if isinstance(values, bytes) else json.dumps(values)
        await self.stream.create_stream(body=body, ttl_seconds=ttl_seconds)

    async def head(self):
        try:
            return {"offset": (await self.stream.head()).offset}
        except StreamNotFoundError:
            return None


async def _follow(target, offset):
    async with astream(target.url, offset=offset, live="sse", client=target.httpx()) as response:
        if target.is_json:
            async for item in response.iter_json():
                yield item
        else:
            async for text in response.iter_text():
                yield text.encode()

"""Client adapters as other people might write them."""

import asyncio
import contextlib
import json

from durable_streams import astream


class Iterating:
    """It has only `catch_up`, and leaves the streams that are not JSON to our reader."""

    def catch_up(self, target, offset):
        return self._items(target, offset) if target.is_json else None

    async def _items(self, target, offset):
        options = {"offset": offset, "client": target.httpx(), "timeout": 5}
        async with astream(target.url, live=False, **options) as response:
            async for item in response.iter_json():
                yield item


class WithoutCatchUp:
    def reader(self, target, offset, live):
        return None


class Declining:
    def catch_up(self, target, offset):
        return None


class Appending:
    """Its writer has `append` alone, sends no tuple, and lets its requests overtake each other."""

    def writer(self, target, producer_id, epoch):
        return _PlainWriter(target)


class _PlainWriter:
    def __init__(self, target):
        self.target, self.http = target, target.httpx()

    async def append(self, values, close):
        headers = {"content-type": self.target.content_type, "stream-closed": str(close).lower()}
        body = json.dumps(values) if self.target.is_json else values
        (await self.http.post(self.target.url, headers=headers, content=body)).raise_for_status()

    def close(self):
        raise AssertionError("this is the writer's own method, and none of the adapter's")


class Deaf:
    def writer(self, target, producer_id, epoch):
        return self

    async def append(self, values, close):
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

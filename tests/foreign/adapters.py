"""Client adapters as other people might write them."""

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

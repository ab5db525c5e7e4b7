"""The official Python client (PyPI: durable-streams), unmodified.

wavetank run streams/readers --client examples/python_client.py:Official
"""

from durable_streams import astream


class Official:
    def reader(self, target, offset, live):
        # It knows nothing of closure, so on long-poll it never ends. None lets our reader stand in.
        return _follow(target, offset) if live == "sse" and target.is_json else None

    async def catch_up(self, target, offset):
        async with astream(target.url, offset=offset, live=False, client=target.httpx()) as read:
            # These two stop after the first page. Iterating over `read` goes on to the tail.
            for item in await (read.read_json() if target.is_json else read.read_bytes()):
                yield item


async def _follow(target, offset):
    async with astream(target.url, offset=offset, live="sse", client=target.httpx()) as response:
        async for item in response.iter_json():
            yield item

"""Our server behind a transport for our client, with no socket."""

import asyncio
import functools
import inspect

import httpx

from tests.streams.test_client import URL, Answer, collect
from wavetank_impl.http import HttpxTransport
from wavetank_impl.streams import ByteReader, StreamHandle, StreamServer


class Server:
    """It is the transport. Each of its `mishaps` strikes one request, in order."""

    def __init__(self, app):
        self.mishaps = []
        self._transport = HttpxTransport(httpx.AsyncClient(transport=httpx.ASGITransport(app)))

    async def send(self, *request):
        mishap = self.mishaps.pop(0) if self.mishaps else None
        if mishap == "refused":
            raise ConnectionRefusedError(mishap)
        if mishap == "request lost":
            raise ConnectionError(mishap)
        if mishap == "rate-limited":
            return Answer(429)
        response = await self._transport.send(*request)
        if mishap == "answer lost":
            raise ConnectionError(mishap)
        return response

    def handle(self, url=URL):
        return StreamHandle(url, transport=self)

    async def read(self, url=URL):
        return bytes(await collect(ByteReader(url, catch_up=True, transport=self)))


def served(test):
    """Runs an async test whose first parameter is a `Server`."""

    async def main(arguments):
        app = StreamServer()
        await app.start()
        try:
            await test(Server(app), **arguments)
        finally:
            await app.stop()

    @functools.wraps(test)
    def run(**arguments):
        asyncio.run(main(arguments))

    run.__signature__ = inspect.Signature(list(inspect.signature(test).parameters.values())[1:])
    return run

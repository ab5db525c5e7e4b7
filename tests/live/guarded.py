"""A server that wants a token and omits a header, or with `rakaia`, that server."""

import asyncio
import json
import sys

import rakaia

from wavetank.cli import listening
from wavetank.protocols.streams.mutants.writes import ClosedWithoutTail
from wavetank_impl.asgi import Refusal, Response

prefixes = set()


class Guarded(ClosedWithoutTail):
    async def route(self, request):
        if request.path == "/inspect":
            seen = {"left": list(self.store.by_path), "prefixes": list(prefixes)}
            return Response(200, {}, json.dumps(seen).encode())
        if request.headers.get("authorization") != "Bearer hunter2":
            raise Refusal(401, "no token")
        prefixes.add(request.path[: len("/mine/wavetank-12345678")])
        try:
            return await super().route(request)
        except Refusal as refusal:
            refusal.response.body += b"for hunter2"
            refusal.response.headers["set-cookie"] = "token=hunter2"
            raise


with listening.listen("127.0.0.1", 0) as listener:
    print(listening.url_of(listener), flush=True)
    asyncio.run(listening.serve(rakaia.create_app() if sys.argv[1:] else Guarded(), listener))
